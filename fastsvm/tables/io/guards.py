"""Checks that every row of a text table passes, since its layout was settled from the first rows alone."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastsvm.errors import DataError
from fastsvm.limits import MAX_CELL_LENGTH
from fastsvm.tables import arrow
from fastsvm.tables.columns.cells import SPACES, Cells
from fastsvm.tables.columns.notation import Notation, is_number
from fastsvm.tables.io.layout import Layout
from fastsvm.tables.table import Chunk, check_cell_length
from fastsvm.wording import counted

_FEW_NAMES = 20  # for which a search of the bytes is quicker than a look at each cell


def check_cell_lengths(chunk: Chunk) -> None:
    for column in chunk.columns:
        if len(column) and column.get_total_buffer_size() > MAX_CELL_LENGTH:
            lengths = arrow.to_numpy(pc.utf8_length(column))
            check_cell_length(int(lengths.max()), chunk.origin.place(int(lengths.argmax())))


def without_repeated_headers(chunks: Iterator[Chunk], layout: Layout, notes: list[str]) -> Iterator[Chunk]:
    """Files that were joined end to end have their header again in the middle."""
    names = {at: name for at, name in enumerate(layout.names) if name}
    if not layout.header or len(names) < 2 or all(map(is_number, names.values())):
        yield from chunks
        return
    known = arrow.texts(names.values())
    lines: list[int] = []
    for chunk in chunks:
        is_header = np.ones(len(chunk), bool)
        for at in reversed(names):
            column = chunk.columns[at]
            if len(names) <= _FEW_NAMES and not arrow.may_contain(column, *names.values()):
                is_header[:] = False
            else:
                is_header &= arrow.to_numpy(pc.is_in(_bare(column), known))
            if not is_header.any():
                break
        for row in np.flatnonzero(is_header).tolist():
            cells = [_bare(chunk.columns[at].slice(row, 1))[0].as_py() for at in names]
            if cells == list(names.values()):
                lines.append(chunk.origin.numbers[row])
            elif sorted(cells) == sorted(names.values()):
                raise DataError(f"{chunk.origin.place(row)} repeats the header in another order. Use one order.")
            else:
                is_header[row] = False
        yield chunk.take(np.flatnonzero(~is_header)) if is_header.any() else chunk
    if lines:
        notes.append(f"Left out {counted(len(lines), 'repeat')} of the header, from line {lines[0]} on.")


def _bare(column: pa.Array) -> pa.Array:
    return pc.utf8_trim(column, SPACES + '"#')


def refusing_likely_thousands(chunks: Iterator[Chunk], layout: Layout) -> Iterator[Chunk]:
    """1,360 among 955 and 870 is hardly a fraction, whatever the other columns prove of the mark."""
    mark = layout.decimal or "."
    watched = [] if layout.trusts_decimal else list(range(len(layout.names)))
    previous = None
    for chunk in chunks:
        for at in [at for at in watched if arrow.may_contain(chunk.columns[at], mark)]:
            cells = Cells(layout.names[at], chunk.columns[at], chunk.origin, Notation())
            is_marked = arrow.to_numpy(pc.match_substring(cells.array, mark))
            marked = cells.take(np.flatnonzero(is_marked))
            if len(marked) == 0:
                continue
            if not arrow.matches(marked.trimmed, rf"[-+]?[1-9][0-9]{{0,2}}[{mark}][0-9]{{3}}").all():
                watched.remove(at)  # words, or true fractions
                continue
            around = cells.array if previous is None else pa.concat_arrays([previous.columns[at], cells.array])
            if layout.doubts_point or _has_large_whole_numbers(around):
                cells.refuse(
                    is_marked,
                    "could be a fraction, or a whole number with a mark between its thousands. "
                    "Name the decimal mark: --decimal ',' or --decimal '.'",
                )
        previous = chunk
        yield chunk


def _has_large_whole_numbers(column: pa.Array) -> bool:
    words = _bare(column).drop_null().unique()
    whole = arrow.matches(words, "[-+]?[0-9]+").sum()
    large = arrow.matches(words, "[-+]?[1-9][0-9]{2,}").sum()
    return bool(whole > 1 and 2 * large > whole)  # a single one may be a code for a gap, such as -999
