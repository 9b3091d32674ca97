"""A fold's two sides as matrices, and a model's answers for the side that it has not seen."""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np

from fastsvm.arrays import Array, Matrix
from fastsvm.fit.preparation import TrainingData
from fastsvm.model.answers import Answers
from fastsvm.model.model import Model
from fastsvm.preprocess.encoding import Encoding
from fastsvm.runtime.threads import Threads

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

    def score_by(self, scorer: Callable[..., float], model: Model) -> float:
        """By a function of the user's."""
        target = self.target if self.classes is None else self.classes[self.target]
        return float(scorer(model, self.matrix, target, self.weights))

    def answers(self, model: Model, with_scores: bool, threads: Threads, device: str = "cpu") -> Answers:
        """With the probabilities, if the model has any. Classes are those of all the rows."""
        count = self.target.size
        row_work = (1 + model.machines.vector_count) * (VALUE_WORK + self.matrix.size / count)
        step = max(96, int(BATCH_WORK / row_work))
        parts = []
        for start in range(0, count, step):
            threads.check()
            rows = self.matrix[start : start + step]
            parts.append(model.answers(rows, with_scores, model.settings.probability, threads.count, device))
        answers = Answers.join(parts)
        if self.classes is None or model.classes is None or model.classes.size == self.classes.size:
            return answers
        return _among_all_classes(answers, np.isin(self.classes, model.classes))


def _among_all_classes(answers: Answers, is_known: Array) -> Answers:
    """A model lacks any class that its training rows did. That class has the lowest score, and no chance."""

    def widened(values: Array | None, filler: float) -> Array | None:
        if values is None:
            return None
        table = np.full((len(values), is_known.size), filler)
        table[:, is_known] = np.column_stack([-values, values]) if values.ndim == 1 else values
        return table

    predicted = is_known.nonzero()[0][answers.predicted]
    return Answers(predicted, widened(answers.scores, -np.inf), widened(answers.probabilities, 0.0))


def split(source: Source, training: Array, held_out: Array, precomputed: bool) -> tuple[TrainingData, HeldOut]:
    """Both sides are encoded by what the training rows alone show."""
    assert source.target is not None

    def weights(rows: Array) -> Array | None:
        return None if source.weights is None else source.weights[rows]

    if isinstance(source, TrainingData):
        own = source.matrix[training]
        rest = source.matrix[held_out]
        data = replace(source, matrix=own, target=source.target[training], weights=weights(training), rows=None)
        if precomputed:  # its columns are rows too
            rest = rest.take(training, axis=1)
            own = own.take(training, axis=1)
            data = replace(data, matrix=own, encoding=Encoding.numeric(training.size, None, False))
    else:
        data = TrainingData.of(source, training)
        rest = source.matrix(data.encoding, held_out)
    return data, HeldOut(rest, source.target[held_out], source.classes, weights(held_out))
