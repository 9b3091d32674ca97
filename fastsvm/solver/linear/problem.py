"""The solver's quadratic programme with a squared loss or a penalised intercept, which only the solver in w takes."""

from dataclasses import dataclass, replace

import numpy as np

from fastsvm.arrays import Array
from fastsvm.solver.problem import Problem


@dataclass(frozen=True)
class LinearProblem(Problem):
    """A `ridge` adds ridge * beta^2 / 2 for each variable, which is the dual of a squared loss.

    An `intercept_scaling` makes the intercept the weight of a column with that constant value, and so takes away the
    constraint that beta sums to 0. A value of 0 leaves no intercept.
    """

    ridge: Array | None = None
    intercept_scaling: float | None = None

    @classmethod
    def of(cls, problem: Problem) -> "LinearProblem":
        return problem if isinstance(problem, LinearProblem) else cls(**vars(problem))

    @property
    def sums_to_zero(self) -> bool:
        return self.intercept_scaling is None

    @property
    def is_hinge(self) -> bool:
        return self.ridge is None

    def take(self, variables: Array | slice) -> "LinearProblem":
        ridge = None if self.ridge is None else self.ridge[variables]
        return replace(self.of(super().take(variables)), ridge=ridge, intercept_scaling=self.intercept_scaling)

    def weighted(self, factor: float) -> "LinearProblem":
        """With each variable standing for this many."""
        ridge = None if self.ridge is None else self.ridge / factor
        return replace(self, lower=self.lower * factor, upper=self.upper * factor, ridge=ridge)

    def loss(self, errors: Array) -> float:
        """The primal objective less the penalty on w, where each variable's error is z . w + linear."""
        if self.ridge is None:
            return float(np.maximum(-self.lower * errors, -self.upper * errors).sum())
        beta = np.clip(-errors / self.ridge, self.lower, self.upper)
        return float((self.ridge * beta**2).sum() / 2)

    def admits(self, beta: Array) -> bool:
        if self.sums_to_zero:
            return super().admits(beta)
        return bool(((self.lower <= beta) & (beta <= self.upper)).all())

    def balanced(self, beta: Array) -> Array:
        """A copy of `beta` that sums to 0 where it must. The free variables make up the difference if they can."""
        beta = beta.copy()
        excess = beta.sum()
        if not self.sums_to_zero or excess == 0:
            return beta
        free = ((self.lower < beta) & (beta < self.upper)).nonzero()[0]
        room = np.minimum(beta[free] - self.lower[free], self.upper[free] - beta[free])
        if room.sum() > 2 * abs(excess):
            beta[free] -= room * (excess / room.sum())
            return beta
        return replace(self, start=beta).make_feasible(np.zeros(1)).start
