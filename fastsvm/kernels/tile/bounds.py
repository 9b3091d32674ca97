"""What follows from a kernel's formula: whether the tile can compute it, how large it gets, and how it is rounded."""

import math

import numpy as np

from fastsvm.arrays import Array
from fastsvm.errors import DataError
from fastsvm.kernels.function import (
    CURVES,
    DIFFERENCES,
    DOT,
    EXP2,
    NORM_POWERS,
    POWER,
    PRODUCTS,
    RATIO,
    TANH,
    Formula,
    Kernel,
)
from fastsvm.kernels.tile.exponential import MAX_EXPONENT
from fastsvm.kernels.tile.sweep import SUM_ROUNDINGS
from fastsvm.kernels.tile.vectors import ROUNDOFF
from fastsvm.runtime.compiling import inner, jit_brief

MAX_NORM = 1e300
MAX_VALUE_DIGITS = 150  # so that the square of a kernel value is finite
FAR = 64.0  # beyond this distance, times the rate, a radial K is so small that its whole value counts as error
ROUNDOFF32 = ROUNDOFF[np.float32]
MAX_ROUNDINGS = 0.1 / ROUNDOFF32  # with more, the products of rounding errors would count too


def checked_formula(kernel: Kernel, direct: bool) -> Formula:
    """The kernel's formula, if the tile can compute it, with the one set of types that the tile is compiled for."""
    metric, curve, scale, norm_weight, constant, degree = kernel.formula(direct)
    if metric not in NORM_POWERS:
        fault = f"it knows no metric {metric!r}"
    elif curve not in CURVES:
        fault = f"it knows no curve {curve!r}"
    elif kernel.norm_power != NORM_POWERS[metric]:
        fault = f"its metric needs norm_power = {NORM_POWERS[metric]}"
    elif degree < 0 or degree != int(degree):
        fault = "the degree must be a whole number of 0 or more"
    elif kernel.radial and (curve != EXP2 or constant != 0 or (direct and metric not in DIFFERENCES)):
        fault = "a radial kernel must be exp(-rate * distance), with a direct form"
    else:
        return Formula(int(metric), int(curve), float(scale), float(norm_weight), float(constant), int(degree))
    raise NotImplementedError(f"The tile cannot compute the {kernel.name} kernel: {fault}.")


def _slope(formula: Formula) -> float:
    """Between rows of up to some norm, |argument| is at most slope * norm + |constant|."""
    metric_per_norm = 1 if formula.metric in PRODUCTS else 2 ** NORM_POWERS[formula.metric]
    return abs(formula.scale) * metric_per_norm + 2 * abs(formula.norm_weight)


def max_norm(kernel: Kernel, formula: Formula) -> float:
    """Rows with this norm or more are refused, since they could overflow the curve or its argument."""
    limit = MAX_NORM / max(1.0, kernel.gamma)
    if formula.curve == EXP2 and not kernel.radial and _slope(formula) > 0:
        return min(limit, (MAX_EXPONENT - abs(formula.constant)) / _slope(formula))
    return limit


def value_bound(kernel: Kernel, formula: Formula, norm: float) -> float:
    """A bound on |K| between rows of up to this norm."""
    if kernel.radial:
        return 1.0
    argument = _slope(formula) * norm + abs(formula.constant)
    if formula.curve == EXP2:
        return 2.0**argument
    if formula.curve == POWER:
        if argument > 1 and formula.degree * math.log10(argument) > MAX_VALUE_DIGITS:
            raise DataError("The kernel's values overflow. Scale the features, or lower gamma or the degree.")
        return argument**formula.degree
    if formula.curve in (TANH, RATIO):
        return 1.0
    raise NotImplementedError("There is no bound on this curve.")


def row_sizes(formula: Formula, norms: Array, largest_value: float) -> Array:
    """For a kernel that is not radial, a size for each row such that |K(x, y)| <= size(x) size(y)."""
    if formula.curve == EXP2:
        return np.exp2((_slope(formula) * norms + abs(formula.constant)) / 2)
    if formula.curve != POWER or formula.metric != DOT or formula.norm_weight != 0 or formula.degree == 0:
        return np.full(norms.size, math.sqrt(largest_value))
    roots = np.sqrt(_slope(formula) * norms + abs(formula.constant))  # by Cauchy-Schwarz
    sizes = roots
    for bit in f"{formula.degree:b}"[1:]:  # repeated squaring; NumPy's power takes ten times as long
        sizes = sizes * sizes
        if bit == "1":
            sizes *= roots
    return sizes


def bound_ratio_rounding(mass: float, terms: int) -> float:
    """The worst-case error of a float32 sum of weight x.y / (S - x.y), where S = x.x + y.y and `mass` is sum |weight|.

    With roundoff u, x.y is off by at most (terms + 3) u S / 2, and the denominator by 5 u S / 2 more. That is at least
    S / 2, and |K| <= 1. So K, with its division, is off by at most (2 terms + 12) u. Half as much again covers the
    products of errors.
    """
    roundings = 3 * terms + 18 + SUM_ROUNDINGS
    return mass * roundings * ROUNDOFF32 if roundings < MAX_ROUNDINGS else np.inf


@jit_brief
def bound_radial_rounding(
    norms: Array, magnitudes: Array, mass: float, rate: float, largest_norm: float, terms: int, bounds: Array
) -> None:
    """Worst-case errors of weighted sums of 2^(-rate * distance). docs/design.md derives the formula.

    `terms` is the most roundings that one term of a metric goes through.
    """
    for row in range(norms.size):
        own_norm = rate * norms[row]
        if not _roundings(own_norm, rate * largest_norm, FAR, terms) < MAX_ROUNDINGS:
            bounds[row] = np.inf
            continue
        # Float64 sums among the magnitudes make this too low, which only overstates the distance.
        mean_value = magnitudes[row] / ROUNDOFF32 / mass if mass > 0 else 0.0
        distance = 1 - math.log2(min(mean_value, 1.0)) if mean_value > 2.0 ** (1 - FAR) else FAR
        bounds[row] = _roundings(own_norm, rate * largest_norm, distance, terms) * magnitudes[row] + mass * 2.0**-58


@inner
def _roundings(own_norm: float, largest_norm: float, distance: float, terms: int) -> float:
    """In a term of a sum, whose other row is at this distance. Norms and distance include the rate."""
    reach = math.sqrt(own_norm) + math.sqrt(distance)
    other_norm = min(largest_norm, reach * reach)
    return (terms + 8) * (own_norm + other_norm) + SUM_ROUNDINGS + 10
