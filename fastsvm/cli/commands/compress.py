"""fastsvm compress"""

from typing import Any

import click

from fastsvm.cli import options as shared
from fastsvm.cli.commands.predict import open_model
from fastsvm.cli.reading import read_options, reading_options
from fastsvm.cli.terminal import show, show_json, table
from fastsvm.files import check_model_output


@click.command()
@click.argument("model_file", metavar="MODEL")
@click.argument("data")
@click.option("-o", "--output", required=True, metavar="SMALL.npz", help="Where to save the smaller model.")
@click.option("--agreement", type=float, metavar="SHARE", help="Of the predictions to keep. Default: 0.995.")
@click.option("--vectors", type=int, metavar="N", help="Keep this many vectors, whatever the agreement.")
@click.option("--memory", type=float, default=1024, metavar="MB", help="For choosing the vectors. Default: 1024.")
@shared.threads_option
@shared.json_option
@reading_options
def compress(model_file: str, data: str, output: str, **options: Any) -> None:
    """Make a smaller and faster model that predicts nearly the same.

    The two are compared on the rows of DATA, best ones that MODEL was not trained on. A regression needs their targets.
    """
    check_model_output(output, [model_file, data], {})
    from fastsvm.compress import compression
    from fastsvm.compress.rows import read_sample
    from fastsvm.tables.counts import Counts

    request = options["agreement"], options["vectors"], options["memory"]
    compression.check_request(*request)
    model = open_model(model_file)
    counts = Counts()
    matrix, target = read_sample(model, data, read_options(options), counts)
    small, agreement, notes = compression.compress(model, matrix, *request, options["threads"], target)
    small.save(output)
    notes = [*notes, *counts.notes()]
    before = model.report.n_support
    after = small.report.n_support
    if options["as_json"]:
        sizes = {"n_support": after, "n_support_before": before}
        show_json({"status": small.report.status, **sizes, "agreement": agreement, "notes": notes})
    else:
        figures = [("Vectors", f"{after:,} of {before:,}"), ("Agreement", f"{agreement:.4f}")]
        show([*table(figures, left=2), *notes, f"Saved {output}."])
