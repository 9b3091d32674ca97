"""The tile's front half for sparse rows.

Columns are numbered with the frequent ones, the head, first. The head is packed into dense panels, so that one stored
value costs one vector operation. The rare columns, the tail, are packed as an inverted index, so that only the pairs
of rows that share one pay for it. Where distances must come from differences, two rows are merged value by value.
"""

from typing import Any, NamedTuple

import numpy as np

from fastsvm.arrays import LINE, Array
from fastsvm.kernels.function import DOT, OVERLAP, SQUARES
from fastsvm.kernels.tile.dense import checked
from fastsvm.kernels.tile.vectors import (
    absolute,
    broadcast,
    fma,
    lanes,
    load,
    maximum,
    minimum,
    splat,
    store,
)
from fastsvm.runtime.compiling import inner
from fastsvm.runtime.parallel_loops import shared, shared_sums


class SparseRows(NamedTuple):
    """CSR. `columns` is unsigned, which spares compiled code the test for a negative index."""

    starts: Array
    columns: Array
    values: Array
    norms: Array


class SparsePanels(NamedTuple):
    """The head as in DensePanels, and the tail as CSC over lanes. For merging, the tail is whole rows as CSR."""

    values: Array
    norms: Array
    depth: int  # head columns
    tail_starts: Array
    tail_keys: Array
    tail_values: Array


@shared_sums
def measure(
    start: int, stop: int, _: int, starts: Array, values: Array, power: int, largest: float, norms: Array
) -> None:
    for row in range(start, stop):
        total = 0.0
        for entry in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            total += values[entry] * values[entry] if power == 2 else abs(values[entry])
        norms[row] = checked(total, largest)


@shared
def pack_head(start: int, stop: int, _: int, rows: SparseRows, index: Array, panels: SparsePanels) -> None:
    """As dense.pack."""
    starts, columns, values, norms = rows
    head, out_norms, depth = panels.values, panels.norms, panels.depth
    width = lanes(head)
    end = -(-stop // width) * width
    for at in range(start * depth, end * depth, width):
        store(head, at, splat(head, 0.0))
    for lane in range(start, end):
        out_norms[lane] = norms[index[lane]] if lane < stop else 0.0
    for lane in range(start, stop):
        for entry in range(np.uint64(starts[index[lane]]), np.uint64(starts[index[lane] + 1])):
            column = np.int64(columns[entry])
            if column < depth:
                head[(lane - lane % width) * depth + column * width + lane % width] = values[entry]


@shared
def pack_tail(
    start: int, stop: int, _member: int, rows: SparseRows, index: Array, panels: SparsePanels, merging: bool
) -> None:
    """For all lanes in one range. Head and tail entries alternate at random, so no loop branches on which it has."""
    starts, columns, values, _ = rows
    _, _, depth, tail_starts, keys, tail = panels
    # A counting sort. Counts stand two places on, so that filling turns the cursors into the starts.
    two = np.uint64(2)
    for bucket in range(tail_starts.size):
        tail_starts[bucket] = 0
    for lane in range(start, stop):
        for entry in range(np.uint64(starts[index[lane]]), np.uint64(starts[index[lane] + 1])):
            tail_starts[_bucket(lane if merging else columns[entry], depth) + two] += columns[entry] >= depth
    running = np.uint32(0)
    for bucket in range(tail_starts.size):
        tail_starts[bucket] = running = np.uint32(running + tail_starts[bucket])
    for lane in range(start, stop):
        for entry in range(np.uint64(starts[index[lane]]), np.uint64(starts[index[lane] + 1])):
            cursor = _bucket(lane if merging else columns[entry], depth) + np.uint64(1)
            at = np.uint64(tail_starts[cursor] if columns[entry] >= depth else keys.size - 1)  # the last is spare
            keys[at], tail[at] = columns[entry] if merging else lane, values[entry]
            tail_starts[cursor] += columns[entry] >= depth


@inner
def _bucket(column: Any, depth: int) -> np.uint64:
    """Bucket 0 stays empty, and stands for every column of the head."""
    return np.uint64(max(int(column) + 1 - depth, 0))


def stage(
    rows: Any, index: Any, first: Any, count: Any, panels: Any, metric: Any, work: Any, places: Any, at: Any
) -> None:
    """Copy a chunk's head entries to work[at:] and `places`, and after them leave each row's metric over the tail.

    places[:count + 1] bounds each row's entries; the rest gives each entry's offset within a panel.
    """
    starts, columns, values, _ = rows
    depth, size = panels.depth, panels.norms.size
    staged = 0
    for place in range(count):
        row = index[first + place]
        places[place] = staged
        tail = work[_tail_start(at, count, depth) + place * size :]
        for lane in range(size if panels.tail_keys.size else 0):
            tail[lane] = 0.0
        if metric >= SQUARES:
            _merge(rows, row, panels, metric, tail)
            continue
        for entry in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            column = np.int64(columns[entry])
            if column < depth:
                work[at + staged], places[count + 1 + staged] = values[entry], column * lanes(work)
                staged += 1
            elif panels.tail_keys.size:
                _scatter(work.dtype.type(values[entry]), _bucket(column, depth), panels, metric, tail)
        if staged % 2:  # `multiply` takes two at a time
            work[at + staged], places[count + 1 + staged] = 0.0, 0
            staged += 1
    places[count] = staged


@inner
def _scatter(x: float, bucket: Any, panels: SparsePanels, metric: int, tail: Array) -> None:
    _, _, _, starts, keys, values = panels
    entries = range(np.uint64(starts[bucket]), np.uint64(starts[bucket + np.uint64(1)]))
    if metric == DOT:
        for entry in entries:
            tail[keys[entry]] += x * values[entry]
    else:
        for entry in entries:
            tail[keys[entry]] += abs(min(max(values[entry], min(x, 0.0)), max(x, 0.0)))


@inner
def _merge(rows: SparseRows, row: int, panels: SparsePanels, metric: int, out: Array) -> None:
    starts, columns, values, _ = rows
    _, norms, _, other_starts, other_columns, other_values = panels
    for lane in range(norms.size):
        a, a_end, b, b_end = starts[row], starts[row + 1], np.int64(other_starts[lane + 1]), other_starts[lane + 2]
        total = 0.0
        while a < a_end or b < b_end:
            take_a = b == b_end or (a < a_end and columns[a] <= other_columns[b])
            take_b = a == a_end or (b < b_end and other_columns[b] <= columns[a])
            difference = (values[a] if take_a else 0.0) - (other_values[b] if take_b else 0.0)
            total += difference * difference if metric == SQUARES else abs(difference)
            a += take_a
            b += take_b
        out[lane] = total


def multiply(count: Any, panels: Any, lane: Any, metric: Any, work: Any, places: Any, at: Any) -> None:
    """Leave in work[0:] one vector per staged row: its metric with the panel that starts at `lane`."""
    head, norms, depth, _, keys, _ = panels
    offsets, later = places[count + 1 :], places[count + 2 :]
    for place in range(count):
        a = load(work, _tail_start(at, count, depth) + place * norms.size + lane) if keys.size else splat(work, 0.0)
        b = splat(work, 0.0)  # two sums, so that neither waits for its last term
        entries = range(np.uint64(places[place]), np.uint64(places[place + 1]), np.uint64(2))
        if metric == OVERLAP:
            for entry in entries:
                a = a + _overlap(broadcast(work, at + np.int64(entry)), load(head, lane * depth + offsets[entry]))
                b = b + _overlap(broadcast(work, at + np.int64(entry) + 1), load(head, lane * depth + later[entry]))
        else:
            for entry in entries:
                a = fma(broadcast(work, at + np.int64(entry)), load(head, lane * depth + offsets[entry]), a)
                b = fma(broadcast(work, at + np.int64(entry) + 1), load(head, lane * depth + later[entry]), b)
        store(work, place * lanes(work), a + b)


@inner
def _overlap(x: Any, y: Any) -> Any:
    return absolute(minimum(maximum(y, minimum(x, 0.0)), maximum(x, 0.0)))


@inner
def _tail_start(at: int, count: int, depth: int) -> int:
    return (at + count * (depth + 1) + LINE - 1) // LINE * LINE
