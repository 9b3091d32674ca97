"""What a worker holds for a sharded fit: consecutive rows and, for the machine at hand, their errors."""

import pickle
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np

from fastsvm.arrays import Array, Matrix, dense
from fastsvm.cluster.dataset import StoredMatrix
from fastsvm.cluster.rows import take
from fastsvm.cluster.state import RemoteRows, ShardGram, ShardState, Share
from fastsvm.errors import ClusterError, FastsvmError
from fastsvm.kernels.features import LocalFeatures
from fastsvm.kernels.gram import TileGram
from fastsvm.kernels.tile.layout import Rows, SparseLayout
from fastsvm.preprocess.columns import DenseColumns
from fastsvm.preprocess.fingerprint import row_keys
from fastsvm.preprocess.scaling import Scaling
from fastsvm.runtime.threads import Threads
from fastsvm.tables.counts import Counts

FORGOTTEN = "forgotten"  # the reply of a shard that was rebuilt since its problem was posed

Call: TypeAlias = tuple[Any, ...]  # the name of a method of ShardState, then its arguments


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
        if isinstance(share, StoredMatrix):
            self.matrix = share.read()
            return share.counts
        self.matrix = share
        return Counts()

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
        self.gram = ShardGram(gram, float32_error)
        strays = space.layout.uncovered(self.matrix) if isinstance(space.layout, SparseLayout) else np.arange(0)
        norms = space.rows.norms
        return np.append(strays, norms.argmax()) if norms.max() > space.largest_norm else strays

    def rows(self, index: Array) -> Rows:
        return take(self.gram.buffer.rows, index)

    def sums(self, targets: Array, sources: Rows, weights: Array, dtype: type) -> Array:
        """As `Gram.sums`, for a caller other than the solver."""
        numbers = np.arange(weights.size)
        self._load_remote(RemoteRows(numbers, sources))
        return self.gram.sums(targets, numbers, weights, dtype, self.threads)

    def row_pass(self, name: str, samples: Array, width: int, bias: float, *arguments: Array) -> Array:
        """The method `name` of these rows' LocalFeatures."""
        features = LocalFeatures(self.gram.buffer.rows, width, samples, bias, self.threads)
        return getattr(features, name)(*arguments)

    def pose(self, share: Share, memory: float) -> None:
        """Begin a machine. `memory` is the cache's budget in megabytes."""
        self.state = None  # frees the last machine's cache first
        self.state = ShardState(self.gram, share, memory, self.threads)

    def solve(self, remote: RemoteRows | None, calls: list[Call]) -> Any:
        """Load the remote rows and make these calls on the state. The reply is that of the last."""
        if self.state is None:
            return FORGOTTEN
        if remote is not None:
            self._load_remote(remote)
        replies = [getattr(self.state, name)(*arguments) for name, *arguments in calls]
        return replies[-1]

    def _load_remote(self, remote: RemoteRows) -> None:
        self.gram.load_remote(remote)
        values = self.gram.buffer.rows.values
        if isinstance(self.matrix, np.ndarray) and values.ndim == 2:  # the buffer has a copy, and one is enough
            self.matrix = values[: len(self.matrix)]
