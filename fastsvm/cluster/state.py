"""A shard's part of the solver's state: the local back end, with its sums put off until their sources' rows arrive.

The targets of a sum are the shard's own rows. Its sources are variables of the whole problem, under the driver's
numbers, and the driver sends their rows whichever shard owns them.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastsvm.arrays import Array
from fastsvm.cluster.rows import RowBuffer, take
from fastsvm.kernels.cache import with_cache
from fastsvm.kernels.gram import Gram, RowWriter, TileGram
from fastsvm.kernels.tile.layout import Rows
from fastsvm.runtime.threads import Threads
from fastsvm.solver.error_sums import ErrorSum, add_to_errors
from fastsvm.solver.kkt import Intervals, KktStats, Rho
from fastsvm.solver.local import LocalBackend
from fastsvm.solver.problem import BETA, Problem
from fastsvm.solver.selection import Ranking


class RemoteRows(NamedTuple):
    """The rows of some sources."""

    sources: Array  # rising
    rows: Rows


class Share(NamedTuple):
    """A shard's part of a problem."""

    shard: int
    variables: Array  # the shard's, rising, under the driver's numbers
    problem: Problem  # cut down to those
    total_size: int  # the whole problem's variables
    support: Array  # and the non-zero entries of its beta
    betas: Array


class Offer(NamedTuple):
    """A shard's part of a round's variables."""

    variables: Array
    table: Array
    new_variables: Array  # those whose rows the driver does not hold
    new_rows: Rows
    active_count: int


class ShardGram(Gram):
    """Between the shard's rows, as targets, and the remote rows that were loaded last, as sources."""

    def __init__(self, gram: TileGram, float32_error: float) -> None:
        self.gram = gram
        self.buffer = RowBuffer(gram.space.rows)
        self.cost = gram.cost
        self.largest_value = gram.largest_value
        self.rank = gram.rank
        self._float32_error = float32_error

    def load_remote(self, remote: RemoteRows) -> None:
        self.buffer.load_remote(remote.rows)
        self.loaded_sources = remote.sources
        self.gram.space.rows = self.buffer.rows

    def _places(self, sources: Array) -> Array:
        return self.buffer.own_count + np.searchsorted(self.loaded_sources, sources)

    def sums(self, targets: Array, sources: Array, weights: Array, dtype: type, threads: Threads) -> Array:
        return self.gram.sums(targets, self._places(sources), weights, dtype, threads)

    def row_writer(self, columns: Array, dtype: type, threads: Threads) -> RowWriter:
        write = self.gram.row_writer(columns, dtype, threads)
        return lambda sources, *rest: write(self._places(sources), *rest)

    def float32_error(self) -> float:
        return self._float32_error

    def rounding(self, targets: Array, magnitudes: Array, mass: float) -> Array:
        return self.gram.rounding(targets, magnitudes, mass)


class DeferredSums:
    """The ErrorSums of a shard. The driver asks for the `needed_rows`, and sends them in batches to `flush`."""

    def __init__(self, gram: Gram, share: Share, threads: Threads) -> None:
        self.gram = gram
        self.variables = share.variables
        self.threads = threads
        self.table = share.problem.table()
        self.beta = np.zeros(share.total_size)
        self.beta[share.support] = share.betas
        self.pending_sums: list[ErrorSum] = []
        self._pending_actions: list[Callable[[], None]] = []

    def set_betas(self, sources: Array, betas: Array) -> None:
        self.beta[sources] = betas
        places, is_own = _find(self.variables, sources)
        self.table[BETA, places] = betas[is_own]

    def add(self, error_sum: ErrorSum) -> None:
        self.pending_sums.append(error_sum)

    def when_added(self, action: Callable[[], None]) -> None:
        if self.pending_sums:
            self._pending_actions.append(action)
        else:
            action()

    def needed_rows(self) -> Array:
        """The sources of all pending sums, rising."""
        return np.unique(np.concatenate([np.arange(0), *(pending.sources for pending in self.pending_sums)]))

    def flush(self, loaded: Array, is_last_batch: bool) -> None:
        """Add the terms of the `loaded` sources, which include every needed one between their first and last."""
        for targets, sources, weights, dtype in self.pending_sums:
            batch = slice(sources.searchsorted(loaded[0]), sources.searchsorted(loaded[-1], side="right"))
            if sources[batch].size:
                sums = self.gram.sums(targets.rows, sources[batch], weights[batch], dtype, self.threads)
                add_to_errors(self.table, targets, sums, self.threads)
        if is_last_batch:
            self.pending_sums = []
            while self._pending_actions:
                self._pending_actions.pop(0)()


class ShardState:
    """What the driver calls, by name; see Backend. A method that leaves sums pending returns their needed rows."""

    def __init__(self, gram: ShardGram, share: Share, memory: float, threads: Threads) -> None:
        self.gram = gram
        self.share = share
        self.threads = threads
        self.cached_gram = with_cache(gram, share.problem.samples, memory, share.total_size)
        self.sums = DeferredSums(self.cached_gram, share, threads)
        self.backend = LocalBackend(self.cached_gram, share.problem, self.sums, threads)

    def float32_noise(self) -> float:
        return self.backend.float32_noise

    def start(self, first_dtype: type, dtype: type) -> Array:
        """The first errors may be in a higher precision than the later work."""
        self.backend.start(first_dtype)
        self.backend.work_in(dtype)
        return self.sums.needed_rows()

    def offer(self, kept: Array, counts: Array, ranking: Ranking, held: Array) -> Offer:
        """`counts` has an entry for each shard. The driver has the rows of the variables `held`."""
        own_kept, _ = _find(self.share.variables, kept)
        own, table = self.backend.offer(own_kept, int(counts[self.share.shard]), ranking)
        variables = self.share.variables[own]
        _, is_held = _find(held, variables)
        new_rows = take(self.gram.buffer.rows, self.share.problem.samples[own[~is_held]])
        return Offer(variables, table, variables[~is_held], new_rows, self.backend.active_count)

    def apply(self, variables: Array, betas: Array) -> None:
        """These variables' rows came with the request, so nothing stays pending."""
        self.backend.apply(variables, betas)
        self.flush(is_last_batch=True)

    def shrink(self, extremes: Intervals) -> None:
        self.backend.shrink(extremes)

    def restore(self) -> Array:
        self.backend.restore()
        return self.sums.needed_rows()

    def verify(self, windows: Intervals) -> Array:
        self.backend.verify(windows)
        return self.sums.needed_rows()

    def kkt_stats(self, rho: Rho) -> KktStats:
        return self.backend.kkt_stats(rho)

    def flush(self, is_last_batch: bool) -> None:
        """With the rows that came with the request."""
        self.sums.flush(self.gram.loaded_sources, is_last_batch)


def _find(among: Array, wanted: Array) -> tuple[Array, Array]:
    """The places in a sorted array of those `wanted` that are in it, and which those are."""
    places = np.searchsorted(among, wanted)
    is_found = places < among.size
    is_found[is_found] = among[places[is_found]] == wanted[is_found]
    return places[is_found], is_found
