"""A Parquet file, or a folder of them, as chunks of typed columns."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from fastsvm.errors import DataError
from fastsvm.tables import arrow
from fastsvm.tables.columns.cells import Origin
from fastsvm.tables.columns.notation import Notation
from fastsvm.tables.io.source import Source, reading
from fastsvm.tables.options import ReadOptions
from fastsvm.tables.table import Chunk, Table
from fastsvm.wording import listed, quoted

Part: TypeAlias = tuple[str, Path | bytes, dict[str, str]]  # a name for messages, the file, its folders' columns

_CHUNK_CELLS = 1 << 20


def read_parquet(source: Source, options: ReadOptions, streaming: bool) -> Table:
    parts = list_parts(source)
    first, content, keys = parts[0]
    with reading(first), _open(content) as file:
        names = _names(file, keys)
    notation = Notation(options.decimal, options.missing)
    return Table(source.name, names, True, notation, _chunks(source.name, parts, names, streaming))


def list_parts(source: Source) -> list[Part]:
    """Each file, in order of name, with the columns that folders such as year=2024 give it."""
    folder = source.content
    if isinstance(folder, bytes) or not folder.is_dir():
        return [(source.name, folder, {})]
    parts: list[Part] = []
    with reading(source.name):
        for path in sorted(folder.rglob("*")):
            steps = path.relative_to(folder).parts
            hidden = any(step.startswith(".") or (step.startswith("_") and "=" not in step) for step in steps)
            if path.is_file() and not hidden and path.suffix.lower() in (".parquet", ".parq", ".pq"):
                pairs = (unquote(step).partition("=") for step in steps[:-1] if "=" in step)
                keys = {key: value.replace("__HIVE_DEFAULT_PARTITION__", "") for key, _, value in pairs}
                parts.append((quoted(path, 200), path, keys))
    if not parts:
        raise DataError(f"{source.name} is a folder without *.parquet files. Name a file, or a folder of Parquet.")
    return parts


def _open(content: Path | bytes) -> pq.ParquetFile:
    # With a buffer, a row group is read page by page, however large it is.
    stream = pa.BufferReader(content) if isinstance(content, bytes) else pa.OSFile(str(content))
    return pq.ParquetFile(stream, buffer_size=1 << 16, pre_buffer=False)


def _names(file: pq.ParquetFile, keys: dict[str, str]) -> list[str]:
    names = file.schema_arrow.names
    return names + [key for key in keys if key not in names]


def _chunks(source: str, parts: list[Part], names: list[str], streaming: bool) -> Iterator[Chunk]:
    done = 0
    for part in parts:
        with open_part(part, names, parts[0][0]) as (file, order):
            for batch in batches(file) if streaming and file.metadata.num_rows else [file.read()]:
                yield as_chunk(source, batch, part, order, done)
                done += len(batch)


@contextmanager
def open_part(part: Part, names: list[str], first: str) -> Iterator[tuple[pq.ParquetFile, list[int | str]]]:
    """The file, and for each of `names`, which are those of the part `first`, its position or its folder's key."""
    name, content, keys = part
    with reading(name), _open(content) as file:
        own, stored = _names(file, keys), len(file.schema_arrow)
        if sorted(own) != sorted(names):
            odd = listed(sorted(set(own) ^ set(names)))
            raise DataError(f"{name} and {first} differ in the columns {odd}. Keep one table to a folder.")
        order = range(len(names)) if own == names else [own.index(column) for column in names]
        yield file, [at if at < stored else own[at] for at in order]


def as_chunk(source: str, batch: pa.RecordBatch | pa.Table, part: Part, order: list[int | str], done: int) -> Chunk:
    """`done` rows of the folder come before these."""
    columns = [batch[at] if isinstance(at, int) else pa.repeat(arrow.text(part[2][at]), len(batch)) for at in order]
    return Chunk(columns, Origin(source, "row", np.arange(done + 1, done + len(batch) + 1)))


def batches(file: pq.ParquetFile, groups: list[int] | None = None) -> Iterator[pa.RecordBatch]:
    group = file.metadata.row_group(0)
    cells = sum(group.column(at).num_values for at in range(group.num_columns))  # counts the items of lists too
    rows = _CHUNK_CELLS * group.num_rows // max(1, cells)
    return file.iter_batches(min(max(rows, 1024), 1 << 16), groups, use_threads=False)
