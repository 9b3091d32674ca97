"""A Parquet file, or a folder of them, as chunks of typed columns."""

from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from fastsvm.errors import DataError
from fastsvm.tables import arrow
from fastsvm.tables.cells import Origin
from fastsvm.tables.notation import Notation
from fastsvm.tables.options import ReadOptions
from fastsvm.tables.source import Source, reading
from fastsvm.tables.table import Chunk, Table
from fastsvm.tables.wording import listed, quoted

_CHUNK_CELLS = 1 << 20


def read_parquet(source: Source, options: ReadOptions, streaming: bool) -> Table:
    parts = _parts(source)
    first, content, keys = parts[0]
    with reading(first), _open(content) as file:
        names = _names(file, keys)
    notation = Notation(options.decimal, options.missing)
    return Table(source.name, names, True, notation, _chunks(source.name, parts, names, streaming))


def _parts(source: Source) -> list[tuple[str, Path | bytes, dict[str, str]]]:
    """Each file, in order of name, with the columns that folders such as year=2024 give it."""
    folder = source.content
    if isinstance(folder, bytes) or not folder.is_dir():
        return [(source.name, folder, {})]
    parts: list[tuple[str, Path | bytes, dict[str, str]]] = []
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


def _chunks(
    source: str, parts: list[tuple[str, Path | bytes, dict[str, str]]], names: list[str], streaming: bool
) -> Iterator[Chunk]:
    done = 0
    for name, content, keys in parts:
        with reading(name), _open(content) as file:
            own = _names(file, keys)
            if sorted(own) != sorted(names):
                odd = listed(sorted(set(own) ^ set(names)))
                raise DataError(f"{name} and {parts[0][0]} differ in the columns {odd}. Keep one table to a folder.")
            order = range(len(names)) if own == names else [own.index(column) for column in names]
            for batch in _batches(file) if streaming and file.metadata.num_rows else [file.read()]:
                columns = batch.columns
                columns += [pa.repeat(arrow.text(keys[key]), len(batch)) for key in own[len(columns) :]]
                origin = Origin(source, "row", np.arange(done + 1, done + len(batch) + 1))
                yield Chunk([columns[at] for at in order], origin)
                done += len(batch)


def _batches(file: pq.ParquetFile) -> Iterator[pa.RecordBatch]:
    group = file.metadata.row_group(0)
    cells = sum(group.column(at).num_values for at in range(group.num_columns))  # counts the items of lists too
    rows = _CHUNK_CELLS * group.num_rows // max(1, cells)
    return file.iter_batches(min(max(rows, 1024), 1 << 16), use_threads=False)
