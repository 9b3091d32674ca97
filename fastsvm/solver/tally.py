"""One pass over the variables gives all that is needed to judge them. Tallies of shards can be merged."""

from collections.abc import Sequence

import numpy as np

from fastsvm.arrays import Array
from fastsvm.runtime.compiling import inner, jit_brief
from fastsvm.solver.problem import BETA, ERROR, GROUP, LINEAR, LOWER, MAGNITUDE, UPPER

# Counts have a row for each group. The first four columns are maxima: the highest error that can fall, minus the
# lowest that can rise, and the two again with each error's float64 noise against it.
HIGH, MINUS_LOW, NOISY_HIGH, NOISY_MINUS_LOW = range(4)
# Then sums. WAITING counts the zero betas on the wrong side of their level. QUADRATIC is beta' K beta, and no feasible
# point's objective is lower by more than GAP.
FREE, FREE_ERRORS, OBJECTIVE, QUADRATIC, QUADRATIC_NOISE, GAP, WAITING = range(4, 11)
LEVEL = 11  # the mean error of the free variables or, with none, the middle of the feasible interval
# A third row is for both groups. It has the sums, and in the columns of the maxima these. `judge` fills in the margin.
BOTH, VIOLATION, NOISY_VIOLATION, MARGIN = 2, 0, 1, 2
COUNTS = 3, 12
NOISE = 2.0  # float64 noise is taken as this many magnitudes


@jit_brief
def count(table: Array, level_0: float, level_1: float, out: Array) -> None:
    """GAP and WAITING are measured against these levels."""
    for group in range(2):
        high = minus_low = noisy_high = noisy_minus_low = -np.inf
        free = free_errors = objective = quadratic = quadratic_noise = gap = waiting = 0.0
        for at in range(table.shape[1]):
            if table[GROUP, at] != group:
                continue
            error, beta, noise = table[ERROR, at], table[BETA, at], NOISE * table[MAGNITUDE, at]
            down, up = beta - table[LOWER, at], table[UPPER, at] - beta
            falling, rising = error if down > 0 else -np.inf, -error if up > 0 else -np.inf
            high, noisy_high = max(high, falling), max(noisy_high, falling + noise)
            minus_low, noisy_minus_low = max(minus_low, rising), max(noisy_minus_low, rising + noise)
            excess = error - (level_1 if group else level_0)
            own_gap = max(excess * down, -excess * up)
            gap += own_gap
            if beta == 0:
                waiting += own_gap > 0
                continue
            is_free = (down > 0) & (up > 0)
            free, free_errors = free + is_free, free_errors + is_free * error
            objective += beta * (error + table[LINEAR, at]) / 2
            quadratic += beta * (error - table[LINEAR, at])
            quadratic_noise += abs(beta) * noise
        maxima = high, minus_low, noisy_high, noisy_minus_low
        for column, value in enumerate(
            (*maxima, free, free_errors, objective, quadratic, quadratic_noise, gap, waiting)
        ):
            out[group, column] = value
    _conclude(out)


@inner
def _conclude(counts: Array) -> None:
    """Fill in the levels and the third row."""
    for column in range(counts.shape[1]):
        counts[BOTH, column] = counts[0, column] + counts[1, column] if FREE <= column < LEVEL else 0.0
    for group in range(2):
        low, high = -counts[group, MINUS_LOW], counts[group, HIGH]
        noisy = counts[group, NOISY_HIGH] + counts[group, NOISY_MINUS_LOW]
        counts[BOTH, VIOLATION] = max(counts[BOTH, VIOLATION], high - low)
        counts[BOTH, NOISY_VIOLATION] = max(counts[BOTH, NOISY_VIOLATION], noisy)
        if counts[group, FREE]:
            counts[group, LEVEL] = counts[group, FREE_ERRORS] / counts[group, FREE]
        elif low == np.inf:
            counts[group, LEVEL] = 0.0 if high == -np.inf else high
        else:
            counts[group, LEVEL] = low if high == -np.inf else (low + high) / 2


@jit_brief
def _conclude_merged(counts: Array) -> None:
    _conclude(counts)


class Tally:
    def __init__(self, counts: Array) -> None:
        self.counts = counts
        first, second, self.both = counts.tolist()
        self.violation, self.levels = self.both[VIOLATION], (first[LEVEL], second[LEVEL])
        # Per group: the lowest error that can rise, and the highest that can fall.
        self.extremes = [(-first[MINUS_LOW], first[HIGH]), (-second[MINUS_LOW], second[HIGH])]

    @classmethod
    def of(cls, table: Array, levels: Sequence[float] = (0.0, 0.0)) -> "Tally":
        counts = np.empty(COUNTS)
        count(table, levels[0], levels[1], counts)
        return cls(counts)

    @classmethod
    def merge(cls, tallies: Sequence["Tally"]) -> "Tally":
        parts = np.array([tally.counts for tally in tallies])
        counts = np.hstack([parts[:, :, :FREE].max(axis=0), parts[:, :, FREE:].sum(axis=0)])
        _conclude_merged(counts)
        return cls(counts)
