"""What LinearSVC and LinearSVR add to C-SVC and epsilon-SVR: a squared loss, and a penalised intercept or none."""

from dataclasses import replace

import numpy as np

from fastsvm.arrays import Array
from fastsvm.fit.examples import Examples
from fastsvm.fit.formulations.base import Formulation
from fastsvm.fit.formulations.conditions import Extremes, Figures, Scored, violation
from fastsvm.kernels.gram import Gram
from fastsvm.settings import Settings
from fastsvm.solver.linear.problem import LinearProblem
from fastsvm.solver.problem import Problem


class InW(Formulation):
    """Stands before a hinge formulation among a class's bases, and changes its problem and its figures."""

    def __init__(self, settings: Settings, target_spread: float = 1.0) -> None:
        super().__init__(settings, target_spread)
        self.sums_to_zero = settings.intercept_scaling is None
        self.has_bounds = settings.loss == "hinge"

    @property
    def is_penalised(self) -> bool:
        return self.has_bounds

    def bounds(self, weights: Array) -> Array:
        return super().bounds(weights) if self.has_bounds else np.full(weights.size, np.inf)

    def pose(self, examples: Examples, gram: Gram, guess: Array | None) -> Problem:
        """A share of an infinite bound means nothing, so a squared loss takes no guess."""
        problem = LinearProblem.of(super().pose(examples, gram, None))  # type: ignore[safe-super]
        problem = replace(problem, intercept_scaling=self.settings.intercept_scaling)
        size = problem.samples.size  # a regression has each example twice
        if not self.has_bounds:
            return replace(problem, ridge=np.resize(self._ridge(examples.weights), size))
        if guess is None:
            return problem
        # This hinge has no free intercept, so its beta need not sum to 0. Making it do so would spoil the guess.
        start = np.resize(guess * self.bounds(examples.weights), size)
        return replace(problem, start=start.clip(problem.lower, problem.upper))

    def _ridge(self, weights: Array) -> Array:
        return 0.5 / (self.settings.C * weights)

    def figures_from(self, scored: Scored, hinge: Figures, misses: Array) -> Figures:
        """`hinge` has the figures of `with_slack`, and `misses` how far each row's true score is from a loss of 0."""
        scaling = self.settings.intercept_scaling
        half_norm = scored.half_norm()
        penalty = (scored.b / scaling) ** 2 / 2 if scaling else 0.0
        loss = self.settings.C * scored.total(scored.weight * (misses if self.has_bounds else misses**2))
        # `hinge.dual` already has the ridge's term, which `with_slack` made a part of the norm.
        figures = hinge._replace(primal=half_norm + penalty + loss, dual=hinge.dual - penalty)
        if scaling is None:
            return figures
        residual = np.abs(scored.total(scored.beta) - scored.b / scaling**2) if scaling else np.abs(scored.b)
        return figures._replace(residual=residual)

    def with_slack(self, scored: Scored) -> Scored:
        """Under a squared loss, each row's score with the slack that its alpha pays for. The bounds become moot."""
        if self.has_bounds:
            return scored
        return scored._replace(f=scored.f + self._ridge(scored.weight) * scored.beta)

    def violation(self, *parts: Extremes) -> Array:
        """Without a free intercept, the errors must also agree with 0."""
        if self.sums_to_zero:
            return violation(*parts)
        zeros = np.zeros(parts[0].highest_falling.size)
        return violation(*parts, Extremes(zeros, zeros))
