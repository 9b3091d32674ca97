"""Telling row numbers and ids from whole numbers that measure something.

In a file that is sorted by its target, row numbers predict it perfectly, and say nothing about new rows. But the days
1, 2, 3 have the same values. So the name and the values give a column its kind, and the target then decides.
"""

from typing import Literal

from fastsvm.arrays import Array
from fastsvm.tables.columns.names import name_hint
from fastsvm.tables.columns.whole_numbers import WholeNumbers

Kind = Literal["id", "numbering", "series"]

# By the column's kind, and by what becomes of the target when the rows are put in the column's order.
VERDICTS = {
    "id": {"sorted": "leave out", "predicted": "leave out", "unrelated": "leave out"},
    "numbering": {"sorted": "leave out", "predicted": "ask", "unrelated": "leave out"},
    "series": {"sorted": "ask", "predicted": "keep", "unrelated": "keep"},
}


def counting_kind(name: str, column: Array) -> Kind | None:
    """None for a column that is plainly a feature."""
    hint = name_hint(name)
    if hint == "quantity":
        return None
    numbers = WholeNumbers.of(column, may_repeat=hint in ("id", "row"))
    if numbers is None:
        return None
    if _is_id(hint, numbers):
        return "id"
    if _is_numbering(hint, numbers):
        return "numbering"
    return "series" if numbers.is_count or numbers.is_evenly_sorted else None


def _is_id(hint: str | None, numbers: WholeNumbers) -> bool:
    """The name says so, and the values agree."""
    if hint == "id":
        return numbers.nearly_all_differ or numbers.is_sorted
    return hint == "row" and numbers.nearly_all_differ and (numbers.is_sorted or numbers.is_count or numbers.are_few)


def _is_numbering(hint: str | None, numbers: WholeNumbers) -> bool:
    """The values say so, or they and the name suggest it together."""
    if numbers.is_serial or (numbers.is_count and numbers.starts_as_a_count):
        return True
    if hint == "row":
        return numbers.all_differ or numbers.is_sorted
    return hint == "number" and (numbers.is_sorted or numbers.is_count or numbers.have_fixed_length)
