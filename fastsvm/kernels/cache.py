"""A cache of Gram rows, for kernels whose values cost more to compute than to read from memory.

Rows start as wide as the problem. Once they no longer all fit, they are cut down to the columns that the solver is
still updating, which makes room for more of them.

A sum adds the same values in the same order whether they are read or computed, so the budget never changes a result.
"""

import numpy as np

from fastsvm.arrays import Array, aligned, distinct
from fastsvm.kernels import costs
from fastsvm.kernels.gram import Gram, RowWriter
from fastsvm.kernels.row_store import RowStore
from fastsvm.kernels.tile.vectors import ROUNDOFF, padded
from fastsvm.runtime.compiling import inner
from fastsvm.runtime.parallel_loops import Step, shared
from fastsvm.runtime.resources import physical_memory
from fastsvm.runtime.threads import Threads

BLOCK_SIDE = 2048  # values that are not cached are computed in blocks of this side; a multiple of 4, for `_add_rows`


def is_worth_caching(gram: Gram, rows: int) -> bool:
    """Whether, in a problem of this size, reading values back is clearly cheaper than computing them again."""
    return gram.cost > (costs.WORTH_CACHING if rows > costs.MANY_ROWS else costs.DEAR_VALUE)


def with_cache(gram: Gram, members: Array, megabytes: float, source_limit: int | None = None) -> Gram:
    """`gram` for a problem over the rows `members`, behind a cache where that pays.

    Where the sources of its sums are not members, they are numbered below `source_limit`.
    """
    if is_worth_caching(gram, members.size):
        return CachedGram(gram, distinct(members), megabytes, source_limit)
    return gram


class CachedGram(Gram):
    """Keeps the rows of the sources used last, in the precision that the solver works in."""

    def __init__(self, gram: Gram, members: Array, megabytes: float, source_limit: int | None = None) -> None:
        self.gram = gram
        self.members = members
        self.budget = min(megabytes * 2**20, physical_memory() / 2)
        self.cost = gram.cost
        self.lazy_cost = gram.lazy_cost
        self.largest_value = gram.largest_value
        self.rank = gram.rank
        self.scratch = gram.scratch
        self.source_limit = source_limit or members[-1] + 1
        self.max_rows = source_limit or members.size
        self.dtype: type | None = None
        self.active = members

    def work_in(self, dtype: type, threads: Threads) -> None:
        if dtype is not self.dtype:
            self.dtype = dtype
            most_values = self.max_rows * padded(self.members.size, dtype)
            memory = aligned(int(min(most_values, self.budget / np.dtype(dtype).itemsize)), dtype)
            self._start_afresh(memory)

    def focus_on(self, targets: Array) -> None:
        self.active = targets

    def _start_afresh(self, memory: Array) -> None:
        self.store = RowStore(memory, self.members, self.source_limit, self.max_rows)
        self._write: RowWriter | None = None  # of the store's columns
        self._forgone_values = 0  # that updates had to compute, since their columns had been cut

    def sums(self, targets: Array, sources: Array, weights: Array, dtype: type, threads: Threads) -> Array:
        if dtype is not self.dtype or not self._is_worth_reading(targets.size):
            return self.gram.sums(targets, sources, weights, dtype, threads)
        if self._forgone_values > costs.FORGONE_REFILLS * self.store.rows.size:
            self._start_afresh(self.store.memory)
        store = self.store
        store.mark_used(sources)
        if np.count_nonzero(store.has_columns(targets)) * costs.ROW_REUSES > store.columns.size:
            self._admit(sources, threads)  # for fewer targets, a whole row costs more than it will save
        is_kept = store.has_columns(targets)
        kept = targets[is_kept]
        cut = targets[~is_kept]
        totals = np.empty((targets.size, 2))
        if kept.size and store.has_rows(sources).all():
            totals[is_kept] = self._held_sums(kept, sources, weights, threads)
        else:
            totals[is_kept] = self._sums_by_blocks(kept, sources, weights, threads)
        totals[~is_kept] = self._sums_by_blocks(cut, sources, weights, threads)
        if kept.size:
            self._forgone_values += cut.size * sources.size
        totals[:, 1] *= ROUNDOFF[dtype]
        return totals

    def _is_worth_reading(self, count: int) -> bool:
        """Whether a sum for this many targets repays reading whole rows. The answer may not depend on the budget."""
        return count * self.cost >= self.members.size * costs.CACHE_READ_COST

    def _admit(self, sources: Array, threads: Threads) -> None:
        """Compute the missing rows, as far as there is room beside those that this sum needs."""
        store = self.store
        missing = distinct(sources[~store.has_rows(sources)])
        if missing.size > store.empty_slots:
            needed = distinct(self.active[store.has_columns(self.active)])
            if 0 < needed.size < costs.CUT_TO_SHARE * store.columns.size:
                store.cut_to(needed, threads)
                self._write = None
        admitted, slots = store.make_room(missing)
        if admitted.size:
            if self._write is None:
                self._write = self.gram.row_writer(store.columns, store.dtype, threads)
            self._write(admitted, store.rows, slots, threads)
            store.assign(admitted, slots)

    def _held_sums(self, targets: Array, sources: Array, weights: Array, threads: Threads) -> Array:
        store = self.store
        totals = np.zeros((2, store.columns.size))
        _add_to(totals, store.rows, store.slot_of[sources], weights, threads)
        return totals.T[store.column_of[targets]]

    def _sums_by_blocks(self, targets: Array, sources: Array, weights: Array, threads: Threads) -> Array:
        dtype = self.store.dtype
        sums = np.empty((targets.size, 2))
        for first_target in range(0, targets.size, BLOCK_SIDE):
            across = slice(first_target, first_target + BLOCK_SIDE)
            columns = targets[across]
            write = self.row_writer(columns, dtype, threads)
            totals = np.zeros((2, columns.size))
            for first_source in range(0, sources.size, BLOCK_SIDE):
                down = slice(first_source, first_source + BLOCK_SIDE)
                slots = np.arange(sources[down].size)
                block = self.scratch.array("uncached", (slots.size, padded(columns.size, dtype)), dtype)
                write(sources[down], block, slots, threads)
                _add_to(totals, block, slots, weights[down], threads)
            sums[across] = totals.T
        return sums

    def row_writer(self, columns: Array, dtype: type, threads: Threads) -> RowWriter:
        compute: RowWriter | None = None

        def write(rows: Array, block: Array, slots: Array, threads: Threads) -> None:
            nonlocal compute
            is_read = self._readable(rows, columns, dtype)
            if is_read.any():
                self.store.copy(rows[is_read], columns, block, slots[is_read], threads)
            if not is_read.all():
                compute = compute or self.gram.row_writer(columns, dtype, threads)
                compute(rows[~is_read], block, slots[~is_read], threads)

        return write

    def _readable(self, rows: Array, columns: Array, dtype: type) -> Array:
        """Which of these rows to take from the store."""
        has_columns = dtype is self.dtype and columns.size > 0 and self.store.has_columns(columns).all()
        if has_columns and self.store.copy_cost(columns) < columns.size * self.cost:
            return self.store.has_rows(rows)
        return np.zeros(rows.size, np.bool_)

    def lazy_row_steps(self, among: Array, columns: Array, rows: Array, block: Array) -> list[Step]:
        return self.gram.lazy_row_steps(among, columns, rows, block)

    def diagonal(self, rows: Array) -> Array:
        return self.gram.diagonal(rows)

    def sizes(self, rows: Array) -> Array:
        return self.gram.sizes(rows)

    def largest_among(self, rows: Array) -> float:
        return self.gram.largest_among(rows)

    def float32_error(self) -> float:
        return self.gram.float32_error()

    def rounding(self, targets: Array, magnitudes: Array, mass: float) -> Array:
        return self.gram.rounding(targets, magnitudes, mass)


def _add_to(totals: Array, rows: Array, slots: Array, weights: Array, threads: Threads) -> None:
    count = totals.shape[1]
    column_cost = slots.size * costs.CACHE_READ_COST
    threads.run(_add_rows, count, column_cost, rows, slots, weights, totals, unit=threads.long_unit(count))


@shared
def _add_rows(start: int, stop: int, _: int, rows: Array, slots: Array, weights: Array, totals: Array) -> None:
    """totals += weights @ rows[slots] and its magnitude, over these columns."""
    total = totals[0, start:stop]
    magnitude = totals[1, start:stop]
    for place in range(0, slots.size, 4):  # memory delivers four rows at once faster than one after another
        a, weight_a = _row_and_weight(rows, slots, weights, place, start, stop)
        b, weight_b = _row_and_weight(rows, slots, weights, place + 1, start, stop)
        c, weight_c = _row_and_weight(rows, slots, weights, place + 2, start, stop)
        d, weight_d = _row_and_weight(rows, slots, weights, place + 3, start, stop)
        for at in range(total.size):
            term_a = weight_a * a[at]
            term_b = weight_b * b[at]
            term_c = weight_c * c[at]
            term_d = weight_d * d[at]
            total[at] += (term_a + term_b) + (term_c + term_d)
            magnitude[at] += (abs(term_a) + abs(term_b)) + (abs(term_c) + abs(term_d))


@inner
def _row_and_weight(
    rows: Array, slots: Array, weights: Array, place: int, start: int, stop: int
) -> tuple[Array, float]:
    """Past the end, this is the last row again, with weight 0."""
    last = min(place, slots.size - 1)
    weight = weights[last] if place == last else 0.0
    return rows[slots[last], start:stop], rows.dtype.type(weight)
