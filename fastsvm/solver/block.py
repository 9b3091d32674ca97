"""Solving one round's block: SMO first, and Newton steps once SMO has cost as much as they would.

The round loop knows only `solve_block`, so another method for the block goes here.
"""

from typing import NamedTuple

import numpy as np

from fastsvm.arrays import Array, aligned
from fastsvm.runtime.threads import Threads
from fastsvm.solver.costs import (
    LONGEST_CALL_NS,
    SMALL_BLOCK,
    STEPS_BEFORE_NEWTON,
    block_step_ns,
    epoch_steps,
    newton_step_ns,
)
from fastsvm.solver.kkt import Rho
from fastsvm.solver.momentum import PAST_ROWS
from fastsvm.solver.problem import is_free
from fastsvm.solver.smo import WORK_ROWS, Goal, smo

LONGEST_SMO_NS = 10 * LONGEST_CALL_NS  # on one block; the round loop must get its turn to report and to stop
LONGEST_NEWTON_NS = 40 * LONGEST_CALL_NS
NEWTON_STEPS_PER_VARIABLE = 10  # at most


class Block(NamedTuple):
    """The programme over a round's variables, with all others held still."""

    gram: Array  # in the working precision, with spare columns up to whole vectors
    table: Array  # the solver updates its betas and errors
    groups: int
    rho: Rho  # roughly
    rank: float  # a bound on that of `gram`


class Outcome(NamedTuple):
    steps: int
    needed_newton: bool  # Newton steps were taken, or would have been in float64


def solve_block(block: Block, target: float, step_limit: int, threads: Threads) -> Outcome:
    """Bring the block's violation within `target`, in at most `step_limit` steps and a bounded time."""
    size, width = block.gram.shape
    is_float64 = block.gram.dtype == np.float64
    work = aligned(WORK_ROWS * width, block.gram.dtype.type)
    past = np.empty((PAST_ROWS, size))
    smo_step_ns = block_step_ns(width, block.gram.itemsize)
    steps = 0
    patience = STEPS_BEFORE_NEWTON
    while steps < patience:
        allowed = min(step_limit - steps, patience - steps, int(LONGEST_CALL_NS / smo_step_ns))
        goal = Goal(block.groups, block.rho, target, allowed, epoch_steps(size))
        taken = smo(block.gram, block.table, goal, work, past, None, None)
        steps += taken
        if taken < allowed or steps == step_limit:
            return Outcome(steps, needed_newton=False)
        threads.check()
        free = int(np.count_nonzero(is_free(block.table)))
        if size > max(SMALL_BLOCK, 4 * free):  # a later round will do better with fewer variables
            return Outcome(steps, needed_newton=False)
        step_ns = newton_step_ns(size, min(free + 2, block.rank))
        newton_ns = free * step_ns  # each free variable takes a step to join the basis
        if not is_float64:  # the whole fit would first have to move to float64
            newton_ns *= 2
        patience = int(min(newton_ns, LONGEST_SMO_NS) / smo_step_ns)
    if newton_ns > LONGEST_NEWTON_NS:
        return Outcome(steps, needed_newton=False)
    if is_float64:
        steps += _newton(block, target, min(step_limit - steps, NEWTON_STEPS_PER_VARIABLE * size), step_ns, threads)
    return Outcome(steps, needed_newton=True)


def _newton(block: Block, target: float, step_limit: int, step_ns: float, threads: Threads) -> int:
    from fastsvm.solver.newton import Basis, newton_steps

    basis = Basis.empty(len(block.gram))
    steps_per_call = max(1, int(LONGEST_CALL_NS / step_ns / 4))  # the basis may outgrow the estimate
    steps = 0
    while steps < step_limit:
        allowed = min(step_limit - steps, steps_per_call)
        taken = newton_steps(block.gram, block.table, basis, target, allowed)
        steps += taken
        if taken < allowed:
            break
        threads.check()
    return steps
