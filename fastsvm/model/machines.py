"""The kernel expansions of a model, and the table that says which classes each one separates."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fastsvm.arrays import Array, Matrix, compact
from fastsvm.model.terms import Terms
from fastsvm.runtime.threads import Threads

REST = -1  # in place of a class: all the others
BALANCED = 1e-9  # coefficients sum to 0 but for rounding if their sum is within this share of their total size


def one_against_one(classes: int) -> Array:
    """The `sides` of a machine for each pair of classes: (0, 1), (0, 2), ..., (1, 2), ..."""
    codes = np.arange(classes)
    return np.ascontiguousarray(np.argwhere(codes[:, None] < codes))  # another layout would be compiled for again


def one_against_rest(classes: int) -> Array:
    """The `sides` of a machine for each class. A task without classes counts as having one."""
    sides = np.full((classes, 2), REST)
    sides[:, 1] = np.arange(classes)
    return sides


def sides_for(classes: int, multiclass: str) -> Array:
    """Two classes need only one machine, whatever `multiclass` says."""
    are_pairs = classes == 2 or (classes > 2 and multiclass == "ovo")
    return one_against_one(classes) if are_pairs else one_against_rest(classes)


def rest_shares(sides: Array, class_weights: Array | None, machines: Array | int, codes: Array) -> Array:
    """The share of its weight that a row of each class has in each machine.

    A class's weight counts in its own machine, and not where it is one of the rest. That is LIBLINEAR's rule.
    """
    if class_weights is None or sides[0, 0] != REST:
        return np.ones(codes.size)
    return np.where(sides[machines, 1] == codes, 1.0, 1 / class_weights[codes])


@dataclass(frozen=True, eq=False)
class Dual:
    """What ties the coefficients to the training rows, as the multipliers of the dual problem."""

    rows: Array  # per vector: its row in the training data, from 0
    classes: Array  # per vector: its class. The vectors are in the order of these
    bounds: Array  # per vector: alpha <= bound / divisor
    divisors: Array  # per machine: 1, but for nu-SVC and the hard margin, which are solved unscaled
    steps: Array  # per machine: how many the solver took


@dataclass(frozen=True, eq=False)
class Machines:
    """A machine's score is the sum of coefficient * K(vector, x) over its terms, plus its intercept."""

    vectors: Matrix  # scaled, and each stored once. For a precomputed kernel, one column: the number of its input
    terms: Terms
    intercepts: Array
    sides: Array  # per machine: the class that a score below 0 means, or REST, and the class of any other score
    dual: Dual | None = None  # None where the vectors are not known to be training rows
    expansion: "Machines | None" = None  # where the vectors are w: the solver's machines, with vectors of no columns

    def as_w(self, w: Matrix) -> "Machines":
        """The same linear machines with one vector each. These become their `expansion`."""
        numbers = np.arange(self.count)
        terms = Terms.of(self.count, numbers, numbers, np.ones(self.count))
        return Machines(w, terms, self.intercepts, self.sides, expansion=self)

    @property
    def solved(self) -> "Machines":
        """The machines whose terms are the multipliers. Use their `terms` and `dual`, and no vectors or intercepts."""
        return self.expansion or self

    @property
    def count(self) -> int:
        return self.intercepts.size

    @property
    def vector_count(self) -> int:
        return self.vectors.shape[0]

    @property
    def class_count(self) -> int:
        return int(self.sides[-1, 1]) + 1

    @property
    def are_pairs(self) -> bool:
        """Whether each machine separates two classes, and not one class from the rest."""
        return bool(self.sides[0, 0] != REST)

    @property
    def vector_numbers(self) -> Array:
        """Each vector's training row or, where that is unknown, its place in the model."""
        return np.arange(self.vector_count) if self.dual is None else self.dual.rows

    @cached_property
    def vector_classes(self) -> Array:
        """Without the training rows, it is the class that a vector's pairs share, or else that it speaks for."""
        if self.dual is not None:
            return self.dual.classes
        classes = np.zeros(self.vector_count, np.int64)
        if self.are_pairs:
            _, positions, coefficients = self.terms
            sides = self.sides[self.terms.owners()]
            # The two classes of one of each vector's machines, with the one that it speaks for first.
            choices = np.zeros((self.vector_count, 2), np.int64)
            choices[positions] = np.where(coefficients[:, None] > 0, sides[:, ::-1], sides)
            classes = choices[:, 0].copy()
            misplaced = positions[(sides != classes[positions, None]).all(axis=1)]
            classes[misplaced] = choices[misplaced, 1]
        return classes

    @property
    def counts(self) -> Array:
        """How many vectors each class has."""
        return np.bincount(self.vector_classes, minlength=self.class_count)

    @cached_property
    def by_class(self) -> Array:
        """A row for each class, with the machines that the class takes part in, rising."""
        if not self.are_pairs:
            return np.tile(np.arange(self.count), (self.class_count, 1))
        return self.sides.ravel().argsort(kind="stable").reshape(self.class_count, -1) // 2

    @cached_property
    def signs_by_class(self) -> Array:
        """For `by_class`: +1 where the class is the machine's positive side, otherwise -1."""
        is_positive = self.sides[self.by_class, 1] == np.arange(self.class_count)[:, None]
        return np.where(is_positive, 1.0, -1.0)

    def coefficients_by_class(self) -> Array:
        """A row for each vector, with its coefficient in each machine of its class, in the order of `by_class`."""
        own_machines = self.by_class + self.count * np.arange(self.class_count)[:, None]
        classes = self.vector_classes[self.terms.positions]
        places = own_machines.ravel().searchsorted(self.count * classes + self.terms.owners())
        table = np.zeros((self.vector_count, own_machines.shape[1]))
        table[self.terms.positions, places % table.shape[1]] = self.terms.coefficients
        return table

    def hyperplanes(self) -> Matrix:
        """For a linear kernel, w for each machine."""
        if self.expansion is not None:
            return self.vectors
        if isinstance(self.vectors, np.ndarray):
            return self._dense_hyperplanes(self.vectors)
        from scipy.sparse import csr_array

        starts, positions, coefficients = self.terms
        by_machine = csr_array((coefficients, positions, starts), shape=(self.count, self.vector_count))
        used = np.unique(self.vectors.indices)
        w = by_machine @ compact(self.vectors, used)
        return csr_array((w.data, used[w.indices], w.indptr), shape=(self.count, self.vectors.shape[1]))

    def _dense_hyperplanes(self, vectors: Array) -> Array:
        """The vectors are measured from the first of them, so that a large offset in the data does not cancel."""
        origin = vectors[0] if len(vectors) else np.zeros(vectors.shape[1])
        w = np.zeros((vectors.shape[1], self.count))
        self.terms.add_sums(np.subtract(vectors.T, origin[:, None], order="C"), w, Threads())
        owners = self.terms.owners()
        coefficients = self.terms.coefficients
        totals = np.bincount(owners, coefficients, self.count)
        is_unbalanced = np.abs(totals) > BALANCED * np.bincount(owners, np.abs(coefficients), self.count)
        if is_unbalanced.any():
            w += origin[:, None] * np.where(is_unbalanced, totals, 0.0)
        return np.ascontiguousarray(w.T)
