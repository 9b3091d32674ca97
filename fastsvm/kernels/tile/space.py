"""Rows under a kernel: how their values are computed, in what precision, and with what rounding."""

import math

import numpy as np

from fastsvm.arrays import Array, Matrix
from fastsvm.kernels import costs
from fastsvm.kernels.domain import refuse_unfit, unseen_norms
from fastsvm.kernels.function import DIFFERENCES, Kernel
from fastsvm.kernels.scratch import Scratch
from fastsvm.kernels.tile import bounds, buffers
from fastsvm.kernels.tile.buffers import Output
from fastsvm.kernels.tile.layout import Panels, Rows, choose_layout
from fastsvm.kernels.tile.stacks import STACK_HEIGHT
from fastsvm.kernels.tile.sweep import MAX_SUM_TERMS, sweep
from fastsvm.kernels.tile.vectors import ROUNDOFF, padded
from fastsvm.runtime.parallel_loops import Step
from fastsvm.runtime.threads import Threads

# A distance from norms and a product is off by about gamma * norm roundings. These limit gamma * norm.
FLOAT32_MAX_MEAN = 200.0
FLOAT32_MAX = 1e4
FLOAT64_MAX = 1e5
RATIO_ROUNDINGS = 4

LAZY_CHUNK = 16  # rows

# Sums by lane are kept apart for each group of rows.
FLOAT32_GROUP = MAX_SUM_TERMS
FLOAT64_GROUP = 128  # or a multiple of it, so that the groups are no more than:
MAX_FLOAT64_GROUPS = 256


class Space:
    """The `rows` of a matrix, ready for the tile. Panels are packed from these; any rows may be swept against them."""

    def __init__(self, matrix: Matrix, kernel: Kernel, threads: Threads, centred: bool = False) -> None:
        self.kernel = kernel
        self.width = matrix.shape[1]
        self.scratch = Scratch()
        self._lay_out(matrix, threads, centred, direct=False)
        if kernel.radial and not self.direct and kernel.gamma * self.largest_norm > FLOAT64_MAX:
            self._lay_out(matrix, threads, centred, direct=True)
        self.largest_value = self.value_bound(self.largest_norm)

    def _lay_out(self, matrix: Matrix, threads: Threads, centred: bool, direct: bool) -> None:
        """Choose a layout and a formula that it can compute. `direct` takes distances from differences."""
        kernel = self.kernel
        self.formula = bounds.checked_formula(kernel, direct)
        self.direct = self.formula.metric in DIFFERENCES
        self.layout = choose_layout(matrix, kernel, centred or kernel.ignores_origin, self.direct)
        if self.formula.metric not in self.layout.metrics:  # for dense rows, |x - y| is cheaper than the overlap
            self.formula = bounds.checked_formula(kernel, direct=True)
        if self.formula.metric not in self.layout.metrics:
            raise NotImplementedError(f"The tile cannot compute the {kernel.name} kernel: it lacks a direct form.")
        self.max_norm = bounds.max_norm(kernel, self.formula)
        self.rows = self.adopt(matrix, threads)
        self.largest_norm = float(self.rows.norms.max(initial=0.0))

    def adopt(self, matrix: Matrix, threads: Threads) -> Rows:
        """Bring other rows into this layout. Features past its width count in the rows' norms alone."""
        refuse_unfit(self.kernel, matrix)
        if matrix.shape[1] == self.width:
            return self.layout.rows(matrix, self.max_norm, threads)
        rows = self.layout.rows(matrix[:, : self.width], self.max_norm, threads)
        return rows._replace(norms=rows.norms + unseen_norms(self.kernel, matrix, self.width))

    def value_bound(self, norm: float) -> float:
        """A bound on |K| between rows of up to this norm."""
        return bounds.value_bound(self.kernel, self.formula, norm)

    def float32_error(self) -> float:
        """About how far off a float32 kernel value is; infinite where float32 will not do."""
        if self.kernel.is_ratio:  # nothing cancels, so the norms need only be in range
            norms = self.rows.norms
            is_in_range = self.largest_norm < 1e20 and norms.min(where=norms > 0, initial=1.0) > 1e-20
            return RATIO_ROUNDINGS * ROUNDOFF[np.float32] if is_in_range else np.inf
        gamma = self.kernel.gamma
        mean = gamma * float(self.rows.norms.sum()) / max(1, self.rows.norms.size)
        is_in_range = 1e-20 < gamma < 1e20 and self.largest_value < 1e20
        if not is_in_range or mean > FLOAT32_MAX_MEAN or gamma * self.largest_norm > FLOAT32_MAX:
            return np.inf
        return ROUNDOFF[np.float32] * (1 + mean) * self.largest_value

    def rounding(self, norms: Array, magnitudes: Array, mass: float) -> Array:
        """A worst-case bound on the error of sums for rows of these norms; infinite for a kernel that has none.

        `magnitudes` is roundoff times the sum of |weight| K, and `mass` the sum of |weight|.
        """
        if self.kernel.is_ratio:
            return np.full(norms.size, bounds.bound_ratio_rounding(mass, self.layout.terms))
        if not self.kernel.radial:
            return np.full(norms.size, np.inf)
        rate = -float(self.formula.scale if self.formula.metric in DIFFERENCES else self.formula.norm_weight)
        errors = np.empty(norms.size)
        bounds.bound_radial_rounding(norms, magnitudes, mass, rate, self.largest_norm, self.layout.terms, errors)
        return errors

    def pack(self, index: Array, dtype: type, threads: Threads) -> Panels:
        """Panels with rows[index] as their lanes."""
        panels = self.layout.empty_panels(self.rows, index, padded(index.size, dtype), dtype)
        row_cost = costs.ROW_FETCH_COST + costs.PACK_TERM_COST * panels.depth
        unit = padded(1, dtype)
        for loop, arguments in self.layout.packing(self.rows, index, panels):
            threads.run(loop, index.size, row_cost, *arguments, unit=unit)
            unit = index.size  # only the first loop can be shared among threads
        return panels

    def lazy_row_steps(self, among: Array, columns: Array, rows: Array, block: Array) -> list[Step]:
        """See Gram.lazy_row_steps."""
        panels = self.layout.empty_panels(self.rows, among, columns.size, np.float64)
        panels.values.fill(0)  # the lanes that are not in use get values too
        panels.norms.fill(0)
        workspace = buffers.workspace(panels, LAZY_CHUNK, members=1)
        output = buffers.storing(block, np.arange(len(block)))
        packing = self.layout.packing(self.rows, columns, panels)
        return [*packing, (sweep, (self.rows, rows, panels, self.formula, workspace, output))]

    def fill(self, rows: Rows, index: Array, panels: Panels, block: Array, slots: Array, threads: Threads) -> None:
        """Store the values between rows[index] and the lanes in block[slots]."""
        self._sweep(rows, index, panels, buffers.storing(block, slots), threads)

    def fill_square(self, index: Array, square: Array, threads: Threads) -> None:
        """Store the values among rows[index]. Both sides of `square` are padded to whole vectors."""
        panels = self.pack(index, square.dtype.type, threads)
        self._sweep(self.rows, index, panels, buffers.storing_both_ways(square), threads)

    def sums(self, rows: Rows, index: Array, panels: Panels, weights: Array, threads: Threads) -> Array:
        """For each of rows[index], the sum over the lanes of weight K, and roundoff times that of |weight| K."""
        sums = np.empty((index.size, 2))
        self._sweep(rows, index, panels, buffers.summing_by_row(for_lanes(weights, panels), sums), threads)
        return sums

    def sums_by_lane(self, index: Array, row_weights: Array, panels: Panels, threads: Threads) -> Array:
        """As `sums`, but for each lane, over this space's rows[index]."""
        output = self._summing_by_lane(row_weights, panels)
        self._sweep(self.rows, index, panels, output, threads)
        return _add_groups(output.lane_sums)

    def sums_both_ways(
        self, index: Array, row_weights: Array, panels: Panels, lane_weights: Array, threads: Threads
    ) -> tuple[Array, Array]:
        """The results of `sums` and of `sums_by_lane`, from one evaluation of each value."""
        row_sums = np.empty((index.size, 2))
        by_lane = self._summing_by_lane(row_weights, panels)
        output = buffers.summing_both_ways(by_lane, for_lanes(lane_weights, panels), row_sums)
        self._sweep(self.rows, index, panels, output, threads)
        return row_sums, _add_groups(output.lane_sums)

    def _summing_by_lane(self, row_weights: Array, panels: Panels) -> Output:
        dtype = panels.values.dtype.type
        if dtype is np.float32:
            group_size = FLOAT32_GROUP
        else:
            group_size = FLOAT64_GROUP * math.ceil(row_weights.size / FLOAT64_GROUP / MAX_FLOAT64_GROUPS)
        groups = math.ceil(row_weights.size / group_size)
        lane_sums = self.scratch.array("lane_sums", (groups, 2, panels.norms.size), dtype)
        lane_sums.fill(0)
        return buffers.summing_by_lane(row_weights.astype(dtype), lane_sums, group_size)

    def _sweep(self, rows: Rows, index: Array, panels: Panels, output: Output, threads: Threads) -> None:
        """Split the rows into chunks, and share them among the threads."""
        value_cost = self.layout.cost * panels.values.itemsize / 4  # float64 costs twice as much
        row_cost = panels.norms.size * value_cost + panels.depth * costs.STAGE_TERM_COST
        members = 1
        chunk = STACK_HEIGHT
        if index.size > STACK_HEIGHT:
            members = threads.members(index.size, row_cost)
            max_chunk = costs.SHALLOW_CHUNK if panels.depth <= costs.SHALLOW_DEPTH else costs.DEEP_CHUNK
            if output.group_size:  # no chunk may cross from one group into the next
                chunk = math.gcd(max_chunk, output.group_size)
            elif output.mode == buffers.STORE_BOTH_WAYS:  # nor from one panel's rows into the next
                chunk = math.gcd(max_chunk, padded(1, panels.values.dtype.type))
            else:  # equal chunks, and as many for each thread
                chunks = members * math.ceil(index.size / members / max_chunk)
                chunk = STACK_HEIGHT * math.ceil(index.size / chunks / STACK_HEIGHT)
        workspace = buffers.workspace(panels, chunk, members)
        unit = output.group_size or chunk
        threads.run(sweep, index.size, row_cost, rows, index, panels, self.formula, workspace, output, unit=unit)


def _add_groups(lane_sums: Array) -> Array:
    """Two float64 columns: each lane's sum, and roundoff times its magnitude."""
    return lane_sums.sum(axis=0, dtype=np.float64).T * np.array([1.0, ROUNDOFF[lane_sums.dtype.type]])


def for_lanes(weights: Array, panels: Panels) -> Array:
    """The weights in the panels' precision, with zeros for the spare lanes."""
    if weights.size == panels.norms.size and weights.dtype == panels.norms.dtype:
        return weights
    lane_weights = np.zeros(panels.norms.size, panels.norms.dtype)
    lane_weights[: weights.size] = weights
    return lane_weights
