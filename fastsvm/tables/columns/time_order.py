"""Telling whether a column of dates runs in order, which makes random folds too kind."""

import re
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fastsvm.tables import arrow
from fastsvm.tables.columns.cells import Cells

SAMPLE = 200  # evenly spaced rows
LEAST_DATES = 5  # different ones; fewer can be in order by chance
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
# Where the year, the month and the day may stand. Which it is need not be known: by a wrong guess, dates jump about.
_ARRANGEMENTS = ((0, 1, 2), (2, 1, 0), (2, 0, 1))


class TimeOrder(NamedTuple):
    column: str
    is_rising: bool


def time_order(cells: Cells) -> TimeOrder | None:
    sample = cells.take(np.arange(0, len(cells), max(1, len(cells) // SAMPLE)))
    texts = arrow.as_text(sample.array).to_pylist()
    dates = [parts for text in texts if len(parts := _parts(text or "")) >= 3]
    if len(set(dates)) < LEAST_DATES:
        return None
    for places in _ARRANGEMENTS:
        days = [tuple(parts[place] for place in places) for parts in dates]
        if days[0] == days[-1]:  # all within one day
            days = dates
        if all(earlier <= later for earlier, later in pairwise(days)):
            return TimeOrder(cells.name, is_rising=True)
        if all(earlier >= later for earlier, later in pairwise(days)):
            return TimeOrder(cells.name, is_rising=False)
    return None


def _parts(text: str) -> tuple[int, ...]:
    """The numbers in a date, a month's name counting as one."""
    words = re.findall(rf"\d+|{'|'.join(_MONTHS)}", text.lower())
    return tuple(_MONTHS.index(word) + 1 if word in _MONTHS else int(word) for word in words)
