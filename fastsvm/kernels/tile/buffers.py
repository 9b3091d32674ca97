"""What one call of the tile writes to: its output, and each thread's work space."""

from typing import NamedTuple

import numpy as np

from fastsvm.arrays import LINE, Array
from fastsvm.kernels.tile.dense import STRETCH
from fastsvm.kernels.tile.layout import Panels
from fastsvm.kernels.tile.sparse import SparsePanels
from fastsvm.kernels.tile.vectors import ROUNDOFF, VECTOR_BYTES

# What the tile does with its values. These are numbers, not types, so that it is compiled once for all of them.
STORE = 0
SUM_BY_ROW = 1
SUM_BY_LANE = 2
SUM_BOTH_WAYS = SUM_BY_ROW | SUM_BY_LANE
STORE_BOTH_WAYS = 4


class Output(NamedTuple):
    """Where the tile puts K(row i, lane j). `mode` says which fields are in use; the others are never read.

    Each sum comes with its magnitude: the same sum with |weight| for weight.
    """

    mode: int

    # STORE: block[slots[i], j] = K
    # STORE_BOTH_WAYS, where row i is also lane i: only the upper triangle is computed, and block[j, i] = K as well.
    block: Array
    slots: Array

    # SUM_BY_ROW: row_sums[i] = the sum over j of lane_weights[j] K, and roundoff times its magnitude
    lane_weights: Array
    row_sums: Array

    # SUM_BY_LANE: lane_sums[i // group_size, :, j] += row_weights[i] K, and its magnitude.
    # Each group of rows has sums of its own, so that it does not matter which thread takes it.
    row_weights: Array
    lane_sums: Array
    group_size: int


# The fields of each mode, for when they are not in use, by precision.
_Fields = dict[type, tuple[object, ...]]
_NO_BLOCK: _Fields = {dtype: (np.empty((0, 0), dtype), np.empty(0, np.int64)) for dtype in ROUNDOFF}
_NO_ROW_SUMS: _Fields = {dtype: (np.empty(0, dtype), np.empty((0, 2))) for dtype in ROUNDOFF}
_NO_LANE_SUMS: _Fields = {dtype: (np.empty(0, dtype), np.empty((0, 2, 0), dtype), 0) for dtype in ROUNDOFF}


def storing(block: Array, slots: Array) -> Output:
    dtype = block.dtype.type
    return Output._make((STORE, block, slots, *_NO_ROW_SUMS[dtype], *_NO_LANE_SUMS[dtype]))


def storing_both_ways(square: Array) -> Output:
    return storing(square, np.arange(len(square)))._replace(mode=STORE_BOTH_WAYS)


def summing_by_row(lane_weights: Array, row_sums: Array) -> Output:
    dtype = lane_weights.dtype.type
    return Output._make((SUM_BY_ROW, *_NO_BLOCK[dtype], lane_weights, row_sums, *_NO_LANE_SUMS[dtype]))


def summing_by_lane(row_weights: Array, lane_sums: Array, group_size: int) -> Output:
    dtype = row_weights.dtype.type
    return Output._make((SUM_BY_LANE, *_NO_BLOCK[dtype], *_NO_ROW_SUMS[dtype], row_weights, lane_sums, group_size))


def summing_both_ways(by_lane: Output, lane_weights: Array, row_sums: Array) -> Output:
    return by_lane._replace(mode=SUM_BOTH_WAYS, lane_weights=lane_weights, row_sums=row_sums)


class Workspace(NamedTuple):
    """Room for each thread to work on `chunk` rows at a time. Both arrays have a row for each thread.

    `floats` holds, in this order, the chunk's metrics, its partial sums, each row's own term and the staged rows.
    `offsets` is for sparse rows: see sparse.stage.
    """

    chunk: int
    floats: Array
    offsets: Array


def workspace(panels: Panels, chunk: int, members: int) -> Workspace:
    """For `members` threads. The spare cache lines allow for alignment, and keep the threads apart."""
    dtype = panels.values.dtype
    metrics_and_sums = 3 * VECTOR_BYTES // dtype.itemsize
    floats_per_row = metrics_and_sums + 1 + (panels.depth + STRETCH)  # a staged row is padded, by less than this
    if type(panels) is SparsePanels and panels.tail_keys.size:
        floats_per_row += panels.norms.size
    floats = np.empty((members, chunk * floats_per_row + 3 * LINE), dtype)
    offsets = np.empty((members, chunk * (panels.depth + 2) + 2 * LINE), np.uint32)
    return Workspace(chunk, floats, offsets)
