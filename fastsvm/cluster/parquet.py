"""A Parquet file or folder by row number and by column, so that no process has to read all of it."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from fastsvm.arrays import Array
from fastsvm.errors import ClusterError
from fastsvm.tables import arrow
from fastsvm.tables.columns.cells import Origin
from fastsvm.tables.io.parquet import Part, as_chunk, batches, list_parts, open_part
from fastsvm.tables.io.source import Source
from fastsvm.tables.table import Chunk, Table


def is_stored(path: Any) -> bool:
    """Whether this may be Parquet that other processes can open. A pipe can be opened only once."""
    return os.fspath(path) != "-" and (os.path.isdir(path) or os.path.isfile(path))


@dataclass(frozen=True)
class Span:
    """The rows from `start` to `stop` of a folder, counted from 0. Small, and readable wherever the path is."""

    heading: Table  # without chunks
    parts: list[tuple[Part, Array]]  # each with the rows at which its row groups begin, and its end
    start: int
    stop: int

    @classmethod
    def whole(cls, source: Source, table: Table) -> "Span":
        """Reads only the files' footers."""
        listed = list_parts(source)[0]
        parts = []
        done = 0
        for name, path, keys, _ in listed:
            part = Part(name, Path(os.fsdecode(path)).absolute(), keys)  # a worker has its own working folder
            with open_part(part, table.names, listed[0].name) as (file, _):
                sizes = [file.metadata.row_group(group).num_rows for group in range(file.num_row_groups)]
            parts.append((part, done + np.cumsum([0, *sizes])))
            done += sum(sizes)
        return cls(replace(table, chunks=iter(())), parts, 0, done)

    def cut(self, start: int, stop: int) -> "Span":
        parts = [(part, edges) for part, edges in self.parts if edges[0] < stop and start < edges[-1]]
        return Span(self.heading, parts, start, stop)

    def pieces(self, most_rows: int) -> Iterator["Span"]:
        """Spans within one file each. They end where row groups do, unless a group alone is too long."""
        for part, edges in self.parts:
            start = 0
            while start < edges.size - 1:
                stop = max(start + 1, int(np.searchsorted(edges, edges[start] + most_rows, side="right")) - 1)
                count = -(-(edges[stop] - edges[start]) // most_rows)
                for first, last in pairwise(np.linspace(edges[start], edges[stop], count + 1).astype(int).tolist()):
                    yield Span(self.heading, [(part, edges)], first, last)
                start = stop

    def by_rows(self) -> Table:
        """Streamed."""
        return replace(self.heading, chunks=self._chunks(), notes=list(self.heading.notes))

    def by_columns(self) -> Table:
        """Of whole files. A column is read each time that it is asked for, and is not kept."""
        origins = (Origin(self.heading.source, "row", np.arange(ends[0], ends[-1]) + 1) for _, ends in self.parts)
        columns: Any = (_Columns(part, self.heading.names) for part, _ in self.parts)
        return replace(self.heading, chunks=map(Chunk, columns, origins))

    def _chunks(self) -> Iterator[Chunk]:
        for part, edges in self.parts:
            if not os.path.exists(part.content):
                raise ClusterError(
                    f"A worker cannot find {part.name}. Every machine must see the data at the same path."
                )
            groups = np.flatnonzero((edges[:-1] < self.stop) & (self.start < edges[1:]))
            done = int(edges[groups[0]])
            with open_part(part, self.heading.names, self.heading.source) as (file, order):
                for batch in batches(file, groups.tolist()):
                    first = max(self.start, done)
                    last = min(self.stop, done + len(batch))
                    if first < last:
                        yield as_chunk(self.heading.source, batch[first - done : last - done], part, order, first)
                    done += len(batch)
                    if done >= self.stop:
                        break


class _Columns:
    def __init__(self, part: Part, names: list[str]) -> None:
        self.part = part
        self.names = names

    def __getitem__(self, position: int) -> pa.Array | pa.ChunkedArray:
        with open_part(self.part, self.names, self.part.name) as (file, order):
            if isinstance(key := order[position], str):
                return pa.repeat(arrow.text(self.part.keys[key]), file.metadata.num_rows)
            name = self.names[position]
            table = file.read([name], use_threads=False)
            return table[table.schema.names.index(name)]
