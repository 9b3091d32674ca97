"""A seeded sample of a file's rows, drawn in one pass, in memory that does not grow with a long file."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from fastsvm.arrays import Array, Matrix, csr
from fastsvm.errors import DataError
from fastsvm.explain.training_rows import TrainingRowsCheck
from fastsvm.model.model import Model
from fastsvm.tables.batches import Batch, target_codes, target_values

RESERVED_SHARE = 0.2  # of the sample's size, shared among the classes: each has at least that many rows, or all its own


class Sample(NamedTuple):
    """Rows with a target that the model knows and a weight above 0, in the file's order."""

    matrix: Matrix  # unscaled
    actual: Array  # class codes, values, or zeros
    weights: Array  # the rows' own, times how many rows of its class each one stands for
    evenly_drawn: Array  # the rows of the plain random sample. The others were added for a rare class
    usable_rows: int  # in the file
    unusable_rows: int
    warnings: list[str]  # that the file is the training data


class _Part(NamedTuple):
    matrix: Matrix
    actual: Array
    weights: Array
    lots: Array  # a random number for each row; the rows with the lowest are drawn

    def take(self, rows: Array) -> "_Part":
        return _Part(*(column[rows] for column in self))


def draw_sample(model: Model, batches: Iterable[Batch], size: int, rng: np.random.Generator) -> Sample:
    class_count = max(1, len(model.labels))
    reserved = max(1, int(RESERVED_SHARE * size / class_count))

    def codes(part: _Part) -> Array:
        return np.zeros(part.actual.size, np.intp) if model.classes is None else part.actual

    def drawn(parts: list[_Part]) -> _Part:
        part = _joined(parts)
        is_drawn = _ranks(part.lots) < size
        is_drawn |= _ranks(part.lots, codes(part)) < reserved
        return part.take(np.flatnonzero(is_drawn))

    parts: list[_Part] = []
    class_sizes = np.zeros(class_count, np.int64)
    total = 0
    held = 0
    check = TrainingRowsCheck(model)
    for batch in batches:
        part = _usable(model, batch, rng)
        check.add(part.matrix, part.actual, part.weights)
        parts.append(part)
        class_sizes += np.bincount(codes(part), minlength=class_count)
        total += batch.matrix.shape[0]
        held += part.lots.size
        if held > 3 * size:
            parts = [drawn(parts)]
            held = parts[0].lots.size
    usable = int(class_sizes.sum())
    if not usable:
        raise DataError(
            "The file has no row to measure: each needs a target that the model knows, and a weight above 0 if it "
            "has one. Is this the right file?"
        )
    part = drawn(parts)
    own = codes(part)
    weights = part.weights * (class_sizes[own] / np.bincount(own)[own])
    evenly_drawn = np.flatnonzero(_ranks(part.lots) < size)
    warnings = check.warnings() if model.has_target else []
    return Sample(part.matrix, part.actual, weights, evenly_drawn, usable, total - usable, warnings)


def _usable(model: Model, batch: Batch, rng: np.random.Generator) -> _Part:
    count = batch.matrix.shape[0]
    weights = np.ones(count) if batch.weights is None else batch.weights
    if batch.target is None:
        actual = np.zeros(count, np.intp)
        has_target = np.ones(count, bool)
    elif model.classes is None:
        actual = target_values(batch.target)
        has_target = ~np.isnan(actual)
    else:
        actual = target_codes(batch.target, model.classes)
        has_target = actual >= 0
    lots = rng.random((count,))
    return _Part(batch.matrix, actual, weights, lots).take(np.flatnonzero(has_target & (weights > 0)))


def _ranks(lots: Array, groups: Array | None = None) -> Array:
    """How many rows, of all or of its group, have a lower lot than each one."""
    groups = np.zeros(lots.size, np.intp) if groups is None else groups
    order = np.lexsort((lots, groups))
    ranks = np.empty(lots.size, np.intp)
    ranks[order] = np.arange(lots.size) - groups[order].searchsorted(groups[order])
    return ranks


def _joined(parts: list[_Part]) -> _Part:
    matrices, *others = zip(*parts, strict=True)
    return _Part(_stacked(matrices), *map(np.concatenate, others))


def _stacked(matrices: Sequence[Matrix]) -> Matrix:
    """One under the other. Sparse batches can differ in width, where they have features that training had not."""
    if all(isinstance(matrix, np.ndarray) for matrix in matrices):
        return np.concatenate(matrices)
    from scipy.sparse import vstack

    width = max(matrix.shape[1] for matrix in matrices)
    widened = [csr((part.data, part.indices, part.indptr), (part.shape[0], width)) for part in map(csr, matrices)]
    return vstack(widened, format="csr")
