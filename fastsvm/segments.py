"""Arrays that hold the values of several machines, one machine after another."""

from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise

import numpy as np

from fastsvm.arrays import Array


def ranges(firsts: Array, lengths: Array) -> Array:
    """The ranges of these lengths from these first numbers, end to end."""
    return (firsts + lengths - lengths.cumsum()).repeat(lengths) + np.arange(lengths.sum())


class Segments:
    """Where each machine's values lie. No run is empty."""

    def __init__(self, sizes: Array | list[int]) -> None:
        self.sizes, self.count = np.asarray(sizes), len(sizes)
        self.edges = np.zeros(self.count + 1, np.int64)
        self.sizes.cumsum(out=self.edges[1:])

    def __getitem__(self, run: int) -> slice:
        return slice(self.edges[run], self.edges[run + 1])

    def __iter__(self) -> Iterator[slice]:
        return (slice(*ends) for ends in pairwise(self.edges.tolist()))

    @cached_property
    def owners(self) -> Array:
        """The run of each value."""
        return np.arange(self.count).repeat(self.sizes)

    def totals(self, values: Array) -> Array:
        return np.add.reduceat(values, self.edges[:-1], dtype=np.float64)
