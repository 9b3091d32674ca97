"""From the values of columns to a matrix: medians, categories and words are learnt, and then applied."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import TypeAlias

import numpy as np

from fastsvm.arrays import Array, Matrix, csr
from fastsvm.preprocess.encoding import Column
from fastsvm.tables.columns.cells import Cells, Coded
from fastsvm.tables.columns.notation import is_number, rough_value
from fastsvm.tables.columns.words import Bags, learn_words, read_bags, weigh_words
from fastsvm.tables.counts import Counts

Values: TypeAlias = Array | Coded | Bags

_LONG_COLUMN = 20_000
_BLOCK_ROWS = 2048  # written column by column, so the cache lines of one block must last until the next column


def take(values: Values, rows: Array | slice | None) -> Values:
    if rows is None:
        return values
    if isinstance(values, Bags):
        return values.take(rows)
    return Coded(values.codes[rows], values.keys) if isinstance(values, Coded) else values[rows]


def learn_column(name: str, values: Values, weights: Array | None) -> Column:
    if isinstance(values, Bags):
        return learn_words(name, values, weights)
    if isinstance(values, Coded):
        used = np.flatnonzero(np.bincount(values.codes, weights if weights is not None and weights.any() else None))
        return Column(name, categories=tuple(values.keys[code] for code in used))
    if values.ndim == 1:
        return Column(name, fills=(_median(values, weights),))
    return Column(name, values.shape[1], tuple(_median(numbers, weights) for numbers in values.T))


def read_column(cells: Cells, column: Column) -> Values:
    """The cells, read as training read the same column."""
    if column.is_text:
        return read_bags(cells)
    if column.categories is not None:
        coded = cells.categories()
        return _respelt(coded, column.categories) if cells.is_typed_number else coded
    values = cells.numbers() if column.size is None else cells.lists(column.size)
    if column.fills is None:
        cells.refuse(np.isnan(values), "is a missing number, and this model has no value to put there. Fill it in.")
    return values


def _respelt(coded: Coded, categories: Sequence[str]) -> Coded:
    """A typed number has lost its spelling, as when pandas reads 01234 as 1234. It is the category of its value."""
    spellings = defaultdict(list)
    for category in categories:
        if is_number(category, ".") and abs(rough_value(category)) < 2**53:
            spellings[rough_value(category)].append(category)
    keys = []
    for key in coded.keys:
        alike = spellings.get(rough_value(key), [])
        keys.append(alike[0] if len(alike) == 1 else key)
    return Coded(coded.codes, keys)


def build_matrix(columns: Sequence[Column], values: Sequence[Values], sparse: bool, counts: Counts | None) -> Matrix:
    counts = Counts() if counts is None else counts
    parts = [_encoded(column, cells, counts) for column, cells in zip(columns, values, strict=True)]
    if len(columns) == 1 and columns[0].is_text:
        return parts[0]
    starts = np.cumsum([0, *(column.width for column in columns)]).tolist()
    return _sparse_matrix(parts, starts) if sparse else _dense_matrix(parts, starts)


def _encoded(column: Column, values: Values, counts: Counts) -> Matrix:
    if isinstance(values, Coded):
        return _slots(column, values, counts)
    if not isinstance(values, Bags):
        return _filled(column, values, counts)
    weights = weigh_words(column, values)
    if wordless := np.count_nonzero(np.diff(weights.indptr) == 0):
        counts.wordless[column.name] += int(wordless)
    return weights


def _median(numbers: Array, weights: Array | None) -> float:
    """Of the numbers that are not NaN, or 0 if there is none."""
    if weights is None:
        count = numbers.size - np.count_nonzero(np.isnan(numbers))
        if count == 0:
            return 0.0
        # NaN goes last. A partition is the quicker only on a long column without many ties.
        has_few_ties = count > _LONG_COLUMN and len(set(numbers[:64].tolist())) > 48
        ordered = np.partition(numbers, count // 2) if has_few_ties else np.sort(numbers)
        middle = [ordered[: (count + 1) // 2].max(), ordered[count // 2]]
    else:
        rows = np.flatnonzero((weights > 0) & ~np.isnan(numbers))
        if len(rows) == 0:
            return 0.0
        rows = rows[np.argsort(numbers[rows])]
        below = np.cumsum(weights[rows] / weights.max())
        middle = numbers[rows[np.searchsorted(below, below[-1] / 2 * np.array([1 - 1e-12, 1 + 1e-12]))]]
    return float(middle[0]) / 2 + float(middle[1]) / 2


def _filled(column: Column, values: Array, counts: Counts) -> Array:
    """Numbers, with a column for each feature."""
    values = values.reshape(len(values), column.width)
    gaps = np.isnan(values)
    if not np.count_nonzero(gaps):
        return values
    counts.filled[column.name] += int(gaps.sum())
    return np.where(gaps, np.array(column.fills), values)


def _slots(column: Column, values: Coded, counts: Counts) -> Array:
    """A vector: each row's place among the categories of training, or -1."""
    known = {category: slot for slot, category in enumerate(column.categories or ())}
    slots = np.array([known.get(key, -1) for key in values.keys], np.int32)[values.codes]
    if "" in known and (blank := np.count_nonzero(slots == known[""])):
        counts.blank[column.name] += int(blank)
    if len(unseen := np.flatnonzero(slots < 0)):
        counts.unseen[column.name] += len(unseen)
        counts.first_unseen = counts.first_unseen or (column.name, values.keys[values.codes[unseen[0]]])
    return slots


def _dense_matrix(parts: list[Array], starts: list[int]) -> Array:
    matrix = np.zeros((len(parts[0]), starts[-1]))
    for first in range(0, len(matrix), _BLOCK_ROWS):
        rows = slice(first, first + _BLOCK_ROWS)
        block = matrix[rows]
        for part, start in zip(parts, starts, strict=False):
            if part.ndim == 2:
                block[:, start : start + part.shape[1]] = part[rows]
            else:
                block[np.arange(len(block)), start + part[rows].clip(0)] = part[rows] >= 0
    return matrix


def _sparse_matrix(parts: list[Matrix], starts: list[int]) -> Matrix:
    def entries() -> Iterator[tuple[Array, Array, Array]]:
        for part, start in zip(parts, starts, strict=False):
            if not isinstance(part, np.ndarray):
                yield part.data, np.arange(part.shape[0]).repeat(np.diff(part.indptr)), start + part.indices
            elif part.ndim == 2:
                rows, slots = np.nonzero(part)
                yield part[rows, slots], rows, start + slots
            else:
                rows = np.flatnonzero(part >= 0)
                yield np.ones(len(rows)), rows, start + part[rows]

    values, rows, slots = map(np.concatenate, zip(*entries(), strict=True))
    return csr((values, (rows, slots)), (parts[0].shape[0], starts[-1]))
