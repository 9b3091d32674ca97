"""Choosing the faster form for a matrix, dense or sparse, and bringing rows into it."""

from typing import TypeAlias

import numpy as np

from fastsvm.arrays import Array, Matrix, aligned, positions_in, read_only
from fastsvm.arrays import dense as densify
from fastsvm.kernels.function import Kernel
from fastsvm.kernels.tile import dense, sparse
from fastsvm.kernels.tile.dense import DensePanels, DenseRows
from fastsvm.kernels.tile.sparse import SparsePanels, SparseRows
from fastsvm.runtime.parallel_loops import Step
from fastsvm.runtime.threads import Threads

Rows: TypeAlias = DenseRows | SparseRows
Panels: TypeAlias = DensePanels | SparsePanels

# Nanoseconds on one core in float32: for a kernel value, and for each dense, head and tail term in it.
VALUE_COST, DENSE_COST, HEAD_COST, TAIL_COST = 0.1, 0.0075, 0.014, 0.6
HEAD_SHARE = 0.08  # a column filled in more of the rows than this is cheaper in the head
SAMPLE = 128  # rows that the centre and the share of zeros are estimated from
SMALL = 1000  # up to this many rows, converting to the sparse form takes longer than it saves


class DenseLayout:
    """Every column is multiplied."""

    def __init__(self, centre: Array, norm_power: int) -> None:
        self.centre, self.norm_power = centre, norm_power
        self.depth = self.width = centre.size
        self.terms = dense.roundings(self.depth)
        self.cost = VALUE_COST + DENSE_COST * self.depth

    def rows(self, matrix: Matrix, largest: float, threads: Threads) -> DenseRows:
        """No norm may reach `largest`."""
        values = read_only(densify(matrix))
        norms = np.empty(len(values))
        threads.run(dense.measure, norms.size, 0.4 * self.depth, values, self.centre, self.norm_power, largest, norms)
        return DenseRows(values, self.centre, norms)

    def empty_panels(self, rows: Rows, among: Array, size: int, dtype: type) -> DensePanels:
        """With `size` lanes, for any of the rows `among`."""
        return DensePanels(aligned(size * self.depth, dtype), np.empty(size, dtype), self.depth)

    def packing(self, rows: Rows, index: Array, panels: Panels) -> list[Step]:
        """Loops over the lanes, which fill the panels with rows[index]. Only the first can be shared."""
        return [(dense.pack, (rows, index, panels))]


class SparseLayout:
    """Only stored values are multiplied. With a `centre`, those are the values that differ from it."""

    def __init__(self, matrix: Matrix, centre: Array | None, norm_power: int, merging: bool = False) -> None:
        self.centre, self.norm_power, self.merging = centre, norm_power, merging
        starts, columns, _ = self._entries(matrix)
        # A table with a place for every column is the quicker way, until it outgrows the data.
        self.vocabulary = np.unique(columns) if matrix.shape[1] > max(columns.size, 1 << 20) else None
        known = matrix.shape[1] if self.vocabulary is None else self.vocabulary.size
        shares = np.bincount(self._look_up(columns), minlength=known + 1) / matrix.shape[0]
        head, tail = np.flatnonzero(shares > HEAD_SHARE), np.flatnonzero((shares > 0) & (shares <= HEAD_SHARE))
        if head.size + tail.size <= 512:  # the panels stay in cache, so spare the tail its overhead
            head, tail = np.concatenate([head, tail]), tail[:0]
        self.depth, self.width = 0 if merging else head.size, head.size + tail.size + 1
        self.has_tail = merging or tail.size > 0
        self.numbers = np.full(shares.size, self.width - 1, np.uint32)  # the last serves all unknown columns
        self.numbers[np.concatenate([head, tail])] = np.arange(self.width - 1)
        self.terms = int(np.diff(starts).max(initial=0))
        self.cost = VALUE_COST + HEAD_COST * shares[head].sum()
        if merging:
            self.cost += 4 * shares.sum()
        elif tail.size:
            self.cost += TAIL_COST * (0.5 + np.square(shares[tail]).sum())

    def _entries(self, matrix: Matrix) -> tuple[Array, Array, Array]:
        if self.centre is None and not isinstance(matrix, np.ndarray):
            return matrix.indptr.astype(np.int64), matrix.indices, matrix.data
        values = densify(matrix)
        centre = np.zeros(values.shape[1]) if self.centre is None else self.centre
        flat = np.flatnonzero(values != centre)
        starts = np.searchsorted(flat, np.arange(0, values.size + 1, centre.size))
        columns = flat - flat // centre.size * centre.size
        return starts, columns, values.take(flat) - centre[columns]

    def _look_up(self, columns: Array) -> Array:
        return columns if self.vocabulary is None else positions_in(self.vocabulary, columns)

    def uncovered(self, matrix: Matrix) -> Array:
        """The rows that this layout would have had to see, before any row of `matrix` can be packed or bounded."""
        starts, columns, _ = self._entries(matrix)
        unknown = np.flatnonzero(self.numbers.take(self._look_up(columns)) == self.width - 1)
        firsts = unknown[np.unique(columns[unknown], return_index=True)[1]]
        rows, lengths = np.searchsorted(starts, firsts, side="right") - 1, np.diff(starts)
        return np.append(rows, lengths.argmax()) if lengths.max() > self.terms else rows

    def rows(self, matrix: Matrix, largest: float, threads: Threads) -> SparseRows:
        starts, columns, values = self._entries(matrix)
        values = np.require(values, np.float64, ["C", "W"])
        norms = np.empty(starts.size - 1)
        threads.run(sparse.measure, norms.size, 2 + 0.4 * self.terms, starts, values, self.norm_power, largest, norms)
        numbers = columns.astype(np.uint32) if self.merging else self.numbers.take(self._look_up(columns))
        return SparseRows(starts, numbers, values, norms)

    def empty_panels(self, rows: Rows, among: Array, size: int, dtype: type) -> SparsePanels:
        assert isinstance(rows, SparseRows)
        entries = 1 + int(np.sort(rows.starts[among + 1] - rows.starts[among])[-size:].sum()) if self.has_tail else 0
        starts = np.empty((size if self.merging else self.width - self.depth) + 3, np.uint32)
        tail: tuple[Array, Array, Array] = starts, np.empty(entries, np.uint32), np.empty(entries, dtype)
        return SparsePanels(aligned(size * self.depth, dtype), np.empty(size, dtype), self.depth, *tail)

    def packing(self, rows: Rows, index: Array, panels: Panels) -> list[Step]:
        head, tail = (sparse.pack_head, (rows, index, panels)), (sparse.pack_tail, (rows, index, panels, self.merging))
        return [head, tail] if self.has_tail else [head]


Layout: TypeAlias = DenseLayout | SparseLayout


def choose_layout(matrix: Matrix, kernel: Kernel, centred: bool, direct: bool) -> Layout:
    """The cheaper layout. `centred` allows moving the origin; `direct` asks for one that can take differences."""
    (count, width), norm_power = matrix.shape, kernel.norm_power
    if not isinstance(matrix, np.ndarray):
        # Merging is so slow that it is worth far more memory to avoid it.
        most_cells = max(3 * matrix.nnz, min(200 * matrix.nnz, 1 << 25) if direct else 1 << 16)
        if count * width > most_cells:
            return SparseLayout(matrix, None, norm_power, merging=direct)
    if not count:
        return DenseLayout(np.zeros(width), norm_power)
    sample, may_be_sparse = densify(matrix[:: max(1, count // SAMPLE)]), count > SMALL and width > 16 and not direct
    centre = np.zeros(width)
    if centred and (may_be_sparse or not kernel.radial):
        # The median ignores far rows, and turns a column's commonest value into zero however it was scaled.
        centre = np.sort(sample, axis=0)[len(sample) // 2].astype(np.float64)
    if may_be_sparse and np.mean(sample != centre) * HEAD_COST < 0.7 * DENSE_COST:
        return SparseLayout(matrix, centre if centre.any() else None, norm_power)
    if kernel.radial:  # the mean gives the smallest norms, and so the least rounding
        centre = np.add.reduce(sample, axis=0, dtype=np.float64) / len(sample)
    return DenseLayout(centre, norm_power)
