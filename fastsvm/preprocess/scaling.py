"""Scaling of the columns of a matrix: learnt from the training rows, applied to any rows."""

from dataclasses import dataclass
from functools import singledispatch
from typing import Any

import numpy as np

from fastsvm.arrays import Array, Matrix, csr, positions_in
from fastsvm.errors import DataError, SettingsError
from fastsvm.limits import MAX_DENSE_COLUMNS
from fastsvm.preprocess.columns import (
    Columns,
    columns_of,
    rows_at_hand,
)

WIDE = 1_000  # columns, past which sparse data is taken for text


@dataclass(frozen=True, eq=False)
class Scaling:
    """x' = (x - offset) * factor, by column. Every factor is positive.

    Very wide sparse data has these only for the `columns` that hold a value, rising. The others stay as they are.
    """

    offset: Array
    factor: Array
    columns: Array | None = None

    @classmethod
    def learn(cls, matrix: Matrix, method: str, weights: Array | None = None) -> "Scaling | None":
        if method == "none":
            return None
        if method not in ("standard", "range"):
            raise SettingsError(f"--scale takes standard, range or none, not {method!r}.")
        count, width = matrix.shape
        weights = np.ones(count) if weights is None else np.asarray(weights, np.float64)
        if not weights.any():
            raise DataError("No row has a weight above 0. Check the --weight column.")
        columns = columns_of(matrix, weights)
        offset, factor = _offset_and_factor(columns, method)
        scaling = cls(np.zeros(offset.size) if columns.keeps_zeros else offset, factor, columns.used)
        if columns.used is None or width > MAX_DENSE_COLUMNS:
            return scaling
        return cls(*scaling.at(np.arange(width)))

    def at(self, columns: Array) -> tuple[Array, Array]:
        """The offset and the factor of these columns, which may lie past those of training."""
        places = np.minimum(columns, self.factor.size) if self.columns is None else positions_in(self.columns, columns)
        return np.append(self.offset, 0.0)[places], np.append(self.factor, 1.0)[places]

    def apply(self, matrix: Matrix, in_place: bool = False) -> Matrix:
        """The scaled matrix. Columns of a sparse matrix past those of training pass through unchanged."""
        if isinstance(matrix, np.ndarray):
            return self._apply_dense(matrix, in_place)
        if self.offset.any():  # learnt on dense data, so the zeros move too
            from scipy.sparse import hstack

            width = self.factor.size
            known = self._apply_dense(matrix[:, :width].toarray(), in_place=True)
            return known if matrix.shape[1] == width else csr(hstack([csr(known), matrix[:, width:]]))
        scaled = matrix if in_place else matrix.copy()
        scaled.data *= self.at(scaled.indices)[1]
        return scaled

    def _apply_dense(self, matrix: Array, in_place: bool) -> Array:
        offset, factor = (self.offset, self.factor) if self.columns is None else self.at(np.arange(matrix.shape[1]))
        scaled = np.subtract(matrix, offset, matrix if in_place else None, order="C")
        return np.multiply(scaled, factor, scaled)


@singledispatch
def scale_training_rows(matrix: Matrix, scaling: Scaling, in_place: bool) -> Any:
    """A matrix whose rows are held elsewhere registers its own version."""
    return scaling.apply(matrix, in_place)


def default_method(matrix: Matrix) -> str:
    """None for wide sparse data, where z-scores would blow up the rarest words; otherwise standard."""
    if matrix.shape[1] <= WIDE:
        return "standard"
    matrix = rows_at_hand(matrix)
    if isinstance(matrix, np.ndarray):
        return "standard"
    # A table with many categories is wide too, but its columns that are not 0/1 are well filled, and need scaling.
    rows, width = matrix.shape
    measured = matrix.indices[matrix.data != 1]
    is_table = width <= MAX_DENSE_COLUMNS and 4 * len(measured) > rows * np.count_nonzero(np.bincount(measured))
    return "standard" if is_table else "none"


def _offset_and_factor(columns: Columns, method: str) -> tuple[Array, Array]:
    low, high = columns.extremes()
    half = high / 2 - low / 2  # halved first, or it could overflow
    middle = low + half
    # A column that varies by rounding alone, as 0.3 and 0.1 + 0.2 do, is constant: it is moved but not stretched.
    is_constant = half <= np.maximum(2 * np.finfo(float).eps * np.abs(high), 1e-290)
    half = np.where(is_constant, 1.0, half)
    if method == "range":
        return middle, 1 / half
    mean, deviation, has_two_values = _moments(columns, low, high, middle, half)
    offset = np.where(is_constant | has_two_values, low, middle + mean * half)
    divisor = np.select([is_constant, has_two_values], [1.0, 2.0], np.maximum(deviation, 1e-15))
    return offset, 1 / half / divisor


def _moments(columns: Columns, low: Array, high: Array, middle: Array, half: Array) -> tuple[Array, Array, Array]:
    """Mean and deviation of each column once mapped to [-1, 1], where no square overflows; and if it has two values."""
    mean = columns.mean(lambda x, at: (x - middle[at]) / half[at])
    variance = columns.mean(lambda x, at: np.square((x - middle[at]) / half[at] - mean[at]))
    between = columns.mean(lambda x, at: (x > low[at]) & (x < high[at]))
    return mean, np.sqrt(variance), between == 0
