"""Defaults for text and word counts, and the loss that goes with linear ovr. docs/text.md has the figures."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from fastsvm.preprocess.scaling import default_method
from fastsvm.tables.dataset import Dataset

LEAST_REPEATED = 0.01  # of the values: with fewer above 1, the columns are flags, such as a fingerprint's bits
RARE = 0.02  # of the rows. In any language, most words occur in fewer

_KERNELS_FOR_TFIDF = ("linear", "rbf")  # others, such as Tanimoto, may be meant for the counts themselves


class Defaults(NamedTuple):
    settings: dict[str, Any]  # fields of Settings
    linear_settings: dict[str, Any]  # more of them, for the linear kernel alone
    notes: list[str]

    def for_kernel(self, kernel: Any) -> dict[str, Any]:
        """`kernel` is the user's, or the usual default."""
        settings = {"kernel": kernel} | self.settings
        return settings | self.linear_settings if settings["kernel"] == "linear" else settings


def word_defaults(
    dataset: Dataset, options: Mapping[str, Any], kernels: tuple[Any, ...], leaves_kernel: bool
) -> Defaults:
    """For what `options`, those that the user gave, leave open. `kernels` are those that would be fitted."""
    settings: dict[str, Any] = {}
    notes = []
    matrix = dataset.sparse_features
    leaves_scale = "scale" not in options and not options.get("hard_margin")
    takes_tfidf = all(kernel in _KERNELS_FOR_TFIDF for kernel in kernels)
    if matrix is not None and leaves_scale and takes_tfidf and default_method(matrix) == "none":
        if _are_word_counts(matrix):
            settings["scale"] = "tfidf"
            notes.append("Took the features for word counts, and chose --scale tfidf. --scale none leaves them alone.")
        elif leaves_kernel:
            notes.append(_hint(matrix))
    is_tfidf = settings.get("scale", options.get("scale")) == "tfidf"
    # A linear one-class machine cannot enclose measurements: it only keeps the rows away from the origin.
    has_measurements = len(dataset.text_columns) < dataset.column_count
    suits_linear = bool(dataset.text_columns) and not (dataset.task == "outliers" and has_measurements)
    if leaves_kernel and (is_tfidf or suits_linear):
        settings["kernel"] = "linear"
        if dataset.text_columns and has_measurements:
            notes.append("Chose the linear kernel, which suits text. tune --kernel linear,rbf compares it with rbf.")
    has_words = is_tfidf or bool(dataset.text_columns)
    is_against_the_rest = options.get("multiclass") == "ovr"
    return Defaults(settings, _linear_settings(dataset, options) if has_words or is_against_the_rest else {}, notes)


def _linear_settings(dataset: Dataset, options: Mapping[str, Any]) -> dict[str, Any]:
    """The squared hinge is as accurate on words, and solved sooner. Against the rest, the hinge often has w = 0."""
    is_hard = options.get("hard_margin") or np.array_equal(options.get("C", 1), np.inf)
    if dataset.classes is None or "nu" in options or is_hard:
        return {}
    settings = {"loss": options.get("loss", "squared-hinge")}
    if dataset.classes.size > 2:  # a pair of classes has too few rows for so many words
        settings["multiclass"] = options.get("multiclass", "ovr")
    return settings


def _are_word_counts(matrix: Any) -> bool:
    values = matrix.data
    if (values < 0).any() or (values != np.rint(values)).any() or np.mean(values > 1) < LEAST_REPEATED:
        return False
    rows_by_column = np.unique(matrix.indices, return_counts=True)[1]
    return bool(np.median(rows_by_column) <= max(2, RARE * matrix.shape[0]))


def _hint(matrix: Any) -> str:
    are_whole = (matrix.data >= 0).all() and (matrix.data == np.rint(matrix.data)).all()
    option = "--scale tfidf" if are_whole else "--kernel linear"
    return f"The data is wide and sparse. If its features are words, try {option}."
