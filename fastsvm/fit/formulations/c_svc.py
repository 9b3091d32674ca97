"""C-SVC: the soft margin, where a margin error costs C times the row's weight."""

import numpy as np

from fastsvm.arrays import Array
from fastsvm.fit.examples import Examples, Fitted
from fastsvm.fit.formulations.base import Formulation, as_solved, between_zero_and, start_from
from fastsvm.fit.formulations.conditions import Figures, Scored, violation
from fastsvm.kernels.gram import Gram
from fastsvm.solver.problem import Problem
from fastsvm.solver.solution import Solution


class CSvc(Formulation):
    parameters = ("C",)

    def pose(self, examples: Examples, gram: Gram, guess: Array | None) -> Problem:
        segments, rows, y, weights = examples
        bounds = self.bounds(weights)
        lower, upper = between_zero_and(y * bounds)
        problem = Problem(segments, rows, -y, lower, upper, start_from(guess, bounds))
        return problem if guess is None else problem.make_feasible(np.zeros(segments.count))

    def read(self, examples: Examples, solution: Solution, tolerance: float) -> Fitted:
        return as_solved(examples, solution, tolerance, solution.beta, solution.rho[:, 0])

    def figures(self, scored: Scored) -> Figures:
        room = scored.y * scored.f - 1
        half_norm = scored.half_norm()
        return Figures(
            room=room,
            wrong_sign=-scored.y * scored.beta,
            violation=violation(*scored.extremes_by_class()),
            primal=half_norm + scored.loss(room),
            dual=scored.alpha_sum() - half_norm,
            residual=np.abs(scored.total(scored.beta)),
        )


FORMULATION = CSvc
