"""The round loop: select a block of variables, solve it, update the errors, and at the end prove the result.

Rounds run in stages, each ended by a float64 proof. Most fits need one or two. A stage that brings no progress moves
the work from float32 to float64 or, already there, ends the fit as stalled.
"""

import math
import sys

import numpy as np

from fastsvm.arrays import Array
from fastsvm.runtime.threads import Threads
from fastsvm.solver.backend import Backend
from fastsvm.solver.block import solve_block
from fastsvm.solver.problem import BETA
from fastsvm.solver.proof import prove
from fastsvm.solver.solution import (
    AIM,
    MAX_ITER,
    NO_HULLS,
    STAGE_GOAL,
    STALLED,
    TIME_LIMIT,
    UNFINISHED,
    Solution,
    Stopping,
    judge,
)
from fastsvm.solver.tally import BOTH, GAP, NOISY_VIOLATION, OBJECTIVE, Tally
from fastsvm.solver.working_set import WorkingSet

BLOCK_GOAL = 0.1  # of the violation that a round starts with
LEAST_GOAL = 0.3  # of a stage's goal, for a block
FLOAT32_FROM = 400  # variables; where fewer are one block, a float64 round is cheap, and is its own proof
FLOAT32_NOISE = 1e-3  # the most that a typical float32 term may be off


def solve(backend: Backend, hulls: Array | None, stopping: Stopping, threads: Threads) -> Solution:
    """For a problem of one run."""
    return _Run(backend, NO_HULLS if hulls is None else hulls, stopping, threads).run()


class _Run:
    def __init__(self, backend: Backend, hulls: Array, stopping: Stopping, threads: Threads) -> None:
        self.backend, self.hulls, self.stopping, self.threads = backend, hulls, stopping, threads
        self.limit = stopping.max_iter if stopping.max_iter >= 0 else sys.maxsize
        self.steps = 0
        self.noise = 0.0  # what float64 rounding could add to the violation, at the last proof
        self.working_set = WorkingSet(backend)
        self.patience = 100 + backend.size // 10  # rounds in a stage
        self.restored_early = False

    def run(self) -> Solution:
        backend = self.backend
        term_error = backend.float32_noise if backend.size > min(FLOAT32_FROM, self.working_set.whole) else math.inf
        narrow = term_error < FLOAT32_NOISE
        backend.start(np.float32 if narrow else np.float64)
        # Float32 errors are off by about a hundred terms' noise; solving further before a proof is wasted.
        depth = 100 * term_error if narrow else STAGE_GOAL * backend.tally().violation if self.hulls.size else 0.0
        best, objective = math.inf, math.inf
        while True:
            ended = self._stage(depth, narrow)
            tally = prove(backend) if self.stopping.proof or ended is not None else backend.tally()
            gained = objective - tally.both[OBJECTIVE] > 1e-4 * abs(tally.both[OBJECTIVE])
            is_stuck = ended == STALLED or not (gained or tally.violation < 0.7 * best)
            otherwise = ended if ended in (TIME_LIMIT, MAX_ITER) else STALLED if is_stuck and not narrow else UNFINISHED
            status = judge(tally.counts, self.hulls, 0, float(self.stopping.tol), self.stopping.proof, otherwise)
            if status != UNFINISHED:
                tally.counts[BOTH, GAP] = backend.tally(tally.levels).both[GAP]
                return Solution(backend.solution(), np.array([status]), np.array([self.steps]), tally.counts[None])
            self.noise = tally.both[NOISY_VIOLATION] - tally.violation if self.stopping.proof else 0.0
            if is_stuck:
                narrow, best = False, math.inf
                backend.start(np.float64)
            else:
                best = min(best, tally.violation)
            depth, objective = STAGE_GOAL * tally.violation, tally.both[OBJECTIVE]

    def _stage(self, depth: float, narrow: bool) -> int | None:
        """Rounds until the violation is within tol or `depth`, or patience runs out. Otherwise, why they stopped."""
        backend, observer = self.backend, self.stopping.observer
        rounds, goal_share = 0, 1.0
        while rounds < self.patience:
            variables, table = self.working_set.offer()
            tally = Tally.of(table)
            violation, margin = tally.violation, self._level_margin(tally)
            allowed = self.stopping.tol * margin
            goal = max(AIM * max(allowed - self.noise, allowed / 10), depth)
            if self._restore(violation, goal):
                continue
            if violation <= goal:
                return None
            if self.steps >= self.limit:
                return MAX_ITER
            if observer and observer(violation / margin if margin > 0 else math.inf, backend):
                return TIME_LIMIT
            whole = variables.size == backend.active_count
            target = max(goal * (1.0 if whole else goal_share), violation * self._block_goal(whole, narrow))
            if target <= goal:  # a block that stops right at the goal pushes others just past it, round after round
                goal_share = max(LEAST_GOAL, 0.85 * goal_share)
            before = table[BETA].copy()
            block, budget = backend.block(variables), self.limit - self.steps
            outcome = solve_block(block, table, tally.levels, target, budget, backend, self.threads)
            self.steps += outcome.steps
            changed = (table[BETA] != before).nonzero()[0]
            if not changed.size:
                return STALLED
            backend.apply(variables[changed], table[BETA, changed])
            if outcome.crawled and narrow:
                return STALLED
            solved = Tally.of(table)
            if variables.size == backend.size and solved.violation <= goal and not self.hulls.size:
                return None
            self.working_set.advance(variables, table, changed.size, solved, violation)
            if self.stopping.shrinking and backend.active_count > FLOAT32_FROM:
                backend.shrink((solved if whole else tally).extremes)
            rounds += 10 if outcome.crawled else 1
        self.patience *= 2
        return None

    def _restore(self, violation: float, goal: float) -> bool:
        """Take back the shrunk variables at the goal, and once well before it, when a wrong guess costs little."""
        if self.backend.active_count == self.backend.size or violation > (1 if self.restored_early else 100) * goal:
            return False
        self.restored_early = True
        self.backend.restore()
        return True

    def _block_goal(self, whole: bool, narrow: bool) -> float:
        if not whole:
            return BLOCK_GOAL
        if self.backend.active_count < self.backend.size and not self.restored_early:
            return BLOCK_GOAL / 3
        return 1e-5 if narrow else 1e-13  # as far as the block's precision reaches

    def _level_margin(self, tally: Tally) -> float:
        return (tally.levels[0] - tally.levels[1]) / 2 if self.hulls.size else 1.0
