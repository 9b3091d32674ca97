"""A Gram matrix that is never stored whole. The solver asks it for two things: a block, and weighted sums."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property

import numpy as np

from fastsvm.arrays import Array, Matrix
from fastsvm.kernels import costs
from fastsvm.kernels.function import Kernel
from fastsvm.kernels.scratch import Scratch
from fastsvm.kernels.tile.bounds import row_sizes
from fastsvm.kernels.tile.space import Space
from fastsvm.kernels.tile.sums import PackedTargets, weighted_sums
from fastsvm.kernels.tile.vectors import ROUNDOFF, padded
from fastsvm.runtime.parallel_loops import Step, shared
from fastsvm.runtime.threads import Threads

RowWriter = Callable[[Array, Array, Array, Threads], None]  # (rows, block, slots, threads)


class Gram(ABC):
    """The kernel values between the training rows. A subclass needs only `sums` and `row_writer`."""

    cost: float  # nanoseconds for one value on one core, in the fastest precision
    lazy_cost: float = np.inf  # the same in a lone float64 row; infinite where there are no `lazy_row_steps`
    largest_value: float  # no |K| is larger
    rank: float = np.inf  # a bound on the matrix's rank
    centre: Array | None = None  # the point that rows are measured from, where that changes the values

    @cached_property
    def scratch(self) -> Scratch:
        """Work arrays that last as long as this matrix."""
        return Scratch()

    def work_in(self, dtype: type, threads: Threads) -> None:  # noqa: B027
        """A hint for a cache: most blocks and sums will now be in this precision."""

    def focus_on(self, targets: Array) -> None:  # noqa: B027
        """A hint for a cache: most sums will now have these targets."""

    def block(self, index: Array, dtype: type, threads: Threads) -> Array:
        """K[index, index], with finite spare columns up to whole vectors. The thread's next block overwrites it."""
        block = self.scratch.array("block", (index.size, padded(index.size, dtype)), dtype)
        self.row_writer(index, dtype, threads)(index, block, np.arange(index.size), threads)
        return block

    @abstractmethod
    def sums(self, targets: Array, sources: Array, weights: Array, dtype: type, threads: Threads) -> Array:
        """Two columns: K[targets, sources] @ weights, and its magnitude: at least roundoff times |K| @ |weights|."""

    @abstractmethod
    def row_writer(self, columns: Array, dtype: type, threads: Threads) -> RowWriter:
        """A function that stores K[rows, columns] in block[slots]."""

    def lazy_row_steps(self, among: Array, columns: Array, rows: Array, block: Array) -> list[Step]:
        """The work of `row_writer` as shared loops, for compiled code to call; see lazy.py.

        The caller fills in `columns`, with some of the rows `among`, and runs all loops but the last over those in
        use. It then fills in `rows` and runs the last loop, which stores K[rows[i], columns] in block[i].
        """
        raise NotImplementedError

    def diagonal(self, rows: Array) -> Array:
        """Roughly K(x, x), which steers the choice of an SMO pair. Only a matrix with `lazy_row_steps` needs it."""
        raise NotImplementedError

    def sizes(self, rows: Array) -> Array:
        """K(x, y) is off by about roundoff times size(x) size(y). Zero where it is off by roundoff times |K|."""
        return np.zeros(rows.size)

    def largest_among(self, rows: Array) -> float:
        """A bound on |K| between these rows."""
        return self.largest_value

    def float32_error(self) -> float:
        """About how far off a float32 value is; infinite where float32 will not do."""
        return np.inf

    def rounding(self, targets: Array, magnitudes: Array, mass: float) -> Array:
        """A worst-case bound on the error of totals of sums, from their total magnitudes and total |weight|."""
        return np.full(targets.size, np.inf)


class TileGram(Gram):
    """Values computed from the features by the tile."""

    def __init__(self, matrix: Matrix, kernel: Kernel, threads: Threads, centred: bool = False) -> None:
        self.space = Space(matrix, kernel, threads, centred)
        self.scratch = self.space.scratch
        self.packed_targets = PackedTargets()
        self.largest_value = self.space.largest_value
        self.cost = self.space.layout.cost
        self.lazy_cost = max(costs.LAZY_ROW_FACTOR * self.cost, costs.LAZY_PACK_TERM_COST * self.space.layout.depth)

    def block(self, index: Array, dtype: type, threads: Threads) -> Array:
        side = padded(index.size, dtype)
        square = self.scratch.array("block", (side, side), dtype)
        self.space.fill_square(index, square, threads)
        return square[: index.size]

    def sums(self, targets: Array, sources: Array, weights: Array, dtype: type, threads: Threads) -> Array:
        sums = weighted_sums(self.space, self.packed_targets, targets, sources, weights, dtype, threads)
        if not self.space.kernel.radial:  # the tile's own magnitude holds only where K >= 0
            # Only a radial kernel's bound on `rounding` needs the magnitude of a float32 sum.
            sums[:, 1] = self.magnitudes(targets, sources, weights) if dtype is np.float64 else 0.0
        return sums

    def magnitudes(self, targets: Array, sources: Array, weights: Array) -> Array:
        """The second column of float64 `sums`, for a kernel that is not radial."""
        weighted_size = (np.abs(weights) * self.sizes(sources)).sum()
        return self.sizes(targets) * (ROUNDOFF[np.float64] * weighted_size)

    def sizes(self, rows: Array) -> Array:
        if self.space.kernel.radial:
            return super().sizes(rows)
        return row_sizes(self.space.formula, self.space.rows.norms.take(rows), self.largest_value)

    def diagonal(self, rows: Array) -> Array:
        return np.ones(rows.size) if self.space.kernel.radial else np.square(self.sizes(rows))

    def lazy_row_steps(self, among: Array, columns: Array, rows: Array, block: Array) -> list[Step]:
        return self.space.lazy_row_steps(among, columns, rows, block)

    def row_writer(self, columns: Array, dtype: type, threads: Threads) -> RowWriter:
        panels = self.space.pack(columns, dtype, threads)

        def write(rows: Array, block: Array, slots: Array, threads: Threads) -> None:
            self.space.fill(self.space.rows, rows, panels, block, slots, threads)

        return write

    def largest_among(self, rows: Array) -> float:
        return self.space.value_bound(float(self.space.rows.norms[rows].max()))

    def float32_error(self) -> float:
        return self.space.float32_error()

    def rounding(self, targets: Array, magnitudes: Array, mass: float) -> Array:
        return self.space.rounding(self.space.rows.norms[targets], magnitudes, mass)


@shared
def copy_rows(
    start: int, stop: int, _: int, matrix: Array, rows: Array, columns: Array, block: Array, slots: Array
) -> None:
    """block[slots] = matrix[rows][:, columns], for values that are already stored. Spare columns become zero."""
    for place in range(start, stop):
        row = matrix[rows[place]]
        out = block[slots[place]]
        for at in range(out.size):
            out[at] = row[np.uint64(columns[at])] if at < columns.size else 0.0
