"""Choosing vectors one after another, and finding the coefficients with which they best stand in for all.

The choice is a pivoted Cholesky factorisation of the candidates' Gram matrix, K = F' F. Row t of F has the values, at
every candidate, of the t-th function of an orthonormal basis. The next pivot is the candidate with the largest squared
residual score over its remaining diagonal: the one that takes most from |w - projection of w|^2 (the f/P-greedy rule).

The projection matches the scores exactly at the chosen vectors. Least squares over all the candidates does better
between them, and support vectors lie where the class is decided. A penalty pulls it towards the projection.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg import cho_factor, cho_solve, solve_triangular

from fastsvm.arrays import Array, Matrix
from fastsvm.kernels.function import Kernel
from fastsvm.kernels.gram import TileGram
from fastsvm.kernels.tile.vectors import padded
from fastsvm.runtime.threads import Threads

POOL = 512  # candidates, among which a block of pivots is chosen before all the others are brought up to date
MOST_PIVOTS = 64  # in a block
SPAN = 1024  # columns in one thread's matrix product. It is fixed, so that no bit depends on the thread count
# A candidate this close to the span of the chosen ones would need huge coefficients, which cancel in every score.
LEAST_DIAGONAL = 1e-7  # as a share of its own K(x, x)
# On the squared distance from the projection, in units of the mean K(x, x). On three data sets, 1e-4 did about as
# well, and 1 a little worse.
PENALTY = 1e-2


def bytes_needed(candidates: int, capacity: int, machines: int) -> int:
    """For the factor, the normal matrix with two copies to solve with, and a block's temporaries."""
    by_candidate = candidates * (capacity + 3 * MOST_PIVOTS + 3 * machines)
    pool = min(POOL, candidates)
    return 8 * (by_candidate + capacity * (3 * capacity + pool) + 4 * pool * pool)


class Basis:
    """Up to `capacity` of the `candidates`. `sums` has each candidate's score without the intercept, by machine."""

    def __init__(self, candidates: Matrix, sums: Array, kernel: Kernel, capacity: int, threads: Threads) -> None:
        self.gram = TileGram(candidates, kernel, threads)
        self.threads = threads
        self.count = len(sums)
        self.capacity = capacity
        self.write_rows = self.gram.row_writer(np.arange(self.count), np.float64, threads)
        self.rng = np.random.default_rng(0)
        self.chosen: list[int] = []
        self.factor = np.empty((capacity, self.count))  # F
        self.normal = np.zeros((capacity, capacity))  # the lower triangle of F F'
        self.projection = np.empty((capacity, sums.shape[1]))  # w in the orthonormal basis
        self.residuals = sums.copy()
        self.first_diagonal = np.concatenate(
            [self._block(np.arange(self.count)[span]).diagonal().copy() for span in _spans(self.count, MOST_PIVOTS)]
        )
        self.diagonal = self.first_diagonal.copy()

    def grow_to(self, size: int) -> None:
        """It stops short at the capacity, or where the chosen vectors span all the others."""
        size = min(size, self.capacity)
        while len(self.chosen) < size:
            self.threads.check()
            pivots = self._choose(min(size - len(self.chosen), MOST_PIVOTS))
            if not pivots.size:
                return
            self._append(pivots)

    def coefficients(self) -> Array:
        """A row for each chosen vector, and a column for each machine."""
        size = len(self.chosen)
        factor = self.factor[:size]
        normal = self.normal[:size, :size].copy(order="F")
        normal.flat[:: size + 1] += PENALTY * self.first_diagonal.mean()
        correction = cho_solve(cho_factor(normal, lower=True, overwrite_a=True), factor @ self.residuals)
        del normal
        return solve_triangular(factor[:, self.chosen], self.projection[:size] + correction, check_finite=False)

    def _block(self, index: Array) -> Array:
        return self.gram.block(index, np.float64, self.threads)[:, : index.size]

    def _gains(self, index: Array | slice, residuals: Array, diagonal: Array) -> Array:
        is_usable = diagonal > LEAST_DIAGONAL * self.first_diagonal[index]
        squares = np.einsum("ij,ij->i", residuals, residuals)
        return np.divide(squares, diagonal, out=np.full(diagonal.size, -1.0), where=is_usable)

    def _choose(self, count: int) -> Array:
        """The greedy rule within a pool. The best candidates are often neighbours, so half of the pool is random."""
        gains = self._gains(slice(None), self.residuals, self.diagonal)
        ranked = np.argsort(-gains, kind="stable")[: np.count_nonzero(gains > 0)]
        if not ranked.size:
            return ranked
        pool = np.concatenate([ranked[: POOL // 2], self.rng.permutation(ranked[POOL // 2 :])[: POOL // 2]])
        known = self.factor[: len(self.chosen), pool]
        remainder = self._block(pool) - known.T @ known
        residuals = self.residuals[pool]
        diagonal = remainder.diagonal().copy()
        rows = np.zeros((count, pool.size))
        pivots = []
        for step in range(count):
            gains = self._gains(pool, residuals, diagonal)
            best = gains.argmax()
            if gains[best] <= 0:
                break
            root = np.sqrt(diagonal[best])
            rows[step] = (remainder[best] - rows[:step, best] @ rows[:step]) / root
            residuals -= np.outer(rows[step], residuals[best] / root)
            diagonal -= np.square(rows[step])
            pivots.append(pool[best])
        return np.array(pivots, np.intp)

    def _append(self, pivots: Array) -> None:
        start = len(self.chosen)
        stop = start + pivots.size
        values = np.empty((pivots.size, padded(self.count, np.float64)))
        self.write_rows(pivots, values, np.arange(pivots.size), self.threads)
        known = self.factor[:start, pivots]
        triangle = np.linalg.cholesky(values[:, pivots] - known.T @ known)
        new_rows = self.factor[start:stop]

        def fill_rows(span: slice) -> None:
            remainder = values[:, span] - known.T @ self.factor[:start, span]
            new_rows[:, span] = solve_triangular(triangle, remainder, lower=True, check_finite=False)

        def fill_normal(span: slice) -> None:
            self.normal[start:stop, span] = new_rows @ self.factor[span].T

        self._for_each(fill_rows, _spans(self.count, SPAN))
        self._for_each(fill_normal, _spans(stop, 2 * MOST_PIVOTS))
        self.projection[start:stop] = solve_triangular(triangle, self.residuals[pivots], lower=True)
        self.residuals -= new_rows.T @ self.projection[start:stop]
        self.diagonal -= np.einsum("ij,ij->j", new_rows, new_rows)
        self.diagonal[pivots] = 0.0
        self.chosen += pivots.tolist()

    def _for_each(self, work: Callable[[slice], None], spans: list[slice]) -> None:
        self.threads.map(lambda span, _: work(span), spans)


def _spans(count: int, size: int) -> list[slice]:
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]
