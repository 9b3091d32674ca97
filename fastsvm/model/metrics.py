"""How good predictions are. Every measure takes row weights; one that is undefined comes back as NaN."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastsvm.arrays import Array
from fastsvm.model.answers import Answers


@dataclass(frozen=True, eq=False)
class Comparison:
    """A model's answers beside the truth."""

    actual: Array  # values or class codes. Classes that the model lacks have codes after its own
    answers: Answers
    weights: Array
    classes: int = 0  # how many codes there are

    @cached_property
    def confusion(self) -> Array:
        """Weight by actual class (rows) and predicted class (columns)."""
        cells = self.actual * self.classes + self.answers.predicted
        return np.bincount(cells, self.weights, self.classes**2).reshape(self.classes, self.classes)

    def mean(self, values: Array) -> float:
        return float(np.average(values, weights=self.weights))


def accuracy(rows: Comparison) -> float:
    return float(rows.confusion.trace() / rows.confusion.sum())


def precisions(rows: Comparison) -> Array:
    return _ratio(rows.confusion.diagonal(), rows.confusion.sum(axis=0))


def recalls(rows: Comparison) -> Array:
    return _ratio(rows.confusion.diagonal(), rows.confusion.sum(axis=1))


def balanced_accuracy(rows: Comparison) -> float:
    """The mean recall of the classes that occur."""
    return float(np.nanmean(recalls(rows)))


def f1(rows: Comparison) -> float:
    """The mean over the classes that occur or are predicted."""
    sizes = rows.confusion.sum(axis=0) + rows.confusion.sum(axis=1)
    return float(np.nanmean(_ratio(2 * rows.confusion.diagonal(), sizes)))


def auc(rows: Comparison) -> float:
    """The area under the ROC curve.

    For several classes it is the mean over each class against the rest, by the probabilities where there are any.
    """
    scores = rows.answers.scores
    assert scores is not None
    if scores.ndim == 1:
        return _area(rows.actual == 1, scores, rows.weights)
    by_class = scores if rows.answers.probabilities is None else rows.answers.probabilities
    areas = [_area(rows.actual == code, column, rows.weights) for code, column in enumerate(by_class.T)]
    areas = [area for area in areas if not math.isnan(area)]
    return sum(areas) / len(areas) if areas else math.nan


def _area(positive: Array, scores: Array, weights: Array) -> float:
    """The chance that a positive row outscores a negative one. A tie counts half."""
    ranks = np.unique(scores, return_inverse=True)[1]
    positives = np.bincount(ranks, weights * positive)
    negatives = np.bincount(ranks, weights * ~positive)
    pairs = positives.sum() * negatives.sum()
    return float((positives * (negatives.cumsum() - negatives / 2)).sum() / pairs) if pairs else math.nan


def r2(rows: Comparison) -> float:
    centred = rows.actual - rows.actual[rows.weights.argmax()]  # so that a constant target has no variance at all
    variance = rows.mean(np.square(centred - rows.mean(centred)))
    return 1 - _mean_squared_error(rows) / variance if variance else math.nan


def rmse(rows: Comparison) -> float:
    return math.sqrt(_mean_squared_error(rows))


def mae(rows: Comparison) -> float:
    return rows.mean(np.abs(rows.actual - rows.answers.predicted))


def _mean_squared_error(rows: Comparison) -> float:
    return rows.mean(np.square(rows.actual - rows.answers.predicted))


def _ratio(parts: Array, wholes: Array) -> Array:
    return parts / np.where(wholes > 0, wholes, np.nan)


class Measure(NamedTuple):
    of: Callable[[Comparison], float]
    is_loss: bool = False  # whether lower is better
    needs_scores: bool = False


# By the names in settings.METRICS.
MEASURES = {
    "accuracy": Measure(accuracy),
    "balanced_accuracy": Measure(balanced_accuracy),
    "f1": Measure(f1),
    "auc": Measure(auc, needs_scores=True),
    "r2": Measure(r2),
    "rmse": Measure(rmse, is_loss=True),
    "mae": Measure(mae, is_loss=True),
}
