"""The back end for samples on a cluster's workers. A round is one round trip.

The driver keeps beta and the rows of the last offer. Changes and shrinking wait, and ride along with the next request.
"""

import threading
from dataclasses import replace
from typing import Any

import numpy as np

from fastsvm.arrays import Array
from fastsvm.cluster.matrix import ShardedMatrix
from fastsvm.cluster.rows import join, over, take
from fastsvm.cluster.shard import FORGOTTEN, Start
from fastsvm.cluster.state import Offer
from fastsvm.cluster.tasks import ATTEMPTS, killed_workers
from fastsvm.kernels.gram import TileGram
from fastsvm.kernels.tile.layout import Rows
from fastsvm.runtime.threads import Threads
from fastsvm.solver.backend import Intervals
from fastsvm.solver.problem import Problem
from fastsvm.solver.selection import Ranking
from fastsvm.solver.tally import Tally

Step = tuple[Any, ...]  # a method of ShardState, then its arguments


class ShardedBackend:
    """See Backend for what each method promises. `gram` has the shards' layout; `memory` is each one's cache."""

    def __init__(
        self, matrix: ShardedMatrix, gram: TileGram, problem: Problem, memory: float, threads: Threads
    ) -> None:
        self.matrix, self.gram, self.problem, self.memory, self.threads = matrix, gram, problem, memory, threads
        self.size, self.groups = problem.samples.size, problem.groups
        self.value_cost, self.rank = gram.cost, gram.rank
        self.beta, self.lock = problem.start.copy(), threading.Lock()
        self.owners = matrix.owners(problem.samples)
        self.sizes = np.bincount(self.owners)
        self.shards, self.active = np.flatnonzero(self.sizes).tolist(), self.sizes.copy()
        self.held = np.arange(0)  # the variables of the last offer
        self.held_rows = take(gram.space.rows, self.held)
        self.guests: tuple[Array, Rows] | None = None
        self.waiting: list[Step] = []
        self.dtype: type = np.float64
        self._pose(self.shards)

    @property
    def active_count(self) -> int:
        """As of the last offer."""
        return int(self.active.sum())

    @property
    def support_count(self) -> int:
        return int(np.count_nonzero(self.beta))

    @property
    def float32_noise(self) -> float:
        return max(self._ask(("noise",)))

    def start(self, dtype: type) -> None:
        self.dtype, self.active = dtype, self.sizes.copy()
        self._settle(self._ask(("begin", dtype, dtype)))

    def offer(self, kept: Array, count: int, ranking: Ranking) -> tuple[Array, Array]:
        total = self.active_count
        counts = self.sizes if total <= kept.size + count else count * self.active // total
        offers: list[Offer] = self._ask(("offer_rows", kept, counts, ranking, self.held))
        self.active[self.shards] = [offer.active_count for offer in offers]
        variables = np.concatenate([offer.variables for offer in offers])
        order = variables.argsort(kind="stable")
        known = np.concatenate([self.held, *(offer.fresh for offer in offers)])
        by_number = known.argsort(kind="stable")
        self.held = variables[order]
        places = by_number[np.searchsorted(known[by_number], self.held)]
        self.held_rows = take(join([self.held_rows, *(offer.rows for offer in offers)]), places)
        return self.held, np.hstack([offer.table for offer in offers]).take(order, axis=1)

    def block(self, variables: Array) -> Array:
        return over(self.gram, self.held_rows).block(np.searchsorted(self.held, variables), self.dtype, self.threads)

    def apply(self, variables: Array, betas: Array) -> None:
        if self.guests is not None:  # a request carries one batch of rows
            self._ask(("noise",))
        with self.lock:
            self.beta[variables] = betas
        self.guests = variables, take(self.held_rows, np.searchsorted(self.held, variables))
        self.waiting.append(("apply", variables, betas))

    def shrink(self, extremes: Intervals) -> None:
        self.waiting.append(("shrink", extremes))

    def restore(self) -> None:
        self._settle(self._ask(("restore",), ("wanted",)))
        self.active = self.sizes.copy()

    def verify(self, windows: Intervals) -> None:
        self._settle(self._ask(("verify", windows), ("wanted",)))

    def tally(self, levels: tuple[float, float] = (0.0, 0.0)) -> Tally:
        return Tally.merge(self._ask(("tally", levels)))

    def solution(self) -> Array:
        with self.lock:
            return self.beta.copy()

    def _ask(self, *steps: Step) -> list[Any]:
        """Every shard's reply to the last step, after those that were waiting."""
        replies = self._send(self.shards, self.guests, [*self.waiting, *steps])
        self.guests, self.waiting = None, []
        for _ in range(ATTEMPTS):
            if not (lost := [shard for shard, reply in replies.items() if _is_forgotten(reply)]):
                return list(replies.values())
            self._rebuild(lost)
            replies |= self._send(lost, None, list(steps))
        raise killed_workers()

    def _send(self, shards: list[int], guests: tuple[Array, Rows] | None, steps: list[Step]) -> dict[int, Any]:
        return self.matrix.actors.ask(dict.fromkeys(shards, ("solve", (guests, steps))))

    def _settle(self, wanted: list[Array], shards: list[int] | None = None) -> None:
        """Send the rows that the shards' sums wait for. One that is lost meanwhile says so at the next request."""
        sources = np.unique(np.concatenate(wanted))
        for batch in self.matrix.batches(sources.size):
            guests = sources[batch], self.matrix.rows(self.problem.samples[sources[batch]])
            self._send(shards or self.shards, guests, [("pay", batch.stop >= sources.size)])

    def _rebuild(self, shards: list[int]) -> None:
        """From the current beta. The errors are float64, since the loss may have come in the middle of a proof."""
        self._pose(shards)
        replies = self._send(shards, None, [("begin", np.float64, self.dtype)]).values()
        self._settle([self.held[:0], *(reply for reply in replies if not _is_forgotten(reply))], shards)
        self.active[shards] = self.sizes[shards]

    def _pose(self, shards: list[int]) -> None:
        support, requests = np.flatnonzero(self.beta), {}
        start = Start(self.size, support, self.beta[support])
        for shard in shards:
            variables = np.flatnonzero(self.owners == shard)
            problem = replace(self.problem, samples=self.problem.samples - self.matrix.edges[shard], start=self.beta)
            requests[shard] = "pose", (shard, variables, problem.take(variables), start, self.memory)
        self.matrix.actors.ask(requests)


def _is_forgotten(reply: Any) -> bool:
    return isinstance(reply, str) and reply == FORGOTTEN
