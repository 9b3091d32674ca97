"""A file's rows as a model's machines see them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np

from fastsvm.arrays import Array, dense
from fastsvm.errors import DataError
from fastsvm.explain.machines import BATCH_ROWS
from fastsvm.model.model import Model
from fastsvm.preprocess.fingerprint import row_keys
from fastsvm.runtime.threads import Threads
from fastsvm.tables.batches import Batch, read_batches, target_codes, target_values
from fastsvm.tables.counts import Counts
from fastsvm.tables.options import ReadOptions


@dataclass(frozen=True, eq=False)
class Rows:
    """Those that take part: with a target that the model knows, and a weight above 0."""

    numbers: Array  # in the file, from 0
    target: Array  # class codes, values in the user's units, or zeros
    codes: Array  # class codes, or zeros
    weights: Array  # the rows' own times their class's
    keys: Array  # hashes of the scaled features
    scores: Array  # only from the machines of the row's own class, so that memory does not grow with the pairs
    points: Array  # the unscaled features where they can be drawn; otherwise without columns

    def take(self, index: Any) -> "Rows":
        return Rows(**{name: column[index] for name, column in vars(self).items()})


def can_draw(model: Model) -> bool:
    """Whether the features, with a regression's target where there is only one, span a plane."""
    widths = (1, 2) if model.is_regression else (2,)
    if model.scaling is not None and model.scaling.row_method:  # the vectors have lost their places
        return False
    return model.encoding.width in widths and model.encoding.is_numeric and not model.kernel.is_precomputed


def read_rows(model: Model, path: str, options: ReadOptions, counts: Counts, threads: Threads) -> tuple[Rows, int]:
    """The rows that take part, and how many do not."""
    parts = []
    total = 0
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
    encoding = model.encoding
    has_target = model.has_target
    if not has_target and encoding.weight_name is not None:
        # Weights are read only beside a target, so here their column stands in for it.
        weighted = replace(encoding, target_name=encoding.weight_name)
        batches = read_batches(path, options, weighted, counts, with_target=True, most_rows=BATCH_ROWS)
        try:
            return chain([next(batches)], batches)
        except DataError:  # new rows need no weights; any other fault comes again below
            if path == "-":
                raise
    return read_batches(path, options, encoding, counts, (), has_target, BATCH_ROWS, model.classes, skip_totals=True)


def _score(model: Model, batch: Batch, first: int, threads: Threads) -> Rows:
    matrix = batch.matrix
    count = batch.matrix.shape[0]
    codes = target = np.zeros(count, np.int64)
    weights = np.ones(count) if batch.weights is None else batch.weights
    if batch.target is not None and model.classes is not None and model.class_weights is not None:
        target = target_codes(batch.target, model.classes)
        codes = target.clip(0)
        weights = np.where(target < 0, 0.0, weights * model.class_weights[codes])
    elif batch.target is not None and model.is_regression:
        target = target_values(batch.target)
        weights = np.where(np.isnan(target), 0.0, weights)
    scaled = model.scaled(matrix)
    scores = model.own_scores(scaled, codes, threads)
    points = dense(matrix[:, : model.encoding.width]) if can_draw(model) else np.empty((count, 0))
    return Rows(first + np.arange(count), target, codes, weights, row_keys(scaled), scores, points).take(weights > 0)


def without_padding(model: Model, rows: Rows) -> Iterator[Rows]:
    """Less what training may have left out but prediction reads: the empty rows of a table without a target."""
    if not model.has_target and model.encoding.columns is not None:
        cells = [
            [category == "" for category in column.categories]
            if column.categories
            else column.fills or [0] * column.width
            for column in model.encoding.columns
        ]
        is_filled = rows.keys != row_keys(model.scaled(np.concatenate(cells, dtype=np.float64)[None]))[0]
        yield rows.take(is_filled)
