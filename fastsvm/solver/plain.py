"""Plain SMO, without rounds: float64 throughout, on Gram rows that are computed when a step needs them.

For few variables or few support vectors, rounds cost more than the arithmetic. So a small problem first gets about a
millisecond of this, and a batch of them is one compiled call. The proof recomputes the errors from the same rows. A
segment that is not settled by then is left unfinished, for the round loop to go on with.
"""

from typing import NamedTuple

import numpy as np

from fastsvm.arrays import Array
from fastsvm.kernels.gram import Gram
from fastsvm.kernels.lazy import FILLED, LazyRows, compute_rows, lazy_rows, of_member, reserve_row, set_columns
from fastsvm.kernels.tile.vectors import padded, roundoff
from fastsvm.runtime.compiling import as_part, inner
from fastsvm.runtime.parallel_loops import shared
from fastsvm.runtime.threads import Threads
from fastsvm.solver.costs import (
    ALL_ROWS_UP_TO,
    LEAST_ROWS,
    MOST_VARIABLES,
    STEPS_PER_VARIABLE,
    TRIAL_SAMPLE,
    TRIAL_SAMPLE_FROM,
    TRIAL_SEGMENT_FROM,
    TRIAL_STEPS,
    epoch_steps,
    plain_budget_ns,
    plain_segment_ns,
    plain_step_ns,
)
from fastsvm.solver.kkt import ZERO_RHO, measure
from fastsvm.solver.momentum import PAST_ROWS
from fastsvm.solver.problem import BETA, ERROR, LINEAR, MAGNITUDE, Problem
from fastsvm.solver.smo import FLOAT64_REDUCTION, WORK_ROWS, Goal, smo
from fastsvm.solver.solution import AIM, CONVERGED, MAX_ITER, STAGE_GOAL, UNFINISHED, Solution, Stopping, judge

STAGES = 6  # of SMO between proofs; under a margin normalisation the goal moves with the margin, and needs several

_measure = as_part(measure)
_judge = as_part(judge)
_smo = as_part(smo)


class _Batch(NamedTuple):
    """A Problem, as compiled code takes it."""

    table: Array
    samples: Array
    diagonal: Array  # `Gram.diagonal` of the samples
    sizes: Array  # `Gram.sizes` of the samples
    edges: Array  # of the segments
    normalisation: Array
    groups: int


class _Limits(NamedTuple):
    """For each segment."""

    tol: float
    proof: bool
    max_iter: int  # the caller's limit, which ends the fit
    step_budget: int  # our own, after which the round loop takes over
    all_rows_up_to: int
    epoch_steps: int


def solve(gram: Gram, problem: Problem, stopping: Stopping, threads: Threads) -> Solution:
    """Every segment that can be settled within the budget. The others are UNFINISHED, at a feasible beta."""
    height = _rows_allowed(gram, problem)
    if height and _is_promising(gram, problem, stopping, threads):
        return _attempt(gram, problem, height, stopping, threads)
    return Solution.unfinished(problem.start.copy(), problem.segments.count)


def _is_promising(gram: Gram, problem: Problem, stopping: Stopping, threads: Threads) -> bool:
    """A failed attempt costs a good part of what rounds do, so a large one is first tried in small."""
    size = int(problem.segments.sizes.max())
    if problem.segments.count > 1 and size > TRIAL_SEGMENT_FROM:
        trial = problem.part(0)  # the largest class pair comes first, and stands for the batch
    elif size > TRIAL_SAMPLE_FROM:
        stride = size // TRIAL_SAMPLE | 1  # odd, since classes may alternate
        trial = problem.take(np.arange(0, size, stride))
        stopping = Stopping(stopping.tol, TRIAL_STEPS)
    else:
        return True
    height = _rows_allowed(gram, trial)
    return height > 0 and _attempt(gram, trial, height, stopping, threads).statuses[0] == CONVERGED


def _rows_allowed(gram: Gram, problem: Problem) -> int:
    """The Gram rows that the budget pays for in each segment; 0 where they are too few to be worth starting."""
    size = int(problem.segments.sizes.max())
    if gram.lazy_cost == np.inf or size > MOST_VARIABLES:
        return 0
    affordable = int(plain_budget_ns(size) / size / max(1.0, gram.lazy_cost))
    rows = size if size <= ALL_ROWS_UP_TO else min(size, affordable)
    rows_of_start = np.count_nonzero(problem.start) / problem.segments.count
    return rows if rows >= max(min(size, LEAST_ROWS), rows_of_start) else 0


def _attempt(gram: Gram, problem: Problem, height: int, stopping: Stopping, threads: Threads) -> Solution:
    """With room for `height` Gram rows in each segment."""
    segments = problem.segments
    size = int(segments.sizes.max())
    width = padded(size, np.float64)
    affordable_steps = int(plain_budget_ns(size) / plain_step_ns(width))
    step_budget = min(stopping.step_limit, STEPS_PER_VARIABLE * max(size, 100), affordable_steps)
    limits = _Limits(
        float(stopping.tol), stopping.proof, stopping.step_limit, step_budget, ALL_ROWS_UP_TO, epoch_steps(size)
    )
    batch = _Batch(
        table=problem.table(),
        samples=problem.samples,
        diagonal=gram.diagonal(problem.samples),
        sizes=gram.sizes(problem.samples),
        edges=segments.edges,
        normalisation=problem.normalisation_records,
        groups=problem.groups,
    )
    solution = Solution.unfinished(batch.table[BETA], segments.count)
    segment_ns = plain_segment_ns(height * width, gram.lazy_cost)
    members = threads.members(segments.count, segment_ns)
    work = gram.scratch.array("plain", (members, WORK_ROWS * width), np.float64)
    past = np.empty((members, PAST_ROWS, width))
    with lazy_rows(gram, problem.samples, size, height, members) as lazy:
        results = solution._replace(primal_w=solution.margin[:0])  # Numba is slow to take an array of objects
        threads.run(_solve_segments, segments.count, segment_ns, batch, limits, lazy, work, past, results)
    return solution


@shared
def _solve_segments(
    start: int,
    stop: int,
    member: int,
    batch: _Batch,
    limits: _Limits,
    all_lazy: LazyRows,
    all_work: Array,
    all_past: Array,
    solution: Solution,
) -> None:
    """Each segment alternates between a proof and a stage of SMO, until the proof settles it or SMO is stuck."""
    lazy = of_member(all_lazy, member)
    for segment in range(start, stop):
        own = slice(batch.edges[segment], batch.edges[segment + 1])
        table = batch.table[:, own]
        if not _compute_first_rows(lazy, batch.samples[own], batch.table[BETA, own], limits.all_rows_up_to):
            continue
        is_stuck = False
        for stage in range(STAGES + 1):
            _recompute_errors(lazy, batch, own)
            _measure(table, ZERO_RHO, solution.stats, segment)
            stats = solution.stats[segment]
            rho = stats.rho[0], stats.rho[1]
            steps = solution.steps[segment]
            otherwise = MAX_ITER if steps == limits.max_iter else UNFINISHED
            status, margin = _judge(solution.stats, batch.normalisation, segment, limits.tol, limits.proof, otherwise)
            solution.statuses[segment] = status
            solution.margin[segment] = margin
            if status != UNFINISHED:
                _measure(table, rho, solution.stats, segment)  # the gap needs rho, and so a second pass
            if status != UNFINISHED or is_stuck or stage == STAGES:
                break
            floor = stats.violation * (STAGE_GOAL if batch.normalisation.size else FLOAT64_REDUCTION)
            target = max(AIM * limits.tol * margin, floor)
            goal = Goal(batch.groups, rho, target, limits.step_budget - steps, limits.epoch_steps)
            taken = _smo(lazy.values, table, goal, all_work[member], all_past[member], lazy, batch.diagonal[own])
            solution.steps[segment] = steps + taken
            is_stuck = taken == 0 or taken == goal.step_limit


@inner
def _compute_first_rows(lazy: LazyRows, samples: Array, betas: Array, all_rows_up_to: int) -> bool:
    """The rows that the start needs, and one at least. Returns whether they fit."""
    set_columns(lazy, samples)
    takes_all = samples.size <= min(all_rows_up_to, lazy.values.shape[0])
    for at in range(samples.size):
        if (betas[at] != 0 or takes_all) and reserve_row(lazy, at) < 0:
            return False
    if lazy.state[FILLED] == 0:
        reserve_row(lazy, 0)
    compute_rows(lazy, 0, lazy.state[FILLED])
    return True


@inner
def _recompute_errors(lazy: LazyRows, batch: _Batch, own: slice) -> None:
    """One segment's errors and their magnitudes, as `Gram.sums` gives them."""
    betas = batch.table[BETA, own]
    linear = batch.table[LINEAR, own]
    errors = batch.table[ERROR, own]
    magnitudes = batch.table[MAGNITUDE, own]
    sizes = batch.sizes[own]
    for at in range(betas.size):
        errors[at] = magnitudes[at] = 0.0
    weighted_size = 0.0
    for source in range(betas.size):
        beta = betas[source]
        if beta != 0:
            row = lazy.values[lazy.slots[source]]
            weighted_size += abs(beta) * sizes[source]
            for at in range(betas.size):
                errors[at] += beta * row[at]
                magnitudes[at] += abs(beta * row[at])
    for at in range(betas.size):
        errors[at] += linear[at]
        magnitudes[at] = roundoff(errors) * max(magnitudes[at], weighted_size * sizes[at])
