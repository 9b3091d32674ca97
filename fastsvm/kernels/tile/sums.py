"""Weighted sums among a space's own rows. The kernel is symmetric, so either side may be the one that is packed."""

import operator

import numpy as np

from fastsvm.arrays import Array, positions_in
from fastsvm.kernels.tile.layout import SparseLayout
from fastsvm.kernels.tile.space import Space
from fastsvm.kernels.tile.vectors import padded
from fastsvm.runtime.threads import Threads

LEAST_SLAB, MOST_SLAB = 512, 2048  # lanes, where values serve twice
TARGET_SLAB = 16_384  # lanes, where the targets are packed
FEW_SOURCES = 128, 3000  # fewer do not repay packing the targets; more fill the lanes well enough themselves
MOST_KEPT = 32 << 20  # bytes that packed targets may take beyond their own values


def weighted_sums(space: Space, targets: Array, sources: Array, weights: Array, dtype: type, threads: Threads) -> Array:
    """As Gram.sums, by the quickest of three ways."""
    if isinstance(space.layout, SparseLayout) and space.layout.has_tail:
        if FEW_SOURCES[0] <= sources.size <= min(FEW_SOURCES[1], targets.size / 3) and _can_keep(space, targets, dtype):
            return _past_targets(space, targets, sources, weights, dtype, threads)
    elif dtype is np.float64 and sources.size >= max(3 * LEAST_SLAB, targets.size / 4) and _contains(targets, sources):
        return _each_value_twice(space, targets, sources, weights, threads)
    return _past_sources(space, targets, sources, weights, dtype, threads)


def _past_sources(space: Space, targets: Array, sources: Array, weights: Array, dtype: type, threads: Threads) -> Array:
    return space.sums(space.rows, targets, space.pack(sources, dtype, threads), weights, threads)


def _past_targets(space: Space, targets: Array, sources: Array, weights: Array, dtype: type, threads: Threads) -> Array:
    """Each row that is swept looks up its rare columns, so the few are swept past the many.

    Those are the same array round after round, and the thread keeps them packed.
    """
    *kept, slabs = getattr(space.scratch, "targets", (None, None, None, []))
    if not all(map(operator.is_, kept, (space.rows, targets, dtype))):
        parts = np.array_split(targets, -(-targets.size // TARGET_SLAB))
        slabs = [(part.size, space.pack(part, dtype, threads)) for part in parts]
        space.scratch.targets = space.rows, targets, dtype, slabs
    sums = [space.sums_both_ways(sources, weights, panels, weights[:0], threads)[1][:size] for size, panels in slabs]
    return np.ascontiguousarray(np.concatenate(sums))


def _can_keep(space: Space, targets: Array, dtype: type) -> bool:
    """Each target has a place for every column of the head, and each slab one for every column."""
    heads = targets.size * space.layout.depth * np.dtype(dtype).itemsize
    return not space.direct and heads + -(-targets.size // TARGET_SLAB) * 4 * space.layout.width <= MOST_KEPT


def _each_value_twice(space: Space, targets: Array, sources: Array, weights: Array, threads: Threads) -> Array:
    """A proof's sources are among its targets, so half of the values between them will do."""
    weights = np.bincount(targets.searchsorted(sources), weights, targets.size)
    order, count = (weights == 0).argsort(kind="stable"), int(np.count_nonzero(weights))
    rows, weights, sums = targets[order[:count]], weights[order[:count]], np.zeros((targets.size, 2))
    sums[order[count:]] = _past_sources(space, targets[order[count:]], rows, weights, np.float64, threads)
    slab = padded(min(max(LEAST_SLAB, count // 8), MOST_SLAB), np.float64)
    for first in range(0, count, slab):
        own = slice(first, min(first + slab, count))
        later, panels = weights[first:].copy(), space.pack(rows[own], np.float64, threads)
        later[:slab] = 0.0  # the slab's own rows get their sums as rows
        by_row, by_lane = space.sums_both_ways(rows[first:], later, panels, weights[own], threads)
        sums[order[first:count]] += by_row
        sums[order[own]] += by_lane[: own.stop - first]
    return sums


def _contains(rows: Array, others: Array) -> bool:
    """Whether `rows` rise, and have all the others among them."""
    return bool((rows[1:] > rows[:-1]).all() and (positions_in(rows, others) < rows.size).all())
