"""nu-SVR: regression that finds its own tube, with at most a share nu of the rows outside it."""

from dataclasses import replace

import numpy as np

from fastsvm.arrays import Array
from fastsvm.fit.examples import Examples, Fitted
from fastsvm.fit.formulations.base import Names, as_solved
from fastsvm.fit.formulations.conditions import ROUNDING, Figures, Scored, violation_apart
from fastsvm.fit.formulations.epsilon_svr import EpsilonSvr
from fastsvm.fit.solving import Solver
from fastsvm.kernels.gram import Gram
from fastsvm.settings import Settings
from fastsvm.solver.problem import Problem
from fastsvm.solver.solution import CONVERGED, MAX_ITER, TIME_LIMIT, Solution, Stopping


class NuSvr(EpsilonSvr):
    """The upward and the downward variables are two groups, each with half of the mass."""

    parameters = ("C", "nu", "epsilon")
    has_fixed_mass = True

    def _mass(self, bounds: Array) -> float:
        assert self.settings.nu is not None
        return self.settings.nu * float(bounds.sum())

    def stopping(self, tolerance: float) -> Stopping:
        """Where the tube closes, the two groups become one, and their violations add up."""
        return super().stopping(tolerance / 2)

    def pose(self, examples: Examples, gram: Gram, guess: Array | None) -> Problem:
        problem = self.two_sided(examples, guess, epsilon=0.0)
        half = np.array([self._mass(self.bounds(examples.weights)) / 2])
        return replace(problem, group=problem.lower < 0).make_feasible(half, -half)

    def read(self, examples: Examples, solution: Solution, tolerance: float) -> Fitted:
        up, down = solution.beta.reshape(2, -1)
        upper_edge, lower_edge = solution.rho.T
        fitted = as_solved(examples, solution, tolerance, up + down, (upper_edge + lower_edge) / 2)
        violations = fitted.violations
        if (up * down).any():  # the tube has closed
            as_one_group = solution.highest_falling.max(axis=1) - solution.lowest_rising.min(axis=1)
            violations = np.maximum(violations, as_one_group)
        return fitted._replace(
            violations=violations,
            violation_bounds=np.maximum(violations, 2 * fitted.violation_bounds),
            epsilons=np.maximum(0.0, (lower_edge - upper_edge) / 2),
        )

    def fit(self, examples: Examples, solver: Solver, guess: Array | None, names: Names) -> Fitted:
        """Where the whole mass cannot be used, the spare part cancels, at a cost in digits.

        The tube has no width then, so the fit is finished as an epsilon-SVR.
        """
        fitted = super().fit(examples, solver, guess, names)
        bounds = self.bounds(examples.weights)
        mass = self._mass(bounds)
        uses_its_mass = np.abs(fitted.support.coefficients).sum() > mass * (1 - 1e-6)
        if uses_its_mass or fitted.statuses[0] in (TIME_LIMIT, MAX_ITER):
            return fitted
        without_tube = EpsilonSvr(replace(self.settings, nu=None, epsilon=0.0))
        guess = fitted.by_example(examples) / bounds
        better = without_tube.fit(examples, solver, guess, lambda machine: f"{names(machine)} without a tube")
        if better.statuses[0] != CONVERGED or np.abs(better.support.coefficients).sum() > mass:
            return fitted
        return better._replace(steps=fitted.steps + better.steps)

    def found_settings(self, fitted: Fitted) -> Settings:
        return replace(self.settings, epsilon=float(fitted.epsilons[0]) * self.target_spread)

    def figures(self, scored: Scored) -> Figures:
        fixed_tube = super().figures(scored)
        mass = self._mass(scored.bound)
        used = scored.alpha_sum()
        # Where the multipliers do not use up their mass, the tube has no width and its two sides are one group.
        apart = violation_apart(*self.extremes_by_side(scored))
        return fixed_tube._replace(
            violation=np.where(used >= mass * (1 - ROUNDING), apart, fixed_tube.violation),
            primal=fixed_tube.primal + self.epsilon * mass,
            dual=fixed_tube.dual + self.epsilon * used,
            residual=np.maximum(fixed_tube.residual, used - mass),
        )


FORMULATION = NuSvr
