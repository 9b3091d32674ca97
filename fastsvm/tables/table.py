"""What the readers of CSV, Parquet and DataFrames have in common: named columns that arrive in chunks."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import pyarrow as pa

from fastsvm.tables import arrow
from fastsvm.tables.columns.cells import Cells, Origin
from fastsvm.tables.columns.notation import Notation


@dataclass(frozen=True)
class Chunk:
    """Consecutive rows. The columns are indexed by their position in the file."""

    columns: Sequence[pa.Array | pa.ChunkedArray] | Mapping[int, pa.Array | pa.ChunkedArray]
    origin: Origin

    def __len__(self) -> int:
        return len(self.origin.numbers)


@dataclass(frozen=True)
class Table:
    source: str  # for messages
    names: list[str]  # "" where the header has a gap; 1, 2, ... without a header
    header: bool
    notation: Notation
    chunks: Iterator[Chunk]  # at least one, which may have no rows
    spare: int = 0  # columns at the right that seem to be no more than a delimiter at the end of each line
    notes: list[str] = field(default_factory=list)

    def cells(self, chunk: Chunk, position: int) -> Cells:
        return Cells(self.names[position], arrow.plain(chunk.columns[position]), chunk.origin, self.notation)

    def column(self, chunks: Sequence[Chunk], position: int, origin: Origin) -> Cells:
        """One column through all the chunks. Where the files of a folder disagree on its type, text holds them all."""
        parts = [arrow.plain(chunk.columns[position]) for chunk in chunks if len(chunk)]
        if any(part.type != parts[0].type for part in parts):
            parts = [arrow.as_text(part) for part in parts]
        array = parts[0] if len(parts) == 1 else pa.concat_arrays(parts)
        return Cells(self.names[position], array, origin, self.notation)


def numbered(count: int) -> list[str]:
    return [str(position + 1) for position in range(count)]
