"""When to stop, and what the solver then says about its answer. Every driver ends in `judge` and a Solution."""

import sys
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastsvm.arrays import Array
from fastsvm.runtime.compiling import jit_brief
from fastsvm.solver.backend import Backend
from fastsvm.solver.kkt import KKT_RECORD

# From best to worst. The first four are also those of a model's report; the others never reach one.
STATUSES = ("converged", "time_limit", "max_iter", "stalled", "no_margin", "unfinished")
CONVERGED, TIME_LIMIT, MAX_ITER, STALLED, NO_MARGIN, UNFINISHED = range(6)

AIM = 0.9  # the drivers aim at this share of tol, so that rounding seldom fails the proof
STAGE_GOAL = 1e-4  # a stage of work between two proofs lowers the violation by at most this factor
LEAST_SIGNAL = 50  # a beta' K beta under this many times its own noise proves no margin

# Told the violation among the active variables before each round. True means that time is up.
Observer = Callable[[float, Backend], bool]


class Stopping(NamedTuple):
    """When a driver should stop."""

    tol: float
    max_iter: int = -1  # SMO and Newton steps; negative for no limit
    shrinking: bool = True
    observer: Observer | None = None
    proof: bool = True  # False for a rough answer, whose figures come from the working precision

    @property
    def step_limit(self) -> int:
        return self.max_iter if self.max_iter >= 0 else sys.maxsize


class Solution(NamedTuple):
    """The figures come from float64 errors. All but `beta` have an entry for each segment."""

    beta: Array
    statuses: Array
    steps: Array
    margin: Array  # what beta is to be divided by, under a margin normalisation; otherwise 1
    stats: Array  # of KKT_RECORD
    primal_w: Array  # of objects: None, or a w that is a better model than an unconverged beta. Rho then belongs to it

    @classmethod
    def unfinished(cls, beta: Array, segments: int) -> "Solution":
        """Before any step, for a driver to fill in."""
        return cls(
            beta=beta,
            statuses=np.full(segments, UNFINISHED),
            steps=np.zeros(segments, np.int64),
            margin=np.zeros(segments),
            stats=np.zeros(segments, KKT_RECORD),
            primal_w=np.full(segments, None),
        )

    @property
    def rho(self) -> Array:
        """For each segment and group: the error of its free variables."""
        return self.stats["rho"]

    @property
    def highest_falling(self) -> Array:
        """For each segment and group: the highest error whose beta can fall."""
        return self.stats["highest_falling"]

    @property
    def lowest_rising(self) -> Array:
        """For each segment and group: the lowest error whose beta can rise."""
        return self.stats["lowest_rising"]

    @property
    def violation(self) -> Array:
        """Of the KKT conditions, before a division by the margin."""
        return self.stats["violation"]

    @property
    def noisy_violation(self) -> Array:
        """With each error moved against it by its float64 noise. This is what must be within the tolerance."""
        return self.stats["noisy_violation"]

    @property
    def objective(self) -> Array:
        """beta' K beta / 2 + linear' beta"""
        return self.stats["objective"]

    @property
    def quadratic(self) -> Array:
        """beta' K beta"""
        return self.stats["quadratic"]

    @property
    def gap(self) -> Array:
        """No feasible point's objective is lower by more."""
        return self.stats["gap"]

    def violations(self) -> Array:
        """At margin 1; infinite where there is no margin."""
        has_margin = self.statuses < NO_MARGIN
        return np.divide(self.violation, self.margin, np.full(has_margin.size, np.inf), where=has_margin)

    def go_on_with(self, segment: int, variables: slice, later: "Solution") -> None:
        """Take in what further work on one segment has found."""
        self.beta[variables] = later.beta
        self.statuses[segment] = later.statuses[0]
        self.steps[segment] += later.steps[0]
        self.margin[segment] = later.margin[0]
        self.stats[segment] = later.stats[0]
        self.primal_w[segment] = later.primal_w[0]


@jit_brief
def judge(
    records: Array, normalisation: Array, segment: int, tol: float, proof: bool, otherwise: int
) -> tuple[int, float]:
    """The status that a segment's KKT record proves, or else `otherwise`; and the segment's margin."""
    stats = records[segment]
    margin = 1.0
    if normalisation.size:
        # At the optimum, half the distance between the two rho is the margin, and the mean error is no larger. Away
        # from it the two can cross, while the mean error stays positive.
        mean_error = stats.quadratic / normalisation[segment].mass
        margin = max((stats.rho[0] - stats.rho[1]) / 2, mean_error)
        noise_floor = LEAST_SIGNAL * stats.quadratic_noise if proof else 0.0
        if abs(stats.quadratic) <= max(normalisation[segment].floor, noise_floor):
            return NO_MARGIN, margin
    violation = stats.noisy_violation if proof else stats.violation
    status = CONVERGED if violation <= tol * margin else otherwise
    if status != UNFINISHED and not margin > 0:
        status = NO_MARGIN
    return status, margin
