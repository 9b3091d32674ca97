"""The pictures that `evaluate --plot` draws. Rows count by their weights."""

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
from fastsvm.explain.curves import calibration_bins, ranking
from fastsvm.model.metrics import MEASURES, Comparison
from fastsvm.model.model import Model

GUIDE: dict[str, Any] = {"color": "#888888", "linewidth": 0.8, "linestyle": "dashed", "zorder": 1}
OPERATING_POINT: dict[str, Any] = {"marker": "o", "markeredgecolor": "white", "linestyle": "", "zorder": 4}
UNIT_SQUARE: dict[str, Any] = {"xlim": (-0.02, 1.02), "ylim": (-0.02, 1.02), "box_aspect": 1}
MOST_WRITTEN_CLASSES = 12  # the cells of a larger confusion matrix have no room for their counts
MOST_NAMED_CLASSES = 30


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
    layout = (
        {"nrows": 2, "ncols": 2, "figsize": (9, 8.4)} if has_probabilities else {"ncols": 3, "figsize": (12.6, 4.2)}
    )
    labels = [plain(label) for label in model.labels] or ["outlier", "inlier"]
    with figure(path, **layout) as (picture, axes):
        _confusion(axes.flat[0], comparison, labels)
        _curves(axes.flat[1], axes.flat[2], model, comparison, labels)
        if has_probabilities:
            _calibration(axes.flat[3], model, comparison, labels)
        legend(picture)


def _positive(model: Model, rows: Comparison) -> int:
    return 0 if model.classes is None else getattr(rows, "positive", 1)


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
        for (true, predicted), cell in np.ndenumerate(cells):
            share = shares[true, predicted]
            text = f"{cell:,.0f}" if cell == round(cell) or cell >= 100 else f"{cell:.3g}"
            if count <= 4:
                text += f"\n{share:.1%}"
            style = {"color": "white" if share > 0.55 else INK, "fontsize": 9 if count <= 7 else 6.5}
            ax.text(predicted, true, text, ha="center", va="center", **style)
    step = -(-count // MOST_NAMED_CLASSES)
    is_crowded = (max(map(len, labels)) + 1) * len(labels[::step]) > 45 and max(map(len, labels)) > 1
    slant = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if is_crowded else {}
    size = 9 if count <= MOST_WRITTEN_CLASSES else 7
    ax.set_xticks(range(0, count, step), labels[::step], fontsize=size, **slant)
    ax.set_yticks(range(0, len(true_labels), step), true_labels[::step], fontsize=size)
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    ax.set(xlabel="predicted", ylabel="true", box_aspect=1)
    ax.set_title("Confusion, shaded by share of the true class", loc="left")


def _evidence(rows: Comparison, code: int) -> Array:
    """What ranks the rows for one class against the rest, as in the measure `auc`."""
    scores = rows.answers.scores
    assert scores is not None
    if scores.ndim == 1:
        return scores if code == 1 else -scores
    by_class = scores if rows.answers.probabilities is None else rows.answers.probabilities
    return by_class[:, code]


def _curves(roc: Any, precision_recall: Any, model: Model, rows: Comparison, labels: list[str]) -> None:
    """Of the positive class of two, or of each class against the rest. A dot marks what the model's own rule does."""
    is_pair = len(labels) == 2
    is_coloured = len(labels) <= len(COLOURS)
    titles = ["ROC", "Precision and recall"]
    titles = [f"{title} of {labels[_positive(model, rows)] if is_pair else 'each class'}" for title in titles]
    is_drawn = False
    for code in [_positive(model, rows)] if is_pair else range(len(labels)):
        curve = ranking(rows.actual == code, _evidence(rows, code), rows.weights)
        if curve is None:
            continue
        is_drawn = True
        style: dict[str, Any] = {"color": colour(code if is_coloured and not is_pair else 0)}
        line = style | ({"linewidth": 1.4} if is_coloured else {"linewidth": 0.7, "alpha": 0.5})
        entry = legend_entry(labels[code]) if is_coloured and not is_pair else {}
        roc.plot(np.append(0, curve.false_positive_rate), np.append(0, curve.recall), **line, **entry)
        precisions = np.append(curve.precision[0], curve.precision)
        precision_recall.plot(np.append(0, curve.recall), precisions, drawstyle="steps-pre", **line)

        hits = rows.confusion[code, code]
        chosen = rows.confusion[:, code].sum()
        positives = rows.confusion[code].sum()
        negatives = rows.confusion.sum() - positives
        dot = OPERATING_POINT | ({"color": COLOURS[1], "markersize": 8} if is_pair else style)
        roc.plot((chosen - hits) / negatives, hits / positives, **dot)
        if chosen:
            precision_recall.plot(hits / positives, hits / chosen, **dot)
        if is_pair:
            precision_recall.axhline(positives / (positives + negatives), **GUIDE)
            titles[0] += f"\nAUC {MEASURES['auc'].of(rows):.3f}"
            titles[1] += f"\naverage precision {curve.average_precision:.3f}"
            point = f"recall {hits / positives:.3f}, precision {hits / chosen:.3f}" if chosen else "it picks no row"
            roc.plot([], [], **dot, **legend_entry(f"the model's decision: {point}"))
    if is_drawn and not is_pair:
        roc.plot([], [], color=INK, **OPERATING_POINT, **legend_entry("the model's decision"))
    if is_drawn:
        roc.plot([0, 1], [0, 1], **GUIDE, **legend_entry("chance"))
    roc.set(xlabel="false positive rate", ylabel="recall", **UNIT_SQUARE)
    precision_recall.set(xlabel="recall", ylabel="precision", **UNIT_SQUARE)
    for ax, title in zip((roc, precision_recall), titles, strict=True):
        ax.set_title(title, loc="left")
        if not is_drawn:
            ax.text(0.5, 0.5, "needs rows of two classes", ha="center", va="center")


def _calibration(ax: Any, model: Model, rows: Comparison, labels: list[str]) -> None:
    probabilities = rows.answers.probabilities
    assert probabilities is not None
    if len(labels) == 2:
        codes = np.full(rows.actual.size, _positive(model, rows))
        subject = labels[_positive(model, rows)]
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
    counted = np.flatnonzero(rows.weights > 0)
    shown = counted[sample(counted.size)]
    predicted = rows.answers.predicted
    residuals = rows.actual - predicted
    dots = {"s": dot_size(shown.size), "color": COLOURS[0], "linewidths": 0, "alpha": 0.4 if shown.size > 500 else 0.8}
    entry = legend_entry(f"{MOST_POINTS:,} of {counted.size:,} rows") if counted.size > MOST_POINTS else {}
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

    edges = np.histogram_bin_edges(np.append(residuals[counted], 0), int(np.clip(counted.size**0.5, 10, 60)))
    histogram.stairs(np.histogram(residuals, edges, weights=rows.weights)[0], edges, fill=True, color=COLOURS[4])
    histogram.axvline(0, **guide)
    histogram.set(xlabel="true - predicted", ylabel="rows" if (rows.weights == 1).all() else "weight")
    histogram.set_title(f"Their distribution: mean {rows.mean(residuals):,.4g}", loc="left")
    for ax in axes:
        ax.locator_params(axis="x", nbins=5)
