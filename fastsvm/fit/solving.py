"""Running the solver's drivers under a job's clock, progress and checkpoint.

A driver takes a Problem and a Stopping, and gives a Solution. It may leave a segment UNFINISHED at a feasible beta, and
the next driver goes on from there. Plain SMO comes first, and the round loop finishes every segment. With the linear
kernel, the solver in w does that where it is the faster, and it alone takes a LinearProblem.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from fastsvm.arrays import Array
from fastsvm.fit.job import Job
from fastsvm.kernels.gram import Gram
from fastsvm.runtime.threads import Threads
from fastsvm.solver import plain, rounds
from fastsvm.solver.backend import Backend
from fastsvm.solver.choice import choose_backend
from fastsvm.solver.costs import IN_W_FROM, IN_W_PER_SQUARED_COLUMN, SMO_FIRST_STEPS, SMO_FIRST_UP_TO
from fastsvm.solver.linear import driver as linear
from fastsvm.solver.linear.problem import LinearProblem
from fastsvm.solver.problem import Problem
from fastsvm.solver.solution import CONVERGED, MAX_ITER, STALLED, TIME_LIMIT, UNFINISHED, Observer, Solution, Stopping

LATE_STEPS = 100  # a machine that starts after the deadline still gets these, so that it predicts something


@dataclass(frozen=True)
class Solver:
    """Solves problems over one Gram matrix."""

    gram: Gram
    job: Job
    threads: Threads
    is_gram_shared: bool = False  # whether it can serve several segments at once, as a cache cannot

    def solve(self, problem: Problem, stopping: Stopping, names: Callable[[int], str] | None = None) -> Solution:
        """Every segment. With `names`, which gives each segment's name in the checkpoint, they are also saved."""
        saved_as = self._resume(problem, names)
        is_cut_short = self.job.is_late and stopping.step_limit >= LATE_STEPS
        if is_cut_short:
            stopping = stopping._replace(max_iter=LATE_STEPS)
        self.threads.check()
        if isinstance(problem, LinearProblem):
            solution = Solution.unfinished(problem.start.copy(), problem.segments.count)
        else:
            solution = plain.solve(self.gram, problem, stopping, self.threads)
        self._record_batch(problem, solution, saved_as)
        self._finish_segments(problem, stopping, solution, saved_as)
        if is_cut_short:
            solution.statuses[solution.statuses == MAX_ITER] = TIME_LIMIT
        return solution

    def refine(self, problem: Problem, stopping: Stopping) -> Solution:
        """Further work on one segment, which is not worth reporting or saving."""
        backend = choose_backend(self.gram, problem, self.threads)
        stopping = stopping._replace(observer=lambda *_: self.job.is_late)
        return rounds.solve(backend, problem, stopping, self.threads)

    def _resume(self, problem: Problem, names: Callable[[int], str] | None) -> dict[int, str]:
        """Start from the checkpoint's betas. Returns the name of each segment that is to be saved."""
        if not self.job.checkpoint or not names:
            return {}
        saved_as = {segment: names(segment) for segment in range(problem.segments.count)}
        for segment, name in saved_as.items():
            self.job.checkpoint.resume(name, problem.part(segment))
        return saved_as

    def _record_batch(self, problem: Problem, solution: Solution, saved_as: dict[int, str]) -> None:
        """Report and save what a driver has done for all segments at once."""
        job = self.job
        if job.tracker and (finished := (solution.statuses != UNFINISHED).nonzero()[0]).size:
            last = finished[-1]
            support = np.count_nonzero(solution.beta[problem.segments[last]])
            job.tracker.finish(finished.size, solution.violations()[last], support)
        if job.checkpoint:
            for segment, name in saved_as.items():
                job.checkpoint.store(name, solution.beta[problem.segments[segment]])
            job.checkpoint.save_if_due()

    def _finish_segments(
        self, problem: Problem, stopping: Stopping, solution: Solution, saved_as: dict[int, str]
    ) -> None:
        """Complete `solution` in place."""

        def finish(segment: int, threads: Threads) -> None:
            variables = problem.segments[segment]
            rest = replace(problem.part(segment), start=solution.beta[variables])
            steps_left = stopping.max_iter - int(solution.steps[segment])  # no limit stays negative
            later = self._finish(rest, stopping._replace(max_iter=steps_left), saved_as.get(segment), threads)
            solution.go_on_with(segment, variables, later)

        if unfinished := (solution.statuses == UNFINISHED).nonzero()[0].tolist():
            self.threads.map(finish, unfinished, self.threads.count if self.is_gram_shared else 1)

    def _finish(self, problem: Problem, stopping: Stopping, name: str | None, threads: Threads) -> Solution:
        """Solve one segment, and save and report the result."""
        job = self.job
        if isinstance(problem, LinearProblem):
            solution = self._solve_in_w(problem, stopping, name, threads)
        elif linear.can_solve(self.gram, problem):
            solution = self._solve_linear(problem, stopping, name, threads)
        else:
            solution = self._solve_in_rounds(problem, stopping, name, threads)
        if job.checkpoint and name:
            job.checkpoint.store(name, solution.beta)
        if job.tracker:
            job.tracker.finish(1, solution.violations()[0], np.count_nonzero(solution.beta))
        return solution

    def _solve_linear(self, problem: Problem, stopping: Stopping, name: str | None, threads: Threads) -> Solution:
        """A problem that both the rounds and the solver in w can take. Where one stalls, the other has a try."""
        size = problem.samples.size
        rounds_go_first = size < max(IN_W_FROM, IN_W_PER_SQUARED_COLUMN * self.gram.rank**2)
        gets_a_trial = not rounds_go_first and size <= SMO_FIRST_UP_TO and stopping.max_iter < 0

        def after(earlier: Solution, driver: Callable[..., Solution]) -> Solution:
            steps_left = stopping.max_iter - int(earlier.steps[0])  # no limit stays negative
            later = driver(replace(problem, start=earlier.beta), stopping._replace(max_iter=steps_left), name, threads)
            return later._replace(steps=earlier.steps + later.steps)

        if rounds_go_first:
            solution = self._solve_in_rounds(problem, stopping, name, threads)
            return after(solution, self._solve_in_w) if solution.statuses[0] == STALLED else solution
        solution = Solution.unfinished(problem.start, 1)
        if gets_a_trial:
            solution = self._solve_in_rounds(problem, stopping._replace(max_iter=SMO_FIRST_STEPS), name, threads)
            if solution.statuses[0] in (CONVERGED, TIME_LIMIT):
                return solution
        solution = after(solution, self._solve_in_w)
        if solution.statuses[0] != STALLED:
            return solution
        last_try = after(solution, self._solve_in_rounds)
        return last_try if last_try.statuses[0] == CONVERGED else solution  # whose w is the better model

    def _solve_in_w(self, problem: Problem, stopping: Stopping, name: str | None, threads: Threads) -> Solution:
        job = self.job

        def watch(violation: float, beta: Callable[[], Array]) -> None:
            if job.tracker:
                job.tracker.finish(0, violation, np.count_nonzero(beta()))
            if job.checkpoint and name:
                job.checkpoint.store(name, beta())
                job.checkpoint.save_if_due()

        return linear.solve(self.gram, problem, stopping, threads, watch, lambda: job.is_late)

    def _solve_in_rounds(self, problem: Problem, stopping: Stopping, name: str | None, threads: Threads) -> Solution:
        job = self.job
        backend = choose_backend(self.gram, problem, threads)
        if job.checkpoint and name:
            job.checkpoint.follow(name, backend.solution)
        stopping = stopping._replace(observer=_round_observer(job, stopping.tol, threads))
        return rounds.solve(backend, problem, stopping, threads)


def _round_observer(job: Job, tol: float, threads: Threads) -> Observer:
    """Reports, saves and watches the clock. It lets a machine have its first round however late it is."""
    rounds_begun = 0

    def observe(violation: float, backend: Backend) -> bool:
        nonlocal rounds_begun
        rounds_begun += 1
        threads.check()
        if job.tracker:
            job.tracker.observe(violation, tol, backend)
        if job.checkpoint:
            job.checkpoint.save_if_due()
        return rounds_begun > 1 and job.is_late

    return observe
