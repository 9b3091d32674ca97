"""A model's predictions for a file or a table, measured against its target."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fastsvm.api.labels import find_class, require_two_classes
from fastsvm.arrays import Array
from fastsvm.errors import DataError, SettingsError
from fastsvm.explain.training_rows import TrainingRowsCheck
from fastsvm.model.answers import Answers
from fastsvm.model.evaluation import doubts, measured, summarise
from fastsvm.model.intervals import USUAL_LEVEL, half_width
from fastsvm.model.metrics import Comparison, precisions, rarer_class, recalls
from fastsvm.model.model import Model
from fastsvm.tables.batches import Batch, read_batches, target_codes, target_values
from fastsvm.tables.columns.labels import MISSING, UNKNOWN
from fastsvm.tables.counts import Counts
from fastsvm.tables.options import ReadOptions
from fastsvm.wording import counted, listed

OUTLIER, INLIER = 0, 1  # as in `Answers.predicted`


class Evaluation(NamedTuple):
    results: dict[str, Any]  # the keys of --json
    rows: Comparison | None  # None for outliers without labels


def evaluate(
    model: Model,
    data: Any,
    reading: ReadOptions,
    target: str | None = None,
    positive: object = None,
    interval: float | None = None,
    threads: int | None = None,
    device: str = "cpu",
) -> Evaluation:
    """Rows without a target are left out. A label that the model lacks counts as a class that it never predicts."""
    if interval is not None:
        half_width(model.errors, interval)
    if positive is not None and not model.has_target and target is None:
        raise SettingsError("--positive names the outliers' label. Add --target, for the column that holds it.")
    if positive is not None and model.has_target:
        model = replace(
            model, positive=find_class(positive, require_two_classes(model.classes, "--positive"), "--positive")
        )
    counts = Counts()
    check = TrainingRowsCheck(model)
    encoding = model.encoding if target is None else replace(model.encoding, target_name=target)
    has_labels = model.has_target or target is not None
    batches = read_batches(data, reading, encoding, counts, (), has_labels, model.batch_rows, model.classes, True)
    rows, without_target = _compare(model, batches, check, threads, device)

    if model.has_target:
        results = summarise(model, rows, model.labels, interval or USUAL_LEVEL)
    else:
        results = {"n_samples": rows.actual.size, "outlier_share": float(np.mean(rows.answers.predicted == OUTLIER))}
        if has_labels:
            label, rows = _against_labels(rows, positive)
            results |= {"positive": label} | _outlier_figures(rows)
    notes = counts.notes() + model.device_notes(device)
    if without_target:
        notes.append(f"Left out {counted(without_target, 'row')} without a target.")
    if unknown := results.get("n_unknown_labels"):
        notes.append(f"Counted as wrong {counted(unknown, 'row')} with a label that the model never saw.")
    results |= {"n_without_target": without_target, "is_training_data": check.is_training_data(), "notes": notes}
    results["warnings"] = (check.warnings() if model.has_target else []) + doubts(model, results)
    return Evaluation(results, rows if has_labels else None)


def _compare(
    model: Model, batches: Iterable[Batch], check: TrainingRowsCheck, threads: int | None, device: str
) -> tuple[Comparison, int]:
    """The rows that have a target, and how many have none."""
    actual = []
    answers = []
    weights = []
    without_target = 0
    for batch in batches:
        target, has_target = _target(model, batch)
        without_target += int(np.count_nonzero(~has_target))
        matrix = batch.matrix if has_target.all() else batch.matrix[has_target.nonzero()[0]]
        actual.append(target[has_target])
        weights.append(np.ones(matrix.shape[0]) if batch.weights is None else batch.weights[has_target])
        answers.append(model.answers(matrix, batch.target is not None, model.settings.probability, threads, device))
        check.add(matrix, actual[-1], weights[-1])
    rows = Comparison(np.concatenate(actual), Answers.join(answers), np.concatenate(weights))
    if not rows.weights.any():
        raise DataError("The file has no row to evaluate: each needs a target, and a weight above 0 if it has one.")
    if model.classes is None:
        return rows, without_target
    positive = model.positive
    if positive is None and model.classes.size == 2:
        positive = rarer_class(rows.actual, rows.weights)
    return replace(rows, classes=model.classes.size + 1, positive=positive), without_target


def _target(model: Model, batch: Batch) -> tuple[Array, Array]:
    """Values, class codes or an outlier model's labels as text; and which rows have one."""
    if batch.target is None:
        return np.zeros(batch.matrix.shape[0]), np.ones(batch.matrix.shape[0], np.bool_)
    if model.is_regression:
        values = target_values(batch.target)
        return values, ~np.isnan(values)
    if model.classes is None:
        codes, keys = batch.target.categories()
        labels = np.array(keys, object)[codes]
        return labels, labels != ""
    codes = target_codes(batch.target, model.classes)
    return np.where(codes == UNKNOWN, model.classes.size, codes), codes != MISSING  # one more code for all strangers


def _against_labels(rows: Comparison, positive: object) -> tuple[str, Comparison]:
    """The outliers' label, and the rows with class codes for their labels."""
    labels, codes = np.unique(rows.actual, return_inverse=True)
    if positive is not None:
        code = find_class(positive, _typed(labels), "--positive")
    elif labels.size == 2:
        code = rarer_class(codes, rows.weights)
    else:
        raise DataError(f"Name the outliers' label with --positive. The labels are {listed(labels.tolist())}.")
    return labels[code], replace(rows, actual=np.where(codes == code, OUTLIER, INLIER), classes=2, positive=OUTLIER)


def _typed(labels: Array) -> Array:
    """As numbers where they all are, so that 1 finds 1.0."""
    try:
        return labels.astype(np.float64)
    except ValueError:
        return labels.astype(str)


def _outlier_figures(rows: Comparison) -> dict[str, Any]:
    rates = {"precision": float(precisions(rows)[OUTLIER]), "recall": float(recalls(rows)[OUTLIER])}
    return measured(rows, ["auc", "average_precision", "f1"]) | rates
