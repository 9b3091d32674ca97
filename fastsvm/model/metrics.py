"""How good predictions are. Every measure takes row weights; one that is undefined comes back as NaN."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastsvm.arrays import Array
from fastsvm.model.answers import Answers

LEAST_PROBABILITY = float(np.finfo(float).eps)  # in the log loss, as in scikit-learn
RARE = 0.2  # a share of the rows


@dataclass(frozen=True, eq=False)
class Comparison:
    """A model's answers beside the truth."""

    actual: Array  # values or class codes. Classes that the model lacks have codes after its own
    answers: Answers
    weights: Array
    classes: int = 0  # how many codes there are
    positive: int | None = None  # of a model with two classes: the one that F1 and precision refer to

    @cached_property
    def confusion(self) -> Array:
        """Weight by actual class (rows) and predicted class (columns)."""
        cells = self.actual * self.classes + self.answers.predicted
        return np.bincount(cells, self.weights, self.classes**2).reshape(self.classes, self.classes)

    def mean(self, values: Array) -> float:
        return float(np.average(values, weights=self.weights))

    def rankings(self) -> list[tuple[Array, Array]]:
        """For the positive class, or else for each: which rows belong to it, and scores that are high for it.

        Among several classes, those are the probabilities where there are any.
        """
        scores = self.answers.scores
        assert scores is not None
        if scores.ndim == 1:
            return [(self.actual == 0, -scores) if self.positive == 0 else (self.actual == 1, scores)]
        by_class = scores if self.answers.probabilities is None else self.answers.probabilities
        return [(self.actual == code, column) for code, column in enumerate(by_class.T)]


class Curve(NamedTuple):
    """What lowering a threshold through the different scores, from the highest, takes in."""

    scores: Array
    true_positives: Array  # the weight of the members with at least that score
    false_positives: Array

    @classmethod
    def of(cls, is_member: Array, scores: Array, weights: Array) -> "Curve":
        values, ranks = np.unique(-scores, return_inverse=True)
        members = np.bincount(ranks, weights * is_member)
        others = np.bincount(ranks, weights * ~is_member)
        return cls(-values, members.cumsum(), others.cumsum())

    def precisions(self) -> Array:
        return _ratio(self.true_positives, self.true_positives + self.false_positives)

    def recalls(self) -> Array:
        return _ratio(self.true_positives, self.true_positives[-1])


def is_rare(share: float) -> bool:
    """Whether a class with this share of the rows, or several together, could be ignored at little cost in accuracy."""
    return 1e-12 < share <= RARE + 1e-12


def rarer_class(codes: Array, weights: Array | None) -> int:
    """Of the first two; the second if they weigh the same."""
    totals = np.bincount(codes, weights, 2)
    return int(totals[1] <= totals[0])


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
    return macro_f1(rows) if rows.positive is None else float(_f1_by_class(rows)[rows.positive])


def macro_f1(rows: Comparison) -> float:
    """The mean over the classes that occur or are predicted."""
    return float(np.nanmean(_f1_by_class(rows)))


def _f1_by_class(rows: Comparison) -> Array:
    return _ratio(2 * rows.confusion.diagonal(), rows.confusion.sum(axis=0) + rows.confusion.sum(axis=1))


def mcc(rows: Comparison) -> float:
    """Matthews' correlation of the predicted classes with the actual ones; 0 where either is constant."""
    shares = rows.confusion / rows.confusion.sum()
    actual = shares.sum(axis=1)
    predicted = shares.sum(axis=0)
    if min(np.count_nonzero(actual), np.count_nonzero(predicted)) < 2:
        return 0.0
    return float((shares.trace() - actual @ predicted) / np.sqrt((1 - actual @ actual) * (1 - predicted @ predicted)))


def auc(rows: Comparison) -> float:
    """The chance that a member of a class outscores another row. A tie counts half."""

    def area(curve: Curve) -> float:
        members = np.diff(curve.true_positives, prepend=0)
        others = np.diff(curve.false_positives, prepend=0)
        pairs = curve.true_positives[-1] * curve.false_positives[-1]
        return float(_ratio(others @ (curve.true_positives - members / 2), pairs))

    return _mean_over_rankings(rows, area)


def average_precision(rows: Comparison) -> float:
    def area(curve: Curve) -> float:
        return float(np.diff(curve.recalls(), prepend=0) @ np.nan_to_num(curve.precisions()))

    return _mean_over_rankings(rows, area)


def _mean_over_rankings(rows: Comparison, area: Callable[[Curve], float]) -> float:
    areas = [area(Curve.of(is_member, scores, rows.weights)) for is_member, scores in rows.rankings()]
    defined = [value for value in areas if not math.isnan(value)]
    return sum(defined) / len(defined) if defined else math.nan


def log_loss(rows: Comparison) -> float:
    return rows.mean(-np.log(_chance_of_actual(rows).clip(LEAST_PROBABILITY, 1 - LEAST_PROBABILITY)))


def brier(rows: Comparison) -> float:
    """The squared error of the probabilities, summed over the classes; for two classes, that of one."""
    assert rows.answers.probabilities is not None
    errors = np.square(rows.answers.probabilities).sum(axis=1) - 2 * _chance_of_actual(rows) + 1
    return rows.mean(errors) if rows.positive is None else rows.mean(errors) / 2


def _chance_of_actual(rows: Comparison) -> Array:
    chances = rows.answers.probabilities
    assert chances is not None
    is_known = rows.actual < chances.shape[1]
    return np.where(is_known, chances[np.arange(len(chances)), np.where(is_known, rows.actual, 0)], 0.0)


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
    needs_probabilities: bool = False

    def baseline(self, rows: Comparison) -> float:
        """What the best constant guess for these rows scores."""
        scores = [self.of(replace(rows, answers=guess)) for guess in _constant_guesses(rows)]
        return round((min if self.is_loss else max)(scores), 14) + 0.0

    def beats(self, score: float, baseline: float) -> bool:
        """True too where either is undefined."""
        gain = baseline - score if self.is_loss else score - baseline
        return not gain <= 1e-9 * abs(baseline)


def _constant_guesses(rows: Comparison) -> list[Answers]:
    """The mean and the median; or the commonest class and the positive one, with the classes' frequencies."""
    count = rows.actual.size
    if not rows.classes:
        median = np.quantile(rows.actual, 0.5, weights=rows.weights, method="inverted_cdf")
        return [Answers(np.full(count, value)) for value in (rows.mean(rows.actual), median)]
    frequencies = np.bincount(rows.actual, rows.weights, rows.classes) / rows.weights.sum()
    chances = np.broadcast_to(frequencies, (count, rows.classes))
    scores = chances if rows.positive is None else np.zeros(count)
    codes = {int(frequencies.argmax()), rows.positive} - {None}
    return [Answers(np.full(count, code), scores, chances) for code in codes]


# By the names in settings.METRICS.
MEASURES = {
    "accuracy": Measure(accuracy),
    "balanced_accuracy": Measure(balanced_accuracy),
    "f1": Measure(f1),
    "macro_f1": Measure(macro_f1),
    "mcc": Measure(mcc),
    "auc": Measure(auc, needs_scores=True),
    "average_precision": Measure(average_precision, needs_scores=True),
    "log_loss": Measure(log_loss, is_loss=True, needs_probabilities=True),
    "brier": Measure(brier, is_loss=True, needs_probabilities=True),
    "r2": Measure(r2),
    "rmse": Measure(rmse, is_loss=True),
    "mae": Measure(mae, is_loss=True),
}
