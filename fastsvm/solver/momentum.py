"""Momentum for SMO: after each epoch of steps, beta goes on in the direction that the epoch took it.

On an ill-conditioned block, SMO zigzags along a valley. Nesterov's extrapolation follows the valley, and costs little:
the errors are linear in beta, so they are extrapolated too. Only a variable that a bound holds back needs its Gram row.
An epoch that leaves the objective higher is undone, so the objective falls from each kept epoch to the next.
"""

from typing import Any, NamedTuple

import numpy as np

from fastsvm.arrays import Array
from fastsvm.kernels.lazy import LazyRows
from fastsvm.runtime.compiling import inner
from fastsvm.solver.problem import BETA, ERROR, GROUP, LOWER, UPPER

PAST_ROWS = 2  # `past` is a table with only ERROR and BETA: those at the end of the last kept epoch
SLOW_RATIO = 0.25  # an epoch is slow if it gains more than this share of the last one's gain; 0.06 to 0.5 do alike
MOST_MOMENTUM = 0.95  # on blocks of magic04 at C = 1000, 0.9 took up to twice the steps, and no limit up to 1.3 times


class Pace(NamedTuple):
    """How the last epochs went."""

    gain: float  # the last one's fall in the objective
    slow_epochs: int  # in a row; momentum grows with them, and would only disturb a quick descent


@inner
def begin_epochs(table: Array, errors: Array, past: Array) -> Pace:
    """Make the present `past`, with no momentum."""
    for at in range(table.shape[1]):
        past[BETA, at] = table[BETA, at]
        past[ERROR, at] = errors[at]
    return Pace(np.inf, 0)


@inner
def end_epoch(gram: Array, table: Array, errors: Array, past: Array, pace: Pace, lazy: LazyRows | None) -> Pace:
    """Move the table's betas, and `errors` with them."""
    gain = -_objective_change(table, errors, past)
    if pace.slow_epochs and gain < 0:
        for at in range(table.shape[1]):
            table[BETA, at] = past[BETA, at]
            errors[at] = past[ERROR, at]
        return Pace(np.inf, 0)
    if not gain > SLOW_RATIO * pace.gain:
        begin_epochs(table, errors, past)
        return Pace(gain, 0)
    slow_epochs = pace.slow_epochs + 1
    _extrapolate(gram, table, errors, past, min(slow_epochs / (slow_epochs + 2), MOST_MOMENTUM), lazy)
    return Pace(gain, slow_epochs)


@inner
def _objective_change(table: Array, errors: Array, past: Array) -> float:
    """Since `past`. The trapezium rule is exact for a quadratic."""
    twice_change = 0.0
    for at in range(table.shape[1]):
        twice_change += (table[BETA, at] - past[BETA, at]) * (errors[at] + past[ERROR, at])
    return twice_change / 2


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
