"""A training file in memory, from which the encoding and the matrix of any subset of the rows can be had."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastsvm.arrays import Array, Matrix, is_sparse
from fastsvm.errors import DataError
from fastsvm.preprocess.encoding import Encoding
from fastsvm.tables.columns.features import build_matrix, learn_column, take
from fastsvm.tables.columns.labels import Target, read_target
from fastsvm.tables.columns.time_order import TimeOrder
from fastsvm.tables.columns.words import Bags
from fastsvm.tables.counts import Counts
from fastsvm.tables.io.readers import is_path, read_memory, read_table, refuse_table_options
from fastsvm.tables.io.source import Text, open_source
from fastsvm.tables.options import ReadOptions, Roles, Task
from fastsvm.tables.table import Table
from fastsvm.tables.training import TrainingTable


@dataclass(frozen=True, eq=False)
class Dataset:
    """The rows that take part in training, with their targets. Features are encoded when a subset is chosen."""

    task: Task
    target: Array | None  # codes into `classes`, or float64
    classes: Array | None
    weights: Array | None
    groups: Array | None
    rows: Array  # of each kept row, its number from 0 among the file's data rows
    notes: list[str]
    template: Encoding  # all that does not depend on the choice of rows
    _features: Any  # the Values of a table's columns by name, or the matrix of LIBSVM text
    row_count: int  # of the file's data rows, kept or not
    time_order: TimeOrder | None = None  # if a column of dates runs in order

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, subset: Array) -> "Dataset":
        """Some of the rows."""
        columns = {name: getattr(self, name) for name in ("target", "weights", "groups", "rows")}
        taken: dict[str, Any] = {name: None if column is None else column[subset] for name, column in columns.items()}
        if self._is_table:
            taken["_features"] = {name: take(values, subset) for name, values in self._features.items()}
        else:
            taken["_features"] = self._features[subset]
        return replace(self, **taken)

    def learn_encoding(self, subset: Array | None = None) -> Encoding:
        """Medians, categories and words come from the rows in `subset` alone. A row counts as often as its weight."""
        if not self._is_table:
            return self.template
        weights = self.weights if self.weights is None or subset is None else self.weights[subset]
        columns = tuple(learn_column(name, take(values, subset), weights) for name, values in self._features.items())
        return replace(self.template, columns=columns, width=sum(column.width for column in columns))

    def matrix(self, encoding: Encoding, subset: Array | None = None, counts: Counts | None = None) -> Matrix:
        """Unscaled, and the caller's own. `encoding` comes from `learn_encoding`."""
        if not self._is_table:
            return self._features.copy() if subset is None else self._features[subset]
        columns = encoding.columns or ()
        values = [take(self._features[column.name], subset) for column in columns]
        return build_matrix(columns, values, encoding.sparse, counts)

    @property
    def text_columns(self) -> list[str]:
        if not self._is_table:
            return []
        return [name for name, values in self._features.items() if isinstance(values, Bags)]

    @property
    def column_count(self) -> int:
        return len(self._features) if self._is_table else self.template.width

    @property
    def sparse_features(self) -> Matrix | None:
        """The matrix of LIBSVM text, if that is sparse. It is not the caller's to change."""
        return self._features if is_sparse(self._features) else None

    @property
    def _is_table(self) -> bool:
        return isinstance(self._features, dict)


def read_dataset(data: Any, options: ReadOptions, roles: Roles) -> Dataset:
    """Read a training file of any format, or a table in memory. `notes` says what was left out or deserves a look."""
    if not is_path(data):
        return table_dataset(read_memory(data, options), roles)
    with open_source(data, options) as source:
        if source.format == "libsvm":
            refuse_table_options(source.name, [*roles.named(), *options.missing])
            return _from_libsvm(source.content, roles.task)
        return table_dataset(read_table(source, options, roles), roles)


def _from_libsvm(text: Text, task: Task | None) -> Dataset:
    from fastsvm.tables.io.libsvm import read_all, skipped_notes

    rows = read_all(text)
    if len(rows.indices) == 0:
        raise DataError(f"{text.name} holds no features. A line of LIBSVM text reads: label index:value ...")
    target = Target(task, np.arange(len(rows))) if task == "outliers" else read_target(rows.labels, task)
    base = min(1, int(rows.indices.min()))
    width = int(rows.indices.max()) + 1 - base
    encoding = Encoding(width, rows.is_sparse(width), index_base=base, spellings=target.spellings)
    matrix = rows.matrix(base, width, encoding.sparse)
    if len(target.rows) < len(rows):
        matrix = matrix[target.rows]
    notes = skipped_notes(text, len(rows)) + target.notes
    labels = target.task, target.values, target.classes
    return Dataset(*labels, None, None, target.rows, notes, encoding, matrix, len(rows))


def table_dataset(table: Table, roles: Roles) -> Dataset:
    training = TrainingTable(table, roles)
    target = training.target
    weights = training.weights()
    groups = training.groups()
    features = training.features()
    return Dataset(
        task=target.task,
        target=target.values,
        classes=target.classes,
        weights=weights,
        groups=groups,
        rows=target.rows,
        notes=training.notes,
        template=training.template(features),
        _features=features,
        row_count=training.row_count,
        time_order=training.time_order,
    )
