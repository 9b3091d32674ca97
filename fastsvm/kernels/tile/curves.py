"""The tile's back half: from a vector of arguments to a vector of kernel values."""

import math
from typing import Any

from fastsvm.arrays import Array
from fastsvm.kernels.function import EXP2, POWER, RATIO, TANH, Formula
from fastsvm.kernels.tile.exponential import exp2
from fastsvm.kernels.tile.vectors import minimum, splat, where_above
from fastsvm.runtime.compiling import inner

TWO_LOG2_E = 2 * math.log2(math.e)
TANH_SATURATION = 60.0  # where e^2x is 2 to this power, tanh(x) is 1 in float64


@inner
def apply_curve(formula: Formula, metric: Any, x: Any, like: Array) -> Any:
    """The formula's curve at each lane of the argument `x`, which has the precision of the array `like`."""
    one = splat(like, 1.0)
    if formula.curve == EXP2:
        return exp2(x)
    if formula.curve == POWER:  # by repeated squaring
        result = one
        degree = formula.degree
        while degree > 0:
            if degree & 1:
                result = result * x
            x = x * x
            degree >>= 1
        return result
    if formula.curve == TANH:
        growth = exp2(minimum(x * TWO_LOG2_E, TANH_SATURATION))
        return (growth - one) / (growth + one)
    if formula.curve == RATIO:
        return where_above(x, 0.0, metric / x, one)
    raise NotImplementedError("The tile does not know this curve.")
