"""CSV and its kin, as chunks of text columns. Each row knows its line, for the messages."""

import io
import re
from collections.abc import Iterator
from functools import cache
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.csv

from fastsvm.arrays import Array
from fastsvm.errors import DataError
from fastsvm.preprocess.encoding import Encoding
from fastsvm.tables import arrow
from fastsvm.tables.columns.cells import Origin
from fastsvm.tables.columns.notation import Notation
from fastsvm.tables.io import guards
from fastsvm.tables.io.layout import Layout, settle
from fastsvm.tables.io.source import BLOCK, Text
from fastsvm.tables.options import ReadOptions, Roles
from fastsvm.tables.table import Chunk, Table, numbered
from fastsvm.wording import counted, quoted


def read_csv(text: Text, options: ReadOptions, roles: Roles, trained: Encoding | None) -> Table:
    layout = settle(text, options, roles, trained)
    text.skip(layout.data_line - 1 - text.lines_read)
    notes = []
    if layout.top_line > 1:
        notes.append(f"Skipped {counted(layout.top_line - 1, 'line')} above the table.")
    chunks = _chunks(text, layout, _block_size(layout, trained), notes)
    chunks = guards.without_repeated_headers(chunks, layout.names if layout.header else [], notes)
    chunks = guards.refusing_likely_thousands(chunks, layout)
    notation = Notation(layout.decimal, options.missing)
    delimiter = layout.dialect.delimiter
    return Table(text.name, layout.names, layout.header, notation, chunks, notes, delimiter, layout.spare)


def _block_size(layout: Layout, trained: Encoding | None) -> int:
    """Each block has a set-up for every column, and for every distinct word of a text. Many rows must repay it."""
    if trained is not None and trained.has_text:
        return 4 * BLOCK
    return min(max(BLOCK, 4096 * len(layout.names)), 16 * BLOCK)


def _chunks(text: Text, layout: Layout, size: int, notes: list[str]) -> Iterator[Chunk]:
    """Rows of bare delimiters are rows when data follows them, which keeps predictions in line with a spreadsheet."""
    empty_rows: list[Chunk] = []
    blank_lines = 0
    has_data = False
    while True:
        line = text.lines_read + 1
        block = text.read(size)
        if not block:
            break
        regular = _split_regular(block, text.lines_read + 1 - line, layout)
        columns, lines, blanks = regular or _split_irregular(block, line, text, layout)
        blank_lines += blanks
        origin = Origin(text.name, "line", line + lines)
        guards.check_cell_lengths(Chunk(columns, origin))
        stop = _rows_up_to_last_value(columns)
        if stop:
            yield from empty_rows
            yield Chunk([column[:stop] for column in columns], origin.take(slice(stop)))
            empty_rows = []
            has_data = True
        if stop < len(lines):
            empty_rows.append(Chunk([column[stop:] for column in columns], origin.take(slice(stop, None))))
    if left_out := blank_lines + sum(map(len, empty_rows)):
        notes.append(f"Left out {counted(left_out, 'empty line')}.")
    if not has_data:
        yield Chunk([arrow.texts([])] * len(layout.names), Origin(text.name, "line", np.arange(0)))


def _rows_up_to_last_value(columns: list[pa.Array]) -> int:
    stop = 0
    for column in columns:
        if len(column) and (column[-1].as_py() or "").strip():
            return len(column)
        filled = np.flatnonzero(arrow.matches(column, r".*\S.*"))
        if len(filled):
            stop = max(stop, int(filled[-1]) + 1)
    return stop


def _split_regular(block: str, line_count: int, layout: Layout) -> tuple[list[pa.Array], Array, int] | None:
    """Arrow's fast parser, for a block in which every line is one whole row. It knows neither lines nor padding.

    Returns the columns, each row's line within the block, and the number of blank lines.
    """
    delimiter = layout.dialect.delimiter
    is_one_column = len(layout.names) == 1
    trimmed = block
    if block.endswith("\n\n") and not is_one_column:
        trimmed = block.rstrip("\n") + "\n"
    blanks = len(block) - len(trimmed)
    padded_quote = '"' in block and ' "' in block and re.search(f'(?m)(^|{re.escape(delimiter)}) +"', block)
    if delimiter == " " or padded_quote:
        return None
    data = trimmed.encode()
    names = numbered(len(layout.names))
    quote = False if layout.dialect.quotes is False else '"'
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter, quote_char=quote, newlines_in_values=True, ignore_empty_lines=not is_one_column
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.large_string()), null_values=[""], strings_can_be_null=True
            ),
        )
    except pa.ArrowInvalid:
        return None
    if len(table) != line_count - blanks or "\n" in (table.column(len(names) - 1)[-1].as_py() or ""):
        return None
    return [arrow.plain(column) for column in table.columns], np.arange(len(table)), blanks


def _split_irregular(block: str, line: int, text: Text, layout: Layout) -> tuple[list[pa.Array], Array, int]:
    """The same row by row, for blank lines, line breaks in cells, and faults. A quoted cell may run past the block."""
    width = len(layout.names)
    line_count = block.count("\n")
    further_lines = iter(lambda: text.read(0), "")
    records = layout.dialect.records(chain(io.StringIO(block), further_lines), text.name, line)
    numeric_columns = cache(layout.numeric_columns)
    rows = []
    starts = []
    start = blanks = 0
    while start < line_count:
        cells, lines = next(records)
        if len(lines) > 1:
            layout.dialect.refuse_hidden_rows(lines, numeric_columns(), text.name, line + start)
        if width > 1 and len(cells) < width and not "".join(cells).strip():
            blanks += 1
        else:
            rows.append(cells if len(cells) == width else _fitted(cells or [""], layout, text.name, line + start))
            starts.append(start)
        start += len(lines)
    columns = [arrow.texts(cells[at] for cells in rows) for at in range(width)]
    columns = [arrow.only(column, arrow.matches(column, ".+")) for column in columns]
    return columns, np.array(starts, np.int64), blanks


def _fitted(cells: list[str], layout: Layout, source: str, line: int) -> list[str]:
    """A row may have or lack delimiters at its end. Any other difference would shift or lose values."""
    width = len(layout.names)
    delimiter = layout.dialect.delimiter
    # In a long row, a value under the nameless columns at the end was pushed there, as by a bare 1,360.
    named = max((at + 1 for at, name in enumerate(layout.names) if name), default=width)
    surplus = cells[named:] if len(cells) > width else []
    if len(cells) < width - layout.spare or "".join(surplus).strip():
        raise DataError(
            f"{source}, line {line} has {counted(len(cells), 'cell')} where the table has {width - layout.spare}: "
            f"{quoted(delimiter.join(cells))}. Correct the line, and put quotes around any cell that holds "
            f"{quoted(delimiter)}. If the table starts lower or is split otherwise, use --skip-rows, --delimiter "
            "or --no-quotes."
        )
    return (cells + [""] * width)[:width]
