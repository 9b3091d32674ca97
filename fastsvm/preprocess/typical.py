"""A typical training row, which a prediction's reasons are measured against."""

from collections.abc import Sequence

import numpy as np

from fastsvm.arrays import Array, Matrix, dense
from fastsvm.preprocess.columns import rows_at_hand
from fastsvm.preprocess.encoding import Column, Encoding
from fastsvm.preprocess.scaling import WIDE

SAMPLE = 1024  # evenly spaced rows


def typical_row(matrix: Matrix, encoding: Encoding) -> Array | None:
    """The median of each number and the commonest of each column's categories, over a sample, in the matrix's units.

    None stands for a row of zeros, which is typical of wide sparse data such as word counts. A typical text is empty.
    """
    if encoding.sparse and encoding.columns is None and encoding.width > WIDE:
        return None
    rows = rows_at_hand(matrix)
    if not encoding.has_text:
        return _typical(_sample(rows, encoding.width), encoding.columns or ())
    row = np.zeros(encoding.width)
    features = encoding.features_of(lambda column: not column.is_text)
    if features.size:
        others = [column for column in encoding.columns or () if not column.is_text]
        row[features] = _typical(_sample(rows, features.size)[:, features], others)
    return row


def _sample(rows: Matrix, width: int) -> Matrix:
    return rows[:: max(1, rows.shape[0] // min(SAMPLE, max(16, (1 << 18) // width)))]


def _typical(rows: Matrix, columns: Sequence[Column]) -> Array:
    sample = dense(rows)
    row = np.partition(sample, len(sample) // 2, axis=0)[len(sample) // 2].astype(np.float64)
    start = 0
    for column in columns:
        own = slice(start, start + column.width)
        if column.categories is not None:
            is_set = sample[:, own] > sample[:, own].min(axis=0)
            row[own] = sample[is_set[:, is_set.sum(axis=0).argmax()].argmax(), own]
        start = own.stop
    return row
