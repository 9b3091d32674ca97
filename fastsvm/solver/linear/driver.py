"""The driver that solves in w: when it is the faster one, where it starts, and when it stops.

It ends as the other drivers do, with a feasible beta and the float64 verdict on it. That beta's w is Z' beta, which
magnifies each error in beta by the size of the rows. So where a fit ends unconverged, the Newton steps' own w
is usually a far better model, and the solution carries the better of the two.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastsvm.arrays import Array
from fastsvm.kernels.features import Features, HasFeatures, LocalFeatures
from fastsvm.kernels.gram import Gram
from fastsvm.runtime.threads import Threads
from fastsvm.solver.kkt import KktStats
from fastsvm.solver.linear.coordinates import Watcher, descend
from fastsvm.solver.linear.effort import Effort
from fastsvm.solver.linear.hessian import MOST_FACTORED, dot
from fastsvm.solver.linear.lagrangian import Lagrangian
from fastsvm.solver.linear.problem import LinearProblem
from fastsvm.solver.linear.proof import prove
from fastsvm.solver.problem import NO_NORMALISATION, Problem
from fastsvm.solver.solution import CONVERGED, MAX_ITER, STALLED, TIME_LIMIT, UNFINISHED, Solution, Stopping, judge

# Coordinate descent goes first where columns^3 is over this many times the stored values. It has not been tuned.
FACTORING_PER_ENTRY = 1000

SAMPLE_STEP = 8  # a start is found on one variable in this many
LEAST_SAMPLE = 500
SAMPLE_PER_COLUMN = 3
FREE_PER_COLUMN = 20  # a sample's band is narrowed until it holds no more variables than this
NARROWING = 8.0  # of the band, from one minimisation to the next
MOST_NARROWINGS = 25
ACCURACY = 0.1  # of a minimisation, as a share of the last distance moved
TINY = 10_000  # values; so small a problem is taken on to TINY_GOAL, which costs about a millisecond
TINY_GOAL = 1e-10
LAST_MOVE = 0.4  # of the goal: the band stops narrowing once beta moves no further than this
POLISHED = 0.05  # of the goal: what the gradient may still do to an error at the proof
PROGRESS = 0.7  # another attempt is worth making only if the last one cut its measure to this share
WARM_GAP = 0.02  # a start is worth going on from if its duality gap is within this share of its objective


def can_solve(gram: Gram, problem: Problem) -> bool:
    """Whether this is C-SVC or epsilon-SVR, with a linear kernel whose Newton system can be factored."""
    is_narrow = isinstance(gram, HasFeatures) and gram.rank < MOST_FACTORED
    return is_narrow and problem.group is None and bool(problem.linear.any())


def solve(
    gram: Gram, problem: Problem, stopping: Stopping, threads: Threads, watch: Watcher, is_late: Callable[[], bool]
) -> Solution:
    """For a problem of one segment and one group, whose beta sums to 0 if its sum is fixed."""
    return _Driver(gram, problem, stopping, threads, watch, is_late).solve()


class _Proved(NamedTuple):
    beta: Array
    stats: KktStats
    w: Array


def _better_of(first: _Proved, second: _Proved) -> _Proved:
    return min(first, second, key=lambda proved: proved.stats.noisy_violation)


class _Driver:
    def __init__(
        self,
        gram: Gram,
        problem: Problem,
        stopping: Stopping,
        threads: Threads,
        watch: Watcher,
        is_late: Callable[[], bool],
    ) -> None:
        assert isinstance(gram, HasFeatures)
        self.problem = problem = LinearProblem.of(problem)
        self.stopping = stopping
        self.threads = threads
        self.watch = watch
        radius = math.sqrt(gram.largest_among(problem.samples)) or 1.0
        self.bias = radius if problem.intercept_scaling is None else float(problem.intercept_scaling)
        self.radius = math.hypot(radius, self.bias)
        self.features = gram.features(problem.samples, self.bias, threads)
        self.effort = Effort(problem.samples.size, stopping.step_limit, is_late)
        self.goal = float(stopping.tol)
        self.is_tiny = stopping.proof and problem.samples.size * self.features.width <= TINY

    def solve(self) -> Solution:
        start = self._first_beta()
        proved = self._prove(start) if start.any() or self.effort.is_spent else None
        if proved is not None and self._status(proved, UNFINISHED) != UNFINISHED:
            return self._solution(proved)
        lagrangian = self._lagrangian_from(proved)
        best = None
        while True:
            self._converge(lagrangian)
            proved = self._prove(self._feasible_beta(lagrangian))
            status = self._status(proved, UNFINISHED)
            if status == CONVERGED and self.is_tiny:
                return self._solution(self._further(lagrangian, proved))
            if status != UNFINISHED:
                return self._solution(proved, lagrangian.w)
            if best is not None and not proved.stats.violation < PROGRESS * best.stats.violation:
                return self._solution(_better_of(best, proved), lagrangian.w)
            best = proved
            self.goal /= 10
            lagrangian.recombine()

    def _further(self, lagrangian: Lagrangian, proved: _Proved) -> _Proved:
        """A few more steps usually settle which variables are free, and then give the optimum but for rounding."""
        self.goal = min(self.goal, TINY_GOAL)
        self._converge(lagrangian)
        return _better_of(proved, self._prove(self._feasible_beta(lagrangian)))

    def _first_beta(self) -> Array:
        """With many columns, coordinate descent usually finishes before a Newton system could be factored."""
        features = self.features
        problem = self.problem
        stored_values = problem.samples.size * features.entries
        is_wide = features.width > MOST_FACTORED or features.width**3 > FACTORING_PER_ENTRY * stored_values
        is_svc_or_svr = problem.sums_to_zero and problem.is_hinge
        if self.is_tiny or not is_wide or is_svc_or_svr or not isinstance(features, LocalFeatures):
            return problem.start
        return descend(features, problem, self.goal / 2, self.effort, self._observe)

    def _lagrangian_from(self, start: _Proved | None) -> Lagrangian:
        problem = self.problem
        if start is None or start.stats.gap > WARM_GAP * abs(start.stats.objective):
            return self._cold_lagrangian(self.features, problem)
        w = self._w_with_intercept(start)
        if not problem.is_hinge:
            return self._lagrangian(self.features, problem, w, None, 1.0)
        return self._lagrangian(self.features, problem, w, start.beta, 1 / max(start.stats.violation, self.goal))

    def _cold_lagrangian(self, features: Features, problem: LinearProblem) -> Lagrangian:
        """At the rough solution of a sample, which is found from a sample of that, and so on."""
        count = problem.samples.size // SAMPLE_STEP
        if count < max(LEAST_SAMPLE, SAMPLE_PER_COLUMN * features.width):
            typical_error = math.sqrt(dot(problem.linear, problem.linear) / problem.linear.size) or 1.0
            sigma = 0.5 / typical_error if problem.is_hinge else 1.0
            return self._lagrangian(features, problem, np.zeros(features.width), None, sigma)
        chosen = SAMPLE_STEP * np.arange(count) + np.random.default_rng(0).integers(SAMPLE_STEP, size=count)
        sample = self._cold_lagrangian(features.take(chosen), problem.take(chosen).weighted(SAMPLE_STEP))
        sample.minimise(ACCURACY / sample.sigma)
        while problem.is_hinge and sample.free_count > FREE_PER_COLUMN * features.width:
            if NARROWING * sample.sigma * self.goal > 1:
                break
            sample.narrow(NARROWING / 2, recentre=False)
            sample.minimise(ACCURACY / sample.sigma)
        return self._lagrangian(features, problem, sample.w, None, sample.sigma)

    def _lagrangian(
        self, features: Features, problem: LinearProblem, w: Array, centre: Array | None, sigma: float
    ) -> Lagrangian:
        return Lagrangian(features, problem, self.bias, w, centre, sigma, self.effort, self.threads)

    def _converge(self, lagrangian: Lagrangian) -> None:
        """Until beta should pass the proof. A squared loss has no band to narrow, and needs one minimisation."""
        if self.problem.is_hinge:
            self._narrow_band(lagrangian)
        self._polish(lagrangian)

    def _narrow_band(self, lagrangian: Lagrangian) -> None:
        """Minimise, recentre and narrow in turn. The watcher sees only minima: elsewhere, beta is a poor model."""
        moved = 1 / lagrangian.sigma
        for _ in range(MOST_NARROWINGS):
            lagrangian.minimise(ACCURACY * moved / NARROWING)
            moved = lagrangian.distance_moved()
            if moved <= LAST_MOVE * self.goal or self.effort.is_spent:
                return
            self._observe(moved, lambda: self._feasible_beta(lagrangian))
            lagrangian.narrow(NARROWING, recentre=True)

    def _polish(self, lagrangian: Lagrangian) -> None:
        """The proof's w is Z' beta, which differs from the Lagrangian's by the gradient. Make that negligible."""
        last_effect = math.inf
        while not self.effort.is_spent:
            gradient = lagrangian.gradient()
            effect = self.radius * math.sqrt(dot(gradient, gradient))  # on any error
            if effect <= POLISHED * self.goal or not effect < PROGRESS * last_effect:
                return
            last_effect = effect
            lagrangian.minimise(1e-9 * self.goal)

    def _observe(self, violation: float, beta: Callable[[], Array]) -> None:
        self.threads.check()
        self.watch(violation, beta)

    def _feasible_beta(self, lagrangian: Lagrangian) -> Array:
        return self.problem.balanced(lagrangian.multipliers.beta())

    def _prove(self, beta: Array) -> _Proved:
        return _Proved(beta, *prove(self.features, self.problem, beta))

    def _status(self, proved: _Proved, otherwise: int) -> int:
        if self.effort.is_out_of_time:
            otherwise = TIME_LIMIT
        elif self.effort.is_spent:
            otherwise = MAX_ITER
        stopping = self.stopping
        return judge(proved.stats.records, NO_NORMALISATION, 0, float(stopping.tol), stopping.proof, otherwise)[0]

    def _w_with_intercept(self, proved: _Proved) -> Array:
        """The proof finds a free intercept as rho. Here it becomes the weight of the constant column."""
        w = proved.w.copy()
        if self.problem.sums_to_zero:
            w[-1] = -proved.stats.rho[0] / self.bias
        return w

    def _primal_objective(self, w: Array) -> float:
        penalised = w[:-1] if self.problem.sums_to_zero else w
        return dot(penalised, penalised) / 2 + self.problem.loss(self.features.project(w) + self.problem.linear)

    def _solution(self, proved: _Proved, newton_w: Array | None = None) -> Solution:
        status = self._status(proved, STALLED)
        stats = proved.stats.records
        primal_w = np.full(1, None)
        if status != CONVERGED:
            candidates = [self._w_with_intercept(proved)] + ([] if newton_w is None else [newton_w])
            objectives = [self._primal_objective(w) for w in candidates]
            primal_w[0] = w = candidates[int(np.argmin(objectives))]
            stats["rho"] = -self.bias * w[-1]
            stats["gap"] = max(0.0, min(objectives) + proved.stats.objective)
        return Solution(
            beta=proved.beta,
            statuses=np.array([status]),
            steps=np.array([min(math.ceil(self.effort.steps), self.effort.limit)]),
            margin=np.ones(1),
            stats=stats,
            primal_w=primal_w,
        )
