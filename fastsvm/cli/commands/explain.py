"""fastsvm explain"""

from typing import Any

import click

from fastsvm.cli import options as shared
from fastsvm.cli.commands.predict import open_model
from fastsvm.cli.reading import read_options, reading_options
from fastsvm.cli.render.plotting import check_plot
from fastsvm.cli.terminal import NOT_CONVERGED, say, show, show_json
from fastsvm.errors import SettingsError


@click.command()
@click.argument("model_file", metavar="MODEL")
@click.argument("data", required=False)
@click.option("--plot", metavar="FILE", help="Draw the boundary, or the margins' distribution: .png, .svg or .pdf.")
@click.option("--top", type=click.IntRange(1), default=10, metavar="N", help="Lines of each long table. Default: 10.")
@shared.threads_option
@shared.json_option
@reading_options
def explain(model_file: str, data: str | None, plot: str | None, **options: Any) -> None:
    """Show a model's solution: support vectors, multipliers, intercept and margin.

    With DATA, also each row's margin and role. If DATA is the training file, the KKT conditions and both objectives
    are recomputed from it, and the exit code is 3 if they do not hold. Rows are counted from 0.
    """
    if plot is not None:
        check_plot(plot, [model_file, data])
    from fastsvm.cli.render.explain_text import explanation_lines
    from fastsvm.explain.findings import investigate
    from fastsvm.explain.rows import can_draw

    model = open_model(model_file)
    if plot is not None and data is None and not (can_draw(model) and model.encoding.width == 2):
        raise SettingsError("Only a model of two numeric features can be drawn without rows. Give DATA as well.")
    findings = investigate(model, data, read_options(options), options["threads"])
    if plot is not None:
        from fastsvm.cli.render.explain_plot import draw

        draw(findings, plot, options["threads"])
        say(f"Saved {plot}.")
    if options["as_json"]:
        show_json(findings.to_json())
    else:
        show(explanation_lines(findings, options["top"]))
    if findings.is_disproved:
        raise click.exceptions.Exit(NOT_CONVERGED)
