"""The tile's back half: from vectors of metrics to vectors of kernel values."""

import math
from typing import Any

from fastsvm.arrays import Array
from fastsvm.kernels.function import EXP2, POWER, RATIO, TANH, Formula
from fastsvm.kernels.tile.exponential import exp2
from fastsvm.kernels.tile.vectors import fma, lanes, load, minimum, splat, store, where_above
from fastsvm.runtime.compiling import inner

TWO_LOG2_E = 2 * math.log2(math.e)
TANH_SATURATION = 60.0  # where e^2x is 2 to this power, tanh(x) is 1 in float64


@inner
def own_term(formula: Formula, norm: Any, work: Array) -> Any:
    """What one side adds to the argument, for a norm or a vector of them in the precision of `work`.

    Rows and lanes round it alike. Otherwise a mirrored block would disagree with the sums, which slows a large C.
    """
    return norm * work.dtype.type(formula.norm_weight) + work.dtype.type(formula.constant / 2)


@inner
def apply_curve(formula: Formula, work: Array, row_terms: Array, lane_norms: Any) -> None:
    """In place, on the first vectors of `work`. Each row has one, and its `own_term`."""
    # Constant arguments give each curve a short loop without a branch, in which the processor can run far ahead.
    if formula.curve == EXP2:
        _apply(EXP2, formula, work, row_terms, lane_norms)
    elif formula.curve == POWER:
        _apply(POWER, formula, work, row_terms, lane_norms)
    elif formula.curve == TANH:
        _apply(TANH, formula, work, row_terms, lane_norms)
    elif formula.curve == RATIO:
        _apply(RATIO, formula, work, row_terms, lane_norms)
    else:
        raise NotImplementedError("The tile does not know this curve.")


@inner
def _apply(curve: int, formula: Formula, work: Array, row_terms: Array, lane_norms: Any) -> None:
    scale = splat(work, formula.scale)
    lane_terms = own_term(formula, lane_norms, work)
    for place in range(row_terms.size):
        metric = load(work, place * lanes(work))
        argument = fma(metric, scale, lane_terms + row_terms[place])
        store(work, place * lanes(work), _value(curve, formula.degree, metric, argument, splat(work, 1.0)))


@inner
def _value(curve: int, degree: int, metric: Any, x: Any, one: Any) -> Any:
    """The curve at each lane of the argument `x`."""
    if curve == EXP2:
        return exp2(x)
    if curve == POWER:  # by repeated squaring
        result = one
        while degree > 0:
            if degree & 1:
                result = result * x
            x = x * x
            degree >>= 1
        return result
    if curve == TANH:
        growth = exp2(minimum(x * TWO_LOG2_E, TANH_SATURATION))
        return (growth - one) / (growth + one)
    if curve == RATIO:
        return where_above(x, 0.0, metric / x, one)
    raise NotImplementedError("The tile does not know this curve.")
