"""Whatever a user passes to a model, as a matrix of unscaled features."""

from typing import Any

import numpy as np

from fastsvm.arrays import Array, Matrix, csr, is_sparse
from fastsvm.errors import DataError
from fastsvm.preprocess.encoding import Encoding


def as_matrix(data: Any, encoding: Encoding) -> Matrix:
    """A sparse matrix may be wider than the training data; anything else has exactly its features."""
    if type(data) is np.ndarray and data.dtype.char == "d":
        matrix = data
    elif is_sparse(data):
        matrix = csr(data)
    elif hasattr(data, "columns") or hasattr(data, "__arrow_c_stream__"):
        from fastsvm.tables.batches import encode_table

        return encode_table(data, encoding)
    else:
        matrix = _numbers(data)
    width = encoding.width
    if matrix.ndim != 2 or matrix.shape[1] < width or (matrix.shape[1] > width and not is_sparse(data)):
        advice = "" if encoding.is_numeric else " For its columns of categories, pass a DataFrame or a table."
        raise DataError(f"The model takes rows of {width} features, but the data has shape {matrix.shape}.{advice}")
    return matrix


def _numbers(data: Any) -> Array:
    try:
        matrix = np.asarray(data)
        return matrix if matrix.dtype == np.float64 or matrix.dtype == np.float32 else matrix.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise DataError(f"An array must hold numbers ({error}). Pass text columns in a DataFrame or a table.") from None
