"""The linear kernel keeps w: a sum costs one pass over the rows, however many sources it has."""

from typing import Any

import numpy as np

from fastsvm.arrays import Array, Matrix
from fastsvm.kernels.function import Linear
from fastsvm.kernels.gram import TileGram
from fastsvm.kernels.tile.dense import DenseRows, difference
from fastsvm.kernels.tile.sparse import SparseRows
from fastsvm.runtime.compiling import jit_sums
from fastsvm.runtime.parallel_loops import shared_sums
from fastsvm.runtime.threads import Threads


class LinearGram(TileGram):
    """Always float64. With `centred`, this is the kernel of the rows minus `centre`."""

    def __init__(self, matrix: Matrix, threads: Threads, centred: bool) -> None:
        super().__init__(matrix, Linear(), threads, centred)
        layout = self.space.layout
        self.centre, self.rank = layout.centre, layout.width
        self._row_cost = 2 + 40 * (self.cost - 0.1)
        self.cost = 0.0  # no row is worth caching

    def sums(self, targets: Array, sources: Array, weights: Array, dtype: type, threads: Threads) -> Array:
        rows: Any = self.space.rows
        add, project = (_add_dense, _project_dense) if isinstance(rows, DenseRows) else (_add_sparse, _project_sparse)
        w, sums = np.zeros(self.space.layout.width), np.empty((targets.size, 2))
        add(rows, sources, weights, w)
        threads.run(project, targets.size, self._row_cost, rows, targets, w, sums)
        sums[:, 1] = self._magnitudes(targets, sources, weights)
        return sums

    def float32_error(self) -> float:
        return np.inf


@jit_sums
def _add_dense(rows: DenseRows, index: Array, weights: Array, w: Array) -> None:
    values, centre, _ = rows
    for place in range(index.size):
        row, weight = index[place], weights[place]
        for feature in range(w.size):
            w[feature] += weight * difference(values[row, feature], centre[feature])


@shared_sums
def _project_dense(start: int, stop: int, _member: int, rows: DenseRows, index: Array, w: Array, out: Array) -> None:
    values, centre, _ = rows
    for place in range(start, stop):
        row, total = index[place], 0.0
        for feature in range(w.size):
            total += w[feature] * difference(values[row, feature], centre[feature])
        out[place, 0] = total


@jit_sums
def _add_sparse(rows: SparseRows, index: Array, weights: Array, w: Array) -> None:
    starts, columns, values, _ = rows
    for place in range(index.size):
        for entry in range(starts[index[place]], starts[index[place] + 1]):
            w[columns[entry]] += weights[place] * values[entry]


@shared_sums
def _project_sparse(start: int, stop: int, _member: int, rows: SparseRows, index: Array, w: Array, out: Array) -> None:
    starts, columns, values, _ = rows
    for place in range(start, stop):
        total = 0.0
        for entry in range(np.uint64(starts[index[place]]), np.uint64(starts[index[place] + 1])):
            total += w[columns[entry]] * values[entry]
        out[place, 0] = total
