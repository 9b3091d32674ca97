"""A whole table for training: its target, weights, groups and features, with a note for all that is left out."""

import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np

from fastsvm.arrays import Array
from fastsvm.errors import DataError
from fastsvm.limits import MAX_DENSE_COLUMNS
from fastsvm.preprocess.encoding import Encoding
from fastsvm.tables import arrow
from fastsvm.tables.columns.cells import Cells, Coded, Origin
from fastsvm.tables.columns.features import Values
from fastsvm.tables.columns.kinds import lookalike_notes, read_feature
from fastsvm.tables.columns.labels import Target, read_target, read_weights
from fastsvm.tables.columns.names import Names
from fastsvm.tables.columns.roles import assign
from fastsvm.tables.options import Roles, Task
from fastsvm.tables.table import Table
from fastsvm.wording import counted, listed, quoted


class TrainingTable:
    """The target is read first, and the other columns only in the rows that have one."""

    def __init__(self, table: Table, roles: Roles) -> None:
        self._table, self._chunks = table, list(table.chunks)
        self._count = sum(map(len, self._chunks))
        if self._count == 0:
            raise DataError(f"{table.source} holds no data rows. Check the step that made it.")
        self.notes = list(table.notes)
        self._rows = np.arange(self._count)
        width = len(table.names)
        while width > len(table.names) - table.spare and not self._filled(width - 1).any():
            width -= 1
        self._names = Names(table.source, table.names[:width])
        self._at = assign(self._names, table.header, roles)
        self._drop_totals()
        self.target = self._read_target(roles.task)
        self._rows = self.target.rows

    def weights(self) -> Array | None:
        return None if self._at.weight is None else read_weights(self._cells(self._at.weight))

    def groups(self) -> Array | None:
        if self._at.group is None:
            return None
        cells = self._cells(self._at.group)
        codes, keys = cells.categories()
        if keys[0] == "":
            cells.refuse(codes == 0, "is no group. Give every row one, or drop --group.")
        return codes.astype(np.int64)

    def features(self, keep: Callable[[str, Values], Values] = lambda name, values: values) -> dict[str, Values]:
        """`keep` sees each column once, and may cut it down to its first row, which is all that `template` needs."""
        _check_width(len(self._at.features))
        features: dict[str, Values] = {}
        left_out = defaultdict(list)
        for position in self._at.unused_labels:
            left_out["outlier detection takes no target"].append(self._names.names[position])
        for position in self._at.features:
            name = self._names.names[position]
            if not name.strip() or name.startswith("__index_level_"):  # as pandas and R save their row labels
                if self._filled(position).any():
                    self.notes.append(f"Left out column {position + 1}: it has no name.")
                continue
            self._names.find(name)  # refuses a name that occurs twice
            values = read_feature(self._cells(position), position in self._at.categorical)
            if isinstance(values, str):
                left_out[values].append(name)
            else:
                features[name] = keep(name, values)
                self.notes += lookalike_notes(name, values.keys) if isinstance(values, Coded) else []
        reasons = [f"Left out {listed(names, 8)}: {reason}." for reason, names in left_out.items()]
        if not features:
            remedy = "Check --delimiter and --ignore, or keep a column with --categorical."
            raise DataError(" ".join([f"{self._table.source} has no column to learn from.", *reasons, remedy]))
        self.notes += reasons
        return features

    def template(self, features: dict[str, Values]) -> Encoding:
        """The encoding, less its columns. Every fold gets the same form of matrix, chosen here."""
        names, at = self._names.names, self._at
        width, sparse = _shape(features, len(self._rows))
        return Encoding(
            width,
            sparse,
            places=tuple(names),
            header=self._table.header,
            target_name=None if at.target is None else names[at.target],
            weight_name=None if at.weight is None else names[at.weight],
            missing=self._table.notation.missing,
            decimal=self._table.notation.decimal,
            spellings=self.target.spellings,
            label_type=self.target.label_type,
        )

    def _cells(self, position: int) -> Cells:
        cells = self._table.column(self._chunks, position, self._origin)
        return cells if len(self._rows) == self._count else cells.take(self._rows)

    @cached_property
    def _origin(self) -> Origin:
        return replace(self._chunks[0].origin, numbers=np.concatenate([chunk.origin.numbers for chunk in self._chunks]))

    def _filled(self, position: int) -> Array:
        return arrow.matches(self._cells(position).trimmed, ".+")

    def _drop_totals(self) -> None:
        """A spreadsheet's last row of sums would be the largest outlier of all."""
        first = self._cells(0)
        last = first.array[-1].as_py() if first.is_text and first.origin.unit == "line" else None
        pattern = r"\s*(grand )?(totals?|sum):?\s*"
        if last and re.fullmatch(pattern, last, re.I) and arrow.matches(first.array, pattern).sum() == 1 < len(first):
            self.notes.append(f"Left out line {first.origin.numbers[-1]}, which holds totals.")
            self._rows = self._rows[:-1]

    def _read_target(self, task: Task | None) -> Target:
        if self._at.target is not None:
            task = task or ("classify" if self._at.target in self._at.categorical else None)
            target = read_target(self._cells(self._at.target), task)
            self.notes += target.notes
            return target
        filled = np.zeros(len(self._rows), bool)
        for position in range(len(self._names.names)):
            cells = self._cells(position)
            filled |= self._filled(position) if cells.is_text else arrow.to_numpy(cells.array.is_valid())
            if filled.all():
                break
        else:
            if not filled.any():
                raise DataError(f"{self._table.source} holds only empty rows. Check the step that made it.")
            self.notes.append(f"Left out {counted(int((~filled).sum()), 'empty row')}.")
        return Target("outliers", np.flatnonzero(filled))


def _shape(features: dict[str, Values], rows: int) -> tuple[int, bool]:
    """The width of the matrix, and whether it is so large and so empty that it should be sparse."""
    widths = {name: len(cells.keys) if isinstance(cells, Coded) else cells[0].size for name, cells in features.items()}
    width = sum(widths.values())
    _check_width(width, f" (the most from {quoted(max(widths, key=widths.__getitem__))})")
    stored = sum(1 if isinstance(features[name], Coded) else size for name, size in widths.items())
    return width, width > max(256, 10 * stored) and rows * width > 1 << 22


def _check_width(width: int, detail: str = "") -> None:
    if width > MAX_DENSE_COLUMNS:
        raise DataError(
            f"The table makes {width:,} features{detail}, and the limit is {MAX_DENSE_COLUMNS:,}. "
            "Leave columns out with --ignore, or save the data as LIBSVM text."
        )
