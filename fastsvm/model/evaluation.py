"""A model's predictions for a file, measured against the file's target."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from fastsvm.arrays import Array
from fastsvm.errors import DataError
from fastsvm.model import metrics
from fastsvm.model.model import Model
from fastsvm.runtime.resources import usable_cores
from fastsvm.runtime.threads import Threads
from fastsvm.tables.batches import Batch, target_codes, target_values
from fastsvm.tables.columns.labels import MISSING, UNKNOWN


def evaluate(model: Model, batches: Iterable[Batch], threads: int | None = None) -> dict[str, Any]:
    """Rows without a target are left out. A label that the model lacks counts as a class that it never predicts."""
    if model.settings.task == "outliers":
        inliers = np.concatenate([model.predict_codes(batch.matrix, threads) for batch in batches])
        _require_rows(inliers.size)
        return {"n_samples": inliers.size, "outlier_share": float(1 - inliers.mean())}
    parts = [_predictions(model, batch, threads) for batch in batches]
    actual, predicted, scores, weights = (np.concatenate(column) for column in zip(*parts, strict=True))
    known = ~np.isnan(actual) if model.classes is None else actual != MISSING
    actual, predicted, scores, weights = actual[known], predicted[known], scores[known], weights[known]
    _require_rows(weights.sum())
    result = {"n_samples": actual.size, "n_without_target": known.size - actual.size}
    if model.classes is None:
        return result | metrics.regression_errors(actual, predicted, weights)
    count, unknown = model.classes.size, actual == UNKNOWN
    if unknown.all():
        raise DataError("None of the file's labels is one of the model's classes. Is this the right file or target?")
    matrix = metrics.confusion(np.where(unknown, count, actual), predicted, weights, count + 1)
    return result | {
        "n_unknown_labels": int(unknown.sum()),
        "accuracy": metrics.accuracy(matrix),
        "balanced_accuracy": metrics.balanced_accuracy(matrix),
        "auc": metrics.auc(actual, scores, weights),
        "classes": model.labels,
        "precision": metrics.precisions(matrix)[:count].tolist(),
        "recall": metrics.recalls(matrix)[:count].tolist(),
        "confusion_matrix": matrix[:count, :count].astype(int if (weights == 1).all() else float).tolist(),
    }


def _predictions(model: Model, batch: Batch, threads: int | None) -> tuple[Array, Array, Array, Array]:
    assert batch.target is not None
    pairs = model.pair_scores(batch.matrix, threads)
    scores = model.decisions_from(pairs)
    weights = np.ones(len(pairs)) if batch.weights is None else batch.weights
    if model.classes is None:
        return target_values(batch.target), scores, scores, weights
    chances = None if model.calibration is None else model.probabilities_from(pairs, Threads(usable_cores(threads)))
    scores = scores if chances is None or scores.ndim == 1 else chances
    return target_codes(batch.target, model.classes), model.codes_from(pairs, chances), scores, weights


def _require_rows(amount: float) -> None:
    if not amount:
        raise DataError("The file has no row to evaluate: each needs a target, and a weight above 0 if it has one.")
