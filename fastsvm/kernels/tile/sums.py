"""Weighted sums among a space's own rows. The kernel is symmetric, so either side may be the one that is packed."""

import math
import threading
from typing import Any

import numpy as np

from fastsvm.arrays import Array, positions_in
from fastsvm.kernels import costs
from fastsvm.kernels.tile.layout import Panels, Rows, SparseLayout
from fastsvm.kernels.tile.space import Space
from fastsvm.kernels.tile.vectors import padded
from fastsvm.runtime.threads import Threads

MAX_PACKED_BYTES = 32 << 20  # that packed targets may take beyond their own values


class PackedTargets(threading.local):
    """The targets that this thread packed last. A solver passes the same array round after round, until it shrinks."""

    def __init__(self) -> None:
        self.rows: Rows | None = None
        self.targets: Array | None = None
        self.dtype: type | None = None
        self.slabs: list[tuple[int, Panels]] = []

    def of(self, space: Space, targets: Array, dtype: type, threads: Threads) -> list[tuple[int, Panels]]:
        """The targets in slabs, each as its number of lanes in use and its panels."""
        if self.rows is not space.rows or self.targets is not targets or self.dtype is not dtype:
            parts = np.array_split(targets, math.ceil(targets.size / costs.TARGET_SLAB))
            self.slabs = [(part.size, space.pack(part, dtype, threads)) for part in parts]
            self.rows = space.rows
            self.targets = targets
            self.dtype = dtype
        return self.slabs

    def __reduce__(self) -> tuple[Any, ...]:
        return PackedTargets, ()  # a copy, as on a cluster's worker, starts empty


def weighted_sums(
    space: Space, packed: PackedTargets, targets: Array, sources: Array, weights: Array, dtype: type, threads: Threads
) -> Array:
    """As Gram.sums, by the quickest of three ways."""
    has_tail = isinstance(space.layout, SparseLayout) and space.layout.has_tail
    if has_tail and _should_pack_targets(space, targets, sources, dtype):
        return _sum_with_packed_targets(space, packed.of(space, targets, dtype, threads), sources, weights, threads)
    if dtype is np.float64 and _should_use_symmetry(targets, sources):
        return _sum_by_symmetry(space, targets, sources, weights, threads)
    return _sum_with_packed_sources(space, targets, sources, weights, dtype, threads)


def _sum_with_packed_sources(
    space: Space, targets: Array, sources: Array, weights: Array, dtype: type, threads: Threads
) -> Array:
    """The usual way: the sources are the lanes, and the targets are swept past them."""
    return space.sums(space.rows, targets, space.pack(sources, dtype, threads), weights, threads)


def _should_pack_targets(space: Space, targets: Array, sources: Array, dtype: type) -> bool:
    if space.direct or not costs.MIN_SWEPT_SOURCES <= sources.size <= min(costs.MAX_SWEPT_SOURCES, targets.size / 3):
        return False
    # Each target has a place for every column of the head, and each slab's index has one for every column.
    head_bytes = targets.size * space.layout.depth * np.dtype(dtype).itemsize
    index_bytes = math.ceil(targets.size / costs.TARGET_SLAB) * 4 * space.layout.width
    return head_bytes + index_bytes <= MAX_PACKED_BYTES


def _sum_with_packed_targets(
    space: Space, slabs: list[tuple[int, Panels]], sources: Array, weights: Array, threads: Threads
) -> Array:
    """A swept row looks up each of its rare columns in the inverted index, so it pays to sweep the smaller side."""
    sums = [space.sums_by_lane(sources, weights, panels, threads)[:size] for size, panels in slabs]
    return np.ascontiguousarray(np.concatenate(sums))


def _should_use_symmetry(targets: Array, sources: Array) -> bool:
    """Whether the sources are many, and all among the targets. To be searched, the targets must be in rising order."""
    if sources.size < max(3 * costs.MIN_SYMMETRIC_SLAB, targets.size / 4):
        return False
    is_rising = (targets[1:] > targets[:-1]).all()
    return bool(is_rising and (positions_in(targets, sources) < targets.size).all())


def _sum_by_symmetry(space: Space, targets: Array, sources: Array, weights: Array, threads: Threads) -> Array:
    """A proof's sources are among its targets, so a value between two of them is computed once and serves both."""
    target_weights = np.bincount(targets.searchsorted(sources), weights, targets.size)
    source_places = np.flatnonzero(target_weights != 0)
    other_places = np.flatnonzero(target_weights == 0)
    sources = targets[source_places]
    weights = target_weights[source_places]
    sums = np.zeros((targets.size, 2))
    sums[other_places] = _sum_with_packed_sources(space, targets[other_places], sources, weights, np.float64, threads)

    # Each slab of sources meets itself and the sources after it.
    slab_size = min(max(costs.MIN_SYMMETRIC_SLAB, sources.size // 8), costs.MAX_SYMMETRIC_SLAB)
    slab_size = padded(slab_size, np.float64)
    for first in range(0, sources.size, slab_size):
        slab = slice(first, min(first + slab_size, sources.size))
        panels = space.pack(sources[slab], np.float64, threads)
        row_weights = weights[first:].copy()
        row_weights[:slab_size] = 0.0  # values within the slab are summed by row, and must not count again by lane
        by_row, by_lane = space.sums_both_ways(sources[first:], row_weights, panels, weights[slab], threads)
        sums[source_places[first:]] += by_row
        sums[source_places[slab]] += by_lane[: slab.stop - first]
    return sums
