"""Each kind of SVM as a short reduction to the solver's one problem, and back. docs/mathematics.md derives them."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastsvm.kernels.gram import Gram
from fastsvm.matrices import Array
from fastsvm.settings import Settings
from fastsvm.solver.problem import Hulls, Problem, Solution

MARGIN_FLOOR = 1e-5  # of the data's radius: a thinner hard margin could not be proved in float64


class Examples(NamedTuple):
    """The data of one machine."""

    rows: Array  # of the Gram matrix
    target: Array  # -1 or +1, or a value to predict
    weights: Array  # all above 0

    def take(self, index: Array) -> "Examples":
        return Examples(self.rows[index], self.target[index], self.weights[index])


@dataclass
class Machine:
    """One kernel expansion, with the figures of its proof."""

    rows: Array
    coefficients: Array
    intercept: float
    divisor: float  # what the solver's beta was divided by
    status: str
    dual_objective: float
    violation: float
    gap: float
    steps: int
    tube: float  # the epsilon that nu-SVR found


def bounds(settings: Settings, weights: Array) -> Array:
    """The largest alpha of each example, before a division by the margin."""
    uses_c = settings.task == "regress" or (settings.task == "classify" and settings.nu is None)
    return settings.C * weights if uses_c else weights


def pose(settings: Settings, examples: Examples, gram: Gram, guess: Array | None = None) -> Problem:
    """`guess` is each example's coefficient as a signed share of its bound; it need not be feasible."""
    rows, target, weights = examples
    if settings.hard_margin:
        return _hard_margin(examples, gram.largest_among(rows), guess)
    bound = bounds(settings, weights)
    start = None if guess is None else guess * bound
    mass = settings.nu * float(bound.sum()) if settings.nu else 0.0
    if settings.task == "outliers":
        return Problem(rows, 0.0, 0.0, bound).starting_near(start, [mass])
    if settings.task == "classify":
        lower, upper = np.minimum(target * bound, 0), np.maximum(target * bound, 0)
        if settings.nu is None:
            return Problem(rows, -target, lower, upper).starting_near(start, [0.0])
        mass = min(mass, 2 * float(upper.sum()), -2 * float(lower.sum()))  # class weights can leave less than nu asks
        hulls = Hulls(mass)
        return Problem(rows, 0.0, lower, upper, group=target < 0, hulls=hulls).starting_near(
            start, [mass / 2, -mass / 2]
        )
    # Regression has two variables for each example: one that pulls the prediction up, and one that pulls it down.
    sign = np.repeat([1.0, -1.0], rows.size)
    rows, target, bound = np.tile(rows, 2), np.tile(target, 2), sign * np.tile(bound, 2)
    lower, upper, start = np.minimum(bound, 0), np.maximum(bound, 0), None if start is None else np.tile(start, 2)
    if settings.nu is None:
        return Problem(rows, sign * settings.epsilon - target, lower, upper).starting_near(start, [0.0])
    return Problem(rows, -target, lower, upper, group=sign < 0).starting_near(start, [mass / 2, -mass / 2])


def tolerance(settings: Settings) -> float:
    """For the solver. Where nu-SVR's tube closes, its two groups become one, and their violations add up."""
    return settings.tol / 2 if settings.task == "regress" and settings.nu is not None else settings.tol


def _hard_margin(examples: Examples, largest_value: float, guess: Array | None) -> Problem:
    """The nearest points of the two convex hulls. Each class's weights sum to 1, so a bound of 2 is never met."""
    rows, target, _ = examples
    start = np.zeros(rows.size) if guess is None else np.maximum(guess * target, 0)
    for side in (target > 0, target < 0):
        if not start[side].any():
            start[side.argmax()] = 1.0
        start[side] /= start[side].sum()
    hulls = Hulls(2.0, MARGIN_FLOOR**2 * largest_value)
    return Problem(rows, 0.0, target - 1, target + 1, start * target, target < 0, hulls)


def interpret(settings: Settings, examples: Examples, solution: Solution) -> Machine:
    """The machine at margin 1. Its objective is the negative of the one that LIBSVM prints."""
    if solution.status == "no_margin":
        return _majority(examples)
    beta, (level, other), margin = solution.beta, solution.levels, solution.margin
    violation = solution.violation
    if settings.task == "regress":
        up, down = np.split(beta, 2)
        beta = up + down
        if settings.nu is not None and (up * down).any():  # the tube has closed: see `tolerance`
            lows, highs = zip(*solution.extremes, strict=True)
            violation = max(violation, max(highs) - min(lows))
    if settings.task == "outliers":
        # The free vectors lie on the boundary. Taking the lowest of their errors as the level, less rounding, makes
        # them all inliers, where the mean would leave each one's side to chance.
        level = min(level, solution.extremes[0][0] - 1e-12 * abs(level))
    if settings.task == "classify" and settings.nu is not None:
        level, other, margin = _beyond_feasible(settings.nu, examples, level, other, margin)
    has_two_groups = settings.hard_margin or (settings.nu is not None and settings.task != "outliers")
    intercept = -(level + other) / 2 if has_two_groups else -level
    objective, gap = -solution.objective / margin**2, solution.gap / margin**2
    if settings.hard_margin:
        objective += 2 / margin  # the sum of the alphas
        # The primal point is w stretched until the closest examples have margin 1.
        closest = (solution.extremes[0][0] - solution.extremes[1][1]) / 2
        gap = max(0.0, solution.quadratic / (2 * closest**2) - objective) if closest > 0 else math.inf
    support, violation = (beta != 0).nonzero()[0], violation * (solution.margin / margin)
    figures = solution.status, objective + 0.0, violation, gap, solution.steps, max(0.0, (other - level) / 2)
    return Machine(examples.rows[support], beta[support] / margin, intercept / margin + 0.0, margin, *figures)


def _majority(examples: Examples) -> Machine:
    """A nu-SVC whose reduced hulls overlap has w = 0, which no factor brings to margin 1."""
    heavier = 1.0 if (examples.weights * examples.target).sum() >= 0 else -1.0
    return Machine(examples.rows[:0], np.empty(0), heavier, 1.0, "stalled", 0.0, math.inf, math.inf, 0, 0.0)


def _beyond_feasible(
    nu: float, examples: Examples, positive: float, negative: float, margin: float
) -> tuple[float, float, float]:
    """The two levels and the margin of a nu-SVC whose class weights may ask for more than the largest feasible nu.

    The light class is then wholly at its bound, so any wider margin on its side is optimal too. It widens by the
    factor that was asked for in excess, so that heavier weights keep moving the boundary.
    """
    share = float(examples.weights[examples.target > 0].sum() / examples.weights.sum())
    wider = margin * nu / (2 * min(share, 1 - share))
    if wider <= margin:
        return positive, negative, margin
    return (negative + 2 * wider, negative, wider) if share < 0.5 else (positive, positive - 2 * wider, wider)
