"""What goes into the fit of a batch of machines, and what comes out. The machines' arrays lie end to end."""

from typing import NamedTuple

import numpy as np

from fastsvm.arrays import Array
from fastsvm.segments import Segments


class Examples(NamedTuple):
    """The training rows of each machine."""

    segments: Segments
    rows: Array  # of the Gram matrix, rising within each machine
    target: Array  # -1 or +1, or a value to predict
    weights: Array  # all above 0

    def find(self, owners: Array, rows: Array) -> Array:
        """Where these rows of these machines stand."""
        return ((self.segments.owners << 40) + self.rows).searchsorted((owners << 40) + rows)

    def take(self, index: Array | slice) -> "Examples":
        """Some examples of one machine."""
        rows = self.rows[index]
        return Examples(Segments([rows.size]), rows, self.target[index], self.weights[index])


class Support(NamedTuple):
    """The examples whose coefficient is not 0."""

    owners: Array  # each one's machine
    rows: Array
    coefficients: Array

    @classmethod
    def of(cls, examples: Examples, beta: Array) -> "Support":
        places = beta.nonzero()[0]
        return cls(examples.segments.owners[places], examples.rows[places], beta[places])


class Fitted(NamedTuple):
    """The kernel expansions, with the figures of their proofs. All but `support` have an entry for each machine."""

    support: Support
    intercepts: Array
    divisors: Array  # what the solver's beta was divided by
    statuses: Array
    dual_objectives: Array  # maximised, and so the negatives of those that LIBSVM prints
    violations: Array
    violation_bounds: Array  # with all that float64 rounding could hide
    tolerances: Array  # that those had to be within
    gaps: Array
    steps: Array
    epsilons: Array  # half the width of a regression's tube, over the scaled target
    sigmoids: Array  # slope and offset, once calibrated
    primal_w: Array  # of objects: None, or the w that the model should store in place of the support's sum

    def by_example(self, examples: Examples) -> Array:
        """The solver's beta for each example."""
        owners, rows, coefficients = self.support
        beta = np.zeros(examples.rows.size)
        beta[examples.find(owners, rows)] = coefficients * self.divisors[owners]
        return beta
