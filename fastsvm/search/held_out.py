"""A fold's two sides as matrices, and a model's score on the side that it has not seen."""

from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np

from fastsvm.arrays import Array, Matrix
from fastsvm.fit.preparation import TrainingData
from fastsvm.model import metrics
from fastsvm.model.model import Model
from fastsvm.preprocess.encoding import Encoding
from fastsvm.runtime.threads import Threads
from fastsvm.search.plan import Metric

if TYPE_CHECKING:
    from fastsvm.tables.dataset import Dataset

Source: TypeAlias = "Dataset | TrainingData"  # a TrainingData must not be `owned`: every fold reads it

BATCH_WORK = 4e9  # multiplications in one prediction, after which a Ctrl-C is heard
VALUE_WORK = 20  # what a kernel value costs beyond its features


class HeldOut(NamedTuple):
    matrix: Matrix  # unscaled
    target: Array  # codes into `classes`, or values
    classes: Array | None
    weights: Array | None

    def score(self, model: Model, metric: Metric, threads: Threads) -> float:
        """NaN where these rows leave the metric undefined."""
        if not isinstance(metric, str):
            target = self.target if self.classes is None else self.classes[self.target]
            return float(metric(model, self.matrix, target, self.weights))
        weights = np.ones(self.target.size) if self.weights is None else self.weights
        answers = self._answers(model, model.classes is None or metric == "auc", threads)
        if self.classes is None or model.classes is None:
            return metrics.regression_errors(self.target, answers, weights)[metric]
        # The model lacks any class that its training rows did. Such classes get codes after its own.
        known = np.isin(self.classes, model.classes)
        actual = np.argsort(~known, kind="stable").argsort()[self.target]
        if metric == "auc":
            return metrics.auc(actual, answers, weights)
        matrix = metrics.confusion(actual, answers, weights, self.classes.size)
        return {"accuracy": metrics.accuracy, "balanced_accuracy": metrics.balanced_accuracy, "f1": _f1}[metric](matrix)

    def _answers(self, model: Model, as_scores: bool, threads: Threads) -> Array:
        count, answer = self.target.size, model.decision_function if as_scores else model.predict_codes
        row_work = (1 + model.report.n_support) * (VALUE_WORK + self.matrix.size / count)
        step, parts = max(96, int(BATCH_WORK / row_work)), []
        for start in range(0, count, step):
            threads.check()
            parts.append(answer(self.matrix[start : start + step], threads.count))
        return np.concatenate(parts)


def _f1(matrix: Array) -> float:
    """The mean over the classes that occur or are predicted."""
    sizes = matrix.sum(axis=0) + matrix.sum(axis=1)
    return float(np.mean(2 * matrix.diagonal()[sizes > 0] / sizes[sizes > 0]))


def split(source: Source, training: Array, held_out: Array, precomputed: bool) -> tuple[TrainingData, HeldOut]:
    """Both sides are encoded by what the training rows alone show."""
    assert source.target is not None

    def weights(rows: Array) -> Array | None:
        return None if source.weights is None else source.weights[rows]

    if isinstance(source, TrainingData):
        own, rest = source.matrix[training], source.matrix[held_out]
        data = replace(source, matrix=own, target=source.target[training], weights=weights(training), rows=None)
        if precomputed:  # its columns are rows too
            rest, own = rest.take(training, axis=1), own.take(training, axis=1)
            data = replace(data, matrix=own, encoding=Encoding.numeric(training.size, None, False))
    else:
        data = TrainingData.of(source, training)
        rest = source.matrix(data.encoding, held_out)
    return data, HeldOut(rest, source.target[held_out], source.classes, weights(held_out))
