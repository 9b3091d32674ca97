"""Running the solver under a job's clock, progress and checkpoint."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from fastsvm.fit.job import Job
from fastsvm.kernels.gram import Gram
from fastsvm.runtime.threads import Threads
from fastsvm.solver import plain, rounds
from fastsvm.solver.backend import Backend, RemoteGram
from fastsvm.solver.local import LocalBackend
from fastsvm.solver.problem import Problem
from fastsvm.solver.solution import MAX_ITER, TIME_LIMIT, UNFINISHED, Solution, Stopping

LATE_STEPS = 100  # a machine that starts after the deadline still gets these, so that it predicts something


@dataclass(frozen=True)
class Solver:
    gram: Gram
    job: Job
    threads: Threads
    is_gram_shared: bool = False  # whether it can serve several runs at once, as a cache cannot

    def solve(self, problem: Problem, stopping: Stopping, names: Callable[[int], str] | None = None) -> Solution:
        """Plain SMO for all runs, then rounds for those that it leaves. Only runs with `names` are checkpointed."""
        runs, checkpoint, saved_as = problem.segments, self.job.checkpoint, []
        if checkpoint and names:
            saved_as = [names(run) for run in range(runs.count)]
            for run, name in enumerate(saved_as):
                checkpoint.resume(name, problem.part(run))
        is_late = self.job.is_late and not 0 <= stopping.max_iter < LATE_STEPS
        stopping = stopping._replace(max_iter=LATE_STEPS) if is_late else stopping
        solution = self._solve_plainly(problem, stopping, saved_as)

        def finish(run: int, threads: Threads) -> None:
            rest = replace(problem.part(run), start=solution.beta[runs[run]])
            left = stopping._replace(max_iter=stopping.max_iter - int(solution.steps[run]))
            later = self._solve_in_rounds(rest, left, saved_as[run] if saved_as else None, threads)
            solution.go_on_with(run, runs[run], later)

        if unfinished := (solution.statuses == UNFINISHED).nonzero()[0].tolist():
            self.threads.map(finish, unfinished, self.threads.count if self.is_gram_shared else 1)
        if is_late:
            solution.statuses[solution.statuses == MAX_ITER] = TIME_LIMIT
        return solution

    def refine(self, problem: Problem, stopping: Stopping) -> Solution:
        """Further work on one run, which is not worth reporting or saving."""
        stopping = stopping._replace(observer=lambda *_: self.job.is_late)
        return rounds.solve(self._backend(problem, self.threads), problem.hulls, stopping, self.threads)

    def _solve_plainly(self, problem: Problem, stopping: Stopping, names: list[str]) -> Solution:
        runs, tracker, checkpoint = problem.segments, self.job.tracker, self.job.checkpoint
        self.threads.check()
        solution = plain.solve(self.gram, problem, stopping, self.threads)
        finished = (solution.statuses != UNFINISHED).nonzero()[0]
        if tracker and finished.size:
            last = finished[-1]
            tracker.finish(finished.size, solution.violations()[last], np.count_nonzero(solution.beta[runs[last]]))
        if checkpoint:
            for name, variables in zip(names, runs, strict=False):
                checkpoint.store(name, solution.beta[variables])
            checkpoint.save_if_due()
        return solution

    def _solve_in_rounds(self, problem: Problem, stopping: Stopping, name: str | None, threads: Threads) -> Solution:
        job, tracker, checkpoint = self.job, self.job.tracker, self.job.checkpoint
        backend = self._backend(problem, threads)
        if checkpoint and name:
            checkpoint.follow(name, backend.solution)
        seen, tol = 0, stopping.tol  # were `observe` to refer to `stopping`, the cycle would keep the cache alive

        def observe(violation: float, backend: Backend) -> bool:
            nonlocal seen
            seen += 1
            threads.check()
            if tracker:
                tracker.observe(violation, tol, backend)
            if checkpoint:
                checkpoint.save_if_due()
            return seen > 1 and job.is_late

        solution = rounds.solve(backend, problem.hulls, stopping._replace(observer=observe), threads)
        if checkpoint and name:
            checkpoint.store(name, solution.beta)
        if tracker:
            tracker.finish(1, solution.violations()[0], np.count_nonzero(solution.beta))
        return solution

    def _backend(self, problem: Problem, threads: Threads) -> Backend:
        if isinstance(self.gram, RemoteGram):
            return self.gram.backend(problem, threads)
        return LocalBackend(self.gram, problem, threads)
