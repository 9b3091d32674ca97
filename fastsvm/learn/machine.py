"""Fitting one machine under a job's clock, progress and checkpoint."""

from dataclasses import dataclass, replace

import numpy as np

from fastsvm.errors import DataError
from fastsvm.kernels.gram import Gram
from fastsvm.learn.calibration import Copies, calibrate
from fastsvm.learn.formulations import Examples, Machine, bounds, interpret, pose, tolerance
from fastsvm.learn.job import Job
from fastsvm.matrices import Array
from fastsvm.settings import Settings
from fastsvm.solver.backend import Backend, RemoteGram
from fastsvm.solver.local import LocalBackend
from fastsvm.solver.problem import Problem, Solution
from fastsvm.solver.rounds import Stopping, solve
from fastsvm.threads import Threads

FOLD_TOL = 0.1  # scores this close are plenty to fit a sigmoid's two parameters
FOLD_MARGIN = 1.3  # a fold leaves out the examples whose margin in the whole solution is larger
LATE_STEPS = 100  # a machine that starts after the deadline still gets these, so that it predicts something
# A hard margin is meant as geometry, so one with few support vectors is taken on to about rounding level.
POLISH_TOL, POLISH_SUPPORT, POLISH_STEPS = 1e-10, 500, 300_000


class NoMargin(DataError):
    """The two convex hulls meet at `solution`."""

    def __init__(self, solution: Solution) -> None:
        self.solution = solution


@dataclass(frozen=True)
class MachineFit:
    name: str
    gram: Gram
    settings: Settings
    job: Job
    threads: Threads
    one_of_many: bool = False

    def solve(self, examples: Examples, guess: Array | None = None) -> Machine:
        settings = self.settings
        problem = pose(settings, examples, self.gram, guess)
        solution = self._run(self.name, problem, Stopping(tolerance(settings), settings.max_iter, settings.shrinking))
        if settings.hard_margin and solution.status == "converged":
            solution = self._polish(problem, solution)
        machine = interpret(settings, examples, solution)
        return self._without_tube(examples, machine) if settings.formulation == "nu-SVR" else machine

    def _without_tube(self, examples: Examples, machine: Machine) -> Machine:
        """Where nu-SVR cannot use its whole mass, the spare part cancels, at a cost in digits. Epsilon is then 0."""
        limits = bounds(self.settings, examples.weights)
        mass = (self.settings.nu or 0.0) * limits.sum()
        if np.abs(machine.coefficients).sum() > mass * (1 - 1e-6) or machine.status in ("time_limit", "max_iter"):
            return machine
        plain = replace(self, name=f"{self.name} plain", settings=replace(self.settings, nu=None, epsilon=0.0))
        better = plain.solve(examples, by_example(examples, machine) / limits)
        if better.status != "converged" or np.abs(better.coefficients).sum() > mass:
            return machine
        return replace(better, steps=machine.steps + better.steps, tube=0.0)

    def calibrate(self, examples: Examples, copies: Copies, whole: Machine) -> tuple[float, float]:
        """Each fold starts from the whole solution, and needs no proof: only its sigmoid is kept."""
        settings, guess = self.settings, by_example(examples, whole)
        guess /= 1.0 if settings.hard_margin else bounds(settings, examples.weights)
        stopping = Stopping(max(settings.tol, FOLD_TOL), settings.max_iter, proof=False)
        dtype = np.float32 if self.gram.float32_error() * np.abs(whole.coefficients).sum() < 10 else np.float64

        def scores(machine: Machine, rows: Array) -> Array:
            return (
                self.gram.sums(rows, machine.rows, machine.coefficients, dtype, self.threads)[:, 0] + machine.intercept
            )

        own = scores(whole, examples.rows)
        # Examples far outside the margin stay outside it in a fold. But nu counts them, so it needs them all.
        matters = (own * examples.target < FOLD_MARGIN) | (settings.nu is not None)

        def refit(fold: int, weights: Array, scored: Array) -> Array:
            kept = np.flatnonzero(matters & (weights > 0))
            rest = examples._replace(weights=weights).take(kept)
            if not ((rest.target > 0).any() and (rest.target < 0).any()):
                return own[scored]
            problem = pose(settings, rest, self.gram, guess[kept])
            machine = interpret(settings, rest, self._run(f"{self.name} fold {fold}", problem, stopping))
            return scores(machine, examples.rows[scored])

        return calibrate(examples, copies, own, refit, settings.seed)

    def _backend(self, problem: Problem) -> Backend:
        if isinstance(self.gram, RemoteGram):
            return self.gram.backend(problem, self.threads)
        return LocalBackend(self.gram, problem, self.threads)

    def _polish(self, problem: Problem, solution: Solution) -> Solution:
        if solution.violation <= POLISH_TOL or np.count_nonzero(solution.beta) > POLISH_SUPPORT:
            return solution
        backend = self._backend(replace(problem, start=solution.beta))
        stopping = Stopping(POLISH_TOL, POLISH_STEPS, observer=lambda *_: self.job.is_late)
        better = solve(backend, problem.hulls, stopping, self.threads)
        if better.status == "no_margin" or better.violation >= solution.violation:
            return solution
        return replace(better, status="converged", steps=solution.steps + better.steps)

    def _run(self, name: str, problem: Problem, stopping: Stopping) -> Solution:
        job, tracker, checkpoint = self.job, self.job.tracker, self.job.checkpoint
        if checkpoint:
            checkpoint.resume(name, problem)
        backend = self._backend(problem)
        if checkpoint:
            checkpoint.follow(name, backend.solution)
        rounds, tol = 0, stopping.tol  # were `observe` to refer to `stopping`, the cycle would keep the cache alive

        def observe(violation: float, backend: Backend) -> bool:
            nonlocal rounds
            rounds += 1
            self.threads.check()
            if tracker:
                tracker.observe(violation, tol, backend)
            if checkpoint:
                checkpoint.save_if_due()
            return rounds > 1 and job.is_late

        is_late = job.is_late and not 0 <= stopping.max_iter < LATE_STEPS
        max_iter = LATE_STEPS if is_late else stopping.max_iter
        stopping = stopping._replace(observer=observe, max_iter=max_iter, one_of_many=self.one_of_many)
        solution = solve(backend, problem.hulls, stopping, self.threads)
        if checkpoint:
            checkpoint.finish(name)
        if tracker:
            tracker.finish(name)
        if solution.status == "no_margin" and self.settings.hard_margin:
            raise NoMargin(solution)
        return replace(solution, status="time_limit") if is_late and solution.status == "max_iter" else solution


def by_example(examples: Examples, machine: Machine) -> Array:
    """The solver's beta for each example."""
    beta = np.zeros(examples.rows.size)
    beta[np.searchsorted(examples.rows, machine.rows)] = machine.coefficients * machine.divisor
    return beta
