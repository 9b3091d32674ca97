"""The steps of tf-idf, which text columns and `--scale tfidf` share. Dense and sparse rows get the same bits."""

import numpy as np

from fastsvm.arrays import Array, Matrix


def damp_counts(counts: Array) -> Array:
    """1 + ln(count), in place: a word's tenth use says less than its first. Values up to 1 stay as they are."""
    is_repeated = counts > 1
    counts[is_repeated] = 1 + np.log(counts[is_repeated])
    return counts


def inverse_frequencies(frequencies: Array, rows: float) -> Array:
    """The idf of words that occur in so many of the rows, counted as if one more row held every word."""
    return 1 + np.log((1 + rows) / (1 + frequencies))


def to_unit_length(matrix: Matrix) -> Matrix:
    """Each row over its Euclidean length, in place. A row of zeros stays. With `hypot`, no square overflows."""
    if isinstance(matrix, np.ndarray):
        lengths = np.hypot.reduce(matrix, axis=1, initial=0.0)
        matrix /= np.where(lengths > 0, lengths, 1.0)[:, None]
        return matrix
    sizes = np.diff(matrix.indptr)
    lengths = np.abs(np.hypot.reduceat(matrix.data, matrix.indptr[:-1][sizes > 0]))
    matrix.data /= np.where(lengths > 0, lengths, 1.0).repeat(sizes[sizes > 0])
    return matrix
