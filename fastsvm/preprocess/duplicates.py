"""Rows with the same features and target are solved, and scored, as one, with their weights added."""

from collections.abc import Callable

import numpy as np

from fastsvm.arrays import Array, Matrix
from fastsvm.segments import ranges

# With fewer rows or a smaller share of copies, merging takes longer than it saves.
LEAST_COPIED = 1500
LEAST_SHARE = 0.02


class Duplicates:
    """`weights` has each group's total at its first row, and 0 at the others."""

    def __init__(self, order: Array, is_first: Array, weights: Array) -> None:
        """`order` lists the rows group by group, and `is_first` marks in it where each begins."""
        starts = np.flatnonzero(is_first)
        group = is_first.cumsum() - 1
        self._order = order
        self._own_weights = weights
        self.first = np.arange(weights.size)
        self.first[order] = order[starts][group]
        self.weights = np.bincount(self.first, weights, weights.size)
        self._start = np.zeros(weights.size, np.int64)
        self._count = np.zeros(weights.size, np.int64)
        self._start[order[starts]] = starts
        self._count[order[starts]] = np.diff(starts, append=order.size)

    @classmethod
    def find(cls, matrix: Matrix, keys: Callable[[], Array], target: Array, weights: Array) -> "Duplicates | None":
        """`keys` gives the rows' hashes. None if merging would not pay."""
        rows = np.flatnonzero(weights > 0)
        if rows.size < LEAST_COPIED:
            return None
        # The row number takes the low bits, so that one plain sort gives the groups, each in row order.
        row_mask = np.uint64((1 << weights.size.bit_length()) - 1)
        labels = target[rows].astype(np.float64).view(np.uint64)
        tagged = labels >> np.uint64(32)  # in place from here on, since the rows may be millions
        tagged ^= labels
        tagged += keys()[rows]
        tagged *= np.uint64(0x9E3779B97F4A7C15)
        tagged &= ~row_mask
        tagged |= rows.view(np.uint64)
        tagged.sort()
        repeats = np.flatnonzero(tagged[1:] ^ tagged[:-1] <= row_mask) + 1
        if repeats.size < LEAST_SHARE * rows.size:
            return None
        order = (tagged & row_mask).view(np.int64)
        is_first = np.ones(rows.size, np.bool_)
        for part in np.array_split(repeats, 1 + repeats.size // 2048):  # a hash is a hint; the values decide
            later = order[part]
            earlier = order[part - 1]
            is_first[part] = target[later] != target[earlier]
            is_first[part[(matrix[later] != matrix[earlier]).nonzero()[0]]] = True
        return cls(order, is_first, weights)

    def spread(self, rows: Array, shares: Array) -> tuple[Array, Array, Array]:
        """From first rows and their signed shares of the merged bound, to all rows and shares of their own bounds.

        Before those comes the place in `rows` that each is a copy of. The copies fill up in turn, so that as few as
        possible become support vectors.
        """
        assert np.abs(shares).max(initial=0) <= 1 + 1e-9, "clipping a share would change a proved model"
        counts = self._count[rows]
        group = np.repeat(np.arange(rows.size), counts)
        starts = counts.cumsum() - counts
        copies = self._order[ranges(self._start[rows], counts)]
        weights = self._own_weights[copies]
        share = np.abs(shares)[group]
        parts = weights / self.weights[rows][group]  # each group's sum to 1, which keeps the running sum accurate
        before = parts.cumsum() - parts
        own = np.where(share == 1, 1.0, ((share - (before - before[starts][group])) / parts).clip(0, 1))
        # Whatever rounding leaves over goes to the copy that is filled last.
        last = starts + np.maximum(np.bincount(group, own > 0, rows.size).astype(np.int64) - 1, 0)
        own[last] = 0.0
        rest = np.abs(shares) - np.bincount(group, own * parts, rows.size)
        own[last] = np.where(np.abs(shares) == 1, 1.0, (rest / parts[last]).clip(0, 1))
        return group[own > 0], copies[own > 0], (own * np.sign(shares)[group])[own > 0]
