"""CSV and its kin, as chunks of text columns. Each row knows its line, for the messages."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.csv

from fastsvm.arrays import Array
from fastsvm.errors import DataError
from fastsvm.tables import arrow
from fastsvm.tables.columns.cells import Origin
from fastsvm.tables.columns.notation import Notation
from fastsvm.tables.io.layout import Hints, Layout, settle, split
from fastsvm.tables.io.source import BLOCK, Text
from fastsvm.tables.options import ReadOptions
from fastsvm.tables.table import Chunk, Table, numbered
from fastsvm.wording import counted, quoted


def read_csv(text: Text, options: ReadOptions, hints: Hints) -> Table:
    layout = settle(text.peek(), text.name, options, hints)
    text.skip(layout.lines_before_data)
    notes = [f"Skipped {counted(layout.title_lines, 'line')} above the table."] if layout.title_lines else []
    notation = Notation(layout.decimal, options.missing)
    return Table(text.name, layout.names, layout.header, notation, _chunks(text, layout), layout.spare, notes)


def _chunks(text: Text, layout: Layout) -> Iterator[Chunk]:
    """Rows of bare delimiters are rows when data follows them, which keeps predictions in line with a spreadsheet."""
    held: list[Chunk] = []
    found = False
    size = min(max(BLOCK, 4096 * len(layout.names)), 16 * BLOCK)  # wide files need many rows to repay the set-up
    while True:
        line = text.lines_read + 1
        if not (block := text.read(size)):
            break
        columns, lines = _split_regular(block, layout) or _split_irregular(block, line, text, layout)
        origin = Origin(text.name, "line", line + lines)
        stop = _rows_up_to_last_value(columns)
        if stop:
            yield from held
            yield Chunk([column[:stop] for column in columns], origin.take(slice(stop)))
            held, found = [], True
        if stop < len(lines):
            held.append(Chunk([column[stop:] for column in columns], origin.take(slice(stop, None))))
    if not found:
        yield Chunk([arrow.texts([])] * len(layout.names), Origin(text.name, "line", np.arange(0)))


def _rows_up_to_last_value(columns: list[pa.Array]) -> int:
    stop = 0
    for column in columns:
        if len(column) and (column[-1].as_py() or "").strip():
            return len(column)
        filled = np.flatnonzero(arrow.matches(column, r".*\S.*"))
        stop = max(stop, int(filled[-1]) + 1 if len(filled) else 0)
    return stop


def _split_regular(block: str, layout: Layout) -> tuple[list[pa.Array], Array] | None:
    """Arrow's fast parser, for a block in which every line is one whole row. It knows neither lines nor padding."""
    block = block.rstrip("\n") + "\n"
    padded_quote = ' "' in block and re.search(f'(?m)(^|{re.escape(layout.delimiter)}) +"', block)
    if layout.delimiter == " " or padded_quote:
        return None
    data, names = block.encode(), numbered(len(layout.names))
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
            pyarrow.csv.ParseOptions(delimiter=layout.delimiter, newlines_in_values=True),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.large_string()), null_values=[""], strings_can_be_null=True
            ),
        )
    except pa.ArrowInvalid:
        return None
    if len(table) != block.count("\n") or "\n" in (table.column(len(names) - 1)[-1].as_py() or ""):
        return None
    return [arrow.plain(column) for column in table.columns], np.arange(len(table))


def _split_irregular(block: str, line: int, text: Text, layout: Layout) -> tuple[list[pa.Array], Array]:
    """Row by row, for blank lines, line breaks in cells, and faults. A quoted cell may run on past the block."""
    width, count = len(layout.names), block.count("\n")
    ended = []

    def further_lines() -> Iterator[str]:
        yield from iter(lambda: text.read(0), "")
        ended.append(True)

    reader = split(chain(io.StringIO(block), further_lines()), layout.delimiter)
    rows, starts = [], []
    while (start := reader.line_num) < count:
        try:
            cells = next(reader)
        except csv.Error:  # a cell of many megabytes
            ended.append(True)
        if ended:
            raise DataError(f"{text.name}, line {line + start}: a quote opens and never closes. Close or remove it.")
        if not cells or (len(cells) < width and not "".join(cells).strip()):
            continue
        if len(cells) != width:
            cells = _fitted(cells, layout, f"{text.name}, line {line + start}")
        rows.append(cells)
        starts.append(start)
    columns = [arrow.texts(cells[at] for cells in rows) for at in range(width)]
    return [arrow.only(column, arrow.matches(column, ".+")) for column in columns], np.array(starts, np.int64)


def _fitted(cells: list[str], layout: Layout, place: str) -> list[str]:
    """A row may have or lack delimiters at its end. Any other difference would shift or lose values."""
    width = len(layout.names)
    # In a long row, a value under the nameless columns at the end was pushed there, as by a bare 1,360.
    named = max((at + 1 for at, name in enumerate(layout.names) if name), default=width)
    if len(cells) < width - layout.spare or "".join(cells[named if len(cells) > width else width :]).strip():
        raise DataError(
            f"{place} has {counted(len(cells), 'cell')} where the table has {width - layout.spare}: "
            f"{quoted(layout.delimiter.join(cells))}. Correct the line, and put quotes around any cell that holds "
            f"{quoted(layout.delimiter)}. If the table starts lower or is split otherwise, use --skip-rows or "
            "--delimiter."
        )
    return (cells + [""] * width)[:width]
