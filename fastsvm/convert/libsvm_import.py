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
from fastsvm.kernels.function import Kernel
from fastsvm.limits import MAX_CLASSES, MAX_FEATURE_INDEX
from fastsvm.model.libsvm_layout import read_layout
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
# At the largest feasible nu, LIBSVM writes an infinite rho. A nu-SVC then divides by infinity, which leaves a pair no
# coefficients and a rho of NaN, against which every comparison fails. Finite numbers give the same labels.
_BEYOND_ANY_SUM = 1e300
_INFINITE_RHOS = {"inf": _BEYOND_ANY_SUM, "-inf": -_BEYOND_ANY_SUM}
_UNDEFINED_RHOS = dict.fromkeys(("nan", "-nan", "-nan(ind)"), _BEYOND_ANY_SUM)


def import_model(
    path: PathLike, range_path: PathLike | None = None, decide: str | None = None
) -> tuple[Model, list[str]]:
    """The model, and notes on what differs. With `range_path` it takes data that has not been through svm-scale."""
    ranges = None if range_path is None else read_ranges(range_path)
    with open_text(path, "svm-train") as text:
        header = _Header(text)
        model = _model(header, _settings(header, decide), ranges)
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

    def rho(self, count: int, substitutes: dict[str, float]) -> Array:
        line, words = self._line("rho")
        return numbers(self.text, line, [str(substitutes.get(word.lower(), word)) for word in words], count)


def _settings(header: _Header, decide: str | None) -> Settings:
    task, is_nu = header.choice("svm_type", SVM_TYPES)
    kernel, names = header.choice("kernel_type", KERNEL_TYPES)
    given: dict[str, Any] = {"gamma": 1.0}
    given |= {name: header.numbers(name, whole=name == "degree").item() for name in names}
    probability = task == "classify" and not header.lines.keys().isdisjoint(("probA", "probB"))
    if decide == "probable" and not probability:
        raise ModelError(f"{header.text.name} has no probabilities to decide by. Train it with -b 1, or drop --decide.")
    given["decide"] = decide or ("probable" if probability else "scores")
    try:
        nu = _UNKNOWN_NU if is_nu else None
        return Settings(task, kernel, nu=nu, probability=probability, break_ties=False, **given)
    except SettingsError as error:
        raise fault(header.text, str(error).rstrip(".")) from None


def _groups(header: _Header, task: str) -> tuple[Array | None, Array]:
    """The classes, and how many vectors each has."""
    count = header.numbers("nr_class", whole=True).item()
    total = header.numbers("total_sv", whole=True)
    if task != "classify":
        header.require(count == 2, "nr_class", "2 where there are no classes")
        return None, total
    if count == 1:
        raise ModelError(f"{header.text.name} was trained on one class, so it decides nothing. Train on two or more.")
    header.require(2 <= count <= MAX_CLASSES, "nr_class", f"from 2 to {MAX_CLASSES:,}")
    classes = header.numbers("label", count, whole=True)
    counts = header.numbers("nr_sv", count, whole=True)
    header.require(np.unique(classes).size == count, "label", "a different number for each class")
    header.require(counts.min() >= 0 and sum(counts.tolist()) == total[0], "nr_sv", "counts that add up to total_sv")
    return classes, counts


def _model(header: _Header, settings: Settings, ranges: Ranges | None) -> Model:
    text = header.text
    classes, counts = _groups(header, settings.task)
    pairs = max(1, math.comb(counts.size, 2))
    total = int(counts.sum())
    is_regression = settings.task == "regress"
    substitutes = _INFINITE_RHOS if settings.nu is None else _INFINITE_RHOS | _UNDEFINED_RHOS
    rho = header.rho(pairs, {} if is_regression else substitutes)
    calibration = None
    if settings.probability:  # LIBSVM gives the earlier class 1 / (1 + exp(A * value + B))
        calibration = np.column_stack([-header.numbers("probA", pairs), header.numbers("probB", pairs)])
    coefficients, rows = read_vectors(text, max(1, counts.size - 1))
    if len(rows) != total:
        raise fault(text, f"it has {counted(len(rows), 'support vector')}, but total_sv is {total:,}")
    read_rows = _serials if Kernel.of(settings).is_precomputed else _features
    vectors, encoding = read_rows(text, rows, ranges)

    # Our score is the negative of LIBSVM's for a pair of classes. But two classes are put in rising order, so that a
    # positive score means the larger label, as in a model of our own. More keep their order, which decides tied votes.
    is_reversed = classes is not None and classes.size == 2 and classes[0] > classes[1]
    keeps_sign = classes is None or is_reversed
    sign = 1 if keeps_sign else -1
    intercepts = -sign * rho
    if keeps_sign and not is_regression:  # LIBSVM tests score > 0 there, and we test score >= 0
        intercepts = np.nextafter(intercepts, -np.inf)
    if classes is not None and is_reversed:
        classes = np.sort(classes)
        calibration = None if calibration is None else calibration * [1, -1]
    terms, sides = read_layout(counts, sign * coefficients)
    model = Model(
        settings=settings,
        machines=Machines(vectors, terms, intercepts, sides),
        report=Report("imported", 0, encoding.width, total),
        encoding=encoding,
        classes=classes,
        class_weights=None if classes is None else np.ones(classes.size),
        calibration=calibration,
    )
    return model if ranges is None else _with_ranges(model, ranges)


def _with_ranges(model: Model, ranges: Ranges) -> Model:
    model = replace(model, settings=replace(model.settings, scale="range"), scaling=ranges.scaling)
    if model.is_regression and ranges.target_scaling is not None:
        return replace(model, target_scaling=ranges.target_scaling)
    return model


def _features(text: Text, rows: SparseRows, ranges: Ranges | None) -> tuple[Matrix, Encoding]:
    base = int(rows.indices.min(initial=1))
    width = int(rows.indices.max(initial=base)) + 1 - base
    if ranges is not None:
        factor = ranges.scaling.factor
        width = factor.size
        is_listed = np.concatenate([[False], factor != DROPPED, [False]])
        if (unlisted := rows.indices[~is_listed.take(rows.indices, mode="clip")]).size:
            raise ModelError(
                f"{text.name} uses feature {unlisted[0]}, which the range file does not scale. "
                "Give --range the file that scaled this model's training data."
            )
    encoding = Encoding(width, rows.is_sparse(width), index_base=base, drops_extra=ranges is not None)
    return rows.matrix(base, width, encoding.sparse), encoding


def _serials(text: Text, rows: SparseRows, ranges: Ranges | None) -> tuple[Matrix, Encoding]:
    """A vector is `0:n` for training row n. LIBSVM's rows of kernel values start with a feature 0, so n is a column."""
    if ranges is not None:
        raise ModelError(f"{text.name} has a precomputed kernel, whose values are not scaled. Drop --range.")
    serials = rows.values
    if (np.diff(rows.ends) != 1).any() or rows.indices.any() or ((serials < 1) | (serials > MAX_FEATURE_INDEX)).any():
        raise fault(text, "each vector of a precomputed kernel must be 0:ROW")
    return np.floor(serials)[:, None], Encoding(int(serials.max(initial=0)) + 1, index_base=0)


def _notes(header: _Header, model: Model, ranges: Ranges | None) -> list[str]:
    notes = []
    if ranges is not None:
        notes.append("The model scales rows itself: give it data that has not been through svm-scale.")
        if ranges.target_scaling is not None and model.is_regression:
            notes.append("Predictions are in the target's own units; svm-predict gives them scaled.")
        elif ranges.target_scaling is not None:
            notes.append("Left behind the range file's y section, which is for regression.")
    elif not model.kernel.is_precomputed:
        notes.append("If the training data went through svm-scale, scale new data alike, or convert with --range.")
    if model.settings.decide == "probable":
        notes.append("It predicts the most probable class, as svm-predict -b 1 does. For votes, add --decide scores.")
    if model.classes is None and not _PROBABILITY_KEYS.isdisjoint(header.lines):
        notes.append("Left behind the probability figures, which fastsvm has for classes only.")
    if (np.abs(model.machines.intercepts) > _BEYOND_ANY_SUM / 2).any():
        notes.append("A rho is not finite, so its machine gives every row the same answer, as it does in LIBSVM.")
    if header.text.is_cut:
        notes.append("The last line has no line end. If the file was cut short, its last vector is wrong.")
    return notes
