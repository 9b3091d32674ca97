"""The decision rule: from the machines' scores to all that a model says about some rows.

Prediction, evaluation, cross-validation and tuning all get their answers here.
"""

from dataclasses import dataclass, fields
from typing import TYPE_CHECKING

import numpy as np

from fastsvm.arrays import Array
from fastsvm.errors import ModelError
from fastsvm.model.votes import class_scores, probabilities
from fastsvm.runtime.threads import Threads

if TYPE_CHECKING:
    from fastsvm.model.model import Model


@dataclass(frozen=True, eq=False)
class Answers:
    """Each has an entry for every row. The last two are there if they were asked for."""

    predicted: Array  # positions in `classes`; a regression's values; for outliers, 1 for an inlier and 0 otherwise
    scores: Array | None = None
    probabilities: Array | None = None

    @classmethod
    def join(cls, parts: list["Answers"]) -> "Answers":
        """Those of consecutive batches."""
        if len(parts) == 1:
            return parts[0]
        columns = ([getattr(part, field.name) for part in parts] for field in fields(cls))
        return cls(*(None if column[0] is None else np.concatenate(column) for column in columns))  # type: ignore[arg-type]


def answer(model: "Model", raw: Array, scores: bool, proba: bool, threads: Threads) -> Answers:
    """`raw` has a column for each machine."""
    if model.is_regression:
        if proba:
            raise _no_probabilities()
        predicted = decision_values(model, raw)
        return Answers(predicted, predicted if scores else None)
    values = decision_values(model, raw) if scores else None
    if model.settings.decide == "probable":
        chances = class_probabilities(model, raw, threads)
        return Answers(chances.argmax(axis=1), values, chances if proba else None)
    return Answers(classes_by_score(model, raw), values, class_probabilities(model, raw, threads) if proba else None)


def classes_by_score(model: "Model", raw: Array) -> Array:
    if model.machines.count == 1:
        return (raw[:, 0] >= model.threshold).astype(np.intp)
    return class_scores(raw, model.machines, model.settings.break_ties).argmax(axis=1)


def decision_values(model: "Model", raw: Array) -> Array:
    """A single machine's score, in the target's units; otherwise a score for each class."""
    if model.machines.count > 1:
        return class_scores(raw, model.machines, break_ties=True)
    offset, spread = model.target_scaling
    return offset + spread * raw[:, 0]


def class_probabilities(model: "Model", raw: Array, threads: Threads) -> Array:
    if model.calibration is None:
        raise _no_probabilities()
    return probabilities(raw, model.calibration, model.machines, threads)


def _no_probabilities() -> ModelError:
    return ModelError("This model has no probabilities. Train it with --probability, or probability=True.")
