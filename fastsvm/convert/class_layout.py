"""Vectors that each belong to one class, as LIBSVM's layout needs them.

The solver's vectors do: each takes part only in the pairs of its own class. One of a compressed model serves them all.
"""

import numpy as np

from fastsvm.arrays import Array
from fastsvm.model.machines import Machines
from fastsvm.model.terms import Terms


def has_own_classes(machines: Machines) -> bool:
    """Whether each vector has terms only in the machines of one class, so that `coefficients_by_class` is whole."""
    return not machines.are_pairs or bool(_is_in_own_class(machines).all())


def with_own_classes(machines: Machines) -> Machines:
    """The same scores, with a vector repeated for each further class that it has to stand in."""
    if has_own_classes(machines):
        return machines
    _, positions, coefficients = machines.terms
    owners = machines.terms.owners()
    classes = np.where(_is_in_own_class(machines), machines.vector_classes[positions], machines.sides[owners, 0])
    copies, new_positions = np.unique(classes * machines.vector_count + positions, return_inverse=True)
    return Machines(
        vectors=machines.vectors[copies % machines.vector_count],
        terms=Terms.of(machines.count, owners, new_positions, coefficients),
        intercepts=machines.intercepts,
        sides=machines.sides,
    )


def _is_in_own_class(machines: Machines) -> Array:
    """For each term."""
    sides = machines.sides[machines.terms.owners()]
    return (sides == machines.vector_classes[machines.terms.positions, None]).any(axis=1)
