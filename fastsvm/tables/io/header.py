"""Signs, in the first rows of a text table, of which rows are titles, which are names, and which are data."""

from collections import Counter
from collections.abc import Collection, Sequence
from itertools import pairwise
from typing import TypeAlias

from fastsvm.tables.columns.names import TARGET_NAMES, fold
from fastsvm.tables.columns.notation import is_missing_number, is_number, rough_value

Rows: TypeAlias = Sequence[list[str]]

MAX_TITLE_ROWS = 30
_ROWS_COMPARED = 40
_COLUMNS_COMPARED = 100
_FEW_ROWS = 5  # fewer show nothing of what is usual in a column


def usual_width(rows: Rows) -> tuple[int, float]:
    """The commonest number of cells, the later in a tie, and the share of the rows that have it."""
    if not rows:
        return 0, 0.0
    [(width, count)] = Counter(map(len, reversed(rows))).most_common(1)
    return width, count / len(rows)


def column(rows: Rows, position: int) -> list[str]:
    return [row[position] for row in rows if position < len(row)]


def mostly_numbers(cells: list[str]) -> bool:
    present = [cell for cell in cells if not is_missing_number(cell)]
    return 2 * sum(map(is_number, present)) > len(present)


def count_thin_rows(rows: Rows) -> int:
    """How many rows at the top are short or half empty, as titles are."""
    filled_columns = {at for row in rows[:100] for at, cell in enumerate(row) if cell}
    width = min(usual_width(rows)[0], len(filled_columns))
    least_cells = width - 1 if width > 3 else width  # R's header lacks one name
    for at, row in enumerate(rows[:MAX_TITLE_ROWS]):
        if 2 * sum(map(bool, row)) > width and len(row) >= least_cells:
            return at
    return 0


def is_header(rows: Rows, names: Sequence[str], categories: Collection[str]) -> bool | None:
    """Whether the first row names the columns, or None if the signs disagree.

    `names` and `categories` are those that the options or the model lead one to expect.
    """
    first = rows[0]
    others = [row for row in rows[1 : _ROWS_COMPARED + 1] if row != first]
    words = [at for at, cell in enumerate(first) if _is_word(cell)]
    fresh = [at for at in words if first[at] not in column(others, at) and first[at] not in categories]
    expected = {*map(fold, names), *TARGET_NAMES}
    cells = set(first)
    unlike = [row for row in others if set(row) != cells]  # a second header may have another order
    for at in words:
        if fold(first[at]) in expected and first[at] not in categories and first[at] not in column(unlike, at):
            return None if words == [at] and not names and _may_be_a_label(first, at, others) else True
    if _has_expected_numbers(first, names):
        return True
    has_numbers = any(map(is_number, first))
    if any(mostly_numbers(column(others, at)) for at in words):
        return None if has_numbers else True
    if has_numbers:
        return None if _numbers_look_like_names(first, others) else False
    if 2 * len(fresh) <= len(words):
        return False
    is_repeated = first in rows[1 : _ROWS_COMPARED + 1]
    return True if len(fresh) == len(words) and not is_repeated else None


def has_row_labels(rows: Rows, are_quoted: bool) -> bool:
    """Whether the first row lacks one cell because the others start with a label, as R writes them."""
    width = usual_width(rows[1:])[0]
    if len(rows[0]) != width - 1 or not any(column(rows[1:], width - 1)) or not all(map(bool, rows[0])):
        return False
    labels = column(rows[1:], 0)
    if len(set(labels)) < len(labels):
        return False
    if are_quoted:
        return True
    counts_rows = labels == [str(number + 1) for number in range(len(labels))]
    return width > 2 and (counts_rows or all(map(_is_word, labels)))


def count_further_header_rows(rows: Rows, categories: Collection[str]) -> int:
    """How many of the rows below the names are unlike the data in every cell, as rows of units or types are."""
    for count, row in enumerate(rows[:3]):
        if len(row) > 1 and not "".join(row).strip("-"):
            continue  # a ruler, or dashes in place of units
        below = rows[count + 1 :]
        cells = [(at, cell) for at, cell in enumerate(row[:_COLUMNS_COMPARED]) if not is_missing_number(cell)]
        if not all(_is_word(cell) and cell not in categories for _, cell in cells):
            return count
        verdicts = [_is_foreign(cell, column(below, at)) for at, cell in cells]
        needed = 2 if count == 0 else 1
        if False in verdicts or verdicts.count(True) < needed:
            return count
    return len(rows[:3])


def _is_word(cell: str) -> bool:
    return not is_number(cell) and not is_missing_number(cell)


def _is_foreign(word: str, below: list[str]) -> bool | None:
    """None where any word could stand, as in a column of names."""
    if word in below:
        return False
    if mostly_numbers(below):
        return True
    has_categories = len(below) >= _FEW_ROWS and 2 * len(set(below)) <= len(below)
    return True if has_categories else None


def _may_be_a_label(first: list[str], position: int, below: Rows) -> bool:
    """Whether a word such as "target" stands above words, and beside fractions that fit their columns."""
    has_fractions = any(map(_has_decimals, first))
    return has_fractions and not mostly_numbers(column(below, position)) and not _numbers_look_like_names(first, below)


def _has_decimals(cell: str) -> bool:
    return is_number(cell) and not cell.lstrip("+-").isdecimal()


def _has_expected_numbers(row: list[str], names: Sequence[str]) -> bool:
    """Names that are numbers count if all are expected, in order, or if one is too large to mean a position."""
    cells = set(row)
    if len(row) > 1 and row == [name for name in names if name in cells]:
        return True
    return any(name in cells and len(name) < 10 and name.isdecimal() and int(name) > len(row) for name in names)


def _numbers_look_like_names(first: list[str], below: Rows) -> bool:
    """Years, wavelengths and the 0, 1, 2 of pandas run in order along the row, or lie far from their columns."""
    filled = [cell for cell in first if cell]
    counts_columns = filled == [str(at) for at in range(len(filled))]
    if counts_columns and len(first) > 2:
        return True
    positions = [at for at, cell in enumerate(first[:_COLUMNS_COMPARED]) if is_number(cell)]
    values = [rough_value(first[at]) for at in positions]
    complete = [row for row in below if all(at < len(row) and is_number(row[at]) for at in positions)]
    rows = [[rough_value(row[at]) for at in positions] for row in complete]
    if rows and _is_series(values) and 2 * sum(map(_is_series, rows)) < len(rows):
        return True
    rises = len(values) > 2 and _rises(values) and 2 * sum(map(_rises, rows)) < len(rows)
    if rises or (counts_columns and len(values) == 2):
        unlike = sum(_is_written_unlike(first[at], column(below, at)) for at in positions)
        starts_a_series = _rises([values[0], *(row[0] for row in rows)])  # as the row 0,1 of a table of exp(x)
        if 2 * unlike >= len(values) and not starts_a_series:
            return True
    columns = [[rough_value(cell) for cell in column(below, at) if is_number(cell)] for at in positions]
    far = sum(_is_far(value, others) for value, others in zip(values, columns, strict=True))
    return far >= 2 and 2 * far > len(values)


def _rises(values: list[float]) -> bool:
    return all(before < after for before, after in pairwise(values))


def _is_written_unlike(cell: str, below: list[str]) -> bool:
    """A whole number above numbers that all have decimals, or that all have more digits."""
    if _has_decimals(cell) or len(below) < 2 * _FEW_ROWS:
        return False
    return all(map(_has_decimals, below)) or min(map(len, below)) > len(cell)


def _is_series(values: list[float]) -> bool:
    """In an order that a row of data is unlikely to have by chance."""
    steps = {round(after - before, 9) for before, after in pairwise(values)}
    if not steps or min(steps) <= 0 <= max(steps):
        return False
    if len(steps) > 1:
        return len(values) >= 8
    return len(values) >= 4 or (len(values) == 3 and min(values) >= 100)


def _is_far(value: float, others: list[float]) -> bool:
    if len(others) < _FEW_ROWS:
        return False
    margin = 3 * (max(others) - min(others))
    return margin > 0 and not min(others) - margin <= value <= max(others) + margin
