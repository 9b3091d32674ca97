"""Kernels whose values the user gives: a precomputed matrix, or a function evaluated block by block.

Such values may be asymmetric by rounding. The dual objective sees only the symmetric part (K + K') / 2, so that is
the matrix which is solved and proved. It is never stored: each value is averaged with its mirror image as it is read.
"""

from collections.abc import Iterator

import numpy as np

from fastsvm.arrays import Array, Matrix, dense, is_sparse, read_only
from fastsvm.errors import DataError
from fastsvm.kernels.costs import CALLABLE_COST, GATHER_COST
from fastsvm.kernels.function import Kernel
from fastsvm.kernels.gram import Gram, RowWriter, copy_rows
from fastsvm.kernels.symmetry import check_symmetry, sample_rows
from fastsvm.kernels.tile.vectors import ROUNDOFF
from fastsvm.runtime.parallel_loops import Step, shared
from fastsvm.runtime.threads import Threads

CALL_ROWS = 1024  # the most rows on either side in one call of the user's function
FLOAT64_ASYMMETRY = 64 * ROUNDOFF[np.float64]  # of the largest value; float64 values from the tile differ as much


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
    """Slices that split this many rows into calls."""
    return (slice(start, min(start + CALL_ROWS, count)) for start in range(0, count, CALL_ROWS))


class PrecomputedGram(Gram):
    """The user's square matrix, which is not copied.

    A symmetric one is always worked on in float64. For an asymmetric one, reading columns as well as rows is slow.
    So its rows alone stand in for float32 sums, as values with a small error, and float64 sums read both.
    """

    cost = GATHER_COST
    lazy_cost = GATHER_COST

    def __init__(self, matrix: Matrix, threads: Threads) -> None:
        count, width = matrix.shape
        if count != width:
            raise DataError(f"Precomputed matrix must be a square matrix. Input is a {count}x{width} matrix.")
        self.matrix = read_only(dense(matrix))
        self.asymmetry = check_symmetry(self.matrix, threads)
        sample = sample_rows(count)
        self.largest_value = float(np.abs(self.matrix[np.ix_(sample, sample)]).max())  # an estimate, to set scales
        self.is_symmetric = self.asymmetry <= FLOAT64_ASYMMETRY * self.largest_value
        self._copy = copy_rows if self.is_symmetric else _copy_symmetric_part

    def sums(self, targets: Array, sources: Array, weights: Array, dtype: type, threads: Threads) -> Array:
        sums = np.zeros((targets.size, 2))
        cost = sources.size * GATHER_COST
        unit = threads.long_unit(targets.size)
        threads.run(_add_rows, targets.size, cost, self.matrix, sources, targets, weights, sums, unit=unit)
        if not self.is_symmetric and dtype is np.float64:
            threads.run(_add_columns, targets.size, cost, self.matrix, targets, sources, weights, sums)
            sums /= 2
        sums[:, 1] *= ROUNDOFF[np.float64]
        return sums

    def float32_error(self) -> float:
        if self.is_symmetric or not 1e-20 < self.largest_value < 1e20:
            return np.inf
        return self.asymmetry / 2 + ROUNDOFF[np.float32] * self.largest_value

    def row_writer(self, columns: Array, dtype: type, threads: Threads) -> RowWriter:
        def write(rows: Array, block: Array, slots: Array, threads: Threads) -> None:
            threads.run(self._copy, rows.size, columns.size * GATHER_COST, self.matrix, rows, columns, block, slots)

        return write

    def lazy_row_steps(self, among: Array, columns: Array, rows: Array, block: Array) -> list[Step]:
        return [(self._copy, (self.matrix, rows, columns, block, np.arange(len(block))))]

    def diagonal(self, rows: Array) -> Array:
        return self.matrix.diagonal()[rows].astype(np.float64)


@shared
def _add_rows(
    start: int, stop: int, _: int, matrix: Array, rows: Array, columns: Array, weights: Array, sums: Array
) -> None:
    """sums += weights @ matrix[rows][:, columns] and its magnitude, for these columns."""
    for place in range(rows.size):
        row = matrix[rows[place]]
        weight = weights[place]
        for at in range(np.uint64(start), np.uint64(stop)):
            term = weight * row[np.uint64(columns[at])]
            sums[at, 0] += term
            sums[at, 1] += abs(term)


@shared
def _add_columns(
    start: int, stop: int, _: int, matrix: Array, rows: Array, columns: Array, weights: Array, sums: Array
) -> None:
    """sums += matrix[rows][:, columns] @ weights and its magnitude, for these rows."""
    for place in range(start, stop):
        row = matrix[rows[place]]
        total = 0.0
        magnitude = 0.0
        for at in range(columns.size):
            term = weights[at] * row[np.uint64(columns[at])]
            total += term
            magnitude += abs(term)
        sums[place, 0] += total
        sums[place, 1] += magnitude


@shared
def _copy_symmetric_part(
    start: int, stop: int, _: int, matrix: Array, rows: Array, columns: Array, block: Array, slots: Array
) -> None:
    """As gram.copy_rows, from (matrix + matrix') / 2."""
    for place in range(start, stop):
        row = np.uint64(rows[place])
        out = block[slots[place]]
        for at in range(columns.size):
            column = np.uint64(columns[at])
            out[at] = (np.float64(matrix[row, column]) + matrix[column, row]) / 2
        for at in range(columns.size, out.size):
            out[at] = 0.0


class CallableGram(Gram):
    """The user's function, always in float64. Its symmetry is judged from a sample of the rows."""

    cost = CALLABLE_COST

    def __init__(self, matrix: Matrix, kernel: Kernel) -> None:
        self.matrix = matrix
        self.kernel = kernel
        sample = sample_rows(matrix.shape[0])
        values = call_kernel(kernel, matrix[sample], matrix[sample])
        self.largest_value = float(np.abs(values).max())  # an estimate, to set scales
        self.is_symmetric = check_symmetry(values, Threads(), sample) <= FLOAT64_ASYMMETRY * self.largest_value

    def _blocks(self, rows: Array, columns: Array, threads: Threads) -> Iterator[tuple[slice, slice, Array]]:
        """K[rows, columns] in blocks, each with its place among the rows and among the columns."""
        for down in spans(rows.size):
            for across in spans(columns.size):
                threads.check()
                left = self.matrix[rows[down]]
                right = self.matrix[columns[across]]
                values = call_kernel(self.kernel, left, right)
                if not self.is_symmetric:
                    values = (values + call_kernel(self.kernel, right, left).T) / 2
                yield down, across, values

    def sums(self, targets: Array, sources: Array, weights: Array, dtype: type, threads: Threads) -> Array:
        sums = np.zeros((targets.size, 2))
        for down, across, values in self._blocks(targets, sources, threads):
            sums[down, 0] += np.einsum("ij,j->i", values, weights[across])
            sums[down, 1] += np.einsum("ij,j->i", np.abs(values), np.abs(weights[across])) * ROUNDOFF[np.float64]
        return sums

    def row_writer(self, columns: Array, dtype: type, threads: Threads) -> RowWriter:
        def write(rows: Array, block: Array, slots: Array, threads: Threads) -> None:
            block[slots, columns.size :] = 0.0
            for down, across, values in self._blocks(rows, columns, threads):
                block[slots[down], across] = values

        return write
