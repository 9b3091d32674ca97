"""Many small programmes in one compiled call, for which rounds would cost more than the arithmetic.

Each is solved by SMO on its whole float64 Gram block, and proved by errors recomputed from that block. One that this
does not settle is left unfinished, for the round loop to go on with.
"""

import sys
from typing import NamedTuple

import numpy as np

from fastsvm.jit import as_part, inner
from fastsvm.kernels.gram import Gram
from fastsvm.kernels.vectors import aligned, lanes, padded, roundoff
from fastsvm.matrices import Array, distinct
from fastsvm.solver.problem import BETA, ERROR, LINEAR, MAGNITUDE, Problem
from fastsvm.solver.smo import WORK_ROWS, smo
from fastsvm.solver.solution import AIM, MAX_ITER, NO_HULLS, STAGE_GOAL, UNFINISHED, Solution, Stopping, judge
from fastsvm.solver.tally import BOTH, COUNTS, LEVEL, MARGIN, VIOLATION, count
from fastsvm.team import shared
from fastsvm.threads import Threads

SMALL = 400  # variables
PATIENCE = 50  # SMO steps for each variable, after which Newton steps may do better
STAGES = 6
_count, _judge, _smo = map(as_part, (count, judge, smo))


class _Limits(NamedTuple):
    tol: float
    steps: int
    proof: bool
    groups: int


class SmallGram:
    """The values among a few rows, all stored. They last until the thread makes its next SmallGram."""

    def __init__(self, gram: Gram, rows: Array, threads: Threads) -> None:
        self.rows, self.threads = distinct(rows), threads
        self.values, self.sizes = gram.block(self.rows, np.float64, threads, "small"), gram.sizes(self.rows)

    def solve(self, problem: Problem, stopping: Stopping) -> Solution:
        runs, table, largest = problem.runs, problem.table(), int(problem.runs.sizes.max())
        statuses, steps = np.empty((2, runs.count), np.int64)
        solution = Solution(table[BETA], statuses, steps, np.empty((runs.count, *COUNTS)))
        cost, width = 2000 + largest * (100 + largest), padded(largest, np.float64)
        members = self.threads.members(runs.count * cost) if runs.count > 1 else 1
        is_whole = runs.count == 1 and largest == self.rows.size  # then the values are in the variables' order
        blocks = self.values[None] if is_whole else _buffers(members, largest, width)
        max_iter = stopping.max_iter if stopping.max_iter >= 0 else sys.maxsize
        limits = _Limits(float(stopping.tol), max_iter, stopping.proof, problem.groups)
        source = self.values[: 0 if is_whole else None], self.sizes, self.rows.searchsorted(problem.samples)
        posed = table, runs.edges, NO_HULLS if problem.hulls is None else problem.hulls, limits
        work = _buffers(members, 1, WORK_ROWS * width)
        self.threads.run(_solve_each, runs.count, cost, *source, *posed, blocks, work, *solution[1:])
        return solution

    def sums(self, targets: Array, owners: Array, edges: Array, sources: Array, weights: Array) -> Array:
        """For each target, the weighted sum of its values with sources[edges[owner] : edges[owner + 1]]."""
        sums, places = np.empty(targets.size), (self.rows.searchsorted(targets), self.rows.searchsorted(sources))
        self.threads.run(
            _add_own, sums.size, sources.size / edges.size, self.values, *places, owners, edges, weights, sums
        )
        return sums


def _buffers(count: int, height: int, width: int) -> Array:
    return aligned(count * height * width, np.float64).reshape(count, height, width)


@shared
def _solve_each(
    start: int,
    stop: int,
    member: int,
    values: Array,
    sizes: Array,
    places: Array,
    tables: Array,
    edges: Array,
    hulls: Array,
    limits: _Limits,
    blocks: Array,
    work: Array,
    statuses: Array,
    steps: Array,
    counts: Array,
) -> None:
    """With no `values`, the block is already in place."""
    block = blocks[member]
    for run in range(start, stop):
        own, table, tally = places[edges[run] : edges[run + 1]], tables[:, edges[run] : edges[run + 1]], counts[run]
        if values.size:
            _gather(values, own, block)
        taken, patience = 0, min(limits.steps, PATIENCE * max(own.size, 100))
        for stage in range(STAGES + 1):
            _recompute(block, sizes, own, tables, edges[run])
            _count(table, 0.0, 0.0, tally)
            otherwise = MAX_ITER if taken == limits.steps else UNFINISHED
            status = _judge(tally, hulls, run, limits.tol, limits.proof, otherwise)
            if status != UNFINISHED or taken == patience or stage == STAGES:
                break
            depth = tally[BOTH, VIOLATION] * (STAGE_GOAL if hulls.size else 1e-13)
            target = max(AIM * limits.tol * tally[BOTH, MARGIN], depth)
            levels = tally[0, LEVEL], tally[1, LEVEL]
            taken += _smo(block, table, limits.groups, *levels, target, patience - taken, work[member, 0])
        _count(table, tally[0, LEVEL], tally[1, LEVEL], tally)  # for the gap
        statuses[run], steps[run] = _judge(tally, hulls, run, limits.tol, limits.proof, otherwise), taken


@inner
def _gather(values: Array, own: Array, block: Array) -> None:
    for row in range(own.size):
        source, out = values[own[row]], block[row]
        for column in range(own.size):
            out[column] = source[np.uint64(own[column])]
        for column in range(own.size, -(-own.size // lanes(block)) * lanes(block)):
            out[column] = 0.0


@inner
def _recompute(block: Array, sizes: Array, own: Array, tables: Array, first: int) -> None:
    """The errors and their magnitudes, as Gram.sums gives them."""
    errors, magnitudes, by_size = tables[ERROR, first:], tables[MAGNITUDE, first:], 0.0
    for at in range(own.size):
        errors[at] = magnitudes[at] = 0.0
    for source in range(own.size):
        beta, row = tables[BETA, first + source], block[source]
        if beta != 0:
            by_size += abs(beta) * sizes[own[source]]
            for at in range(own.size):
                errors[at] += beta * row[at]
                magnitudes[at] += abs(beta * row[at])
    for at in range(own.size):
        errors[at] += tables[LINEAR, first + at]
        magnitudes[at] = roundoff(block) * max(magnitudes[at], by_size * sizes[own[at]])


@shared
def _add_own(
    start: int,
    stop: int,
    _: int,
    values: Array,
    targets: Array,
    sources: Array,
    owners: Array,
    edges: Array,
    weights: Array,
    sums: Array,
) -> None:
    for at in range(start, stop):
        total, row = 0.0, values[targets[at]]
        for term in range(edges[owners[at]], edges[owners[at] + 1]):
            total += weights[term] * row[np.uint64(sources[term])]
        sums[at] = total
