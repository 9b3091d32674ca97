"""Sequential minimal optimisation on one block of the Gram matrix.

Each step takes the variable i with the highest error that can fall, and the partner j that can rise for which the
objective drops most (Fan, Chen and Lin, 2005). It moves t = (E_i - E_j) / (K_ii + K_jj - 2 K_ij) from i to j, or as
much as the bounds allow. Bounds are additive masks, zero or infinite, so that both scans are branch-free vector loops.
They go by half vectors, so that their running values stay in registers.
Between epochs of steps, momentum.py moves all the betas at once.
"""

from typing import Any, NamedTuple

import numpy as np

from fastsvm.arrays import Array
from fastsvm.kernels.lazy import LazyRows, fetch_row
from fastsvm.kernels.tile.vectors import (
    first_half,
    fma,
    half_lanes,
    lane_numbers,
    largest,
    load_half,
    maximum,
    minimum,
    smallest,
    splat_half,
    store,
    where_above,
)
from fastsvm.runtime.compiling import inner, jit
from fastsvm.solver.kkt import Rho
from fastsvm.solver.momentum import end_epoch, remember
from fastsvm.solver.problem import BETA, ERROR, GROUP, LOWER, UPPER

# `work` is a flat array in the block's precision. It has these rows, each as wide as the block. The errors come first,
# so work[at] is an error. Group g's masks are rows FALL_MASK + 2 g and RISE_MASK + 2 g.
ERRORS, DIAGONAL, FALL_MASK, RISE_MASK = range(4)
WORK_ROWS = 6
LEAST_CURVATURE = 1e-24  # where the kernel has none, the step goes to a bound
# One call can lower the violation by about this factor, before rounding in its errors takes over.
FLOAT32_REDUCTION = 1e-5
FLOAT64_REDUCTION = 1e-13


class Goal(NamedTuple):
    """What one call of `smo` is to reach."""

    groups: int
    rho: Rho  # roughly; errors are held less their group's rho, so that float32 keeps their differences
    violation: float
    step_limit: int
    epoch_steps: int


@jit
def smo(gram: Array, table: Array, goal: Goal, work: Array, past: Array, lazy: LazyRows | None, diagonal: Any) -> int:
    """Step until the goal's violation or its step limit. Updates the table's betas and errors; returns the steps.

    `work` and `past` are room to work in: WORK_ROWS rows as wide as `gram`, and PAST_ROWS as wide as the table.
    With `lazy`, `gram` holds only the rows computed so far, `diagonal` stands in for its own, and the steps also end
    when there is no room for another row.
    """
    size = table.shape[1]
    width = -(-size // half_lanes(work)) * half_lanes(work)
    _fill_work(table, goal.rho, work, width)
    for at in range(size):
        work[DIAGONAL * width + at] = gram[at, at] if lazy is None else diagonal[at]
    steps = row_i = row_j = 0
    amount = 0.0
    epoch_end = 2 * goal.epoch_steps  # the first epoch is never followed, since many blocks are then nearly solved
    streak = 0
    while True:
        violation = -np.inf
        i = 0
        for group in range(goal.groups):  # the first group's scan also applies the last step to all errors
            spread, highest = _update_and_scan(gram, work, width, row_i, row_j, 0.0 if group else amount, group)
            if spread > violation:
                violation = spread
                i = highest
        if not violation > goal.violation or steps >= goal.step_limit:
            break
        if steps == goal.epoch_steps:
            remember(table, work, past)
        elif steps == epoch_end:
            epoch_end += goal.epoch_steps
            had_momentum = streak > 0
            streak = end_epoch(gram, table, work, past, streak, lazy)
            if had_momentum or streak:  # betas may have moved, so the scan is out of date
                for at in range(size):
                    _set_masks(table, at, work, width)
                amount = 0.0
                continue
        row_i = _row(lazy, i)
        if row_i < 0:
            break
        j = _best_partner(gram[row_i], work, width, i, int(table[GROUP, i]))
        row_j = _row(lazy, j)
        if row_j < 0:
            break
        curvature = np.float64(gram[row_i, i]) + gram[row_j, j] - 2.0 * gram[row_i, j]
        amount = _move(table, i, j, (np.float64(work[i]) - work[j]) / max(curvature, LEAST_CURVATURE))
        if amount == 0.0:
            break
        _set_masks(table, i, work, width)
        _set_masks(table, j, work, width)
        steps += 1
    for at in range(size):
        table[ERROR, at] = work[at] + (goal.rho[1] if table[GROUP, at] else goal.rho[0])
    return steps


@inner
def _fill_work(table: Array, rho: Rho, work: Array, width: int) -> None:
    """All but the diagonal. Spare columns, and the masks of a variable's other group, allow no move."""
    for at in range(width):
        work[ERRORS * width + at] = work[DIAGONAL * width + at] = 0.0
        for mask in range(FALL_MASK, WORK_ROWS):
            work[mask * width + at] = np.inf
        if at < table.shape[1]:
            work[at] = table[ERROR, at] - (rho[1] if table[GROUP, at] else rho[0])
            _set_masks(table, at, work, width)


@inner
def _row(lazy: LazyRows | None, at: int) -> int:
    """Where a variable's row stands in `gram`; -1 if there is no room for it."""
    if lazy is None:
        return at
    return fetch_row(lazy, at)


@inner
def _set_masks(table: Array, at: int, work: Array, width: int) -> None:
    place = 2 * int(table[GROUP, at]) * width + at
    work[place + FALL_MASK * width] = 0.0 if table[BETA, at] > table[LOWER, at] else np.inf
    work[place + RISE_MASK * width] = 0.0 if table[BETA, at] < table[UPPER, at] else np.inf


@inner
def _update_and_scan(
    gram: Array, work: Array, width: int, row_i: int, row_j: int, amount: float, group: int
) -> tuple[float, int]:
    """Update the errors for `amount` moved between these rows.

    Returns the group's violation, and its variable with the highest error that can fall.
    """
    stride = gram.shape[1]
    amounts = splat_half(work, amount)
    highest = splat_half(work, -np.inf)
    lowest = splat_half(work, np.inf)
    places = best_places = first_half(lane_numbers(work))
    for at in range(0, width, half_lanes(work)):
        change = load_half(gram, row_j * stride + at) - load_half(gram, row_i * stride + at)
        errors = fma(amounts, change, load_half(work, at))
        store(work, at, errors)
        falling = errors - load_half(work, (FALL_MASK + 2 * group) * width + at)
        rising = errors + load_half(work, (RISE_MASK + 2 * group) * width + at)
        best_places = where_above(falling, highest, places, best_places)
        highest = maximum(falling, highest)
        lowest = minimum(rising, lowest)
        places = places + half_lanes(work)
    top = largest(highest)
    return top - smallest(lowest), int(smallest(where_above(top, highest, width, best_places)))


@inner
def _best_partner(row: Array, work: Array, width: int, i: int, group: int) -> int:
    """The j that can rise with the largest (E_i - E_j)**2 / curvature; the first of equals."""
    error_i = splat_half(work, work[i])
    diagonal_i = splat_half(work, work[DIAGONAL * width + i])
    best_gains = splat_half(work, -1.0)
    places = best_places = first_half(lane_numbers(work))
    for at in range(0, width, half_lanes(work)):
        slope = maximum(error_i - load_half(work, at) - load_half(work, (RISE_MASK + 2 * group) * width + at), 0.0)
        curvature = fma(load_half(row, at), -2.0, diagonal_i + load_half(work, DIAGONAL * width + at))
        gains = slope * (slope / maximum(curvature, LEAST_CURVATURE))
        best_places = where_above(gains, best_gains, places, best_places)
        best_gains = maximum(gains, best_gains)
        places = places + half_lanes(work)
    return int(smallest(where_above(largest(best_gains), best_gains, width, best_places)))


@inner
def _move(table: Array, i: int, j: int, amount: float) -> float:
    """Move up to `amount` from i to j, and return how much. A beta within rounding of its bound lands on it."""
    old_i = table[BETA, i]
    old_j = table[BETA, j]
    room_down = old_i - table[LOWER, i]
    room_up = table[UPPER, j] - old_j
    amount = min(amount, room_down, room_up)
    if i == j or not amount > 0 or table[GROUP, i] != table[GROUP, j]:  # every gain underflowed
        return 0.0
    reach = amount + 4e-15 * max(amount, abs(old_i), abs(old_j))
    table[BETA, i] = table[LOWER, i] if reach >= room_down else old_i - amount
    table[BETA, j] = table[UPPER, j] if reach >= room_up else old_j + amount
    return amount if table[BETA, i] != old_i or table[BETA, j] != old_j else 0.0
