"""A fold's two sides as matrices, and a model's score on the side that it has not seen."""

from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np

from fastsvm.arrays import Array, Matrix
from fastsvm.fit.preparation import TrainingData
from fastsvm.model.answers import Answers
from fastsvm.model.metrics import MEASURES, Comparison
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
        measure = MEASURES[metric]
        weights = np.ones(self.target.size) if self.weights is None else self.weights
        answers = self._answers(model, measure.needs_scores, threads)
        if self.classes is None or model.classes is None:
            return measure.of(Comparison(self.target, answers, weights))
        # The model lacks any class that its training rows did. Such classes get codes after its own.
        is_known = np.isin(self.classes, model.classes)
        actual = np.argsort(~is_known, kind="stable").argsort()[self.target]
        return measure.of(Comparison(actual, answers, weights, self.classes.size))

    def _answers(self, model: Model, with_scores: bool, threads: Threads) -> Answers:
        count = self.target.size
        row_work = (1 + model.report.n_support) * (VALUE_WORK + self.matrix.size / count)
        step = max(96, int(BATCH_WORK / row_work))
        with_proba = with_scores and model.settings.probability
        parts = []
        for start in range(0, count, step):
            threads.check()
            parts.append(model.answers(self.matrix[start : start + step], with_scores, with_proba, threads.count))
        return Answers.join(parts)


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
