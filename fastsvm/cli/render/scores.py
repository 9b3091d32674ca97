"""Scores in words and tables, from the same results that --json prints. An undefined figure may be None or NaN."""

import math
from typing import Any

from fastsvm.cli.terminal import table
from fastsvm.wording import counted, quoted

NAMES = {
    "outlier_share": "Share of outliers",
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "f1": "F1",
    "mcc": "MCC",
    "auc": "AUC",
    "average_precision": "Average precision",
    "log_loss": "Log loss",
    "brier": "Brier score",
    "r2": "R2",
    "rmse": "RMSE",
    "mae": "MAE",
}
MATRIX_CLASSES = 12  # a wider confusion matrix does not fit a screen


def score_line(results: dict[str, Any]) -> str:
    spread = f"s.d. {results['cv_std']:.2g} over {counted(len(results['cv_scores']), 'fold')}"
    score = f"Cross-validated {results['metric']}: {results['cv_score']:.6g} ({spread})"
    return f"{score}; a constant guess scores {_figure(results['baseline'], '.6g')}."


def judging_lines(results: dict[str, Any]) -> list[str]:
    """What train and tune have found out about a model."""
    lines = []
    if results.get("cv_score") is not None and "trials" not in results:
        lines.append(score_line(results))
    if "threshold" in results:
        lines.append(f"Threshold: {results['threshold']:.6g}.")
    if "cv_recall" in results:
        rates = f"recall {_figure(results['cv_recall'], '.3f')} and precision {_figure(results['cv_precision'], '.3f')}"
        lines[-1] += f" Out of fold, {quoted(results['positive'])} has {rates}."
    if "interval_half_width" in results:
        lines.append(f"A {results['interval']:.0%} interval is the prediction +- {results['interval_half_width']:.6g}.")
    if "holdout" in results:
        title = "Hold-out, scored by a model that was made without its rows:"
        lines += ["", title, *(f"  {line}".rstrip() for line in evaluation_lines(results["holdout"])), ""]
    return lines


def evaluation_lines(results: dict[str, Any]) -> list[str]:
    baseline = results.get("baseline", {})
    rows = [["Rows", f"{results['n_samples']:,}", "Constant guess" if baseline else ""]]
    for key, name in NAMES.items():
        if key in results:
            rows.append([name, _figure(results[key], ".6g"), _figure(baseline[key], ".6g") if key in baseline else ""])
    if "coverage" in results:
        rows.append([f"Within {100 * results['interval']:g}% intervals", _figure(results["coverage"], ".6g"), ""])
    if "positive" in results and "classes" not in results:
        rows += [[key.capitalize(), _figure(results[key], ".6g"), ""] for key in ("precision", "recall")]
    lines = table(rows, left=3)
    if "positive" in results:
        threshold = f" The threshold is {results['threshold']:.6g}." if results.get("threshold") else ""
        lines.append(f"The positive class is {quoted(results['positive'])}.{threshold}")
    if "classes" in results:
        lines += ["", *_by_class(results)]
    return lines


def _by_class(results: dict[str, Any]) -> list[str]:
    classes = results["classes"]
    shown = classes if len(classes) <= MATRIX_CLASSES else []
    rows = [["Class", "Precision", "Recall", *(f"as {label}" for label in shown)]]
    for at, label in enumerate(classes):
        rates = [_figure(results[key][at], ".4f") for key in ("precision", "recall")]
        cells = [f"{cell:,.10g}" for cell in results["confusion_matrix"][at][: len(shown)]]
        rows.append([label, *rates, *cells])
    lines = table(rows)
    if not shown:
        lines.append("The confusion matrix is in the output of --json.")
    return lines


def _figure(value: float | None, form: str) -> str:
    return "-" if value is None or math.isnan(value) else format(value, form)
