"""Fitting a batch of machines: pose, solve, interpret, and the extra steps that some formulations need."""

from dataclasses import dataclass, replace

import numpy as np

from fastsvm.arrays import Array
from fastsvm.errors import DataError
from fastsvm.fit.batches import Batch
from fastsvm.fit.calibration import FOLDS, Copies, calibrate
from fastsvm.fit.formulations import Examples, Fitted, bounds, interpret, pose, tolerance
from fastsvm.fit.solving import Solver
from fastsvm.kernels.lazy import paired_sums
from fastsvm.segments import Segments
from fastsvm.settings import Settings
from fastsvm.solver.problem import Problem
from fastsvm.solver.solution import CONVERGED, MAX_ITER, NO_MARGIN, TIME_LIMIT, Solution, Stopping

FOLD_TOL = 0.1  # scores this close are plenty to fit a sigmoid's two parameters
FOLD_MARGIN = 1.3  # a fold leaves out the examples whose margin in the whole solution is larger
# A hard margin is meant as geometry, so one with few support vectors is taken on to about rounding level.
POLISH_TOL, POLISH_SUPPORT, POLISH_STEPS = 1e-10, 500, 300_000


class NoMargin(DataError):
    """The two convex hulls of this machine meet at its `solution`."""

    def __init__(self, machine: int, solution: Solution) -> None:
        self.machine, self.solution = machine, solution


@dataclass(frozen=True)
class MachineFit:
    batch: Batch
    settings: Settings
    solver: Solver

    def solve(self, examples: Examples, guess: Array | None = None, suffix: str = "") -> Fitted:
        settings = self.settings
        problem = pose(settings, examples, self.solver.gram, guess)
        stopping = Stopping(tolerance(settings), settings.max_iter, settings.shrinking)
        solution = self.solver.solve(problem, stopping, lambda run: "{}-{}{}".format(*self.batch[run], suffix))
        if settings.hard_margin:
            if NO_MARGIN in solution.statuses:
                raise NoMargin(int((solution.statuses == NO_MARGIN).argmax()), solution)
            self._polish(problem, solution)
        fitted = interpret(settings, examples, solution)
        return self._without_tube(examples, fitted) if settings.formulation == "nu-SVR" else fitted

    def calibrate(self, examples: Examples, copies: Copies, whole: Fitted) -> Array:
        """The sigmoids. Each fold starts from the whole solution, and needs neither a proof nor a checkpoint."""
        settings, (runs, rows, target, _), guess = self.settings, examples, whole.by_example(examples)
        guess /= 1.0 if settings.hard_margin else bounds(settings, examples.weights)
        stopping = Stopping(max(settings.tol, FOLD_TOL), settings.max_iter, proof=False)
        own = self._scores(whole, runs.owners, rows)
        # Examples far outside the margin stay outside it in a fold. But nu counts them, so it needs them all.
        matters = (own * target < FOLD_MARGIN) | (settings.nu is not None)
        matters &= np.isfinite(whole.violations)[runs.owners]  # a machine without a margin has none in a fold either

        def refit(weights: Array, folds: Array, scored: Array) -> Array:
            """All folds of all machines are one batch, less those that have lost a class.

            Machine m's fold f is number f * machines + m. `numbers` lists those that are in the batch.
            """
            fold, kept = np.nonzero(matters * weights)
            owners = fold * runs.count + runs.owners[kept]
            classes = np.bincount(2 * owners + (target[kept] > 0), minlength=2 * FOLDS * runs.count).reshape(-1, 2)
            is_whole, scores = classes.min(axis=1) > 0, own[scored]
            if not (numbers := is_whole.nonzero()[0]).size:
                return scores
            fold, kept = fold[is_whole[owners]], kept[is_whole[owners]]
            rest = Examples(Segments(classes[numbers].sum(axis=1)), rows[kept], target[kept], weights[fold, kept])
            solution = self.solver.solve(pose(settings, rest, self.solver.gram, guess[kept]), stopping)
            owners = folds * runs.count + runs.owners[scored]
            has_fit, fitted = is_whole[owners], interpret(settings, rest, solution)
            scores[has_fit] = self._scores(fitted, numbers.searchsorted(owners[has_fit]), rows[scored[has_fit]])
            return scores

        return calibrate(examples, copies, own, refit, settings.seed)

    def _scores(self, fitted: Fitted, owners: Array, rows: Array) -> Array:
        """Of each row by its owner. The owners rise."""
        gram, threads, (sources, weights) = self.solver.gram, self.solver.threads, fitted.support[1:]
        machines, scores = np.arange(fitted.intercepts.size + 1), fitted.intercepts[owners]
        edges, source_edges = owners.searchsorted(machines), fitted.support.owners.searchsorted(machines)
        if len(self.batch) > 1:
            return scores + paired_sums(gram, rows, edges, sources, source_edges, weights, threads)
        for machine in machines[:-1]:
            own, support = slice(*edges[machine : machine + 2]), slice(*source_edges[machine : machine + 2])
            dtype = np.float32 if gram.float32_error() * max(1.0, np.abs(weights[support]).sum()) < 10 else np.float64
            scores[own] += gram.sums(rows[own], sources[support], weights[support], dtype, threads)[:, 0]
        return scores

    def _without_tube(self, examples: Examples, fitted: Fitted) -> Fitted:
        """Where nu-SVR cannot use its whole mass, the spare part cancels, at a cost in digits. Epsilon is then 0."""
        limits = bounds(self.settings, examples.weights)
        mass = (self.settings.nu or 0.0) * limits.sum()
        uses_its_mass = np.abs(fitted.support.coefficients).sum() > mass * (1 - 1e-6)
        if uses_its_mass or fitted.statuses[0] in (TIME_LIMIT, MAX_ITER):
            return fitted
        plain = replace(self, settings=replace(self.settings, nu=None, epsilon=0.0))
        better = plain.solve(examples, fitted.by_example(examples) / limits, " plain")
        if better.statuses[0] != CONVERGED or np.abs(better.support.coefficients).sum() > mass:
            return fitted
        return better._replace(steps=fitted.steps + better.steps)

    def _polish(self, problem: Problem, solution: Solution) -> None:
        violations = solution.violations()
        for run in ((solution.statuses == CONVERGED) & (violations > POLISH_TOL)).nonzero()[0].tolist():
            variables = problem.segments[run]
            if np.count_nonzero(solution.beta[variables]) <= POLISH_SUPPORT:
                rest = replace(problem.part(run), start=solution.beta[variables])
                better = self.solver.refine(rest, Stopping(POLISH_TOL, POLISH_STEPS))
                if better.violations()[0] < violations[run]:
                    better.statuses[0] = CONVERGED
                    solution.go_on_with(run, variables, better)
