"""The reference row that reasons are measured from, and other rows as their differences from it.

A column in which a row equals the reference has no effect. So only the differences are kept, and dense rows, one-hot
categories and word counts all take time and memory in proportion to those.
"""

from typing import NamedTuple

import numpy as np

from fastsvm.arrays import Array, Matrix, csr, positions_in
from fastsvm.model.model import Model
from fastsvm.preprocess.typical import typical_row


class Differences(NamedTuple):
    """Rows minus the reference, as CSR without zeros."""

    starts: Array
    features: Array  # rising within a row
    values: Array

    def rows(self) -> Array:
        """The row of each entry."""
        return np.arange(self.starts.size - 1).repeat(np.diff(self.starts))


class Reference:
    """A scaled row: the model's typical row, or zeros for wide sparse data, or else a typical support vector."""

    def __init__(self, model: Model) -> None:
        row = model.typical_row
        self.notes: list[str] = []
        if row is None and model.machines.vector_count:
            row = typical_row(model.machines.vectors, model.encoding)
            if row is not None:
                self.notes.append(
                    "This model holds no typical training row, so reasons are measured from the median of its "
                    "support vectors. A model trained with this version holds one."
                )
        self._model = model
        self._features = np.empty(0, np.int64) if row is None else np.flatnonzero(row)
        self._values = np.empty(0) if row is None else row[self._features]

    def at(self, features: Array) -> Array:
        """The reference's values in these features."""
        return np.append(self._values, 0.0)[positions_in(self._features, features)]

    def as_matrix(self) -> Matrix:
        return self._sparse(1) if self._model.encoding.sparse else self._dense()[None]

    def differences(self, matrix: Matrix) -> Differences:
        """Of scaled rows that have the model's width."""
        if isinstance(matrix, np.ndarray):
            moved = matrix - self._dense()
            rows, features = moved.nonzero()
            starts = rows.searchsorted(np.arange(len(matrix) + 1))
            return Differences(starts, np.ascontiguousarray(features), moved[rows, features])
        moved = csr(csr(matrix) - self._sparse(matrix.shape[0]))
        return Differences(moved.indptr.astype(np.int64), moved.indices.astype(np.int64), moved.data)

    def _dense(self) -> Array:
        row = np.zeros(self._model.encoding.width)
        row[self._features] = self._values
        return row

    def _sparse(self, copies: int) -> Matrix:
        starts = self._features.size * np.arange(copies + 1)
        parts = np.tile(self._values, copies), np.tile(self._features, copies), starts
        return csr(parts, (copies, self._model.encoding.width))
