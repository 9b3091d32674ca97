"""A Gram matrix that is never stored whole. The solver asks it for two things: a block, and weighted sums."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property

import numpy as np

from fastsvm.arrays import Array, Matrix
from fastsvm.kernels.function import POWER, Kernel
from fastsvm.kernels.scratch import Scratch
from fastsvm.kernels.tile.space import Space
from fastsvm.kernels.tile.sums import weighted_sums
from fastsvm.kernels.tile.vectors import ROUNDOFF, padded
from fastsvm.runtime.parallel_loops import Step, shared
from fastsvm.runtime.threads import Threads

RowWriter = Callable[[Array, Array, Array, Threads], None]  # (rows, block, slots, threads)


class Gram(ABC):
    cost: float  # nanoseconds for one value on one core, in the fastest precision
    lazy_cost: float = np.inf  # the same in a lone float64 row; infinite where there are no `row_steps`
    largest_value: float  # no |K| is larger
    rank: float = np.inf  # nor is the matrix's rank
    centre: Array | None = None  # the point that rows are measured from, where that changes the values

    @cached_property
    def scratch(self) -> Scratch:
        return Scratch()

    def block(self, index: Array, dtype: type, threads: Threads) -> Array:
        """K[index, index], with finite spare columns up to whole vectors. The thread's next block overwrites it."""
        block = self.scratch.array("block", (index.size, padded(index.size, dtype)), dtype)
        self.row_writer(index, dtype, threads)(index, block, np.arange(index.size), threads)
        return block

    @abstractmethod
    def sums(self, targets: Array, sources: Array, weights: Array, dtype: type, threads: Threads) -> Array:
        """Two columns: K[targets, sources] @ weights, and its magnitude, roundoff times |K| @ |weights| or more."""

    @abstractmethod
    def row_writer(self, columns: Array, dtype: type, threads: Threads) -> RowWriter:
        """A function that stores K[rows, columns] in block[slots]."""

    def row_steps(self, among: Array, columns: Array, rows: Array, block: Array) -> list[Step]:
        """`row_writer` as shared loops, to be run again whenever `columns`, some of those `among`, or `rows` change.

        The last loop stores K[rows[i], columns] in block[i]. The others go before it, over the columns in use.
        """
        raise NotImplementedError

    def diagonal(self, rows: Array) -> Array:
        """Roughly K(x, x). With `row_steps`, it only steers the choice of a step's partner."""
        raise NotImplementedError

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
        self.scratch = self.space.scratch
        self.cost, self.largest_value = self.space.layout.cost, self.space.largest_value
        self.lazy_cost = max(4 * self.cost, 0.02 * self.space.layout.depth)  # packing a deep head counts too

    def sums(self, targets: Array, sources: Array, weights: Array, dtype: type, threads: Threads) -> Array:
        sums = weighted_sums(self.space, targets, sources, weights, dtype, threads)
        if not self.space.kernel.radial:  # the tile's own magnitude holds only where K >= 0
            # Without a bound on `rounding`, the proof recomputes every float32 sum, and so needs no magnitude for it.
            sums[:, 1] = self._magnitudes(targets, sources, weights) if dtype is np.float64 else 0.0
        return sums

    def _magnitudes(self, targets: Array, sources: Array, weights: Array) -> Array:
        return self.sizes(targets) * (ROUNDOFF[np.float64] * (np.abs(weights) * self.sizes(sources)).sum())

    def sizes(self, rows: Array) -> Array:
        """By Cauchy-Schwarz."""
        if self.space.kernel.radial:
            return super().sizes(rows)
        _, curve, scale, _, constant, degree = self.space.formula
        if curve != POWER or degree == 0:
            return np.ones(rows.size)
        sizes = roots = np.sqrt(scale * self.space.rows.norms.take(rows) + abs(constant))
        for bit in f"{degree:b}"[1:]:  # NumPy's power takes ten times as long
            sizes = sizes * sizes * roots if bit == "1" else sizes * sizes
        return sizes

    def diagonal(self, rows: Array) -> Array:
        return np.square(self.sizes(rows)) if self.space.formula.curve == POWER else np.ones(rows.size)

    def row_steps(self, among: Array, columns: Array, rows: Array, block: Array) -> list[Step]:
        return self.space.row_steps(among, columns, rows, block)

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
    threads.run(copy_rows, rows.size, columns.size, matrix, rows, columns, block, slots)


@shared
def copy_rows(
    start: int, stop: int, _: int, matrix: Array, rows: Array, columns: Array, block: Array, slots: Array
) -> None:
    for place in range(start, stop):
        row, out = matrix[rows[place]], block[slots[place]]
        for at in range(out.size):
            out[at] = row[np.uint64(columns[at])] if at < columns.size else 0.0
