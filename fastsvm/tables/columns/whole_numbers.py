"""The patterns in a column of whole numbers that row numbers and ids have."""

from typing import NamedTuple

import numpy as np

from fastsvm.arrays import Array

_LEAST_VALUES = 10  # different ones, for any pattern: with fewer, a feature may well run 1, 2, 3
_YEARS = (1600, 2100)


class WholeNumbers(NamedTuple):
    all_differ: bool
    nearly_all_differ: bool
    are_few: bool
    is_sorted: bool = False  # up or down
    is_count: bool = False  # most steps are 1, in the file's order or shuffled
    is_evenly_sorted: bool = False  # 10, 20, 30, or a count with many gaps
    have_fixed_length: bool = False  # of five digits or more
    is_serial: bool = False  # sorted, and sharing their leading digits
    starts_as_a_count: bool = False  # near 0, at a round number or just after it, or beyond any year

    @classmethod
    def of(cls, column: Array, may_repeat: bool) -> "WholeNumbers | None":
        """None for fractions, many gaps or many repeats. If values `may_repeat`, five rows on average may share one."""
        if not may_repeat and _is_ruled_out(column):
            return None
        values = column[~np.isnan(column)].astype(np.float64)
        if len(values) < 0.8 * len(column) or (values != np.rint(values)).any():
            return None
        ordered = np.sort(values)
        steps = np.diff(ordered)
        distinct = 1 + np.count_nonzero((steps > 0) | (ordered[1:] > 2**53))  # floats merge larger ones
        share = float(distinct / len(values))
        if share < (0.2 if may_repeat else 0.8):
            return None
        if distinct < _LEAST_VALUES:
            return cls(all_differ=share == 1, nearly_all_differ=share >= 0.8, are_few=True)
        low = float(ordered[0])
        high = float(ordered[-1])
        moves = np.diff(values)
        is_sorted = bool(max(np.mean(moves >= 0), np.mean(moves <= 0)) >= 0.9)
        is_even = bool((steps == steps[0]).all()) or (share == 1 and high - low < 5 * len(values))
        have_fixed_length = low >= 10_000 and len(f"{low:.0f}") == len(f"{high:.0f}")
        are_years = _YEARS[0] <= low and high <= _YEARS[1]
        return cls(
            all_differ=share == 1,
            nearly_all_differ=share >= 0.8,
            are_few=False,
            is_sorted=is_sorted,
            is_count=bool(np.mean(steps == 1) >= (0.5 if is_sorted else 0.9)),
            is_evenly_sorted=is_sorted and is_even,
            have_fixed_length=have_fixed_length,
            is_serial=is_sorted and have_fixed_length and high - low < low / 20,
            starts_as_a_count=low >= 0 and not are_years and (low <= 3 or low % 50 <= 1 or high > _YEARS[1]),
        )


def rises_by_one(values: Array) -> bool:
    """Whether these are consecutive whole numbers, as years or row numbers are."""
    if len(values) < 2 or values[1] - values[0] != 1 or values[0] % 1:
        return False
    return bool((np.diff(values) == 1).all())


def _is_ruled_out(column: Array) -> bool:
    """A glance for fractions and repeats, which spares most columns the sorting."""
    first = column[:64].tolist()
    if first[0] % 1 > 0 or 2 * len(set(first)) < len(first):
        return True
    return float(np.fmax.reduce(column)) - float(np.fmin.reduce(column)) + 1 < len(column) / 2
