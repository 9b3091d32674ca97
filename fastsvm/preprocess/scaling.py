"""Scaling of the columns of a matrix, and of its rows: learnt from the training rows, applied to any rows."""

from dataclasses import dataclass, replace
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
from fastsvm.preprocess.encoding import Encoding
from fastsvm.preprocess.tfidf import damp_counts, inverse_frequencies, to_unit_length
from fastsvm.settings import SCALINGS
from fastsvm.wording import quoted

WIDE = 1_000  # columns, past which sparse data is taken for text
ROW_METHODS = ("tfidf", "unit")  # which end by bringing each row to length 1


@dataclass(frozen=True, eq=False)
class Scaling:
    """x' = (x - offset) * factor, by column. Every factor is positive.

    Very wide sparse data has these only for the `columns` that hold a value, rising, and a table with text only for
    those that are no words. The others stay as they are. A `row_method` then brings each row to length 1.
    """

    offset: Array
    factor: Array
    columns: Array | None = None
    row_method: str | None = None  # one of ROW_METHODS; tfidf also damps the counts first

    @classmethod
    def learn(
        cls, matrix: Matrix, method: str, weights: Array | None = None, encoding: Encoding | None = None
    ) -> "Scaling | None":
        """The `encoding` tells which features are the words of a text column, and so are weighted already."""
        if method == "none":
            return None
        if method not in SCALINGS:
            raise SettingsError(f"--scale takes {', '.join(SCALINGS)}, not {method!r}.")
        weights = np.ones(matrix.shape[0]) if weights is None else np.asarray(weights, np.float64)
        if not weights.any():
            raise DataError("No row has a weight above 0. Check the --weight column.")
        if method == "tfidf":
            _refuse_negative_counts(matrix, weights, encoding)
        if method == "unit":
            scaling = _of_no_column()
        elif encoding is not None and encoding.has_text:
            scaling = _beside_text(matrix, method, weights, encoding)
        else:
            scaling = _of_all_columns(matrix, method, weights)
        return scaling.with_method(method)

    def with_method(self, method: str | None) -> "Scaling":
        """With the steps by row that this value of --scale has."""
        return replace(self, row_method=method if method in ROW_METHODS else None)

    def at(self, columns: Array) -> tuple[Array, Array]:
        """The offset and the factor of these columns, which may lie past those of training.

        With a `row_method`, they are only one step of the scaling.
        """
        places = np.minimum(columns, self.factor.size) if self.columns is None else positions_in(self.columns, columns)
        return np.append(self.offset, 0.0)[places], np.append(self.factor, 1.0)[places]

    def apply(self, matrix: Matrix, in_place: bool = False) -> Matrix:
        """The scaled matrix. Columns of a sparse matrix past those of training get no offset and no factor."""
        if self.row_method is None:
            return self._by_column(matrix, in_place)
        matrix = matrix.astype(np.float64, copy=not in_place)
        if self.row_method == "tfidf":
            damp_counts(matrix if isinstance(matrix, np.ndarray) else matrix.data)
        return to_unit_length(self._by_column(matrix, in_place=True))

    def _by_column(self, matrix: Matrix, in_place: bool) -> Matrix:
        if isinstance(matrix, np.ndarray):
            return self._apply_dense(matrix, in_place)
        if not self.offset.any():
            scaled = matrix if in_place else matrix.copy()
        elif self.columns is not None:  # the few columns of numbers beside text
            scaled = csr(matrix - self._offsets_in_every_row(self.columns, matrix.shape))
        else:  # learnt on dense data, so the zeros move too
            from scipy.sparse import hstack

            width = self.factor.size
            known = self._apply_dense(matrix[:, :width].toarray(), in_place=True)
            return known if matrix.shape[1] == width else csr(hstack([csr(known), matrix[:, width:]]))
        if self.factor.size:
            scaled.data *= self.at(scaled.indices)[1]
        return scaled

    def _offsets_in_every_row(self, columns: Array, shape: tuple[int, int]) -> Matrix:
        moved = np.flatnonzero(self.offset)
        starts = moved.size * np.arange(shape[0] + 1)
        return csr((np.tile(self.offset[moved], shape[0]), np.tile(columns[moved], shape[0]), starts), shape)

    def _apply_dense(self, matrix: Array, in_place: bool) -> Array:
        offset, factor = (self.offset, self.factor) if self.columns is None else self.at(np.arange(matrix.shape[1]))
        scaled = np.subtract(matrix, offset, matrix if in_place else None, order="C")
        return np.multiply(scaled, factor, scaled)


@singledispatch
def scale_training_rows(matrix: Matrix, scaling: Scaling, in_place: bool) -> Any:
    """A matrix whose rows are held elsewhere registers its own version."""
    return scaling.apply(matrix, in_place)


def default_method(matrix: Matrix, encoding: Encoding | None = None) -> str:
    """None for wide sparse data, where z-scores would blow up the rarest words; otherwise standard."""
    if matrix.shape[1] <= WIDE or (encoding is not None and encoding.has_text):
        return "standard"
    matrix = rows_at_hand(matrix)
    if isinstance(matrix, np.ndarray):
        return "standard"
    # A table with many categories is wide too, but its columns that are not 0/1 are well filled, and need scaling.
    rows, width = matrix.shape
    measured = matrix.indices[matrix.data != 1]
    is_table = width <= MAX_DENSE_COLUMNS and 4 * len(measured) > rows * np.count_nonzero(np.bincount(measured))
    return "standard" if is_table else "none"


def _refuse_negative_counts(matrix: Matrix, weights: Array, encoding: Encoding | None) -> None:
    columns = columns_of(matrix, weights)
    low, _ = columns.extremes()
    if low.min(initial=0) < 0:
        feature = low.argmin() if columns.used is None else columns.used[low.argmin()]
        place = "" if encoding is None else f" in {feature_name(encoding, int(feature))}"
        raise DataError(f"--scale tfidf is for counts, but the features hold {low.min():g}{place}. Try --scale unit.")


def feature_name(encoding: Encoding, feature: int) -> str:
    """For a message."""
    if encoding.columns is None:
        return f"feature {feature + encoding.index_base}"
    return quoted(encoding.feature_names()[feature])


def _of_no_column() -> Scaling:
    return Scaling(np.empty(0), np.empty(0), np.empty(0, np.int64))


def _of_all_columns(matrix: Matrix, method: str, weights: Array) -> Scaling:
    width = matrix.shape[1]
    columns = columns_of(matrix, weights)
    offset, factor = _offset_and_factor(columns, method, weights.sum())
    scaling = Scaling(np.zeros(offset.size) if columns.keeps_zeros else offset, factor, columns.used)
    if columns.used is None or width > MAX_DENSE_COLUMNS:
        return scaling
    return Scaling(*scaling.at(np.arange(width)))


def _beside_text(matrix: Matrix, method: str, weights: Array, encoding: Encoding) -> Scaling:
    """Numbers fill their columns anyway, and so are shifted as in a dense table. Categories keep their zeros."""
    features = encoding.features_of(lambda column: not column.is_text)
    if features.size == 0:
        return _of_no_column()
    columns = columns_of(matrix[:, features], weights)
    offset, factor = _offset_and_factor(columns, method, weights.sum())
    features = features if columns.used is None else features[columns.used]
    is_number = np.isin(features, encoding.features_of(lambda column: column.is_numeric))
    return Scaling(np.where(is_number, offset, 0.0), factor, features)


def _offset_and_factor(columns: Columns, method: str, total_weight: float) -> tuple[Array, Array]:
    low, high = columns.extremes()
    if method == "tfidf":
        frequencies = total_weight * columns.mean(lambda x, at: x > 0)
        return np.zeros(low.size), np.where(high > 0, inverse_frequencies(frequencies, total_weight), 1.0)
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
    if (variance + mean**2 < 0.999).all():  # with two values, each square is 1
        return mean, np.sqrt(variance), np.zeros(mean.size, np.bool_)
    between = columns.mean(lambda x, at: (x > low[at]) & (x < high[at]))
    return mean, np.sqrt(variance), between == 0
