"""Rows on their way between machines. They travel in the tile's own form, so that every party has the same bits."""

from collections.abc import Sequence
from copy import copy
from typing import Any

import numpy as np

from fastsvm.arrays import Array, Matrix, csr, read_only
from fastsvm.kernels.gram import TileGram
from fastsvm.kernels.tile.dense import DenseRows
from fastsvm.kernels.tile.layout import Rows
from fastsvm.kernels.tile.sparse import SparseRows
from fastsvm.segments import ranges


def stack(parts: Sequence[Matrix]) -> Matrix:
    """Feature matrices, one below another."""
    if isinstance(parts[0], np.ndarray):
        return np.concatenate(parts)
    from scipy.sparse import vstack

    return csr(vstack(parts, format="csr"))


def take(rows: Rows, index: Array) -> Rows:
    """A copy of these rows."""
    if isinstance(rows, DenseRows):
        return DenseRows(read_only(rows.values[index]), rows.centre, rows.norms[index])
    firsts = rows.starts[index]
    lengths = rows.starts[index + 1] - firsts
    starts = np.concatenate([[0], lengths.cumsum()])
    entries = ranges(firsts, lengths)
    return SparseRows(starts, rows.columns.take(entries), rows.values.take(entries), rows.norms[index])


def join(parts: Sequence[Any]) -> Rows:
    """Rows of one layout, one part after another."""
    values = np.concatenate([part.values for part in parts])
    norms = np.concatenate([part.norms for part in parts])
    if isinstance(parts[0], DenseRows):
        return DenseRows(read_only(values), parts[0].centre, norms)
    starts = np.concatenate([[0], *(np.diff(part.starts) for part in parts)]).cumsum()
    return SparseRows(starts, np.concatenate([part.columns for part in parts]), values, norms)


def over(gram: TileGram, rows: Rows) -> TileGram:
    """The same kernel, layout and bounds, over other rows of that layout."""
    other = copy(gram)
    other.space = copy(gram.space)
    other.space.rows = rows
    return other


class RowBuffer:
    """A shard's own rows, followed by remote ones: the sources of the sums at hand, which any shard may own."""

    def __init__(self, rows: Rows) -> None:
        self.rows = rows
        self.own_count = rows.norms.size
        self._values = rows.values[:0]  # the first load replaces this by a writable copy with room to spare

    def load_remote(self, remote: Any) -> None:
        """Remote row i becomes row `own_count` + i, in place of the last remote rows."""
        rows: Any = self.rows
        norms = _append_at(rows.norms, rows.norms, self.own_count, remote.norms)
        if isinstance(rows, DenseRows):
            self._values = _append_at(self._values, rows.values, self.own_count, remote.values)
            self.rows = DenseRows(read_only(self._values), rows.centre, norms)
            return
        own_entries = int(rows.starts[self.own_count])
        starts = _append_at(rows.starts, rows.starts, self.own_count, remote.starts + own_entries)
        columns = _append_at(rows.columns, rows.columns, own_entries, remote.columns)
        self._values = _append_at(self._values, rows.values, own_entries, remote.values)
        self.rows = SparseRows(starts, columns, self._values, norms)


def _append_at(buffer: Array, own: Array, end: int, added: Array) -> Array:
    """own[:end] and then `added`. A `buffer` that is long enough already begins with own[:end], and is used again."""
    if len(buffer) < end + max(1, len(added)):
        buffer = np.zeros((end + 2 * len(added) + 1, *own.shape[1:]), own.dtype)
        buffer[:end] = own[:end]
    buffer[end : end + len(added)] = added
    return buffer
