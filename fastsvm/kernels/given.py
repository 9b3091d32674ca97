"""Kernels whose values the user gives: a precomputed matrix, or a function evaluated block by block."""

from collections.abc import Iterator

import numpy as np

from fastsvm.arrays import Array, Matrix, dense, is_sparse, read_only
from fastsvm.errors import DataError
from fastsvm.kernels.function import Kernel
from fastsvm.kernels.gram import Gram, RowWriter, copy_entries, copy_rows
from fastsvm.kernels.tile.vectors import ROUNDOFF
from fastsvm.runtime.parallel_loops import Step, shared, shared_sums
from fastsvm.runtime.threads import Threads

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
    """Always float64."""

    def _inspect(self, count: int) -> None:
        index = np.arange(0, count, max(1, count // 100))
        sample = self.block(index, np.float64, Threads())[:, : index.size]
        self.largest_value = float(np.abs(sample).max())  # an estimate; it only sets scales
        if np.abs(sample - sample.T).max() > 1e-4 * self.largest_value:
            raise DataError("The kernel matrix is not symmetric.")


class PrecomputedGram(GivenGram):
    cost = lazy_cost = 1.0

    def __init__(self, matrix: Matrix, threads: Threads) -> None:
        count, width = matrix.shape
        if count != width:
            raise DataError(f"Precomputed matrix must be a square matrix. Input is a {count}x{width} matrix.")
        self.matrix = read_only(dense(matrix))
        probe, cost = np.random.default_rng(0).normal(size=count), 0.3 * count  # sees every entry
        differences = np.zeros((threads.members(count, cost), count))
        threads.run(_probe_symmetry, count, cost, self.matrix, probe, differences)
        if not np.isfinite(differences).all():
            raise DataError("The kernel matrix holds NaN or infinity, or values so large that they overflow.")
        self._inspect(count)
        if np.abs(differences.sum(axis=0)).max() > 1e-5 * self.largest_value * count**0.5:
            raise DataError("The kernel matrix is not symmetric.")

    def sums(self, targets: Array, sources: Array, weights: Array, dtype: type, threads: Threads) -> Array:
        sums = np.zeros((targets.size, 2))
        threads.run(
            _add_entries,
            targets.size,
            sources.size,
            self.matrix,
            sources,
            targets,
            weights,
            sums,
            unit=threads.long_unit(targets.size),
        )
        sums[:, 1] *= ROUNDOFF[np.float64]
        return sums

    def row_writer(self, columns: Array, dtype: type, threads: Threads) -> RowWriter:
        return lambda rows, *rest: copy_entries(self.matrix, rows, columns, *rest)

    def row_steps(self, among: Array, columns: Array, rows: Array, block: Array) -> list[Step]:
        return [(copy_rows, (self.matrix, rows, columns, block, np.arange(len(block))))]

    def diagonal(self, rows: Array) -> Array:
        return self.matrix.diagonal()[rows].astype(np.float64)


@shared_sums
def _probe_symmetry(start: int, stop: int, member: int, matrix: Array, probe: Array, out: Array) -> None:
    """Add these rows' part of probe @ matrix - matrix @ probe."""
    for row in range(start, stop):
        total, weight = 0.0, probe[row]
        for column in range(probe.size):
            total += matrix[row, column] * probe[column]
            out[member, column] += weight * matrix[row, column]
        out[member, row] -= total


@shared
def _add_entries(
    start: int, stop: int, _: int, matrix: Array, rows: Array, columns: Array, weights: Array, sums: Array
) -> None:
    for place in range(rows.size):
        row, weight = matrix[rows[place]], weights[place]
        for at in range(np.uint64(start), np.uint64(stop)):
            term = weight * row[np.uint64(columns[at])]
            sums[at, 0] += term
            sums[at, 1] += abs(term)


class CallableGram(GivenGram):
    cost = 10.0

    def __init__(self, matrix: Matrix, kernel: Kernel) -> None:
        self.matrix, self.kernel = matrix, kernel
        self._inspect(matrix.shape[0])

    def _blocks(self, rows: Array, columns: Array, threads: Threads) -> Iterator[tuple[slice, slice, Array]]:
        for down in spans(rows.size):
            for across in spans(columns.size):
                threads.check()
                yield down, across, call_kernel(self.kernel, self.matrix[rows[down]], self.matrix[columns[across]])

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
