"""The figures that `evaluate` and a hold-out report, each beside that of the best constant guess."""

import math
from typing import Any

import numpy as np

from fastsvm.model.intervals import half_width, supports
from fastsvm.model.metrics import MEASURES, Comparison, precisions, recalls
from fastsvm.model.model import Model
from fastsvm.settings import METRICS

# A warning names the first of these by which a model is no better than the constant guess.
TELLING = ("balanced_accuracy", "auc", "r2", "log_loss")
COVERAGE_SLACK = 0.02  # for the sampling error of the intervals themselves


def summarise(model: Model, rows: Comparison, labels: list[str], level: float) -> dict[str, Any]:
    """`labels` are those of the first class codes, and `level` is that of any intervals."""
    has_probabilities = rows.answers.probabilities is not None
    names = [
        name for name in METRICS[model.settings.task] if has_probabilities or not MEASURES[name].needs_probabilities
    ]
    result = {"n_samples": rows.actual.size, **measured(rows, names)}
    if labels:
        result |= _by_class(model, rows, labels)
    if supports(model.errors, level):
        is_covered = np.abs(rows.actual - rows.answers.predicted) <= half_width(model.errors, level)
        result |= {"interval": level, "coverage": rows.mean(is_covered)}
    return result


def measured(rows: Comparison, names: list[str]) -> dict[str, Any]:
    figures = {name: MEASURES[name].of(rows) for name in names}
    return figures | {"baseline": {name: MEASURES[name].baseline(rows) for name in names}}


def _by_class(model: Model, rows: Comparison, labels: list[str]) -> dict[str, Any]:
    count = len(labels)
    cell_type = int if (rows.weights == 1).all() else float
    result = {
        "n_unknown_labels": int(np.count_nonzero(rows.actual >= count)),
        "classes": labels,
        "precision": precisions(rows)[:count].tolist(),
        "recall": recalls(rows)[:count].tolist(),
        "confusion_matrix": rows.confusion[:count, :count].astype(cell_type).tolist(),
    }
    if rows.positive is not None:
        result |= {"positive": labels[rows.positive], "threshold": model.threshold}
    return result


def doubts(model: Model, result: dict[str, Any], kind: str = "") -> list[str]:
    """Warnings about a result of `summarise`. `kind` says what rows it is of."""
    if "confusion_matrix" in result and np.count_nonzero(np.sum(result["confusion_matrix"], axis=1)) == 1:
        return [f"All the {kind}rows are of one class, so they cannot show whether the model tells classes apart."]
    return _baseline_warnings(model, result, kind) + _coverage_warnings(result, kind)


def _baseline_warnings(model: Model, result: dict[str, Any], kind: str) -> list[str]:
    baseline = result.get("baseline", {})
    names = [name for name in TELLING if name in baseline]
    has_class_weights = model.class_weights is not None and np.ptp(model.class_weights) > 0
    if "accuracy" in baseline and model.threshold == 0 and not has_class_weights:  # those give up accuracy on purpose
        names.insert(0, "accuracy")
    failed = [name for name in names if not MEASURES[name].beats(result[name], baseline[name])]
    return [no_better(f"{kind}{failed[0]}", result[failed[0]], baseline[failed[0]])] if failed else []


def _coverage_warnings(result: dict[str, Any], kind: str) -> list[str]:
    if "coverage" not in result:
        return []
    level = result["interval"]
    standard_error = math.sqrt(level * (1 - level) / result["n_samples"])
    if result["coverage"] >= level - COVERAGE_SLACK - 3 * standard_error:
        return []
    return [
        f"The {level:.0%} intervals hold only {result['coverage']:.0%} of the {kind}targets. These rows differ from "
        "the training rows, as after a drift over time."
    ]


def no_better(name: str, score: float, baseline: float) -> str:
    return f"The {name}, {score:.4g}, is no better than the {baseline:.4g} of a constant guess."
