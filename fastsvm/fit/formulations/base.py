"""What a formulation must say, and the way from examples to machines that they all take: pose, solve, read."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, ClassVar, TypeAlias

import numpy as np

from fastsvm.arrays import Array
from fastsvm.fit.examples import Examples, Fitted, Support
from fastsvm.fit.formulations.conditions import Figures, Scored
from fastsvm.kernels.gram import Gram
from fastsvm.settings import Settings
from fastsvm.solver.problem import Problem
from fastsvm.solver.solution import Solution, Stopping

if TYPE_CHECKING:
    from fastsvm.fit.preparation import Prepared
    from fastsvm.fit.solving import Solver

Names: TypeAlias = Callable[[int], str]  # of a batch's machines, in a checkpoint


class Formulation(ABC):
    """A reduction to the solver's one quadratic programme, and back. It works on a batch of machines at a time."""

    parameters: ClassVar[tuple[str, ...]]  # those of C, nu and epsilon that it has
    sums_to_zero: bool = True  # whether beta does, so that moving the origin changes only the intercept
    has_bounds: bool = True  # whether alpha has an upper bound, which equal rows can then share
    has_fixed_mass: ClassVar[bool] = False  # whether the sum of alpha is fixed by the weights of all rows
    default_scale: ClassVar[str | None] = None  # None leaves it to the data

    def __init__(self, settings: Settings, target_spread: float = 1.0) -> None:
        self.settings = settings
        self.target_spread = target_spread

    @property
    def is_penalised(self) -> bool:
        """Whether C alone limits alpha. A solution with no alpha at its bound then holds for every larger C."""
        return "C" in self.parameters and not self.has_fixed_mass

    @property
    def epsilon(self) -> float:
        """Over the scaled target; 0 where there is no tube."""
        return (self.settings.epsilon or 0.0) / self.target_spread

    def check(self, data: "Prepared") -> None:  # noqa: B027
        """Refuse data or a kernel that this formulation cannot be fitted with."""

    def bounds(self, weights: Array) -> Array:
        """The largest alpha of each example, before any division by the margin."""
        return self.settings.C * weights

    @abstractmethod
    def pose(self, examples: Examples, gram: Gram, guess: Array | None) -> Problem:
        """`guess` is each example's coefficient as a signed share of its bound; it need not be feasible."""

    @abstractmethod
    def read(self, examples: Examples, solution: Solution, tolerance: float) -> Fitted:
        """The machines that a solution stands for."""

    @abstractmethod
    def figures(self, scored: Scored) -> Figures:
        """The KKT conditions and both objectives, from a saved model's scores. It must not use `pose` or `read`."""

    def tolerance(self, examples: Examples) -> float:
        """The largest KKT violation to accept. `tol` is meant for scores of size 1 or more."""
        return self.settings.tol

    def fit(self, examples: Examples, solver: "Solver", guess: Array | None, names: Names) -> Fitted:
        tolerance = self.tolerance(examples)
        solution = solver.solve(self.pose(examples, solver.gram, guess), self.stopping(tolerance), names)
        return self.read(examples, solution, tolerance)

    def stopping(self, tolerance: float) -> Stopping:
        return Stopping(tolerance, self.settings.max_iter, self.settings.shrinking)

    def found_settings(self, fitted: Fitted) -> Settings:
        """The model's settings, with any value that the fit has found."""
        return self.settings


def as_solved(examples: Examples, solution: Solution, tolerance: float, beta: Array, rho: Array) -> Fitted:
    """Machines with the score K beta - rho, and the solver's own figures."""
    count = rho.size
    return Fitted(
        support=Support.of(examples, beta),
        intercepts=0.0 - rho,
        divisors=np.ones(count),
        statuses=solution.statuses,
        dual_objectives=0.0 - solution.objective,
        violations=solution.violation,
        violation_bounds=solution.noisy_violation,
        tolerances=np.full(count, tolerance),
        gaps=solution.gap,
        steps=solution.steps,
        epsilons=np.zeros(count),
        sigmoids=np.zeros((count, 2)),
        primal_w=solution.primal_w,
    )


def at_margin_one(fitted: Fitted, margin: Array) -> Fitted:
    """For machines whose margins lie at the scores -margin and +margin."""
    support = fitted.support
    return fitted._replace(
        support=support._replace(coefficients=support.coefficients / margin[support.owners]),
        intercepts=fitted.intercepts / margin,
        divisors=margin,
        dual_objectives=fitted.dual_objectives / margin**2,
        violations=fitted.violations / margin,
        violation_bounds=fitted.violation_bounds / margin,
        gaps=fitted.gaps / margin**2,
    )


def start_from(guess: Array | None, bounds: Array) -> Array:
    return np.zeros(bounds.size) if guess is None else guess * bounds


def between_zero_and(ends: Array) -> tuple[Array, Array]:
    """The lower and upper bounds of variables that lie between 0 and these signed ends."""
    return np.minimum(ends, 0.0), np.maximum(ends, 0.0)
