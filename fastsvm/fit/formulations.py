"""Each kind of SVM as a short reduction to the solver's one problem, and back. docs/mathematics.md derives them.

A classifier's small machines come in batches, so every figure here is an array with an entry for each machine.
"""

from typing import NamedTuple

import numpy as np

from fastsvm.arrays import Array
from fastsvm.kernels.gram import Gram
from fastsvm.segments import Segments
from fastsvm.settings import Settings
from fastsvm.solver.problem import Problem, margin_normalisation
from fastsvm.solver.solution import NO_MARGIN, STALLED, Solution

MARGIN_FLOOR = 1e-5  # of the data's radius: a thinner hard margin could not be proved in float64


class Examples(NamedTuple):
    """The data of a batch of machines."""

    segments: Segments
    rows: Array  # of the Gram matrix, rising within each run
    target: Array  # -1 or +1, or a value to predict
    weights: Array  # all above 0

    def find(self, owners: Array, rows: Array) -> Array:
        """Where these rows of these machines stand."""
        return ((self.segments.owners << 40) + self.rows).searchsorted((owners << 40) + rows)

    def take(self, index: Array | slice) -> "Examples":
        """Some examples of one machine."""
        rows = self.rows[index]
        return Examples(Segments([rows.size]), rows, self.target[index], self.weights[index])


class Support(NamedTuple):
    """The support vectors of a batch."""

    owners: Array  # each one's machine
    rows: Array
    coefficients: Array


class Fitted(NamedTuple):
    """The kernel expansions of a batch, with the figures of their proofs."""

    support: Support
    intercepts: Array
    divisors: Array  # what the solver's beta was divided by
    statuses: Array
    dual_objectives: Array
    violations: Array
    gaps: Array
    steps: Array
    tubes: Array  # the epsilon that nu-SVR found
    sigmoids: Array  # slope and offset, once calibrated

    def by_example(self, examples: Examples) -> Array:
        """The solver's beta for each example."""
        beta, (owners, rows, coefficients) = np.zeros(examples.rows.size), self.support
        beta[examples.find(owners, rows)] = coefficients * self.divisors[owners]
        return beta


def bounds(settings: Settings, weights: Array) -> Array:
    """The largest alpha of each example, before a division by the margin."""
    uses_c = settings.task == "regress" or (settings.task == "classify" and settings.nu is None)
    return settings.C * weights if uses_c else weights


def pose(settings: Settings, examples: Examples, gram: Gram, guess: Array | None = None) -> Problem:
    """`guess` is each example's coefficient as a signed share of its bound; it need not be feasible."""
    runs, rows, target, weights = examples
    if settings.hard_margin:
        return _hard_margin(examples, gram, guess)
    bound, zeros = bounds(settings, weights), np.zeros(rows.size)
    start = zeros.copy() if guess is None else guess * bound
    mass = settings.nu * runs.totals(bound) if settings.nu else zeros[: runs.count]
    if settings.task == "outliers":
        return Problem(runs, rows, zeros, zeros, bound, start).make_feasible(mass)
    if settings.task == "classify":
        linear, bound = -target, target * bound
    else:  # two variables for each example: one that pulls the prediction up, and one that pulls it down
        epsilon = 0.0 if settings.nu else settings.epsilon
        halves = (rows, rows), (epsilon - target, -(epsilon + target)), (bound, -bound), (start, start)
        runs, (rows, linear, bound, start) = Segments([2 * rows.size]), map(np.concatenate, halves)
    lower, upper = np.minimum(bound, 0.0), np.maximum(bound, 0.0)
    if settings.nu is None:
        problem = Problem(runs, rows, linear, lower, upper, start)
        return problem if guess is None else problem.make_feasible(mass)
    hulls = None
    if settings.task == "classify":
        # Class weights can leave less than nu asks.
        mass = np.minimum(mass, 2 * np.minimum(runs.totals(upper), -runs.totals(lower)))
        linear, hulls = zeros, margin_normalisation(runs.count, mass, 0.0)
    return Problem(runs, rows, linear, lower, upper, start, bound < 0, hulls).make_feasible(mass / 2, mass / -2)


def tolerance(settings: Settings) -> float:
    """For the solver. Where nu-SVR's tube closes, its two groups become one, and their violations add up."""
    return settings.tol / 2 if settings.task == "regress" and settings.nu is not None else settings.tol


def _hard_margin(examples: Examples, gram: Gram, guess: Array | None) -> Problem:
    """The nearest points of the two convex hulls. Each class's weights sum to 1, so a bound of 2 is never met."""
    runs, rows, target, _ = examples
    start = np.zeros(rows.size) if guess is None else np.maximum(guess * target, 0)
    sides = 2 * runs.owners + (target < 0)
    firsts = np.unique(sides, return_index=True)[1]
    start[firsts[np.bincount(sides, start) == 0]] = 1.0
    start *= target / np.bincount(sides, start)[sides]
    hulls = margin_normalisation(
        runs.count, 2.0, MARGIN_FLOOR**2 * np.array([gram.largest_among(rows[run]) for run in runs])
    )
    return Problem(runs, rows, np.zeros(rows.size), target - 1, target + 1, start, target < 0, hulls)


def interpret(settings: Settings, examples: Examples, solution: Solution) -> Fitted:
    """The machines at margin 1. An objective is the negative of the one that LIBSVM prints."""
    beta, statuses, steps = solution.beta, solution.statuses, solution.steps
    level, other = solution.rho.T
    margin, violation = solution.margin, solution.violation
    objective, gap, tube = 0.0 - solution.objective, solution.gap, np.zeros(level.size)
    if settings.task == "regress":
        up, down = beta.reshape(2, -1)
        beta = up + down
        if settings.nu is not None:
            level, tube = (level + other) / 2, np.maximum(0.0, (other - level) / 2)
            if (up * down).any():  # the tube has closed: see `tolerance`
                violation = np.maximum(
                    violation, solution.highest_falling.max(axis=1) - solution.lowest_rising.min(axis=1)
                )
    elif settings.task == "outliers":
        # The free vectors lie on the boundary. Taking the lowest of their errors as the level, less rounding, makes
        # them all inliers, where the mean would leave each one's side to chance.
        level = np.minimum(level, solution.lowest_rising[:, 0] - 1e-12 * np.abs(level))
    elif settings.hard_margin or settings.nu is not None:
        margin = np.where(statuses == NO_MARGIN, 1.0, margin)
        if settings.nu is not None:
            level, other, margin = _beyond_feasible(settings.nu, examples, level, other, margin)
        beta, level, violation = (
            beta / margin[examples.segments.owners],
            (level + other) / 2 / margin,
            violation / margin,
        )
        objective, gap = objective / margin**2, gap / margin**2
    if settings.hard_margin:
        objective += 2 / margin  # the sum of the alphas
        gap = _hard_margin_gap(solution, objective)
    places = beta.nonzero()[0]
    support = Support(examples.segments.owners[places], examples.rows[places], beta[places])
    fitted = Fitted(
        support, 0.0 - level, margin, statuses, objective, violation, gap, steps, tube, np.zeros((level.size, 2))
    )
    return _by_majority(examples, fitted) if settings.nu and NO_MARGIN in statuses else fitted


def _hard_margin_gap(solution: Solution, objective: Array) -> Array:
    """The primal point is w stretched until the closest examples have margin 1."""
    closest = (solution.lowest_rising[:, 0] - solution.highest_falling[:, 1]) / 2
    primal = np.divide(solution.quadratic, 2 * closest**2, np.full(closest.size, np.inf), where=closest > 0)
    return np.maximum(0.0, primal - objective)


def _by_majority(examples: Examples, fitted: Fitted) -> Fitted:
    """A nu-SVC whose reduced hulls overlap has w = 0, which no factor brings to margin 1. Its heavier class wins."""
    lost = fitted.statuses == NO_MARGIN
    heavier = np.where(examples.segments.totals(examples.weights * examples.target) >= 0, 1.0, -1.0)
    return fitted._replace(
        support=Support._make(array[~lost[fitted.support.owners]] for array in fitted.support),
        intercepts=np.where(lost, heavier, fitted.intercepts),
        divisors=np.where(lost, 1.0, fitted.divisors),
        statuses=np.where(lost, STALLED, fitted.statuses),
        dual_objectives=np.where(lost, 0.0, fitted.dual_objectives),
        violations=np.where(lost, np.inf, fitted.violations),
        gaps=np.where(lost, np.inf, fitted.gaps),
    )


def _beyond_feasible(
    nu: float, examples: Examples, positive: Array, negative: Array, margin: Array
) -> tuple[Array, Array, Array]:
    """The two levels and the margin of a nu-SVC whose class weights may ask for more than the largest feasible nu.

    The light class is then wholly at its bound, so any wider margin on its side is optimal too. It widens by the
    factor that was asked for in excess, so that heavier weights keep moving the boundary.
    """
    runs, _, target, weights = examples
    later, earlier = runs.totals(weights * (target > 0)), runs.totals(weights * (target < 0))
    wider = margin * nu * (later + earlier) / (2 * np.minimum(later, earlier))
    widens = wider > margin
    if not widens.any():
        return positive, negative, margin
    new_positive = np.where(widens & (later < earlier), negative + 2 * wider, positive)
    return (
        new_positive,
        np.where(widens & (later >= earlier), positive - 2 * wider, negative),
        np.maximum(wider, margin),
    )
