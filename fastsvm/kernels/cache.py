"""A cache of Gram rows, for kernels whose values cost more to compute than to read from memory."""

import numpy as np

from fastsvm.arrays import Array, aligned, distinct
from fastsvm.kernels.costs import CACHE_READ_COST, GATHER_COST, ROW_REUSES, WORTH_CACHING
from fastsvm.kernels.gram import Gram, RowWriter, copy_rows
from fastsvm.kernels.tile.vectors import ROUNDOFF, padded
from fastsvm.runtime.compiling import inner
from fastsvm.runtime.parallel_loops import Step, shared
from fastsvm.runtime.resources import physical_memory
from fastsvm.runtime.threads import Threads


def is_worth_caching(gram: Gram) -> bool:
    """Whether reading this matrix's values back is clearly cheaper than computing them again."""
    return gram.cost > WORTH_CACHING


def with_cache(gram: Gram, members: Array, megabytes: float, sources: int | None = None) -> Gram:
    """`gram` for a problem over the rows `members`, behind a cache where that pays.

    Where the sources of its sums are not members, they are numbered below `sources`.
    """
    return CachedGram(gram, distinct(members), megabytes, sources) if is_worth_caching(gram) else gram


class CachedGram(Gram):
    """Keeps K[row, members] for the rows used last. Memory is touched, and so taken, only as rows arrive."""

    def __init__(self, gram: Gram, members: Array, megabytes: float, sources: int | None = None) -> None:
        self.gram = gram
        self.members = members
        self.budget = min(megabytes * 2**20, physical_memory() / 2)
        self.cost = gram.cost
        self.lazy_cost = gram.lazy_cost
        self.largest_value = gram.largest_value
        self.rank = gram.rank
        self.scratch = gram.scratch
        self.column_of = np.empty(members[-1] + 1, np.int64)  # each member's place in a cached row
        self.column_of[members] = np.arange(members.size)
        self.source_limit = sources or self.column_of.size
        self.max_rows = sources or members.size
        self.dtype: type | None = None

    def work_in(self, dtype: type, threads: Threads) -> None:
        """Start afresh, with rows of this precision."""
        width = padded(self.members.size, dtype)
        capacity = min(self.max_rows, int(self.budget / width / np.dtype(dtype).itemsize))
        self.dtype = dtype
        self.rows = aligned(capacity * width, dtype).reshape(capacity, width)
        self.write = self.gram.row_writer(self.members, dtype, threads)
        # An empty slot belongs to a spare source, one past the last, so that filling it is like any other eviction.
        self.slot_of = np.full(self.source_limit + 1, -1)
        self.owner = np.full(capacity, self.source_limit)
        self.last_use = np.zeros(capacity, np.int64)
        self.clock = 0

    def block(self, index: Array, dtype: type, threads: Threads) -> Array:
        if dtype is not self.dtype:  # the cache follows the precision that the solver works in
            self.work_in(dtype, threads)
        return super().block(index, dtype, threads)

    def sums(self, targets: Array, sources: Array, weights: Array, dtype: type, threads: Threads) -> Array:
        if dtype is not self.dtype or not self._is_worth_reading(targets.size):
            return self.gram.sums(targets, sources, weights, dtype, threads)
        self._mark_used(sources)
        if targets.size * ROW_REUSES > self.members.size:  # otherwise a whole row costs more than it will save
            self._admit(sources, threads)
        slots = self.slot_of[sources]
        is_held = slots >= 0
        sums = self._held_sums(targets, slots[is_held], weights[is_held], threads)
        if not is_held.all():
            sums += self.gram.sums(targets, sources[~is_held], weights[~is_held], dtype, threads)
        return np.ascontiguousarray(sums)

    def _is_worth_reading(self, count: int) -> bool:
        """Whether to take this many values from a cached row. Picking from a row reads nearly all of it."""
        return count * self.cost >= self.members.size * CACHE_READ_COST

    def _held_sums(self, targets: Array, slots: Array, weights: Array, threads: Threads) -> Array:
        count = self.members.size
        totals = np.zeros((2, count))
        column_cost = slots.size * CACHE_READ_COST
        threads.run(_add_rows, count, column_cost, self.rows, slots, weights, totals, unit=threads.long_unit(count))
        return totals.T[self.column_of[targets]] * np.array([1.0, ROUNDOFF[self.rows.dtype.type]])

    def _mark_used(self, sources: Array) -> None:
        self.clock += 1
        slots = self.slot_of[sources]
        self.last_use[slots[slots >= 0]] = self.clock

    def _admit(self, sources: Array, threads: Threads) -> None:
        """Compute the missing rows into the slots unused for longest, but evict none that this sum needs."""
        missing = distinct(sources[self.slot_of[sources] < 0])
        if not missing.size:
            return
        slots = np.argsort(self.last_use, kind="stable")[: missing.size]
        slots = slots[self.last_use[slots] < self.clock]
        admitted = missing[: slots.size]
        self.slot_of[self.owner[slots]] = -1
        self.write(admitted, self.rows, slots, threads)
        self.slot_of[admitted] = slots
        self.owner[slots] = admitted
        self.last_use[slots] = self.clock

    def row_writer(self, columns: Array, dtype: type, threads: Threads) -> RowWriter:
        def write(rows: Array, block: Array, slots: Array, threads: Threads) -> None:
            cache_slots = self.slot_of[rows]
            is_read = (cache_slots >= 0) & self._is_worth_reading(columns.size)
            if is_read.any():
                read = cache_slots[is_read]
                row_cost = columns.size * GATHER_COST
                cache_columns = self.column_of[columns]
                threads.run(copy_rows, read.size, row_cost, self.rows, read, cache_columns, block, slots[is_read])
            if not is_read.all():
                compute = self.gram.row_writer(columns, dtype, threads)
                compute(rows[~is_read], block, slots[~is_read], threads)

        return write

    def row_steps(self, among: Array, columns: Array, rows: Array, block: Array) -> list[Step]:
        return self.gram.row_steps(among, columns, rows, block)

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
