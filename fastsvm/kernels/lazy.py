"""Float64 Gram rows that compiled code computes as it needs them, whatever the kernel.

The Gram names the shared loops that would do the work, and they are bound to one thread's buffers beforehand.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from fastsvm.arrays import Array
from fastsvm.kernels import costs
from fastsvm.kernels.gram import Gram
from fastsvm.kernels.tile.vectors import padded
from fastsvm.runtime.compiling import inner
from fastsvm.runtime.parallel_loops import JOB_SLOT_SIZE, bind, call, shared
from fastsvm.runtime.threads import Threads

MAX_STEPS = 3  # that a Gram's `lazy_row_steps` may have
PAIRED_ROWS = 32  # that `paired_sums` computes at a time

# The places in `state`.
FILLED = 0  # how many rows have a slot
STEPS = 1  # how many steps the Gram has
STATE_SIZE = 16  # so that no two threads write to one cache line


class LazyRows(NamedTuple):
    """The values among some samples, a row at a time. As made, each field has an axis of threads: see `of_member`."""

    values: Array  # the rows so far, in the order that they were asked for
    columns: Array  # the samples
    rows: Array  # the sample of each row
    slots: Array  # the row of each sample; -1 until it is computed
    state: Array
    job_slots: Array  # a bound loop for each step: the last computes rows, and those before it pack the columns


@contextmanager
def lazy_rows(gram: Gram, samples: Array, max_columns: int, max_rows: int, members: int) -> Iterator[LazyRows]:
    """Room for `max_rows` rows over up to `max_columns` of these samples at a time, for each of `members` threads.

    The job slots point to arrays that are kept alive only until the `with` block ends.
    """
    width = padded(max_columns, np.float64)
    values = gram.scratch.array("lazy", (members, max_rows, width), np.float64)
    columns, rows, slots = np.zeros((3, members, width), np.int64)
    steps = [gram.lazy_row_steps(samples, columns[member], rows[member], values[member]) for member in range(members)]
    state = np.empty((members, STATE_SIZE), np.int64)
    state[:, STEPS] = len(steps[0])
    job_slots = np.empty((members, MAX_STEPS, JOB_SLOT_SIZE), np.int64)
    for member in range(members):
        for number, (loop, arguments) in enumerate(steps[member]):
            bind(loop, job_slots[member, number], *arguments)
    yield LazyRows(values, columns, rows, slots, state, job_slots)


@inner
def of_member(lazy: LazyRows, member: int) -> LazyRows:
    """One thread's part."""
    values, columns, rows, slots, state, job_slots = lazy
    return LazyRows(values[member], columns[member], rows[member], slots[member], state[member], job_slots[member])


@inner
def set_columns(lazy: LazyRows, samples: Array) -> None:
    """Take these as the columns, and forget all rows."""
    for at in range(samples.size):
        lazy.columns[at] = samples[at]
        lazy.slots[at] = -1
    for step in range(lazy.state[STEPS] - 1):
        call(lazy.job_slots[step], 0, samples.size)
    lazy.state[FILLED] = 0


@inner
def compute_rows(lazy: LazyRows, start: int, stop: int) -> None:
    """Compute the rows of the samples in `rows[start:stop]`."""
    call(lazy.job_slots[lazy.state[STEPS] - 1], start, stop)


@inner
def reserve_row(lazy: LazyRows, at: int) -> int:
    """A slot for a column's row, which has yet to be computed; -1 if there is no room."""
    slot = lazy.state[FILLED]
    if slot == lazy.values.shape[0]:
        return -1
    lazy.rows[slot] = lazy.columns[at]
    lazy.slots[at] = slot
    lazy.state[FILLED] = slot + 1
    return slot


@inner
def fetch_row(lazy: LazyRows, at: int) -> int:
    """The slot of a column's row, which is computed if it is new; -1 if there is no room for it."""
    slot = lazy.slots[at]
    if slot < 0:
        slot = reserve_row(lazy, at)
        if slot >= 0:
            compute_rows(lazy, slot, slot + 1)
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
    """For each segment of targets, K[targets, sources] @ weights over the matching segment of sources."""
    segments = target_edges.size - 1
    longest = max(1, int(np.diff(target_edges).max()))
    cost = costs.PAIRED_SUM_COST + longest * sources.size / segments * gram.lazy_cost
    members = threads.members(segments, cost)
    sums = np.zeros(targets.size)
    with lazy_rows(gram, targets, longest, min(longest, PAIRED_ROWS), members) as lazy:
        threads.run(_add_paired, segments, cost, lazy, targets, target_edges, sources, source_edges, weights, sums)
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
    for segment in range(start, stop):
        sums = all_sums[target_edges[segment] : target_edges[segment + 1]]
        set_columns(lazy, targets[target_edges[segment] : target_edges[segment + 1]])
        for first in range(source_edges[segment], source_edges[segment + 1], height):
            count = min(height, source_edges[segment + 1] - first)
            for slot in range(count):
                lazy.rows[slot] = sources[first + slot]
            compute_rows(lazy, 0, count)
            for slot in range(count):
                for at in range(sums.size):
                    sums[at] += weights[first + slot] * lazy.values[slot, at]
