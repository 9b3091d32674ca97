"""The tile's front half for dense rows: from features to sums of products or differences."""

from typing import Any, NamedTuple

import numpy as np

from fastsvm.arrays import Array
from fastsvm.errors import DataError
from fastsvm.kernels.function import ABSOLUTE, DOT, SQUARES
from fastsvm.kernels.tile.vectors import absolute, broadcast, fma, lanes, load, prefetch, splat, store
from fastsvm.runtime.compiling import inner
from fastsvm.runtime.parallel_loops import shared, shared_sums

RUN = 40  # Many features are summed in runs of this length, which keeps the worst-case rounding small.


def roundings(depth: int) -> int:
    """The most roundings that one term of a sum over `depth` features goes through."""
    return depth if depth <= 2 * RUN else RUN + depth // RUN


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
    """A subtraction that a caller which reorders its sums may not take apart."""
    return value - centre


@inner
def checked(norm: float, largest: float) -> float:
    if not norm < largest:
        raise DataError("The features are so large that the kernel overflows, or they hold NaN. Scale them.")
    return norm


@shared_sums
def measure(
    start: int, stop: int, _: int, values: Array, centre: Array, power: int, largest: float, norms: Array
) -> None:
    for row in range(start, stop):
        total = 0.0
        for feature in range(values.shape[1]):
            value = difference(values[row, feature], centre[feature])
            total += value * value if power == 2 else abs(value)
        norms[row] = checked(total, largest)


@shared
def pack(start: int, stop: int, _: int, rows: DenseRows, index: Array, panels: DensePanels) -> None:
    """Fill the panels that hold these lanes. `start` is a multiple of a vector."""
    values, centre, norms = rows
    out, out_norms, depth = panels
    width = lanes(out)
    for panel in range(start, stop, width):
        for lane in range(panel, panel + width):
            out_norms[lane] = norms[index[lane]] if lane < index.size else 0.0
        for first in range(0, depth, 64):  # a part of the panel that stays in L1 while every lane is written
            for lane in range(panel, panel + width):
                row, at = index[min(lane, index.size - 1)], panel * depth + lane - panel
                kept = 1.0 if lane < index.size else 0.0
                for ahead in range(first, min(first + 64, depth), 8):  # such short runs escape the hardware's notice
                    prefetch(values, index[min(lane + 4, index.size - 1)] * depth + ahead)
                for feature in range(np.uint64(first), np.uint64(min(first + 64, depth))):
                    out[np.uint64(at + np.int64(feature) * width)] = kept * (values[row, feature] - centre[feature])


def stage(
    rows: Any, index: Any, first: Any, count: Any, panels: Any, metric: Any, work: Any, places: Any, at: Any
) -> None:
    """Copy a chunk of rows to work[at:], centred and in the working precision. The last fills up a group of four."""
    values, centre, _ = rows
    depth = panels.depth
    for place in range((count + 3) // 4 * 4):
        row = index[first + min(place, count - 1)]
        staged = work[at + place * depth :]
        for feature in range(depth):
            staged[feature] = values[row, feature] - centre[feature]


def multiply(count: Any, panels: Any, lane: Any, metric: Any, work: Any, places: Any, at: Any) -> None:
    """Leave in work[0:] one vector per staged row: its metric with the panel that starts at `lane`."""
    # Constant arguments give each case a loop of its own.
    values, panel, depth = panels.values, lane * panels.depth, panels.depth
    if metric == DOT and count == 1:
        _in_registers(DOT, False, count, values, panel, depth, work, at)
    elif metric == DOT:
        _in_registers(DOT, True, count, values, panel, depth, work, at)
    elif metric == SQUARES:
        _in_registers(SQUARES, True, count, values, panel, depth, work, at)
    else:
        _in_registers(ABSOLUTE, True, count, values, panel, depth, work, at)


@inner
def _in_registers(
    metric: int, four: bool, count: int, values: Array, panel: int, depth: int, work: Array, at: int
) -> None:
    """Four rows at a time against one panel, so that every load of the panel serves four sums; or a lone row."""
    width, run = lanes(work), depth if depth <= 2 * RUN else RUN
    for first in range(0, depth, run):
        for place in range(0, count, 4):
            row, out = at + place * depth, place * width
            a = b = c = d = splat(work, 0.0)
            for feature in range(first, min(first + run, depth)):
                y = load(values, panel + feature * width)
                a = _add_term(metric, broadcast(work, row + feature), y, a)
                if four:
                    b = _add_term(metric, broadcast(work, row + depth + feature), y, b)
                    c = _add_term(metric, broadcast(work, row + 2 * depth + feature), y, c)
                    d = _add_term(metric, broadcast(work, row + 3 * depth + feature), y, d)
            store(work, out, a + load(work, out) if first else a)
            if four:
                if first:
                    b = b + load(work, out + width)
                    c, d = c + load(work, out + 2 * width), d + load(work, out + 3 * width)
                store(work, out + width, b)
                store(work, out + 2 * width, c)
                store(work, out + 3 * width, d)


@inner
def _add_term(metric: int, x: Any, y: Any, total: Any) -> Any:
    if metric == DOT:
        return fma(x, y, total)
    gap = x - y
    return fma(gap, gap, total) if metric == SQUARES else total + absolute(gap)
