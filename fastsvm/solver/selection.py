"""Choosing a round's variables: those kept from the last round, and the worst violators from both ends.

Each group has two queues: queue 2 g for the variables of group g that should fall, and 2 g + 1 for those that should
rise. A sample shows about how high a variable must rank to be chosen from its queue. The scan of all variables then
need only mark those above that floor, and threads can share it.
"""

from typing import NamedTuple

import numpy as np

from fastsvm.arrays import Array, distinct
from fastsvm.runtime.compiling import inner
from fastsvm.runtime.parallel_loops import shared
from fastsvm.runtime.threads import Threads
from fastsvm.solver.costs import SCAN_NS
from fastsvm.solver.kkt import ZERO_RHO, Rho
from fastsvm.solver.problem import BETA, ERROR, GROUP, LOWER, UPPER

CHUNK = 512  # variables; each chunk notes its own worst, so that the result does not depend on who scanned it
LEAST_SAMPLE = 1024
QUEUES = 4
_ALL_QUEUES = np.arange(QUEUES)


class Ranking(NamedTuple):
    """Variables rank by how far their error lies from their group's rho, but all beyond `cap` rank alike.

    The very worst violators are mostly neighbours, and moving one mends the others. A draw from all the bad ones,
    by a hash of `seed`, gets more done in a round.
    """

    rho: Rho = ZERO_RHO
    cap: float = np.inf
    seed: int = 0


class _Marks(NamedTuple):
    """What `_scan` writes."""

    queues: Array  # for each variable; -1 if it is kept, or not above its queue's floor
    ranks: Array  # for each variable
    worst: Array  # for each chunk and queue: the worst violator, or -1
    worst_excess: Array  # and how far its error lies beyond rho


class _Candidates(NamedTuple):
    """The variables above their queue's floor."""

    variables: Array
    queues: Array
    ranks: Array
    worst: Array  # the worst violator of each queue that has any variable, whatever its rank


def select(
    table: Array, active: Array, kept: Array, count: int, groups: int, ranking: Ranking, threads: Threads
) -> Array:
    """`kept` and at most `count` more of `active`, sorted. The most violating pair of each group is among them."""
    if active.size <= kept.size + count:
        return active
    is_kept = np.zeros(table.shape[1], np.bool_)
    is_kept[kept] = True
    per_queue = max(1, count // (2 * groups) - 1)  # one place is left for the queue's worst
    floors = np.full(2 * groups, -np.inf)
    stride = min(active.size // LEAST_SAMPLE, per_queue // 8)
    if stride > 3:
        sample = _find_candidates(table, active[::stride].copy(), is_kept, ranking, floors, threads)
        _raise_floors(floors, sample, per_queue * 5 // (4 * stride) + 10)  # with some to spare, against bad luck
    candidates = _find_candidates(table, active, is_kept, ranking, floors, threads)
    _raise_floors(floors, candidates, per_queue)
    best = candidates.variables[candidates.ranks > floors.take(candidates.queues)]
    return distinct(np.concatenate([kept, best, candidates.worst]))


def _find_candidates(
    table: Array, variables: Array, is_kept: Array, ranking: Ranking, floors: Array, threads: Threads
) -> _Candidates:
    chunks = -(-variables.size // CHUNK)
    marks = _Marks(
        queues=np.empty(variables.size, np.int8),
        ranks=np.empty(variables.size),
        worst=np.empty((chunks, QUEUES), np.int64),
        worst_excess=np.empty((chunks, QUEUES)),
    )
    threads.run(_scan, chunks, CHUNK * SCAN_NS, table, variables, is_kept, ranking, floors, marks)
    marked = (marks.queues >= 0).nonzero()[0]
    worst = marks.worst[marks.worst_excess.argmax(axis=0), _ALL_QUEUES]
    return _Candidates(variables[marked], marks.queues[marked], marks.ranks[marked], worst[worst >= 0])


def _raise_floors(floors: Array, candidates: _Candidates, most: int) -> None:
    """Until no queue has more than `most` candidates above its floor."""
    for queue in range(floors.size):
        ranks = candidates.ranks[candidates.queues == queue]
        if ranks.size > most:
            ranks.partition(ranks.size - most - 1)
            floors[queue] = ranks[-most - 1]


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
    marks: _Marks,
) -> None:
    """Over these chunks. Which way a variable should move is unpredictable, so that is arithmetic, not a branch."""
    queues, ranks, worst, worst_excess = marks
    for chunk in range(start, stop):
        for queue in range(QUEUES):
            worst_excess[chunk, queue] = -np.inf
            worst[chunk, queue] = -1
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
            ranks[place] = rank
            is_out = np.int64((rank <= floors[own_queue]) | is_kept[at])
            queues[place] = np.int64(own_queue) | -is_out  # -1 has every bit set


@inner
def _break_ties(rank: float, variable: int, seed: int) -> float:
    """Stretch a rank by up to 0.4%, by a multiplicative hash. The tiny term lets zeros differ too."""
    hashed = (variable + 7919 * seed) * 2654435761 & 0xFFFFFFFF
    return (rank + 1e-200) * (1.0 + hashed * 1e-12)
