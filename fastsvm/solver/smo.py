"""Sequential minimal optimisation on one block of the Gram matrix.

Each step takes the variable i with the highest error that can fall, and the partner j that can rise for which the
objective drops most (Fan, Chen and Lin, 2005). It moves t = (E_i - E_j) / (K_ii + K_jj - 2 K_ij) from i to j, or as
much as the bounds allow. Bounds are additive masks, zero or infinite, so that both scans are branch-free vector loops.
"""

from typing import Any

import numpy as np

from fastsvm.arrays import Array
from fastsvm.kernels.lazy import LazyRows, fetch
from fastsvm.kernels.tile.vectors import (
    fma,
    lane_numbers,
    lanes,
    largest,
    load,
    maximum,
    minimum,
    smallest,
    splat,
    store,
    where_above,
)
from fastsvm.runtime.compiling import inner, jit
from fastsvm.solver.problem import BETA, ERROR, GROUP, LOWER, UPPER

# `work` has these rows, each as wide as the block. The masks come twice, once for each group.
ERRORS, DIAGONAL, FALL_MASK, RISE_MASK, WORK_ROWS = 0, 1, 2, 3, 6
LEAST_CURVATURE = 1e-24  # where the kernel has none, the step goes to a bound


@jit
def smo(
    gram: Array,
    table: Array,
    groups: int,
    level_0: float,
    level_1: float,
    target: float,
    limit: int,
    work: Array,
    lazy: LazyRows | None,
    diagonal: Any,
) -> int:
    """Step until the violation is within `target`, or `limit` times. Updates the table's betas and errors.

    Errors are held in the block's precision, less their group's level so that float32 keeps their differences.
    With `lazy`, the block holds only the rows so far, and the steps also end when there is no room for another.
    """
    size = table.shape[1]
    width = -(-size // lanes(work)) * lanes(work)
    for at in range(width):
        work[ERRORS * width + at] = work[DIAGONAL * width + at] = 0.0
        for mask in range(FALL_MASK, WORK_ROWS):
            work[mask * width + at] = np.inf
        if at < size:
            work[at] = table[ERROR, at] - (level_1 if table[GROUP, at] else level_0)
            work[DIAGONAL * width + at] = gram[at, at] if lazy is None else diagonal[at]
            _set_masks(table, at, work, width)
    steps, row_i, row_j, amount = 0, 0, 0, 0.0
    while True:
        violation, falling = -np.inf, 0
        for group in range(groups):
            spread, top = _update_and_scan(gram, work, width, row_i, row_j, 0.0 if group else amount, group)
            if spread > violation:
                violation, falling = spread, top
        if not violation > target or steps >= limit:
            break
        i, row_i = falling, _row(lazy, falling)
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
        table[ERROR, at] = work[at] + (level_1 if table[GROUP, at] else level_0)
    return steps


@inner
def _row(lazy: LazyRows | None, at: int) -> int:
    if lazy is None:
        return at
    return fetch(lazy, at)


@inner
def _set_masks(table: Array, at: int, work: Array, width: int) -> None:
    first = 2 * int(table[GROUP, at]) * width + at
    work[first + FALL_MASK * width] = 0.0 if table[BETA, at] > table[LOWER, at] else np.inf
    work[first + RISE_MASK * width] = 0.0 if table[BETA, at] < table[UPPER, at] else np.inf


@inner
def _update_and_scan(
    gram: Array, work: Array, width: int, i: int, j: int, amount: float, group: int
) -> tuple[float, int]:
    """Update the errors for `amount` moved between these rows. Returns the group's violation and its highest faller."""
    stride, step = gram.shape[1], splat(work, amount)
    high, low, here = splat(work, -np.inf), splat(work, np.inf), lane_numbers(work)
    best = here
    for at in range(0, width, lanes(work)):
        errors = fma(step, load(gram, j * stride + at) - load(gram, i * stride + at), load(work, at))
        store(work, at, errors)
        falling = errors - load(work, (FALL_MASK + 2 * group) * width + at)
        best = where_above(falling, high, here, best)
        high = maximum(falling, high)
        low = minimum(errors + load(work, (RISE_MASK + 2 * group) * width + at), low)
        here = here + lanes(work)
    top = largest(high)
    return top - smallest(low), int(smallest(where_above(top, high, width, best)))


@inner
def _best_partner(row: Array, work: Array, width: int, i: int, group: int) -> int:
    error, own = splat(work, work[i]), splat(work, work[DIAGONAL * width + i])
    high, here = splat(work, -1.0), lane_numbers(work)
    best = here
    for at in range(0, width, lanes(work)):
        slope = maximum(error - load(work, at) - load(work, (RISE_MASK + 2 * group) * width + at), 0.0)
        curvature = fma(load(row, at), -2.0, own + load(work, DIAGONAL * width + at))
        gain = slope * (slope / maximum(curvature, LEAST_CURVATURE))
        best = where_above(gain, high, here, best)
        high = maximum(gain, high)
        here = here + lanes(work)
    return int(smallest(where_above(largest(high), high, width, best)))


@inner
def _move(table: Array, i: int, j: int, amount: float) -> float:
    """Move up to `amount` from i to j. A variable that ends within rounding of its bound lands on it exactly."""
    before_i, before_j = table[BETA, i], table[BETA, j]
    down, up = before_i - table[LOWER, i], table[UPPER, j] - before_j
    amount = min(amount, down, up)
    if i == j or not amount > 0 or table[GROUP, i] != table[GROUP, j]:  # every gain underflowed
        return 0.0
    reach = amount + 4e-15 * max(amount, abs(before_i), abs(before_j))
    table[BETA, i] = table[LOWER, i] if reach >= down else before_i - amount
    table[BETA, j] = table[UPPER, j] if reach >= up else before_j + amount
    return amount if table[BETA, i] != before_i or table[BETA, j] != before_j else 0.0
