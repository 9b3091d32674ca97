"""A Gram matrix that is never stored whole. The solver asks it for two things: a block, and weighted sums."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from fastsvm.kernels.function import POWER, Kernel
from fastsvm.kernels.space import Space
from fastsvm.kernels.vectors import ROUNDOFF, aligned, padded
from fastsvm.matrices import Array, Matrix
from fastsvm.team import shared
from fastsvm.threads import Threads

RowWriter = Callable[[Array, Array, Array, Threads], None]  # (rows, block, slots, threads)


class Gram(ABC):
    cost: float  # nanoseconds for one value on one core, in the fastest precision
    largest_value: float  # no |K| is larger
    rank: float = np.inf  # nor is the matrix's rank

    def block(self, index: Array, dtype: type, threads: Threads, buffer: str = "block") -> Array:
        """K[index, index], with finite spare columns up to whole vectors. It lies in the thread's `buffer`."""
        size = index.size * padded(index.size, dtype)
        memory = getattr(threads.scratch, buffer, None)  # fresh memory would cost more than the values
        if memory is None or memory.size < size or memory.dtype != dtype:
            memory = aligned(size + size // 2, dtype)
            setattr(threads.scratch, buffer, memory)
        block = memory[:size].reshape(index.size, -1)
        self.row_writer(index, dtype, threads)(index, block, np.arange(index.size), threads)
        return block

    @abstractmethod
    def sums(self, targets: Array, sources: Array, weights: Array, dtype: type, threads: Threads) -> Array:
        """Two columns: K[targets, sources] @ weights, and its magnitude, roundoff times |K| @ |weights| or more."""

    @abstractmethod
    def row_writer(self, columns: Array, dtype: type, threads: Threads) -> RowWriter:
        """A function that stores K[rows, columns] in block[slots]."""

    def sizes(self, rows: Array) -> Array:
        """K(x, y) is rounded like a number of size(x) size(y). Zero where it is rounded like itself."""
        return np.zeros(rows.size)

    def largest_among(self, rows: Array) -> float:
        """A bound on |K| between these rows."""
        return self.largest_value

    def float32_error(self) -> float:
        """About how far off a float32 value is; infinite where float32 will not do."""
        return np.inf

    def rounding(self, targets: Array, magnitudes: Array, mass: float) -> Array:
        """A worst-case bound on the error of added sums with these magnitudes and this total |weight|."""
        return np.full(targets.size, np.inf)


class TileGram(Gram):
    """Values computed from the features by the tile."""

    def __init__(self, matrix: Matrix, kernel: Kernel, threads: Threads, centred: bool = False) -> None:
        self.space = Space(matrix, kernel, threads, centred)
        self.cost, self.largest_value = self.space.layout.cost, self.space.largest_value

    def sums(self, targets: Array, sources: Array, weights: Array, dtype: type, threads: Threads) -> Array:
        sums = self.space.sums(self.space.rows, targets, self.space.pack(sources, dtype, threads), weights, threads)
        if not self.space.kernel.radial:  # the tile's own magnitude holds only where K >= 0
            sums[:, 1] = self._magnitudes(targets, sources, weights, dtype)
        return sums

    def _magnitudes(self, targets: Array, sources: Array, weights: Array, dtype: type) -> Array:
        return self.sizes(targets) * (ROUNDOFF[dtype] * (np.abs(weights) * self.sizes(sources)).sum())

    def sizes(self, rows: Array) -> Array:
        """By Cauchy-Schwarz."""
        if self.space.kernel.radial:
            return super().sizes(rows)
        _, curve, scale, _, constant, degree = self.space.formula
        return (scale * self.space.rows.norms[rows] + abs(constant)) ** (degree / 2 if curve == POWER else 0)

    def row_writer(self, columns: Array, dtype: type, threads: Threads) -> RowWriter:
        panels = self.space.pack(columns, dtype, threads)
        return lambda rows, *rest: self.space.fill(self.space.rows, rows, panels, *rest)

    def largest_among(self, rows: Array) -> float:
        return self.space.value_bound(float(self.space.rows.norms[rows].max()))

    def float32_error(self) -> float:
        return self.space.float32_error()

    def rounding(self, targets: Array, magnitudes: Array, mass: float) -> Array:
        return self.space.rounding(self.space.rows.norms[targets], magnitudes, mass)


def copy_entries(matrix: Array, rows: Array, columns: Array, block: Array, slots: Array, threads: Threads) -> None:
    """block[slots] = matrix[rows][:, columns], for values that are already stored."""
    threads.run(_copy_entries, rows.size, columns.size, matrix, rows, columns, block, slots)


@shared
def _copy_entries(
    start: int, stop: int, _: int, matrix: Array, rows: Array, columns: Array, block: Array, slots: Array
) -> None:
    for place in range(start, stop):
        row, out = matrix[rows[place]], block[slots[place]]
        for at in range(out.size):
            out[at] = row[np.uint64(columns[at])] if at < columns.size else 0.0
