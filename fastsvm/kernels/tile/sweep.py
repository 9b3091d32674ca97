"""The tile: kernel values between some rows and some panels, summed or stored while they are still in the L1 cache.

It is written once over element type, lane count, kernel function, and dense or sparse rows. A row's results depend
only on that row and the panels, never on the other rows of the call, so batches and threads cannot change a bit.
"""

from typing import Any

from numba.extending import overload

from fastsvm.arrays import Array
from fastsvm.kernels.function import Formula
from fastsvm.kernels.tile import dense, sparse
from fastsvm.kernels.tile.buffers import STORE_BOTH_WAYS, SUM_BY_LANE, SUM_BY_ROW, Output, Workspace
from fastsvm.kernels.tile.curves import apply_curve, own_term
from fastsvm.kernels.tile.transposing import SIDE, copy_transposed
from fastsvm.kernels.tile.vectors import (
    REGISTERS,
    absolute,
    accumulate,
    drain,
    fma,
    lanes,
    load,
    prefetch_to_store,
    roundoff,
    store,
    to_next_line,
)
from fastsvm.runtime.compiling import PART_OPTIONS, inner
from fastsvm.runtime.parallel_loops import shared

PANELS_PER_DRAIN = 16  # partial sums move to float64 this often, which bounds their rounding
MAX_SUM_TERMS = PANELS_PER_DRAIN * REGISTERS  # in one float32 sum, by row or by lane
SUM_ROUNDINGS = MAX_SUM_TERMS + 6  # the most that one term of a sum goes through


def _dense_or_sparse(name: str) -> Any:
    """A compiled function that is dense.NAME or sparse.NAME, by the type of its `panels`."""

    def function(*arguments: Any) -> None:
        raise TypeError("only compiled code can call this")

    def choose(*arguments: Any) -> Any:
        is_dense = any(getattr(argument, "instance_class", None) is dense.DensePanels for argument in arguments)
        return getattr(dense if is_dense else sparse, name)

    overload(function, jit_options=PART_OPTIONS | {"forceinline": True}, strict=False)(choose)
    return function


_stage = _dense_or_sparse("stage")
_multiply = _dense_or_sparse("multiply")


@shared
def sweep(
    start: int,
    stop: int,
    member: int,
    rows: Any,
    index: Array,
    panels: Any,
    formula: Formula,
    workspace: Workspace,
    output: Output,
) -> None:
    """Evaluate K(rows[index[i]], lane j) for start <= i < stop and every j, and put it where `output` says.

    Rows are staged a chunk at a time, and each chunk meets every panel in turn.
    """
    chunk, all_floats, all_offsets = workspace
    mode, block, slots, lane_weights, row_sums, row_weights, lane_sums, group_size = output
    sums_by_row = (mode & SUM_BY_ROW) != 0
    sums_by_lane = (mode & SUM_BY_LANE) != 0
    stores = not (sums_by_row or sums_by_lane)
    work = all_floats[member, to_next_line(all_floats[member]) :]
    offsets = all_offsets[member]
    width = lanes(work)
    register = width // REGISTERS
    lane_count = panels.norms.size

    # Where each part of `work` starts. A row has two registers of partial sums: the sum, and its magnitude.
    partials_at = chunk * width
    row_terms_at = partials_at + 2 * chunk * register
    staged_at = row_terms_at + chunk
    for at in range(partials_at, row_terms_at):
        work[at] = 0.0

    for first in range(start, stop, chunk):
        count = min(chunk, stop - first)
        _stage(rows, index, first, count, panels, formula.metric, work, offsets, staged_at)
        for place in range(count):
            norm = work.dtype.type(rows.norms[index[first + place]])
            work[row_terms_at + place] = own_term(formula, norm, work)
            if sums_by_row:
                row_sums[first + place, 0] = 0.0
                row_sums[first + place, 1] = 0.0
        first_lane = first - first % width if mode == STORE_BOTH_WAYS else 0
        for lane in range(first_lane, lane_count, width):
            _multiply(count, panels, lane, formula.metric, work, offsets, staged_at)
            apply_curve(formula, work, work[row_terms_at : row_terms_at + count], load(panels.norms, lane))
            if stores:
                _store(work, slots[first : first + count], block, lane)
            if mode == STORE_BOTH_WAYS and lane > first_lane:
                _store_mirror_image(work, count, block, lane, first)
            if sums_by_row:
                _add_by_row(work, count, load(lane_weights, lane), partials_at)
            if sums_by_lane:
                group_at = first // group_size * 2 * lane_count
                _add_by_lane(work, row_weights[first : first + count], lane_sums, group_at + lane)
            if sums_by_row and ((lane // width + 1) % PANELS_PER_DRAIN == 0 or lane + width == lane_count):
                for place in range(count):
                    row_sums[first + place, 0] += drain(work, partials_at + 2 * place * register)
                    row_sums[first + place, 1] += drain(work, partials_at + (2 * place + 1) * register) * roundoff(work)


@inner
def _store(values: Array, slots: Array, block: Array, lane: int) -> None:
    """Copy a chunk's vectors of values to their rows of the block, and ask for the lines that the next will go to."""
    width = lanes(values)
    for place in range(slots.size):
        at = slots[place] * block.shape[1] + lane
        store(block, at, load(values, place * width))
        prefetch_to_store(block, at + width)


@inner
def _store_mirror_image(values: Array, count: int, square: Array, lane: int, first: int) -> None:
    """Copy a chunk's vectors of values to the columns from `first` on. Only a full chunk has a mirror image."""
    width = lanes(values)
    stride = square.shape[1]
    for left in range(0, width, SIDE):
        for place in range(0, count, SIDE):
            copy_transposed(values, place * width + left, width, square, (lane + left) * stride + first + place, stride)


@inner
def _add_by_row(work: Array, count: int, weights: Any, partials_at: int) -> None:
    """Add a chunk's weighted vectors of values to each row's partial sums and magnitudes."""
    register = lanes(work) // REGISTERS
    magnitudes = absolute(weights)
    for place in range(count):
        values = load(work, place * lanes(work))
        accumulate(work, partials_at + 2 * place * register, values, weights)
        accumulate(work, partials_at + (2 * place + 1) * register, values, magnitudes)


@inner
def _add_by_lane(values: Array, row_weights: Array, lane_sums: Array, total_at: int) -> None:
    """Add a chunk's weighted vectors of values to one panel's sums and magnitudes."""
    magnitude_at = total_at + lane_sums.shape[2]
    total = load(lane_sums, total_at)
    magnitude = load(lane_sums, magnitude_at)
    for place in range(row_weights.size):
        row = load(values, place * lanes(values))
        total = fma(row, row_weights[place], total)
        magnitude = fma(row, abs(row_weights[place]), magnitude)
    store(lane_sums, total_at, total)
    store(lane_sums, magnitude_at, magnitude)
