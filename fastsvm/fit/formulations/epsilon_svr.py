"""epsilon-SVR: regression that ignores errors within a tube, and pays C for each unit beyond it."""

from typing import ClassVar

import numpy as np

from fastsvm.arrays import Array
from fastsvm.fit.examples import Examples, Fitted
from fastsvm.fit.formulations.base import Formulation, as_solved, between_zero_and, start_from
from fastsvm.fit.formulations.conditions import Extremes, Figures, Scored, violation
from fastsvm.kernels.gram import Gram
from fastsvm.preprocess.moments import bulk_deviation
from fastsvm.segments import Segments
from fastsvm.solver.problem import Problem
from fastsvm.solver.solution import Solution


class EpsilonSvr(Formulation):
    """Each example has two variables: one that pulls the prediction up, and one that pulls it down."""

    parameters: ClassVar[tuple[str, ...]] = ("C", "epsilon")

    def tolerance(self, examples: Examples) -> float:
        """A target whose values lie within about 1 of each other needs a tolerance that is finer in proportion.

        That goes by the bulk of the values, unless the tube is too wide for their differences to count.
        """
        width = 2 * max(bulk_deviation(examples.target, examples.weights), self.epsilon)
        return self.settings.tol * min(1.0, width or 1.0)

    def pose(self, examples: Examples, gram: Gram, guess: Array | None) -> Problem:
        problem = self.two_sided(examples, guess, self.epsilon)
        return problem if guess is None else problem.make_feasible(np.zeros(1))

    def two_sided(self, examples: Examples, guess: Array | None, epsilon: float) -> Problem:
        """The upward variables, and then the downward ones. The start has yet to be made feasible."""
        _, rows, y, weights = examples
        bounds = self.bounds(weights)
        start = start_from(guess, bounds)
        linear = np.concatenate([epsilon - y, -(epsilon + y)])
        lower, upper = between_zero_and(np.concatenate([bounds, -bounds]))
        twice = Segments([2 * rows.size])
        return Problem(twice, np.concatenate([rows, rows]), linear, lower, upper, np.concatenate([start, start]))

    def read(self, examples: Examples, solution: Solution, tolerance: float) -> Fitted:
        up, down = solution.beta.reshape(2, -1)
        return as_solved(examples, solution, tolerance, up + down, solution.rho[:, 0])

    def figures(self, scored: Scored) -> Figures:
        errors = scored.f - scored.y
        half_norm = scored.half_norm()
        return Figures(
            room=self.epsilon - np.where(scored.beta == 0, np.abs(errors), -np.sign(scored.beta) * errors),
            wrong_sign=np.zeros(errors.size),
            violation=violation(*self.extremes_by_side(scored)),
            primal=half_norm + scored.loss(self.epsilon - np.abs(errors)),
            dual=scored.total(scored.y * scored.beta) - half_norm - self.epsilon * scored.alpha_sum(),
            residual=np.abs(scored.total(scored.beta)),
        )

    def extremes_by_side(self, scored: Scored) -> tuple[Extremes, Extremes]:
        errors = scored.f - scored.y
        return scored.extremes(errors + self.epsilon, 1), scored.extremes(errors - self.epsilon, -1)


FORMULATION = EpsilonSvr
