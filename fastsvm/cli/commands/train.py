"""fastsvm train"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from fastsvm.cli import folds
from fastsvm.cli import options as shared
from fastsvm.cli.cluster import cluster_client, scheduler_option, search_workers
from fastsvm.cli.reading import column_options, read_options, reading_options, roles
from fastsvm.cli.render.summary import describe
from fastsvm.cli.terminal import NOT_CONVERGED, announce_compilation, progress_display, say, show, show_json
from fastsvm.errors import NotSeparableError
from fastsvm.files import check_model_output, check_writable

if TYPE_CHECKING:
    from fastsvm.fit.checkpoint import Checkpoint
    from fastsvm.fit.job import Job
    from fastsvm.model.model import Model
    from fastsvm.tables.dataset import Dataset


@click.command()
@click.argument("data")
@click.option("-o", "--output", required=True, metavar="MODEL.npz", help="Where to save the model.")
@column_options
@shared.point_options
@shared.model_options
@click.option("--max-iter", type=int, metavar="N", help="Stop after this many solver steps per machine.")
@click.option("--warm-start", metavar="MODEL", help="Start from an earlier model of these rows, or of the first ones.")
@click.option("--checkpoint", metavar="FILE", help="Save progress here; the same command resumes from it.")
@click.option("--checkpoint-every", type=click.FloatRange(0), default=30, metavar="S", help="Default: 30 seconds.")
@folds.fold_options
@scheduler_option
@shared.running_options
@reading_options
def train(data: str, output: str, **options: Any) -> None:
    """Fit a model to DATA, prove it optimal, and save it.

    DATA is Parquet (a file or a folder), CSV, TSV or LIBSVM text, compressed or not; - is standard input.
    """
    shared.settings(options)
    folds.optional_plan(options)
    inputs = [data, options["warm_start"]]
    check_model_output(output, inputs, {"--checkpoint": options["checkpoint"]})
    if options["checkpoint"]:
        check_writable(options["checkpoint"], inputs)
    from fastsvm.fit.checkpoint import Checkpoint
    from fastsvm.fit.job import Job
    from fastsvm.model.model_file import load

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
        model, notes, results = _train(client, data, output, options, job, warm)
    finish(model, output, notes, options["as_json"], results)


def _train(
    client: Any, data: str, output: str, options: dict[str, Any], job: "Job", warm: Any
) -> tuple["Model", list[str], dict[str, Any]]:
    """The saved model, its notes, and the JSON keys of --cv. Folds are checked before the fit, and run after it."""
    from fastsvm.fit.preparation import TrainingData
    from fastsvm.tables.counts import Counts

    plan, counts, checkpoint = folds.optional_plan(options), Counts(), job.checkpoint
    read, fit = _reader_and_fitter(client, needs_rows=plan is not None)
    dataset = read(data, read_options(options), roles(options))
    settings, examples = shared.settings(options, dataset), TrainingData.of(dataset, counts=counts)
    with search_workers(client if plan else None) as workers:
        notes, validation = dataset.notes, plan and folds.validation(dataset, settings, plan, job, workers)
        del dataset  # the matrix is all that a long fit needs
        model = fit(examples, settings, job, warm)
        model.save(output)
        notes = [*notes, *counts.notes()]
        if checkpoint:
            notes += [f"Resumed from {checkpoint.path}."] * checkpoint.resumed
            if model.report.status == "converged":
                checkpoint.remove()
            elif checkpoint.save():
                notes.append(f"The same command resumes from {checkpoint.path}.")
        lines, results = folds.cross_validated(validation, settings) if validation else ([], {})
    return model, notes + lines, results


def _reader_and_fitter(client: Any, needs_rows: bool) -> tuple[Callable[..., "Dataset"], Callable[..., "Model"]]:
    """On a cluster the features stay in their files, unless this process `needs_rows`."""
    from fastsvm.fit.trainer import fit
    from fastsvm.tables.dataset import read_dataset

    if client is None:
        return read_dataset, fit
    from fastsvm.cluster import dataset, training

    return read_dataset if needs_rows else dataset.survey, partial(training.fit, client)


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
