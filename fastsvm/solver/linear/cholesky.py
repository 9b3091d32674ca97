"""Solving a positive definite system. LAPACK would use threads of its own, and its bits could depend on them."""

import math

import numpy as np

from fastsvm.arrays import Array
from fastsvm.kernels.row_passes import add_products
from fastsvm.runtime.compiling import inner, jit_sums

BLOCK = 32  # rows that are eliminated together; a whole number of vectors
LEAST_PIVOT = 1e-14  # of its diagonal entry. Below that it is only rounding, as with collinear columns


def solve(matrix: Array, right_side: Array) -> Array:
    """`matrix` is an upper triangle, padded to whole vectors, and is overwritten by its factor."""
    solution = right_side.copy()
    least_pivots = LEAST_PIVOT * matrix.diagonal()[: solution.size]
    _factor(matrix, least_pivots, np.empty((BLOCK, len(matrix))))
    _substitute(matrix, solution)
    return solution


@jit_sums
def _factor(matrix: Array, least_pivots: Array, negated: Array) -> None:
    """Into the upper triangular U with U' U = matrix."""
    size = least_pivots.size
    for first in range(0, size, BLOCK):
        stop = min(first + BLOCK, size)
        for row in range(first, stop):
            line = matrix[row, row:]
            for earlier in range(first, row):
                _subtract(line, matrix[earlier, row], matrix[earlier, row:])
            pivot = math.sqrt(max(abs(line[0]), least_pivots[row]))
            scale = 1 / pivot
            copy = negated[row - first, row:]
            for at in range(line.size):
                line[at] *= scale
                copy[at] = -line[at]
            line[0] = pivot
        if stop < size:
            add_products(negated, matrix[first:stop], BLOCK, stop, matrix)


@jit_sums
def _substitute(factor: Array, vector: Array) -> None:
    size = vector.size
    for row in range(size):
        vector[row] /= factor[row, row]
        _subtract(vector[row + 1 :], vector[row], factor[row, row + 1 :])
    for row in range(size - 1, -1, -1):
        known = vector[row + 1 :]
        line = factor[row, row + 1 :]
        total = 0.0
        for at in range(known.size):
            total += line[at] * known[at]
        vector[row] = (vector[row] - total) / factor[row, row]


@inner
def _subtract(line: Array, factor: float, other: Array) -> None:
    for at in range(line.size):
        line[at] -= factor * other[at]
