"""The kernel expansions of a model: one for each pair of classes, or a single one."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fastsvm.arrays import Array, Matrix, compact
from fastsvm.model.terms import Terms, pair_number
from fastsvm.runtime.threads import Threads


def class_pairs(count: int) -> Array:
    """The machines in their order, a row for each. A task without classes has the one pair (0, 0)."""
    codes = np.arange(count)
    return np.array((codes[:, None] < codes).nonzero()).T if count > 2 else np.array([[0, count - 1]])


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
        return [(i, j) for i, j in class_pairs(self.counts.size).tolist()]

    @cached_property
    def terms(self) -> Terms:
        lines, positions = self.coefficients.nonzero()
        classes = self.counts.size
        own = np.arange(classes).repeat(self.counts)[positions]
        machines = pair_number(np.minimum(own, lines), np.maximum(own, lines + 1), classes)
        order = (machines * self.support.size + positions).argsort()
        starts = np.searchsorted(machines[order], np.arange(self.intercepts.size + 1))
        return Terms(starts, positions[order].astype(np.uint32), self.coefficients[lines, positions][order])

    def expansion(self, pair: tuple[int, int]) -> tuple[Array, Array]:
        """The positions of one machine's vectors, and their coefficients."""
        starts, positions, coefficients = self.terms
        number = pair_number(*pair, self.counts.size) if pair[1] else 0
        own = slice(starts[number], starts[number + 1])
        return positions[own].astype(np.intp), coefficients[own]

    def hyperplanes(self, balanced: bool) -> Matrix:
        """For a linear kernel, w for each machine. `balanced` says that each machine's coefficients sum to 0."""
        count = self.intercepts.size
        if isinstance(self.vectors, np.ndarray):
            # Then the origin is free, and moving it into the data keeps a large offset from cancelling.
            origin = self.vectors[0][:, None] if balanced and len(self.vectors) else 0.0
            w = np.zeros((self.vectors.shape[1], count))
            self.terms.add_sums(np.subtract(self.vectors.T, origin, order="C"), w, Threads())
            return np.ascontiguousarray(w.T)
        from scipy.sparse import csr_array

        starts, positions, weights = self.terms
        used = np.unique(self.vectors.indices)
        w = csr_array((weights, positions, starts), shape=(count, self.support.size)) @ compact(self.vectors, used)
        return csr_array((w.data, used[w.indices], w.indptr), shape=(count, self.vectors.shape[1]))

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "terms"}
