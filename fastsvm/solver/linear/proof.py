"""The float64 proof of a beta, from w = Z' beta. It has the statistics and the rounding allowance of every driver."""

import numpy as np

from fastsvm.arrays import Array
from fastsvm.kernels.features import Features
from fastsvm.kernels.tile.vectors import ROUNDOFF
from fastsvm.runtime.compiling import jit
from fastsvm.solver.kkt import KktStats
from fastsvm.solver.linear.problem import LinearProblem
from fastsvm.solver.problem import BETA, ERROR, LINEAR, LOWER, MAGNITUDE, TABLE_ROWS, UPPER

CHUNK = 1 << 14  # variables in one table, which then stays in the cache


def prove(features: Features, problem: LinearProblem, beta: Array) -> tuple[KktStats, Array]:
    """The statistics of `beta`, and its w. Rho is minus the intercept, also where that is penalised."""
    w = features.combine(beta)
    if problem.sums_to_zero:
        w[-1] = 0.0
    errors = features.project(w)
    errors += problem.linear
    ridge = np.empty(0) if problem.ridge is None else problem.ridge
    if ridge.size:
        errors += ridge * beta
    scaling = problem.intercept_scaling or 0.0
    sizes = features.norms()
    sizes += scaling**2
    np.sqrt(sizes, out=sizes)
    stats = _measure(problem, beta, errors, sizes)
    rho = stats.rho[0] if problem.sums_to_zero else 0.0
    stats.records["gap"] = _gap(beta, errors, rho, problem.lower, problem.upper, ridge)
    if not problem.sums_to_zero:
        stats.records["rho"] = -scaling * w[-1]
    return stats, w


def _measure(problem: LinearProblem, beta: Array, errors: Array, sizes: Array) -> KktStats:
    rounding = ROUNDOFF[np.float64] * np.einsum("i,i", np.abs(beta), sizes)
    parts = []
    for start in range(0, beta.size, CHUNK):
        own = slice(start, start + CHUNK)
        table = np.zeros((TABLE_ROWS, beta[own].size))
        table[ERROR] = errors[own]
        table[BETA] = beta[own]
        table[LOWER] = problem.lower[own]
        table[UPPER] = problem.upper[own]
        table[LINEAR] = problem.linear[own]
        table[MAGNITUDE] = rounding * sizes[own]
        parts.append(KktStats.of(table))
    if not problem.sums_to_zero:
        # Without the constraint, free variables need an error of 0. So add one that has it, for the others to match.
        slack = np.zeros((TABLE_ROWS, 1))
        slack[LOWER] = -1.0
        slack[UPPER] = 1.0
        parts.append(KktStats.of(slack))
    return parts[0] if len(parts) == 1 else KktStats.merge(parts)


@jit
def _gap(beta: Array, errors: Array, rho: float, lower: Array, upper: Array, ridge: Array) -> float:
    """The duality gap: what each variable alone could gain if w stayed as it is. `ridge` may be empty."""
    gap = 0.0
    for at in range(beta.size):
        slope = errors[at] - rho
        if ridge.size:
            move = min(max(beta[at] - slope / ridge[at], lower[at]), upper[at]) - beta[at]
            gap -= move * (slope + ridge[at] * move / 2)
        else:
            gap += max(slope * (beta[at] - lower[at]), slope * (beta[at] - upper[at]))
    return gap
