"""When to stop, and what the solver then says about its answer."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastsvm.jit import jit_brief
from fastsvm.matrices import Array
from fastsvm.solver.backend import Backend
from fastsvm.solver.problem import FLOOR, MASS
from fastsvm.solver.tally import BOTH, LEVEL, MARGIN, NOISY_VIOLATION, QUADRATIC, QUADRATIC_NOISE, VIOLATION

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

    def figure(self, column: int) -> Array:
        return self.counts[:, BOTH, column]

    def violations(self) -> Array:
        """At margin 1."""
        has_margin = self.statuses < NO_MARGIN
        return np.divide(
            self.figure(VIOLATION), self.figure(MARGIN), np.full(has_margin.size, np.inf), where=has_margin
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
