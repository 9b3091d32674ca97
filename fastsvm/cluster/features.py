"""A linear kernel's rows on the shards, for the solver in w. A pass is one call to each shard, which keeps no state."""

from dataclasses import dataclass, replace

import numpy as np

from fastsvm.arrays import Array
from fastsvm.cluster.matrix import ShardedMatrix
from fastsvm.kernels.features import LocalFeatures


@dataclass(frozen=True)
class ShardedFeatures:
    """See Features for what each method promises. `local` has the shards' layout, and none of the rows."""

    matrix: ShardedMatrix
    local: LocalFeatures
    samples: Array

    @property
    def width(self) -> int:
        return self.local.width

    @property
    def entries(self) -> float:
        return self.local.entries

    def project(self, vector: Array) -> Array:
        return self._by_row("project", vector)

    def combine(self, weights: Array) -> Array:
        used = weights.nonzero()[0]
        return self.take(used)._summed("combine", weights[used])

    def combine_squares(self, weights: Array) -> Array:
        return self._summed("combine_squares", weights)

    def outer_products(self, weights: Array) -> Array:
        """A shard's processor may have vectors of another length, and so another padding."""
        products = self.local.outer_products(weights[:0])
        products[: self.width, : self.width] = self._summed("outer_products", weights)
        return products

    def norms(self) -> Array:
        return self._by_row("norms")

    def take(self, variables: Array) -> "ShardedFeatures":
        return replace(self, samples=self.samples[variables])

    def _by_row(self, name: str, *arguments: Array) -> Array:
        places = self._places()
        values = np.empty(self.samples.size)
        for shard, reply in self._ask(name, places, dict.fromkeys(places, arguments)).items():
            values[places[shard]] = reply
        return values

    def _summed(self, name: str, weights: Array) -> Array:
        places = self._places()
        replies = self._ask(name, places, {shard: (weights[own],) for shard, own in places.items()})
        return np.sum([reply[(slice(self.width),) * reply.ndim] for reply in replies.values()], axis=0)

    def _places(self) -> dict[int, Array]:
        """For each shard, where its rows stand among the samples."""
        owners = self.matrix.owners(self.samples)
        return {shard: (owners == shard).nonzero()[0] for shard in self.matrix.shards}

    def _ask(self, name: str, places: dict[int, Array], arguments: dict[int, tuple[Array, ...]]) -> dict[int, Array]:
        requests = {}
        for shard, own in places.items():
            rows = self.samples[own] - self.matrix.edges[shard]
            requests[shard] = "row_pass", (name, rows, self.width, self.local.bias, *arguments[shard])
        return self.matrix.actors.ask(requests)
