"""fastsvm train, and what tune shares with it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import click

from fastsvm.api.request import Request
from fastsvm.cli import options as shared
from fastsvm.cli.cluster import cluster_client, scheduler_option
from fastsvm.cli.reading import column_options, reading_options
from fastsvm.cli.terminal import NOT_CONVERGED, announce_compilation, progress_display, say, show, show_json
from fastsvm.errors import NotSeparableError, SettingsError
from fastsvm.files import check_model_output, check_writable
from fastsvm.kernels.device.names import check_device

if TYPE_CHECKING:
    from fastsvm.api.training import Training
    from fastsvm.model.model import Model

_COMMAND_ONLY = ("scheduler", "quiet", "as_json", "plot")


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
@shared.judging_options
@scheduler_option
@shared.running_options
@reading_options
def train(data: str, output: str, **options: Any) -> None:
    """Fit a model to DATA, prove it optimal, and save it.

    DATA is Parquet (a file or a folder), CSV, TSV, LIBSVM text, ARFF or a workbook; - is standard input.
    """
    request = checked_request(data, output, options, tunes=False)
    with started(request, options) as (training, client):
        try:
            model = training.run(data, client, save=lambda model: model.save(output))
        except KeyboardInterrupt:
            checkpoint = training.job.checkpoint
            if checkpoint and checkpoint.save():
                say(f"Saved {checkpoint.path}. The same command resumes from it.")
            raise
        except NotSeparableError as error:
            if options["as_json"]:
                show_json({"status": "not_separable", **vars(error)})
            raise
    finish(model, output, options)


def checked_request(data: str, output: str, options: dict[str, Any], tunes: bool) -> Request:
    """Refuse bad options, and outputs that cannot be written, before any work."""
    request = Request({name: value for name, value in options.items() if name not in _COMMAND_ONLY}, tunes)
    check_device(request.device, on_cluster=options["scheduler"] is not None)
    inputs = [data, options.get("warm_start")]
    others = {f"--{name.replace('_', '-')}": options.get(name) for name in ("checkpoint", "cv_output", "plot")}
    check_model_output(output, inputs, others)
    paths = [path for path in others.values() if path]
    if len(set(paths)) < len(paths):
        raise SettingsError("--cv-output needs a file of its own.")
    for path in paths:
        check_writable(path, inputs)
    return request


@contextmanager
def started(request: Request, options: dict[str, Any]) -> Iterator[tuple["Training", Any]]:
    """A run with its progress on show, and the client of any cluster."""
    from fastsvm.api.training import Training

    announce_compilation()
    with cluster_client(options) as client, progress_display(options["quiet"]) as listener:
        yield Training(request, listener), client


def finish(model: "Model", output: str, options: dict[str, Any]) -> None:
    """Print the summary of a saved model. Exits with 3 if it did not converge."""
    from fastsvm.cli.render.scores import judging_lines
    from fastsvm.cli.render.summary import describe

    results = model.results
    if options["as_json"]:
        show_json(results)
    else:
        show([*describe(model), *results["notes"], *judging_lines(results), f"Saved {output}."])
    for message in results["warnings"]:
        say(f"Warning: {message}")
    if warning := model.report.warning():
        say(warning)
        raise click.exceptions.Exit(NOT_CONVERGED)
