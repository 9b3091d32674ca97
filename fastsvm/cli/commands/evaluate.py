"""fastsvm evaluate"""

from typing import Any

import click

from fastsvm.cli import options as shared
from fastsvm.cli.commands.predict import open_model
from fastsvm.cli.reading import read_options, reading_options
from fastsvm.cli.render.plotting import check_plot
from fastsvm.cli.render.scores import evaluation_lines
from fastsvm.cli.terminal import say, show, show_json
from fastsvm.errors import SettingsError


@click.command()
@click.argument("model_file", metavar="MODEL")
@click.argument("data")
@click.option("--target", metavar="COL", help="Default: that of training. For outliers, the column that labels them.")
@shared.positive_option
@shared.threshold_option
@click.option("--interval", type=float, metavar="LEVEL", help="Of the intervals whose coverage is given. Default: 0.9.")
@click.option("--plot", metavar="FILE", help="Draw the errors, as .png, .svg or .pdf.")
@shared.threads_option
@shared.device_option
@shared.json_option
@reading_options
def evaluate(model_file: str, data: str, plot: str | None, **options: Any) -> None:
    """Measure a model's predictions against the target in DATA, beside those of a constant guess."""
    if plot is not None:
        check_plot(plot, [model_file, data])
    from fastsvm.api import evaluation

    model = open_model(model_file, options["threshold"])
    if plot is not None and not model.has_target and options["target"] is None:
        raise SettingsError("Outliers can be drawn only against labels. Add --target.")
    choices = (options[name] for name in ("target", "positive", "interval", "threads", "device"))
    results, rows = evaluation.evaluate(model, data, read_options(options), *choices)
    if plot is not None and rows is not None:
        from fastsvm.cli.render.evaluate_plot import draw

        draw(model, rows, plot)
        say(f"Saved {plot}.")
    if options["as_json"]:
        show_json(results)
    else:
        show([*evaluation_lines(results), *results["notes"]])
    for message in results["warnings"]:
        say(f"Warning: {message}")
