"""The pictures that `evaluate --plot` draws. Rows count by their weights."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from fastsvm.arrays import Array
from fastsvm.cli.render.plotting import (
    COLOURS,
    INK,
    MOST_POINTS,
    colour,
    dot_size,
    figure,
    legend,
    legend_entry,
    plain,
    sample,
    target_name,
)
from fastsvm.explain.reliability import calibration_bins
from fastsvm.model import metrics
from fastsvm.model.metrics import MEASURES, Comparison, Curve
from fastsvm.model.model import Model

GUIDE: dict[str, Any] = {"color": "#888888", "linewidth": 0.8, "linestyle": "dashed", "zorder": 1}
OPERATING_POINT: dict[str, Any] = {"marker": "o", "markeredgecolor": "white", "linestyle": "", "zorder": 4}
UNIT_SQUARE: dict[str, Any] = {"xlim": (-0.02, 1.02), "ylim": (-0.02, 1.02), "box_aspect": 1, "anchor": "N"}
MOST_WRITTEN_CLASSES = 12  # the cells of a larger confusion matrix have no room for their counts
MOST_NAMED_CLASSES = 30
LETTER_INCHES = 0.07
PANEL_LETTERS = 45  # that fit across one panel


def draw(model: Model, comparison: Comparison, path: str) -> None:
    """The answers must have scores, and probabilities if the model has them.

    For an outlier model, the class codes are 0 for an outlier and 1 for an inlier.
    """
    if model.is_regression:
        with figure(path, ncols=3, figsize=(11.4, 3.9)) as (picture, axes):
            _regression(axes, model, comparison)
            legend(picture)
        return
    has_probabilities = comparison.answers.probabilities is not None
    labels = [plain(label) for label in model.labels] or ["outlier", "inlier"]
    if comparison.positive is None and len(labels) == 2:
        comparison = replace(comparison, positive=0 if model.classes is None else 1)
    with figure(path, **_layout(labels, has_probabilities)) as (picture, axes):
        _confusion(axes.flat[0], comparison, labels)
        if (positive := comparison.positive) is None:
            _curves_of_each(axes.flat[1], axes.flat[2], comparison, labels)
        else:
            _curves_of_positive(axes.flat[1], axes.flat[2], comparison, positive, labels[positive])
        if has_probabilities:
            _calibration(axes.flat[3], comparison)
        legend(picture)


def _layout(labels: list[str], has_probabilities: bool) -> dict[str, Any]:
    """Long labels make the picture larger, and not its panels smaller."""
    beside = LETTER_INCHES * max(map(len, labels))
    below = 0.3 + 0.7 * beside if _are_crowded(labels) else 0
    if has_probabilities:
        return {"nrows": 2, "ncols": 2, "figsize": (8.6 + beside, 8.2 + below)}
    return {"ncols": 3, "figsize": (12 + beside, 4.2 + below)}


def _are_crowded(labels: list[str]) -> bool:
    """Whether they would overlap if written side by side."""
    longest = max(map(len, labels))
    return longest > 1 and (longest + 1) * len(labels) > PANEL_LETTERS


def _confusion(ax: Any, rows: Comparison, labels: list[str]) -> None:
    """A cell's shade is its share of the true class, so that a rare class shows as clearly as a common one."""
    count = len(labels)
    cells = rows.confusion[:count, :count]
    true_labels = labels
    unknown = rows.confusion[count:, :count].sum(axis=0)
    if unknown.any():
        cells = np.vstack([cells, unknown])
        true_labels = [*labels, "(other)"]
    sizes = cells.sum(axis=1, keepdims=True)
    shares = cells / np.where(sizes > 0, sizes, 1)
    ax.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto", interpolation="nearest")
    if count <= MOST_WRITTEN_CLASSES:
        _write_cells(ax, cells, shares)
    step = math.ceil(count / MOST_NAMED_CLASSES)
    slant = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if _are_crowded(labels) else {}
    size = 9 if count <= MOST_WRITTEN_CLASSES else 7
    ax.set_xticks(range(0, count, step), labels[::step], fontsize=size, **slant)
    ax.set_yticks(range(0, len(true_labels), step), true_labels[::step], fontsize=size)
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    ax.set(xlabel="predicted", ylabel="true", box_aspect=1, anchor="N")
    ax.set_title("Confusion, shaded by share of the true class", loc="left")


def _write_cells(ax: Any, cells: Array, shares: Array) -> None:
    count = cells.shape[1]
    longest = max(3, len(f"{cells.max():,.0f}"))
    size = min(9, 9 * 0.75 * PANEL_LETTERS / (count * longest))
    for (true, predicted), cell in np.ndenumerate(cells):
        share = shares[true, predicted]
        text = f"{cell:,.0f}" if cell == round(cell) or cell >= 100 else f"{cell:.3g}"
        if count <= 4:
            text += f"\n{share:.1%}"
        ax.text(predicted, true, text, ha="center", va="center", color="white" if share > 0.55 else INK, fontsize=size)


def _curves_of_positive(roc: Any, precision_recall: Any, rows: Comparison, positive: int, label: str) -> None:
    roc_title = "ROC"
    precision_title = "Precision and recall"
    curve = Curve.of(*rows.rankings()[0], rows.weights)
    if _has_both_sides(curve):
        entry = legend_entry(f"positive class: {label}")
        _lines(roc, precision_recall, curve, {"color": COLOURS[0], "linewidth": 1.4}, entry)
        dot = OPERATING_POINT | {"color": COLOURS[1], "markersize": 8}
        recall, precision = _operating_point(roc, precision_recall, rows, positive, dot)
        point = "it picks no row" if np.isnan(precision) else f"recall {recall:.3f}, precision {precision:.3f}"
        roc.plot([], [], **dot, **legend_entry(f"the model's decision: {point}"))
        precision_recall.axhline(curve.precisions()[-1], **GUIDE)
        roc_title += f": AUC {MEASURES['auc'].of(rows):.3f}"
        precision_title = f"Average precision {MEASURES['average_precision'].of(rows):.3f}"
    _frames(roc, precision_recall, roc_title, precision_title)


def _curves_of_each(roc: Any, precision_recall: Any, rows: Comparison, labels: list[str]) -> None:
    """Each class against the rest. Classes that outnumber the colours share one."""
    is_coloured = len(labels) <= len(COLOURS)
    for code, ranking in enumerate(rows.rankings()):
        curve = Curve.of(*ranking, rows.weights)
        if not _has_both_sides(curve):
            continue
        if is_coloured:
            _lines(roc, precision_recall, curve, {"color": colour(code), "linewidth": 1.2}, legend_entry(labels[code]))
            dot = OPERATING_POINT | {"color": colour(code), "markersize": 7}
        else:
            _lines(roc, precision_recall, curve, {"color": COLOURS[0], "linewidth": 0.7, "alpha": 0.4}, {})
            dot = OPERATING_POINT | {"color": INK, "markersize": 4, "markeredgewidth": 0.5}
        _operating_point(roc, precision_recall, rows, code, dot)
    if roc.lines:
        roc.plot([], [], color=INK, **OPERATING_POINT, **legend_entry("the model's decision"))
    _frames(roc, precision_recall, "ROC of each class", "Precision and recall of each class")


def _has_both_sides(curve: Curve) -> bool:
    return bool(curve.true_positives[-1] and curve.false_positives[-1])


def _lines(roc: Any, precision_recall: Any, curve: Curve, style: dict[str, Any], entry: dict[str, str]) -> None:
    """Precision is drawn in steps, so that the area below it is the average precision."""
    recalls = np.append(0, curve.recalls())
    roc.plot(np.append(0, curve.false_positives / curve.false_positives[-1]), recalls, **style, **entry)
    precisions = curve.precisions()
    precision_recall.plot(recalls, np.append(precisions[0], precisions), drawstyle="steps-pre", **style)


def _operating_point(
    roc: Any, precision_recall: Any, rows: Comparison, code: int, style: dict[str, Any]
) -> tuple[float, float]:
    """Mark what the model's own rule does for one class, and return its recall and precision."""
    recall = metrics.recalls(rows)[code]
    precision = metrics.precisions(rows)[code]
    others = np.delete(rows.confusion, code, axis=0)
    roc.plot(others[:, code].sum() / others.sum(), recall, **style)
    precision_recall.plot(recall, precision, **style)
    return recall, precision


def _frames(roc: Any, precision_recall: Any, roc_title: str, precision_title: str) -> None:
    if roc.lines:
        roc.plot([0, 1], [0, 1], **GUIDE, **legend_entry("chance"))
    else:
        for ax in (roc, precision_recall):
            ax.text(0.5, 0.5, "needs rows of two classes", ha="center", va="center")
    roc.set(xlabel="false positive rate", ylabel="recall", **UNIT_SQUARE)
    precision_recall.set(xlabel="recall", ylabel="precision", **UNIT_SQUARE)
    roc.set_title(roc_title, loc="left")
    precision_recall.set_title(precision_title, loc="left")


def _calibration(ax: Any, rows: Comparison) -> None:
    probabilities = rows.answers.probabilities
    assert probabilities is not None
    if rows.positive is not None:
        codes = np.full(rows.actual.size, rows.positive)
        subject = "the positive class"
    else:
        codes = rows.answers.predicted
        subject = "the predicted class"
    chances = probabilities[np.arange(codes.size), codes]
    bins = calibration_bins(rows.actual == codes, chances, rows.weights)
    ax.plot([0, 1], [0, 1], color=INK, linewidth=0.8, linestyle="dotted", **legend_entry("perfect calibration"))
    ax.vlines(bins.predicted, bins.low, bins.high, color=COLOURS[0], linewidth=0.8, alpha=0.6)
    ax.plot(bins.predicted, bins.observed, color=COLOURS[0], marker="s", markersize=4, linewidth=1.2)
    ax.set(xlabel="predicted probability", ylabel="observed share, with its 95% interval", **UNIT_SQUARE)
    ax.set_title(f"Calibration of {subject}", loc="left")


def _regression(axes: Any, model: Model, rows: Comparison) -> None:
    against_true, against_predicted, histogram = axes
    name = target_name(model)
    weighted = np.flatnonzero(rows.weights > 0)
    shown = weighted[sample(weighted.size)]
    predicted = rows.answers.predicted
    residuals = rows.actual - predicted
    dots = {"s": dot_size(shown.size), "color": COLOURS[0], "linewidths": 0, "alpha": 0.4 if shown.size > 500 else 0.8}
    entry = legend_entry(f"{MOST_POINTS:,} of {weighted.size:,} rows") if weighted.size > MOST_POINTS else {}
    guide = GUIDE | {"color": INK, "zorder": 3}

    against_true.scatter(rows.actual[shown], predicted[shown], **dots, **entry)
    both = np.append(rows.actual[shown], predicted[shown])
    ends = [both.min(), both.max()]
    against_true.plot(ends, ends, **guide, **legend_entry("no error"))
    against_true.set(xlabel=f"true {name}", ylabel=f"predicted {name}")
    r2 = MEASURES["r2"].of(rows)
    against_true.set_title("Predicted against true" + ("" if np.isnan(r2) else f": R2 {r2:.3f}"), loc="left")

    against_predicted.scatter(predicted[shown], residuals[shown], **dots)
    against_predicted.axhline(0, **guide)
    against_predicted.set(xlabel=f"predicted {name}", ylabel="true - predicted")
    against_predicted.set_title(f"Residuals: RMSE {MEASURES['rmse'].of(rows):,.6g}", loc="left")

    edges = np.histogram_bin_edges(np.append(residuals[weighted], 0), int(np.clip(weighted.size**0.5, 10, 60)))
    histogram.stairs(np.histogram(residuals, edges, weights=rows.weights)[0], edges, fill=True, color=COLOURS[4])
    histogram.axvline(0, **guide)
    histogram.set(xlabel="true - predicted", ylabel="rows" if (rows.weights == 1).all() else "weight")
    histogram.set_title(f"Their distribution: mean {rows.mean(residuals):,.4g}", loc="left")
    for ax in axes:
        ax.locator_params(axis="x", nbins=5)
