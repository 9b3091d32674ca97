"""Float64 Gram rows that compiled code computes as it needs them, whatever the kernel.

The Gram names the shared loops that would do the work, and they are bound to one thread's buffers beforehand.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from fastsvm.arrays import Array
from fastsvm.kernels.gram import Gram
from fastsvm.kernels.tile.vectors import padded
from fastsvm.runtime.compiling import inner
from fastsvm.runtime.parallel_loops import JOB_SLOT_SIZE, bind, call, shared
from fastsvm.runtime.threads import Threads

MOST_STEPS = 3
FILLED, STEPS = 0, 1  # in `state`: how many rows are computed, and how many steps the Gram has


class LazyRows(NamedTuple):
    """The values among some samples, a row at a time. Made for a team, with one more axis; see `of_member`."""

    values: Array  # the rows so far, in the order that they were asked for
    columns: Array  # the samples
    rows: Array  # the sample of each row
    slots: Array  # the row of each sample; -1 until it is computed
    state: Array
    boards: Array  # a bound loop for each step: the last computes rows, and those before it take in the columns


@contextmanager
def lazy_rows(gram: Gram, samples: Array, most: int, height: int, members: int, threads: Threads) -> Iterator[LazyRows]:
    """For up to `most` of these samples at a time, and `height` rows. The boards point to arrays that end with it."""
    width = padded(most, np.float64)
    values = gram.scratch.array("lazy", (members, height, width), np.float64)
    columns, rows, slots = np.zeros((3, members, width), np.int64)
    steps = [gram.row_steps(samples, columns[member], rows[member], values[member]) for member in range(members)]
    state, boards = np.empty((members, 16), np.int64), np.empty((members, MOST_STEPS, JOB_SLOT_SIZE), np.int64)
    state[:, STEPS] = len(steps[0])
    for member, own in enumerate(steps):
        for number, (loop, arguments) in enumerate(own):
            bind(loop, boards[member, number], *arguments)
    yield LazyRows(values, columns, rows, slots, state, boards)


@inner
def of_member(lazy: LazyRows, member: int) -> LazyRows:
    values, columns, rows, slots, state, boards = lazy
    return LazyRows(values[member], columns[member], rows[member], slots[member], state[member], boards[member])


@inner
def begin(lazy: LazyRows, samples: Array) -> None:
    """Take these as the columns, and forget all rows."""
    for at in range(samples.size):
        lazy.columns[at], lazy.slots[at] = samples[at], -1
    for step in range(lazy.state[STEPS] - 1):
        call(lazy.boards[step], 0, samples.size)
    lazy.state[FILLED] = 0


@inner
def compute(lazy: LazyRows, start: int, stop: int) -> None:
    """The rows of the samples in `rows[start:stop]`."""
    call(lazy.boards[lazy.state[STEPS] - 1], start, stop)


@inner
def reserve(lazy: LazyRows, at: int) -> int:
    """A slot for a column's row, which has yet to be computed; -1 if there is no room."""
    slot = lazy.state[FILLED]
    if slot == lazy.values.shape[0]:
        return -1
    lazy.rows[slot], lazy.slots[at], lazy.state[FILLED] = lazy.columns[at], slot, slot + 1
    return slot


@inner
def fetch(lazy: LazyRows, at: int) -> int:
    """The slot of a column's row; -1 if there is no room for it."""
    slot = lazy.slots[at]
    if slot < 0:
        slot = reserve(lazy, at)
        if slot >= 0:
            compute(lazy, slot, slot + 1)
    return slot


def paired_sums(
    gram: Gram,
    targets: Array,
    target_edges: Array,
    sources: Array,
    source_edges: Array,
    weights: Array,
    threads: Threads,
) -> Array:
    """For each run of targets, K[targets, sources] @ weights over the matching run of sources, in one call."""
    runs, most, sums = target_edges.size - 1, max(1, int(np.diff(target_edges).max())), np.zeros(targets.size)
    cost = 1000 + most * sources.size / runs * gram.lazy_cost
    with lazy_rows(gram, targets, most, min(most, 32), threads.members(runs, cost), threads) as lazy:
        threads.run(_add_paired, runs, cost, lazy, targets, target_edges, sources, source_edges, weights, sums)
    return sums


@shared
def _add_paired(
    start: int,
    stop: int,
    member: int,
    all_lazy: LazyRows,
    targets: Array,
    target_edges: Array,
    sources: Array,
    source_edges: Array,
    weights: Array,
    all_sums: Array,
) -> None:
    lazy = of_member(all_lazy, member)
    height = lazy.values.shape[0]
    for run in range(start, stop):
        sums = all_sums[target_edges[run] : target_edges[run + 1]]
        begin(lazy, targets[target_edges[run] : target_edges[run + 1]])
        for first in range(source_edges[run], source_edges[run + 1], height):
            count = min(height, source_edges[run + 1] - first)
            for slot in range(count):
                lazy.rows[slot] = sources[first + slot]
            compute(lazy, 0, count)
            for slot in range(count):
                for at in range(sums.size):
                    sums[at] += weights[first + slot] * lazy.values[slot, at]
