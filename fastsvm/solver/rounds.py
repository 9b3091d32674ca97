"""The round loop: select a block of variables, solve it, update the errors, and at the end prove the result.

Rounds run in stages, each ended by a float64 proof. Most fits need one or two. A stage that brings no progress moves
the work from float32 to float64 or, already there, ends the fit as stalled.
"""

import math

import numpy as np

from fastsvm.arrays import Array
from fastsvm.runtime.threads import Threads
from fastsvm.solver.backend import Backend
from fastsvm.solver.block import Block, solve_block
from fastsvm.solver.costs import FLOAT32_FROM, SHRINKING_FROM
from fastsvm.solver.kkt import KktStats
from fastsvm.solver.problem import BETA, Problem
from fastsvm.solver.proof import prove
from fastsvm.solver.smo import FLOAT32_REDUCTION, FLOAT64_REDUCTION
from fastsvm.solver.solution import (
    AIM,
    MAX_ITER,
    STAGE_GOAL,
    STALLED,
    TIME_LIMIT,
    UNFINISHED,
    Solution,
    Stopping,
    judge,
)
from fastsvm.solver.working_set import WorkingSet

BLOCK_REDUCTION = 0.1  # a block is solved to this share of the violation that its round starts with
LEAST_GOAL_SHARE = 0.3  # no block is solved further than to this share of the stage's goal
MOST_FLOAT32_NOISE = 1e-3  # in a typical term of a sum
NOISY_TERMS = 100  # a float32 error is off by about this many terms' noise
EARLY_RESTORE = 100  # shrunk variables come back once when the violation is this many times the goal
NEWTON_ROUNDS = 10  # a round with Newton steps counts as this many


def solve(backend: Backend, problem: Problem, stopping: Stopping, threads: Threads) -> Solution:
    """For a problem of one segment, whose variables `backend` holds."""
    return _RoundLoop(backend, problem.normalisation_records, stopping, threads).solve()


class _RoundLoop:
    def __init__(self, backend: Backend, normalisation: Array, stopping: Stopping, threads: Threads) -> None:
        self.backend = backend
        self.normalisation = normalisation
        self.stopping = stopping
        self.threads = threads
        self.working_set = WorkingSet(backend)
        self.use_float32 = False
        self.steps = 0
        self.rounds_per_stage = 100 + backend.size // 10
        self.proof_noise = 0.0  # what float64 rounding could add to the violation, at the last proof
        self.goal_share = 1.0  # see `_block_target`
        # With cached rows, work that a wrong guess undoes is cheap, while an early restore may compute every row again.
        self.owes_early_restore = not self.working_set.values_are_dear

    def solve(self) -> Solution:
        backend = self.backend
        floor = self._start()
        best_violation = last_objective = math.inf
        while True:
            stop = self._stage(floor)
            stats = prove(backend) if self.stopping.proof or stop is not None else backend.kkt_stats()
            has_gained = last_objective - stats.objective > 1e-4 * abs(stats.objective)
            is_stuck = stop == STALLED or not (has_gained or stats.violation < 0.7 * best_violation)
            status, margin = self._judge(stats, stop, is_stuck)
            if status != UNFINISHED:
                return self._solution(stats, status, margin)
            if self.stopping.proof:
                self.proof_noise = stats.noisy_violation - stats.violation
            if is_stuck:
                self.use_float32 = False
                backend.start(np.float64)
                best_violation = math.inf
            else:
                best_violation = min(best_violation, stats.violation)
            floor = STAGE_GOAL * stats.violation
            last_objective = stats.objective

    def _start(self) -> float:
        """Choose the precision and compute the errors. Returns the first stage's floor."""
        backend = self.backend
        is_one_small_block = backend.size <= min(FLOAT32_FROM, self.working_set.take_all_up_to)
        term_noise = math.inf if is_one_small_block else backend.float32_noise
        self.use_float32 = term_noise < MOST_FLOAT32_NOISE
        backend.start(np.float32 if self.use_float32 else np.float64)
        if self.use_float32:
            return NOISY_TERMS * term_noise
        if self.normalisation.size:  # the margin may tend to 0, and the goal with it
            return STAGE_GOAL * backend.kkt_stats().violation
        return 0.0

    def _judge(self, stats: KktStats, stop: int | None, is_stuck: bool) -> tuple[int, float]:
        if stop in (TIME_LIMIT, MAX_ITER):
            otherwise = stop
        elif is_stuck and not self.use_float32:
            otherwise = STALLED
        else:
            otherwise = UNFINISHED
        return judge(stats.records, self.normalisation, 0, float(self.stopping.tol), self.stopping.proof, otherwise)

    def _solution(self, stats: KktStats, status: int, margin: float) -> Solution:
        stats.records["gap"] = self.backend.kkt_stats(stats.rho).gap  # it needs rho, and so a second pass
        return Solution(
            beta=self.backend.solution(),
            statuses=np.array([status]),
            steps=np.array([self.steps]),
            margin=np.array([margin]),
            stats=stats.records,
            primal_w=np.full(1, None),
        )

    def _stage(self, floor: float) -> int | None:
        """Rounds until a proof is due: at a violation within tol or `floor`, or after many of them.

        Returns None then, and a status if something else has stopped them.
        """
        backend = self.backend
        rounds = 0
        self.goal_share = 1.0
        while rounds < self.rounds_per_stage:
            variables, table = self.working_set.offer()
            before = KktStats.of(table)
            goal = max(self._aim(before), floor)
            if self._restore_if_due(before.violation, goal):
                continue
            if before.violation <= goal:
                return None
            if (limit := self._limit_reached(before)) is not None:
                return limit
            covers_active_set = variables.size == backend.active_count
            target = self._block_target(before.violation, goal, covers_active_set)
            changed_count, needed_newton = self._solve_and_apply(variables, table, before, target)
            if not changed_count or (needed_newton and self.use_float32):
                return STALLED
            after = KktStats.of(table)
            if variables.size == backend.size and after.violation <= goal and not self.normalisation.size:
                return None
            self.working_set.advance(variables, table, changed_count, after.rho, before.violation)
            if self.stopping.shrinking and backend.active_count > SHRINKING_FROM:
                backend.shrink(after.extremes if covers_active_set else before.extremes)
            rounds += NEWTON_ROUNDS if needed_newton else 1
        self.rounds_per_stage *= 2
        return None

    def _solve_and_apply(self, variables: Array, table: Array, stats: KktStats, target: float) -> tuple[int, bool]:
        """Returns how many betas changed, and whether the block needed Newton steps."""
        backend = self.backend
        old_betas = table[BETA].copy()
        block = Block(backend.block(variables), table, backend.groups, stats.rho, backend.rank)
        outcome = solve_block(block, target, self.stopping.step_limit - self.steps, self.threads)
        self.steps += outcome.steps
        changed = (table[BETA] != old_betas).nonzero()[0]
        if changed.size:
            backend.apply(variables[changed], table[BETA, changed])
        return changed.size, outcome.needed_newton

    def _margin(self, stats: KktStats) -> float:
        if not self.normalisation.size:
            return 1.0
        positive, negative = stats.rho
        return (positive - negative) / 2

    def _aim(self, stats: KktStats) -> float:
        """A violation that should pass the proof, noise and all."""
        allowed = self.stopping.tol * self._margin(stats)
        return AIM * max(allowed - self.proof_noise, allowed / 10)

    def _limit_reached(self, stats: KktStats) -> int | None:
        """Also reports to the observer."""
        if self.steps >= self.stopping.step_limit:
            return MAX_ITER
        margin = self._margin(stats)
        violation = stats.violation / margin if margin > 0 else math.inf
        observer = self.stopping.observer
        return TIME_LIMIT if observer and observer(violation, self.backend) else None

    def _restore_if_due(self, violation: float, goal: float) -> bool:
        """Take back the shrunk variables at the goal, and once well before it, when a wrong guess costs little."""
        due_at = EARLY_RESTORE * goal if self.owes_early_restore else goal
        if self.backend.active_count == self.backend.size or violation > due_at:
            return False
        self.owes_early_restore = False
        self.backend.restore()
        return True

    def _block_target(self, violation: float, goal: float, covers_active_set: bool) -> float:
        """The violation to which this round's block is solved."""
        if not covers_active_set:
            target = max(goal * self.goal_share, violation * BLOCK_REDUCTION)
        elif self.backend.active_count < self.backend.size and self.owes_early_restore:
            target = max(goal, violation * (BLOCK_REDUCTION / 3))  # the shrunk variables may yet undo finer work
        else:
            target = max(goal, violation * (FLOAT32_REDUCTION if self.use_float32 else FLOAT64_REDUCTION))
        # A block that stops right at the goal pushes other variables just past it, round after round. So each round
        # that reaches the goal makes the next aim lower.
        if target <= goal:
            self.goal_share = max(LEAST_GOAL_SHARE, 0.85 * self.goal_share)
        return target
