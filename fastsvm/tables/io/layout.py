"""The one place that settles a CSV file's delimiter, header and decimal mark, from its first lines."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

from fastsvm.errors import DataError
from fastsvm.tables.columns.names import TARGET_NAMES, fold
from fastsvm.tables.columns.notation import count_numbers, is_missing_number, is_number
from fastsvm.tables.options import ReadOptions
from fastsvm.tables.table import numbered
from fastsvm.wording import listed, quoted

_DELIMITERS = "\t;|,"  # the first wins a tie: in "1,5;2,5" the commas are decimal marks
_SAMPLE_ROWS, _SAMPLE_CELLS = 1_000, 10_000
_TITLE_ROWS = 30


class Hints(NamedTuple):
    """What the options, or the model, lead one to expect."""

    names: Sequence[str] = ()
    categories: frozenset[str] = frozenset()
    decimal: str | None = None


@dataclass(frozen=True)
class Layout:
    delimiter: str
    names: list[str]
    header: bool
    decimal: str | None
    spare: int  # as in Table
    title_lines: int
    lines_before_data: int


class _Row(NamedTuple):
    cells: list[str]
    start: int  # lines above it
    stop: int


def split(lines: Iterable[str], delimiter: str) -> Any:
    """A csv.reader. Where spaces delimit, any run of them is one delimiter."""
    csv.field_size_limit(max(csv.field_size_limit(), 1 << 26))
    if delimiter == " ":
        lines = (line.strip() + "\n" for line in lines)
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)


def settle(sample: str, source: str, options: ReadOptions, hints: Hints) -> Layout:
    declared = re.match(r'"?sep=([!#-~\t])"?[,;\t]*\n', sample)  # Excel's hint
    if declared:
        sample = sample[declared.end() - 1 :]
    delimiter = options.delimiter or (declared[1] if declared else _delimiter(sample))
    rows = _rows(sample, delimiter, _SAMPLE_ROWS)
    if not rows:
        raise DataError(f"{source} holds no rows. Check the step that made it, and any --skip-rows.")
    width = _usual_width(rows)[0]
    rows, header = _find_top(rows, source, options, hints)
    first = rows[0]
    names = [first.cells[0].removeprefix("# "), *first.cells[1:]] if header else numbered(width)
    used = max(_filled_width(row.cells) for row in rows)
    names += [""] * (width - len(names)) if used <= len(names) else []
    decimal = options.decimal or _decimal(rows[header:], delimiter, hints.decimal)
    if options.decimal is None and decimal != ".":
        _refuse_likely_thousands(rows[header:], names, decimal or ".", source, options.skip_rows or 0)
    title_lines = sum(map(bool, sample.split("\n", first.start)[:-1]))
    start = first.stop if header else first.start
    return Layout(delimiter, names, header, decimal, max(0, len(names) - used), title_lines, start)


def _find_top(rows: list[_Row], source: str, options: ReadOptions, hints: Hints) -> tuple[list[_Row], bool]:
    """The rows from the top of the table on, and whether the first is a header."""
    if options.header is False:
        return rows, False
    place = f"{source}, line {rows[0].start + 1 + (options.skip_rows or 0)}"
    titles = _thin_rows(rows) if options.skip_rows is None else 0
    if titles and _is_header(rows[titles:], hints):
        return rows[titles:], True
    header = options.header or _is_header(rows, hints)
    if header is None:
        raise DataError(
            f"{place} could be column names or data: {listed(rows[0].cells, 8)}. "
            "Say which with --header or --no-header."
        )
    # Above data, a thin row could be data too, so it is never dropped unasked.
    if titles and header and not options.header and len(rows[titles].cells) > 2:
        raise DataError(
            f"{place} looks like a title, but no column names follow it. Use --skip-rows {rows[titles].start}, "
            "or say what the line is with --header or --no-header."
        )
    return rows, header


def _rows(sample: str, delimiter: str, limit: int) -> list[_Row]:
    """The first rows that hold anything, less the comments above them."""
    reader = split(io.StringIO(sample), delimiter)
    rows: list[_Row] = []
    start = size = 0
    for cells in islice(reader, 100 * limit):
        cells = [cell.strip() for cell in cells]
        if any(cells):
            rows.append(_Row(cells, start, reader.line_num))
            size += len(cells)
        start = reader.line_num
        if len(rows) >= limit or (size > _SAMPLE_CELLS and len(rows) > 2 * _TITLE_ROWS):
            break
    # A line that starts with # and is as wide as the table is a header, as NumPy writes it, or data.
    width = _usual_width(rows)[0]
    comments = (row.cells[0].startswith("#") and len(row.cells) != width for row in rows)
    return rows[next((at for at, is_comment in enumerate(comments) if not is_comment), 0) :]


def _usual_width(rows: list[_Row]) -> tuple[int, float]:
    """The commonest number of cells, the later in a tie, and the share of the rows that have it."""
    widths = Counter(len(row.cells) for row in reversed(rows)).most_common(1)
    return (widths[0][0], widths[0][1] / len(rows)) if rows else (0, 0.0)


def _filled_width(cells: list[str]) -> int:
    return next((len(cells) - back for back, cell in enumerate(reversed(cells)) if cell), 0)


def _delimiter(sample: str) -> str:
    """The one that splits most lines into the same number of cells."""
    shares = {}
    for delimiter in (mark for mark in _DELIMITERS if mark in sample):
        width, share = _usual_width(_rows(sample, delimiter, 100))
        if width > 1:
            shares[delimiter] = share
    if shares:
        return max(shares, key=shares.__getitem__)
    last = _rows(sample, " ", 100)[-1:]
    return " " if last and len(last[0].cells) > 1 and any(map(is_number, last[0].cells)) else ","


def _thin_rows(rows: list[_Row]) -> int:
    """How many rows at the top are short or half empty, as titles are."""
    used = min(_usual_width(rows)[0], len({at for row in rows[:100] for at, cell in enumerate(row.cells) if cell}))
    for at, row in enumerate(rows[:_TITLE_ROWS]):
        # R's header lacks one name. It is no title, and the next line's length will be reported.
        if 2 * sum(map(bool, row.cells)) > used and len(row.cells) >= used - (used > 3):
            return at
    return 0


def _is_header(rows: list[_Row], hints: Hints) -> bool | None:
    """Whether the first row names the columns, or None if the signs disagree."""
    first, known = rows[0].cells, {fold(name) for name in hints.names}
    below = [[row.cells[at] for row in rows[1:41] if at < len(row.cells)] for at in range(len(first))]
    words = [at for at, cell in enumerate(first) if not is_number(cell) and not is_missing_number(cell)]
    fresh = [at for at in words if first[at] not in below[at] and first[at] not in hints.categories]
    if any(fold(first[at]) in known or fold(first[at]) in TARGET_NAMES for at in fresh):
        return True
    if len(first) > 1 and first == list(filter(set(first).__contains__, hints.names)):
        return True  # numbers, but the model's own names in their order
    if len(first) > 2 and [cell for cell in first if cell] == [str(at) for at in range(sum(map(bool, first)))]:
        return None  # the names that pandas gives to the columns of an array
    has_numbers = any(map(is_number, first))
    if any(_mostly_numbers(below[at]) for at in words):
        return None if has_numbers else True
    if has_numbers or not words:
        return False
    return True if len(fresh) == len(words) else False if 2 * len(fresh) <= len(words) else None


def _mostly_numbers(cells: list[str]) -> bool:
    present = [cell for cell in cells if not is_missing_number(cell)]
    return 2 * sum(map(is_number, present)) > len(present)


def _decimal(rows: list[_Row], delimiter: str, trained: str | None) -> str | None:
    """The mark that most numbers prove: 2,5 and 1.234,5 prove a comma, while 1,234 and 1.234 prove nothing."""
    marked = {cell for row in rows for cell in row.cells if "," in cell or "." in cell}
    lead = count_numbers(marked, ".") - count_numbers(marked, ",")
    if lead:
        return "." if lead > 0 else ","
    commas_only = not any("." in cell and is_number(cell) for cell in marked)
    return "," if trained == "," and delimiter != "," and commas_only else None


def _refuse_likely_thousands(rows: list[_Row], names: list[str], mark: str, source: str, skipped: int) -> None:
    """1,360 among 955 and 870 is hardly a fraction, whatever the other columns prove of the mark."""
    grouped, whole = re.compile(rf"[-+]?[1-9][0-9]?[{mark}][0-9]{{3}}"), re.compile(r"[-+]?[0-9]+")
    for at, name in enumerate(names):
        cells = {row.cells[at]: row for row in reversed(rows) if at < len(row.cells)}
        marked = [cell for cell in cells if mark in cell]
        if not marked or not all(map(grouped.fullmatch, marked)):
            continue
        sizes = sorted(abs(float(cell)) for cell in cells if whole.fullmatch(cell))
        if len(sizes) > 1 and sizes[(len(sizes) - 1) // 2] >= 100:  # a single one may be a code for a gap, such as -999
            first = min(marked, key=lambda cell: cells[cell].start)
            raise DataError(
                f"{source}, line {cells[first].start + 1 + skipped}, column {quoted(name)}: {quoted(first)} would be "
                "read as a fraction, but the column's other numbers suggest thousands. Remove the thousands marks, "
                "or name the decimal mark: --decimal ',' or --decimal '.'"
            )
