"""Scaling of the columns of a matrix: learnt from the training rows, applied to any rows."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastsvm.arrays import Array, Matrix, csr
from fastsvm.errors import DataError, SettingsError
from fastsvm.limits import MAX_DENSE_COLUMNS

WIDE = 1_000  # columns, past which sparse data is taken for text
_BLOCK_CELLS = 1 << 16  # temporaries stay in the cache, and no second matrix is made


class HeldElsewhere(ABC):
    """A matrix whose rows other processes hold, so that they must measure and scale it."""

    sparse: bool

    @abstractmethod
    def columns(self, weights: Array) -> Any:
        """As DenseColumns."""

    @abstractmethod
    def scaled(self, scaling: "Scaling") -> Any:
        """This matrix, scaled in place."""

    @abstractmethod
    def sample(self) -> Matrix:
        """Some evenly spaced rows."""


@dataclass(frozen=True, eq=False)
class Scaling:
    """x' = (x - offset) * factor, by column. Every factor is positive."""

    offset: Array
    factor: Array

    @classmethod
    def learn(cls, matrix: Matrix, method: str, weights: Array | None = None) -> "Scaling | None":
        if method == "none":
            return None
        if method not in ("standard", "range"):
            raise SettingsError(f"--scale takes standard, range or none, not {method!r}.")
        weights = np.ones(matrix.shape[0]) if weights is None else np.asarray(weights, np.float64)
        if not weights.any():
            raise DataError("No row has a weight above 0. Check the --weight column.")
        columns = columns_of(matrix, weights)
        low, high = columns.extremes()
        half = high / 2 - low / 2  # halved first, or it could overflow
        # A column that varies by rounding alone, as 0.3 and 0.1 + 0.2 do, is constant: it is moved but not stretched.
        constant = half <= np.maximum(2 * np.finfo(float).eps * np.abs(high), 1e-290)
        offset, spread = low + half, np.where(constant, 1.0, half)
        factor = 1 / spread
        if method == "standard":
            mean, deviation, two_valued = _moments(columns, low, high, offset, spread)
            offset = np.where(constant | two_valued, low, offset + mean * spread)
            factor = factor / np.where(constant, 1.0, np.where(two_valued, 2.0, np.maximum(deviation, 1e-15)))
        if not isinstance(columns, _SparseColumns):
            return cls(np.zeros(offset.size) if isinstance(matrix, HeldElsewhere) and matrix.sparse else offset, factor)
        scaling = cls(np.zeros(matrix.shape[1]), np.ones(matrix.shape[1]))
        scaling.factor[columns.used] = factor
        return scaling

    def apply(self, matrix: Matrix, in_place: bool = False) -> Matrix:
        """The scaled matrix. Columns of a sparse matrix past those of training pass through unchanged."""
        if isinstance(matrix, HeldElsewhere):
            return matrix.scaled(self)
        width = len(self.factor)
        if isinstance(matrix, np.ndarray):
            scaled = np.subtract(matrix, self.offset, matrix if in_place else None, order="C")
            return np.multiply(scaled, self.factor, scaled)
        if self.offset.any():  # learnt on dense data, so the zeros move too
            from scipy.sparse import hstack

            known = self.apply(matrix[:, :width].toarray(), in_place=True)
            return known if matrix.shape[1] == width else csr(hstack([csr(known), matrix[:, width:]]))
        scaled = matrix if in_place else matrix.copy()
        scaled.data *= np.where(scaled.indices < width, self.factor.take(scaled.indices, mode="clip"), 1.0)
        return scaled


def default_method(matrix: Matrix) -> str:
    """None for wide sparse data, where z-scores would blow up the rarest words; otherwise standard."""
    if isinstance(matrix, HeldElsewhere):
        return default_method(matrix.sample()) if matrix.sparse else "standard"
    rows, width = matrix.shape
    if isinstance(matrix, np.ndarray) or width <= WIDE:
        return "standard"
    # A table with many categories is wide too, but its columns that are not 0/1 are well filled, and need scaling.
    measured = matrix.indices[matrix.data != 1]
    is_table = width <= MAX_DENSE_COLUMNS and 4 * len(measured) > rows * np.count_nonzero(np.bincount(measured))
    return "standard" if is_table else "none"


def columns_of(matrix: Matrix, weights: Array) -> "DenseColumns | _SparseColumns":
    if isinstance(matrix, HeldElsewhere):
        return matrix.columns(weights / weights.max())
    return (DenseColumns if isinstance(matrix, np.ndarray) else _SparseColumns)(matrix, weights / weights.max())


def _moments(columns: Any, low: Array, high: Array, middle: Array, half: Array) -> tuple[Array, Array, Array]:
    """Mean and deviation of each column once mapped to [-1, 1], where no square overflows; and if it has two values."""
    mean = columns.mean(lambda x, at: (x - middle[at]) / half[at])
    variance = columns.mean(lambda x, at: np.square((x - middle[at]) / half[at] - mean[at]))
    between = columns.mean(lambda x, at: (x > low[at]) & (x < high[at]))
    return mean, np.sqrt(variance), between == 0


def _row_blocks(matrix: Array) -> Iterator[slice]:
    step = max(1, _BLOCK_CELLS // max(1, matrix.shape[1]))
    return (slice(start, start + step) for start in range(0, len(matrix), step))


class DenseColumns:
    """Statistics by column over the rows of positive weight. `mean` averages function(values, their columns)."""

    def __init__(self, matrix: Array, weights: Array) -> None:
        self.matrix, self.weights = matrix, weights

    def _blocks(self) -> Iterator[tuple[Array, Array]]:
        for rows in _row_blocks(self.matrix):
            block, weights = self.matrix[rows], self.weights[rows]
            yield (block, weights) if weights.all() else (block[weights > 0], weights[weights > 0])

    def first_row(self) -> Array:
        return self.matrix[self.weights.argmax()].astype(np.float64)

    def extremes(self) -> tuple[Array, Array]:
        low, high = np.full(self.matrix.shape[1], np.inf), np.full(self.matrix.shape[1], -np.inf)
        for block, _ in self._blocks():
            np.minimum(low, block.min(axis=0, initial=np.inf), out=low)
            np.maximum(high, block.max(axis=0, initial=-np.inf), out=high)
        return low, high

    def mean(self, function: Callable[[Array, Any], Array]) -> Array:
        # einsum, unlike BLAS, gives the same bits at any thread count.
        sums = (np.einsum("i,ij->j", weights, function(block, slice(None))) for block, weights in self._blocks())
        return sum(sums) / self.weights.sum()


class _SparseColumns:
    """The same for the `used` columns of CSR, those with an entry. The zeros that are not stored count too."""

    def __init__(self, matrix: Any, weights: Array) -> None:
        if not weights.all():
            matrix, weights = matrix[np.flatnonzero(weights)], weights[weights > 0]
        self.used, self.at = np.unique(matrix.indices, return_inverse=True)
        self.values, self.width, self.first_size = matrix.data, len(self.used), matrix.indptr[1]
        self.weights, self.total = np.repeat(weights, np.diff(matrix.indptr)), weights.sum()
        self.has_zeros = np.bincount(self.at, minlength=self.width) < len(weights)
        self.zero_weights = np.maximum(self.total - np.bincount(self.at, self.weights, self.width), 0) * self.has_zeros

    def first_row(self) -> Array:
        return np.bincount(self.at[: self.first_size], self.values[: self.first_size], self.width)

    def extremes(self) -> tuple[Array, Array]:
        low, high = np.where(self.has_zeros, 0, np.inf), np.where(self.has_zeros, 0, -np.inf)
        np.minimum.at(low, self.at, self.values)
        np.maximum.at(high, self.at, self.values)
        return low, high

    def mean(self, function: Callable[[Array, Any], Array]) -> Array:
        sums = np.bincount(self.at, self.weights * function(self.values, self.at), self.width).astype(float)
        at = np.flatnonzero(self.has_zeros)
        sums[at] += self.zero_weights[at] * function(np.zeros(len(at)), at)
        return sums / self.total
