"""What becomes of the target when the rows are put in the order of one column."""

from typing import Literal

import numpy as np

from fastsvm.arrays import Array

Relation = Literal["sorted", "predicted", "unrelated"]

_LEAST_SHARE = 0.1  # of the target's variance, that a column must explain to predict it
_LEAST_T = 4  # Student's t, beyond which a correlation is no accident


def relation_to_target(column: Array, target: Array | None, has_classes: bool) -> Relation:
    if target is None:
        return "unrelated"
    target = target[np.argsort(column, kind="stable")][: np.count_nonzero(~np.isnan(column))].astype(np.float64)
    steps = np.diff(target)
    if not steps.any():
        return "unrelated"
    if has_classes:
        is_sorted = np.count_nonzero(steps) < len(np.unique(target))  # each class in one block
    else:
        is_sorted = steps.min() >= 0 or steps.max() <= 0
    if is_sorted:
        return "sorted"
    trend = _correlation(np.arange(len(target)), target)
    likeness = _correlation(target[:-1], target[1:])  # of neighbours, which also shows seasons and blocks
    return "predicted" if trend**2 > _LEAST_SHARE or likeness > _LEAST_SHARE else "unrelated"


@np.errstate(all="ignore")
def _correlation(first: Array, second: Array) -> float:
    """0 where it may be an accident."""
    r = float(np.corrcoef(first, second)[0, 1])
    return r if r**2 * (len(first) - 2) > _LEAST_T**2 * (1 - r**2) else 0.0
