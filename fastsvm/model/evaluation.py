"""A model's predictions for a file, measured against the file's target."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from fastsvm.arrays import Array
from fastsvm.errors import DataError
from fastsvm.model import metrics
from fastsvm.model.answers import Answers
from fastsvm.model.metrics import Comparison
from fastsvm.model.model import Model
from fastsvm.settings import METRICS
from fastsvm.tables.batches import Batch, target_codes, target_values
from fastsvm.tables.columns.labels import MISSING, UNKNOWN


def evaluate(model: Model, batches: Iterable[Batch], threads: int | None = None) -> dict[str, Any]:
    """Rows without a target are left out. A label that the model lacks counts as a class that it never predicts."""
    if not model.has_target:
        labels = np.concatenate([model.predict(batch.matrix, threads) for batch in batches])
        _require_rows(labels.size)
        return {"n_samples": labels.size, "outlier_share": float(np.mean(labels < 0))}
    rows, without_target = _compare(model, batches, threads)
    result: dict[str, Any] = {"n_samples": rows.actual.size, "n_without_target": without_target}
    if model.classes is not None:
        result |= _by_class(model, rows)
    return result | {name: metrics.MEASURES[name].of(rows) for name in METRICS[model.settings.task]}


def _compare(model: Model, batches: Iterable[Batch], threads: int | None) -> tuple[Comparison, int]:
    """The rows that have a target, and how many have none."""
    actual, answers, weights = [], [], []
    without_target = 0
    for batch in batches:
        target, is_known = _target(model, batch)
        without_target += int(np.count_nonzero(~is_known))
        matrix = batch.matrix if is_known.all() else batch.matrix[is_known.nonzero()[0]]
        actual.append(target[is_known])
        answers.append(model.answers(matrix, True, model.settings.probability, threads))
        weights.append(np.ones(matrix.shape[0]) if batch.weights is None else batch.weights[is_known])
    classes = 0 if model.classes is None else model.classes.size + 1
    rows = Comparison(np.concatenate(actual), Answers.join(answers), np.concatenate(weights), classes)
    _require_rows(rows.weights.sum())
    return rows, without_target


def _target(model: Model, batch: Batch) -> tuple[Array, Array]:
    """Values or class codes, and which rows have one. All labels that the model lacks share one more code."""
    assert batch.target is not None
    if model.classes is None:
        values = target_values(batch.target)
        return values, ~np.isnan(values)
    codes = target_codes(batch.target, model.classes)
    return np.where(codes == UNKNOWN, model.classes.size, codes), codes != MISSING


def _by_class(model: Model, rows: Comparison) -> dict[str, Any]:
    count = len(model.labels)
    is_unknown = rows.actual == count
    if is_unknown.all():
        raise DataError("None of the file's labels is one of the model's classes. Is this the right file or target?")
    cell_type = int if (rows.weights == 1).all() else float
    return {
        "n_unknown_labels": int(is_unknown.sum()),
        "classes": model.labels,
        "precision": metrics.precisions(rows)[:count].tolist(),
        "recall": metrics.recalls(rows)[:count].tolist(),
        "confusion_matrix": rows.confusion[:count, :count].astype(cell_type).tolist(),
    }


def _require_rows(amount: float) -> None:
    if not amount:
        raise DataError("The file has no row to evaluate: each needs a target, and a weight above 0 if it has one.")
