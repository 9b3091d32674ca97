"""The tile: kernel values between some rows and some panels, summed or stored while they are still in the L1 cache.

It is written once over element type, lane count, kernel function, and dense or sparse rows. A row's results depend
only on that row and the panels, never on the other rows of the call, so batches and threads cannot change a bit.
"""

import math
from typing import Any

from numba.extending import overload

from fastsvm.arrays import Array
from fastsvm.kernels.function import EXP2, POWER, Formula
from fastsvm.kernels.tile import dense, sparse
from fastsvm.kernels.tile.exponential import exp2
from fastsvm.kernels.tile.vectors import (
    REGISTERS,
    absolute,
    accumulate,
    drain,
    fma,
    lanes,
    load,
    minimum,
    roundoff,
    splat,
    store,
    to_next_line,
)
from fastsvm.runtime.compiling import PART_OPTIONS, inner
from fastsvm.runtime.parallel_loops import shared

PANELS_PER_DRAIN = 16  # partial sums move to float64 this often, which bounds their rounding
SUM_ROUNDINGS = PANELS_PER_DRAIN * REGISTERS + 6
TWO_LOG2_E = 2 * math.log2(math.e)


def _for_each_form(name: str) -> Any:
    """A function that is dense.NAME or sparse.NAME, by the type of its `panels`."""

    def function(*arguments: Any) -> None:
        raise TypeError("only compiled code can call this")

    def choose(*arguments: Any) -> Any:
        is_dense = any(getattr(argument, "instance_class", None) is dense.DensePanels for argument in arguments)
        return getattr(dense if is_dense else sparse, name)

    overload(function, jit_options=PART_OPTIONS, strict=False)(choose)
    return function


_stage, _multiply = _for_each_form("stage"), _for_each_form("multiply")


@inner
def _curve(formula: Formula, x: Any, like: Array) -> Any:
    one = splat(like, 1.0)
    if formula.curve == EXP2:
        return exp2(x)
    if formula.curve == POWER:
        result, degree = one, formula.degree
        while degree > 0:
            result = result * x if degree & 1 else result
            x, degree = x * x, degree >> 1
        return result
    growth = exp2(minimum(x * TWO_LOG2_E, 60.0))
    return (growth - one) / (growth + one)


@inner
def _add_by_lane(values: Array, row_weights: Array, block: Array, at: int) -> None:
    total, magnitude = load(block, at), load(block, at + block.shape[1])
    for place in range(row_weights.size):
        row = load(values, place * lanes(values))
        total, magnitude = fma(row, row_weights[place], total), fma(row, abs(row_weights[place]), magnitude)
    store(block, at, total)
    store(block, at + block.shape[1], magnitude)


@shared
def sweep(
    start: int,
    stop: int,
    member: int,
    rows: Any,
    index: Array,
    panels: Any,
    formula: Formula,
    chunk: int,
    all_work: Array,
    all_places: Array,
    weights: Array,
    sums: Array,
    block: Array,
    slots: Array,
    row_weights: Array,
) -> None:
    """Evaluate K(rows[index[i]], lane j) for these i and every j, `chunk` rows at a time.

    With `weights`, sums[i] becomes the sum over j of weights[j] K, and roundoff times that of |weights[j]| K.
    With `row_weights`, the like sums over i are added to block[slots[i]] and the row after it; a chunk has one slot.
    With neither, store the values in block[slots[i]]. `all_work` and `all_places` have a row for each member.
    """
    work, places = all_work[member, to_next_line(all_work[member]) :], all_places[member]
    width, size = lanes(work), panels.norms.size
    part = width // REGISTERS
    partials = chunk * width  # `work` holds the chunk's metrics, partial sums, row offsets and staged rows, in turn
    offsets = partials + 2 * chunk * part
    staged = offsets + chunk
    for at in range(partials, offsets):
        work[at] = 0.0
    for first in range(start, stop, chunk):
        count = min(chunk, stop - first)
        _stage(rows, index, first, count, panels, formula.metric, work, places, staged)
        for place in range(count):
            work[offsets + place] = formula.norm_weight * rows.norms[index[first + place]] + formula.constant
            if weights.size:
                sums[first + place, 0] = sums[first + place, 1] = 0.0
        for lane in range(0, size, width):
            _multiply(count, panels, lane, formula.metric, work, places, staged)
            scale, lane_offsets = splat(work, formula.scale), load(panels.norms, lane) * formula.norm_weight
            weight = load(weights, lane) if weights.size else scale
            magnitude = absolute(weight)
            for place in range(count):
                argument = fma(load(work, place * width), scale, lane_offsets + work[offsets + place])
                values = _curve(formula, argument, work)
                if weights.size:
                    accumulate(work, partials + 2 * place * part, values, weight)
                    accumulate(work, partials + (2 * place + 1) * part, values, magnitude)
                if row_weights.size:
                    store(work, place * width, values)
                elif not weights.size:
                    store(block, slots[first + place] * block.shape[1] + lane, values)
            if row_weights.size:
                _add_by_lane(work, row_weights[first : first + count], block, slots[first] * block.shape[1] + lane)
            if weights.size and ((lane // width + 1) % PANELS_PER_DRAIN == 0 or lane + width == size):
                for place in range(count):
                    sums[first + place, 0] += drain(work, partials + 2 * place * part)
                    sums[first + place, 1] += drain(work, partials + (2 * place + 1) * part) * roundoff(work)
