"""LIBSVM's layout of coefficients, which scikit-learn's `dual_coef_` and format 1 of the model file have too.

The vectors are grouped by class, and there is a row of coefficients for each other class. A vector of class i has its
coefficient against class j in row j - 1 if j > i, and in row j otherwise. Without classes there is one row.
`Machines.coefficients_by_class` gives the transpose of it.
"""

import numpy as np

from fastsvm.arrays import Array
from fastsvm.model.machines import one_against_one, one_against_rest
from fastsvm.model.terms import Terms, pair_number


def read_layout(counts: Array, coefficients: Array) -> tuple[Terms, Array]:
    """The terms and the sides of the machines. `counts` has the number of vectors in each class."""
    classes = counts.size
    sides = one_against_one(classes) if classes > 1 else one_against_rest(1)
    lines, positions = coefficients.nonzero()
    own = np.arange(classes).repeat(counts)[positions]
    owners = pair_number(np.minimum(own, lines), np.maximum(own, lines + 1), classes)
    return Terms.of(len(sides), owners, positions, coefficients[lines, positions]), sides
