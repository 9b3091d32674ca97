"""The quadratic programme, and what the solver says about its answer.

    minimise    beta' K beta / 2 + linear' beta
    subject to  lower <= beta <= upper,  and the sum of beta over each group stays as it is at the start

beta is the signed multiplier y alpha, so labels appear only in the bounds and the linear term. The gradient
K beta + linear is called the error. At the optimum each group has a level: the errors of its free variables equal
it, those of variables that can only fall lie below it, and those of variables that can only rise lie above it.
"""

from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from fastsvm.matrices import Array

# The rows of a table of variables, which has one column per variable.
ERROR, BETA, LOWER, UPPER, GROUP, LINEAR, MAGNITUDE = range(7)
SCAN_COST = 3.0  # nanoseconds per variable, for a pass over a few of those rows

Status: TypeAlias = Literal["converged", "time_limit", "max_iter", "stalled", "no_margin"]


@dataclass(frozen=True)
class Hulls:
    """Marks a search for the nearest points of two hulls, where `linear` is 0 and the levels are two margins apart.

    The violation is then measured at margin 1.
    """

    mass: float  # the sum of |beta|
    floor: float = 0.0  # there is no margin if beta' K beta can be this small, or as small as its own rounding


@dataclass
class Problem:
    samples: Array  # each variable's row of the Gram matrix
    linear: Array | float
    lower: Array | float
    upper: Array | float
    start: Array | float = 0.0  # a feasible beta
    group: Array | None = None  # 0 or 1; None for a single group
    hulls: Hulls | None = None

    def table(self) -> Array:
        table = np.zeros((7, self.samples.size))
        table[ERROR] = table[LINEAR] = self.linear
        table[BETA], table[LOWER], table[UPPER] = self.start, self.lower, self.upper
        if self.group is not None:
            table[GROUP] = self.group
        return table

    def admits(self, beta: Array) -> bool:
        """Whether `beta` is within the bounds, and has the group sums of the start but for rounding."""
        groups = np.zeros(beta.size, np.intp) if self.group is None else self.group.astype(np.intp)
        drift = np.abs(np.bincount(groups, beta - self.start)).max()
        return bool(((self.lower <= beta) & (beta <= self.upper)).all() and drift <= 1e-9 * np.abs(beta).sum())

    def starting_near(self, guess: Array | None, totals: list[float]) -> "Problem":
        """This problem, from a feasible start close to `guess` in which each group sums to its total."""
        if guess is None and not any(totals):
            return self
        lower, upper = np.broadcast_arrays(self.lower, self.upper)
        self.start = beta = np.zeros(self.samples.size) if guess is None else guess.clip(lower, upper)
        for group, total in enumerate(totals):
            members = np.arange(beta.size) if self.group is None else (self.group == group).nonzero()[0]
            members = members[np.argsort(members * 0.6180339887498949 % 1)]  # evenly over data that may be sorted
            beta[members] = _with_total(beta[members], lower[members], upper[members], total)
        return self


def _with_total(beta: Array, lower: Array, upper: Array, total: float) -> Array:
    """Move as few variables as will do to their bounds, first those that then become zero."""
    missing = total - beta.sum()
    ends = upper if missing > 0 else lower
    order = np.argsort(ends != 0, kind="stable")
    moved = np.abs(ends - beta)[order].cumsum()
    whole = int(np.searchsorted(moved, abs(missing) * (1 + 1e-14), side="right"))
    beta[order[:whole]] = ends[order[:whole]]
    rest = total - beta.sum()
    if whole < beta.size and abs(rest) > 1e-14 * np.abs(beta).sum():  # a crumb would make a bound variable free
        last = order[whole]
        beta[last] = min(max(beta[last] + rest, lower[last]), upper[last])
    return beta


@dataclass
class Solution:
    """Everything here comes from float64 errors."""

    beta: Array
    status: Status
    levels: tuple[float, float]
    violation: float  # at margin 1 where the problem asks for that
    objective: float
    quadratic: float  # beta' K beta
    gap: float  # no feasible point's objective is lower by more
    extremes: list[tuple[float, float]]  # per group: the lowest error that can rise, the highest that can fall
    margin: float  # for hulls, what beta is to be divided by; otherwise 1
    steps: int
