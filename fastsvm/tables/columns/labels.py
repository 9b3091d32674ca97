"""The target column: which task it sets, its classes, and its labels as the user wrote them."""

import re
import unicodedata
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa

from fastsvm.arrays import Array
from fastsvm.errors import DataError
from fastsvm.limits import MAX_CLASSES
from fastsvm.preprocess.encoding import NUMBER_TYPES
from fastsvm.tables import arrow
from fastsvm.tables.columns.cells import Cells
from fastsvm.tables.columns.kinds import lookalike_notes, refuse_units, should_be_numbers
from fastsvm.tables.columns.notation import MISSING_TEXT, Notation, is_missing_number
from fastsvm.tables.options import Task
from fastsvm.wording import counted, listed, quoted

MISSING = -1
UNKNOWN = -2
_MAX_GUESSED_CLASSES = 30
_FEW_CLASSES = 4  # that are believed however few rows they have
_IF_CLASSES = "use --task classify if it holds classes"
_BOOLEANS = {"true": True, "false": False}


@dataclass
class Target:
    task: Task
    rows: Array  # those that have a target
    values: Array | None = None  # of those rows: codes into `classes`, or float64
    classes: Array | None = None
    spellings: tuple[str, ...] | None = None
    label_type: str | None = None
    notes: list[str] = field(default_factory=list)

    @property
    def range(self) -> tuple[float, float] | None:
        """The least and the greatest value of a regression's target."""
        if self.task != "regress" or self.values is None:
            return None
        return float(self.values.min()), float(self.values.max())


def read_target(cells: Cells, task: Task | None) -> Target:
    if cells.is_list:
        raise DataError(f"The target {quoted(cells.name)} holds lists. Name a column of single values with --target.")
    if (task or _guess_task(cells)) == "classify":
        target = _read_classes(cells)
        if task is None:
            _check_classes_recur(cells, target)
    else:
        values = target_values(cells)
        rows = np.flatnonzero(~np.isnan(values))
        target = Target("regress", rows, values[rows])
    if len(target.rows) == 0:
        remedy = "Fill them in, name another --target, or use --task outliers."
        raise DataError(f"{cells.origin.source} has no values in {quoted(cells.name)}. {remedy}")
    if len(target.rows) < len(cells):
        gaps = cells.take(np.delete(np.arange(len(cells)), target.rows))
        words = [word for word in gaps.distinct[1].to_pylist() if word]
        spelt = f" ({listed(words, 5)})" if words else ""
        target.notes.append(f"Left out {counted(len(gaps), 'row')} without a target{spelt}.")
    return target


def target_values(cells: Cells) -> Array:
    """A regression target as float64, with NaN for the missing."""
    if not should_be_numbers(cells):
        refuse_units(cells, _IF_CLASSES)
    return cells.numbers(
        "Correct it or pass it to --missing; if the target holds classes, use --task classify."
    ).astype(np.float64)


def target_codes(cells: Cells, classes: Array) -> Array:
    """Each row's index in `classes`, or MISSING, or UNKNOWN for a label that is not among them."""
    codes, distinct = cells.distinct
    return label_codes(distinct.to_pylist(), classes, cells.notation)[codes]


def label_codes(words: list[str], classes: Array, notation: Notation) -> Array:
    """The same for labels as text."""
    kind = classes.dtype.kind
    labels = classes.tolist()
    if kind in "UOS":
        kind = "U"
        labels = [_label(str(label).strip(), kind, notation) for label in labels]
    known = {label: code for code, label in enumerate(labels)}

    def code(word: str) -> int:
        missing = word in MISSING_TEXT or notation.marks_missing(word)
        if kind != "U" and is_missing_number(word):
            missing = True
        label = _label(word, kind, notation)
        if isinstance(label, Decimal) and kind == "f":
            label = classes.dtype.type(label).item()
        return known.get(label, MISSING if missing else UNKNOWN)

    return np.array([code(word) for word in words], np.int64)


def read_weights(cells: Cells) -> Array:
    weights = cells.numbers("Every weight must be one.").astype(np.float64)
    cells.refuse(~(weights >= 0), "is no weight. Give every row a weight of 0 or more.")
    return weights


def _guess_task(cells: Cells) -> Task:
    if not should_be_numbers(cells):
        if len(cells.distinct[1]) > _FEW_CLASSES:
            refuse_units(cells, _IF_CLASSES)
        return "classify"
    values = target_values(cells)
    values = np.sort(values[~np.isnan(values)])
    if (values != np.rint(values)).any():
        return "regress"
    count = np.count_nonzero(values[1:] != values[:-1]) + 1
    if count > _MAX_GUESSED_CLASSES:
        raise DataError(
            f"The target {quoted(cells.name)} holds {count:,} different whole numbers, which could be amounts or "
            "classes. Say which with --task regress or --task classify."
        )
    return "classify"


def _check_classes_recur(cells: Cells, target: Target) -> None:
    count = 0 if target.classes is None else len(target.classes)
    if count > _FEW_CLASSES and 2 * count > len(target.rows):
        raise DataError(
            f"The target {quoted(cells.name)} has {count:,} different values in {len(target.rows):,} rows, which "
            "hardly makes them classes. Name another --target, or say which with --task regress or --task classify."
        )


def _read_classes(cells: Cells) -> Target:
    codes, distinct = cells.distinct
    _check_class_count(cells, len(distinct), slack=4)  # before any work on each; a class may have several spellings
    words = distinct.to_pylist()
    labels = _labels([word for word in words if word and not cells.notation.marks_missing(word)], cells)
    ordered = sorted(set(labels.values()))
    _check_class_count(cells, len(ordered))
    order = {label: code for code, label in enumerate(ordered)}
    coded = np.array([order[labels[word]] if word in labels else MISSING for word in words], np.int64)[codes]
    rows = np.flatnonzero(coded >= 0)
    target = Target("classify", rows, coded[rows], np.array(ordered))
    if cells.is_typed_number and ordered and not isinstance(ordered[0], str):
        target.label_type = str(cells.array.type) if str(cells.array.type) in NUMBER_TYPES else None
    else:
        first = {label: word for word, label in reversed(labels.items())}
        target.spellings = tuple(first[label] for label in ordered)
    if ordered and isinstance(ordered[0], str):
        target.notes += lookalike_notes(cells.name, ordered)
        for word in (word for word in ordered if word in MISSING_TEXT or word == "None"):
            target.notes.append(f"Took {quoted(word)} as a class. If it marks a missing target, pass it to --missing.")
    return target


def _labels(words: list[str], cells: Cells) -> dict[str, Any]:
    """The label that each word stands for: all booleans, all integers, all floats or all text. Gaps are left out."""
    present = [word for word in words if not is_missing_number(word)]
    if present and all(word.lower() in _BOOLEANS for word in present):
        return {word: _BOOLEANS[word.lower()] for word in present}
    exact = {word: _number(word, cells.notation) for word in present}
    if present and all(number is not None for number in exact.values()):
        cells.numbers()  # refuses the infinite
        whole = all(number == number.to_integral_value() for number in exact.values())
        if whole and all(-(2**63) <= number < 2**63 for number in exact.values()):
            return {word: int(number) for word, number in exact.items()}
        if not whole and len(set(map(float, exact.values()))) == len(set(exact.values())):
            return {word: float(number) for word, number in exact.items()}
        words = present  # no number type keeps these apart, so they stay text
    # A typed file has nulls for its gaps. In a text file NA is a gap, unless it stands among codes such as EU and APAC.
    if cells.origin.unit == "line" or not cells.is_text:
        among_codes = present and all(re.fullmatch("[A-Z]{2,5}", word) for word in present)
        words = [word for word in words if word not in MISSING_TEXT or (word == "NA" and among_codes)]
    return {word: _label(word, "U", cells.notation) for word in words}


def _label(word: str, kind: str, notation: Notation) -> Any:
    """What `word` means among classes of NumPy's `kind`."""
    if kind == "U":
        return unicodedata.normalize("NFC", word)
    return _BOOLEANS.get(word.lower(), _number(word, notation))


def _number(word: str, notation: Notation) -> Any:
    """A Decimal, since a float would merge integers above 2^53; or None."""
    number = notation.standard(word) or Notation().standard(word)
    return None if number is None or re.search(r"[eE][-+]?\d{5}", number) else Decimal(number)


def _check_class_count(cells: Cells, count: int, slack: int = 1) -> None:
    if count > slack * MAX_CLASSES:
        raise DataError(
            f"The target {quoted(cells.name)} has {count:,} different labels, and the limit is {MAX_CLASSES:,} "
            "classes. Name another --target, or use --task regress for amounts."
        )


def written_labels(classes: Array, spellings: tuple[str, ...] | None, label_type: str | None) -> pa.Array:
    if spellings is not None and len(spellings) == len(classes):
        return arrow.texts(spellings)
    labels = arrow.from_numpy(np.array(classes.tolist()) if classes.dtype == object else classes)
    return labels.cast(label_type, safe=False) if label_type and classes.dtype.kind in "iuf" else labels
