"""The linear kernel keeps w: a sum costs one pass over the rows, however many sources it has."""

import numpy as np

from fastsvm.arrays import Array, Matrix
from fastsvm.kernels import costs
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
        self.centre = layout.centre
        self.rank = layout.width
        self._row_cost = costs.LINEAR_ROW_COST + costs.LINEAR_TERM_FACTOR * (layout.cost - costs.VALUE_COST)
        self.cost = 0.0  # no row is worth caching

    def sums(self, targets: Array, sources: Array, weights: Array, dtype: type, threads: Threads) -> Array:
        rows = self.space.rows
        w = np.zeros(self.space.layout.width)
        sums = np.empty((targets.size, 2))
        if isinstance(rows, DenseRows):
            _add_dense(rows, sources, weights, w)
            threads.run(_project_dense, targets.size, self._row_cost, rows, targets, w, sums)
        else:
            _add_sparse(rows, sources, weights, w)
            threads.run(_project_sparse, targets.size, self._row_cost, rows, targets, w, sums)
        sums[:, 1] = self._magnitudes(targets, sources, weights)
        return sums

    def float32_error(self) -> float:
        return np.inf


@jit_sums
def _add_dense(rows: DenseRows, index: Array, weights: Array, w: Array) -> None:
    """w += weights @ rows[index]"""
    values, centre, _ = rows
    for place in range(index.size):
        row = index[place]
        weight = weights[place]
        for feature in range(w.size):
            w[feature] += weight * difference(values[row, feature], centre[feature])


@shared_sums
def _project_dense(start: int, stop: int, _member: int, rows: DenseRows, index: Array, w: Array, out: Array) -> None:
    """out[:, 0] = rows[index] @ w"""
    values, centre, _ = rows
    for place in range(start, stop):
        row = index[place]
        total = 0.0
        for feature in range(w.size):
            total += w[feature] * difference(values[row, feature], centre[feature])
        out[place, 0] = total


@jit_sums
def _add_sparse(rows: SparseRows, index: Array, weights: Array, w: Array) -> None:
    """w += weights @ rows[index]"""
    starts, columns, values, _ = rows
    for place in range(index.size):
        for entry in range(starts[index[place]], starts[index[place] + 1]):
            w[columns[entry]] += weights[place] * values[entry]


@shared_sums
def _project_sparse(start: int, stop: int, _member: int, rows: SparseRows, index: Array, w: Array, out: Array) -> None:
    """out[:, 0] = rows[index] @ w"""
    starts, columns, values, _ = rows
    for place in range(start, stop):
        total = 0.0
        for entry in range(np.uint64(starts[index[place]]), np.uint64(starts[index[place] + 1])):
            total += w[columns[entry]] * values[entry]
        out[place, 0] = total
