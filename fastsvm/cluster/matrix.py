"""A matrix whose rows are spread over the workers, as the driver sees it."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from fastsvm.arrays import Array, Matrix, dense, is_sparse
from fastsvm.cluster.actors import Actors, Request
from fastsvm.cluster.connection import Client, workers
from fastsvm.cluster.dataset import StoredMatrix, add_counts
from fastsvm.cluster.rows import join, over, stack, take
from fastsvm.kernels.gram import TileGram
from fastsvm.kernels.tile.layout import Rows
from fastsvm.preprocess.columns import Columns, columns_of, rows_at_hand
from fastsvm.preprocess.scaling import Scaling, scale_training_rows

PIECES = 256  # the least number of pieces that statistics are summed by
PIECE_CELLS = 1 << 22  # and their largest size
SAMPLE = 2048  # rows that the layout is chosen from
BATCH_ROWS = 8192  # the most sources that a shard is sent at once
BATCH_CELLS = 1 << 21  # and the most values in them


class ShardedMatrix:
    """One shard of consecutive rows for each worker. Indexing it fetches rows."""

    def __init__(self, client: Client, source: Matrix | StoredMatrix) -> None:
        self.source = source
        self.shape = source.shape
        self.sparse = source.encoding.sparse if isinstance(source, StoredMatrix) else is_sparse(source)
        count, width = self.shape
        self.batch_rows = BATCH_ROWS if self.sparse else max(256, min(BATCH_ROWS, BATCH_CELLS // width))
        pieces = min(count, max(PIECES, count * width // PIECE_CELLS if isinstance(source, StoredMatrix) else 0))
        self._pieces = np.arange(pieces + 1) * count // pieces
        self.shards = range(min(pieces, len(workers(client))))
        self.edges = self._pieces[np.arange(len(self.shards) + 1) * pieces // len(self.shards)]
        self._done: dict[str, Request] = {}  # what a new shard must repeat once it has its rows
        self.actors = Actors(client, self._history)
        self._loaded = False

    def load(self) -> None:
        for counts in self.actors.ask({shard: self._loading(shard) for shard in self.shards}).values():
            if isinstance(self.source, StoredMatrix):
                add_counts(self.source.counts, counts)
        self._loaded = True

    def _loading(self, shard: int) -> Request:
        start, stop = self.edges[shard : shard + 2]
        return "load", (self.source[start:stop], self._pieces[(start <= self._pieces) & (self._pieces <= stop)] - start)

    def _history(self, shard: int) -> list[Request]:
        return [self._loading(shard), *self._done.values()] if self._loaded else []

    def ask_all(self, *request: Any) -> list[Any]:
        return list(self.actors.ask(dict.fromkeys(self.shards, (request[0], request[1:]))).values())

    def ask_by_rows(self, name: str, column: Array, *arguments: Any) -> Iterator[Any]:
        """The items of the replies, when each shard is given its part of `column`."""
        parts = np.split(column, self.edges[1:-1])
        replies = self.actors.ask({shard: (name, (parts[shard], *arguments)) for shard in self.shards})
        return (item for reply in replies.values() for item in reply)

    def ask_owners(self, name: str, rows: Array, *arguments: Any) -> tuple[list[Any], Array]:
        """The replies of the shards that own these rows, and where each row stands in them, put end to end."""
        owners = self.owners(rows)
        shards = np.unique(owners).tolist() or [0]
        requests = {shard: (name, (rows[owners == shard] - self.edges[shard], *arguments)) for shard in shards}
        return list(self.actors.ask(requests).values()), owners.argsort(kind="stable").argsort()

    def owners(self, rows: Array) -> Array:
        return np.searchsorted(self.edges, rows, side="right") - 1

    def __getitem__(self, rows: Array) -> Matrix:
        parts, order = self.ask_owners("features", rows)
        return stack(parts)[order]

    def rows(self, rows: Array) -> Rows:
        parts, order = self.ask_owners("rows", rows)
        return take(join(parts), order)

    def batches(self, count: int) -> Iterable[slice]:
        return (slice(start, start + self.batch_rows) for start in range(0, count, self.batch_rows))

    def columns(self, weights: Array) -> Columns:
        return _Columns(self, weights / weights.max())

    def scaled(self, scaling: Scaling, in_place: bool) -> "ShardedMatrix":
        """The shards own their rows, so it is always in place."""
        self.ask_all("scale", scaling)
        self._done["scale"] = "scale", (scaling,)
        return self

    def sample(self) -> Matrix:
        return self[self._spaced()]

    def _spaced(self) -> Array:
        count = min(SAMPLE, self.shape[0])
        return np.arange(count) * self.shape[0] // count

    def share_gram(self, make: Callable[[Matrix], Any]) -> TileGram:
        """One layout for all parties, made from a sample that grows until it stands for every row.

        That takes the furthest row and, for a sparse layout, the longest and one of each column. The layout's bounds
        on rounding, on which the proof rests, then hold for them all.
        """
        chosen = self._spaced()
        while True:
            gram = make(self[chosen])
            request = "adopt", (over(gram, take(gram.space.rows, chosen[:0])), gram.float32_error())
            strays = self.ask_all(request[0], *request[1])
            grown = np.union1d(chosen, np.concatenate([rows + self.edges[shard] for shard, rows in enumerate(strays)]))
            if grown.size == chosen.size:
                self._done["adopt"] = request
                return gram
            chosen = grown


columns_of.register(ShardedMatrix, ShardedMatrix.columns)
rows_at_hand.register(ShardedMatrix, ShardedMatrix.sample)
scale_training_rows.register(ShardedMatrix, ShardedMatrix.scaled)


class _Columns:
    """Sums are taken piece by piece, in order, whatever the number of shards."""

    used: Array | None = None

    def __init__(self, matrix: ShardedMatrix, weights: Array) -> None:
        self.matrix = matrix
        self.weights = weights
        self.keeps_zeros = matrix.sparse

    def first_row(self) -> Array:
        return dense(self.matrix[self.weights.argmax(axis=0, keepdims=True)])[0].astype(np.float64)

    def extremes(self) -> tuple[Array, Array]:
        lows, highs = zip(*self.matrix.ask_by_rows("extremes", self.weights), strict=True)
        return np.min(lows, axis=0), np.max(highs, axis=0)

    def mean(self, function: Callable[[Array, Any], Array]) -> Array:
        return sum(self.matrix.ask_by_rows("totals", self.weights, function)) / self.weights.sum()
