"""What every reader of a table returns: named columns that arrive in chunks of rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa

from fastsvm.arrays import Array
from fastsvm.errors import DataError
from fastsvm.limits import MAX_CELL_LENGTH, MAX_FILE_COLUMNS
from fastsvm.tables import arrow
from fastsvm.tables.columns.cells import Cells, Origin
from fastsvm.tables.columns.notation import Notation


@dataclass(frozen=True)
class Chunk:
    """Consecutive rows."""

    columns: Any  # Arrow arrays, indexed by their position in the file; a reader may make each one on demand
    origin: Origin
    cells: dict[int, Cells] = field(default_factory=dict)  # those asked for so far, so that none is parsed twice

    def __len__(self) -> int:
        return len(self.origin.numbers)

    def take(self, rows: Array) -> "Chunk":
        indices = arrow.from_numpy(rows)
        return Chunk([arrow.takeable(column).take(indices) for column in self.columns], self.origin.take(rows))


@dataclass(frozen=True)
class Table:
    source: str  # for messages
    names: list[str]  # "" where the header has a gap; 1, 2, ... without a header
    header: bool
    notation: Notation
    chunks: Iterator[Chunk]  # at least one, which may have no rows
    notes: list[str] = field(default_factory=list)  # complete once the chunks have been read
    delimiter: str | None = None
    spare: int = 0  # columns at the right that seem to be no more than a delimiter at the end of each line
    index: frozenset[int] = frozenset()  # columns that the file declares to be row labels
    nominal: frozenset[int] = frozenset()  # columns that the file declares to be categories
    target_is_last: bool = False  # whether the format has that convention
    keep_totals: bool = False  # as in ReadOptions

    def cells(self, chunk: Chunk, position: int) -> Cells:
        if position not in chunk.cells:
            chunk.cells[position] = self.column([chunk], position, chunk.origin)
        return chunk.cells[position]

    def column(self, chunks: Sequence[Chunk], position: int, origin: Origin) -> Cells:
        """One column through all the chunks. Where the files of a folder disagree on its type, text holds them all."""
        if len(chunks) == 1:
            return Cells(self.names[position], arrow.plain(chunks[0].columns[position]), origin, self.notation)
        filled = [chunk for chunk in chunks if len(chunk)] or chunks[:1]
        parts = [arrow.plain(chunk.columns[position]) for chunk in filled]
        if any(part.type != parts[0].type for part in parts[1:]):
            parts = [arrow.as_text(part) for part in parts]
        array = parts[0] if len(parts) == 1 else pa.concat_arrays(parts)
        return Cells(self.names[position], array, origin, self.notation)


def joined_origin(chunks: Sequence[Chunk]) -> Origin:
    return replace(chunks[0].origin, numbers=np.concatenate([chunk.origin.numbers for chunk in chunks]))


def numbered(count: int) -> list[str]:
    """The names of columns that have none."""
    return [str(position + 1) for position in range(count)]


def index_positions(schema: pa.Schema) -> frozenset[int]:
    """The columns in which pandas or Dask stored a DataFrame's index."""
    try:
        labels = list((schema.pandas_metadata or {}).get("index_columns", []))
    except (ValueError, AttributeError, TypeError):  # metadata that pandas did not write
        labels = []
    # A tool that rewrites the file may drop the metadata and keep the name that pandas gives to a nameless index.
    return frozenset(at for at, name in enumerate(schema.names) if name in labels or name.startswith("__index_level_"))


def check_cell_length(length: int, place: str) -> None:
    if length > MAX_CELL_LENGTH:
        raise DataError(
            f"{place} has a cell of {length:,} characters, and the limit is {MAX_CELL_LENGTH:,}. Shorten or remove it."
        )


def check_column_count(count: int, place: str) -> None:
    if count > MAX_FILE_COLUMNS:
        raise DataError(
            f"{place} has more columns than the limit of {MAX_FILE_COLUMNS:,}. "
            "Check the delimiter and the line ends, or save the data as LIBSVM text."
        )
