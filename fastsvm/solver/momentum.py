"""Momentum for SMO: after each epoch of steps, beta goes on in the direction that the epoch took it.

On an ill-conditioned block, SMO zigzags along a valley. Nesterov's extrapolation follows the valley, and costs little:
the errors are linear in beta, so they are extrapolated too. Only a variable that a bound holds back needs its Gram row.
An epoch that leaves the objective higher is undone, so the objective falls from each kept epoch to the next.
"""

from typing import Any

from fastsvm.arrays import Array
from fastsvm.kernels.lazy import LazyRows
from fastsvm.runtime.compiling import inner
from fastsvm.solver.problem import BETA, ERROR, GROUP, LOWER, UPPER

PAST_ROWS = 2  # `past` is a table with only ERROR and BETA: those at the end of the last kept epoch
MOST_MOMENTUM = 0.95  # on blocks of magic04 at C = 1000, 0.9 took up to twice the steps, and no limit up to 1.3 times
# An epoch is followed only if the objective still falls at its end, by this share of the slope at its start. Where
# steps hardly interact, each leaves its variables at their best, and momentum would add up to 50% more steps.
LEAST_SLOPE_SHARE = 0.1


@inner
def remember(table: Array, errors: Array, past: Array) -> None:
    """Make the present `past`."""
    for at in range(table.shape[1]):
        past[BETA, at] = table[BETA, at]
        past[ERROR, at] = errors[at]


@inner
def end_epoch(gram: Array, table: Array, errors: Array, past: Array, streak: int, lazy: LazyRows | None) -> int:
    """Move the table's betas, and `errors` with them. Returns the new streak: the epochs followed in a row."""
    first_slope, last_slope = _slopes(table, errors, past)
    if streak and first_slope + last_slope > 0:  # the objective is quadratic, so it has changed by their mean
        for at in range(table.shape[1]):
            table[BETA, at] = past[BETA, at]
            errors[at] = past[ERROR, at]
        return 0
    if not last_slope < LEAST_SLOPE_SHARE * first_slope:
        remember(table, errors, past)
        return 0
    _extrapolate(gram, table, errors, past, min((streak + 1) / (streak + 3), MOST_MOMENTUM), lazy)
    return streak + 1


@inner
def _slopes(table: Array, errors: Array, past: Array) -> tuple[float, float]:
    """Of the objective along the way from `past` to the present, at either end."""
    first_slope = last_slope = 0.0
    for at in range(table.shape[1]):
        change = table[BETA, at] - past[BETA, at]
        first_slope += change * past[ERROR, at]
        last_slope += change * errors[at]
    return first_slope, last_slope


@inner
def _extrapolate(gram: Array, table: Array, errors: Array, past: Array, momentum: float, lazy: Any) -> None:
    """The present becomes `past`, and beta goes on by `momentum` times its change, as far as it stays feasible."""
    size = table.shape[1]
    for at in range(size):
        error = errors[at]
        errors[at] = error + momentum * (error - past[ERROR, at])
        past[ERROR, at] = error
    first_surplus = second_surplus = 0.0  # of each group's sum
    for at in range(size):
        beta = table[BETA, at]
        wanted = beta + momentum * (beta - past[BETA, at])
        past[BETA, at] = beta
        table[BETA, at] = wanted
        allowed = min(max(wanted, table[LOWER, at]), table[UPPER, at])
        if allowed != wanted:
            _set_beta(gram, table, errors, at, allowed, lazy)
        if table[GROUP, at]:
            second_surplus += allowed - beta
        else:
            first_surplus += allowed - beta
    for group, surplus in enumerate((first_surplus, second_surplus)):
        _take_back(gram, table, errors, past, group, surplus, lazy)


@inner
def _take_back(gram: Array, table: Array, errors: Array, past: Array, group: int, surplus: float, lazy: Any) -> None:
    """Restore a group's sum, by undoing the first few moves that added to its surplus."""
    for at in range(table.shape[1]):
        if surplus == 0:
            break
        move = table[BETA, at] - past[BETA, at]
        if table[GROUP, at] == group and move != 0 and (move > 0) == (surplus > 0):
            if abs(move) <= abs(surplus):
                beta = past[BETA, at]
                surplus -= move
            else:
                beta = min(max(table[BETA, at] - surplus, table[LOWER, at]), table[UPPER, at])
                surplus = 0.0
            _set_beta(gram, table, errors, at, beta, lazy)


@inner
def _set_beta(gram: Array, table: Array, errors: Array, variable: int, beta: float, lazy: LazyRows | None) -> None:
    """For a variable that SMO has moved, and whose row is therefore in `gram`."""
    row = gram[variable] if lazy is None else gram[lazy.slots[variable]]
    change = errors.dtype.type(beta - table[BETA, variable])
    table[BETA, variable] = beta
    for at in range(table.shape[1]):
        errors[at] += change * row[at]
