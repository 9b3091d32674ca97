"""Means and variances, from which gamma and epsilon are settled."""

import math
import re
from collections.abc import Iterator

import numpy as np

from fastsvm.arrays import Array, Matrix, distinct, read_only
from fastsvm.preprocess.columns import DenseColumns, columns_of
from fastsvm.runtime.compiling import jit

FAR = 10.0  # values are far if they lie this many times further from the median than all the others
MOST_FAR = 0.25  # the share of the rows that they may take up
RARE = 0.02  # far values in this share of the rows, or in RARE_ROWS, are too few to learn from
RARE_ROWS = 3
CODE = re.compile(r"-?9{2,}\.9*0?")  # what people write for an unknown value: 999.0, -99.9


def column_moments(matrix: Matrix, weights: Array) -> tuple[Array, Array]:
    """The weighted mean and variance of each column; of a sparse matrix, only of the columns that have an entry."""
    columns = columns_of(matrix, weights)
    origin = columns.first_row()  # the heaviest; a constant column then has a variance of exactly 0
    if isinstance(columns, DenseColumns) and origin.size > 1:  # in one pass; from that origin, little can cancel
        sums = np.zeros((2, origin.size))
        _add_powers(read_only(columns.matrix), columns.weights, origin, sums)
        mean, square = sums / columns.weights.sum()
        return origin + mean, np.maximum(square - mean * mean, 0.0)
    # A regression's target comes this way. A checkpoint's fingerprint depends on every bit of its scaling.
    mean = columns.mean(lambda x, at: x - origin[at])
    return origin + mean, columns.mean(lambda x, at: np.square(x - origin[at] - mean[at]))


def target_moments(target: Array, weights: Array) -> tuple[float, float]:
    """The mean and standard deviation of a regression's target, without strays such as 99999 for an unknown value.

    Far values are strays if they are rare or look like codes. Others, such as a flat fee, are there to be learnt.
    """
    rare = max(RARE * weights.sum(), RARE_ROWS * weights[weights > 0].min())
    for is_far in _far_values(target, weights):
        values = distinct(target[is_far & (weights > 0)])
        if weights[is_far].sum() <= rare or all(CODE.fullmatch(str(value)) for value in values):
            return _moments_without(is_far, target, weights)
    return _moments_without(False, target, weights)


def bulk_deviation(target: Array, weights: Array) -> float:
    """The standard deviation without any far values, strays or not."""
    return _moments_without(next(_far_values(target, weights), False), target, weights)[1]


def _moments_without(is_left_out: Array | bool, values: Array, weights: Array) -> tuple[float, float]:
    means, variances = column_moments(values[:, None], np.where(is_left_out, 0.0, weights))
    return float(means[0]), math.sqrt(variances[0])


def _far_values(values: Array, weights: Array) -> Iterator[Array]:
    """A mask of the values beyond each wide gap, from the nearest. A long tail has no such gap, and is left alone."""
    order = values.argsort()
    below = weights[order].cumsum()
    median = values[order[below.searchsorted(below[-1] / 2)]]
    distances = np.abs(values - median)
    steps = distinct(distances[(weights > 0) & (distances > 0)])
    outer = steps[(steps.size - 1) // 2 :]
    for last_near in outer[:-1][outer[1:] > FAR * outer[:-1]]:
        is_far = distances > last_near
        if weights[is_far].sum() <= MOST_FAR * below[-1]:
            yield is_far


@jit
def _add_powers(matrix: Array, weights: Array, origin: Array, sums: Array) -> None:
    """NumPy's temporaries would take as long as an easy fit."""
    for row in range(matrix.shape[0]):
        for column in range(matrix.shape[1] if weights[row] > 0 else 0):
            value = matrix[row, column] - origin[column]
            sums[0, column] += weights[row] * value
            sums[1, column] += weights[row] * value * value
