"""The --scheduler option, and the client that it stands for."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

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
