"""Arrays that hold the values of several machines, one machine's segment after another."""

from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise

import numpy as np

from fastsvm.arrays import Array


def ranges(firsts: Array, lengths: Array) -> Array:
    """The ranges of these lengths from these first numbers, end to end."""
    return (firsts + lengths - lengths.cumsum()).repeat(lengths) + np.arange(lengths.sum())


class Segments:
    """Where each machine's values lie. Indexing or iterating gives slices. No segment is empty."""

    def __init__(self, sizes: Array | list[int]) -> None:
        self.sizes = np.asarray(sizes)
        self.count = len(sizes)
        self.edges = np.zeros(self.count + 1, np.int64)
        self.sizes.cumsum(out=self.edges[1:])

    def __getitem__(self, segment: int) -> slice:
        return slice(self.edges[segment], self.edges[segment + 1])

    def __iter__(self) -> Iterator[slice]:
        return (slice(start, stop) for start, stop in pairwise(self.edges.tolist()))

    @cached_property
    def owners(self) -> Array:
        """The segment of each value."""
        return np.arange(self.count).repeat(self.sizes)

    def totals(self, values: Array) -> Array:
        """The sum of each segment's values, in float64."""
        return np.add.reduceat(values, self.edges[:-1], dtype=np.float64)
