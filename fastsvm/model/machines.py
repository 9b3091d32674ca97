"""The kernel expansions of a model: one for each pair of classes, or a single one."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from fastsvm.matrices import Array, Matrix, compact


def class_pairs(count: int) -> list[tuple[int, int]]:
    """The machines in their order. A task without classes has the one pair (0, 0)."""
    return list(combinations(range(count), 2)) or [(0, 0)]


@dataclass(frozen=True, eq=False)
class Machines:
    """score = sum of coefficient * K(vector, x) + intercept. For classes i < j, a score of 0 or more means j.

    Vectors are grouped by class and stored once. One of class i has its coefficient against class j in row j - 1
    if j > i, and in row j otherwise, as in LIBSVM.
    """

    vectors: Matrix  # scaled; without columns for a precomputed kernel
    support: Array  # each vector's row number in the training data, from 0
    counts: Array  # vectors per class; a single count where there are no classes
    coefficients: Array  # y alpha
    intercepts: Array  # b, per machine
    bounds: Array  # per vector: alpha <= bound / divisor
    divisors: Array  # per machine: 1, but for nu-SVC and the hard margin, which are solved unscaled
    steps: Array  # that the solver took, per machine

    @property
    def pairs(self) -> list[tuple[int, int]]:
        return class_pairs(self.counts.size)

    @property
    def starts(self) -> Array:
        """Class c has the vectors from starts[c] to starts[c + 1]."""
        return np.concatenate([[0], self.counts.cumsum()])

    def expansion(self, pair: tuple[int, int]) -> tuple[Array, Array]:
        """The positions of one machine's vectors, and their coefficients."""
        (i, j), starts = pair, self.starts
        positions = np.arange(starts[i], starts[i + 1])
        coefficients = self.coefficients[max(0, j - 1), positions]
        if i != j:
            later = np.arange(starts[j], starts[j + 1])
            positions = np.concatenate([positions, later])
            coefficients = np.concatenate([coefficients, self.coefficients[i, later]])
        return positions[coefficients != 0], coefficients[coefficients != 0]

    def hyperplanes(self, balanced: bool) -> Matrix:
        """For a linear kernel, w for each machine. `balanced` says that each machine's coefficients sum to 0."""
        parts = [self.expansion(pair) for pair in self.pairs]
        if isinstance(self.vectors, np.ndarray):
            # Then the origin is free, and moving it into the data keeps a large offset from cancelling.
            vectors = self.vectors - self.vectors[0] if balanced and len(self.vectors) else self.vectors
            return np.array([np.einsum("i,ij->j", weights, vectors[positions]) for positions, weights in parts])
        from scipy.sparse import csr_array

        positions, weights = map(np.concatenate, zip(*parts, strict=True))
        starts = np.cumsum([0, *(part[0].size for part in parts)])
        used = np.unique(self.vectors.indices)
        w = csr_array((weights, positions, starts), shape=(len(parts), self.support.size)) @ compact(self.vectors, used)
        return csr_array((w.data, used[w.indices], w.indptr), shape=(len(parts), self.vectors.shape[1]))
