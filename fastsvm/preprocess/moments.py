"""Means and variances, from which gamma and epsilon are settled."""

import math

import numpy as np

from fastsvm.arrays import Array, Matrix, distinct, read_only
from fastsvm.preprocess.columns import DenseColumns, columns_of
from fastsvm.runtime.compiling import jit

FAR = 10.0  # a value is a stray if it lies this many times further from the median than all the ordinary ones
MOST_STRAYS = 2, 0.01  # different stray values: this many, or this share of the different values if that is more
MOST_STRAY_WEIGHT = 0.25  # the share of the rows that they may take up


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
    """The mean and standard deviation of a regression's target, without strays such as 99999 for an unknown value."""
    means, variances = column_moments(target[:, None], np.where(_is_stray(target, weights), 0.0, weights))
    return float(means[0]), math.sqrt(variances[0])


def _is_stray(values: Array, weights: Array) -> Array:
    """A long tail has no wide gap in it, and so is left alone."""
    order = values.argsort()
    below = weights[order].cumsum()
    median = values[order[below.searchsorted(below[-1] / 2)]]
    distances = np.abs(values - median)
    steps = distinct(distances[(weights > 0) & (distances > 0)])
    candidates = min(steps.size // 2, max(MOST_STRAYS[0], int(MOST_STRAYS[1] * steps.size)))
    furthest = steps[-candidates - 1 :]
    for last_ordinary in furthest[:-1][furthest[1:] > FAR * furthest[:-1]]:
        is_stray = distances > last_ordinary
        if weights[is_stray].sum() <= MOST_STRAY_WEIGHT * below[-1]:
            return is_stray
    return np.zeros(values.size, np.bool_)


@jit
def _add_powers(matrix: Array, weights: Array, origin: Array, sums: Array) -> None:
    """NumPy's temporaries would take as long as an easy fit."""
    for row in range(matrix.shape[0]):
        for column in range(matrix.shape[1] if weights[row] > 0 else 0):
            value = matrix[row, column] - origin[column]
            sums[0, column] += weights[row] * value
            sums[1, column] += weights[row] * value * value
