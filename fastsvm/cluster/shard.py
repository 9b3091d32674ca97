"""What a worker holds for a sharded fit: a run of consecutive rows and, for the machine at hand, their errors."""

import pickle
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from fastsvm.arrays import Array, Matrix, dense
from fastsvm.cluster.dataset import StoredMatrix
from fastsvm.cluster.rows import take
from fastsvm.cluster.state import Guests, ShardState
from fastsvm.errors import ClusterError, FastsvmError
from fastsvm.kernels.gram import TileGram
from fastsvm.kernels.tile.layout import Rows, SparseLayout
from fastsvm.preprocess.fingerprint import row_keys
from fastsvm.preprocess.scaling import DenseColumns, Scaling
from fastsvm.runtime.threads import Threads
from fastsvm.solver.problem import Problem
from fastsvm.tables.counts import Counts

FORGOTTEN = "forgotten"  # the reply of a shard that was rebuilt since its problem was posed


class Start(NamedTuple):
    """A beta of this size, by its non-zero entries."""

    size: int
    support: Array
    betas: Array


class Shard:
    """A Dask actor. Rows are numbered from the shard's first."""

    def __init__(self, threads: int) -> None:
        self.threads = Threads(threads)
        self.state: ShardState | None = None

    def call(self, request: bytes) -> bytes:
        """One pickle each way: it is one frame to Dask, and arrays come out writable and aligned, as Numba needs."""
        name, arguments = pickle.loads(request)
        try:
            reply = getattr(self, name)(*arguments)
        except FastsvmError as error:
            reply = error
        except MemoryError:
            reply = ClusterError("A worker is out of memory. Add workers, or lower --memory.")
        return pickle.dumps(reply, 5)

    def load(self, share: Matrix | StoredMatrix, edges: Array) -> Counts:
        """`edges` cuts the rows into pieces, for statistics that do not depend on the number of shards."""
        self.edges = edges
        self.matrix, counts = (share.read(), share.counts) if isinstance(share, StoredMatrix) else (share, Counts())
        return counts

    def extremes(self, weights: Array) -> list[tuple[Array, Array]]:
        return [columns.extremes() for columns in self._pieces(weights)]

    def totals(self, weights: Array, function: Callable[[Array, Any], Array]) -> list[Array]:
        return [columns.mean(function) * columns.weights.sum() for columns in self._pieces(weights)]

    def _pieces(self, weights: Array) -> Iterator[DenseColumns]:
        for start, stop in pairwise(self.edges):
            if weights[start:stop].any():
                yield DenseColumns(dense(self.matrix[start:stop]), weights[start:stop])

    def scale(self, scaling: Scaling) -> None:
        self.matrix = scaling.apply(self.matrix, in_place=True)

    def keys(self) -> Array:
        return row_keys(self.matrix)

    def features(self, index: Array) -> Matrix:
        return self.matrix[index]

    def adopt(self, gram: TileGram, float32_error: float) -> Array:
        """Bring the rows into the layout of the driver's `gram`. Returns those that it has not allowed for."""
        space = gram.space
        space.rows = space.adopt(self.matrix, self.threads)
        self.guests, norms = Guests(gram, float32_error), space.rows.norms
        strays = space.layout.uncovered(self.matrix) if isinstance(space.layout, SparseLayout) else np.arange(0)
        return np.append(strays, norms.argmax()) if norms.max() > space.largest_norm else strays

    def rows(self, index: Array) -> Rows:
        return take(self.guests.room.rows, index)

    def sums(self, targets: Array, sources: Rows, weights: Array, dtype: type) -> Array:
        numbers = np.arange(weights.size)
        self._seat(numbers, sources)
        return self.guests.sums(targets, numbers, weights, dtype, self.threads)

    def pose(self, number: int, variables: Array, problem: Problem, start: Start, memory: float) -> None:
        """`problem` is cut down to the shard's `variables`; `start` is of the whole."""
        beta = np.zeros(start.size)
        beta[start.support] = start.betas
        self.state = None  # frees the last machine's cache first
        self.state = ShardState(self.guests, problem, self.threads, number, variables, beta, memory)

    def solve(self, guests: tuple[Array, Rows] | None, steps: list[tuple[Any, ...]]) -> Any:
        """Seat the guests and call these methods of the state. The reply is that of the last."""
        if self.state is None:
            return FORGOTTEN
        if guests is not None:
            self._seat(*guests)
        return [getattr(self.state, name)(*arguments) for name, *arguments in steps][-1]

    def _seat(self, numbers: Array, rows: Rows) -> None:
        self.guests.seat(numbers, rows)
        values = self.guests.room.rows.values
        if isinstance(self.matrix, np.ndarray) and values.ndim == 2:  # the room has a copy, and one is enough
            self.matrix = values[: len(self.matrix)]
