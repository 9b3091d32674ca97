"""fastsvm evaluate"""

import math
from typing import Any

import click

from fastsvm.cli import options as shared
from fastsvm.cli.commands.predict import open_model
from fastsvm.cli.reading import read_options, reading_options
from fastsvm.cli.terminal import show, show_json, table
from fastsvm.wording import counted

NAMES = {
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "auc": "AUC",
    "r2": "R2",
    "rmse": "RMSE",
    "mae": "MAE",
    "outlier_share": "Share of outliers",
}
MATRIX_CLASSES = 12  # a wider confusion matrix does not fit a screen


@click.command()
@click.argument("model_file", metavar="MODEL")
@click.argument("data")
@shared.threads_option
@shared.json_option
@reading_options
def evaluate(model_file: str, data: str, **options: Any) -> None:
    """Measure a model's predictions against the target in DATA."""
    from fastsvm.model import evaluation
    from fastsvm.tables.batches import read_batches
    from fastsvm.tables.counts import Counts

    model = open_model(model_file)
    counts = Counts()
    batches = read_batches(
        data,
        read_options(options),
        model.encoding,
        counts,
        with_target=model.settings.task != "outliers",
        most_rows=model.batch_rows,
        classes=model.classes,
        skip_totals=True,
    )
    result = evaluation.evaluate(model, batches, options["threads"])
    notes = counts.notes()
    if left_out := result.get("n_without_target"):
        notes.append(f"Left out {counted(left_out, 'row')} without a target.")
    if unknown := result.get("n_unknown_labels"):
        notes.append(f"Counted as wrong {counted(unknown, 'row')} with a label that the model never saw.")
    if options["as_json"]:
        show_json(result | {"notes": notes})
        return
    figures = [(name, _figure(result[key], ".6g")) for key, name in NAMES.items() if key in result]
    lines = table([("Rows", f"{result['n_samples']:,}"), *figures], left=2)
    if "classes" in result:
        lines += ["", *_by_class(result)]
    show([*lines, *notes])


def _by_class(result: dict[str, Any]) -> list[str]:
    classes = result["classes"]
    shown = classes if len(classes) <= MATRIX_CLASSES else []
    rows = [["Class", "Precision", "Recall", *(f"as {label}" for label in shown)]]
    for at, label in enumerate(classes):
        rates = [_figure(result[key][at], ".4f") for key in ("precision", "recall")]
        cells = [f"{cell:,.10g}" for cell in result["confusion_matrix"][at][: len(shown)]]
        rows.append([label, *rates, *cells])
    lines = table(rows)
    if not shown:
        lines.append("The confusion matrix is in the output of --json.")
    return lines


def _figure(value: float, form: str) -> str:
    return "-" if math.isnan(value) else format(value, form)
