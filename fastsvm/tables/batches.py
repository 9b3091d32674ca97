"""Data for a trained model, encoded as its training data was, a batch at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa

from fastsvm.arrays import Array, Matrix
from fastsvm.errors import DataError
from fastsvm.files import PathLike
from fastsvm.preprocess.encoding import Encoding
from fastsvm.tables import arrow
from fastsvm.tables.columns.cells import Cells
from fastsvm.tables.columns.features import Values, build_matrix, read_column, take
from fastsvm.tables.columns.labels import read_weights, target_codes, target_values
from fastsvm.tables.columns.matching import Match, match_columns
from fastsvm.tables.columns.names import Names
from fastsvm.tables.columns.notation import MISSING_NUMBER, Notation
from fastsvm.tables.counts import Counts
from fastsvm.tables.io.layout import Hints
from fastsvm.tables.io.readers import frame_table, read_table, refuse_table_options
from fastsvm.tables.io.source import Source, Text, open_source
from fastsvm.tables.options import ReadOptions
from fastsvm.tables.table import Chunk, Table

__all__ = ["Batch", "encode_table", "read_batches", "target_codes", "target_values"]

_BATCH_CELLS = 1 << 21  # of a dense matrix, which one-hot columns or zeros can make far larger than its text


@dataclass(frozen=True)
class Batch:
    matrix: Matrix  # unscaled, and the caller's own
    kept: dict[str, pa.Array] = field(default_factory=dict)
    target: Cells | None = None  # for target_codes or target_values
    weights: Array | None = None


def read_batches(
    path: PathLike,
    options: ReadOptions,
    encoding: Encoding,
    counts: Counts,
    keep: Sequence[str] = (),
    with_target: bool = False,
    most_rows: int = 1 << 20,
) -> Iterator[Batch]:
    """One matrix row for each data row, in order. A file without data rows gives one empty batch."""
    with open_source(path, options) as source:
        if source.format == "libsvm":
            refuse_table_options(source.name, [*(name for name in keep if name != "label"), *options.missing])
            yield from _libsvm_batches(source.content, encoding, counts, bool(keep), with_target, most_rows)
        else:
            table = open_table(source, options, encoding)
            yield from table_batches(table, encoding, counts, keep, with_target, most_rows)


def open_table(source: Source, options: ReadOptions, encoding: Encoding) -> Table:
    """To be streamed, with the missing cells that training was told of."""
    options = replace(options, missing=(*encoding.missing, *options.missing))
    return read_table(source, options, _hints(encoding), streaming=True)


def encode_table(table: Any, encoding: Encoding, counts: Counts | None = None) -> Matrix:
    """The unscaled matrix of a pandas or polars DataFrame, or of an Arrow table."""
    table = frame_table(table, Notation(missing=encoding.missing))
    match = match_columns(table, encoding, with_target=False)
    return build_matrix(match.columns, _values(table, next(table.chunks), match), encoding.sparse, counts)


def _hints(encoding: Encoding) -> Hints:
    categories = [category for column in encoding.columns or () for category in column.categories or ()]
    names = encoding.places if encoding.header else ()
    return Hints(names, frozenset([*categories, *(encoding.spellings or ())]), encoding.decimal)


def _values(table: Table, chunk: Chunk, match: Match) -> list[Values]:
    pairs = zip(match.positions, match.columns, strict=True)
    return [read_column(table.cells(chunk, position), column) for position, column in pairs]


def _spans(rows: int, encoding: Encoding, most_rows: int) -> list[slice]:
    step = max(1, min(most_rows, rows if encoding.sparse else _BATCH_CELLS // encoding.width))
    return [slice(start, min(start + step, rows)) for start in range(0, max(1, rows), step)]


def table_batches(
    table: Table, encoding: Encoding, counts: Counts, keep: Sequence[str], with_target: bool, most_rows: int
) -> Iterator[Batch]:
    match = match_columns(table, encoding, with_target)
    names = Names(table.source, table.names)
    kept_at = [names.require(name, "for --keep") for name in keep]
    counts.remarks += table.notes
    for chunk in table.chunks:
        values = _values(table, chunk, match)
        kept = {table.names[at]: table.cells(chunk, at).array for at in kept_at}
        target = table.cells(chunk, match.target) if with_target and match.target is not None else None
        weights = None if target is None or match.weight is None else _weights(table.cells(chunk, match.weight), target)
        for rows in _spans(len(chunk), encoding, most_rows):
            yield Batch(
                build_matrix(match.columns, [take(column, rows) for column in values], encoding.sparse, counts),
                {name: column[rows] for name, column in kept.items()},
                None if target is None else target.take(np.arange(rows.start, rows.stop)),
                None if weights is None else weights[rows],
            )


def _weights(cells: Cells, target: Cells) -> Array:
    """As in training, a row without a target needs no weight."""
    excused = np.isnan(cells.parsed[0])
    if excused.any():
        excused &= arrow.matches(target.trimmed, MISSING_NUMBER)
    weights = np.zeros(len(cells))
    weights[~excused] = read_weights(cells.take(np.flatnonzero(~excused)))
    return weights


def _libsvm_batches(
    text: Text, encoding: Encoding, counts: Counts, keep: bool, with_target: bool, most_rows: int
) -> Iterator[Batch]:
    from fastsvm.tables.io.libsvm import read_runs

    if not encoding.is_numeric:
        raise DataError(f"{text.name} is LIBSVM text, but the model has columns of categories. Give it CSV or Parquet.")
    base = encoding.index_base
    for run in read_runs(text):
        if run.indices.min(initial=base) < base:
            raise DataError(
                f"{run.place(int(run.indices.argmin()))} has a feature 0, but the model's features are numbered from "
                "1. Write this file and the training file with the same numbering."
            )
        for span in _spans(len(run), encoding, most_rows):
            rows = run.part(span.start, span.stop)
            # Features that training never saw still add to a distance, in LIBSVM too, so they stay.
            width = max(encoding.width, int(rows.indices.max(initial=0)) + 1 - base)
            matrix = rows.matrix(base, width, encoding.sparse or width > encoding.width)
            if encoding.drops_extra:
                matrix = matrix[:, : encoding.width]
            else:
                counts.beyond += int(np.count_nonzero(rows.indices >= encoding.width + base))
            yield Batch(matrix, {"label": rows.labels.array} if keep else {}, rows.labels if with_target else None)
