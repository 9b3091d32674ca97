"""Telling row numbers and ids from whole numbers that measure something.

In a file that is sorted by its target, row numbers predict it perfectly, and say nothing about new rows.
"""

import re

import numpy as np

from fastsvm.arrays import Array

_LEAST_ROWS = 10  # in fewer, a feature may well run 1, 2, 3
_YEARS = (1600, 2200)
# The order of a file shows nothing of ids that were drawn at random, and ids with gaps look like any sorted
# amount. For those alone the name decides.
_ID_NAME = re.compile(r"(?i:(.*[\W_])?id|index|row[\W_]?(id|no|number)?|unnamed: 0)|.*[a-z](Id|ID)")


def has_id_name(name: str) -> bool:
    return _ID_NAME.fullmatch(name.strip()) is not None


def is_identifier(name: str, column: Array) -> bool:
    """Whether the column holds whole numbers that nearly all differ, and that number the rows or name them."""
    values = _whole_and_varied(column)
    if values is None:
        return False
    ordered = np.sort(values)
    steps = np.diff(ordered)
    distinct = (np.count_nonzero((steps > 0) | (ordered[1:] > 2**53)) + 1) / len(values)  # floats merge larger ones
    if distinct < 0.8:
        return False
    if has_id_name(name):
        return True
    if len(values) < _LEAST_ROWS or distinct < 0.9:
        return False
    low = ordered[0]
    high = ordered[-1]
    ends_in_id = name.strip().lower().endswith("id")  # as customerid does, but also paid
    rising = np.mean(np.diff(values) >= 0)
    is_sorted = max(rising, 1 - rising) >= 0.9
    consecutive = np.mean(steps == 1)
    is_shuffled_count = consecutive >= 0.9 and len(values) >= 2 * _LEAST_ROWS
    if (is_sorted and consecutive >= 0.5) or is_shuffled_count:
        return _starts_as_a_count(low, high) or ends_in_id
    # Serial numbers share their leading digits. Amounts do not, even in a file that is sorted by them.
    if is_sorted and low >= 100_000 and high - low < low / 20:
        return True
    has_fixed_length = low >= 10_000 and len(f"{low:.0f}") == len(f"{high:.0f}")
    return ends_in_id and bool(is_sorted or has_fixed_length)


def rises_by_one(values: Array) -> bool:
    """Whether these are consecutive whole numbers, as years or row numbers are."""
    if len(values) < 2 or values[1] - values[0] != 1 or values[0] % 1:
        return False
    return bool((np.diff(values) == 1).all())


def _whole_and_varied(column: Array) -> Array | None:
    """The numbers less the gaps, or None where a glance shows fractions or too many repeats."""
    first = column[:64].tolist()
    if first[0] % 1 > 0 or first[-1] % 1 > 0 or 2 * len(set(first)) < len(first):
        return None
    if float(np.fmax.reduce(column)) - float(np.fmin.reduce(column)) + 1 < len(column) / 2:
        return None
    values = column[~np.isnan(column)].astype(np.float64)
    if len(values) < 0.8 * len(column) or (values != np.rint(values)).any():
        return None
    return values


def _starts_as_a_count(low: float, high: float) -> bool:
    """Years, ages and wavelengths also rise by one, but start elsewhere than at 0, 1, 101 or 1,000, and end soon."""
    if _YEARS[0] <= low and high <= _YEARS[1]:
        return False
    return bool(low >= 0 and (low <= 3 or low % 100 == 1 or low in (100, 1000) or low > _YEARS[1] or high - low > 500))
