"""Data for a trained model, encoded as its training data was, a batch at a time."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from fastsvm.arrays import Array, Matrix
from fastsvm.errors import DataError
from fastsvm.preprocess.encoding import Encoding
from fastsvm.tables import arrow
from fastsvm.tables.columns.cells import Cells
from fastsvm.tables.columns.features import Values, build_matrix, read_column, take
from fastsvm.tables.columns.labels import UNKNOWN, read_weights, target_codes, target_values
from fastsvm.tables.columns.matching import Match, match_columns
from fastsvm.tables.columns.names import Names
from fastsvm.tables.columns.notation import MISSING_NUMBER
from fastsvm.tables.counts import Counts
from fastsvm.tables.held_back import without_totals
from fastsvm.tables.io.guards import refuse_doubtful_points
from fastsvm.tables.io.readers import is_path, memory_table, read_memory, read_table, refuse_table_options
from fastsvm.tables.io.source import Text, open_source
from fastsvm.tables.options import ReadOptions
from fastsvm.tables.table import Chunk, Table
from fastsvm.wording import listed, quoted

__all__ = ["Batch", "encode_table", "read_batches", "target_codes", "target_values"]

_USERS_FRAME = 6  # from `encode_table`, through `Model.predict`
_BATCH_CELLS = 1 << 21  # of a dense matrix, which one-hot columns or zeros can make far larger than its text


@dataclass(frozen=True)
class Batch:
    matrix: Matrix  # unscaled, and the caller's own
    kept: dict[str, pa.Array] = field(default_factory=dict)
    target: Cells | None = None  # for target_codes or target_values
    weights: Array | None = None


def read_batches(
    data: Any,
    options: ReadOptions,
    encoding: Encoding,
    counts: Counts,
    keep: Sequence[str] = (),
    with_target: bool = False,
    most_rows: int = 1 << 20,
    classes: Array | None = None,
    skip_totals: bool = False,
) -> Iterator[Batch]:
    """One matrix row for each data row, in order. A file without data rows gives one empty batch.

    `data` is a path, or a table in memory.

    With the target, or with `skip_totals`, rows of totals are left out as in training. The model's `classes` tell
    whether a column can be the target.
    """
    with open_source(data, options) if is_path(data) else nullcontext() as source:
        if source is None:
            table = read_memory(data, options, encoding)
            batches = table_batches(table, encoding, counts, keep, with_target, most_rows, classes, skip_totals)
        elif source.format == "libsvm":
            refuse_table_options(source.name, [*(name for name in keep if name != "label"), *options.missing])
            batches = _libsvm_batches(source.content, encoding, counts, bool(keep), with_target, most_rows)
        else:
            table = read_table(source, options, trained=encoding)
            batches = table_batches(table, encoding, counts, keep, with_target, most_rows, classes, skip_totals)
        yield from batches if classes is None else _with_known_labels(batches, classes)


def encode_table(table: Any, encoding: Encoding, counts: Counts | None = None, classes: Array | None = None) -> Matrix:
    """The unscaled matrix of a table in memory.

    What the command line would print as notes goes to `counts`, or without them becomes warnings.
    """
    mended = counts or Counts()
    table = memory_table(table, encoding.missing)
    chunk = next(table.chunks)
    match = match_columns(table, chunk, encoding, classes, with_target=False)
    mended.remarks += table.notes
    matrix = build_matrix(match.columns, _values(table, chunk, match, encoding), encoding.sparse, mended)
    if counts is None:
        for note in mended.notes():
            warnings.warn(note, stacklevel=_USERS_FRAME)
    return matrix


def _with_known_labels(batches: Iterator[Batch], classes: Array) -> Iterator[Batch]:
    """Refuse a file none of whose labels is a class of the model, and show both sets."""
    unknown: dict[str, None] = {}
    has_known = False
    for batch in batches:
        if batch.target is not None and not has_known:
            codes = target_codes(batch.target, classes)
            has_known = bool((codes >= 0).any())
            strangers = batch.target.take(np.flatnonzero(codes == UNKNOWN))
            if len(unknown) < 1000:
                unknown |= dict.fromkeys(strangers.distinct[1][:1000].to_pylist())
        yield batch
    if unknown and not has_known:
        raise DataError(
            f"None of the file's labels is one of the model's classes. The file has {listed(sorted(unknown), 8)}, "
            f"and the model has {listed(classes.tolist(), 8)}. Spell them alike, or check the file and its target."
        )


def _values(table: Table, chunk: Chunk, match: Match, encoding: Encoding) -> list[Values]:
    values = []
    for position, column in zip(match.positions, match.columns, strict=True):
        cells = table.cells(chunk, position)
        if encoding.decimal == "," and table.notation.decimal is None and column.fills and cells.is_text:
            refuse_doubtful_points(cells)
        values.append(read_column(cells, column))
    return values


def _spans(rows: int, encoding: Encoding, most_rows: int) -> list[slice]:
    fitting = rows if encoding.sparse else _BATCH_CELLS // encoding.width
    step = max(1, min(most_rows, fitting))
    return [slice(start, min(start + step, rows)) for start in range(0, max(1, rows), step)]


def table_batches(
    table: Table,
    encoding: Encoding,
    counts: Counts,
    keep: Sequence[str],
    with_target: bool,
    most_rows: int,
    classes: Array | None = None,
    skip_totals: bool = False,
) -> Iterator[Batch]:
    """As `read_batches`, from a table that is open."""
    chunks = table.chunks
    if (with_target or skip_totals) and not table.keep_totals:
        chunks = without_totals(table, _likely_target(table, encoding), counts)
    first = next(chunks)
    match = match_columns(table, first, encoding, classes, with_target)
    if with_target and encoding.weight_name is not None and match.weight is None:
        counts.remarks.append(f"Every row counts alike, as the weights {quoted(encoding.weight_name)} are not here.")
    names = Names(table.source, table.names)
    kept_at = [names.require(name, "for --keep") for name in keep]
    for chunk in chain([first], chunks):
        values = _values(table, chunk, match, encoding)
        kept = {table.names[at]: chunk.columns[at] for at in kept_at}
        target = weights = None
        if with_target and match.target is not None:
            target = table.cells(chunk, match.target)
            if match.weight is not None:
                weights = _weights(table.cells(chunk, match.weight), target)
        for rows in _spans(len(chunk), encoding, most_rows):
            yield Batch(
                build_matrix(match.columns, [take(column, rows) for column in values], encoding.sparse, counts),
                {name: column[rows] for name, column in kept.items()},
                None if target is None else target.part(rows),
                None if weights is None else weights[rows],
            )
    counts.remarks += table.notes


def _likely_target(table: Table, encoding: Encoding) -> int | None:
    """Its position, before the columns are matched."""
    names = table.names if table.header and encoding.header else encoding.places
    return Names(table.source, names).find(encoding.target_name) if encoding.target_name else None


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
    from fastsvm.tables.io.libsvm import read_runs, skipped_notes

    if not encoding.is_numeric:
        kind = "text" if encoding.has_text else "categories"
        raise DataError(f"{text.name} is LIBSVM text, but the model has columns of {kind}. Give it CSV or Parquet.")
    base = encoding.index_base
    row_count = 0
    for run in read_runs(text):
        row_count += len(run)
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
            kept = {"label": rows.labels.array} if keep else {}
            yield Batch(matrix, kept, rows.labels if with_target else None)
    counts.remarks += skipped_notes(text, row_count)
