"""The tile's front half for dense rows: from features to sums of products or differences."""

from typing import Any, NamedTuple

import numpy as np

from fastsvm.arrays import Array
from fastsvm.errors import DataError
from fastsvm.kernels.function import ABSOLUTE, CHI_SQUARES, DOT, SQUARES
from fastsvm.kernels.tile.stacks import STACK_HEIGHT, broadcast_stack, load_stack, store_stack, zero_stack
from fastsvm.kernels.tile.vectors import absolute, fma, lanes, load, prefetch, prefetch_to_load, splat, where_above
from fastsvm.runtime.compiling import inner
from fastsvm.runtime.parallel_loops import shared, shared_sums

STRETCH = 64  # many features are summed in stretches of this length, which keeps the worst-case rounding small
PACKED_FEATURES = 64  # this much of a panel stays in the L1 cache while every lane of it is written


def roundings(depth: int) -> int:
    """The most roundings that one term of a sum over `depth` features goes through."""
    return min(depth, STRETCH) + depth // STRETCH


class DenseRows(NamedTuple):
    """The caller's matrix, not copied. `centre` is subtracted in float64 as each row is read."""

    values: Array
    centre: Array
    norms: Array


class DensePanels(NamedTuple):
    """Rows transposed in groups of one vector's lanes: values[panel, feature, lane], flat. Spare lanes are zero."""

    values: Array
    norms: Array
    depth: int  # features


@inner
def difference(value: float, centre: float) -> float:
    """A strict subtraction. In a caller that reorders its sums, a plain one could be split up, and then cancel."""
    return value - centre


@inner
def checked_norm(norm: float, max_norm: float) -> float:
    if not norm < max_norm:
        raise DataError("The features are so large that the kernel overflows, or they hold NaN. Scale them.")
    return norm


@shared_sums
def measure(
    start: int, stop: int, _: int, values: Array, centre: Array, power: int, max_norm: float, norms: Array
) -> None:
    """Each row's norm: the sum of |value - centre| to this power, which is 1 or 2."""
    for row in range(start, stop):
        total = 0.0
        for feature in range(values.shape[1]):
            value = difference(values[row, feature], centre[feature])
            total += value * value if power == 2 else abs(value)
        norms[row] = checked_norm(total, max_norm)


@shared
def pack(start: int, stop: int, _: int, rows: DenseRows, index: Array, panels: DensePanels) -> None:
    """Fill the panels that hold these lanes. `start` is a multiple of a vector."""
    values, centre, norms = rows
    out, out_norms, depth = panels
    width = lanes(out)
    for panel in range(start, stop, width):
        for lane in range(panel, panel + width):
            out_norms[lane] = norms[index[lane]] if lane < index.size else 0.0
        for first in range(0, depth, PACKED_FEATURES):
            last = min(first + PACKED_FEATURES, depth)
            for lane in range(panel, panel + width):
                row = index[min(lane, index.size - 1)]
                later_row = index[min(lane + 4, index.size - 1)]
                for feature in range(first, last, 8):  # these reads are too short for the CPU to prefetch by itself
                    prefetch(values, later_row * depth + feature)
                lane_at = panel * depth + lane - panel
                factor = 1.0 if lane < index.size else 0.0  # a spare lane is zero
                for column in range(np.uint64(first), np.uint64(last)):  # unsigned: no test for a negative index
                    at = np.uint64(lane_at + np.int64(column) * width)
                    out[at] = factor * (values[row, column] - centre[column])


def stage(
    rows: Any, index: Any, first: Any, count: Any, panels: Any, metric: Any, work: Any, offsets: Any, staged_at: Any
) -> None:
    """Copy a chunk of rows to work[staged_at:]. Each is centred and converted to the working precision as it is read.

    They lie as [stretch, row, feature], the order in which they are multiplied. The last row fills up its stack.
    """
    values, centre, _ = rows
    height = _whole_stacks(count)
    for place in range(height):
        row = values[index[first + min(place, count - 1)]]
        for left in range(0, panels.depth, STRETCH):
            staged = work[staged_at + left * height + place * STRETCH :]
            for feature in range(min(STRETCH, panels.depth - left)):
                column = np.uint64(left + feature)
                staged[feature] = row[column] - centre[column]


@inner
def _whole_stacks(count: int) -> int:
    return (count + STACK_HEIGHT - 1) // STACK_HEIGHT * STACK_HEIGHT


def multiply(count: Any, panels: Any, lane: Any, metric: Any, work: Any, offsets: Any, staged_at: Any) -> None:
    """Leave in work[0:] one vector per staged row: its metric with the panel that starts at `lane`."""
    stack = zero_stack(work)
    lone = splat(work, 0.0)
    # Constant arguments give each case a loop of its own.
    if metric == DOT and count == 1:
        _multiply_rows(DOT, lone, 1, count, panels, lane, work, staged_at)
    elif metric == DOT:
        _multiply_rows(DOT, stack, STACK_HEIGHT, count, panels, lane, work, staged_at)
    elif metric == SQUARES:
        _multiply_rows(SQUARES, stack, STACK_HEIGHT, count, panels, lane, work, staged_at)
    elif metric == ABSOLUTE:
        _multiply_rows(ABSOLUTE, stack, STACK_HEIGHT, count, panels, lane, work, staged_at)
    elif metric == CHI_SQUARES:  # the divisions take the time, so a stack would gain nothing
        _multiply_rows(CHI_SQUARES, lone, 1, count, panels, lane, work, staged_at)
    else:
        raise NotImplementedError("The tile does not know this metric for dense rows.")


@inner
def _multiply_rows(
    metric: int, zeros: Any, step: int, count: int, panels: DensePanels, lane: int, work: Array, staged_at: int
) -> None:
    """`step` rows at a time, which is the height of the stack `zeros`."""
    values, _, depth = panels
    width = lanes(work)
    for left in range(0, max(depth, 1), STRETCH):  # without any feature, the metrics are still set to 0
        panel_at = lane * depth + left * width
        for place in range(0, count, step):
            row_at = staged_at + left * _whole_stacks(count) + place * STRETCH
            if depth > STRETCH:  # a deep panel comes from memory, so each stack asks for its share of the next stretch
                prefetch_to_load(values, panel_at + (STRETCH + place // step) * width)
            sums = zeros
            for feature in range(min(STRETCH, depth - left)):
                x = broadcast_stack(work, row_at + feature, STRETCH, zeros)
                sums = _add_term(metric, x, load(values, panel_at + feature * width), sums)
            if left > 0:  # add the earlier stretches
                sums = sums + load_stack(work, place * width, width, zeros)
            store_stack(work, place * width, width, sums)


@inner
def _add_term(metric: int, x: Any, y: Any, total: Any) -> Any:
    if metric == DOT:
        return fma(x, y, total)
    gap = x - y
    if metric == SQUARES:
        return fma(gap, gap, total)
    if metric == ABSOLUTE:
        return total + absolute(gap)
    if metric == CHI_SQUARES:
        return fma(gap, share(gap, x + y), total)
    raise NotImplementedError("The tile does not know this metric for dense rows.")


@inner
def share(part: Any, whole: Any) -> Any:
    """part / whole in each lane, and 0 where the whole is 0."""
    return where_above(whole, 0.0, part / whole, 0.0)
