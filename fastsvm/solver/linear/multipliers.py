"""The variables of an augmented Lagrangian, and the compiled passes over them. See lagrangian.py for the formulas."""

from typing import NamedTuple

import numpy as np

from fastsvm.arrays import Array
from fastsvm.kernels.features import split_work
from fastsvm.kernels.row_passes import part_of
from fastsvm.runtime.parallel_loops import shared, shared_sums
from fastsvm.runtime.threads import Threads

AT_LOWER, FREE, AT_UPPER = range(3)
VARIABLE_NS = 2.0


class Multipliers(NamedTuple):
    """beta is its pull, clipped to the bounds. A rise of 1 in a variable's error lowers its pull by sigma * rate."""

    pulls: Array
    lower: Array
    upper: Array
    rates: Array

    def take(self, variables: Array | slice) -> "Multipliers":
        return Multipliers._make(column[variables] for column in self)

    def beta(self) -> Array:
        beta = np.maximum(self.pulls, self.lower)
        return np.minimum(beta, self.upper, out=beta)

    def states(self) -> Array:
        """AT_LOWER, FREE or AT_UPPER."""
        return (self.pulls > self.lower).view(np.int8) + (self.pulls >= self.upper).view(np.int8)

    def distances(self) -> Array:
        """From the band, as sigma times an error. Negative inside it."""
        return np.maximum(self.lower - self.pulls, self.pulls - self.upper) / self.rates

    def stretch(self, centre: Array, factor: float, recentre: bool, threads: Threads) -> Array:
        """Multiply each pull's distance from the centre by `factor`. Returns the change in beta.

        With `recentre`, the present beta is written into `centre`, and the new distance counts from there.
        """
        changes = np.empty(centre.size)
        threads.run(_stretch, centre.size, VARIABLE_NS, self, centre, factor, recentre, changes)
        return changes

    def along(self, changes: Array, shift: float, threads: Threads) -> tuple[float, float]:
        """If the pulls fell by shift * rate * change: Σ change * (the fall in beta), and Σ rate * change² if free."""
        parts, part_ns = split_work(changes.size * VARIABLE_NS, 2)
        sums = np.empty((parts, 2))
        threads.run(_sum_along, parts, part_ns, self, changes, shift, sums)
        fall, curvature = sums.sum(axis=0).tolist()
        return fall, curvature

    def move(self, changes: Array, shift: float, threads: Threads) -> Array:
        """Lower the pulls by shift * rate * change. Returns the change in beta, in the memory of `changes`."""
        threads.run(_move, changes.size, VARIABLE_NS, self, changes, shift)
        return changes

    def mark_near(self, changes: Array, sigma: float, reach: float, is_near: Array, threads: Threads) -> None:
        """Mark the variables that are free, or would be if their error moved by `reach` and twice its own change."""
        threads.run(_mark_near, changes.size, VARIABLE_NS, self, changes, sigma, reach, is_near)


@shared_sums
def _sum_along(start: int, stop: int, _: int, own: Multipliers, changes: Array, shift: float, sums: Array) -> None:
    pulls, lower, upper, rates = own
    for part in range(start, stop):
        fall = 0.0
        curvature = 0.0
        for place in part_of(part, len(sums), changes.size):
            at = np.uint64(place)
            speed = rates[at] * changes[at]
            pull = pulls[at] - shift * speed
            before = min(max(pulls[at], lower[at]), upper[at])
            after = min(max(pull, lower[at]), upper[at])
            fall += (before - after) * changes[at]
            curvature += speed * changes[at] if after == pull else 0.0
        sums[part, 0] = fall
        sums[part, 1] = curvature


@shared
def _move(start: int, stop: int, _: int, own: Multipliers, changes: Array, shift: float) -> None:
    pulls, lower, upper, rates = own
    for at in range(np.uint64(start), np.uint64(stop)):
        before = min(max(pulls[at], lower[at]), upper[at])
        pulls[at] -= shift * (rates[at] * changes[at])
        changes[at] = min(max(pulls[at], lower[at]), upper[at]) - before


@shared
def _stretch(
    start: int, stop: int, _: int, own: Multipliers, centre: Array, factor: float, recentre: bool, changes: Array
) -> None:
    pulls, lower, upper, _rates = own
    for at in range(np.uint64(start), np.uint64(stop)):
        before = min(max(pulls[at], lower[at]), upper[at])
        distance = factor * (pulls[at] - centre[at])
        if recentre:
            centre[at] = before
        pulls[at] = centre[at] + distance
        changes[at] = min(max(pulls[at], lower[at]), upper[at]) - before


@shared
def _mark_near(
    start: int, stop: int, _: int, own: Multipliers, changes: Array, sigma: float, reach: float, is_near: Array
) -> None:
    pulls, lower, upper, rates = own
    for at in range(np.uint64(start), np.uint64(stop)):
        distance = max(lower[at] - pulls[at], pulls[at] - upper[at])
        is_near[at] |= distance <= sigma * rates[at] * (reach + 2 * abs(changes[at]))
