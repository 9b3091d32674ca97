"""Dual coordinate descent, which keeps w up to date. On sparse text it needs no more than a few dozen passes.

One beta moves at a time, so a sum of 0 cannot be kept. It is reached by the method of multipliers: the constant column
penalises the sum, and after each pass the intercept keeps what that penalty has added to it.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastsvm.arrays import Array
from fastsvm.kernels.features import LocalFeatures
from fastsvm.kernels.row_passes import ROWS_AHEAD, add_row, ahead_of, dot, prefetch_row
from fastsvm.kernels.tile.vectors import prefetch
from fastsvm.runtime.compiling import inner, jit
from fastsvm.solver.linear.effort import Effort
from fastsvm.solver.linear.hessian import MOST_FACTORED
from fastsvm.solver.linear.problem import LinearProblem

MOST_SWEEPS = 5000  # over the active variables, which may be few
MOST_STEPS = 60  # slower convergence means bad conditioning, which Newton's method does not mind
# For the hinge, where Newton's method would need conjugate gradients. On two classes of news20, at C = 1 to 100, a
# limit of 60 takes 2 to 4 times as long.
MOST_STEPS_UNFACTORED = 500
# A move is made as if its row were this many times shorter in square, and so overshoots; below 2 it still descends.
# On news20 that saves a quarter of the passes.
OVER_RELAXATION = 1.7
EARLY_RESTORE = 300  # shrunk variables come back once when the violation is this many times the goal

# Told the violation, and a function that gives a feasible beta.
Watcher = Callable[[float, Callable[[], Array]], None]


class _Variables(NamedTuple):
    samples: Array
    beta: Array
    linear: Array
    lower: Array
    upper: Array
    ridge: Array
    curvatures: Array


def descend(features: LocalFeatures, problem: LinearProblem, goal: float, effort: Effort, watch: Watcher) -> Array:
    """A beta, from the problem's start. Its violation is about `goal`, unless progress is slow or a limit is met."""
    size = problem.samples.size
    ridge = np.zeros(size) if problem.ridge is None else problem.ridge
    curvatures = np.maximum((features.norms() + features.bias**2) / OVER_RELAXATION + ridge, 1e-300)
    beta = problem.start.copy()
    variables = _Variables(problem.samples, beta, problem.linear, problem.lower, problem.upper, ridge, curvatures)
    w = features.combine(beta)
    active = np.arange(size)
    restore_at = EARLY_RESTORE * goal
    violation = np.inf
    is_unfactored_hinge = problem.is_hinge and features.width > MOST_FACTORED
    most_steps = MOST_STEPS_UNFACTORED if is_unfactored_hinge else MOST_STEPS
    for sweep in range(MOST_SWEEPS):
        if effort.is_spent or effort.steps > most_steps:
            break
        covers_all = active.size == size
        effort.add(active.size)
        kept, violation = _sweep(features.rows, features.bias, variables, active, violation / 2, np.uint64(sweep), w)
        active = active[:kept]
        if problem.sums_to_zero:
            w[-1] += features.bias * beta.sum()
        if covers_all and violation <= goal:
            break
        watch(violation, lambda: problem.balanced(beta))
        if violation <= restore_at:
            restore_at = goal
            active = np.arange(size)
    return problem.balanced(beta)


@jit
def _sweep(
    rows: Any, bias: float, variables: _Variables, active: Array, slack: float, seed: np.uint64, w: Array
) -> tuple[int, float]:
    """Move each active variable, in random order. One that is held on its bound by more than `slack` is dropped.

    Returns how many remain, at the front of `active`, and the violation among the errors that were seen.
    """
    samples, beta, linear, lower, upper, ridge, curvatures = variables
    last = w.size - 1
    kept = 0
    highest_falling = 0.0
    lowest_rising = 0.0
    _shuffle(active, seed)
    for place in range(active.size):
        _prefetch_ahead(rows, variables, active, place)
        at = active[place]
        error = dot(rows, samples[at], w) + bias * w[last] + linear[at] + ridge[at] * beta[at]
        if (beta[at] == lower[at] and error > slack) or (beta[at] == upper[at] and error < -slack):
            continue
        active[kept] = at
        kept += 1
        moved = min(max(beta[at] - error / curvatures[at], lower[at]), upper[at])
        if moved != beta[at]:
            highest_falling = max(highest_falling, error)
            lowest_rising = min(lowest_rising, error)
            add_row(rows, samples[at], moved - beta[at], w)
            w[last] += bias * (moved - beta[at])
            beta[at] = moved
    return kept, highest_falling - lowest_rising


@inner
def _shuffle(values: Array, seed: np.uint64) -> None:
    """Fisher and Yates's, with the high bits of Knuth's generator. NumPy's own would hold the GIL."""
    for place in range(values.size):
        seed = seed * np.uint64(6364136223846793005) + np.uint64(1)
        drawn = place + ((np.int64(seed >> np.uint64(33)) * (values.size - place)) >> 31)
        values[place], values[drawn] = values[drawn], values[place]


@inner
def _prefetch_ahead(rows: Any, variables: _Variables, active: Array, place: int) -> None:
    """The order is random, so what a variable needs is asked for early: first its own numbers, and then its row."""
    samples, beta, linear, lower, upper, ridge, curvatures = variables
    later = active[min(place + 2 * ROWS_AHEAD, active.size - 1)]
    prefetch(samples, later)
    for values in (beta, linear, lower, upper, ridge, curvatures):
        prefetch(values, later)
    prefetch_row(rows, samples[active[ahead_of(place, active)]])
