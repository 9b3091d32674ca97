"""Statistics by column, for dense and sparse matrices alike.

A matrix whose rows are held elsewhere, as on a cluster, registers its own version of the functions here.
"""

from collections.abc import Callable, Iterator
from functools import singledispatch
from typing import Any, Protocol

import numpy as np

from fastsvm.arrays import Array, Matrix

_BLOCK_CELLS = 1 << 16  # temporaries stay in the cache, and no second matrix is made


class Columns(Protocol):
    """Over the rows of positive weight."""

    used: Array | None  # the columns that the statistics are of; None for all
    keeps_zeros: bool  # whether the matrix is sparse, and so may not be shifted

    def first_row(self) -> Array:
        """Some row of the data, as an origin that little can cancel from."""

    def extremes(self) -> tuple[Array, Array]:
        """The lowest and the highest values."""

    def mean(self, function: Callable[[Array, Any], Array]) -> Array:
        """The weighted mean of function(values, their columns)."""


@singledispatch
def columns_of(matrix: Matrix, weights: Array) -> Columns:
    weights = weights / weights.max()
    return DenseColumns(matrix, weights) if isinstance(matrix, np.ndarray) else SparseColumns(matrix, weights)


@singledispatch
def rows_at_hand(matrix: Matrix) -> Matrix:
    """All the rows, or an evenly spaced sample of rows that are held elsewhere."""
    return matrix


def _row_blocks(matrix: Array) -> Iterator[slice]:
    step = max(1, _BLOCK_CELLS // max(1, matrix.shape[1]))
    return (slice(start, start + step) for start in range(0, len(matrix), step))


class DenseColumns:
    used: Array | None = None
    keeps_zeros = False

    def __init__(self, matrix: Array, weights: Array) -> None:
        self.matrix = matrix
        self.weights = weights

    def _blocks(self) -> Iterator[tuple[Array, Array]]:
        for rows in _row_blocks(self.matrix):
            block = self.matrix[rows]
            weights = self.weights[rows]
            yield (block, weights) if weights.all() else (block[weights > 0], weights[weights > 0])

    def first_row(self) -> Array:
        return self.matrix[self.weights.argmax()].astype(np.float64)

    def extremes(self) -> tuple[Array, Array]:
        # Whole blocks are compared, since NumPy is slow to reduce many short rows.
        shape = self.matrix[next(_row_blocks(self.matrix), slice(0))].shape
        low = np.full(shape, np.inf)
        high = np.full(shape, -np.inf)
        for block, _ in self._blocks():
            own = slice(len(block))
            np.minimum(low[own], block, out=low[own])
            np.maximum(high[own], block, out=high[own])
        return low.min(axis=0, initial=np.inf), high.max(axis=0, initial=-np.inf)

    def mean(self, function: Callable[[Array, Any], Array]) -> Array:
        # einsum, unlike BLAS, gives the same bits at any thread count.
        sums = (np.einsum("i,ij->j", weights, function(block, slice(None))) for block, weights in self._blocks())
        return sum(sums) / self.weights.sum()


class SparseColumns:
    """Of the columns that have an entry. The zeros that are not stored count too."""

    used: Array | None
    keeps_zeros = True

    def __init__(self, matrix: Any, weights: Array) -> None:
        if not weights.all():
            matrix = matrix[np.flatnonzero(weights)]
            weights = weights[weights > 0]
        used, self.at = np.unique(matrix.indices, return_inverse=True)
        self.used = used.astype(np.int64)
        self.values = matrix.data
        self.width = used.size
        self.first_size = matrix.indptr[1]
        self.weights = np.repeat(weights, np.diff(matrix.indptr))
        self.total = weights.sum()
        self.has_zeros = np.bincount(self.at, minlength=self.width) < len(weights)
        self.zero_weights = np.maximum(self.total - np.bincount(self.at, self.weights, self.width), 0) * self.has_zeros

    def first_row(self) -> Array:
        return np.bincount(self.at[: self.first_size], self.values[: self.first_size], self.width)

    def extremes(self) -> tuple[Array, Array]:
        low = np.where(self.has_zeros, 0, np.inf)
        high = np.where(self.has_zeros, 0, -np.inf)
        np.minimum.at(low, self.at, self.values)
        np.maximum.at(high, self.at, self.values)
        return low, high

    def mean(self, function: Callable[[Array, Any], Array]) -> Array:
        sums = np.bincount(self.at, self.weights * function(self.values, self.at), self.width).astype(float)
        at = np.flatnonzero(self.has_zeros)
        sums[at] += self.zero_weights[at] * function(np.zeros(len(at)), at)
        return sums / self.total
