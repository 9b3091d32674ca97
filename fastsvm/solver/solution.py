"""When to stop, and what the solver then says about its answer."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastsvm.arrays import Array
from fastsvm.runtime.compiling import jit_brief
from fastsvm.solver.backend import Backend
from fastsvm.solver.problem import FLOOR, MASS
from fastsvm.solver.tally import (
    BOTH,
    GAP,
    HIGH,
    LEVEL,
    MARGIN,
    MINUS_LOW,
    NOISY_VIOLATION,
    OBJECTIVE,
    QUADRATIC,
    QUADRATIC_NOISE,
    VIOLATION,
)

# From best to worst. The first four are also those of a model's report; the others never reach one.
STATUSES = ("converged", "time_limit", "max_iter", "stalled", "no_margin", "unfinished")
CONVERGED, TIME_LIMIT, MAX_ITER, STALLED, NO_MARGIN, UNFINISHED = range(6)
AIM = 0.9  # of tol, so that rounding seldom fails the proof
STAGE_GOAL = 1e-4  # of the violation at the last proof
NO_HULLS = np.zeros((0, 2))

# Told the violation among the active variables before each round. True means that time is up.
Observer = Callable[[float, Backend], bool]


class Stopping(NamedTuple):
    tol: float
    max_iter: int = -1  # SMO and Newton steps; negative for no limit
    shrinking: bool = True
    observer: Observer | None = None
    proof: bool = True  # False for a rough answer, whose figures come from the working precision


class Solution(NamedTuple):
    """Everything here comes from float64 errors. All but `beta` have an entry for each run."""

    beta: Array
    statuses: Array
    steps: Array
    counts: Array  # as in a Tally. For hulls, beta is to be divided by their MARGIN; otherwise that is 1.

    def _figure(self, column: int) -> Array:
        return self.counts[:, BOTH, column]

    @property
    def rho(self) -> Array:
        """For each run and group: the error of its free variables."""
        return self.counts[:, :2, LEVEL]

    @property
    def highest_falling(self) -> Array:
        """For each run and group: the highest error whose beta can fall."""
        return self.counts[:, :2, HIGH]

    @property
    def lowest_rising(self) -> Array:
        """For each run and group: the lowest error whose beta can rise."""
        return -self.counts[:, :2, MINUS_LOW]

    @property
    def margin(self) -> Array:
        """What beta is to be divided by, under a margin normalisation; otherwise 1."""
        return self._figure(MARGIN)

    @property
    def violation(self) -> Array:
        return self._figure(VIOLATION)

    @property
    def noisy_violation(self) -> Array:
        """With each error moved against it by its float64 noise. This is what must be within the tolerance."""
        return self._figure(NOISY_VIOLATION)

    @property
    def objective(self) -> Array:
        return self._figure(OBJECTIVE)

    @property
    def quadratic(self) -> Array:
        """beta' K beta"""
        return self._figure(QUADRATIC)

    @property
    def gap(self) -> Array:
        return self._figure(GAP)

    def violations(self) -> Array:
        """At margin 1."""
        has_margin = self.statuses < NO_MARGIN
        return np.divide(
            self._figure(VIOLATION), self._figure(MARGIN), np.full(has_margin.size, np.inf), where=has_margin
        )

    def go_on_with(self, run: int, variables: slice, later: "Solution") -> None:
        """Take in what further work on one run has found."""
        self.beta[variables], self.statuses[run], self.counts[run] = later.beta, later.statuses[0], later.counts[0]
        self.steps[run] += later.steps[0]


@jit_brief
def judge(counts: Array, hulls: Array, run: int, tol: float, proof: bool, otherwise: int) -> int:
    """The status that a run's counts prove, or else `otherwise`. Fills in the margin."""
    both = counts[BOTH]
    both[MARGIN] = 1.0
    if hulls.size:
        # Away from the optimum the levels can cross; the mean error, which they never fall below at it, cannot.
        both[MARGIN] = max((counts[0, LEVEL] - counts[1, LEVEL]) / 2, both[QUADRATIC] / hulls[run, MASS])
        if abs(both[QUADRATIC]) <= max(hulls[run, FLOOR], 50 * both[QUADRATIC_NOISE] * proof):
            return NO_MARGIN
    status = CONVERGED if both[NOISY_VIOLATION if proof else VIOLATION] <= tol * both[MARGIN] else otherwise
    return status if both[MARGIN] > 0 or status == UNFINISHED else NO_MARGIN
