"""Hashes of rows by their values alone: the same for dense and sparse, float32 and float64, on every machine."""

import hashlib

import numpy as np

from fastsvm.arrays import Array, Matrix, read_only
from fastsvm.runtime.compiling import inner, jit
from fastsvm.runtime.threads import Threads

BLOCK_VALUES = 1 << 21  # that one thread hashes at a time


def row_keys(matrix: Matrix, threads: Threads | None = None) -> Array:
    keys = np.empty(matrix.shape[0], np.uint64)
    if not isinstance(matrix, np.ndarray):
        _sparse_keys(matrix.indptr.astype(np.int64), matrix.indices.astype(np.int64), matrix.data.copy(), keys)
        return keys
    values = read_only(matrix)
    if threads is None or values.size <= BLOCK_VALUES:
        _dense_keys(values, keys)
        return keys
    step = max(1, BLOCK_VALUES // values.shape[1])
    blocks = [slice(start, start + step) for start in range(0, keys.size, step)]
    threads.map(lambda rows, _: _dense_keys(values[rows], keys[rows]), blocks)
    return keys


def fingerprint(keys: Array, target: Array | None, weights: Array) -> str:
    """Of the scaled rows of positive weight, in order, with their targets as the solver saw them, and weights."""
    columns = (keys, weights) if target is None else (keys, weights, target.astype(np.float64) + 0.0)
    digest = hashlib.sha256()
    kept = slice(None) if weights.all() else weights > 0
    for column in columns:
        digest.update(np.ascontiguousarray(column[kept], column.dtype.newbyteorder("<")).data)
    return digest.hexdigest()[:32]


@inner
def _mix(value: float, column: int) -> np.uint64:
    """Zero for a zero, so that a sparse row can leave it out."""
    bits = np.float64(value + 0.0).view(np.uint64)  # adding 0 turns -0 into 0
    bits = (bits ^ (bits >> np.uint64(31))) * (np.uint64(2 * column + 1) * np.uint64(0x9E3779B97F4A7C15))
    return (bits ^ (bits >> np.uint64(29))) * np.uint64(0xBF58476D1CE4E5B9)


@jit
def _dense_keys(values: Array, keys: Array) -> None:
    for row in range(values.shape[0]):
        key = np.uint64(0)
        for column in range(values.shape[1]):
            key += _mix(np.float64(values[row, column]), column)
        keys[row] = key


@jit
def _sparse_keys(starts: Array, columns: Array, values: Array, keys: Array) -> None:
    for row in range(keys.size):
        key = np.uint64(0)
        for entry in range(starts[row], starts[row + 1]):
            key += _mix(values[entry], columns[entry])
        keys[row] = key
