"""A cache of Gram rows, for kernels whose values cost more to compute than to read from memory."""

import numpy as np

from fastsvm.arrays import Array, aligned, distinct
from fastsvm.kernels.gram import Gram, RowWriter, copy_entries
from fastsvm.kernels.tile.vectors import ROUNDOFF, padded
from fastsvm.runtime.compiling import inner
from fastsvm.runtime.parallel_loops import Step, shared
from fastsvm.runtime.resources import physical_memory
from fastsvm.runtime.threads import Threads

READ_COST = 0.3  # nanoseconds for a float32 value
WORTH_CACHING = 1.5  # below this cost of a value, shrinking and recomputing win
REUSES = 4  # how often a new row can be expected to serve


def is_worth_caching(gram: Gram) -> bool:
    return gram.cost > WORTH_CACHING


def with_cache(gram: Gram, members: Array, megabytes: float, sources: int | None = None) -> Gram:
    """`gram` for a problem over the rows `members`, behind a cache where that pays.

    Where the sources of its sums are not members, they are numbered below `sources`.
    """
    return CachedGram(gram, distinct(members), megabytes, sources) if is_worth_caching(gram) else gram


class CachedGram(Gram):
    """Keeps K[row, members] for the rows used last. Memory is touched, and so taken, only as rows arrive."""

    def __init__(self, gram: Gram, members: Array, megabytes: float, sources: int | None = None) -> None:
        self.gram, self.members, self.budget = gram, members, min(megabytes * 2**20, physical_memory() / 2)
        self.cost, self.largest_value, self.rank = gram.cost, gram.largest_value, gram.rank
        self.lazy_cost, self.scratch = gram.lazy_cost, gram.scratch
        self.places = np.empty(members[-1] + 1, np.int64)
        self.places[members] = np.arange(members.size)
        self.sources, self.most_rows = sources or self.places.size, sources or members.size
        self.dtype: type | None = None

    def work_in(self, dtype: type, threads: Threads) -> None:
        """Start afresh, with rows of this precision."""
        width = padded(self.members.size, dtype)
        capacity = min(self.most_rows, int(self.budget / width / np.dtype(dtype).itemsize))
        self.dtype, self.rows = dtype, aligned(capacity * width, dtype).reshape(capacity, width)
        self.write = self.gram.row_writer(self.members, dtype, threads)
        self.slot_of = np.full(self.sources + 1, -1)  # the spare place is the owner of every empty slot
        self.owner, self.last_use = np.full(capacity, self.sources), np.zeros(capacity, np.int64)
        self.clock = 0

    def block(self, index: Array, dtype: type, threads: Threads) -> Array:
        if dtype is not self.dtype:  # the cache follows the precision that the solver works in
            self.work_in(dtype, threads)
        return super().block(index, dtype, threads)

    def sums(self, targets: Array, sources: Array, weights: Array, dtype: type, threads: Threads) -> Array:
        count = self.members.size
        if dtype is not self.dtype or targets.size * self.cost < count * READ_COST:
            return self.gram.sums(targets, sources, weights, dtype, threads)
        self._admit(sources, admit_new=targets.size * REUSES > count, threads=threads)
        slots = self.slot_of[sources]
        held = slots >= 0
        totals, slots, held_weights = np.zeros((2, count)), slots[held], weights[held]
        threads.run(
            _add_rows,
            count,
            slots.size * READ_COST,
            self.rows,
            slots,
            held_weights,
            totals,
            unit=threads.long_unit(count),
        )
        sums = totals.T[self.places[targets]] * np.array([1.0, ROUNDOFF[dtype]])
        if not held.all():
            sums += self.gram.sums(targets, sources[~held], weights[~held], dtype, threads)
        return np.ascontiguousarray(sums)

    def _admit(self, sources: Array, admit_new: bool, threads: Threads) -> None:
        """Mark these rows as used, and compute those that are missing into the slots unused for longest."""
        self.clock += 1
        slots = self.slot_of[sources]
        self.last_use[slots[slots >= 0]] = self.clock
        missing = distinct(sources[slots < 0])
        if not admit_new or not missing.size:
            return
        oldest = np.argsort(self.last_use, kind="stable")[: missing.size]
        oldest = oldest[self.last_use[oldest] < self.clock]
        missing = missing[: oldest.size]
        self.slot_of[self.owner[oldest]] = -1
        self.write(missing, self.rows, oldest, threads)
        self.slot_of[missing], self.owner[oldest], self.last_use[oldest] = oldest, missing, self.clock

    def row_writer(self, columns: Array, dtype: type, threads: Threads) -> RowWriter:
        def write(rows: Array, block: Array, slots: Array, threads: Threads) -> None:
            held = self.slot_of[rows]
            # Picking from a cached row reads nearly all of it.
            is_read = (held >= 0) & (columns.size * self.cost > self.members.size * READ_COST)
            if is_read.any():
                copy_entries(self.rows, held[is_read], self.places[columns], block, slots[is_read], threads)
            if not is_read.all():
                self.gram.row_writer(columns, dtype, threads)(rows[~is_read], block, slots[~is_read], threads)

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
    for place in range(0, slots.size, 4):  # four streams from memory at once; spare ones have weight 0
        a, wa = _stream(rows, slots, weights, place, start, stop)
        b, wb = _stream(rows, slots, weights, place + 1, start, stop)
        c, wc = _stream(rows, slots, weights, place + 2, start, stop)
        d, wd = _stream(rows, slots, weights, place + 3, start, stop)
        total, magnitude = totals[0, start:stop], totals[1, start:stop]
        for at in range(total.size):
            ta, tb, tc, td = wa * a[at], wb * b[at], wc * c[at], wd * d[at]
            total[at] += (ta + tb) + (tc + td)
            magnitude[at] += (abs(ta) + abs(tb)) + (abs(tc) + abs(td))


@inner
def _stream(rows: Array, slots: Array, weights: Array, place: int, start: int, stop: int) -> tuple[Array, float]:
    last = min(place, slots.size - 1)
    return rows[slots[last], start:stop], rows.dtype.type(weights[last] if place == last else 0.0)
