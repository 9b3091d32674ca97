"""The one place that settles a text table's delimiter, header and decimal mark, from its first lines."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import islice
from typing import NamedTuple

from fastsvm.errors import DataError
from fastsvm.limits import MAX_CELL_LENGTH
from fastsvm.preprocess.encoding import Encoding
from fastsvm.tables.columns.names import fold
from fastsvm.tables.columns.notation import count_numbers, is_number
from fastsvm.tables.io import header as signs
from fastsvm.tables.io.quoting import Dialect
from fastsvm.tables.io.source import Text, lines_of
from fastsvm.tables.options import ReadOptions, Roles
from fastsvm.tables.table import check_cell_length, numbered
from fastsvm.wording import listed

_DELIMITERS = "\t;|,"  # the first wins a tie: in "1,5;2,5" the commas are decimal marks
_SAMPLE_ROWS = 1_000
_SAMPLE_CELLS = 10_000


class _Row(NamedTuple):
    cells: list[str]
    line: int  # its number in the file
    lines: list[str]


@dataclass(frozen=True)
class Layout:
    dialect: Dialect
    names: list[str]
    header: bool
    spare: int  # as in Table
    top_line: int  # where the table starts, with its header if it has one
    data_line: int
    sample: list[list[str]]  # the first rows of data
    decimal: str | None = None
    trusts_decimal: bool = False  # whether the user, the model or the numbers leave no doubt about any number
    doubts_point: bool = False  # whether 1.234 is as likely to be a whole number as a fraction

    def numeric_columns(self) -> list[bool]:
        return _numeric_columns(self.sample, len(self.names) - self.spare)


def settle(text: Text, options: ReadOptions, roles: Roles, trained: Encoding | None) -> Layout:
    """`roles` are those of the columns in training, and `trained` describes the model's training file."""
    sample = text.peek()
    declared = re.match(r'"?sep=([!#-~\t])"?[,;\t]*\n', sample)  # Excel's hint
    if declared:
        sample = sample[declared.end() - 1 :]
    delimiter = options.delimiter or (declared[1] if declared else None)
    if delimiter is None and trained is not None and trained.is_one_text:
        delimiter = _delimiter_beside_text(sample, text, options, trained)
    delimiter = delimiter or _choose_delimiter(sample, text, options)
    dialect = Dialect(delimiter, options.quotes)
    rows = _first_rows(sample, text, dialect, _SAMPLE_ROWS)
    if not rows:
        raise DataError(f"{text.name} holds no rows. Check the step that made it, and any --skip-rows.")
    _check_quotes(rows, dialect, text)
    for row in rows:
        if len(row.lines[0]) > MAX_CELL_LENGTH:
            check_cell_length(max(map(len, row.cells)), f"{text.name}, line {row.line}")
    names: Sequence[str] = roles.named()
    categories: set[str] = set()
    if trained is not None:
        names = trained.places if trained.header else ()
        categories = trained.known_words()
        if trained.has_text and options.header is None and _starts_with_text(rows, trained):
            options = replace(options, header=options.header_rows is not None)
    rows, header_rows = _find_top(rows, text.name, options, names, categories)
    if header_rows and _may_be_one_word_text(rows[0], options, trained):
        raise DataError(
            f"{text.name}, line {rows[0].line} could be a column's name or a text: {listed(rows[0].cells)}. "
            "Say which with --header or --no-header."
        )
    layout = _arrange(rows, header_rows, dialect, text)
    return _with_decimal_mark(layout, options, _used_positions(layout, roles, trained), trained)


def _cells(rows: list[_Row]) -> list[list[str]]:
    return [row.cells for row in rows]


def _first_rows(sample: str, text: Text, dialect: Dialect, limit: int) -> list[_Row]:
    """The first rows that hold anything, less the comments above them."""
    rows: list[_Row] = []
    line = text.lines_read + 1
    size = 0
    for cells, lines in islice(dialect.records(lines_of(sample), text.name, line), 100 * limit):
        cells = [cell.strip() for cell in cells]
        if any(cells):
            rows.append(_Row(cells, line, lines))
            size += len(cells)
        line += len(lines)
        if len(rows) >= limit or (size > _SAMPLE_CELLS and len(rows) > 2 * signs.MAX_TITLE_ROWS):
            break
    # A line that starts with # and is as wide as the table is a header, as NumPy writes it, or data.
    width = signs.usual_width(_cells(rows))[0]
    for at, row in enumerate(rows):
        if not row.cells[0].startswith("#") or len(row.cells) == width:
            return rows[at:]
    return rows


def _choose_delimiter(sample: str, text: Text, options: ReadOptions) -> str:
    """The one that splits most lines into the same number of cells."""

    @cache
    def split_at(delimiter: str) -> list[list[str]]:
        return _cells(_first_rows(sample, text, Dialect(delimiter, options.quotes), 100))

    shares = {}
    for delimiter in _DELIMITERS:
        width, share = signs.usual_width(split_at(delimiter)) if delimiter in sample else (0, 0.0)
        if width > 1:
            shares[delimiter] = share
    if not shares:
        rows = split_at(" ")
        last = rows[-1] if rows else []
        may_be_cells = len(last) > 1 and (any(map(is_number, last)) or '" "' in sample)
        return " " if may_be_cells and not _are_prose(rows) else ","
    best = max(shares, key=shares.__getitem__)
    # Numbers that are aligned by spaces may have a tab before a last column of text, or decimal commas.
    if best in "\t," and any(map(_holds_several_numbers, split_at(best)[-1])):
        rows = split_at(" ")
        is_even = signs.usual_width(rows)[1] >= 0.8 * shares[best]
        keeps_commas = any("," in cell and " " not in cell and not is_number(cell) for cell in rows[-1])
        if is_even and signs.mostly_numbers(rows[-1]) and not keeps_commas:
            return " "
    return best


def _are_prose(rows: list[list[str]]) -> bool:
    """Whether lines that were split at spaces are one column of text: mostly words, and of uneven number."""
    is_uneven = signs.usual_width(rows)[1] <= 0.5
    return is_uneven and 2 * sum(map(signs.mostly_numbers, rows)) < len(rows)


def _delimiter_beside_text(sample: str, text: Text, options: ReadOptions, trained: Encoding) -> str | None:
    """A model of one text also reads a text to a line, where commas and semicolons are only punctuation.

    So a delimiter counts only if it sets apart the column's name, or mostly numbers or labels. None leaves the choice.
    """
    labels = trained.known_words()
    for delimiter in _DELIMITERS:
        rows = _cells(_first_rows(sample, text, Dialect(delimiter, options.quotes), 100)) if delimiter in sample else []
        split = [row for row in rows if len(row) > 1]
        if trained.header and any(_has_text_name(row, trained) for row in split[: signs.MAX_TITLE_ROWS]):
            return None
        if 2 * sum(any(cell in labels or is_number(cell) for cell in row) for row in split) > len(rows):
            return None
    return "\t"


def _has_text_name(row: list[str], trained: Encoding) -> bool:
    return any(column.is_text and fold(column.name) in map(fold, row) for column in trained.columns or ())


def _starts_with_text(rows: list[_Row], trained: Encoding) -> bool:
    """Whether the first row is data for a model with text. Texts all differ, as names do, so that shows no header."""
    top = _cells(rows[: signs.MAX_TITLE_ROWS])
    if trained.header and any(_has_text_name(row, trained) for row in top):
        return False
    if any(map(signs.mostly_numbers, (signs.column(top[1:], at) for at in range(len(top[0]))))):
        return False  # the numbers tell
    return signs.usual_width(top)[0] == len(top[0]) and not all(map(_is_like_a_name, top[0]))


def _may_be_one_word_text(first: _Row, options: ReadOptions, trained: Encoding | None) -> bool:
    if trained is None or not trained.is_one_text or options.header or options.header_rows:
        return False
    return len(first.cells) == 1 and not (trained.header and _has_text_name(first.cells, trained))


def _is_like_a_name(cell: str) -> bool:
    return re.fullmatch(r"[A-Za-z_]\w*", cell) is not None


def _holds_several_numbers(cell: str) -> bool:
    if len(cell) > MAX_CELL_LENGTH:
        return False
    words = cell.split(maxsplit=2)[:2]
    return len(words) == 2 and all(map(is_number, words)) and not is_number(cell)


def _numeric_columns(rows: list[list[str]], width: int) -> list[bool]:
    return [signs.mostly_numbers(signs.column(rows[:40], at)) for at in range(width)]


def _check_quotes(rows: list[_Row], dialect: Dialect, text: Text) -> None:
    """Before anything is concluded from rows that a stray quote has run together."""
    whole = rows if text.is_all_read else rows[:-1]  # the sample may end within a cell
    long_rows = [row for row in whole if len(row.lines) > 1]
    if long_rows:
        cells = _cells(rows)
        numeric = _numeric_columns(cells, signs.usual_width(cells)[0])
        for row in long_rows:
            dialect.refuse_hidden_rows(row.lines, numeric, text.name, row.line, may_be_header=row is rows[0])


def _find_top(
    rows: list[_Row], source: str, options: ReadOptions, names: Sequence[str], categories: set[str]
) -> tuple[list[_Row], int]:
    """The rows from the top of the table on, and how many of them are its header."""
    if options.header is False:
        return rows, 0
    told = options.header or options.header_rows is not None
    titles = signs.count_thin_rows(_cells(rows)) if options.skip_rows is None else 0
    if titles and signs.is_header(_cells(rows[titles:]), names, categories):
        rows = rows[titles:]
        titles = 0
    first = rows[0]
    if signs.has_row_labels(_cells(rows), all(row.lines[0].startswith('"') for row in rows)):
        labelled = [first._replace(cells=["", *first.cells]), *rows[1:]]
        if told or signs.is_header(_cells(labelled), names, categories):
            return labelled, options.header_rows or 1
    header = told or signs.is_header(_cells(rows), names, categories)
    if header is None:
        raise DataError(
            f"{source}, line {first.line} could be column names or data: {listed(first.cells, 8)}. "
            "Say which with --header or --no-header."
        )
    if not header:
        return rows, 0
    # Above data, a thin row could be data too, so it is never dropped unasked.
    if titles and not told and len(rows[titles].cells) > 2:
        raise DataError(
            f"{source}, line {first.line} looks like a title, but no column names follow it. Use --skip-rows "
            f"{rows[titles].line - 1}, or say what the line is with --header or --no-header."
        )
    below = [cells for cells in _cells(rows) if cells != first.cells]
    further = 0 if options.header_rows else signs.count_further_header_rows(below, categories)
    if further:
        raise DataError(
            f"{source}, line {rows[1].line} is unlike the rows below it: {listed(below[0], 8)}. If it is part of "
            f"the header, as units and types are, pass --header-rows {further + 1}; if it is data, --header-rows 1."
        )
    return rows, options.header_rows or 1


def _arrange(rows: list[_Row], header_rows: int, dialect: Dialect, text: Text) -> Layout:
    first = rows[0]
    width = signs.usual_width(_cells(rows))[0]
    used = max(_filled_width(row.cells) for row in rows)
    top_line = first.line
    if header_rows:
        names = [first.cells[0].removeprefix("# "), *first.cells[1:]]
        data_line = first.line + len(first.lines) + header_rows - 1
    else:
        names = numbered(width)
        if width == 1 and text.peek().startswith("\n" * (top_line - text.lines_read - 1)):
            top_line = text.lines_read + 1  # in a single column, blank lines are missing cells
        data_line = top_line
    if used <= len(names):
        names += [""] * (width - len(names))
    spare = max(0, len(names) - used)
    sample = [row.cells for row in rows if row.line >= data_line]
    return Layout(dialect, names, header_rows > 0, spare, top_line, data_line, sample)


def _filled_width(cells: list[str]) -> int:
    for width in range(len(cells), 0, -1):
        if cells[width - 1]:
            return width
    return 0


def _used_positions(layout: Layout, roles: Roles, trained: Encoding | None) -> set[int]:
    """The columns that may be read as numbers. A version 1.2 or a date 12.03 in another says nothing about them."""
    names = list(map(fold, layout.names))
    if trained is not None and trained.header and layout.header:
        numeric = [column.name for column in trained.columns or () if column.categories is None and not column.is_text]
        used = {fold(name) for name in (*numeric, trained.target_name, trained.weight_name) if name is not None}
    else:
        used = set(names) - set(map(fold, (*roles.ignore, *roles.text)))
    return {at for at, name in enumerate(names) if name in used}


def _with_decimal_mark(layout: Layout, options: ReadOptions, used: set[int], trained: Encoding | None) -> Layout:
    """The user's mark; else the one that the numbers prove; else that of a training file with the same delimiter.

    2,5 and 1.234,5 prove a comma, while 1,234 and 1.234 prove nothing.
    """
    if options.decimal:
        return replace(layout, decimal=options.decimal, trusts_decimal=True)
    delimiter = layout.dialect.delimiter
    usual = None if trained is None else trained.decimal
    if trained is None or trained.delimiter is None:
        is_alike = usual == "," and delimiter != ","
    else:
        is_alike = usual is not None and delimiter == trained.delimiter
    marked = {
        cell for row in layout.sample for at, cell in enumerate(row) if ("," in cell or "." in cell) and at in used
    }
    if any("," in cell for cell in marked):
        lead = count_numbers(marked, ".") - count_numbers(marked, ",")
    else:  # nothing can prove a comma, so one proof of the point is enough
        lead = any(is_number(cell, ".") and not is_number(cell, ",") for cell in marked)
    if lead > 0:
        # Semicolons mostly go with decimal commas, and the proof of the point may be a date such as 5.03.
        return replace(layout, decimal=".", trusts_decimal=delimiter != ";" or usual == ".")
    if lead < 0:
        return replace(layout, decimal=",", trusts_decimal=is_alike and usual == ",")
    if is_alike:
        return replace(layout, decimal=usual, trusts_decimal=True)
    if usual == "." and trained is not None and trained.delimiter is None:
        return layout  # a model that does not know its delimiter has nothing to compare this one with
    return replace(layout, doubts_point=delimiter == ";" or usual == ",")
