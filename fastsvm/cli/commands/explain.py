"""fastsvm explain"""

from typing import TYPE_CHECKING, Any

import click

from fastsvm.cli import options as shared
from fastsvm.cli.commands.predict import open_model
from fastsvm.cli.reading import read_options, reading_options
from fastsvm.cli.render.plotting import check_plot
from fastsvm.cli.terminal import NOT_CONVERGED, say, show, show_json
from fastsvm.errors import SettingsError
from fastsvm.settings import METRICS

if TYPE_CHECKING:
    from fastsvm.model.model import Model

METRIC_NAMES = [name for names in METRICS.values() for name in names]
# By flag, the parameter of `importance` that it sets.
IMPORTANCE_OPTIONS = {"--metric": "metric", "--repeats": "repeats", "--rows": "most_rows", "--seed": "seed"}
SOLUTION_LINES = 10
IMPORTANCE_LINES = 20


@click.command()
@click.argument("model_file", metavar="MODEL")
@click.argument("data", required=False)
@click.option("--importance", is_flag=True, help="Show what the metric loses when each column of DATA is shuffled.")
@click.option(
    "--metric",
    type=click.Choice(METRIC_NAMES),
    metavar="NAME",
    help=f"For --importance: {', '.join(METRIC_NAMES)}. Default: accuracy, auc for rare classes, or r2.",
)
@click.option("--repeats", type=int, metavar="N", help="For --importance: shuffles of each column. Default: 5.")
@click.option("--rows", "most_rows", type=int, metavar="N", help="For --importance: the sample's size. Default: 10000.")
@click.option("--seed", type=int, metavar="N", help="For --importance. Default: 0.")
@click.option("--plot", metavar="FILE", help="Draw the boundary, the margins or the importance: .png, .svg or .pdf.")
@click.option(
    "--top",
    type=click.IntRange(1),
    metavar="N",
    help=f"Lines of each long table. Default: {SOLUTION_LINES}, or {IMPORTANCE_LINES} for --importance.",
)
@shared.threads_option
@shared.json_option
@reading_options
def explain(model_file: str, data: str | None, plot: str | None, **options: Any) -> None:
    """Show a model's solution, or with --importance which columns it relies on.

    The solution is the support vectors, multipliers, intercept and margin. With DATA, also each row's margin and
    role. If DATA is the training file, the KKT conditions and both objectives are recomputed from it, and the exit
    code is 3 if they do not hold. Rows are counted from 0.
    """
    if plot is not None:
        check_plot(plot, [model_file, data])
    if options["importance"]:
        if data is None:
            raise SettingsError("--importance needs DATA, with its target. Rows that were not trained on are best.")
        _show_importance(open_model(model_file), data, plot, options)
        return
    for flag, name in IMPORTANCE_OPTIONS.items():
        if options[name] is not None:
            raise SettingsError(f"{flag} is for --importance.")
    _show_solution(open_model(model_file), data, plot, options)


def _show_importance(model: "Model", data: str, plot: str | None, options: dict[str, Any]) -> None:
    from fastsvm.cli.render.importance import draw_importance, importance_lines
    from fastsvm.explain.importance import importance

    given = {name: options[name] for name in IMPORTANCE_OPTIONS.values() if options[name] is not None}
    found = importance(model, data, read_options(options), n_jobs=options["threads"], **given)
    top = options["top"] or IMPORTANCE_LINES
    if plot is not None:
        draw_importance(model, found, plot, top)
        say(f"Saved {plot}.")
    if options["as_json"]:
        show_json(found.to_json())
    else:
        show(importance_lines(found, top))


def _show_solution(model: "Model", data: str | None, plot: str | None, options: dict[str, Any]) -> None:
    from fastsvm.cli.render.explain_text import explanation_lines
    from fastsvm.explain.findings import investigate
    from fastsvm.explain.rows import can_draw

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
        show(explanation_lines(findings, options["top"] or SOLUTION_LINES))
    if findings.is_disproved:
        raise click.exceptions.Exit(NOT_CONVERGED)
