"""The back end for samples on a cluster's workers. A round is one round trip.

The driver keeps beta and the rows of the last offer. Calls that need no reply are queued, and go with the next request.
"""

import threading
from dataclasses import replace
from typing import Any

import numpy as np

from fastsvm.arrays import Array
from fastsvm.cluster.matrix import ShardedMatrix
from fastsvm.cluster.rows import join, over, take
from fastsvm.cluster.shard import FORGOTTEN, Call
from fastsvm.cluster.state import Offer, RemoteRows, Share
from fastsvm.cluster.tasks import ATTEMPTS, killed_workers
from fastsvm.kernels.gram import TileGram
from fastsvm.runtime.threads import Threads
from fastsvm.solver.kkt import ZERO_RHO, Intervals, KktStats, Rho
from fastsvm.solver.problem import Problem
from fastsvm.solver.selection import Ranking


class ShardedBackend:
    """See Backend for what each method promises. `gram` has the shards' layout; `memory` is each one's cache."""

    def __init__(
        self, matrix: ShardedMatrix, gram: TileGram, problem: Problem, memory: float, threads: Threads
    ) -> None:
        self.matrix = matrix
        self.gram = gram
        self.problem = problem
        self.memory = memory
        self.threads = threads
        self.size = problem.samples.size
        self.groups = problem.groups
        self.value_cost = gram.cost
        self.rank = gram.rank
        self._dtype: type = np.float64
        self._beta = problem.start.copy()
        self._lock = threading.Lock()  # a checkpoint reads beta from another thread

        self._owners = matrix.owners(problem.samples)  # each variable's shard
        self._sizes = np.bincount(self._owners)
        self._active_counts = self._sizes.copy()
        self._shards = np.flatnonzero(self._sizes).tolist()  # those with any variables

        self._held = np.arange(0)  # the variables of the last offer
        self._held_rows = take(gram.space.rows, self._held)
        self._queued_calls: list[Call] = []
        self._queued_rows: RemoteRows | None = None
        self._pose(self._shards)

    @property
    def active_count(self) -> int:
        """As of the last offer."""
        return int(self._active_counts.sum())

    @property
    def support_count(self) -> int:
        return int(np.count_nonzero(self._beta))

    @property
    def float32_noise(self) -> float:
        return max(self._ask("float32_noise"))

    def start(self, dtype: type) -> None:
        self._dtype = dtype
        self._active_counts = self._sizes.copy()
        self._send_needed_rows(self._shards, self._ask("start", dtype, dtype))

    def offer(self, kept: Array, count: int, ranking: Ranking) -> tuple[Array, Array]:
        active = self.active_count
        counts = self._sizes if active <= kept.size + count else count * self._active_counts // active
        offers: list[Offer] = self._ask("offer", kept, counts, ranking, self._held)
        self._active_counts[self._shards] = [offer.active_count for offer in offers]
        variables = np.concatenate([offer.variables for offer in offers])
        order = variables.argsort(kind="stable")
        self._hold(variables[order], offers)
        return self._held, np.hstack([offer.table for offer in offers]).take(order, axis=1)

    def block(self, variables: Array) -> Array:
        places = np.searchsorted(self._held, variables)
        return over(self.gram, self._held_rows).block(places, self._dtype, self.threads)

    def apply(self, variables: Array, betas: Array) -> None:
        with self._lock:
            self._beta[variables] = betas
        self._queued_rows = RemoteRows(variables, take(self._held_rows, np.searchsorted(self._held, variables)))
        self._queued_calls.append(("apply", variables, betas))

    def shrink(self, extremes: Intervals) -> None:
        self._queued_calls.append(("shrink", extremes))

    def restore(self) -> None:
        self._send_needed_rows(self._shards, self._ask("restore"))
        self._active_counts = self._sizes.copy()

    def verify(self, windows: Intervals) -> None:
        self._send_needed_rows(self._shards, self._ask("verify", windows))

    def kkt_stats(self, rho: Rho = ZERO_RHO) -> KktStats:
        return KktStats.merge(self._ask("kkt_stats", rho))

    def solution(self) -> Array:
        with self._lock:
            return self._beta.copy()

    def _hold(self, variables: Array, offers: list[Offer]) -> None:
        """Keep just these variables' rows. Each was held before, or came with an offer."""
        known = np.concatenate([self._held, *(offer.new_variables for offer in offers)])
        known_rows = join([self._held_rows, *(offer.new_rows for offer in offers)])
        order = known.argsort(kind="stable")
        self._held = variables
        self._held_rows = take(known_rows, order[np.searchsorted(known[order], variables)])

    def _ask(self, *call: Any) -> list[Any]:
        """Every shard's reply to this call, which it makes after those that were queued."""
        replies = self._send(self._shards, self._queued_rows, [*self._queued_calls, call])
        self._queued_rows = None
        self._queued_calls = []
        for _ in range(ATTEMPTS):
            lost = [shard for shard, reply in replies.items() if _is_forgotten(reply)]
            if not lost:
                return list(replies.values())
            self._rebuild(lost)
            replies |= self._send(lost, None, [call])
        raise killed_workers()

    def _send(self, shards: list[int], rows: RemoteRows | None, calls: list[Call]) -> dict[int, Any]:
        return self.matrix.actors.ask(dict.fromkeys(shards, ("solve", (rows, calls))))

    def _send_needed_rows(self, shards: list[int], needed: list[Array]) -> None:
        """So that these shards can flush their sums. One that is lost meanwhile says so at the next request."""
        sources = np.unique(np.concatenate([np.arange(0), *needed]))
        for batch in self.matrix.batches(sources.size):
            rows = RemoteRows(sources[batch], self.matrix.rows(self.problem.samples[sources[batch]]))
            is_last_batch = batch.stop >= sources.size
            self._send(shards, rows, [("flush", is_last_batch)])

    def _rebuild(self, shards: list[int]) -> None:
        """From the current beta. The errors are float64, since the loss may have come in the middle of a proof."""
        self._pose(shards)
        replies = self._send(shards, None, [("start", np.float64, self._dtype)])
        self._send_needed_rows(shards, [reply for reply in replies.values() if not _is_forgotten(reply)])
        self._active_counts[shards] = self._sizes[shards]

    def _pose(self, shards: list[int]) -> None:
        support = np.flatnonzero(self._beta)
        requests = {}
        for shard in shards:
            variables = np.flatnonzero(self._owners == shard)
            own = replace(self.problem, start=self._beta).take(variables)
            own = replace(own, samples=own.samples - self.matrix.edges[shard])
            share = Share(shard, variables, own, self.size, support, self._beta[support])
            requests[shard] = "pose", (share, self.memory)
        self.matrix.actors.ask(requests)


def _is_forgotten(reply: Any) -> bool:
    return isinstance(reply, str) and reply == FORGOTTEN
