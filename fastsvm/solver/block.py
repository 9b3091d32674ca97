"""Solving one round's block: SMO first, and Newton steps once SMO has cost as much as they would."""

from typing import NamedTuple

import numpy as np

from fastsvm.arrays import Array, aligned
from fastsvm.runtime.threads import Threads
from fastsvm.solver.backend import Backend
from fastsvm.solver.problem import BETA, LOWER, UPPER
from fastsvm.solver.smo import WORK_ROWS, smo

CALL = 50e6  # nanoseconds that one compiled call may take, so that a Ctrl-C is heard
SMALL_BLOCK = 512
LEAST_PATIENCE = 20_000  # SMO steps; a few milliseconds, which spares most fits compiling the Newton steps


class Outcome(NamedTuple):
    steps: int
    crawled: bool  # Newton steps were taken, or would have been in float64


def solve_block(
    gram: Array,
    table: Array,
    levels: tuple[float, float],
    target: float,
    limit: int,
    backend: Backend,
    threads: Threads,
) -> Outcome:
    """Bring the table's violation within `target`, in at most `limit` steps and a bounded time."""
    size, width = gram.shape
    work = aligned(WORK_ROWS * width, gram.dtype.type)
    step_cost, steps, patience = 100 + 0.06 * width * gram.itemsize, 0, LEAST_PATIENCE
    while steps < patience:
        allowed = min(limit - steps, patience - steps, int(CALL / step_cost))
        taken = smo(gram, table, backend.groups, *levels, target, allowed, work, None, None)
        steps += taken
        if taken < allowed or steps == limit:
            return Outcome(steps, False)
        threads.check()
        free = int(np.count_nonzero((table[BETA] > table[LOWER]) & (table[BETA] < table[UPPER])))
        if size > max(SMALL_BLOCK, 4 * free):  # a later round will do better with fewer variables
            return Outcome(steps, False)
        basis = min(free + 2, backend.rank)
        pivot_cost = 300 + 8 * size + 0.03 * basis * (size + 2 * basis)
        newton_cost = free * pivot_cost * (1 if gram.dtype == np.float64 else 2)  # float32 must first be left
        patience = int(min(newton_cost, 10 * CALL) / step_cost)
    affordable = newton_cost <= 40 * CALL
    if affordable and gram.dtype == np.float64:
        per_call = max(1, int(CALL / pivot_cost / 4))
        steps += _newton(gram, table, target, min(limit - steps, 10 * size), per_call, threads)
    return Outcome(steps, affordable)


def _newton(gram: Array, table: Array, target: float, limit: int, per_call: int, threads: Threads) -> int:
    from fastsvm.solver.newton import Basis, pivot

    basis, steps = Basis.empty(len(gram)), 0
    while steps < limit:
        allowed = min(limit - steps, per_call)
        taken = pivot(gram, table, basis, target, allowed)
        steps += taken
        if taken < allowed:
            break
        threads.check()
    return steps
