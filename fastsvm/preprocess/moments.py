"""Means and variances, from which gamma and epsilon are settled."""

import numpy as np

from fastsvm.arrays import Array, Matrix, read_only
from fastsvm.preprocess.scaling import DenseColumns, columns_of
from fastsvm.runtime.compiling import jit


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


@jit
def _add_powers(matrix: Array, weights: Array, origin: Array, sums: Array) -> None:
    """NumPy's temporaries would take as long as an easy fit."""
    for row in range(matrix.shape[0]):
        for column in range(matrix.shape[1] if weights[row] > 0 else 0):
            value = matrix[row, column] - origin[column]
            sums[0, column] += weights[row] * value
            sums[1, column] += weights[row] * value * value
