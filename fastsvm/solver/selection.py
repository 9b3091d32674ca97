"""Choosing a round's variables: those kept from the last round, and the worst violators from both ends."""

from typing import NamedTuple

import numpy as np

from fastsvm.jit import inner, jit
from fastsvm.matrices import Array
from fastsvm.solver.problem import BETA, ERROR, GROUP, LOWER, UPPER


class Ranking(NamedTuple):
    """Variables rank by how far their error lies from their group's level, but all beyond `cap` rank alike.

    The very worst violators are mostly neighbours, and moving one mends the others. A draw from all the bad ones,
    by a hash of `seed`, gets more done in a round.
    """

    level_0: float = 0.0
    level_1: float = 0.0
    cap: float = np.inf
    seed: int = 0


def select(table: Array, active: Array, kept: Array, count: int, groups: int, ranking: Ranking) -> Array:
    """`kept` and at most `count` more of `active`, sorted. The most violating pair of each group is among them."""
    if active.size <= kept.size + count:
        return active
    scores = np.full((2 * groups, max(2, count // (2 * groups))), -np.inf)
    chosen = np.full(scores.shape, -1)
    is_kept = np.zeros(table.shape[1], np.bool_)
    is_kept[kept] = True
    _scan(table, active, is_kept, ranking, scores, chosen)
    index = np.concatenate([kept, chosen.ravel(), [-1]])
    index.sort()
    return index[1:][index[1:] != index[:-1]]  # a variable can be chosen twice; -1 is an empty place


@jit
def _scan(table: Array, active: Array, is_kept: Array, ranking: Ranking, scores: Array, chosen: Array) -> None:
    """One row per group and side, falling then rising: a min-heap of the best ranked, and last the very worst."""
    last = scores.shape[1] - 1
    for place in range(active.size):
        at = np.uint64(active[place])
        group = int(table[GROUP, at]) if scores.shape[0] > 2 else 0
        excess = table[ERROR, at] - (ranking.level_1 if group else ranking.level_0)
        luck = 1.0 + ((np.int64(at) + 7919 * ranking.seed) * 2654435761 & 0xFFFFFFFF) * 1e-12
        for side in range(2):
            row, score = 2 * group + side, -excess if side else excess
            movable = table[BETA, at] != (table[UPPER, at] if side else table[LOWER, at])
            if movable & (score > scores[row, last]):
                scores[row, last], chosen[row, last] = score, at
            score = min(score, ranking.cap) * luck
            if movable & (score > scores[row, 0]) and not is_kept[at]:
                _replace_least(scores[row], chosen[row], last, score, at)


@inner
def _replace_least(scores: Array, chosen: Array, size: int, score: float, variable: int) -> None:
    place, child = np.uint64(0), np.uint64(1)
    while child < size:
        child += np.uint64((child + np.uint64(1) < size) & (scores[child + np.uint64(1)] < scores[child]))
        if scores[child] >= score:
            break
        scores[place], chosen[place] = scores[child], chosen[child]
        place, child = child, child + child + np.uint64(1)
    scores[place], chosen[place] = score, variable
