"""The Gram cache's memory: which rows and columns it holds, and where."""

import numpy as np

from fastsvm.arrays import Array
from fastsvm.kernels.costs import CACHE_READ_COST, GATHER_COST, LINE_FETCH_COST
from fastsvm.kernels.gram import copy_rows
from fastsvm.kernels.tile.vectors import padded
from fastsvm.runtime.threads import Threads


class RowStore:
    """rows[slot_of[source], column_of[target]] is K(source, target). Both tables have -1 for what is not held.

    Slots are filled from the first on, so `memory` is touched, and so taken, only as rows arrive.
    """

    def __init__(self, memory: Array, columns: Array, source_limit: int, max_rows: int) -> None:
        """`columns` must rise. Sources are numbered below `source_limit`, and there are at most `max_rows` of them."""
        self.memory = memory
        self.dtype: type = memory.dtype.type
        self.max_rows = max_rows
        self.column_of = np.empty(columns[-1] + 1, np.int64)
        # An empty slot belongs to a spare source, one past the last, so that filling it is like any other eviction.
        self.nobody = source_limit
        self.slot_of = np.full(source_limit + 1, -1)
        self.owner = np.full(max_rows, self.nobody)
        self.last_use = np.zeros(max_rows, np.int64)  # 0 for an empty slot
        self.clock = 0
        self._lay_out(columns)

    def _lay_out(self, columns: Array) -> None:
        self.columns = columns
        self.column_of.fill(-1)
        self.column_of[columns] = np.arange(columns.size)
        width = padded(columns.size, self.dtype)
        capacity = min(self.max_rows, self.memory.size // width)
        self.rows = self.memory[: capacity * width].reshape(capacity, width)

    @property
    def empty_slots(self) -> int:
        return len(self.rows) - int(np.count_nonzero(self.last_use))

    def has_rows(self, sources: Array) -> Array:
        return self.slot_of[sources] >= 0

    def has_columns(self, targets: Array) -> Array:
        return self.column_of[targets] >= 0

    def mark_used(self, sources: Array) -> None:
        """Begin a sum. Until the next, none of these rows is evicted."""
        self.clock += 1
        slots = self.slot_of[sources]
        self.last_use[slots[slots >= 0]] = self.clock

    def make_room(self, sources: Array) -> tuple[Array, Array]:
        """Empty the slots unused for longest. Returns as many of these sources as now have room, and their slots."""
        slots = np.argsort(self.last_use[: len(self.rows)], kind="stable")[: sources.size]
        slots = slots[self.last_use[slots] < self.clock]
        self.slot_of[self.owner[slots]] = -1
        self.owner[slots] = self.nobody
        return sources[: slots.size], slots

    def assign(self, sources: Array, slots: Array) -> None:
        """Once their rows have been written."""
        self.slot_of[sources] = slots
        self.owner[slots] = sources
        self.last_use[slots] = self.clock

    def copy_cost(self, targets: Array) -> float:
        """Nanoseconds to pick these values from one row: a cache line for each, or all the lines among them."""
        span = int(np.ptp(self.column_of[targets]))
        return min(targets.size * LINE_FETCH_COST, span * CACHE_READ_COST)

    def copy(self, sources: Array, targets: Array, block: Array, slots: Array, threads: Threads) -> None:
        """block[slots] = K[sources, targets], all of which must be held."""
        held = self.slot_of[sources]
        places = self.column_of[targets]
        threads.run(copy_rows, held.size, places.size * GATHER_COST, self.rows, held, places, block, slots)

    def cut_to(self, columns: Array, threads: Threads) -> None:
        """Keep only these of the columns, which must rise. Every row stays in its slot, and more slots follow.

        Each value moves towards the start of the memory. So rows move in waves, each into room that earlier waves left.
        """
        filled = len(self.rows) - self.empty_slots
        old_rows = self.rows
        places = self.column_of[columns]
        self._lay_out(columns)
        first = 0
        while first < filled:
            stop = max(first + 1, first * old_rows.shape[1] // self.rows.shape[1])
            wave = np.arange(first, min(stop, filled))
            threads.run(copy_rows, wave.size, places.size * GATHER_COST, old_rows, wave, places, self.rows, wave)
            first = stop
