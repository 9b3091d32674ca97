"""The quadratic programme.

    minimise    beta' K beta / 2 + linear' beta
    subject to  lower <= beta <= upper,  and the sum of beta over each group stays as it is at the start

beta is the signed multiplier y alpha, so labels appear only in the bounds and the linear term. The gradient
K beta + linear is called the error. At the optimum each group has a level: the errors of its free variables equal
it, those of variables that can only fall lie below it, and those of variables that can only rise lie above it.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from fastsvm.arrays import Array
from fastsvm.runtime.compiling import inner, jit_brief
from fastsvm.segments import Segments

# The rows of a table of variables, which has one column per variable.
ERROR, BETA, LOWER, UPPER, GROUP, LINEAR, MAGNITUDE = range(7)
SCAN_COST = 3.0  # nanoseconds per variable, for a pass over a few of those rows

# The columns of `Problem.hulls`: the sum of |beta|, and how small beta' K beta must be to mean that there is no margin.
MASS, FLOOR = 0, 1


def margin_normalisation(count: int, mass: Array | float, floor: Array | float) -> Array:
    """For `Problem`, with this many runs."""
    normalisation = np.empty((count, 2))
    normalisation[:, MASS], normalisation[:, FLOOR] = mass, floor
    return normalisation


@dataclass(frozen=True)
class Problem:
    """One programme for each run of variables. They have nothing in common but the Gram matrix.

    `hulls`, with a row per run, marks a search for the nearest points of two hulls. There `linear` is 0, the levels
    are two margins apart, and the violation is measured at margin 1.
    """

    segments: Segments
    samples: Array  # each variable's row of the Gram matrix
    linear: Array
    lower: Array
    upper: Array
    start: Array  # a feasible beta
    group: Array | None = None  # 0 or 1; None for a single group
    hulls: Array | None = None

    @property
    def groups(self) -> int:
        return 1 if self.group is None else 2

    def table(self) -> Array:
        table = np.zeros((7, self.samples.size))
        table[ERROR] = table[LINEAR] = self.linear
        table[BETA], table[LOWER], table[UPPER] = self.start, self.lower, self.upper
        if self.group is not None:
            table[GROUP] = self.group
        return table

    def take(self, variables: Array | slice) -> "Problem":
        """Some variables of one run."""
        samples, group = self.samples[variables], None if self.group is None else self.group[variables]
        linear, lower, upper, start = (array[variables] for array in (self.linear, self.lower, self.upper, self.start))
        return Problem(Segments([samples.size]), samples, linear, lower, upper, start, group)

    def part(self, run: int) -> "Problem":
        """One run's programme. Its arrays are views of these."""
        if self.segments.count == 1:
            return self
        return replace(self.take(self.segments[run]), hulls=None if self.hulls is None else self.hulls[run : run + 1])

    def admits(self, beta: Array) -> bool:
        """For one run, whether `beta` is within the bounds, and has the group sums of the start but for rounding."""
        groups = np.zeros(beta.size, np.intp) if self.group is None else self.group.astype(np.intp)
        drift = np.abs(np.bincount(groups, beta - self.start)).max()
        return bool(((self.lower <= beta) & (beta <= self.upper)).all() and drift <= 1e-9 * np.abs(beta).sum())

    def make_feasible(self, *totals: Array) -> "Problem":
        """Bring `start` within the bounds, and each group's sum to its total in each run, by few moves."""
        np.minimum(np.maximum(self.start, self.lower), self.upper, out=self.start)
        for group, wanted in enumerate(totals):
            members = np.ones(self.start.size, np.bool_) if self.group is None else self.group == group
            _reach_totals(self.start, self.lower, self.upper, members, self.segments.edges, wanted)
        return self


@jit_brief
def _reach_totals(beta: Array, lower: Array, upper: Array, members: Array, edges: Array, totals: Array) -> None:
    """Move as few members as will do to their bounds, first those that then become zero."""
    for run in range(totals.size):
        first, size = edges[run], edges[run + 1] - edges[run]
        missing, lost, mass = totals[run], 0.0, abs(totals[run])
        for at in range(first, first + size):
            missing, lost = _less(missing, lost, beta[at] * members[at])
            mass += abs(beta[at]) * members[at]
        crumb = 1e-14 * mass  # moving this much would only make a bound variable free
        stride = int(0.618 * size)  # evenly over data that may be sorted
        while math.gcd(stride, size) != 1:
            stride += 1
        for visit in range(2 * size):
            at, rest = first + visit * stride % size, missing + lost
            if abs(rest) <= crumb:
                break
            end = upper[at] if rest > 0 else lower[at]
            if members[at] and (end == 0 or visit >= size):
                moved = end if abs(end - beta[at]) <= abs(rest) + crumb else beta[at] + rest
                missing, lost = _less(missing, lost, moved - beta[at])
                beta[at] = moved


@inner
def _less(total: float, lost: float, term: float) -> tuple[float, float]:
    """total - term, and `lost` with what that rounded away."""
    result = total - term
    return result, lost + ((total - result) - term if abs(total) >= abs(term) else total - (term + result))
