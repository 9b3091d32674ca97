"""Whatever a user passes to a model, as a matrix of unscaled features."""

import os
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from fastsvm.arrays import Array, Matrix, csr, is_sparse
from fastsvm.errors import DataError
from fastsvm.model.records import RecordReader
from fastsvm.preprocess.encoding import Encoding

MOST_ARROW_CELLS = 200  # that are worth turning into Python objects


class Inputs:
    """For one model. Its `classes` tell whether a spare column without a name can be the target."""

    def __init__(self, encoding: Encoding, classes: Array | None) -> None:
        self.encoding = encoding
        self.classes = classes

    def matrix(self, data: Any) -> Matrix:
        """A sparse matrix may be wider than the training data; anything else has exactly its features."""
        if type(data) is np.ndarray and data.dtype.char == "d":
            return self._checked(data)
        if self._text_name is not None and isinstance(data, str):
            raise DataError("The model takes a list of texts. Put this one in a list: [text].")
        if self._text_name is not None and _is_list_of_texts(data, self._text_name):
            data = {self._text_name: data}
        if isinstance(data, str | os.PathLike):
            raise DataError("This takes rows, not a path. Read the file into a table first, or use `fastsvm predict`.")
        if isinstance(data, list | tuple) and not data:
            return np.empty((0, self.encoding.width))
        if hasattr(type(data), "iloc") and data.ndim == 1:  # one row of a DataFrame
            data = data.to_frame().T.infer_objects()
        if isinstance(data, dict | Mapping):
            data = data if self._is_columns(data) else [data]
        if isinstance(data, list | tuple) and data and isinstance(data[0], dict | Mapping):
            matrix = self._records.read(data)
        elif hasattr(type(data), "iloc") and data.ndim == 2:
            matrix = self._records.read_frame(data)
        elif is_sparse(data):
            return self._checked(csr(data))
        elif isinstance(data, Mapping) or hasattr(data, "__arrow_c_stream__"):
            is_small = hasattr(data, "to_pylist") and 0 < len(data) * len(data.columns) <= MOST_ARROW_CELLS
            matrix = self._records.read(data.to_pylist()) if is_small else None
        else:
            return self._checked(_numbers(data))
        if matrix is not None:
            return matrix
        from fastsvm.tables.batches import encode_table

        return encode_table(data, self.encoding, classes=self.classes)

    @cached_property
    def _records(self) -> RecordReader:
        return RecordReader(self.encoding)

    @cached_property
    def _text_name(self) -> str | None:
        """Of the model's only column, if that is text."""
        columns = self.encoding.columns
        return columns[0].name if columns and self.encoding.is_one_text else None

    def _is_columns(self, data: Mapping[Any, Any]) -> bool:
        """Whether a dict holds a list for each column, and not one record."""
        for cell in data.values():
            if type(cell) not in (list, tuple) and not getattr(cell, "ndim", 0):
                return False
        return all(column.size is None for column in self.encoding.columns or ())

    def _checked(self, matrix: Matrix) -> Matrix:
        width = self.encoding.width
        if matrix.ndim != 2 or matrix.shape[1] < width or (matrix.shape[1] > width and not is_sparse(matrix)):
            advice = "" if self.encoding.is_numeric else " For its categories or text, pass records or a table."
            raise DataError(f"The model takes rows of {width} features, but the data has shape {matrix.shape}.{advice}")
        return matrix


def _is_list_of_texts(data: Any, column: str) -> bool:
    if hasattr(type(data), "iloc") and column in data.index:  # one row of a DataFrame
        return False
    is_flat = isinstance(data, list | tuple) or getattr(data, "ndim", 0) == 1
    return is_flat and any(isinstance(cell, str) for cell in data)


def _numbers(data: Any) -> Array:
    try:
        matrix = np.asarray(data)
        return matrix if matrix.dtype == np.float64 or matrix.dtype == np.float32 else matrix.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise DataError(f"An array must hold numbers ({error}). Pass text columns in a DataFrame or a table.") from None
