"""How good predictions are. Every measure takes row weights; one that is undefined comes back as NaN."""

import math

import numpy as np

from fastsvm.arrays import Array


def confusion(actual: Array, predicted: Array, weights: Array, classes: int) -> Array:
    """Weight by actual class (rows) and predicted class (columns)."""
    return np.bincount(actual * classes + predicted, weights, classes * classes).reshape(classes, classes)


def accuracy(matrix: Array) -> float:
    return float(matrix.trace() / matrix.sum())


def precisions(matrix: Array) -> Array:
    return _ratio(matrix.diagonal(), matrix.sum(axis=0))


def recalls(matrix: Array) -> Array:
    return _ratio(matrix.diagonal(), matrix.sum(axis=1))


def balanced_accuracy(matrix: Array) -> float:
    """The mean recall of the classes that occur."""
    return float(np.nanmean(recalls(matrix)))


def auc(actual: Array, scores: Array, weights: Array) -> float:
    """The area under the ROC curve. With a column of scores per class, its mean over each class against the rest."""
    if scores.ndim == 1:
        return _area(actual == 1, scores, weights)
    areas = [_area(actual == code, column, weights) for code, column in enumerate(scores.T)]
    areas = [area for area in areas if not math.isnan(area)]
    return sum(areas) / len(areas) if areas else math.nan


def _area(positive: Array, scores: Array, weights: Array) -> float:
    """The chance that a positive row outscores a negative one. A tie counts half."""
    ranks = np.unique(scores, return_inverse=True)[1]
    positives, negatives = np.bincount(ranks, weights * positive), np.bincount(ranks, weights * ~positive)
    pairs = positives.sum() * negatives.sum()
    return float((positives * (negatives.cumsum() - negatives / 2)).sum() / pairs) if pairs else math.nan


def regression_errors(actual: Array, predicted: Array, weights: Array) -> dict[str, float]:
    squared = float(np.average(np.square(actual - predicted), weights=weights))
    centred = actual - actual[weights.argmax()]  # so that a constant target has no variance at all
    variance = float(np.average(np.square(centred - np.average(centred, weights=weights)), weights=weights))
    return {
        "r2": 1 - squared / variance if variance else math.nan,
        "rmse": math.sqrt(squared),
        "mae": float(np.average(np.abs(actual - predicted), weights=weights)),
    }


def _ratio(parts: Array, wholes: Array) -> Array:
    return parts / np.where(wholes > 0, wholes, np.nan)
