"""The machines' scores for new rows. A row's score has the same bits in any batch, at any thread count."""

from copy import copy
from typing import Self

import numpy as np

from fastsvm.arrays import Array, Matrix, compact, csr, dense, read_only
from fastsvm.errors import DataError
from fastsvm.kernels.domain import unseen_norms
from fastsvm.kernels.function import Kernel
from fastsvm.kernels.given import call_kernel, spans
from fastsvm.model.machines import Machines
from fastsvm.runtime.parallel_loops import shared, shared_sums
from fastsvm.runtime.threads import Threads

SMALL_W = 1 << 20  # a sparse w of up to this many places is made dense, however few of them are filled


def finite(scores: Array) -> Array:
    if np.count_nonzero(np.isfinite(scores)) < scores.size:
        raise DataError("A score is not finite: the features hold NaN or infinity, or overflow the kernel.")
    return scores


class Scorer:
    """For a kernel whose values the user gives. The subclasses compute the values themselves."""

    keeps_sparse = False  # whether sparse rows are scored without being made dense
    notices_non_finite = False  # whether each NaN or infinity in a dense row makes a score that is not finite

    def __init__(self, machines: Machines, kernel: Kernel) -> None:
        self.kernel = kernel
        self.vectors = machines.vectors
        self.terms = machines.terms
        self.intercepts = machines.intercepts

    def scores(self, matrix: Matrix, threads: Threads) -> Array:
        """Float64, one column per machine."""
        scores = np.tile(self.intercepts, (matrix.shape[0], 1))
        if not self.terms.positions.size:
            return scores
        for rows in spans(len(scores)):
            if self.kernel.is_precomputed:
                values = dense(matrix[rows]).take(self.vectors[:, 0].astype(np.intp), axis=1)
            else:
                values = call_kernel(self.kernel, matrix[rows], self.vectors)
            self.terms.add_sums(np.ascontiguousarray(values, np.float64), scores[rows], threads)
        return scores

    def signs(self, matrix: Matrix, threads: Threads) -> Array:
        """For a single machine, whether each float64 score is 0 or more."""
        return finite(self.scores(matrix, threads))[:, 0] >= 0

    def outright_winner(self, row: Matrix, classes: int, threads: Threads) -> int:
        """A short cut for a lone row: the class that wins all of its pairs. -1 if none is found."""
        return -1

    def of_machines(self, machines: Array) -> Self:
        """A scorer for only these machines, which shares the packed vectors."""
        part = copy(self)
        part.terms = self.terms.take(machines)
        part.intercepts = self.intercepts[machines]
        return part


class LinearScorer(Scorer):
    """Scores by w, however many vectors there are."""

    keeps_sparse = True

    def __init__(self, machines: Machines, kernel: Kernel) -> None:
        super().__init__(machines, kernel)
        self._set_w(machines.hyperplanes())

    def _set_w(self, w: Matrix) -> None:
        self.w = w
        self.notices_non_finite = isinstance(w, np.ndarray)
        if not isinstance(w, np.ndarray) and w.shape[0] * w.shape[1] <= max(8 * w.nnz, SMALL_W):
            self.by_feature = w.T.toarray(order="C")
        elif isinstance(w, np.ndarray):
            self.by_feature = np.ascontiguousarray(w.T)
        else:
            self.used = np.unique(w.indices)
            self.by_feature = compact(w, self.used).T.tocsr()

    def scores(self, matrix: Matrix, threads: Threads) -> Array:
        if not isinstance(self.by_feature, np.ndarray):
            products = dense(compact(csr(matrix), self.used) @ self.by_feature)
        elif isinstance(matrix, np.ndarray) and isinstance(self.w, np.ndarray):
            # Not BLAS, whose rounding depends on the batch.
            products = np.empty((len(matrix), len(self.w)))
            rows = read_only(matrix)
            threads.run(_multiply, len(rows), 2 + 0.15 * self.w.size, rows, self.w, self.by_feature, products)
        else:
            rows = csr(matrix)
            products = np.zeros((rows.shape[0], self.intercepts.size))
            row_ns = 5 + (1 + 0.3 * self.intercepts.size) * rows.nnz / max(1, len(products))
            entries = map(read_only, (rows.indptr, rows.indices, rows.data))
            threads.run(_multiply_sparse, len(products), row_ns, *entries, self.by_feature, products)
        return np.add(products, self.intercepts, order="C")

    def of_machines(self, machines: Array) -> Self:
        part = super().of_machines(machines)
        part._set_w(self.w[machines])
        return part


def scores_of_any_width(scorer: Scorer, matrix: Matrix, width: int, threads: Threads) -> Array:
    """Sparse rows may have features past the `width` of training.

    Those are 0 in every vector, so they add to each distance, and to no product. The tile adds them to a ratio's norms.
    """
    if isinstance(matrix, np.ndarray) or matrix.shape[1] == width or scorer.kernel.is_ratio:
        return finite(scorer.scores(matrix, threads))
    kernel = scorer.kernel
    scores = finite(scorer.scores(matrix[:, :width], threads))
    if not kernel.radial:
        return scores
    extra = unseen_norms(kernel, matrix, width)[:, None]
    further_off = (scores - scorer.intercepts) * np.exp(-kernel.gamma * extra) + scorer.intercepts
    return np.where(extra > 0, further_off, scores)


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


@shared
def _multiply_sparse(
    start: int, stop: int, _: int, starts: Array, columns: Array, values: Array, by_feature: Array, out: Array
) -> None:
    """out += rows @ by_feature, for rows in CSR."""
    for row in range(start, stop):
        entries = range(np.uint64(starts[row]), np.uint64(starts[row + 1]))
        scores = out[row]
        if scores.size == 1:  # the sum can then stay in a register
            total = 0.0
            for entry in entries:
                total += values[entry] * by_feature[np.uint64(columns[entry]), 0]
            scores[0] += total
            continue
        for entry in entries:
            value = values[entry]
            weights = by_feature[np.uint64(columns[entry])]
            for machine in range(scores.size):
                scores[machine] += value * weights[machine]
