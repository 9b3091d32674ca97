"""Scorers for the kernels that the tile computes: one for a single machine, and one for several."""

from functools import cached_property

import numpy as np

from fastsvm.arrays import Array, Matrix, aligned
from fastsvm.kernels.function import Kernel
from fastsvm.kernels.tile.layout import Panels, SparseLayout
from fastsvm.kernels.tile.space import Space, for_lanes
from fastsvm.model.machines import Machines
from fastsvm.model.scoring import Scorer
from fastsvm.preprocess.duplicates import Duplicates
from fastsvm.preprocess.fingerprint import row_keys
from fastsvm.runtime.threads import Threads

SCREENING_FROM = 50e3  # nanoseconds of float32 work; a smaller batch goes straight to float64
LEAST_ROWS = 16  # fewer take as long, since they wait for the vectors to come from memory
# For each thread of a ManyScorer. With 7,000 vectors, 32 rows took 1.1 to 1.3 times as long as 64 or 128.
STORED_VALUES = 1 << 21
LEAST_STORED_ROWS = 32
MOST_STORED_ROWS = 96
_FIRST = np.zeros(1, np.int64)


class TileScorer(Scorer):
    def __init__(self, machines: Machines, kernel: Kernel, vectors: Matrix, threads: Threads) -> None:
        super().__init__(machines, kernel)
        self.space = Space(vectors, kernel, threads)
        self.everyone = np.arange(vectors.shape[0])
        self.panels = self.space.pack(self.everyone, np.float64, threads)
        self.keeps_sparse = isinstance(self.space.layout, SparseLayout) and self.space.layout.centre is None


class SingleScorer(TileScorer):
    """The tile adds up the score itself. Equal vectors are scored as one."""

    def __init__(self, machines: Machines, kernel: Kernel, threads: Threads) -> None:
        vectors = machines.vectors
        weights = np.bincount(machines.terms.positions, machines.terms.coefficients, machines.vector_count)
        ones = np.ones(machines.vector_count)
        if copies := Duplicates.find(vectors, lambda: row_keys(vectors), ones, ones):
            firsts = copies.weights.nonzero()[0]
            vectors = vectors[firsts]
            weights = np.bincount(copies.first, weights)[firsts]
        super().__init__(machines, kernel, vectors, threads)
        self.weights = for_lanes(weights, self.panels)
        self.intercept = float(machines.intercepts[0])
        self.mass = float(np.abs(weights).sum())
        self.row_cost = self.space.layout.cost * weights.size
        self.is_bounded = kernel.radial and self.mass < 1e300  # so no score can overflow
        self.can_screen = self.is_bounded and self.space.float32_error() < np.inf

    @cached_property
    def _in_float32(self) -> tuple[Panels, Array]:
        panels = self.space.pack(self.everyone, np.float32, Threads())
        with np.errstate(over="ignore"):  # an infinite weight leaves every row in doubt
            return panels, for_lanes(self.weights[: self.everyone.size], panels)

    def scores(self, matrix: Matrix, threads: Threads) -> Array:
        rows = self.space.adopt(matrix, threads)
        index = np.arange(matrix.shape[0])
        return self.space.sums(rows, index, self.panels, self.weights, threads)[:, :1] + self.intercept

    def signs(self, matrix: Matrix, threads: Threads) -> Array:
        """Float32 settles every row whose score is further from 0 than its worst-case rounding."""
        if not self.is_bounded:
            return super().signs(matrix, threads)
        space = self.space
        rows = self.space.adopt(matrix, threads)
        index = np.arange(matrix.shape[0])
        if not self.can_screen or max(index.size, LEAST_ROWS) * self.row_cost < SCREENING_FROM:
            return space.sums(rows, index, self.panels, self.weights, threads)[:, 0] >= -self.intercept
        sums = space.sums(rows, index, *self._in_float32, threads)
        scores = sums[:, 0] + self.intercept
        doubtful = (~(np.abs(scores) > space.rounding(rows.norms, sums[:, 1], self.mass))).nonzero()[0]
        if doubtful.size:
            scores[doubtful] = space.sums(rows, doubtful, self.panels, self.weights, threads)[:, 0] + self.intercept
        return scores >= 0


class ManyScorer(TileScorer):
    """The tile stores a few rows of values, which all the machines then draw on."""

    def __init__(self, machines: Machines, kernel: Kernel, threads: Threads) -> None:
        super().__init__(machines, kernel, machines.vectors, threads)

    def scores(self, matrix: Matrix, threads: Threads) -> Array:
        rows = self.space.adopt(matrix, threads)
        index = np.arange(matrix.shape[0])
        scores = np.empty((index.size, self.intercepts.size))
        scores[:] = self.intercepts
        width = self.panels.norms.size
        rows_each = min(max(STORED_VALUES // max(1, width), LEAST_STORED_ROWS), MOST_STORED_ROWS)
        height = max(1, min(index.size, threads.count * rows_each))
        values = aligned(height * width, np.float64).reshape(height, width)
        for first in range(0, index.size, height):
            part = slice(first, first + height)
            self.space.fill(rows, index[part], self.panels, values, index[:height], threads)
            self.terms.add_sums(values, scores[part], threads)
        return scores

    def outright_winner(self, row: Matrix, classes: int, threads: Threads) -> int:
        values = np.empty((1, self.panels.norms.size))
        self.space.fill(self.space.adopt(row, threads), _FIRST, self.panels, values, _FIRST, threads)
        return self.terms.outright_winner(values, self.intercepts, classes)
