"""The --scheduler option, and the client that it stands for."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from fastsvm.search.running import Workers

scheduler_option = click.option(
    "--scheduler", metavar="ADDRESS|local", help="Run on a Dask cluster; local starts one on this machine."
)


@contextmanager
def cluster_client(options: dict[str, Any]) -> Iterator[Any]:
    """None without --scheduler. Dask's own logs would add tracebacks to failures that get a message here."""
    if options["scheduler"] is None:
        yield None
        return
    from fastsvm.cluster.connection import connect

    level = logging.root.manager.disable
    logging.disable()
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            with connect(options["scheduler"], options["threads"]) as client:
                yield client
    finally:
        logging.disable(level)


@contextmanager
def search_workers(client: Any) -> Iterator["Workers | None"]:
    """Where trials and folds run: None for this process."""
    if client is None:
        yield None
        return
    from fastsvm.cluster.trials import trial_workers

    with trial_workers(client) as workers:
        yield workers
