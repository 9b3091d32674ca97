"""Rows under a kernel: how their values are computed, in what precision, and with what rounding."""

import math

import numpy as np

from fastsvm.arrays import LINE, Array, Matrix
from fastsvm.errors import DataError
from fastsvm.kernels.function import POWER, Kernel
from fastsvm.kernels.scratch import Scratch
from fastsvm.kernels.tile.layout import DenseLayout, Panels, Rows, choose_layout
from fastsvm.kernels.tile.sparse import SparsePanels
from fastsvm.kernels.tile.sweep import SUM_ROUNDINGS, sweep
from fastsvm.kernels.tile.vectors import ROUNDOFF, VECTOR_BYTES, padded
from fastsvm.runtime.compiling import jit_brief
from fastsvm.runtime.parallel_loops import Step
from fastsvm.runtime.threads import Threads

# A distance from norms and a product is off by about gamma * norm roundings. These limit gamma * norm.
FLOAT32_TYPICAL, FLOAT32_LARGEST, FLOAT64_LARGEST = 200.0, 1e4, 1e5
MOST_ROUNDINGS = 0.1 / ROUNDOFF[np.float32]  # with more, their products with each other count too
FETCH_COST = 40  # nanoseconds to reach a row that is not in the cache

_NO_SUMS = np.empty((0, 2))
_NO_STORING: dict[type, tuple[Array, ...]] = {
    dtype: (np.empty((0, 0), dtype), np.empty(0, np.int64), np.empty(0, dtype)) for dtype in ROUNDOFF
}


class Space:
    """The `rows` of a matrix, ready for the tile. Panels are packed from these; any rows may be swept against them."""

    def __init__(self, matrix: Matrix, kernel: Kernel, threads: Threads, centred: bool = False) -> None:
        self.kernel, self.scratch = kernel, Scratch()
        for direct in (False, True):
            self.layout = choose_layout(matrix, kernel, centred or kernel.radial, direct)
            self.rows = self.adopt(matrix, threads)
            self.largest_norm = float(self.rows.norms.max(initial=0.0))
            if not kernel.radial or kernel.gamma * self.largest_norm <= FLOAT64_LARGEST:
                break
        self.direct = direct
        self.formula = kernel.formula(direct or (kernel.name == "laplacian" and isinstance(self.layout, DenseLayout)))
        self.largest_value = self.value_bound(self.largest_norm)

    def adopt(self, matrix: Matrix, threads: Threads) -> Rows:
        """Other rows, in this layout."""
        return self.layout.rows(matrix, 1e300 / max(1.0, self.kernel.gamma), threads)

    def value_bound(self, norm: float) -> float:
        """On |K| between rows of up to this norm."""
        if self.formula.curve != POWER:
            return 1.0
        base = self.formula.scale * norm + abs(self.formula.constant)
        if base > 1 and self.formula.degree * np.log10(base) > 150:
            raise DataError("The kernel's values overflow. Scale the features, or lower gamma or the degree.")
        return base**self.formula.degree

    def float32_error(self) -> float:
        """About how far off a float32 kernel value is; infinite where float32 will not do."""
        gamma, norms = self.kernel.gamma, self.rows.norms
        typical = gamma * float(norms.sum()) / max(1, norms.size)
        in_range = 1e-20 < gamma < 1e20 and self.largest_value < 1e20
        if not in_range or typical > FLOAT32_TYPICAL or gamma * self.largest_norm > FLOAT32_LARGEST:
            return np.inf
        return ROUNDOFF[np.float32] * (1 + typical) * self.largest_value

    def rounding(self, norms: Array, magnitudes: Array, mass: float) -> Array:
        """A worst-case bound on the error of sums for rows of these norms. docs/design.md derives it.

        `magnitudes` is roundoff times the sum of |weight| K, and `mass` the sum of |weight|.
        """
        if not self.kernel.radial:
            return np.full(norms.size, np.inf)
        bounds, rate = np.empty(norms.size), self.kernel.gamma * math.log2(math.e)
        _bound_rounding(norms, magnitudes, mass, rate, self.largest_norm, self.layout.terms, bounds)
        return bounds

    def pack(self, index: Array, dtype: type, threads: Threads) -> Panels:
        panels = self.layout.empty_panels(self.rows, index, padded(index.size, dtype), dtype)
        unit = padded(1, dtype)
        for loop, arguments in self.layout.packing(self.rows, index, panels):
            threads.run(loop, index.size, FETCH_COST + panels.depth, *arguments, unit=unit)
            unit = index.size  # only the first can be shared
        return panels

    def row_steps(self, among: Array, columns: Array, rows: Array, block: Array) -> list[Step]:
        """See Gram."""
        panels = self.layout.empty_panels(self.rows, among, columns.size, np.float64)
        panels.values.fill(0)  # the lanes that are not in use get values too
        panels.norms.fill(0)
        outputs = _storing(block, np.arange(len(block)))
        arguments = self.rows, rows, panels, self.formula, *_scratch(panels, 16, 1), *outputs
        return [*self.layout.packing(self.rows, columns, panels), (sweep, arguments)]

    def sums(self, rows: Rows, index: Array, panels: Panels, weights: Array, threads: Threads) -> Array:
        """For each of rows[index], the sum over the lanes of weight K, and roundoff times that of |weight| K."""
        dtype = panels.values.dtype.type
        sums = np.empty((index.size, 2)) if weights.size else np.zeros((index.size, 2))
        self._sweep(rows, index, panels, threads, (for_lanes(weights, panels), sums, *_NO_STORING[dtype]))
        return sums

    def sums_both_ways(
        self, index: Array, row_weights: Array, panels: Panels, weights: Array, threads: Threads
    ) -> tuple[Array, Array]:
        """As `sums`, and from the same values the like for each lane, over the rows. `weights` may be empty."""
        dtype = panels.values.dtype.type
        # Each group of rows has partial sums of its own, so that it does not matter which thread takes it.
        group = 64 if dtype is np.float32 else 128 * -(-index.size // 32768)
        partials = self.scratch.array("partials", (-(-index.size // group), 2, panels.norms.size), dtype)
        partials.fill(0)
        sums, slots = np.empty((index.size, 2)), np.arange(index.size) // group * 2
        storing = partials.reshape(-1, panels.norms.size), slots, row_weights.astype(dtype)
        self._sweep(self.rows, index, panels, threads, (for_lanes(weights, panels), sums, *storing), group)
        return sums, partials.sum(axis=0, dtype=np.float64).T * np.array([1.0, ROUNDOFF[dtype]])

    def fill(self, rows: Rows, index: Array, panels: Panels, block: Array, slots: Array, threads: Threads) -> None:
        """Store the values between rows[index] and the lanes in block[slots]."""
        self._sweep(rows, index, panels, threads, _storing(block, slots))

    def _sweep(
        self, rows: Rows, index: Array, panels: Panels, threads: Threads, outputs: tuple[Array, ...], unit: int = 0
    ) -> None:
        """`outputs` are the tile's last five arguments. No chunk crosses a multiple of `unit`."""
        depth, count = panels.depth, index.size
        cost = panels.norms.size * self.layout.cost * panels.values.itemsize / 4 + depth * 0.3
        members, chunk = 1, 4
        if count > chunk:
            # A chunk's metrics should stay in L1 beside one panel. Deep panels outgrow it anyway, and want more reuse.
            members, most = threads.members(count, cost), 32 if depth <= 192 else 128
            chunks = members * math.ceil(count / members / most)
            chunk = math.gcd(most, unit) if unit else 4 * math.ceil(count / chunks / 4)
        arguments = rows, index, panels, self.formula, *_scratch(panels, chunk, members), *outputs
        threads.run(sweep, count, cost, *arguments, unit=unit or chunk)


def _storing(block: Array, slots: Array) -> tuple[Array, ...]:
    nothing = _NO_STORING[block.dtype.type][2]
    return nothing, _NO_SUMS, block, slots, nothing


def for_lanes(weights: Array, panels: Panels) -> Array:
    """In the panels' precision, with zeros for the spare lanes."""
    if weights.size == panels.norms.size and weights.dtype == panels.norms.dtype:
        return weights
    padded_weights = np.zeros(panels.norms.size if weights.size else 0, panels.norms.dtype)
    padded_weights[: weights.size] = weights
    return padded_weights


def _scratch(panels: Panels, chunk: int, members: int) -> tuple[int, Array, Array]:
    """The tile's `chunk`, and the buffers that go with it."""
    dtype, depth = panels.values.dtype, panels.depth
    tail = panels.norms.size if type(panels) is SparsePanels and panels.tail_keys.size else 0
    work = np.empty((members, chunk * (3 * VECTOR_BYTES // dtype.itemsize + 2 + depth + tail) + 3 * LINE), dtype)
    return chunk, work, np.empty((members, chunk * (depth + 2) + 2 * LINE), np.uint32)


@jit_brief
def _bound_rounding(
    norms: Array, magnitudes: Array, mass: float, rate: float, largest_norm: float, terms: int, bounds: Array
) -> None:
    for row in range(norms.size):
        own = rate * norms[row]
        reach = math.sqrt(own) + 8  # further rows have K < 2**-64
        roundings = (terms + 8) * (own + min(rate * largest_norm, reach * reach)) + SUM_ROUNDINGS + 10
        bounds[row] = roundings * magnitudes[row] + mass * 2.0**-58 if roundings < MOST_ROUNDINGS else np.inf
