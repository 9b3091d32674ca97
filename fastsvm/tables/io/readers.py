"""The choice of a reader for a table, on disk or in memory."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from fastsvm.errors import DataError
from fastsvm.preprocess.encoding import Encoding
from fastsvm.tables.columns.cells import Origin
from fastsvm.tables.columns.notation import Notation
from fastsvm.tables.io.delimited import read_csv
from fastsvm.tables.io.guards import without_repeated_headers
from fastsvm.tables.io.source import Source
from fastsvm.tables.options import ReadOptions, Roles
from fastsvm.tables.table import Chunk, Table, index_positions, numbered
from fastsvm.wording import listed

_IN_MEMORY = "The table"


def read_table(
    source: Source, options: ReadOptions, roles: Roles | None = None, trained: Encoding | None = None
) -> Table:
    """A table for training, with its columns' `roles`; or one for a `trained` model, which is streamed."""
    options = replace(options, missing=_missing(options, trained))
    return replace(_read_format(source, options, roles or Roles(), trained), keep_totals=options.keep_totals)


def read_memory(data: Any, options: ReadOptions, trained: Encoding | None = None) -> Table:
    """The same for a table in memory, which may have been read from files that were joined."""
    table = memory_table(data, _missing(options, trained))
    chunks = without_repeated_headers(table.chunks, table.names if table.header else [], table.notes)
    return replace(table, chunks=chunks, keep_totals=options.keep_totals)


def _missing(options: ReadOptions, trained: Encoding | None) -> tuple[str, ...]:
    missing = options.missing if trained is None else (*trained.missing, *options.missing)
    return tuple(dict.fromkeys(word.strip() for word in missing))


def _read_format(source: Source, options: ReadOptions, roles: Roles, trained: Encoding | None) -> Table:
    """The readers of the rarer formats are slow to import, so each is imported when it is needed."""
    if source.format == "excel":
        from fastsvm.tables.io.excel import read_excel

        return read_excel(source, options, roles, trained)
    if source.format == "arff":
        from fastsvm.tables.io.arff import read_arff

        return read_arff(source.content, options)
    if source.format == "parquet":
        from fastsvm.tables.io.parquet import read_parquet

        return read_parquet(source, options, streaming=trained is not None)
    return read_csv(source.content, options, roles, trained)


def is_path(data: object) -> bool:
    return isinstance(data, str | os.PathLike)


def memory_table(data: Any, missing: Sequence[str]) -> Table:
    """A DataFrame, an Arrow table, a dict of columns, or a list of records."""
    if isinstance(data, Mapping):
        data = _arrow_table(data)
    elif isinstance(data, list | tuple) and data and all(isinstance(record, Mapping) for record in data):
        names = dict.fromkeys(name for record in data for name in record)
        data = _arrow_table({name: [record.get(name) for record in data] for name in names})
    elif not hasattr(data, "iloc") and not hasattr(data, "__arrow_c_stream__"):
        raise DataError(
            f"Expected a path, a DataFrame, an Arrow table or records, but got {type(data).__name__}. "
            "For arrays, use an estimator such as SVC."
        )
    return frame_table(data, Notation(missing=tuple(missing)))


def _arrow_table(columns: Mapping[Any, Any]) -> pa.Table:
    try:
        return pa.table([_arrow_column(cells) for cells in columns.values()], names=list(map(str, columns)))
    except (pa.ArrowException, TypeError) as error:
        raise DataError(f"The columns of a table must be lists of one length ({error}).") from None


def _arrow_column(cells: Any) -> pa.Array:
    try:
        return pa.array(cells, from_pandas=True)
    except (pa.ArrowException, TypeError, OverflowError):  # mixed objects are read as a CSV file's cells are
        return pa.array([None if cell is None else str(cell) for cell in cells], pa.string())


def frame_table(frame: Any, notation: Notation) -> Table:
    """A pandas DataFrame, or anything that offers Arrow's stream interface, such as a polars DataFrame."""
    columns: Any
    index: frozenset[int] = frozenset()
    if hasattr(frame, "iloc"):
        labels = list(frame.columns)
        columns = _PandasColumns(frame)
    else:
        if not isinstance(frame, pa.Table | pa.RecordBatch):
            frame = pa.RecordBatchReader.from_stream(frame).read_all()
        labels = frame.schema.names
        columns = frame.columns
        index = index_positions(frame.schema)
    header = labels != list(range(len(labels)))
    names = [str(label) for label in labels] if header else numbered(len(labels))
    chunk = Chunk(columns, Origin(_IN_MEMORY, "row", np.arange(1, len(frame) + 1)))
    return Table(_IN_MEMORY, names, header, notation, iter([chunk]), index=index)


def refuse_table_options(source: str, given: Sequence[str]) -> None:
    if given:
        raise DataError(
            f"{source} is LIBSVM text, which has no named columns and no missing cells. Drop the options that name "
            f"{listed(given)}, or use --format csv if it is a table."
        )


class _PandasColumns:
    """Converts a column when it is asked for, so that one which the model does not use can hold anything."""

    def __init__(self, frame: Any) -> None:
        self._frame = frame

    def __getitem__(self, position: int) -> pa.Array:
        series = self._frame.iloc[:, position]
        try:
            return pa.array(series, from_pandas=True)
        except (pa.ArrowException, TypeError, OverflowError):  # mixed objects are read as a CSV file's cells are
            return pa.array(series.astype(object).astype("string"), from_pandas=True)
