"""The pieces of the second proof, which `explain` makes from a saved model. They share no code with the solver."""

from typing import NamedTuple

import numpy as np

from fastsvm.arrays import Array
from fastsvm.segments import Segments

AT_BOUND = 1 - 1e-12  # the division by the margin rounds alpha and its bound separately
ROUNDING = 1e-9  # relative, for what holds exactly in exact arithmetic


class Extremes(NamedTuple):
    """For each machine, over one group of multipliers."""

    highest_falling: Array  # the highest error whose beta can fall
    lowest_rising: Array  # the lowest error whose beta can rise


class Scored(NamedTuple):
    """Machines over their own training rows, end to end, in the units of the dual."""

    segments: Segments
    y: Array
    f: Array  # the float64 scores
    beta: Array
    bound: Array  # of alpha = |beta|
    weight: Array
    b: Array  # per machine

    def total(self, values: Array) -> Array:
        return self.segments.totals(values)

    def largest(self, values: Array, where: Array) -> Array:
        """For each machine; minus infinity where `where` selects nothing."""
        return np.maximum.reduceat(np.where(where, values, -np.inf), self.segments.edges[:-1])

    def smallest(self, values: Array, where: Array) -> Array:
        return -self.largest(-values, where)

    def half_norm(self) -> Array:
        """|w|^2 / 2"""
        return self.total(self.beta * (self.f - self.b[self.segments.owners])) / 2

    def alpha_sum(self) -> Array:
        return self.total(np.abs(self.beta))

    def loss(self, room: Array) -> Array:
        """The cost of the rows on the wrong side of their constraint."""
        return self.total(self.bound * np.maximum(-room, 0))

    def extremes(self, errors: Array, sign: int, members: Array | bool = True) -> Extremes:
        """Of the members' multipliers that lie between 0 and sign * bound."""
        alpha = np.maximum(sign * self.beta, 0)
        can_shrink = members & (alpha > 0)
        can_grow = members & (alpha < AT_BOUND * self.bound)
        falls, rises = (can_shrink, can_grow) if sign > 0 else (can_grow, can_shrink)
        return Extremes(self.largest(errors, falls), self.smallest(errors, rises))

    def extremes_by_class(self) -> tuple[Extremes, Extremes]:
        return self.extremes(self.f - 1, 1, self.y > 0), self.extremes(self.f + 1, -1, self.y < 0)


class Figures(NamedTuple):
    """What differs between the formulations. The first two are per row, the others per machine."""

    room: Array  # how far a row is on the safe side of its constraint
    wrong_sign: Array  # how far its beta is on the forbidden side of 0
    violation: Array
    primal: Array
    dual: Array
    residual: Array  # of the equality constraints


def violation(*parts: Extremes) -> Array:
    """Of one group that is made of these parts."""
    highest = np.max([part.highest_falling for part in parts], axis=0)
    lowest = np.min([part.lowest_rising for part in parts], axis=0)
    return np.maximum(0.0, highest - lowest)


def violation_apart(first: Extremes, second: Extremes) -> Array:
    """Of two groups, each with a sum of its own."""
    return np.maximum(violation(first), violation(second))
