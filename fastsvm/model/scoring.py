"""The machines' scores for new rows. A row's score has the same bits in any batch, at any thread count."""

import numpy as np

from fastsvm.arrays import Array, Matrix, compact, csr, dense, read_only
from fastsvm.errors import DataError
from fastsvm.kernels.function import Kernel
from fastsvm.kernels.given import call_kernel, spans
from fastsvm.model.machines import Machines
from fastsvm.runtime.parallel_loops import shared_sums
from fastsvm.runtime.threads import Threads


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

    def unbeaten(self, row: Matrix, threads: Threads) -> int:
        """A short cut for a lone row: the class that wins all of its pairs. -1 if none is found."""
        return -1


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
