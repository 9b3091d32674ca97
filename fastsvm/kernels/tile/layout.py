"""Choosing the faster form for a matrix, dense or sparse, and bringing rows into it.

A layout's `depth` is the number of columns in a dense panel, and its `width` that of all columns. `cost` is the
nanoseconds for a float32 kernel value, `terms` the most roundings in one, and `metrics` those that it can compute.
"""

from typing import TypeAlias

import numpy as np

from fastsvm.arrays import Array, Matrix, aligned, positions_in, read_only
from fastsvm.arrays import dense as densify
from fastsvm.kernels import costs
from fastsvm.kernels.function import DIFFERENCES, DOT, PRODUCTS, Kernel
from fastsvm.kernels.tile import dense, sparse
from fastsvm.kernels.tile.dense import DensePanels, DenseRows
from fastsvm.kernels.tile.sparse import SparsePanels, SparseRows
from fastsvm.runtime.parallel_loops import Step
from fastsvm.runtime.threads import Threads

Rows: TypeAlias = DenseRows | SparseRows
Panels: TypeAlias = DensePanels | SparsePanels

SAMPLE_ROWS = 128  # that the centre and the share of zeros are estimated from
SMALL_TABLE = 1 << 20  # a table may have a place for each of this many columns, however few are in use


class DenseLayout:
    """Every column is multiplied."""

    metrics = (DOT, *DIFFERENCES)

    def __init__(self, centre: Array, norm_power: int) -> None:
        self.centre = centre
        self.norm_power = norm_power
        self.depth = centre.size
        self.width = centre.size
        self.terms = dense.roundings(self.depth)
        self.cost = costs.VALUE_COST + costs.DENSE_TERM_COST * self.depth

    def rows(self, matrix: Matrix, max_norm: float, threads: Threads) -> DenseRows:
        """The matrix in this layout. A row whose norm reaches `max_norm` is refused."""
        values = read_only(densify(matrix))
        norms = np.empty(len(values))
        row_cost = costs.NORM_TERM_COST * self.depth
        threads.run(dense.measure, norms.size, row_cost, values, self.centre, self.norm_power, max_norm, norms)
        return DenseRows(values, self.centre, norms)

    def empty_panels(self, rows: Rows, among: Array, size: int, dtype: type) -> DensePanels:
        """Panels with `size` lanes, which have room for any of the rows `among`."""
        return DensePanels(aligned(size * self.depth, dtype), np.empty(size, dtype), self.depth)

    def packing(self, rows: Rows, index: Array, panels: Panels) -> list[Step]:
        """Loops over the lanes, which fill the panels with rows[index]. Only the first can be shared among threads."""
        return [(dense.pack, (rows, index, panels))]


class SparseLayout:
    """Only stored values are multiplied. With a `centre`, those are the values that differ from it.

    With `merging` there is no head and no inverted index: the panels hold whole rows, to take differences from.
    """

    def __init__(self, matrix: Matrix, centre: Array | None, norm_power: int, merging: bool = False) -> None:
        self.centre = centre
        self.norm_power = norm_power
        self.merging = merging
        self.metrics = DIFFERENCES if merging else PRODUCTS
        starts, columns, _ = self._entries(matrix)
        self.terms = int(np.diff(starts).max(initial=0))

        # A table with a place for every column is quicker than a search, until it outgrows the data.
        self.vocabulary = np.unique(columns) if matrix.shape[1] > max(columns.size, SMALL_TABLE) else None
        known = matrix.shape[1] if self.vocabulary is None else self.vocabulary.size
        shares = np.bincount(self._look_up(columns), minlength=known + 1) / matrix.shape[0]
        head, tail = _split_columns(shares)
        self.depth = 0 if merging else head.size
        self.width = head.size + tail.size + 1
        self.has_tail = merging or tail.size > 0
        self.numbers = np.full(shares.size, self.width - 1, np.uint32)  # the last number serves all unknown columns
        self.numbers[np.concatenate([head, tail])] = np.arange(self.width - 1)

        self.cost = costs.VALUE_COST + costs.HEAD_TERM_COST * shares[head].sum()
        if merging:
            self.cost += costs.MERGE_TERM_COST * shares.sum()
        elif tail.size:
            shared_columns = np.square(shares[tail]).sum()  # that two rows are expected to have in common
            self.cost += costs.TAIL_TERM_COST * (0.5 + shared_columns)

    def _entries(self, matrix: Matrix) -> tuple[Array, Array, Array]:
        """CSR's three arrays, for the matrix minus the centre."""
        if self.centre is None and not isinstance(matrix, np.ndarray):
            return matrix.indptr.astype(np.int64), matrix.indices, matrix.data
        values = densify(matrix)
        centre = np.zeros(values.shape[1]) if self.centre is None else self.centre
        flat = np.flatnonzero(values != (0 if self.centre is None else centre))  # with 0, float32 is not converted
        starts = np.searchsorted(flat, np.arange(0, values.size + 1, centre.size))
        columns = flat - flat // centre.size * centre.size  # NumPy's % is slower
        return starts, columns, values.take(flat) - centre[columns]

    def _look_up(self, columns: Array) -> Array:
        return columns if self.vocabulary is None else positions_in(self.vocabulary, columns)

    def uncovered(self, matrix: Matrix) -> Array:
        """Rows of `matrix` that this layout must be built from, before every row of it can be packed and bounded.

        They are the first row with each unknown column, and the longest row if no known row is as long.
        """
        starts, columns, _ = self._entries(matrix)
        unknown = np.flatnonzero(self.numbers.take(self._look_up(columns)) == self.width - 1)
        firsts = unknown[np.unique(columns[unknown], return_index=True)[1]]
        rows = np.searchsorted(starts, firsts, side="right") - 1
        lengths = np.diff(starts)
        return np.append(rows, lengths.argmax()) if lengths.max() > self.terms else rows

    def rows(self, matrix: Matrix, max_norm: float, threads: Threads) -> SparseRows:
        """See DenseLayout.rows."""
        starts, columns, values = self._entries(matrix)
        values = np.require(values, np.float64, ["C", "W"])
        norms = np.empty(starts.size - 1)
        row_cost = costs.SPARSE_ROW_COST + costs.NORM_TERM_COST * self.terms
        threads.run(sparse.measure, norms.size, row_cost, starts, values, self.norm_power, max_norm, norms)
        numbers = columns.astype(np.uint32) if self.merging else self.numbers.take(self._look_up(columns))
        return SparseRows(starts, numbers, values, norms)

    def empty_panels(self, rows: Rows, among: Array, size: int, dtype: type) -> SparsePanels:
        """See DenseLayout.empty_panels."""
        assert isinstance(rows, SparseRows)
        entries = 0
        if self.has_tail:  # room for the longest rows, and for sparse.pack_tail's spare entry
            lengths = np.sort(rows.starts[among + 1] - rows.starts[among])
            entries = int(lengths[-size:].sum()) + 1
        buckets = size if self.merging else self.width - self.depth
        return SparsePanels(
            values=aligned(size * self.depth, dtype),
            norms=np.empty(size, dtype),
            depth=self.depth,
            tail_starts=np.empty(buckets + 3, np.uint32),
            tail_keys=np.empty(entries, np.uint32),
            tail_values=np.empty(entries, dtype),
        )

    def packing(self, rows: Rows, index: Array, panels: Panels) -> list[Step]:
        """See DenseLayout.packing."""
        steps: list[Step] = [(sparse.pack_head, (rows, index, panels))]
        if self.has_tail:
            steps.append((sparse.pack_tail, (rows, index, panels, self.merging)))
        return steps


def _split_columns(shares: Array) -> tuple[Array, Array]:
    """The frequent and the rare columns, from the share of the rows in which each is filled."""
    head = np.flatnonzero(shares > costs.HEAD_SHARE)
    tail = np.flatnonzero((shares > 0) & (shares <= costs.HEAD_SHARE))
    if head.size + tail.size <= costs.MAX_COLUMNS_WITHOUT_TAIL:
        return np.concatenate([head, tail]), tail[:0]
    return head, tail


Layout: TypeAlias = DenseLayout | SparseLayout


def choose_layout(matrix: Matrix, kernel: Kernel, centred: bool, direct: bool) -> Layout:
    """The cheaper layout. `centred` allows moving the origin; `direct` asks for one that can take differences."""
    count, width = matrix.shape
    if not isinstance(matrix, np.ndarray) and count * width > _max_dense_cells(matrix.nnz, direct):
        return SparseLayout(matrix, None, kernel.norm_power, merging=direct)
    centre = np.zeros(width)
    if not count:
        return DenseLayout(centre, kernel.norm_power)
    sample = densify(matrix[:: max(1, count // SAMPLE_ROWS)])
    may_be_sparse = not direct and count > costs.MIN_ROWS_TO_SPARSIFY and width > costs.MIN_COLUMNS_TO_SPARSIFY
    if centred and (may_be_sparse or not kernel.ignores_origin):
        # The median ignores far rows, and turns a column's commonest value into zero however it was scaled.
        centre = np.sort(sample, axis=0)[len(sample) // 2].astype(np.float64)
    if may_be_sparse:
        sparse_term_cost = np.mean(sample != centre) * costs.HEAD_TERM_COST
        if sparse_term_cost < costs.MAX_SPARSIFIED_COST * costs.DENSE_TERM_COST:
            return SparseLayout(matrix, centre if centre.any() else None, kernel.norm_power)
    if kernel.ignores_origin:  # the mean gives the smallest norms, and so the least rounding
        centre = np.add.reduce(sample, axis=0, dtype=np.float64) / len(sample)
    return DenseLayout(centre, kernel.norm_power)


def _max_dense_cells(entries: int, direct: bool) -> int:
    """The largest dense copy that may be made of a sparse matrix with this many entries."""
    if direct:  # merging is so slow that it is worth far more memory to avoid it
        return max(3 * entries, min(200 * entries, 1 << 25))
    return max(3 * entries, 1 << 16)
