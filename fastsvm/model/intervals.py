"""Conformal prediction intervals: a prediction, plus and minus a quantile of the errors on unseen rows."""

import math

import numpy as np

from fastsvm.arrays import Array
from fastsvm.errors import ModelError
from fastsvm.settings import check_number

MOST_QUANTILES = 10_000  # that a model stores
USUAL_LEVEL = 0.9  # of the intervals whose width and coverage are reported


def error_quantiles(errors: Array, weights: Array) -> Array:
    """The sizes of out-of-fold errors, for `Model.errors`. With few rows of equal weight, they are all there."""
    count = min(errors.size, MOST_QUANTILES)
    order = np.abs(errors).argsort()
    below = weights[order].cumsum()
    levels = np.arange(1, count + 1) * (below[-1] / count) * (1 - 1e-12)
    return np.abs(errors)[order[below.searchsorted(levels)]]


def half_width(errors: Array | None, level: float) -> float:
    check_number("The interval's level", level, "above 0 and below 1, such as 0.9", 0, 1)
    if errors is None:
        raise ModelError("This model has no intervals. They need a regression that was trained with --intervals.")
    if not supports(errors, level):
        highest = math.floor(1e4 * errors.size / (errors.size + 1)) / 1e4
        raise ModelError(f"The model knows {errors.size:,} errors, which support a level of at most {highest:g}.")
    return float(errors[_rank(errors, level) - 1])


def supports(errors: Array | None, level: float) -> bool:
    return errors is not None and _rank(errors, level) <= errors.size


def _rank(errors: Array, level: float) -> int:
    """Among n known errors, a new one is as likely to fall in any of the n + 1 gaps."""
    return max(1, math.ceil((errors.size + 1) * level - 1e-9))
