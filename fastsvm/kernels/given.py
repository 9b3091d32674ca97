"""Kernels whose values the user gives: a precomputed matrix, or a function evaluated block by block."""

from collections.abc import Iterator

import numpy as np

from fastsvm.errors import DataError
from fastsvm.kernels.function import Kernel
from fastsvm.kernels.gram import Gram, RowWriter
from fastsvm.kernels.space import ROUNDOFF
from fastsvm.matrices import Array, Matrix, dense, is_sparse
from fastsvm.threads import Threads

BLOCK = 1024  # rows and columns in one request


def call_kernel(kernel: Kernel, left: Matrix, right: Matrix) -> Array:
    """The values of a callable kernel, checked."""
    assert kernel.function is not None
    result = kernel.function(left, right)
    values = np.asarray(dense(result) if is_sparse(result) else result, np.float64)
    if values.shape != (left.shape[0], right.shape[0]):
        raise DataError(f"The kernel returned shape {values.shape} for {left.shape[0]} and {right.shape[0]} rows.")
    if not np.isfinite(values).all():
        raise DataError("The kernel returned NaN or infinity.")
    return values


def spans(count: int) -> Iterator[slice]:
    return (slice(start, min(start + BLOCK, count)) for start in range(0, count, BLOCK))


class GivenGram(Gram):
    """Always float64. `matrix` is the kernel matrix itself, or the rows to give to a callable."""

    cost = 10.0

    def __init__(self, matrix: Matrix, kernel: Kernel) -> None:
        self.matrix, self.kernel = matrix, kernel
        count = matrix.shape[0]
        if kernel.function is None and matrix.shape[1] != count:
            raise DataError(f"Precomputed matrix must be a square matrix. Input is a {count}x{matrix.shape[1]} matrix.")
        index = np.arange(0, count, max(1, count // 100))
        sample = self._values(index, index)
        self.largest_value = float(np.abs(sample).max())  # an estimate; it only sets scales
        if np.abs(sample - sample.T).max() > 1e-4 * self.largest_value:
            raise DataError("The kernel matrix is not symmetric.")

    def _values(self, rows: Array, columns: Array) -> Array:
        if self.kernel.function is None:
            return self.matrix[np.ix_(rows, columns)].astype(np.float64, copy=False)
        return call_kernel(self.kernel, self.matrix[rows], self.matrix[columns])

    def sums(self, targets: Array, sources: Array, weights: Array, dtype: type, threads: Threads) -> Array:
        sums = np.zeros((targets.size, 2))
        for rows in spans(targets.size):
            for columns in spans(sources.size):
                threads.check()
                values = self._values(targets[rows], sources[columns])
                sums[rows, 0] += np.einsum("ij,j->i", values, weights[columns])
                sums[rows, 1] += np.einsum("ij,j->i", np.abs(values), np.abs(weights[columns])) * ROUNDOFF[np.float64]
        return sums

    def row_writer(self, columns: Array, dtype: type, threads: Threads) -> RowWriter:
        def write(rows: Array, block: Array, slots: Array, threads: Threads) -> None:
            block[slots, columns.size :] = 0.0
            for down in spans(rows.size):
                for across in spans(columns.size):
                    threads.check()
                    block[slots[down], across] = self._values(rows[down], columns[across])

        return write
