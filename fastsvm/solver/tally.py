"""One pass over the variables gives all that is needed to judge them. Tallies of shards can be merged."""

import math
from collections.abc import Sequence

import numpy as np

from fastsvm.jit import jit_brief
from fastsvm.matrices import Array
from fastsvm.solver.problem import BETA, ERROR, GROUP, LINEAR, LOWER, MAGNITUDE, UPPER

# Per group. The first four are maxima: the highest error that can fall, minus the lowest that can rise, and the two
# again with each error's float64 noise against it. The rest are sums; WAITING counts the zero betas that
# are on the wrong side of their level.
HIGH, MINUS_LOW, NOISY_HIGH, NOISY_MINUS_LOW, FREE, FREE_ERRORS, OBJECTIVE, QUADRATIC, GAP, WAITING = range(10)
QUADRATIC_NOISE = 10  # how far off QUADRATIC may be
NOISE = 2.0  # float64 noise is taken as this many magnitudes


@jit_brief
def _count(table: Array, level_0: float, level_1: float, out: Array) -> None:
    for group in range(2):
        for column in range(out.shape[1]):
            out[group, column] = -np.inf if column < FREE else 0.0
    for at in range(table.shape[1]):
        error, beta, noise = table[ERROR, at], table[BETA, at], NOISE * table[MAGNITUDE, at]
        down, up, group = beta - table[LOWER, at], table[UPPER, at] - beta, int(table[GROUP, at])
        if down > 0 and error + noise > out[group, HIGH]:
            out[group, HIGH] = max(out[group, HIGH], error)
            out[group, NOISY_HIGH] = max(out[group, NOISY_HIGH], error + noise)
        if up > 0 and noise - error > out[group, MINUS_LOW]:
            out[group, MINUS_LOW] = max(out[group, MINUS_LOW], -error)
            out[group, NOISY_MINUS_LOW] = max(out[group, NOISY_MINUS_LOW], noise - error)
        if down > 0 and up > 0:
            out[group, FREE] += 1
            out[group, FREE_ERRORS] += error
        out[group, OBJECTIVE] += beta * (error + table[LINEAR, at]) / 2
        out[group, QUADRATIC] += beta * (error - table[LINEAR, at])
        out[group, QUADRATIC_NOISE] += abs(beta) * noise
        excess = error - (level_1 if group else level_0)
        gap = max(excess * down, -excess * up)
        out[group, GAP] += gap
        out[group, WAITING] += gap > 0 and beta == 0


class Tally:
    def __init__(self, counts: Array) -> None:
        self.counts = counts
        self._groups = first, second = counts.tolist()
        self.violation = max(0.0, first[HIGH] + first[MINUS_LOW], second[HIGH] + second[MINUS_LOW])
        # Per group: the lowest error that can rise, and the highest that can fall.
        self.extremes = [(-first[MINUS_LOW], first[HIGH]), (-second[MINUS_LOW], second[HIGH])]
        # Per group: the mean error of the free variables or, with none, the middle of the feasible interval.
        self.levels = _level(first), _level(second)

    @classmethod
    def of(cls, table: Array, levels: Sequence[float] = (0.0, 0.0)) -> "Tally":
        """The gap is measured against `levels`."""
        counts = np.empty((2, 11))
        _count(table, levels[0], levels[1], counts)
        return cls(counts)

    @classmethod
    def merge(cls, tallies: Sequence["Tally"]) -> "Tally":
        counts = np.array([tally.counts for tally in tallies])
        return cls(np.hstack([counts[:, :, :FREE].max(axis=0), counts[:, :, FREE:].sum(axis=0)]))

    def total(self, column: int) -> float:
        return self._groups[0][column] + self._groups[1][column]

    @property
    def noisy_violation(self) -> float:
        return max(0.0, *(group[NOISY_HIGH] + group[NOISY_MINUS_LOW] for group in self._groups))


def _level(group: list[float]) -> float:
    if group[FREE]:
        return group[FREE_ERRORS] / group[FREE]
    low, high = -group[MINUS_LOW], group[HIGH]
    if low == math.inf:
        return 0.0 if high == -math.inf else high
    return low if high == -math.inf else (low + high) / 2
