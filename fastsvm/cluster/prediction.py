"""Predictions as tasks. Workers read Parquet themselves, piece by piece; other formats pass through the driver."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from fastsvm.cluster.connection import Client, workers
from fastsvm.cluster.dataset import add_counts
from fastsvm.cluster.parquet import Span, is_stored
from fastsvm.cluster.tasks import in_order, task_threads
from fastsvm.files import PathLike
from fastsvm.model.model import Model
from fastsvm.model.predictions import prediction_columns
from fastsvm.tables.batches import Batch, open_table, read_batches, table_batches
from fastsvm.tables.counts import Counts
from fastsvm.tables.io.source import open_source
from fastsvm.tables.options import ReadOptions

AHEAD = 2  # pieces under way for each thread of the cluster, which bounds the driver's memory
LEAST_ROWS, MOST_ROWS = 4096, 1 << 18  # to aim at in a piece
PIECE_CELLS = 1 << 22  # of output


@dataclass(frozen=True)
class Query:
    model: Model
    keep: Sequence[str] = ()
    scores: bool = False
    proba: bool = False


def predict_parts(
    client: Client, query: Query, path: PathLike, options: ReadOptions, counts: Counts
) -> Iterator[dict[str, Any]]:
    """The columns of `prediction_columns` for consecutive rows, in order."""
    model, ahead = query.model, AHEAD * sum(workers(client).values())
    span = _span(path, options, model)
    items: Any
    if span is None or not span.stop:
        items = read_batches(path, options, model.encoding, counts, query.keep, most_rows=model.batch_rows)
    else:
        width = 1 + len(query.keep) + (query.scores + query.proba) * model.machines.counts.size
        items = span.pieces(min(max(LEAST_ROWS, span.stop // ahead + 1), MOST_ROWS, max(1, PIECE_CELLS // width)))
    for parts, mended in in_order(client, _predict, query, items, ahead):
        add_counts(counts, mended)
        yield from parts


def _span(path: PathLike, options: ReadOptions, model: Model) -> Span | None:
    if not is_stored(path):
        return None
    with open_source(path, options) as source:
        return Span.whole(source, open_table(source, options, model.encoding)) if source.format == "parquet" else None


def _predict(query: Query, item: Span | Batch) -> tuple[list[dict[str, Any]], Counts]:
    model, counts, parts, threads = query.model, Counts(), [], task_threads()
    batches: Any = [item]
    if isinstance(item, Span):
        batches = table_batches(item.by_rows(), model.encoding, counts, query.keep, False, model.batch_rows)
    for batch in batches:
        threads.check()
        parts.append(prediction_columns(model, batch, query.scores, query.proba, threads.count))
    return parts, counts
