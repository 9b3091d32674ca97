"""The one-class SVM: the hyperplane furthest from the origin with at most a share nu of the rows behind it."""

from dataclasses import replace

import numpy as np

from fastsvm.arrays import Array
from fastsvm.fit.examples import Examples, Fitted
from fastsvm.fit.formulations.base import Formulation, Names, as_solved, start_from
from fastsvm.fit.formulations.conditions import Figures, Scored, violation
from fastsvm.fit.solving import Solver
from fastsvm.kernels.gram import Gram
from fastsvm.solver.problem import Problem
from fastsvm.solver.solution import CONVERGED, Solution

# As shares of the largest score that the multipliers could give:
LEAST_SCORE_SIZE = 1e-6  # below this, w is as good as 0, as when a linear kernel's rows surround the origin
LEAST_TOLERANCE = 1e-13  # float64 cannot prove much less


class OneClassSvm(Formulation):
    parameters = ("nu",)
    sums_to_zero = False
    has_fixed_mass = True

    def _mass(self, weights: Array) -> float:
        assert self.settings.nu is not None
        return self.settings.nu * float(weights.sum())

    def bounds(self, weights: Array) -> Array:
        return weights

    def pose(self, examples: Examples, gram: Gram, guess: Array | None) -> Problem:
        segments, rows, _, weights = examples
        zeros = np.zeros(rows.size)
        problem = Problem(segments, rows, zeros, zeros, weights, start_from(guess, weights))
        return problem.make_feasible(np.array([self._mass(weights)]))

    def fit(self, examples: Examples, solver: Solver, guess: Array | None, names: Names) -> Fitted:
        """The scores shrink with nu, and only a solution shows their size. So the tolerance follows the solution."""
        problem = self.pose(examples, solver.gram, guess)
        reach = self._mass(examples.weights) * solver.gram.largest_among(examples.rows)
        stopping = self.stopping(self._tolerance(reach / 2, reach))
        solution = solver.solve(problem, stopping, names)
        while True:
            tolerance = self._tolerance(abs(solution.rho[0, 0]), reach)
            if solution.noisy_violation[0] <= tolerance:
                solution.statuses[0] = CONVERGED
            if solution.noisy_violation[0] <= tolerance or solution.statuses[0] != CONVERGED:
                return self.read(examples, solution, tolerance)
            finer = stopping._replace(tol=tolerance / 2)
            if finer.max_iter >= 0:
                finer = finer._replace(max_iter=finer.max_iter - int(solution.steps[0]))
            solution.go_on_with(0, slice(None), solver.solve(replace(problem, start=solution.beta), finer, names))

    def _tolerance(self, rho: float, reach: float) -> float:
        """K beta lies between 0 and `reach`, and the boundary is at `rho`. The narrower side is the scores' size."""
        size = max(min(rho, abs(reach - rho)), LEAST_SCORE_SIZE * reach)
        return min(self.settings.tol, max(self.settings.tol * size, LEAST_TOLERANCE * reach) or np.inf)

    def read(self, examples: Examples, solution: Solution, tolerance: float) -> Fitted:
        # The free vectors lie on the boundary. Taking the lowest of their errors as rho, less rounding, makes them all
        # inliers, where the mean would leave each one's side to chance.
        mean = solution.rho[:, 0]
        rho = np.minimum(mean, solution.lowest_rising[:, 0] - 1e-12 * np.abs(mean))
        return as_solved(examples, solution, tolerance, solution.beta, rho)

    def figures(self, scored: Scored) -> Figures:
        mass = self._mass(scored.bound)
        half_norm = scored.half_norm()
        return Figures(
            room=scored.f,
            wrong_sign=-scored.beta,
            violation=violation(scored.extremes(scored.f, 1)),
            primal=half_norm + scored.b * mass + scored.loss(scored.f),
            dual=-half_norm,
            residual=np.abs(scored.total(scored.beta) - mass),
        )


FORMULATION = OneClassSvm
