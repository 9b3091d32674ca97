"""The machines' scores for new rows. A row's score has the same bits in any batch, at any thread count."""

from functools import cached_property

import numpy as np

from fastsvm.errors import DataError
from fastsvm.kernels.function import Kernel
from fastsvm.kernels.given import call_kernel, spans
from fastsvm.kernels.layout import Panels, SparseLayout
from fastsvm.kernels.space import Space
from fastsvm.kernels.vectors import padded
from fastsvm.matrices import Array, Matrix, aligned, compact, csr, dense, read_only
from fastsvm.model.duplicates import LEAST_COPIED, Duplicates
from fastsvm.model.fingerprint import row_keys
from fastsvm.model.machines import Machines
from fastsvm.team import shared_sums
from fastsvm.threads import Threads

SCREENING_FROM = 50e3  # nanoseconds of float32 work; a smaller batch goes straight to float64
LEAST_ROWS = 16  # fewer take as long, since they wait for the vectors to come from memory


def finite(scores: Array) -> Array:
    if np.count_nonzero(np.isfinite(scores)) < scores.size:
        raise DataError("A score is not finite: the features hold NaN or infinity, or overflow the kernel.")
    return scores


class Scorer:
    """For a precomputed or callable kernel. The subclasses compute the values themselves."""

    keeps_sparse = False  # whether sparse rows are scored without being made dense

    def __init__(self, machines: Machines, kernel: Kernel) -> None:
        self.machines, self.kernel = machines, kernel

    def scores(self, matrix: Matrix, threads: Threads) -> Array:
        """Float64, one column per machine."""
        machines = self.machines
        scores = np.tile(machines.intercepts, (matrix.shape[0], 1))
        for rows in spans(len(scores) if machines.support.size else 0):
            if self.kernel.function is None:
                values = dense(matrix[rows]).take(machines.support, axis=1)
            else:
                values = call_kernel(self.kernel, matrix[rows], machines.vectors)
            machines.terms.add_sums(np.ascontiguousarray(values, np.float64), scores[rows], threads)
        return scores

    def signs(self, matrix: Matrix, threads: Threads) -> Array:
        """For a single machine, whether each float64 score is 0 or more."""
        return finite(self.scores(matrix, threads))[:, 0] >= 0


class LinearScorer(Scorer):
    def __init__(self, machines: Machines, kernel: Kernel, balanced: bool) -> None:
        super().__init__(machines, kernel)
        self.w, self.keeps_sparse = machines.hyperplanes(balanced), True
        if isinstance(self.w, np.ndarray):
            self.by_feature = np.ascontiguousarray(self.w.T)
        else:
            self.used = np.unique(self.w.indices)
            self.by_feature = compact(self.w, self.used).T.tocsr()

    def scores(self, matrix: Matrix, threads: Threads) -> Array:
        if not isinstance(self.w, np.ndarray):
            products = dense(compact(csr(matrix), self.used) @ self.by_feature)
        elif isinstance(matrix, np.ndarray):  # not BLAS, whose rounding depends on the batch
            products, rows = np.empty((len(matrix), len(self.w))), read_only(matrix.astype(np.float64, copy=False))
            threads.run(_multiply, len(rows), 2 + 0.15 * self.w.size, rows, self.w, self.by_feature, products)
        else:
            products = matrix @ self.by_feature
        return np.add(products, self.machines.intercepts, order="C")


@shared_sums
def _multiply(start: int, stop: int, _: int, rows: Array, w: Array, by_feature: Array, out: Array) -> None:
    """rows @ w.T, with the longer of w's two axes in the vector loop."""
    machines, features = w.shape
    for row in range(start, stop):
        for machine in range(machines):
            total = 0.0
            for feature in range(features if features >= machines else 0):
                total += rows[row, feature] * w[machine, feature]
            out[row, machine] = total
        for feature in range(features if features < machines else 0):
            value = rows[row, feature]
            for machine in range(machines):
                out[row, machine] += value * by_feature[feature, machine]


class TileScorer(Scorer):
    def __init__(self, machines: Machines, kernel: Kernel, threads: Threads) -> None:
        super().__init__(machines, kernel)
        vectors, self.coefficients = machines.vectors, machines.coefficients[0]
        if machines.intercepts.size == 1:
            vectors, self.coefficients = _without_copies(vectors, self.coefficients)
        self.space = Space(vectors, kernel, threads)
        self.panels, self.weights = self._pack(np.float64, threads)
        self.mass, self.intercept = float(np.abs(self.weights).sum()), float(machines.intercepts[0])
        self.row_cost = self.space.layout.cost * self.coefficients.size
        self.keeps_sparse = isinstance(self.space.layout, SparseLayout) and self.space.layout.centre is None
        self.can_screen = kernel.radial and self.space.float32_error() < np.inf

    def _pack(self, dtype: type, threads: Threads) -> tuple[Panels, Array]:
        count = self.coefficients.size
        weights: Array = np.zeros(padded(count, dtype), dtype)
        weights[:count] = self.coefficients
        return self.space.pack(np.arange(count), dtype, threads), weights

    @cached_property
    def _narrow(self) -> tuple[Panels, Array]:
        with np.errstate(over="ignore"):  # an infinite weight leaves every row in doubt
            return self._pack(np.float32, Threads())

    def scores(self, matrix: Matrix, threads: Threads) -> Array:
        machines, rows, index = self.machines, self.space.adopt(matrix, threads), np.arange(matrix.shape[0])
        if machines.intercepts.size == 1:
            return self.space.sums(rows, index, self.panels, self.weights, threads)[:, :1] + self.intercept
        scores, width = np.empty((index.size, machines.intercepts.size)), self.panels.norms.size
        scores[:] = machines.intercepts
        height = max(1, min(index.size, threads.count * (96 if self.panels.depth > 192 else 32)))
        values = aligned(height * width, np.float64).reshape(height, width)
        for first in range(0, index.size, height):
            part = slice(first, first + height)
            self.space.fill(rows, index[part], self.panels, values, index[:height], threads)
            machines.terms.add_sums(values, scores[part], threads)
        return scores

    def signs(self, matrix: Matrix, threads: Threads) -> Array:
        """Float32 settles every row whose score is further from 0 than its worst-case rounding."""
        if not self.can_screen or max(matrix.shape[0], LEAST_ROWS) * self.row_cost < SCREENING_FROM:
            return super().signs(matrix, threads)
        rows, (panels, weights) = self.space.adopt(matrix, threads), self._narrow
        sums = self.space.sums(rows, np.arange(matrix.shape[0]), panels, weights, threads)
        scores = sums[:, 0] + self.intercept
        doubtful = (~(np.abs(scores) > self.space.rounding(rows.norms, sums[:, 1], self.mass))).nonzero()[0]
        if doubtful.size:
            scores[doubtful] = (
                self.space.sums(rows, doubtful, self.panels, self.weights, threads)[:, 0] + self.intercept
            )
        return finite(scores) >= 0


def _without_copies(vectors: Matrix, coefficients: Array) -> tuple[Matrix, Array]:
    """Equal vectors are scored as one."""
    everyone = np.ones(coefficients.size)
    duplicates = (
        Duplicates.find(vectors, row_keys(vectors), everyone, everyone) if everyone.size >= LEAST_COPIED else None
    )
    if duplicates is None:
        return vectors, coefficients
    firsts = duplicates.weights.nonzero()[0]
    return vectors[firsts], np.bincount(duplicates.first, coefficients)[firsts]


def make_scorer(machines: Machines, kernel: Kernel, balanced: bool, threads: Threads) -> Scorer:
    if kernel.name in ("precomputed", "callable") or not machines.support.size:
        return Scorer(machines, kernel if machines.support.size else Kernel("precomputed"))
    if kernel.name == "linear":
        return LinearScorer(machines, kernel, balanced)
    return TileScorer(machines, kernel, threads)
