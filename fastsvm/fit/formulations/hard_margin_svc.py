"""The hard margin: the nearest points of the two classes' convex hulls, scaled to margin 1."""

from dataclasses import replace

import numpy as np

from fastsvm.arrays import Array
from fastsvm.errors import SettingsError
from fastsvm.fit.examples import Examples, Fitted
from fastsvm.fit.formulations.base import Formulation, Names, as_solved, at_margin_one
from fastsvm.fit.formulations.conditions import Figures, Scored, violation_apart
from fastsvm.fit.preparation import Prepared
from fastsvm.fit.separability import MARGIN_FLOOR, NoMargin
from fastsvm.fit.solving import Solver
from fastsvm.kernels.function import Kernel
from fastsvm.kernels.gram import Gram
from fastsvm.solver.problem import Problem, margin_normalisation
from fastsvm.solver.solution import CONVERGED, NO_MARGIN, Solution, Stopping

# A hard margin is meant as geometry, so one with few support vectors is taken on to about rounding level.
POLISH_TOL = 1e-10
POLISH_SUPPORT = 500
POLISH_STEPS = 300_000


class HardMarginSvc(Formulation):
    parameters = ()
    has_bounds = False
    default_scale = "none"

    def check(self, data: Prepared) -> None:
        if not Kernel.of(self.settings).is_semidefinite:
            raise SettingsError(
                "The hard margin needs a positive semidefinite kernel, which sigmoid, and poly with a negative "
                "coef0, are not. Choose another kernel, or a finite C."
            )

    def pose(self, examples: Examples, gram: Gram, guess: Array | None) -> Problem:
        """Each class's alphas sum to 1, so the bound of 2 that the solver is given is never met."""
        segments, rows, y, _ = examples
        alpha = np.zeros(rows.size) if guess is None else np.maximum(guess * y, 0)
        hulls = 2 * segments.owners + (y < 0)
        firsts = np.unique(hulls, return_index=True)[1]
        alpha[firsts[np.bincount(hulls, alpha) == 0]] = 1.0
        start = alpha * (y / np.bincount(hulls, alpha)[hulls])
        squared_radii = np.array([gram.largest_among(rows[own]) for own in segments])
        normalisation = margin_normalisation(segments.count, 2.0, MARGIN_FLOOR**2 * squared_radii)
        return Problem(segments, rows, np.zeros(rows.size), y - 1, y + 1, start, y < 0, normalisation)

    def fit(self, examples: Examples, solver: Solver, guess: Array | None, names: Names) -> Fitted:
        problem = self.pose(examples, solver.gram, guess)
        solution = solver.solve(problem, self.stopping(self.settings.tol), names)
        if NO_MARGIN in solution.statuses:
            raise NoMargin(int((solution.statuses == NO_MARGIN).argmax()), solution)
        _polish(problem, solution, solver)
        return self.read(examples, solution, self.settings.tol)

    def read(self, examples: Examples, solution: Solution, tolerance: float) -> Fitted:
        margin = np.where(solution.statuses == NO_MARGIN, 1.0, solution.margin)
        rho = (solution.rho[:, 0] + solution.rho[:, 1]) / 2
        fitted = at_margin_one(as_solved(examples, solution, tolerance, solution.beta, rho), margin)
        alpha_sum = 2 / margin
        dual = fitted.dual_objectives + alpha_sum
        closest = (solution.lowest_rising[:, 0] - solution.highest_falling[:, 1]) / 2
        primal = _stretched(solution.quadratic / 2, closest)
        return fitted._replace(dual_objectives=dual, gaps=np.maximum(0.0, primal - dual))

    def figures(self, scored: Scored) -> Figures:
        half_norm = scored.half_norm()
        closest = (scored.smallest(scored.f, scored.y > 0) - scored.largest(scored.f, scored.y < 0)) / 2
        return Figures(
            room=scored.y * scored.f - 1,
            wrong_sign=-scored.y * scored.beta,
            violation=violation_apart(*scored.extremes_by_class()),
            primal=_stretched(half_norm, closest),
            dual=scored.alpha_sum() - half_norm,
            residual=np.abs(scored.total(scored.beta)),
        )


def _stretched(half_norm: Array, closest: Array) -> Array:
    """The primal objective. Only a separating w is feasible: this one, stretched until `closest` is margin 1."""
    return np.divide(half_norm, closest**2, np.full(closest.size, np.inf), where=closest > 0)


def _polish(problem: Problem, solution: Solution, solver: Solver) -> None:
    violations = solution.violations()
    for machine in ((solution.statuses == CONVERGED) & (violations > POLISH_TOL)).nonzero()[0].tolist():
        variables = problem.segments[machine]
        if np.count_nonzero(solution.beta[variables]) > POLISH_SUPPORT:
            continue
        rest = replace(problem.part(machine), start=solution.beta[variables])
        better = solver.refine(rest, Stopping(POLISH_TOL, POLISH_STEPS))
        if better.violations()[0] < violations[machine]:
            better.statuses[0] = CONVERGED
            solution.go_on_with(machine, variables, better)


FORMULATION = HardMarginSvc
