"""A shard's part of the solver's state: the local back end, with the sources of its sums sent in by the driver."""

from typing import NamedTuple

import numpy as np

from fastsvm.arrays import Array
from fastsvm.cluster.rows import Room, take
from fastsvm.kernels.cache import CachedGram, with_cache
from fastsvm.kernels.gram import Gram, RowWriter, TileGram
from fastsvm.kernels.tile.layout import Rows
from fastsvm.runtime.threads import Threads
from fastsvm.solver.backend import Intervals
from fastsvm.solver.local import LocalBackend, Targets
from fastsvm.solver.problem import BETA, ERROR, MAGNITUDE, Problem
from fastsvm.solver.selection import Ranking


class Guests(Gram):
    """Between the shard's rows, as targets, and the seated guests, as sources under the driver's numbers."""

    def __init__(self, gram: TileGram, float32_error: float) -> None:
        self.gram, self.room, self._float32_error = gram, Room(gram.space.rows), float32_error
        self.cost, self.largest_value, self.rank = gram.cost, gram.largest_value, gram.rank

    def seat(self, numbers: Array, rows: Rows) -> None:
        """`numbers` is sorted."""
        self.room.seat(rows)
        self.numbers, self.gram.space.rows = numbers, self.room.rows

    def _seats(self, sources: Array) -> Array:
        return self.room.own + np.searchsorted(self.numbers, sources)

    def sums(self, targets: Array, sources: Array, weights: Array, dtype: type, threads: Threads) -> Array:
        return self.gram.sums(targets, self._seats(sources), weights, dtype, threads)

    def row_writer(self, columns: Array, dtype: type, threads: Threads) -> RowWriter:
        write = self.gram.row_writer(columns, dtype, threads)
        return lambda rows, *rest: write(self._seats(rows), *rest)

    def float32_error(self) -> float:
        return self._float32_error

    def rounding(self, targets: Array, magnitudes: Array, mass: float) -> Array:
        return self.gram.rounding(targets, magnitudes, mass)


class Offer(NamedTuple):
    variables: Array
    table: Array
    fresh: Array  # those of the variables whose rows the driver does not hold
    rows: Rows  # of those
    active_count: int


class ShardState(LocalBackend):
    """The table has the shard's `variables`, while `beta`, and so every source of a sum, spans the whole problem.

    A sum is noted as owed. The driver asks which sources are `wanted`, and sends their rows in batches to `pay` it.
    """

    def __init__(
        self, guests: Guests, problem: Problem, threads: Threads, number: int, variables: Array, beta: Array, mb: float
    ) -> None:
        super().__init__(with_cache(guests, problem.samples, mb, beta.size), problem, threads)
        self.guests, self.number, self.variables, self.beta = guests, number, variables, beta
        self.owed: list[tuple[Targets, Array, Array, type]] = []
        self.proving = False

    def begin(self, first_dtype: type, dtype: type) -> Array:
        """As `start`, but the first errors may be in a higher precision than the later work."""
        self.start(first_dtype)
        self.exact &= dtype is first_dtype
        self.dtype = dtype
        if isinstance(self.gram, CachedGram):
            self.gram.work_in(dtype, self.threads)
        return self.wanted()

    def noise(self) -> float:
        return self.float32_noise

    def offer_rows(self, kept: Array, counts: Array, ranking: Ranking, held: Array) -> Offer:
        own, table = self.offer(self._own(kept)[0], int(counts[self.number]), ranking)
        variables = self.variables[own]
        is_fresh = ~_find(held, variables)[1]
        rows = take(self.guests.room.rows, self.samples[own[is_fresh]])
        return Offer(variables, table, variables[is_fresh], rows, self.active_count)

    def apply(self, variables: Array, betas: Array) -> None:
        """The guests are these variables' rows."""
        own, is_own = self._own(variables)
        self.table[BETA, own] = betas[is_own]
        super().apply(variables, betas)
        self.pay(last=True)

    def verify(self, windows: Intervals) -> None:
        super().verify(windows)
        self.proving = bool(self.owed)

    def wanted(self) -> Array:
        return np.unique(np.concatenate([self.variables[:0], *(sources for _, sources, *_ in self.owed)]))

    def pay(self, last: bool) -> None:
        """The guests are all the wanted sources from their first to their last."""
        first, final = self.guests.numbers[0], self.guests.numbers[-1]
        for targets, sources, weights, dtype in self.owed:
            seated = slice(sources.searchsorted(first), sources.searchsorted(final, side="right"))
            super()._add(targets, sources[seated], weights[seated], dtype)
        if last:
            if self.proving and self.proved is not None:  # it was noted before its sums were in
                snapshot = self.proved[0]
                self.proved = snapshot, self.table.take(snapshot.variables, axis=1)[[ERROR, MAGNITUDE]]
            self.owed, self.proving = [], False

    def _add(self, targets: Targets, sources: Array, weights: Array, dtype: type) -> None:
        if sources.size and targets.variables.size:
            self.owed.append((targets, sources, weights, dtype))

    def _sums(self, rows: Array, sources: Array, weights: Array, dtype: type) -> Array:
        return self.gram.sums(rows, sources, weights, dtype, self.threads)

    def _own(self, variables: Array) -> tuple[Array, Array]:
        places, found = _find(self.variables, variables)
        return places[found], found


def _find(among: Array, wanted: Array) -> tuple[Array, Array]:
    """The places of `wanted` in a sorted array, and which of them are there."""
    places = np.searchsorted(among, wanted)
    return places, among.take(places, mode="clip") == wanted if among.size else np.zeros(wanted.size, np.bool_)
