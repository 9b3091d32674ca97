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
    if isinstance(parts[0], np.ndarray):
        return np.concatenate(parts)
    from scipy.sparse import vstack

    return csr(vstack(parts, format="csr"))


def take(rows: Rows, index: Array) -> Rows:
    if isinstance(rows, DenseRows):
        return DenseRows(read_only(rows.values[index]), rows.centre, rows.norms[index])
    firsts = rows.starts[index]
    lengths = rows.starts[index + 1] - firsts
    starts, entries = np.concatenate([[0], lengths.cumsum()]), ranges(firsts, lengths)
    return SparseRows(starts, rows.columns.take(entries), rows.values.take(entries), rows.norms[index])


def join(parts: Sequence[Any]) -> Rows:
    values, norms = np.concatenate([part.values for part in parts]), np.concatenate([part.norms for part in parts])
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


class Room:
    """A shard's rows, followed by places for guests: the sources of the sum at hand, which any shard may own."""

    def __init__(self, rows: Rows) -> None:
        self.rows, self.own = rows, rows.norms.size
        self._values = rows.values[:0]  # writable, once there has been a guest

    def seat(self, guests: Any) -> None:
        """Guest i becomes row `own` + i, in place of the last guests."""
        rows: Any = self.rows
        own, is_dense = self.own, isinstance(rows, DenseRows)
        first = own if is_dense else int(rows.starts[own])
        self._values, norms = _placed(self._values, rows.values, first, guests.values), rows.norms
        norms = _placed(norms, norms, own, guests.norms)
        if is_dense:
            self.rows = DenseRows(read_only(self._values), rows.centre, norms)
        else:
            starts = _placed(rows.starts, rows.starts, own, guests.starts + first)
            self.rows = SparseRows(
                starts, _placed(rows.columns, rows.columns, first, guests.columns), self._values, norms
            )


def _placed(buffer: Array, kept: Array, at: int, added: Array) -> Array:
    """kept[:at] and then `added`: in `buffer` if that is long enough, and so already begins with them."""
    if len(buffer) < at + max(1, len(added)):
        buffer = np.zeros((at + 2 * len(added) + 1, *kept.shape[1:]), kept.dtype)
        buffer[:at] = kept[:at]
    buffer[at : at + len(added)] = added
    return buffer
