"""The Newton system: (diag(penalty) + sigma Z' diag(rates) Z) step = -gradient, over the rows of free variables."""

from collections.abc import Callable

import numpy as np

from fastsvm.arrays import Array
from fastsvm.kernels.features import Features
from fastsvm.solver.linear import cholesky

MOST_FACTORED = 2048  # columns; the matrix then takes 32 MB
MOST_UPDATES = 8  # for each free variable, before the sum is made afresh and its rounding forgotten
CG_REDUCTION = 1e-3  # of the residual
MOST_CG_STEPS = 1000
# Conjugate gradients are preconditioned from this many free rows for each column. On 200,000 short texts that makes
# them 3 to 8 times as fast. With few rows the matrix is the identity plus a low rank, and news20 takes twice as long.
LEAST_ROWS_TO_PRECONDITION = 0.25


def dot(a: Array, b: Array) -> float:
    """Not by BLAS, which would bring threads of its own."""
    return float(np.einsum("i,i", a, b))


class Hessian:
    """Keeps the sum of outer products from step to step, since few variables become or cease to be free."""

    def __init__(self, features: Features, rates: Array, bias: float) -> None:
        self.features = features
        self.rates = rates
        self.bias = bias
        self.counted = np.zeros(rates.size, np.bool_)  # the variables in `products`
        self.products = np.empty((0, 0))
        self.updates = 0

    def take(self, variables: Array) -> "Hessian":
        """For some of the variables, among which are all the counted ones."""
        part = Hessian(self.features.take(variables), self.rates[variables], self.bias)
        part.counted = self.counted[variables]
        part.products = self.products
        part.updates = self.updates
        return part

    def adopt(self, part: "Hessian", variables: Array) -> None:
        """Go on from the sum that the result of `take` has reached."""
        self.counted[variables] = part.counted
        self.products = part.products
        self.updates = part.updates

    def solve(
        self, is_free: Array, sigma: float, penalty: Array, right_side: Array, must_stop: Callable[[], bool]
    ) -> Array:
        """The Newton step. `must_stop` is asked between steps of conjugate gradients."""
        if not penalty[-1] and not is_free.any():  # a free intercept then has no curvature, and borrows one row's
            penalty = np.append(penalty[:-1], sigma * self.rates.max() * self.bias**2)
        if penalty.size > MOST_FACTORED:
            free = is_free.nonzero()[0]
            return _conjugate_gradients(
                self.features.take(free), sigma * self.rates[free], penalty, right_side, must_stop
            )
        self._count(is_free)
        matrix = sigma * self.products
        diagonal = np.einsum("ii->i", matrix)[: penalty.size]
        diagonal[:] = np.abs(diagonal) + penalty
        return cholesky.solve(matrix, right_side)

    def _count(self, is_free: Array) -> None:
        """Make `products` the sum over these variables: by its changes, or afresh where that is cheaper or due."""
        changed = (is_free != self.counted).nonzero()[0]
        free_count = np.count_nonzero(is_free)
        self.updates += changed.size
        if changed.size >= free_count or self.updates > MOST_UPDATES * free_count:
            free = is_free.nonzero()[0]
            self.products = self.features.take(free).outer_products(self.rates[free])
            self.updates = 0
        elif changed.size:
            weights = np.where(is_free[changed], self.rates[changed], -self.rates[changed])
            self.products = self.products + self.features.take(changed).outer_products(weights)
        self.counted = is_free


def _conjugate_gradients(
    features: Features, rates: Array, penalty: Array, right_side: Array, must_stop: Callable[[], bool]
) -> Array:
    """For more columns than can be factored. It may stop early, and still gives a direction of descent.

    With many rows the diagonal is the preconditioner, since a common word's column far outweighs a rare one's.
    """
    diagonal = np.ones(penalty.size)
    if rates.size >= LEAST_ROWS_TO_PRECONDITION * penalty.size:
        diagonal = penalty + features.combine_squares(rates)
    solution = np.zeros(right_side.size)
    residual = right_side.copy()
    direction = residual / diagonal
    scaled_norm = dot(residual, direction)
    goal = CG_REDUCTION**2 * dot(residual, residual)
    for _ in range(MOST_CG_STEPS):
        if dot(residual, residual) <= goal:
            break
        product = penalty * direction + features.combine(rates * features.project(direction))
        curvature = dot(direction, product)
        if not curvature > 0:
            break
        length = scaled_norm / curvature
        solution += length * direction
        residual -= length * product
        scaled = residual / diagonal
        last_scaled_norm = scaled_norm
        scaled_norm = dot(residual, scaled)
        direction *= scaled_norm / last_scaled_norm
        direction += scaled
        if must_stop():
            break
    return solution
