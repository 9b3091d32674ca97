"""Newton's method in w, on the augmented Lagrangian of the primal problem.

Each variable has the error z . w + linear, and from it a multiplier:

    beta(w) = clip(centre - sigma * rate * error, lower, upper)

The Lagrangian is convex and piecewise quadratic in w, with the gradient penalty * w - Z' beta(w). Its Hessian comes
from the free variables alone: those whose error lies in a band of width 1 / sigma.

For a squared loss, the centre is 0, sigma is 1 and the rate is 1 / ridge, and the minimum is the optimum. For the
hinge, the rate is the distance between the bounds, and the minimum's beta becomes the next centre until it stays put.

The values before clipping are called pulls. They are updated by each step and never recomputed from w.
So beta keeps its precision even where one rounding in w would move every error.
"""

import math
from copy import copy

import numpy as np

from fastsvm.arrays import Array
from fastsvm.kernels.features import Features
from fastsvm.runtime.threads import Threads
from fastsvm.solver.linear.effort import Effort
from fastsvm.solver.linear.hessian import Hessian, dot
from fastsvm.solver.linear.multipliers import FREE, Multipliers
from fastsvm.solver.linear.problem import LinearProblem

MOST_STEPS = 200  # in one minimisation
MOST_TRIALS = 60  # in one line search
FLAT_SLOPE = 0.03  # a line search ends at this share of its first slope
RESTRICTING_FROM = 3000  # variables
MOST_NEAR = 0.4  # of the variables, for a restricted problem to be worth making
FIRST_NEAR = 0.1  # of the variables are taken to be near at first. From 0.06 to 0.25, times differ by under 10%
LEAST_WIDTHS = 2.0  # those must reach this many times the width of the band beyond it
SAMPLE_SIZE = 1000  # variables, from which distances are estimated
REACH = 2.0  # a variable is near the band within this many times the last step's mean change in an error


class Lagrangian:
    """Starts at `w`, whose last entry is the weight of the constant column `bias`. No `centre` means zeros."""

    def __init__(
        self,
        features: Features,
        problem: LinearProblem,
        bias: float,
        w: Array,
        centre: Array | None,
        sigma: float,
        effort: Effort,
        threads: Threads,
    ) -> None:
        self.features = features
        self.w = w.copy()
        self.centre = np.zeros(problem.samples.size) if centre is None else centre.copy()
        self.sigma = sigma
        self.effort = effort
        self.threads = threads
        self.penalty = np.ones(w.size)
        self.penalty[-1] = 0.0 if problem.sums_to_zero else 1.0
        rates = problem.upper - problem.lower if problem.ridge is None else 1 / problem.ridge
        # centre - sigma * rate * error, in place, since each array may take hundreds of megabytes
        pulls = features.project(w) if w.any() else np.zeros(rates.size)
        pulls += problem.linear
        pulls *= rates
        pulls *= -sigma
        if centre is not None:
            pulls += centre
        self.multipliers = Multipliers(pulls, problem.lower, problem.upper, rates)
        self.hessian = Hessian(features, rates, bias)
        self.recombine()

    @property
    def size(self) -> int:
        return self.states.size

    @property
    def free_count(self) -> int:
        return int(np.count_nonzero(self.states == FREE))

    def gradient(self) -> Array:
        return self.penalty * self.w - self.combined

    def recombine(self) -> None:
        """Compute afresh what the steps only update."""
        self.states = self.multipliers.states()
        self.combined = self.features.combine(self.multipliers.beta())

    def distance_moved(self) -> float:
        """From the centre to beta, as an error. No variable's error violates its KKT condition by more."""
        moves = self.multipliers.beta()
        moves -= self.centre
        moves /= self.multipliers.rates
        return _largest(moves) / self.sigma

    def narrow(self, factor: float, recentre: bool) -> None:
        """Multiply sigma by `factor`. With `recentre`, the present beta becomes the centre."""
        beta_changes = self.multipliers.stretch(self.centre, factor, recentre, self.threads)
        self.sigma *= factor
        self.states = self.multipliers.states()
        self.combined = self.combined + self.features.combine(beta_changes)

    def minimise(self, accuracy: float) -> None:
        """Until a Newton step changes no error by more than `accuracy`, or frees or binds no variable.

        Most variables rest on a bound, far from the band. So the minimum is first sought over those near the band,
        with the others' beta held, and the way there is a direction for them all. If that frees another variable, a
        Newton step over all of them shows which more are near.
        """
        is_near = self._nearest()
        for _ in range(MOST_STEPS):
            if self.effort.is_spent:
                return
            if is_near.any():
                is_near |= (self.states == FREE) | self.hessian.counted
                if np.count_nonzero(is_near) > MOST_NEAR * self.size:
                    is_near[:] = False
                elif self._minimise_among(is_near, accuracy) or self.effort.is_spent:
                    return
            before = self.states
            newton_step = self.hessian.solve(
                before == FREE, self.sigma, self.penalty, -self.gradient(), self._must_stop
            )
            largest_change, length = self._advance(newton_step, is_near)
            if largest_change <= accuracy or not length or np.array_equal(before, self.states):
                return

    def _nearest(self) -> Array:
        """A mask of the variables that are nearest to the band; of none, where too many lie close to it."""
        is_near = np.zeros(self.size, np.bool_)
        if self.size < RESTRICTING_FROM:
            return is_near
        distances = np.sort(self.multipliers.take(self._sample).distances())
        widths = distances[int(FIRST_NEAR * distances.size)]
        if widths > LEAST_WIDTHS:
            no_changes = np.zeros(self.size)
            self.multipliers.mark_near(no_changes, self.sigma, widths / self.sigma, is_near, self.threads)
        return is_near

    @property
    def _sample(self) -> slice:
        return slice(None, None, self.size // SAMPLE_SIZE)

    def _must_stop(self) -> bool:
        self.threads.check()
        return self.effort.is_out_of_time

    def _minimise_among(self, is_near: Array, accuracy: float) -> bool:
        """Returns whether the minimum over these variables has proved to be the minimum over all."""
        near = is_near.nonzero()[0]
        part = copy(self)  # it shares `w` and `combined`, which are never changed in place
        part.multipliers = self.multipliers.take(near)
        part.states = self.states[near]
        part.hessian = self.hessian.take(near)
        part.features = part.hessian.features
        part.minimise(accuracy)
        self.hessian.adopt(part.hessian, near)
        expected = self.states.copy()
        expected[near] = part.states
        _, length = self._advance(part.w - self.w, is_near)
        return length == 1 and np.array_equal(expected, self.states)

    def _advance(self, step: Array, is_near: Array) -> tuple[float, float]:
        """Go to the lowest point along `step`, and mark in `is_near` those that another such step could free.

        Returns the largest change that the whole step makes in an error, and the share of the step that was taken.
        """
        self.threads.check()
        self.effort.add(self.size)
        changes = self.features.project(step)
        largest_change = _largest(changes)
        length = self._search(step, changes)
        if self.size >= RESTRICTING_FROM:
            typical_change = float(np.abs(changes[self._sample]).mean())
            self.multipliers.mark_near(changes, self.sigma, REACH * typical_change, is_near, self.threads)
        if length:
            beta_changes = self.multipliers.move(changes, length * self.sigma, self.threads)
            self.combined = self.combined + self.features.combine(beta_changes)
            self.w = self.w + length * step
            self.states = self.multipliers.states()
        return largest_change, length

    def _search(self, step: Array, changes: Array) -> float:
        """The line search: the length at which the slope along `step` is about 0, or 0 if there is none.

        It uses Newton's method within a bracket. `changes` is what the whole step adds to each error.
        """
        first_slope = dot(self.gradient(), step)
        own_curvature = dot(self.penalty * step, step)
        if not first_slope < 0:
            return 0.0
        low = 0.0
        high = math.inf
        length = 1.0
        for _ in range(MOST_TRIALS):
            fall, curvature = self.multipliers.along(changes, length * self.sigma, self.threads)
            slope = first_slope + length * own_curvature + fall
            if abs(slope) <= -FLAT_SLOPE * first_slope:
                return length
            if slope < 0:
                low = length
            else:
                high = length
            curvature = own_curvature + self.sigma * curvature
            guess = length - slope / curvature if curvature > 0 else math.inf
            if high == math.inf:
                length = min(guess, 4 * length)
            elif low < guess < high:
                length = guess
            else:
                length = (low + high) / 2 if low else high / 4
        return low if high < math.inf else 0.0


def _largest(values: Array) -> float:
    return float(max(values.max(), -values.min()))
