"""Predictions as tasks. Workers read Parquet themselves, piece by piece; other formats pass through the driver."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from fastsvm.cluster.connection import Client, workers
from fastsvm.cluster.dataset import add_counts
from fastsvm.cluster.parquet import Span, is_stored
from fastsvm.cluster.tasks import in_order, task_threads
from fastsvm.files import PathLike
from fastsvm.model.model import Model
from fastsvm.tables.batches import Batch, read_batches, table_batches
from fastsvm.tables.counts import Counts
from fastsvm.tables.io.readers import read_table
from fastsvm.tables.io.source import open_source
from fastsvm.tables.options import ReadOptions

if TYPE_CHECKING:
    from fastsvm.api.predictions import Query

AHEAD = 2  # pieces under way for each thread of the cluster, which bounds the driver's memory
LEAST_ROWS = 4096  # to aim at in a piece
MOST_ROWS = 1 << 18
PIECE_CELLS = 1 << 22  # of output


def predict_parts(
    client: Client, query: "Query", path: PathLike, options: ReadOptions, counts: Counts
) -> Iterator[dict[str, Any]]:
    """The query's columns for consecutive rows, in order."""
    model = query.model
    ahead = AHEAD * sum(workers(client).values())
    span = _span(path, options, model)
    items: Any
    if span is None or not span.stop:
        items = read_batches(path, options, model.encoding, counts, query.keep, False, model.batch_rows, model.classes)
    else:
        items = span.pieces(min(max(LEAST_ROWS, span.stop // ahead + 1), MOST_ROWS, max(1, PIECE_CELLS // query.width)))
    for parts, mended in in_order(client, _predict, query, items, ahead):
        add_counts(counts, mended)
        yield from parts


def _span(path: PathLike, options: ReadOptions, model: Model) -> Span | None:
    if not is_stored(path):
        return None
    with open_source(path, options) as source:
        if source.format != "parquet":
            return None
        return Span.whole(source, read_table(source, options, trained=model.encoding))


def _predict(query: "Query", item: Span | Batch) -> tuple[list[dict[str, Any]], Counts]:
    model = query.model
    counts = Counts()
    threads = task_threads()
    parts = []
    batches: Any = [item]
    if isinstance(item, Span):
        table = item.by_rows()
        batches = table_batches(table, model.encoding, counts, query.keep, False, model.batch_rows, model.classes)
    for batch in batches:
        threads.check()
        parts.append(query.columns(batch, threads.count))
    return parts, counts
