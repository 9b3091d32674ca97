"""The columns that `predict` and --cv-output write."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from fastsvm.arrays import Array
from fastsvm.errors import DataError
from fastsvm.model.answers import Answers
from fastsvm.model.intervals import half_width
from fastsvm.model.model import Model
from fastsvm.preprocess.encoding import Encoding
from fastsvm.tables import arrow
from fastsvm.tables.batches import Batch
from fastsvm.tables.io.output import label_column, write_predictions
from fastsvm.wording import quoted

if TYPE_CHECKING:
    from fastsvm.search.out_of_fold import OutOfFold
    from fastsvm.tables.dataset import Dataset


@dataclass(frozen=True)
class Query:
    """A model, and what is wanted of it beside the predictions. What it cannot give is refused at once."""

    model: Model
    keep: tuple[str, ...] = ()
    scores: bool = False
    proba: bool = False
    interval: float | None = None
    reasons: int | str | None = None
    device: str = "cpu"

    def __post_init__(self) -> None:
        if self.interval is not None:
            half_width(self.model.errors, self.interval)
        if self.reasons is not None:
            from fastsvm.explain.reasons import check_reasons

            check_reasons(self.model, self.reasons)

    @property
    def width(self) -> int:
        """About how many columns there are."""
        reasons = self.model.encoding.width if self.reasons == "all" else 2 * int(self.reasons or 0)
        return 3 + len(self.keep) + (self.scores + self.proba) * self.model.machines.class_count + reasons

    def columns(self, batch: Batch, threads: int | None) -> dict[str, Any]:
        """The kept columns, `prediction`, and the others that were asked for."""
        model = self.model
        answers = model.answers(batch.matrix, self.scores, self.proba, threads, self.device)
        columns = _answer_columns(answers, model.encoding, model.classes)
        if not model.has_target:
            columns["prediction"] = 2 * answers.predicted - 1
        if self.interval is not None:
            half = half_width(model.errors, self.interval)
            columns |= {"lower": answers.predicted - half, "upper": answers.predicted + half}
        if self.reasons is not None:
            from fastsvm.explain.reasons import reason_columns

            columns |= reason_columns(model, batch.matrix, self.reasons, threads)
        for name in batch.kept.keys() & columns.keys():
            raise DataError(f"--keep {quoted(name)} has the name of an output column. Rename it in the input.")
        return batch.kept | columns


def write_out_of_fold(path: str, dataset: "Dataset", out_of_fold: "OutOfFold") -> None:
    """One line for each row of the input. It is empty, but for `row`, where no fold scored that row."""
    rows = out_of_fold.pooled()
    encoding = dataset.template
    columns = {
        "fold": np.arange(len(out_of_fold.rows)).repeat([held_out.size for held_out in out_of_fold.rows]),
        "actual": rows.actual if dataset.classes is None else label_column(encoding, dataset.classes, rows.actual),
        **_answer_columns(rows.answers, encoding, dataset.classes),
    }
    if dataset.classes is None:
        del columns["score"]  # which is the prediction
    places = np.full(dataset.row_count, -1)
    places[dataset.rows[np.concatenate(out_of_fold.rows)]] = np.arange(rows.actual.size)
    index = pa.array(places, mask=places < 0)
    arrays = {name: arrow.from_numpy(part) if isinstance(part, np.ndarray) else part for name, part in columns.items()}
    with write_predictions(path) as writer:
        writer.write({"row": np.arange(places.size)} | {name: array.take(index) for name, array in arrays.items()})


def _answer_columns(answers: Answers, encoding: Encoding, classes: Array | None) -> dict[str, Any]:
    predicted = answers.predicted
    columns: dict[str, Any] = {
        "prediction": predicted if classes is None else label_column(encoding, classes, predicted)
    }
    labels = [] if classes is None else encoding.spellings or classes.tolist()
    for name, values in (("score", answers.scores), ("proba", answers.probabilities)):
        if values is not None and values.ndim == 1:
            columns[name] = values
        elif values is not None:
            columns |= {f"{name}_{label}": column for label, column in zip(labels, values.T.copy(), strict=True)}
    return columns
