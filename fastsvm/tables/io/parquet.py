"""A Parquet file, or a folder of them, as chunks of typed columns."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from fastsvm.errors import DataError
from fastsvm.tables import arrow
from fastsvm.tables.columns.cells import Origin
from fastsvm.tables.columns.notation import Notation
from fastsvm.tables.io.source import Source, reading
from fastsvm.tables.options import ReadOptions
from fastsvm.tables.table import Chunk, Table, check_column_count, index_positions
from fastsvm.wording import listed, quoted

_CHUNK_CELLS = 1 << 20


class Part(NamedTuple):
    """One file."""

    name: str  # for messages
    content: Path | bytes
    keys: dict[str, str]  # the columns that its folders give it
    footer: pq.FileMetaData | None = None  # if it has been read; with many columns that takes milliseconds


def read_parquet(source: Source, options: ReadOptions, streaming: bool) -> Table:
    parts, notes = list_parts(source)
    with reading(parts[0].name), _open(parts[0].content) as file:
        names = _names(file, parts[0].keys)
        index = index_positions(file.schema_arrow)
        parts[0] = parts[0]._replace(footer=file.metadata)
    check_column_count(len(names), source.name)
    chunks = _chunks(source.name, parts, names, streaming)
    return Table(source.name, names, True, Notation(options.decimal, options.missing), chunks, notes, index=index)


def list_parts(source: Source) -> tuple[list[Part], list[str]]:
    """The Parquet files in order, and notes on any files that are left out."""
    folder = source.content
    if isinstance(folder, bytes) or not folder.is_dir():
        return [Part(source.name, folder, {})], []
    from fastsvm.tables.io.folders import find_files, partition_keys  # slow to import

    with reading(source.name):
        paths, notes = find_files(folder)
    if not paths:
        problem = f"{source.name} is a folder without Parquet files. Name a file, or a folder of Parquet."
        raise DataError(" ".join([problem, *notes]))
    parts = [Part(quoted(path, 200), path, partition_keys(path.relative_to(folder))) for path in paths]
    return parts, notes


def _open(content: Path | bytes, footer: pq.FileMetaData | None = None) -> pq.ParquetFile:
    # With a buffer, a row group is read page by page, however large it is.
    stream = pa.BufferReader(content) if isinstance(content, bytes) else pa.OSFile(str(content))
    return pq.ParquetFile(
        stream, metadata=footer, buffer_size=1 << 16, pre_buffer=False, page_checksum_verification=True
    )


def _names(file: pq.ParquetFile, keys: dict[str, str]) -> list[str]:
    names = file.schema_arrow.names
    return names + [key for key in keys if key not in names]


def _chunks(source: str, parts: list[Part], names: list[str], streaming: bool) -> Iterator[Chunk]:
    done = 0
    for part in parts:
        with open_part(part, names, parts[0].name) as (file, order):
            for batch in batches(file) if streaming and file.metadata.num_rows else [file.read()]:
                yield as_chunk(source, batch, part, order, done)
                done += len(batch)


@contextmanager
def open_part(part: Part, names: list[str], first: str) -> Iterator[tuple[pq.ParquetFile, list[int | str]]]:
    """The file, and for each of `names`, which are those of the part `first`, its position or its folder's key."""
    with reading(part.name), _open(part.content, part.footer) as file:
        own = _names(file, part.keys)
        if sorted(own) != sorted(names):
            odd = listed(sorted(set(own) ^ set(names)))
            raise DataError(f"{part.name} and {first} differ in the columns {odd}. Keep one table to a folder.")
        stored = len(file.schema_arrow)
        order = range(len(names)) if own == names else [own.index(column) for column in names]
        yield file, [at if at < stored else own[at] for at in order]


def as_chunk(source: str, batch: pa.RecordBatch | pa.Table, part: Part, order: list[int | str], done: int) -> Chunk:
    """`done` rows of the folder come before these."""
    columns = [batch[at] if isinstance(at, int) else pa.repeat(arrow.text(part.keys[at]), len(batch)) for at in order]
    return Chunk(columns, Origin(source, "row", np.arange(done + 1, done + len(batch) + 1)))


def batches(file: pq.ParquetFile, groups: list[int] | None = None) -> Iterator[pa.RecordBatch]:
    group = file.metadata.row_group(0)
    cells = sum(group.column(at).num_values for at in range(group.num_columns))  # counts the items of lists too
    rows = _CHUNK_CELLS * group.num_rows // max(1, cells)
    return file.iter_batches(min(max(rows, 1024), 1 << 16), groups, use_threads=False)
