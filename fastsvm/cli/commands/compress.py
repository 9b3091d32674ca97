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
    from fastsvm.compress.rows import compress_on

    small = compress_on(
        open_model(model_file),
        data,
        read_options(options),
        agreement=options["agreement"],
        vectors=options["vectors"],
        memory=options["memory"],
        n_jobs=options["threads"],
    )
    small.save(output)
    results = small.results
    if options["as_json"]:
        show_json(results)
    else:
        vectors = f"{results['n_support']:,} of {results['n_support_before']:,}"
        figures = [("Vectors", vectors)]
        if results["n_support"] != results["n_support_before"]:
            figures.append(("Agreement", f"{results['agreement']:.4f}"))
        show([*table(figures, left=2), *results["notes"], f"Saved {output}."])
