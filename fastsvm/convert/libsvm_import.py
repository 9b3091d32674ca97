"""A model from the text that svm-train writes."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from fastsvm.arrays import Array, Matrix
from fastsvm.convert.libsvm_format import KERNEL_TYPES, SVM_TYPES
from fastsvm.convert.libsvm_range import DROPPED, Ranges, read_ranges
from fastsvm.convert.libsvm_text import fault, numbers, open_text, read_vectors
from fastsvm.errors import ModelError, SettingsError
from fastsvm.files import PathLike
from fastsvm.limits import MAX_CLASSES, MAX_FEATURE_INDEX
from fastsvm.model.machines import Machines
from fastsvm.model.model import Model
from fastsvm.model.report import Report
from fastsvm.model.validation import check_model
from fastsvm.preprocess.encoding import Encoding
from fastsvm.settings import Settings
from fastsvm.tables.io.libsvm import SparseRows
from fastsvm.tables.io.source import Text
from fastsvm.wording import counted, listed, quoted

_KEYS = {"svm_type", "kernel_type", "degree", "gamma", "coef0", "nr_class", "total_sv", "rho", "label", "nr_sv"}
_PROBABILITY_KEYS = {"probA", "probB", "prob_density_marks"}
_UNKNOWN_NU = 0.5  # the text holds neither C nor nu, and any nu marks the nu form


def import_model(path: PathLike, range_path: PathLike | None = None) -> tuple[Model, list[str]]:
    """The model, and notes on what differs. With `range_path` it takes data that has not been through svm-scale."""
    ranges = None if range_path is None else read_ranges(range_path)
    with open_text(path, "svm-train") as text:
        header = _Header(text)
        model = _model(header, ranges)
    check_model(model)
    return model, _notes(header, model, ranges)


class _Header:
    """The lines above `SV`, by their first word."""

    def __init__(self, text: Text) -> None:
        self.text = text
        self.lines: dict[str, tuple[int, list[str]]] = {}
        while (line := text.read(0)).strip() != "SV":
            if not line:
                raise fault(text, "it ends before the line 'SV'")
            if words := line.split():
                self._add(words[0], words[1:])

    def _add(self, key: str, words: list[str]) -> None:
        line = self.text.lines_read
        if key == "solver_type":
            raise fault(self.text, "this is a model of LIBLINEAR, not of LIBSVM", line)
        if key not in _KEYS | _PROBABILITY_KEYS:
            raise fault(self.text, f"{quoted(key)} is no word of a LIBSVM model's header", line)
        if key in self.lines:
            raise fault(self.text, f"{quoted(key)} appears twice", line)
        self.lines[key] = line, words

    def _line(self, key: str) -> tuple[int, list[str]]:
        if key not in self.lines:
            raise fault(self.text, f"it has no line {quoted(key)}")
        return self.lines[key]

    def require(self, holds: Any, key: str, wanted: str) -> None:
        if not holds:
            raise fault(self.text, f"{key} must be {wanted}", self._line(key)[0])

    def choice(self, key: str, choices: dict[str, Any]) -> Any:
        word = " ".join(self._line(key)[1])
        self.require(word in choices, key, f"one of {listed(list(choices))}")
        return choices[word]

    def numbers(self, key: str, count: int = 1, whole: bool = False) -> Array:
        return numbers(self.text, *self._line(key), count, whole)


def _settings(header: _Header) -> Settings:
    task, is_nu = header.choice("svm_type", SVM_TYPES)
    kernel, names = header.choice("kernel_type", KERNEL_TYPES)
    given: dict[str, Any] = {"gamma": 1.0}
    given |= {name: header.numbers(name, whole=name == "degree").item() for name in names}
    probability = task == "classify" and not header.lines.keys().isdisjoint(("probA", "probB"))
    try:
        nu = _UNKNOWN_NU if is_nu else None
        return Settings(task, kernel, nu=nu, probability=probability, break_ties=False, **given)
    except SettingsError as error:
        raise fault(header.text, str(error).rstrip(".")) from None


def _groups(header: _Header, task: str) -> tuple[Array | None, Array]:
    """The classes, and how many vectors each has."""
    count, total = header.numbers("nr_class", whole=True).item(), header.numbers("total_sv", whole=True)
    if task != "classify":
        header.require(count == 2, "nr_class", "2 where there are no classes")
        return None, total
    if count == 1:
        raise ModelError(f"{header.text.name} was trained on one class, so it decides nothing. Train on two or more.")
    header.require(2 <= count <= MAX_CLASSES, "nr_class", f"from 2 to {MAX_CLASSES:,}")
    classes, counts = header.numbers("label", count, whole=True), header.numbers("nr_sv", count, whole=True)
    header.require(np.unique(classes).size == count, "label", "a different number for each class")
    header.require(counts.min() >= 0 and sum(counts.tolist()) == total[0], "nr_sv", "counts that add up to total_sv")
    return classes, counts


def _model(header: _Header, ranges: Ranges | None) -> Model:
    text, settings = header.text, _settings(header)
    classes, counts = _groups(header, settings.task)
    pairs, total = max(1, math.comb(counts.size, 2)), int(counts.sum())
    rho, calibration = header.numbers("rho", pairs), None
    if settings.probability:  # LIBSVM gives the earlier class 1 / (1 + exp(A * value + B))
        calibration = np.column_stack([-header.numbers("probA", pairs), header.numbers("probB", pairs)])
    coefficients, rows = read_vectors(text, max(1, counts.size - 1))
    if len(rows) != total:
        raise fault(text, f"it has {counted(len(rows), 'support vector')}, but total_sv is {total:,}")
    vectors, support, encoding = (_serials if settings.kernel == "precomputed" else _features)(text, rows, ranges)
    sign = 1 if classes is None else -1
    unknown = np.full(total, np.inf), np.ones(pairs), np.zeros(pairs, np.int64)
    machines = Machines(vectors, support, counts, sign * coefficients, -sign * rho, *unknown)
    if settings.kernel == "linear" and settings.task != "outliers" and not _is_balanced(machines):
        settings = replace(settings, kernel="poly", degree=1)  # the same function, computed without that assumption
    report = Report("imported", 0, encoding.width, total, math.nan, math.nan, math.nan, math.nan)
    weights = None if classes is None else np.ones(classes.size)
    model = Model(settings, machines, report, encoding, None, classes, weights, calibration)
    if ranges is not None:
        target = (ranges.target_scaling if settings.task == "regress" else None) or model.target_scaling
        model = replace(model, settings=replace(settings, scale="range"), scaling=ranges.scaling, target_scaling=target)
    if classes is not None and classes.size == 2 and classes[0] > classes[1]:
        return _zero_as_negative(_swapped(model))
    return _zero_as_negative(model) if settings.task == "outliers" else model


def _is_balanced(machines: Machines) -> bool:
    """The linear scorer takes each machine's coefficients to sum to 0. In a model cut down to its w they do not."""
    expansions = (machines.expansion(pair)[1] for pair in machines.pairs)
    return all(abs(values.sum()) <= 1e-12 * np.abs(values).sum() for values in expansions)


def _features(text: Text, rows: SparseRows, ranges: Ranges | None) -> tuple[Matrix, Array, Encoding]:
    base = int(rows.indices.min(initial=1))
    width = int(rows.indices.max(initial=base)) + 1 - base
    if ranges is not None:
        factor = ranges.scaling.factor
        width, is_listed = factor.size, np.concatenate([[False], factor != DROPPED, [False]])
        if (unlisted := rows.indices[~is_listed.take(rows.indices, mode="clip")]).size:
            raise ModelError(
                f"{text.name} uses feature {unlisted[0]}, which the range file does not scale. "
                "Give --range the file that scaled this model's training data."
            )
    encoding = Encoding(width, rows.is_sparse(width), index_base=base, drops_extra=ranges is not None)
    return rows.matrix(base, width, encoding.sparse), np.arange(len(rows), dtype=np.int64), encoding


def _serials(text: Text, rows: SparseRows, ranges: Ranges | None) -> tuple[Matrix, Array, Encoding]:
    """A vector is `0:n` for training row n. LIBSVM's rows of kernel values start with a feature 0, so n is a column."""
    if ranges is not None:
        raise ModelError(f"{text.name} has a precomputed kernel, whose values are not scaled. Drop --range.")
    serials = rows.values
    if (np.diff(rows.ends) != 1).any() or rows.indices.any() or ((serials < 1) | (serials > MAX_FEATURE_INDEX)).any():
        raise fault(text, "each vector of a precomputed kernel must be 0:ROW")
    encoding = Encoding(int(serials.max(initial=0)) + 1, index_base=0)
    return np.empty((len(rows), 0)), serials.astype(np.int64), encoding


def _swapped(model: Model) -> Model:
    """Two classes in rising order, so that a positive score means the larger label, as in a model of our own.

    More classes stay in LIBSVM's order, since that decides tied votes.
    """
    old = model.machines
    order = np.roll(np.arange(old.support.size), -old.counts[0])
    machines = replace(
        old,
        vectors=old.vectors[order],
        support=old.support[order],
        counts=old.counts[::-1].copy(),
        coefficients=-old.coefficients[:, order],
        intercepts=-old.intercepts,
    )
    calibration = None if model.calibration is None else model.calibration * [1, -1]
    return replace(model, machines=machines, classes=np.sort(np.asarray(model.classes)), calibration=calibration)


def _zero_as_negative(model: Model) -> Model:
    """Here LIBSVM tests score > 0 where we test score >= 0. One step down in the last digit makes them the same."""
    return replace(model, machines=replace(model.machines, intercepts=np.nextafter(model.machines.intercepts, -np.inf)))


def _notes(header: _Header, model: Model, ranges: Ranges | None) -> list[str]:
    task, scales_target = model.settings.task, ranges is not None and ranges.target_scaling is not None
    notes = {
        "The model scales rows itself: give it data that has not been through svm-scale.": ranges is not None,
        "Predictions are in the target's own units; svm-predict gives them scaled.": scales_target
        and task == "regress",
        "Left behind the range file's y section, which is for regression.": scales_target and task != "regress",
        "If the training data went through svm-scale, scale new data alike, or convert with --range.": ranges is None
        and model.settings.kernel != "precomputed",
        "It predicts the most probable class, as svm-predict -b 1 does.": model.settings.probability,
        "Left behind the probability figures, which fastsvm has for classes only.": task != "classify"
        and not _PROBABILITY_KEYS.isdisjoint(header.lines),
        "The last line has no line end. If the file was cut short, its last vector is wrong.": header.text.is_cut,
    }
    return [note for note, applies in notes.items() if applies]
