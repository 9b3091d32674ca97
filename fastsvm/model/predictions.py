"""The columns that `predict` writes."""

from typing import Any

from fastsvm.errors import DataError
from fastsvm.model.model import Model
from fastsvm.tables.batches import Batch
from fastsvm.tables.io.output import label_column
from fastsvm.wording import quoted


def prediction_columns(model: Model, batch: Batch, scores: bool, proba: bool, threads: int | None) -> dict[str, Any]:
    """The kept columns, `prediction`, and on request scores and probabilities."""
    answers = model.answers(batch.matrix, scores, proba, threads)
    columns: dict[str, Any] = {"prediction": _as_written(model, answers.predicted)}
    if answers.scores is not None and answers.scores.ndim == 1:
        columns["score"] = answers.scores
    elif answers.scores is not None:
        columns |= _by_class("score", model, answers.scores)
    if answers.probabilities is not None:
        columns |= _by_class("proba", model, answers.probabilities)
    for name in batch.kept.keys() & columns.keys():
        raise DataError(f"--keep {quoted(name)} has the name of an output column. Rename it in the input.")
    return batch.kept | columns


def _as_written(model: Model, predicted: Any) -> Any:
    if model.classes is not None:
        return label_column(model.encoding, model.classes, predicted)
    return predicted if model.is_regression else 2 * predicted - 1


def _by_class(prefix: str, model: Model, values: Any) -> dict[str, Any]:
    return {f"{prefix}_{label}": column for label, column in zip(model.labels, values.T.copy(), strict=True)}
