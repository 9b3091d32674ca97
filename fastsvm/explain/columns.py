"""The user's columns, each of which is a run of the matrix's features. Reasons and importance speak of these."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fastsvm.arrays import Array
from fastsvm.preprocess.encoding import Column, Encoding
from fastsvm.preprocess.scaling import WIDE


class UserColumns:
    """A column of categories or of lists is one column. So is each word of a text, and a feature without a table."""

    def __init__(self, encoding: Encoding) -> None:
        self.names: Sequence[str]
        self.texts: dict[str, slice] = {}  # the features of each text column as a whole
        self._edges: Array | None = None
        if encoding.columns is not None:
            self._name_columns(encoding.columns)
        elif encoding.width <= WIDE:
            self.names = encoding.feature_names()
        else:
            self.names = _Numbered(range(encoding.index_base, encoding.index_base + encoding.width))
        self.count = len(self.names)
        self.are_wide = encoding.sparse and self.count > WIDE  # so nothing may take room for rows x columns

    def _name_columns(self, columns: Sequence[Column]) -> None:
        names = []
        edges = [0]
        for column in columns:
            start = edges[-1]
            if column.is_text:
                self.texts[column.name] = slice(start, start + column.width)
                names += column.feature_names()
                edges += range(start + 1, start + column.width + 1)
            else:
                names.append(column.name)
                edges.append(start + column.width)
        self.names = names
        self._edges = np.array(edges)

    def of_features(self, features: Array) -> Array:
        """The column that each of these features belongs to."""
        return features if self._edges is None else self._edges.searchsorted(features, side="right") - 1

    def features(self, column: int) -> slice:
        if self._edges is None:
            return slice(column, column + 1)
        return slice(int(self._edges[column]), int(self._edges[column + 1]))


class _Numbered(Sequence[str]):
    """Numbers as names, made on demand: sparse data can have a hundred million columns."""

    def __init__(self, numbers: range) -> None:
        self._numbers = numbers

    def __len__(self) -> int:
        return len(self._numbers)

    def __getitem__(self, index: Any) -> Any:
        return _Numbered(self._numbers[index]) if isinstance(index, slice) else str(self._numbers[index])

    def __repr__(self) -> str:
        return f"<the numbers of {self._numbers}, as names>"
