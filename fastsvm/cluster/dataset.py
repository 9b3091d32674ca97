"""Training data that stays in its Parquet files. The driver learns the encoding, a column at a time."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastsvm.arrays import Array, Matrix
from fastsvm.cluster.parquet import Span, is_stored
from fastsvm.cluster.rows import stack
from fastsvm.errors import DataError
from fastsvm.preprocess.encoding import Column, Encoding
from fastsvm.tables.columns.features import Values, build_matrix, learn_column, read_column, take
from fastsvm.tables.counts import Counts
from fastsvm.tables.dataset import Dataset, read_dataset
from fastsvm.tables.io.readers import is_path, read_table
from fastsvm.tables.io.source import open_source
from fastsvm.tables.options import ReadOptions, Roles
from fastsvm.tables.training import TrainingTable


@dataclass(frozen=True, eq=False)
class StoredMatrix:
    """An unscaled matrix that has not been read yet. Reading it adds to `counts`."""

    span: Span
    rows: Array  # of the files
    encoding: Encoding
    counts: Counts

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows.size, self.encoding.width

    def __getitem__(self, part: slice) -> "StoredMatrix":
        rows = self.rows[part]
        return StoredMatrix(self.span.cut(int(rows[0]), int(rows[-1]) + 1), rows, self.encoding, Counts())

    def read(self) -> Matrix:
        table = self.span.by_rows()
        columns = self.encoding.columns or ()
        sparse = self.encoding.sparse
        positions = {name: position for position, name in enumerate(table.names)}
        matrix = np.empty((0, 0) if sparse else self.shape)
        parts = []
        done = 0
        for chunk in table.chunks:
            first = chunk.origin.numbers[0] - 1
            kept = self.rows[done : np.searchsorted(self.rows, first + len(chunk))] - first
            cells = (table.cells(chunk, positions[column.name]) for column in columns)
            cells = (column if kept.size == len(chunk) else column.take(kept) for column in cells)
            part = build_matrix(columns, list(map(read_column, cells, columns)), sparse, self.counts)
            if sparse:
                parts.append(part)
            else:
                matrix[done : done + kept.size] = part
            done += kept.size
        if done != self.rows.size:
            raise DataError(f"{table.source} has changed, or differs between the machines. Give them all the same.")
        return stack(parts) if sparse else matrix


class StoredDataset(Dataset):
    """Its features are a Span. It serves a fit on all of its rows, and no subsets."""

    def learn_encoding(self, subset: Array | None = None) -> Encoding:
        assert subset is None
        return self.template

    def matrix(self, encoding: Encoding, subset: Array | None = None, counts: Counts | None = None) -> Any:
        assert subset is None
        return StoredMatrix(self._features, self.rows, encoding, counts or Counts())


def survey(path: Any, options: ReadOptions, roles: Roles) -> Dataset:
    """As `read_dataset`, but the features of Parquet stay where they are.

    A table with text is read here, since its vocabulary comes from all the rows and is made with their word counts.
    """
    if is_path(path) and is_stored(path) and not roles.text:
        with open_source(path, options) as source:
            if source.format == "parquet":
                span = Span.whole(source, read_table(source, options))
                dataset = _survey(TrainingTable(span.by_columns(), roles), span)
                if not dataset.template.has_text:
                    return dataset
    return read_dataset(path, options, roles)


def _survey(table: TrainingTable, span: Span) -> StoredDataset:
    target = table.target
    weights = table.weights()
    groups = table.groups()
    columns: list[Column] = []

    def learn(name: str, values: Values) -> Values:
        columns.append(learn_column(name, values, weights))
        return take(values, np.arange(1))

    template = table.template(table.features(learn))
    encoding = replace(template, columns=tuple(columns), width=sum(column.width for column in columns))
    labels = target.task, target.values, target.classes
    return StoredDataset(*labels, weights, groups, target.rows, table.notes, encoding, span, table.row_count)


def add_counts(total: Counts, part: Counts) -> None:
    """`part` is of later rows."""
    total.remarks += [remark for remark in part.remarks if remark not in total.remarks]
    total.filled += part.filled
    total.blank += part.blank
    total.unseen += part.unseen
    total.wordless += part.wordless
    total.first_unseen = total.first_unseen or part.first_unseen
