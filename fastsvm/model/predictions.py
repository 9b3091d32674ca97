"""The columns that `predict` writes."""

from typing import Any

from fastsvm.errors import DataError
from fastsvm.model.model import Model
from fastsvm.runtime.resources import usable_cores
from fastsvm.runtime.threads import Threads
from fastsvm.tables.batches import Batch
from fastsvm.tables.io.output import label_column
from fastsvm.wording import quoted


def prediction_columns(model: Model, batch: Batch, scores: bool, proba: bool, threads: int | None) -> dict[str, Any]:
    """The kept columns, `prediction`, and on request scores and probabilities."""
    pairs = model.pair_scores(batch.matrix, threads) if scores or proba or model.settings.task == "regress" else None
    chances = model.probabilities_from(pairs, Threads(usable_cores(threads))) if pairs is not None and proba else None
    columns: dict[str, Any] = {}
    if pairs is not None and model.settings.task == "regress":
        columns["prediction"] = model.decisions_from(pairs)
    else:
        codes = model.predict_codes(batch.matrix, threads) if pairs is None else model.codes_from(pairs, chances)
        classes = model.classes
        columns["prediction"] = 2 * codes - 1 if classes is None else label_column(model.encoding, classes, codes)
    if pairs is not None and scores:
        values = model.decisions_from(pairs)
        columns |= {"score": values} if values.ndim == 1 else _by_class("score", model, values)
    if chances is not None:
        columns |= _by_class("proba", model, chances)
    for name in batch.kept.keys() & columns.keys():
        raise DataError(f"--keep {quoted(name)} has the name of an output column. Rename it in the input.")
    return batch.kept | columns


def _by_class(prefix: str, model: Model, values: Any) -> dict[str, Any]:
    return {f"{prefix}_{label}": column for label, column in zip(model.labels, values.T.copy(), strict=True)}
