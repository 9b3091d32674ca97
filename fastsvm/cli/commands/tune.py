"""fastsvm tune"""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import click

from fastsvm.cli import folds
from fastsvm.cli import options as shared
from fastsvm.cli.cluster import cluster_client, scheduler_option, search_workers
from fastsvm.cli.commands.train import finish
from fastsvm.cli.reading import column_options, read_options, reading_options, roles
from fastsvm.cli.render.plotting import check_plot
from fastsvm.cli.render.trials import plot_trials, trial_lines, trials_json
from fastsvm.cli.terminal import NOT_CONVERGED, announce_compilation, progress_display, say, show, show_json
from fastsvm.errors import DataError
from fastsvm.files import check_model_output

if TYPE_CHECKING:
    from fastsvm.search.search import Search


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
@_values_option("-C", "Cs", float)
@_values_option("--gamma", "gammas", shared.gamma_value)
@folds.fold_options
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
    plan = folds.plan(options)
    options["C"] = next(iter(plan.Cs), None)  # for the conflicts that -C has with other options
    shared.settings(options)
    check_model_output(output, [data], {"--plot": options["plot"]})
    if options["plot"] is not None:
        check_plot(options["plot"], [data])
    from fastsvm.fit.job import Job
    from fastsvm.fit.preparation import TrainingData
    from fastsvm.search.search import Search
    from fastsvm.tables.counts import Counts
    from fastsvm.tables.dataset import read_dataset

    announce_compilation()
    search, counts = None, Counts()
    try:
        with (
            cluster_client(options) as client,
            search_workers(client) as workers,
            progress_display(options["quiet"]) as listener,
        ):
            job = Job(options["threads"], options["memory"], options["time_limit"], listener)
            dataset = read_dataset(data, read_options(options), roles(options))
            plan = replace(plan, groups=dataset.groups)
            search = Search(dataset, shared.settings(options, dataset), plan, job, workers)
            search.run()
            model = search.refit(TrainingData.of(dataset, counts=counts))
    except (KeyboardInterrupt, DataError) as error:
        if search is not None and (search.best or isinstance(error, KeyboardInterrupt)):
            _report(search, options)
            if options["as_json"]:
                show_json({"status": "failed" if isinstance(error, DataError) else "interrupted"} | trials_json(search))
        raise
    model.save(output)
    _report(search, options)
    notes = [*dataset.notes, *counts.notes(), *search.notes, *search.edges()]
    finish(model, output, notes, options["as_json"], trials_json(search))
    if search.best is None:
        raise click.exceptions.Exit(NOT_CONVERGED)


def _report(search: "Search", options: dict[str, Any]) -> None:
    if not options["as_json"]:
        show(trial_lines(search))
    for message in search.warnings():
        say(f"Warning: {message}")
    if options["plot"] and search.best is None:
        say("Warning: there is no score to plot.")
    elif options["plot"]:
        plot_trials(search, options["plot"])
