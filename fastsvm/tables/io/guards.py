"""Checks that every row of a text table passes, since its layout was settled from the first rows alone."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastsvm.arrays import Array
from fastsvm.errors import DataError
from fastsvm.limits import MAX_CELL_LENGTH
from fastsvm.tables import arrow
from fastsvm.tables.columns.cells import SPACES, Cells
from fastsvm.tables.columns.notation import Notation, is_number
from fastsvm.tables.io.layout import Layout
from fastsvm.tables.table import Chunk, check_cell_length
from fastsvm.wording import counted

_GROUPED = "[-+]?[1-9][0-9]{{0,2}}[{mark}][0-9]{{3}}"
_DOUBT = "could be a fraction, or a whole number with a mark between its thousands."


def check_cell_lengths(chunk: Chunk) -> None:
    for column in chunk.columns:
        if len(column) and column.get_total_buffer_size() > MAX_CELL_LENGTH:
            lengths = arrow.to_numpy(pc.utf8_length(column))
            check_cell_length(int(lengths.max()), chunk.origin.place(int(lengths.argmax())))


def without_repeated_headers(chunks: Iterator[Chunk], header: Sequence[str], notes: list[str]) -> Iterator[Chunk]:
    """Files that were joined end to end have their header again in the middle, in any letter case."""
    names = {at: name.lower() for at, name in enumerate(header) if name}
    if len(names) < 2 or all(map(is_number, names.values())):
        yield from chunks
        return
    repeats: list[str] = []
    for chunk in chunks:
        rows = _rows_of_names(chunk, names)
        is_header = np.zeros(len(chunk), bool)
        for row in rows.tolist():
            cells = [_folded(chunk.columns[at].slice(row, 1))[0].as_py() for at in names]
            if cells == list(names.values()):
                is_header[row] = True
                repeats.append(f"{chunk.origin.unit} {chunk.origin.numbers[row]}")
            elif sorted(cells) == sorted(names.values()):
                raise DataError(f"{chunk.origin.place(row)} repeats the header in another order. Use one order.")
        yield chunk.take(np.flatnonzero(~is_header)) if is_header.any() else chunk
    if repeats:
        notes.append(f"Left out {counted(len(repeats), 'repeat')} of the header, from {repeats[0]} on.")


def _rows_of_names(chunk: Chunk, names: dict[int, str]) -> Array:
    """The rows in which every cell is one of the names."""
    known = arrow.texts(names.values())
    initials = {letter for name in names.values() for letter in (name[0], name[0].upper())}
    rows = np.arange(len(chunk))
    for at in reversed(names):
        column = arrow.plain(chunk.columns[at])
        if not isinstance(column, pa.LargeStringArray) or not arrow.may_contain(column, *initials):
            return rows[:0]
        if len(rows) < len(column):
            column = column.take(arrow.from_numpy(rows))
        rows = rows[arrow.to_numpy(pc.is_in(_folded(column), known))]
        if len(rows) == 0:
            break
    return rows


def _folded(column: pa.Array) -> pa.Array:
    return pc.utf8_lower(_bare(arrow.plain(column)))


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
            if not arrow.matches(marked.trimmed, _GROUPED.format(mark=mark)).all():
                watched.remove(at)  # words, or true fractions
                continue
            around = cells.array if previous is None else pa.concat_arrays([previous.columns[at], cells.array])
            if layout.doubts_point or _has_large_whole_numbers(around):
                cells.refuse(is_marked, f"{_DOUBT} Name the decimal mark: --decimal ',' or --decimal '.'")
        previous = chunk
        yield chunk


def refuse_doubtful_points(cells: Cells) -> None:
    """For text outside a CSV file, given to a model that was trained on decimal commas."""
    is_marked = arrow.matches(cells.trimmed, r".*\..*")
    if (arrow.matches(cells.trimmed, _GROUPED.format(mark=".")) == is_marked).all():
        cells.refuse(is_marked, f"{_DOUBT} The model was trained on decimal commas, so give it numbers, not text.")


def _has_large_whole_numbers(column: pa.Array) -> bool:
    words = _bare(column).drop_null().unique()
    whole = arrow.matches(words, "[-+]?[0-9]+").sum()
    large = arrow.matches(words, "[-+]?[1-9][0-9]{2,}").sum()
    return bool(whole > 1 and 2 * large > whole)  # a single one may be a code for a gap, such as -999
