"""Numbers that may stand for missing cells, such as -200 or 9999. Only the user can know, so they are pointed out."""

import math
from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from fastsvm.arrays import Array
from fastsvm.wording import listed

_LEAST_REPEATS = 3
_LEAST_OTHER_VALUES = 5  # distinct ones; a column of fewer holds codes
_SAMPLE = 64


def far_value(values: Array) -> float | None:
    """The least or greatest value, if it recurs and lies further from the others than those lie from each other."""
    sample = np.sort(values[:: max(1, len(values) // _SAMPLE)]).tolist()
    distinct = [value for value in dict.fromkeys(sample) if not math.isnan(value)]
    if len(distinct) < _LEAST_OTHER_VALUES:
        return None
    low = float(np.fmin.reduce(values))
    high = float(np.fmax.reduce(values))
    middle = low / 2 + high / 2
    if distinct[1] <= middle <= distinct[-2]:
        return None  # as for most columns, without another pass
    marker, is_on_its_side = (low, values <= middle) if distinct[1] > middle else (high, values >= middle)
    alone = values[is_on_its_side]
    return marker if len(alone) >= _LEAST_REPEATS and (alone == marker).all() else None


def marker_notes(markers: Mapping[str, float]) -> list[str]:
    """`markers` holds the far value of each column that has one."""
    columns = defaultdict(list)
    for name, marker in markers.items():
        columns[marker].append(name)
    return [
        f"{marker:.15g} recurs far from the other values in {listed(names, 8)}. "
        f"If it marks a missing cell, pass --missing {marker:.15g}."
        for marker, names in sorted(columns.items(), key=lambda item: -len(item[1]))[:3]
    ]
