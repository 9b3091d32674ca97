"""The quadratic programme.

    minimise    beta' K beta / 2 + linear' beta
    subject to  lower <= beta <= upper,  and the sum of beta over each group stays as it is at the start

beta is the signed multiplier y alpha, so labels appear only in the bounds and the linear term. The gradient
K beta + linear is called the error. At the optimum each group has a bias, rho: the errors of its free variables equal
it, those of variables that can only fall lie below it, and those of variables that can only rise lie above it.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from fastsvm.arrays import Array
from fastsvm.runtime.compiling import inner, jit_brief
from fastsvm.segments import Segments

# The solver's state is a table with one column per variable, and these rows. MAGNITUDE is the size of the rounding in
# the error: the roundoff times |K| |beta|, or more.
ERROR, BETA, LOWER, UPPER, GROUP, LINEAR, MAGNITUDE = range(7)
TABLE_ROWS = 7

# `mass` is the sum of |beta|. A beta' K beta at or below `floor` means that there is no margin.
MARGIN_NORMALISATION = np.dtype([("mass", np.float64), ("floor", np.float64)], align=True)


def margin_normalisation(count: int, mass: Array | float, floor: Array | float) -> Array:
    """For a `Problem` of `count` segments."""
    normalisation = np.empty(count, MARGIN_NORMALISATION)
    normalisation["mass"] = mass
    normalisation["floor"] = floor
    return normalisation


NO_NORMALISATION = margin_normalisation(0, 0.0, 0.0)


def is_free(table: Array) -> Array:
    """Which of the table's variables lie strictly between their bounds."""
    return (table[BETA] > table[LOWER]) & (table[BETA] < table[UPPER])


@dataclass(frozen=True)
class Problem:
    """One programme for each segment of the variables. They have nothing in common but the Gram matrix.

    A `margin_normalisation` marks a search for the nearest points of two convex hulls. There `linear` is 0, the two
    groups' rho lie two margins apart, and the violation is measured after beta is scaled to margin 1.
    """

    segments: Segments
    samples: Array  # each variable's row of the Gram matrix
    linear: Array
    lower: Array
    upper: Array
    start: Array  # a feasible beta
    group: Array | None = None  # 0 or 1; None for a single group
    margin_normalisation: Array | None = None

    @property
    def groups(self) -> int:
        return 1 if self.group is None else 2

    @property
    def normalisation_records(self) -> Array:
        """`margin_normalisation` as compiled code takes it: empty in place of None."""
        return NO_NORMALISATION if self.margin_normalisation is None else self.margin_normalisation

    def table(self) -> Array:
        """A new table at `start`. Its errors lack K beta."""
        table = np.zeros((TABLE_ROWS, self.samples.size))
        table[ERROR] = self.linear
        table[BETA] = self.start
        table[LOWER] = self.lower
        table[UPPER] = self.upper
        table[LINEAR] = self.linear
        if self.group is not None:
            table[GROUP] = self.group
        return table

    def take(self, variables: Array | slice) -> "Problem":
        """Some variables of one segment, without a margin normalisation."""
        samples = self.samples[variables]
        return Problem(
            segments=Segments([samples.size]),
            samples=samples,
            linear=self.linear[variables],
            lower=self.lower[variables],
            upper=self.upper[variables],
            start=self.start[variables],
            group=None if self.group is None else self.group[variables],
        )

    def part(self, segment: int) -> "Problem":
        """One segment's programme. Its arrays are views of these."""
        if self.segments.count == 1:
            return self
        part = self.take(self.segments[segment])
        if self.margin_normalisation is None:
            return part
        return replace(part, margin_normalisation=self.margin_normalisation[segment : segment + 1])

    def admits(self, beta: Array) -> bool:
        """For one segment, whether `beta` is within the bounds and, but for rounding, has the start's group sums."""
        is_within_bounds = ((self.lower <= beta) & (beta <= self.upper)).all()
        groups = np.zeros(beta.size, np.intp) if self.group is None else self.group.astype(np.intp)
        drift = np.abs(np.bincount(groups, beta - self.start)).max()
        return bool(is_within_bounds and drift <= 1e-9 * np.abs(beta).sum())

    def make_feasible(self, *totals: Array) -> "Problem":
        """Bring `start` within the bounds, and each group's sum to its total in each segment, by few moves."""
        np.minimum(np.maximum(self.start, self.lower), self.upper, out=self.start)
        for group, wanted in enumerate(totals):
            members = np.ones(self.start.size, np.bool_) if self.group is None else self.group == group
            _reach_totals(self.start, self.lower, self.upper, members, self.segments.edges, wanted)
        return self


@jit_brief
def _reach_totals(beta: Array, lower: Array, upper: Array, members: Array, edges: Array, totals: Array) -> None:
    """Move as few members as will do to their bounds. A first pass moves only those that then become zero."""
    for segment in range(totals.size):
        first = edges[segment]
        size = edges[segment + 1] - first
        missing = totals[segment]
        compensation = 0.0
        mass = abs(totals[segment])
        for at in range(first, first + size):
            missing, compensation = _subtract(missing, compensation, beta[at] * members[at])
            mass += abs(beta[at]) * members[at]
        negligible = 1e-14 * mass  # moving this much would only make a bound variable free
        stride = _spreading_stride(size)
        for visit in range(2 * size):
            rest = missing + compensation
            if abs(rest) <= negligible:
                break
            at = first + visit * stride % size
            bound = upper[at] if rest > 0 else lower[at]
            if members[at] and (bound == 0 or visit >= size):
                moved = bound if abs(bound - beta[at]) <= abs(rest) + negligible else beta[at] + rest
                missing, compensation = _subtract(missing, compensation, moved - beta[at])
                beta[at] = moved


@inner
def _spreading_stride(size: int) -> int:
    """A stride that visits every place once, and spreads its first visits evenly over data that may be sorted."""
    stride = int(0.618 * size)
    while math.gcd(stride, size) != 1:
        stride += 1
    return stride


@inner
def _subtract(total: float, compensation: float, term: float) -> tuple[float, float]:
    """total - term, and `compensation` plus what that rounded away (Neumaier's summation)."""
    result = total - term
    if abs(total) >= abs(term):
        return result, compensation + ((total - result) - term)
    return result, compensation + (total - (term + result))
