"""The tile's front half for sparse rows.

Columns are numbered with the frequent ones, the head, first. The head is packed into dense panels, so that one stored
value costs one vector operation. The rare columns, the tail, are packed as an inverted index, so that only the pairs
of rows that share one pay for it. Where distances must come from differences, two rows are merged value by value.
"""

from typing import Any, NamedTuple

import numpy as np

from fastsvm.arrays import LINE, Array
from fastsvm.kernels.function import ABSOLUTE, DIFFERENCES, DOT, HARMONIC, OVERLAP, SQUARES
from fastsvm.kernels.tile.dense import checked_norm, share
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
    tail_keys: Array  # each entry's lane or, for merging, its column; empty where there is no tail
    tail_values: Array


@shared_sums
def measure(
    start: int, stop: int, _: int, starts: Array, values: Array, power: int, max_norm: float, norms: Array
) -> None:
    """See dense.measure."""
    for row in range(start, stop):
        total = 0.0
        for entry in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            total += values[entry] * values[entry] if power == 2 else abs(values[entry])
        norms[row] = checked_norm(total, max_norm)


@shared
def pack_head(start: int, stop: int, _: int, rows: SparseRows, index: Array, panels: SparsePanels) -> None:
    """As dense.pack, for the columns of the head."""
    starts, columns, values, norms = rows
    head, out_norms, depth, _starts, _keys, _values = panels
    width = lanes(head)
    end = (stop + width - 1) // width * width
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
    """Sort the tail's entries into buckets: one for each column or, for merging, for each lane.

    The range must cover all lanes. Head and tail entries alternate at random, and a branch on that would often be
    mispredicted. So every entry is written: those of the head to a spare last place, without being counted.
    """
    starts, columns, values, _ = rows
    _, _, depth, tail_starts, keys, tail_values = panels
    # A counting sort. Bucket b is counted at b + 2, so that the running sum leaves its start at b + 1. That place
    # is its cursor while it is filled, and ends up as the start of bucket b + 1.
    for bucket in range(tail_starts.size):
        tail_starts[bucket] = 0
    for lane in range(start, stop):
        for entry in range(np.uint64(starts[index[lane]]), np.uint64(starts[index[lane] + 1])):
            counter = _bucket(lane if merging else columns[entry], depth) + np.uint64(2)
            tail_starts[counter] += columns[entry] >= depth
    running = np.uint32(0)
    for bucket in range(tail_starts.size):
        running = np.uint32(running + tail_starts[bucket])
        tail_starts[bucket] = running
    for lane in range(start, stop):
        for entry in range(np.uint64(starts[index[lane]]), np.uint64(starts[index[lane] + 1])):
            is_in_tail = columns[entry] >= depth
            cursor = _bucket(lane if merging else columns[entry], depth) + np.uint64(1)
            at = np.uint64(tail_starts[cursor] if is_in_tail else keys.size - 1)
            keys[at] = columns[entry] if merging else lane
            tail_values[at] = values[entry]
            tail_starts[cursor] += is_in_tail


@inner
def _bucket(column: Any, depth: int) -> np.uint64:
    """Bucket 0 stays empty, and stands for every column of the head."""
    return np.uint64(max(int(column) + 1 - depth, 0))


def stage(
    rows: Any, index: Any, first: Any, count: Any, panels: Any, metric: Any, work: Any, offsets: Any, staged_at: Any
) -> None:
    """Copy a chunk's head entries to work[staged_at:], and after them leave each row's metrics over the tail.

    offsets[:count + 1] bounds each row's entries. The rest of `offsets` has each entry's place within a panel.
    """
    starts, columns, values, _ = rows
    depth = panels.depth
    lane_count = panels.norms.size
    has_tail = panels.tail_keys.size > 0
    staged = 0
    for place in range(count):
        row = index[first + place]
        offsets[place] = staged
        tail = work[_tail_start(staged_at, count, depth) + place * lane_count :]
        if has_tail:
            for lane in range(lane_count):
                tail[lane] = 0.0
        if _is_difference(metric):
            _merge(rows, row, panels, metric, tail)
            continue
        for entry in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            column = np.int64(columns[entry])
            if column < depth:
                work[staged_at + staged] = values[entry]
                offsets[count + 1 + staged] = column * lanes(work)
                staged += 1
            elif has_tail:
                _add_tail_column(work.dtype.type(values[entry]), _bucket(column, depth), panels, metric, tail)
        if staged % 2:  # `multiply` takes two entries at a time
            work[staged_at + staged] = 0.0
            offsets[count + 1 + staged] = 0
            staged += 1
    offsets[count] = staged


@inner
def _add_tail_column(x: float, bucket: Any, panels: SparsePanels, metric: int, tail: Array) -> None:
    """Add the term of one rare column, whose value in the swept row is x, for each lane that has it too."""
    _, _, _, starts, keys, values = panels
    entries = range(np.uint64(starts[bucket]), np.uint64(starts[bucket + np.uint64(1)]))
    if metric == DOT:
        for entry in entries:
            tail[keys[entry]] += x * values[entry]
    elif metric == OVERLAP:
        for entry in entries:
            tail[keys[entry]] += abs(min(max(values[entry], min(x, 0.0)), max(x, 0.0)))
    elif metric == HARMONIC:
        for entry in entries:
            tail[keys[entry]] += x * (values[entry] / (x + values[entry])) if x > 0 else 0
    else:
        raise NotImplementedError("The tile does not know this metric for sparse rows.")


@inner
def _is_difference(metric: int) -> bool:
    found = False
    for difference in DIFFERENCES:
        found |= metric == difference
    return found


@inner
def _merge(rows: SparseRows, row: int, panels: SparsePanels, metric: int, out: Array) -> None:
    """The distance from this row to each lane, by walking through the sorted columns of both."""
    starts, columns, values, _ = rows
    _, norms, _, lane_starts, lane_columns, lane_values = panels
    a_end = starts[row + 1]
    for lane in range(norms.size):
        a = starts[row]
        b = np.int64(lane_starts[lane + 1])
        b_end = lane_starts[lane + 2]
        total = 0.0
        while a < a_end or b < b_end:
            takes_a = b == b_end or (a < a_end and columns[a] <= lane_columns[b])
            takes_b = a == a_end or (b < b_end and lane_columns[b] <= columns[a])
            x = values[a] if takes_a else 0.0
            y = lane_values[b] if takes_b else 0.0
            gap = x - y
            if metric == SQUARES:
                total += gap * gap
            elif metric == ABSOLUTE:
                total += abs(gap)
            elif x + y > 0:
                total += gap * (gap / (x + y))
            a += takes_a
            b += takes_b
        out[lane] = total


def multiply(count: Any, panels: Any, lane: Any, metric: Any, work: Any, offsets: Any, staged_at: Any) -> None:
    """Leave in work[0:] one vector per staged row: its metric with the panel that starts at `lane`."""
    head, norms, depth, _, keys, _ = panels
    panel_at = lane * depth
    tails_at = _tail_start(staged_at, count, depth) + lane
    entry_offsets = offsets[count + 1 :]
    next_offsets = offsets[count + 2 :]
    for place in range(count):
        # Two sums, so that neither waits for its last term. The first starts from the metric over the tail.
        a = load(work, tails_at + place * norms.size) if keys.size else splat(work, 0.0)
        b = splat(work, 0.0)
        entries = range(np.uint64(offsets[place]), np.uint64(offsets[place + 1]), np.uint64(2))
        if metric == DOT:
            for entry in entries:
                at = staged_at + np.int64(entry)
                a = fma(broadcast(work, at), load(head, panel_at + entry_offsets[entry]), a)
                b = fma(broadcast(work, at + 1), load(head, panel_at + next_offsets[entry]), b)
        elif metric == OVERLAP:
            for entry in entries:
                at = staged_at + np.int64(entry)
                a = a + _overlap(broadcast(work, at), load(head, panel_at + entry_offsets[entry]))
                b = b + _overlap(broadcast(work, at + 1), load(head, panel_at + next_offsets[entry]))
        elif metric == HARMONIC:  # the divisions take the time, so one sum will do
            for entry in range(np.uint64(offsets[place]), np.uint64(offsets[place + 1])):
                x = broadcast(work, staged_at + np.int64(entry))
                y = load(head, panel_at + entry_offsets[entry])
                a = fma(x, share(y, x + y), a)
        elif not _is_difference(metric):  # merging has left nothing to add to those
            raise NotImplementedError("The tile does not know this metric for sparse rows.")
        store(work, place * lanes(work), a + b)


@inner
def _overlap(x: Any, y: Any) -> Any:
    """|y|, once y is clipped to lie between 0 and x."""
    return absolute(minimum(maximum(y, minimum(x, 0.0)), maximum(x, 0.0)))


@inner
def _tail_start(staged_at: int, count: int, depth: int) -> int:
    """The first cache line after the room for the staged entries."""
    return (staged_at + count * (depth + 1) + LINE - 1) // LINE * LINE
