"""A whole table for training: its target, weights, groups and features, with a note for all that is left out."""

from collections import defaultdict
from collections.abc import Callable

import numpy as np

from fastsvm.arrays import Array
from fastsvm.errors import DataError
from fastsvm.limits import MAX_DENSE_COLUMNS, MAX_WORDS
from fastsvm.preprocess.encoding import Encoding
from fastsvm.tables import arrow
from fastsvm.tables.columns.cells import Cells, Coded
from fastsvm.tables.columns.evidence import Column
from fastsvm.tables.columns.features import Values
from fastsvm.tables.columns.identifiers import VERDICTS, Kind, counting_kind
from fastsvm.tables.columns.kinds import DATES, FREE_TEXT, are_sentences, lookalike_notes, read_feature
from fastsvm.tables.columns.labels import Target, read_target, read_weights
from fastsvm.tables.columns.markers import far_value, marker_notes
from fastsvm.tables.columns.names import Names, name_hint
from fastsvm.tables.columns.target_order import relation_to_target
from fastsvm.tables.columns.time_order import TimeOrder, time_order
from fastsvm.tables.columns.totals import examined_positions, find_totals
from fastsvm.tables.columns.whole_numbers import rises_by_one
from fastsvm.tables.columns.words import Bags, read_bags
from fastsvm.tables.options import Roles, Task
from fastsvm.tables.table import Table, joined_origin
from fastsvm.wording import counted, listed, quoted

# Sentences are the answers to a closed question, and so categories, where they are few and each recurs often.
MOST_ANSWERS = 50
MOST_COPIES_OF_TEXT = 5  # on average


class TrainingTable:
    """Rows of totals go first, then the rows without a target. The other columns are read in the rows that remain."""

    def __init__(self, table: Table, roles: Roles) -> None:
        self._table = table
        self._chunks = list(table.chunks)
        self._origin = joined_origin(self._chunks)
        self.row_count = len(self._origin.numbers)
        if self.row_count == 0:
            raise DataError(f"{table.source} holds no data rows. Check the step that made it.")
        self.notes = list(table.notes)
        self.time_order: TimeOrder | None = None
        self._rows = np.arange(self.row_count)
        self._parsed_ahead: dict[int, Cells] = {}  # by the search for totals, so that none is parsed twice
        self._left_out: dict[str, list[str]] = defaultdict(list)  # names, by the reason
        self._markers: dict[str, float] = {}
        self.row_counters: list[str] = []
        self._names = Names(table.source, table.names[: self._used_width()])
        self._assign(roles)
        if not table.keep_totals:
            self._drop_totals()
        try:
            self.target = self._read_target(roles.task)
        except DataError as error:
            if table.header or roles.target is not None or not self._target:
                raise
            raise DataError(f"{error} The last column was taken as the target; --target 1 takes the first.") from None
        self._rows = self.target.rows

    def weights(self) -> Array | None:
        return None if self._weight is None else read_weights(self._cells(self._weight))

    def groups(self) -> Array | None:
        if self._group is None:
            return None
        cells = self._cells(self._group)
        codes, keys = cells.categories()
        if keys[0] == "":
            cells.refuse(codes == 0, "is no group. Give every row one, or drop --group.")
        return codes.astype(np.int64)

    def features(self, keep: Callable[[str, Values], Values] = lambda name, values: values) -> dict[str, Values]:
        """`keep` sees each column once, and may cut it down to its first row, which is all that `template` needs."""
        _check_width(len(self._candidates))
        features: dict[str, Values] = {}
        identifiers: dict[str, Array] = {}
        doubtful: list[str] = []
        for position in self._candidates:
            name = self._names.names[position]
            values = self._read_candidate(position)
            if values is None:
                continue
            if isinstance(values, Coded):
                self.notes += lookalike_notes(name, values.keys)
            elif not isinstance(values, Bags) and values.ndim == 1:
                kind = counting_kind(name, values)
                if kind or rises_by_one(values):
                    self.row_counters.append(name)
                action = "keep" if kind is None or position in self._wanted else self._judge(kind, values)
                if action == "ask":
                    doubtful.append(name)
                if action != "keep":
                    identifiers[name] = values
                    self._left_out["identifiers"].append(name)
                    continue
                self._inspect_numbers(name, values, kind, position in self._wanted)
            features[name] = keep(name, values)
        for name, bags in self._text_if_nothing_else(features).items():
            features[name] = keep(name, bags)
        if not features and (only := self._only_feature(list(identifiers))):
            self._left_out["identifiers"].remove(only)
            features[only] = keep(only, identifiers.pop(only))
            self.notes.append(f"Kept {quoted(only)}, which may only number the rows, as there is no other feature.")
        if unsettled := [name for name in doubtful if name not in features]:
            raise DataError(
                f"{self._table.source}: {quoted(unsettled[0])} runs as row numbers do, and predicts the target. If it "
                "measures something, keep it with --feature. If it only numbers the rows, leave it out with --ignore."
            )
        reasons = [f"Left out {listed(names, 8)}: {reason}." for reason, names in self._left_out.items() if names]
        if not features:
            remedy = "Check --delimiter and --ignore, or keep a column with --feature or --categorical."
            raise DataError(" ".join([f"{self._table.source} has no column to learn from.", *reasons, remedy]))
        self.notes += reasons
        if texts := self._left_out[FREE_TEXT]:
            self.notes.append(f"To learn from the words of {quoted(texts[0])}, name it with --text.")
        if guessed := [name for name in identifiers if name_hint(name) != "id"]:
            self.notes.append(f"If {quoted(guessed[0])} does more than number the rows, keep it with --feature.")
        self.notes += marker_notes(self._markers)
        return features

    def template(self, features: dict[str, Values]) -> Encoding:
        """The encoding, less its columns. Every fold gets the same form of matrix, chosen here."""
        names = self._names.names
        width, sparse = _shape(features, len(self._rows))
        return Encoding(
            width,
            sparse,
            places=tuple(name for at, name in enumerate(names) if self._is_placed(at)),
            header=self._table.header,
            target_name=None if self._target is None else names[self._target],
            weight_name=None if self._weight is None else names[self._weight],
            missing=self._table.notation.missing,
            decimal=self._table.notation.decimal,
            spellings=self.target.spellings,
            label_type=self.target.label_type,
            delimiter=self._table.delimiter,
            counters=tuple(self.row_counters),
            target_range=self.target.range,
        )

    def _assign(self, roles: Roles) -> None:
        """Find the positions of the columns that have a role. The others are candidates for features."""
        names = self._names
        self._target = None if roles.target is None else names.require(roles.target, "for --target")
        self._weight = None if roles.weight is None else names.require(roles.weight, "for --weight")
        self._group = None if roles.group is None else names.require(roles.group, "for --group")
        ignored = {names.require(name, "for --ignore") for name in roles.ignore}
        categorical = {names.require(name, "for --categorical") for name in roles.categorical}
        forced = {names.require(name, "for --feature") for name in roles.feature}
        self._text = {names.require(name, "for --text") for name in roles.text}
        self._categorical = categorical | self._table.nominal
        self._wanted = categorical | forced | self._text
        taken = ignored | {position for position in (self._weight, self._group) if position is not None}
        if self._target in taken:
            raise DataError(
                f"{quoted(roles.target)} is the --target, so --ignore, --weight and --group cannot name it."
            )
        for option, named, others in ("a --feature", forced, taken), ("--text", self._text, taken | categorical):
            if clashes := [names.names[at] for at in named if at in others or at == self._target]:
                raise DataError(f"{listed(clashes)} cannot be {option} and have another role too. Drop one option.")
        if roles.task == "outliers":
            for position in names.default_targets(taken | self._wanted, or_y=False):
                self._left_out["outlier detection takes no target"].append(names.names[position])
                taken.add(position)
        elif self._target is None:
            self._target = self._default_target(taken | forced | self._text)
        self._candidates = [at for at in range(len(names.names)) if at != self._target and at not in taken]

    def _default_target(self, taken: set[int]) -> int:
        table = self._table
        found = self._names.default_targets(taken) if table.header else []
        if not found and (table.target_is_last or not table.header):
            found = list({len(self._names.names) - 1} - taken)
        if len(found) != 1:
            raise DataError(f"Name the column to predict in {table.source} with --target. {self._names.listing()}")
        return found[0]

    def _is_placed(self, position: int) -> bool:
        """Whether a file without names is expected to have this column."""
        has_role = position in self._wanted or position in (self._target, self._weight)
        return has_role or position not in self._table.index

    def _used_width(self) -> int:
        width = len(self._table.names)
        least = width - self._table.spare
        while width > least and not self._is_filled(width - 1).any():
            width -= 1
        return width

    def _cells(self, position: int) -> Cells:
        cells = self._parsed_ahead.pop(position, None) or self._table.column(self._chunks, position, self._origin)
        return cells if len(self._rows) == self.row_count else cells.take(self._rows)

    def _is_filled(self, position: int) -> Array:
        cells = self._cells(position)
        return arrow.matches(cells.trimmed, ".+") if cells.is_text else arrow.to_numpy(cells.array.is_valid())

    def _drop_totals(self) -> None:
        for position in examined_positions(len(self._names.names), self._target):
            cells = self._cells(position)
            if cells.is_text_or_number:
                self._parsed_ahead[position] = cells
        totals, notes = find_totals([Column([cells]) for cells in self._parsed_ahead.values()], self._origin)
        self.notes += notes
        self._rows = np.delete(self._rows, totals)

    def _read_target(self, task: Task | None) -> Target:
        if self._target is None:
            return Target("outliers", self._rows[self._filled_rows()])
        if task is None and self._target in self._categorical:
            task = "classify"
        target = read_target(self._cells(self._target), task)
        target.rows = self._rows[target.rows]
        self.notes += target.notes
        if target.task == "regress" and target.values is not None:
            self._note_marker(self._names.names[self._target], target.values)
        return target

    def _filled_rows(self) -> Array:
        filled = np.zeros(len(self._rows), bool)
        for position in range(len(self._names.names)):
            if position not in self._table.index:
                filled |= self._is_filled(position)
            if filled.all():
                return filled
        if not filled.any():
            raise DataError(f"{self._table.source} holds only empty rows. Check the step that made it.")
        self.notes.append(f"Left out {counted(int((~filled).sum()), 'empty row')}.")
        return filled

    def _read_candidate(self, position: int) -> Values | None:
        """The column's values, or None if it is left out."""
        name = self._names.names[position]
        if not name.strip():  # as pandas and R save their row labels
            if self._is_filled(position).any():
                self.notes.append(f"Left out column {position + 1}: it has no name.")
                if self._names.names.count(name) == 1 and rises_by_one(self._cells(position).parsed[0]):
                    self.row_counters.append(name)
            return None
        if not self._is_placed(position):
            self._left_out["the index of a DataFrame"].append(name)
            return None
        self._names.find(name)  # refuses a name that occurs twice
        if position in self._text:
            return self._read_text(position)
        cells = self._cells(position)
        values = cells.categories() if position in self._categorical else read_feature(cells)
        if not isinstance(values, str):
            return values
        if position in self._wanted:
            advice = " --text would use its words." if values == FREE_TEXT else ""
            self.notes.append(f"Took {quoted(name)} as categories, though it holds {values}.{advice}")
            return cells.categories()
        self._left_out[values].append(name)
        if values == DATES:
            self.time_order = self.time_order or time_order(cells)
        return None

    def _read_text(self, position: int) -> Bags | None:
        name = self._names.names[position]
        bags = read_bags(self._cells(position))
        if len(bags.words) == 0:
            self._left_out["no words"].append(name)
            return None
        limit = f", of which the {MAX_WORDS:,} commonest are kept" if len(bags.words) > MAX_WORDS else ""
        column = quoted(name) if self._table.header else f"column {name}"
        self.notes.append(f"Took {column} as text, by tf-idf: {counted(len(bags.words), 'word')}{limit}.")
        return bags

    def _text_if_nothing_else(self, features: dict[str, Values]) -> dict[str, Bags]:
        """Text needs no option where it is all there is, even if it is so scarce as to seem categories."""
        for name, values in features.items():
            is_declared = self._names.find(name) in self._wanted | self._categorical
            if is_declared or not isinstance(values, Coded) or not _is_like_text(values):
                return {}
        names = {*features, *self._left_out.pop(FREE_TEXT, [])}
        texts = {name: self._read_text(at) for at, name in enumerate(self._names.names) if name in names}
        return {name: bags for name, bags in texts.items() if bags is not None}

    def _judge(self, kind: Kind, values: Array) -> str:
        relation = relation_to_target(values, self.target.values, self.target.task == "classify")
        return VERDICTS[kind][relation]

    def _inspect_numbers(self, name: str, values: Array, kind: Kind | None, is_wanted: bool) -> None:
        self._note_marker(name, values)
        if not is_wanted and len(self._candidates) > 1 and (kind or (len(values) > 4 and rises_by_one(values))):
            self.notes.append(f"Kept {quoted(name)}, which runs as row numbers do. If it is no more, --ignore it.")

    def _note_marker(self, name: str, values: Array) -> None:
        marker = far_value(values)
        if marker is not None:
            self._markers[name] = marker

    def _only_feature(self, identifiers: list[str]) -> str | None:
        """A textbook's x = 1, 2, 3 counts the rows too. A column named id serves only where it stands alone."""
        eligible = [name for name in identifiers if len(self._candidates) == 1 or name_hint(name) not in ("id", "row")]
        return eligible[-1] if eligible else None


def _shape(features: dict[str, Values], rows: int) -> tuple[int, bool]:
    """The width of the matrix, and whether it is sparse: with text, or where it is large and mostly zeros."""
    words = sum(len(cells.words) for cells in features.values() if isinstance(cells, Bags))
    widths = {
        name: len(cells.keys) if isinstance(cells, Coded) else cells[0].size
        for name, cells in features.items()
        if not isinstance(cells, Bags)
    }
    width = sum(widths.values())
    widest = max(widths, key=widths.__getitem__, default="")
    _check_width(width, f" (the most from {quoted(widest)})")
    if words:
        return width + words, True
    stored = sum(1 if isinstance(features[name], Coded) else size for name, size in widths.items())
    is_mostly_zeros = width > max(256, 10 * stored)
    return width, is_mostly_zeros and rows * width > 1 << 22


def _is_like_text(values: Coded) -> bool:
    distinct = len(values.keys)
    are_answers = distinct <= MOST_ANSWERS and len(values.codes) > MOST_COPIES_OF_TEXT * distinct
    return not are_answers and are_sentences(values.keys)


def _check_width(width: int, detail: str = "") -> None:
    if width > MAX_DENSE_COLUMNS:
        raise DataError(
            f"The table makes {width:,} features{detail}, and the limit is {MAX_DENSE_COLUMNS:,}. "
            "Leave columns out with --ignore, or save the data as LIBSVM text."
        )
