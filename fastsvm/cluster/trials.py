"""A search's trials and folds as tasks, and its refit, on a cluster."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from fastsvm.cluster.connection import Client
from fastsvm.cluster.tasks import Pool, task_threads
from fastsvm.cluster.training import fit
from fastsvm.search.running import Workers


@contextmanager
def trial_workers(client: Client) -> Iterator[Workers]:
    """For one search or cross-validation. Each task takes one of a worker's threads."""
    with Pool(client) as pool:
        yield Workers(pool, pool.share, budget=task_threads, fit=partial(fit, client))
