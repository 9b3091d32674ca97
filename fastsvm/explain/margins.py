"""A file's rows as a model's machines see them: scores, margins and roles."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np

from fastsvm.arrays import Array, Matrix, dense
from fastsvm.errors import DataError
from fastsvm.explain.machines import own_machines, tube
from fastsvm.model.model import Model
from fastsvm.preprocess.fingerprint import row_keys
from fastsvm.tables.batches import Batch, read_batches, target_codes, target_values
from fastsvm.tables.counts import Counts
from fastsvm.tables.options import ReadOptions

ROLES = {
    "classify": ("outside", "on", "inside", "misclassified"),
    "regress": ("inside", "on", "outside"),
    "outliers": ("inlier", "on", "outlier"),
}


@dataclass(frozen=True, eq=False)
class Rows:
    """Those that take part: with a target that the model knows, and a weight above 0."""

    numbers: Array  # in the file, from 0
    target: Array  # class codes, values in the user's units, or zeros
    weights: Array  # the rows' own times their class's
    keys: Array  # hashes of the scaled features
    scores: Array  # only from the machines of the row's own class, so that memory does not grow with the pairs
    points: Array  # the unscaled features where they can be drawn; otherwise without columns

    def take(self, index: Any) -> "Rows":
        return Rows(**{name: column[index] for name, column in vars(self).items()})


def can_draw(model: Model) -> bool:
    """Whether the features, with a regression's target where there is only one, span a plane."""
    widths = (1, 2) if model.settings.task == "regress" else (2,)
    return model.encoding.width in widths and model.encoding.is_numeric and model.kernel.name != "precomputed"


def read_rows(model: Model, path: str, options: ReadOptions, counts: Counts, threads: int | None) -> tuple[Rows, int]:
    """The rows that take part, and how many do not."""
    parts, total = [], 0
    for batch in _batches(model, path, options, counts):
        parts.append(_score(model, batch, total, threads))
        total += batch.matrix.shape[0]
    rows = Rows(**{name: np.concatenate([getattr(part, name) for part in parts]) for name in vars(parts[0])})
    if not rows.numbers.size:
        raise DataError(
            "The file has no row to explain: each needs a target that the model knows, and a weight above 0 if it "
            "has one. Is this the right file?"
        )
    return rows, total - rows.numbers.size


def _batches(model: Model, path: str, options: ReadOptions, counts: Counts) -> Iterator[Batch]:
    encoding, has_target = model.encoding, model.settings.task != "outliers"
    if not has_target and encoding.weight_name is not None:
        # Weights are read only beside a target, so here their column stands in for it.
        weighted = replace(encoding, target_name=encoding.weight_name)
        batches = read_batches(path, options, weighted, counts, with_target=True, most_rows=model.batch_rows)
        try:
            return chain([next(batches)], batches)
        except DataError:  # new rows need no weights; any other fault comes again below
            if path == "-":
                raise
    return read_batches(path, options, encoding, counts, with_target=has_target, most_rows=model.batch_rows)


def _score(model: Model, batch: Batch, first: int, threads: int | None) -> Rows:
    matrix, count = batch.matrix, batch.matrix.shape[0]
    codes = target = np.zeros(count, np.int64)
    weights = np.ones(count) if batch.weights is None else batch.weights
    if batch.target is not None and model.classes is not None and model.class_weights is not None:
        target = target_codes(batch.target, model.classes)
        codes = target.clip(0)
        weights = np.where(target < 0, 0.0, weights * model.class_weights[codes])
    elif batch.target is not None and model.settings.task == "regress":
        target = target_values(batch.target)
        weights = np.where(np.isnan(target), 0.0, weights)
    scores = np.take_along_axis(model.pair_scores(matrix, threads), own_machines(model.machines)[codes], axis=1)
    points = dense(matrix[:, : model.encoding.width]) if can_draw(model) else np.empty((count, 0))
    return Rows(first + np.arange(count), target, weights, _keys(model, matrix), scores, points).take(weights > 0)


def without_padding(model: Model, rows: Rows) -> Iterator[Rows]:
    """Less what training may have left out but prediction reads: a last line of totals, or outliers' empty rows."""
    yield rows.take(slice(-1))
    if model.settings.task == "outliers" and model.encoding.columns is not None:
        cells = [
            [category == "" for category in column.categories]
            if column.categories
            else column.fills or [0] * column.width
            for column in model.encoding.columns
        ]
        is_filled = rows.keys != _keys(model, np.concatenate(cells, dtype=np.float64)[None])[0]
        yield rows.take(is_filled)
        yield rows.take(is_filled).take(slice(-1))


def _keys(model: Model, matrix: Matrix) -> Array:
    return row_keys(matrix if model.scaling is None else model.scaling.apply(matrix))


def signed_margins(scores: Array, codes: Array) -> Array:
    """y f(x) from the scores in a class's own machines. The class is the positive one against those before it."""
    return np.where(np.arange(scores.shape[1]) < codes[:, None], scores, -scores) + 0.0


def margin_table(model: Model, rows: Rows, norms: Array, vectors: Array | None) -> dict[str, Array]:
    """Columns with an entry per row. Among many classes, a row is shown against its closest rival.

    `vectors` are the positions of the model's vectors among the rows, if these are the training rows.
    """
    task, lines = model.settings.task, np.zeros(rows.numbers.size, np.intp)
    if task == "classify":
        lines = signed_margins(rows.scores, rows.target).argmin(axis=1)
        columns, roles = _against_rivals(model, rows, norms, lines)
    else:
        columns, roles = _against_tube(model, rows) if task == "regress" else _against_boundary(model, rows, norms)
    if roles is not None:
        columns["role"] = np.array(ROLES[task], object)[roles]
    if vectors is not None:
        columns["alpha"] = np.zeros(lines.size)
        columns["alpha"][vectors] = np.abs(model.machines.coefficients[lines[vectors], np.arange(vectors.size)])
    return {"row": rows.numbers} | columns


def _against_rivals(model: Model, rows: Rows, norms: Array, lines: Array) -> tuple[dict[str, Array], Array | None]:
    labels, is_positive, tol = np.array(model.labels, object), lines < rows.target, model.settings.tol
    scores = rows.scores[np.arange(lines.size), lines]
    margins = np.where(is_positive, scores, -scores) + 0.0
    columns = {"label": labels[rows.target]} | ({"rival": labels[lines + ~is_positive]} if labels.size > 2 else {})
    columns |= {"score": scores} | _both_margins(margins, norms[own_machines(model.machines)[rows.target, lines]])
    return columns, np.select([(scores >= 0) != is_positive, margins < 1 - tol, margins <= 1 + tol], [3, 2, 1])


def _against_boundary(model: Model, rows: Rows, norms: Array) -> tuple[dict[str, Array], Array | None]:
    scores = rows.scores[:, 0]
    roles = np.select([scores < 0, scores <= model.settings.tol], [2, 1])
    return {"score": scores} | _both_margins(scores, norms), roles


def _against_tube(model: Model, rows: Rows) -> tuple[dict[str, Array], Array | None]:
    predictions, tol = model.decisions_from(rows.scores), model.settings.tol * model.target_scaling[1]
    residuals = rows.target - predictions
    room = tube(model) - np.abs(residuals)
    roles = None if np.isnan(tube(model)) else np.select([room < -tol, room <= tol], [2, 1])
    return {"target": rows.target, "prediction": predictions, "residual": residuals}, roles


def _both_margins(functional: Array, norms: Array) -> dict[str, Array]:
    return {"functional_margin": functional, "geometric_margin": functional / np.where(norms > 0, norms, np.nan)}
