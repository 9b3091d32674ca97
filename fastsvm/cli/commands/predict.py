"""fastsvm predict"""

from collections.abc import Generator
from contextlib import closing
from typing import TYPE_CHECKING, Any

import click

from fastsvm.cli import options as shared
from fastsvm.cli.cluster import cluster_client, scheduler_option
from fastsvm.cli.reading import read_options, reading_options
from fastsvm.cli.terminal import announce_compilation, say
from fastsvm.errors import SettingsError
from fastsvm.files import COMPRESSED_ENDINGS, check_writable
from fastsvm.kernels.device.names import check_device

if TYPE_CHECKING:
    from fastsvm.model.model import Model
    from fastsvm.tables.counts import Counts


def _reason_count(text: str) -> int | str:
    if text != "all" and not (text.isdecimal() and int(text) > 0):
        raise ValueError(f"{text!r} is neither a count of 1 or more, nor all.")
    return text if text == "all" else int(text)


@click.command()
@click.argument("model_file", metavar="MODEL")
@click.argument("data")
@click.option("-o", "--output", metavar="OUT", help="CSV, or Parquet if it ends so. Default: standard output.")
@click.option("--scores", is_flag=True, help="Add the decision values.")
@click.option("--proba", is_flag=True, help="Add the probabilities, for a model trained with --probability.")
@click.option("--interval", type=float, metavar="LEVEL", help="Add lower and upper, for a model with --intervals.")
@click.option("--reasons", type=_reason_count, metavar="K|all", help="Add the columns that moved each score most.")
@shared.threshold_option
@click.option("--keep", multiple=True, metavar="COL", help="Copy an input column to the output. Repeatable.")
@shared.threads_option
@shared.device_option
@scheduler_option
@reading_options
def predict(model_file: str, data: str, output: str | None, **options: Any) -> None:
    """Write one prediction for each row of DATA, in order."""
    check_device(options["device"], on_cluster=options["scheduler"] is not None)
    if output is not None and output != "-":
        if output.lower().endswith(COMPRESSED_ENDINGS):
            raise SettingsError("The output is plain CSV or Parquet. End its name so, or pipe it into a compressor.")
        check_writable(output, [model_file, data])
    from fastsvm.tables.counts import Counts
    from fastsvm.tables.io.output import write_predictions

    model = open_model(model_file, options["threshold"])
    counts = Counts()
    with write_predictions(output) as writer, closing(_parts(model, data, counts, options)) as parts:
        for columns in parts:
            writer.write(columns)
    notes = counts.notes() + model.device_notes(options["device"])
    if options["reasons"]:
        from fastsvm.explain.reasons import reason_notes

        notes += reason_notes(model)
    for note in notes:
        say(note)


def _parts(model: "Model", data: str, counts: "Counts", options: dict[str, Any]) -> Generator[dict[str, Any]]:
    from fastsvm.api.predictions import Query
    from fastsvm.tables.batches import read_batches

    reading = read_options(options)
    query = Query(model, *(options[name] for name in ("keep", "scores", "proba", "interval", "reasons", "device")))
    with cluster_client(options) as client:
        if client is None:
            batches = read_batches(
                data, reading, model.encoding, counts, query.keep, most_rows=model.batch_rows, classes=model.classes
            )
            for batch in batches:
                yield query.columns(batch, options["threads"])
        else:
            from fastsvm.cluster.prediction import predict_parts

            yield from predict_parts(client, query, data, reading, counts)


def open_model(path: str, threshold: float | None = None) -> "Model":
    """Load a model for use, and warn if it was never proved optimal."""
    from fastsvm.model.model_file import load

    announce_compilation()
    model = load(path)
    if model.report.warning():
        say(f"Warning: training stopped before it converged ({model.report.status}).")
    return model if threshold is None else model.with_threshold(threshold)
