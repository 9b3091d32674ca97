"""Plain SMO, without rounds: float64 throughout, on Gram rows that are computed when a step needs them.

For few variables or few support vectors, rounds cost more than the arithmetic. So a small problem first gets about a
millisecond of this, and a batch of them is one compiled call. The proof recomputes the errors from the same rows. A
problem that is not settled by then is left unfinished, for the round loop to go on with.
"""

import sys
from typing import NamedTuple

import numpy as np

from fastsvm.arrays import Array
from fastsvm.kernels.gram import Gram
from fastsvm.kernels.lazy import FILLED, LazyRows, begin, compute, lazy_rows, of_member, reserve
from fastsvm.kernels.tile.vectors import padded, roundoff
from fastsvm.runtime.compiling import as_part, inner
from fastsvm.runtime.parallel_loops import shared
from fastsvm.runtime.threads import Threads
from fastsvm.solver.problem import BETA, ERROR, LINEAR, MAGNITUDE, Problem
from fastsvm.solver.smo import WORK_ROWS, smo
from fastsvm.solver.solution import (
    AIM,
    CONVERGED,
    MAX_ITER,
    NO_HULLS,
    STAGE_GOAL,
    UNFINISHED,
    Solution,
    Stopping,
    judge,
)
from fastsvm.solver.tally import BOTH, COUNTS, LEVEL, MARGIN, VIOLATION, count

MOST_VARIABLES = 50_000
TRIAL_PAIR_FROM = 700  # variables, from which a batch is tried on its first run
TRIAL_SAMPLE_FROM, TRIAL_SAMPLE, TRIAL_STEPS = 1100, 250, 50  # and a lone run on a sample, for a few steps
LEAST_ROWS = 48  # that the budget must pay for
ALL_AT_ONCE = 64  # up to this many rows are quicker computed together than on demand
PATIENCE = 50  # steps for each variable, after which Newton steps may do better
STAGES = 6  # of SMO between proofs; hulls need several, since their goal moves with the margin

_count, _judge, _smo = map(as_part, (count, judge, smo))


class _Rules(NamedTuple):
    groups: int
    tol: float
    proof: bool
    max_iter: int
    patience: int


def solve(gram: Gram, problem: Problem, stopping: Stopping, threads: Threads) -> Solution:
    """A failed attempt costs a good part of what rounds do, so a smaller one first shows whether it is worth it."""
    most, trial = int(problem.segments.sizes.max()), None
    if not _rows_allowed(gram, problem):
        return _unfinished(problem)
    if problem.segments.count > 1 and most > TRIAL_PAIR_FROM:
        trial = _attempt(gram, problem.part(0), stopping, threads)  # the largest pair stands for the batch
    elif most > TRIAL_SAMPLE_FROM:
        sample = problem.take(
            np.arange(0, most, most // TRIAL_SAMPLE | 1)
        )  # an odd stride, since classes may alternate
        trial = _attempt(gram, sample, Stopping(stopping.tol, TRIAL_STEPS), threads)
    is_promising = trial is None or trial.statuses[0] == CONVERGED
    return _attempt(gram, problem, stopping, threads) if is_promising else _unfinished(problem)


def _unfinished(problem: Problem) -> Solution:
    runs = problem.segments.count
    return Solution(
        problem.start.copy(), np.full(runs, UNFINISHED), np.zeros(runs, np.int64), np.zeros((runs, *COUNTS))
    )


def _budget(variables: int) -> float:
    """Nanoseconds for a problem's rows, and as many for its steps."""
    return 1e6 + 40 * variables


def _rows_allowed(gram: Gram, problem: Problem) -> int:
    """For each run; 0 where they would be too few to be worth starting."""
    most = int(problem.segments.sizes.max())
    if gram.lazy_cost == np.inf or most > MOST_VARIABLES:
        return 0
    rows = most if most <= ALL_AT_ONCE else min(most, int(_budget(most) / most / max(1.0, gram.lazy_cost)))
    return rows if rows >= max(min(most, LEAST_ROWS), np.count_nonzero(problem.start) / problem.segments.count) else 0


def _attempt(gram: Gram, problem: Problem, stopping: Stopping, threads: Threads) -> Solution:
    runs, samples, most = problem.segments, problem.samples, int(problem.segments.sizes.max())
    solution, height, width = _unfinished(problem), _rows_allowed(gram, problem), padded(most, np.float64)
    if not height:
        return solution
    max_iter = stopping.max_iter if stopping.max_iter >= 0 else sys.maxsize
    patience = min(max_iter, PATIENCE * max(most, 100), int(_budget(most) / (60 + 0.5 * width)))
    rules = _Rules(problem.groups, float(stopping.tol), stopping.proof, max_iter, patience)
    cost = 2000 + height * width * (1 + gram.lazy_cost)
    members = threads.members(runs.count, cost)
    table, hulls = problem.table(), NO_HULLS if problem.hulls is None else problem.hulls
    posed = samples, gram.diagonal(samples), gram.sizes(samples), table, runs.edges, hulls, rules
    work = gram.scratch.array("plain", (members, WORK_ROWS * width), np.float64)
    with lazy_rows(gram, samples, most, height, members, threads) as lazy:
        threads.run(_solve_each, runs.count, cost, lazy, *posed, work, *solution[1:])
    return solution._replace(beta=table[BETA])


@shared
def _solve_each(
    start: int,
    stop: int,
    member: int,
    all_lazy: LazyRows,
    samples: Array,
    diagonal: Array,
    sizes: Array,
    tables: Array,
    edges: Array,
    hulls: Array,
    rules: _Rules,
    all_work: Array,
    statuses: Array,
    steps: Array,
    counts: Array,
) -> None:
    lazy, work = of_member(all_lazy, member), all_work[member]
    for run in range(start, stop):
        own, tally = slice(edges[run], edges[run + 1]), counts[run]
        table = tables[:, own]
        if not _first_rows(lazy, samples[own], tables[BETA, own]):
            continue
        taken, status, is_stuck = 0, UNFINISHED, False
        for stage in range(STAGES + 1):
            _recompute(
                lazy, sizes[own], tables[BETA, own], tables[LINEAR, own], tables[ERROR, own], tables[MAGNITUDE, own]
            )
            _count(table, 0.0, 0.0, tally)
            levels = tally[0, LEVEL], tally[1, LEVEL]
            otherwise = MAX_ITER if taken == rules.max_iter else UNFINISHED
            status = _judge(tally, hulls, run, rules.tol, rules.proof, otherwise)
            if status != UNFINISHED:
                _count(table, *levels, tally)  # for the gap
                _judge(tally, hulls, run, rules.tol, rules.proof, otherwise)
            if status != UNFINISHED or is_stuck or stage == STAGES:
                break
            depth = tally[BOTH, VIOLATION] * (STAGE_GOAL if hulls.size else 1e-13)
            target = max(AIM * rules.tol * tally[BOTH, MARGIN], depth)
            allowed = rules.patience - taken
            more = _smo(lazy.values, table, rules.groups, *levels, target, allowed, work, lazy, diagonal[own])
            taken, is_stuck = taken + more, more == 0 or more == allowed
        statuses[run], steps[run] = status, taken


@inner
def _first_rows(lazy: LazyRows, samples: Array, betas: Array) -> bool:
    """Compute the rows that the start needs, and one at least. Returns whether they fit."""
    begin(lazy, samples)
    takes_all = samples.size <= min(ALL_AT_ONCE, lazy.values.shape[0])
    for at in range(samples.size):
        if (betas[at] != 0 or takes_all) and reserve(lazy, at) < 0:
            return False
    if lazy.state[FILLED] == 0:
        reserve(lazy, 0)
    compute(lazy, 0, lazy.state[FILLED])
    return True


@inner
def _recompute(lazy: LazyRows, sizes: Array, betas: Array, linear: Array, errors: Array, magnitudes: Array) -> None:
    """The errors and their magnitudes, as Gram.sums gives them."""
    by_size = 0.0
    for at in range(betas.size):
        errors[at] = magnitudes[at] = 0.0
    for source in range(betas.size):
        beta = betas[source]
        if beta != 0:
            row = lazy.values[lazy.slots[source]]
            by_size += abs(beta) * sizes[source]
            for at in range(betas.size):
                errors[at] += beta * row[at]
                magnitudes[at] += abs(beta * row[at])
    for at in range(betas.size):
        errors[at] += linear[at]
        magnitudes[at] = roundoff(errors) * max(magnitudes[at], by_size * sizes[at])
