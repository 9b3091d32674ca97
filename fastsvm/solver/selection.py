"""Choosing a round's variables: those kept from the last round, and the worst violators from both ends.

Each group has two queues: queue 2 g for the variables of group g that should fall, and 2 g + 1 for those that should
rise. A sample shows about how high a variable must rank to be chosen from its queue. The scan of all variables then
need only list those above that floor, and threads can share it.
"""

from typing import NamedTuple

import numpy as np

from fastsvm.arrays import Array
from fastsvm.runtime.compiling import inner, jit_brief
from fastsvm.runtime.parallel_loops import shared
from fastsvm.runtime.threads import Threads
from fastsvm.solver.costs import SCAN_NS
from fastsvm.solver.kkt import ZERO_RHO, Rho
from fastsvm.solver.problem import BETA, ERROR, GROUP, LOWER, UPPER

CHUNK = 512  # variables; each chunk notes its own worst, so that the result does not depend on who scanned it
LEAST_SAMPLE = 1024
QUEUES = 4
KEPT = -1  # in place of a queue


class Ranking(NamedTuple):
    """Variables rank by how far their error lies from their group's rho, but all beyond `cap` rank alike.

    The very worst violators are often neighbours, and moving one mends the others. A draw from all the bad ones,
    by a hash of `seed`, then gets more done in a round.
    """

    rho: Rho = ZERO_RHO
    cap: float = np.inf
    seed: int = 0


class _Candidates(NamedTuple):
    """What `_scan` finds: the kept variables, and those above their queue's floor.

    Each chunk lists its own, in order, from the chunk's first place on.
    """

    variables: Array
    queues: Array
    ranks: Array
    counts: Array  # for each chunk
    worst: Array  # for each chunk and queue: the worst violator, whatever its rank, or -1
    worst_excess: Array  # and how far its error lies beyond rho


def select(
    table: Array, active: Array, kept: Array, count: int, groups: int, ranking: Ranking, threads: Threads
) -> Array:
    """`kept` and at most `count` more of `active`, sorted. The most violating pair of each group is among them.

    `active` must rise, and include `kept`.
    """
    if active.size <= kept.size + count:
        return active
    is_kept = np.zeros(table.shape[1], np.bool_)
    is_kept[kept] = True
    chunks = -(-active.size // CHUNK)
    candidates = _Candidates(
        variables=np.empty(active.size, np.int64),
        queues=np.empty(active.size, np.int8),
        ranks=np.empty(active.size),
        counts=np.empty(chunks, np.int64),
        worst=np.empty((chunks, QUEUES), np.int64),
        worst_excess=np.empty((chunks, QUEUES)),
    )
    floors = np.full(2 * groups, -np.inf)
    spare_ranks = np.empty(active.size)

    def raise_floors(variables: Array, most: int) -> None:
        chunks = -(-variables.size // CHUNK)
        threads.run(_scan, chunks, CHUNK * SCAN_NS, table, variables, is_kept, ranking, floors, candidates)
        _raise_floors(floors, candidates, chunks, most, spare_ranks)

    per_queue = max(1, count // (2 * groups) - 1)  # one place is left for the queue's worst
    stride = min(active.size // LEAST_SAMPLE, per_queue // 8)
    if stride > 3:
        raise_floors(active[::stride].copy(), per_queue * 5 // (4 * stride) + 10)  # some to spare, against bad luck
    raise_floors(active, per_queue)
    chosen = np.empty(kept.size + floors.size * (per_queue + 1) + 1, np.int64)
    return chosen[: _collect(candidates, floors, chosen)]


@jit_brief
def _raise_floors(floors: Array, candidates: _Candidates, chunks: int, most: int, spare_ranks: Array) -> None:
    """Until no queue has more than `most` candidates above its floor."""
    for queue in range(floors.size):
        count = 0
        for chunk in range(chunks):
            for place in range(chunk * CHUNK, chunk * CHUNK + candidates.counts[chunk]):
                spare_ranks[count] = candidates.ranks[place]
                count += candidates.queues[place] == queue
        if count > most:
            floors[queue] = _order_statistic(spare_ranks[:count], most)


@inner
def _order_statistic(values: Array, greater: int) -> float:
    """The value that has `greater` others before it in falling order, by quickselect. The values are rearranged."""
    start = 0
    stop = values.size
    while True:
        pivot = values[(start + stop) // 2]
        above = _move_to_front(values, start, stop, pivot, False)
        if greater < above:
            stop = above
            continue
        start = _move_to_front(values, above, stop, pivot, True)
        if greater < start:
            return pivot


@inner
def _move_to_front(values: Array, start: int, stop: int, pivot: float, with_equals: bool) -> int:
    """Of values[start:stop], those above the pivot go first, without a branch. Returns where the others begin."""
    front = np.uint64(start)
    for place in range(np.uint64(start), np.uint64(stop)):
        value = values[place]
        values[place] = values[front]
        values[front] = value
        front += np.uint64(not value < pivot if with_equals else value > pivot)
    return int(np.int64(front))


@jit_brief
def _collect(candidates: _Candidates, floors: Array, chosen: Array) -> int:
    """List the kept variables, those above the floors and each queue's worst, in order. Returns their number."""
    count = 0
    for chunk in range(candidates.counts.size):
        for place in range(chunk * CHUNK, chunk * CHUNK + candidates.counts[chunk]):
            queue = candidates.queues[place]
            chosen[count] = candidates.variables[place]
            count += queue == KEPT or candidates.ranks[place] > floors[queue]
    for queue in range(floors.size):
        worst_chunk = 0
        for chunk in range(candidates.counts.size):
            if candidates.worst_excess[chunk, queue] > candidates.worst_excess[worst_chunk, queue]:
                worst_chunk = chunk
        if candidates.worst[worst_chunk, queue] >= 0:
            count = _insert(chosen, count, candidates.worst[worst_chunk, queue])
    return count


@inner
def _insert(chosen: Array, count: int, variable: int) -> int:
    """Into the sorted chosen[:count], unless it is there. Returns the new count."""
    place = count
    while place and chosen[place - 1] > variable:
        place -= 1
    if place and chosen[place - 1] == variable:
        return count
    for later in range(count, place, -1):
        chosen[later] = chosen[later - 1]
    chosen[place] = variable
    return count + 1


@shared
def _scan(
    start: int,
    stop: int,
    _: int,
    table: Array,
    variables: Array,
    is_kept: Array,
    ranking: Ranking,
    floors: Array,
    candidates: _Candidates,
) -> None:
    """Over these chunks. Which way a variable should move is unpredictable, so that is arithmetic, not a branch."""
    listed, queues, ranks, counts, worst, worst_excess = candidates
    for chunk in range(start, stop):
        for queue in range(QUEUES):
            worst_excess[chunk, queue] = -np.inf
            worst[chunk, queue] = -1
        end = np.uint64(chunk * CHUNK)  # of the chunk's list
        for place in range(np.uint64(chunk * CHUNK), np.uint64(min(chunk * CHUNK + CHUNK, variables.size))):
            at = np.uint64(variables[place])
            falling_queue = np.uint64(2 * table[GROUP, at] if floors.size > 2 else 0)
            rising_queue = falling_queue + np.uint64(1)
            excess = table[ERROR, at] - (ranking.rho[1] if falling_queue else ranking.rho[0])
            can_fall = table[BETA, at] != table[LOWER, at]
            can_rise = table[BETA, at] != table[UPPER, at]
            if can_fall & (excess > worst_excess[chunk, falling_queue]):
                worst_excess[chunk, falling_queue] = excess
                worst[chunk, falling_queue] = at
            if can_rise & (-excess > worst_excess[chunk, rising_queue]):
                worst_excess[chunk, rising_queue] = -excess
                worst[chunk, rising_queue] = at

            rises = np.uint64(can_rise & ((excess < 0) | ~can_fall))
            own_queue = falling_queue + rises
            rank = _break_ties(min(excess * (1.0 - 2.0 * rises), ranking.cap), np.int64(at), ranking.seed)
            listed[end] = at
            ranks[end] = rank
            queues[end] = np.int64(own_queue) | -np.int64(is_kept[at])  # KEPT has every bit set
            end += np.uint64((rank > floors[own_queue]) | is_kept[at])
        counts[chunk] = np.int64(end) - chunk * CHUNK


@inner
def _break_ties(rank: float, variable: int, seed: int) -> float:
    """Stretch a rank by up to 0.4%, by a multiplicative hash. The tiny term lets zeros differ too."""
    hashed = (variable + 7919 * seed) * 2654435761 & 0xFFFFFFFF
    return (rank + 1e-200) * (1.0 + hashed * 1e-12)
