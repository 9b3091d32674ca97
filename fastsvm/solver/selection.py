"""Choosing a round's variables: those kept from the last round, and the worst violators from both ends."""

from typing import NamedTuple

import numpy as np

from fastsvm.arrays import Array, distinct
from fastsvm.runtime.parallel_loops import shared
from fastsvm.runtime.threads import Threads
from fastsvm.solver.problem import BETA, ERROR, GROUP, LOWER, SCAN_COST, UPPER

CHUNK = 512  # variables; each chunk notes its own worst, so that the result does not depend on who scanned it
LEAST_SAMPLE = 1024
_QUEUES = np.arange(4)


class Ranking(NamedTuple):
    """Variables rank by how far their error lies from their group's level, but all beyond `cap` rank alike.

    The very worst violators are mostly neighbours, and moving one mends the others. A draw from all the bad ones,
    by a hash of `seed`, gets more done in a round.
    """

    level_0: float = 0.0
    level_1: float = 0.0
    cap: float = np.inf
    seed: int = 0


def select(
    table: Array, active: Array, kept: Array, count: int, groups: int, ranking: Ranking, threads: Threads
) -> Array:
    """`kept` and at most `count` more of `active`, sorted. The most violating pair of each group is among them.

    Each group has two queues, of fallers and of risers. A sample shows about where the best of each queue end, so
    that the scan of all variables need only mark those, and threads can share it.
    """
    if active.size <= kept.size + count:
        return active
    is_kept = np.zeros(table.shape[1], np.bool_)
    is_kept[kept] = True
    each, floors = max(1, count // (2 * groups) - 1), np.full(2 * groups, -np.inf)

    def scan(variables: Array) -> tuple[Array, Array, Array, Array]:
        """The variables above their queue's floor, with their queues and ranks; and each queue's very worst."""
        chunks = -(-variables.size // CHUNK)
        queues, ranks = np.empty(variables.size, np.int8), np.empty(variables.size)
        scores, worst = np.empty((chunks, 4)), np.empty((chunks, 4), np.int64)
        threads.run(
            _scan, chunks, CHUNK * SCAN_COST, table, variables, is_kept, ranking, floors, queues, ranks, scores, worst
        )
        marked = (queues >= 0).nonzero()[0]
        return variables[marked], queues[marked], ranks[marked], worst[scores.argmax(axis=0), _QUEUES]

    def raise_floors(queues: Array, ranks: Array, above: int) -> None:
        for queue in range(floors.size):
            own = ranks[queues == queue]
            if own.size > above:
                own.partition(own.size - above - 1)
                floors[queue] = own[-above - 1]

    if (stride := min(active.size // LEAST_SAMPLE, each // 8)) > 3:
        raise_floors(*scan(active[::stride].copy())[1:3], each * 5 // (4 * stride) + 10)
    variables, queues, ranks, worst = scan(active)
    raise_floors(queues, ranks, each)
    chosen = np.concatenate([kept, variables[ranks > floors.take(queues)], worst[worst >= 0]])  # -1 is an empty queue
    return distinct(chosen)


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
    queues: Array,
    ranks: Array,
    scores: Array,
    worst: Array,
) -> None:
    """Queue 2 g holds group g's fallers, and the next its risers. A free variable joins the one that it ranks in."""
    for chunk in range(start, stop):
        for queue in range(4):
            scores[chunk, queue], worst[chunk, queue] = -np.inf, -1
        for place in range(np.uint64(chunk * CHUNK), np.uint64(min(chunk * CHUNK + CHUNK, variables.size))):
            at = np.uint64(variables[place])
            first = np.uint64(2 * table[GROUP, at] if floors.size > 2 else 0)
            second = first + np.uint64(1)
            excess = table[ERROR, at] - (ranking.level_1 if first else ranking.level_0)
            can_fall, can_rise = table[BETA, at] != table[LOWER, at], table[BETA, at] != table[UPPER, at]
            if can_fall & (excess > scores[chunk, first]):
                scores[chunk, first], worst[chunk, first] = excess, at
            if can_rise & (-excess > scores[chunk, second]):
                scores[chunk, second], worst[chunk, second] = -excess, at
            rises = np.uint64(can_rise & ((excess < 0) | ~can_fall))
            luck = 1.0 + ((np.int64(at) + 7919 * ranking.seed) * 2654435761 & 0xFFFFFFFF) * 1e-12
            ranks[place] = rank = (min(excess * (1.0 - 2.0 * rises), ranking.cap) + 1e-200) * luck  # even zeros differ
            is_out = np.int64((rank <= floors[first + rises]) | is_kept[at])
            queues[place] = np.int64(first + rises) | -is_out
