"""fastsvm tune"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from fastsvm.cli import options as shared
from fastsvm.cli.cluster import scheduler_option
from fastsvm.cli.commands.train import checked_request, finish, started
from fastsvm.cli.reading import column_options, reading_options
from fastsvm.cli.render.plotting import check_plot
from fastsvm.cli.render.trials import plot_trials, trial_lines
from fastsvm.cli.terminal import NOT_CONVERGED, say, show, show_json
from fastsvm.errors import DataError
from fastsvm.settings import KERNELS

if TYPE_CHECKING:
    from fastsvm.api.tuning import Tuning


def _values_option(flag: str, name: str, read: Callable[[str], Any]) -> shared.Decorator:
    def parse(_context: click.Context, _option: click.Parameter, texts: tuple[str, ...]) -> tuple[Any, ...]:
        try:
            return tuple(read(word.strip()) for text in texts for word in text.split(","))
        except ValueError:
            raise click.BadParameter(f"{','.join(texts)!r} is not a list of numbers, such as 0.1,1,10.") from None

    text = "Values to try. Repeatable. Default: found from the data."
    return click.option(flag, name, multiple=True, callback=parse, metavar="X,...", help=text)


@click.command()
@click.argument("data")
@click.option("-o", "--output", required=True, metavar="MODEL.npz", help="Where to save the refitted model.")
@column_options
@click.option("--kernel", metavar="NAME,...", help=f"One or more of {', '.join(KERNELS)}. Default: rbf.")
@_values_option("-C", "C", float)
@_values_option("--gamma", "gamma", shared.gamma_value)
@shared.judging_options
@click.option("--plot", metavar="FILE", help="Draw the score over C and gamma, as .png, .svg or .pdf.")
@shared.model_options
@scheduler_option
@shared.running_options
@reading_options
def tune(data: str, output: str, **options: Any) -> None:
    """Find C and gamma for DATA by cross-validation, refit on all rows, and save the model.

    Given values for both, every pair is tried on all rows. Otherwise the search chooses ranges, drops poor regions
    on samples of the rows, and widens a range that has the best point on its edge.
    """
    request = checked_request(data, output, options, tunes=True)
    if options["plot"] is not None:
        check_plot(options["plot"], [data])
    training = None
    try:
        with started(request, options) as (training, client):
            model = training.run(data, client, save=lambda model: model.save(output))
    except (KeyboardInterrupt, DataError) as error:
        tuning = training and training.tuning
        if tuning and (tuning.best.best or isinstance(error, KeyboardInterrupt)):
            _report(tuning, options)
            for message in tuning.warnings():
                say(f"Warning: {message}")
            if options["as_json"]:
                show_json({"status": "failed" if isinstance(error, DataError) else "interrupted"} | tuning.results())
        raise
    assert training.tuning is not None
    _report(training.tuning, options)
    finish(model, output, options)
    if model.results["best"] is None:
        raise click.exceptions.Exit(NOT_CONVERGED)


def _report(tuning: "Tuning", options: dict[str, Any]) -> None:
    if not options["as_json"]:
        show(trial_lines(tuning))
    if options["plot"] and tuning.best.best is None:
        say("Warning: there is no score to plot.")
    elif options["plot"]:
        plot_trials(tuning, options["plot"])
