"""fastsvm train"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import click

from fastsvm.cli import options as shared
from fastsvm.cli.cluster import cluster_client, scheduler_option
from fastsvm.cli.summary import describe
from fastsvm.cli.terminal import NOT_CONVERGED, announce_compilation, progress_display, say, show, show_json
from fastsvm.errors import NotSeparableError, SettingsError
from fastsvm.files import check_writable

if TYPE_CHECKING:
    from fastsvm.learn.checkpoint import Checkpoint
    from fastsvm.learn.job import Job
    from fastsvm.model.model import Model


@click.command()
@click.argument("data")
@click.option("-o", "--output", required=True, metavar="MODEL.npz", help="Where to save the model.")
@shared.column_options
@shared.point_options
@shared.model_options
@click.option("--max-iter", type=int, metavar="N", help="Stop after this many solver steps per machine.")
@click.option("--warm-start", metavar="MODEL", help="Start from an earlier model of these rows, or of the first ones.")
@click.option("--checkpoint", metavar="FILE", help="Save progress here; the same command resumes from it.")
@click.option("--checkpoint-every", type=click.FloatRange(0), default=30, metavar="S", help="Default: 30 seconds.")
@scheduler_option
@shared.running_options
@shared.reading_options
def train(data: str, output: str, **options: Any) -> None:
    """Fit a model to DATA, prove it optimal, and save it.

    DATA is Parquet (a file or a folder), CSV, TSV or LIBSVM text, compressed or not; - is standard input.
    """
    shared.settings(options)
    _check_outputs(data, output, options)
    from fastsvm.learn.checkpoint import Checkpoint
    from fastsvm.learn.job import Job
    from fastsvm.model.archive import load

    announce_compilation()
    checkpoint = options["checkpoint"] and Checkpoint(options["checkpoint"], options["checkpoint_every"])
    warm = options["warm_start"] and load(options["warm_start"])
    with (
        cluster_client(options) as client,
        progress_display(options["quiet"]) as listener,
        _keeping(checkpoint),
        _evidence(options["as_json"]),
    ):
        job = Job(options["threads"], options["memory"], options["time_limit"], listener, checkpoint)
        model, notes = _fit(client, data, options, job, warm)
    model.save(output)
    if checkpoint:
        notes += [f"Resumed from {checkpoint.path}."] * checkpoint.resumed
        (checkpoint.remove if model.report.status == "converged" else checkpoint.save)()
    finish(model, output, notes, options["as_json"])


def _fit(client: Any, data: str, options: dict[str, Any], job: "Job", warm: Any) -> tuple["Model", list[str]]:
    from fastsvm.learn.preparation import TrainingData
    from fastsvm.learn.trainer import fit
    from fastsvm.tables.counts import Counts
    from fastsvm.tables.dataset import read_dataset

    if client is not None:
        from fastsvm.cluster import training
        from fastsvm.cluster.dataset import survey

    read, counts = read_dataset if client is None else survey, Counts()
    dataset = read(data, shared.read_options(options), shared.roles(options))
    settings, examples, notes = (
        shared.settings(options, dataset),
        TrainingData.of(dataset, counts=counts),
        dataset.notes,
    )
    del dataset  # the matrix is all that a long fit needs
    model = (
        fit(examples, settings, job, warm) if client is None else training.fit(client, examples, settings, job, warm)
    )
    return model, [*notes, *counts.notes()]


def finish(model: "Model", output: str, notes: list[str], as_json: bool, results: dict[str, Any] | None = None) -> None:
    """Print the summary of a saved model, with further `results` in the JSON. Exits with 3 if it did not converge."""
    if as_json:
        facts = {"target": model.encoding.target_name, "task": model.settings.task, "notes": notes}
        show_json(model.report.to_json() | facts | (results or {}))
    else:
        show([*describe(model), *notes, f"Saved {output}."])
    if warning := model.report.warning():
        say(warning)
        raise click.exceptions.Exit(NOT_CONVERGED)


def _check_outputs(data: str, output: str, options: dict[str, Any]) -> None:
    checkpoint = options["checkpoint"]
    if "-" in (output, checkpoint):
        raise SettingsError("A model or checkpoint is a file. Give it a name, such as model.npz.")
    check_writable(output, [data, options["warm_start"]])
    if checkpoint:
        if os.path.realpath(checkpoint) == os.path.realpath(output):
            raise SettingsError("--checkpoint and -o need different files.")
        check_writable(checkpoint, [data, options["warm_start"]])


@contextmanager
def _keeping(checkpoint: "Checkpoint | None") -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        if checkpoint and checkpoint.save():
            say(f"Saved {checkpoint.path}. The same command resumes from it.")
        raise


@contextmanager
def _evidence(as_json: bool) -> Iterator[None]:
    try:
        yield
    except NotSeparableError as error:
        if as_json:
            show_json({"status": "not_separable", **vars(error)})
        raise
