"""The picture that `explain --plot` draws: the model over its plane, or else the distribution of margins."""

from typing import Any

import numpy as np

from fastsvm.arrays import Array, dense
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
from fastsvm.errors import SettingsError
from fastsvm.explain.findings import Findings
from fastsvm.explain.machines import tube
from fastsvm.explain.margins import functional_margins
from fastsvm.explain.rows import can_draw
from fastsvm.model.answers import classes_by_score
from fastsvm.model.model import Model

MARKERS = "os^Dv"
GRID = 240  # points along each side


def draw(findings: Findings, path: str, threads: int | None) -> None:
    model = findings.model
    holds_only_w = model.kernel.has_hyperplane and model.machines.vector_count <= model.machines.count
    if findings.rows is None and holds_only_w:
        raise SettingsError("This model stores w, and has no support vectors to draw. Give DATA as well.")
    with figure(path) as (picture, ax):
        if not can_draw(model):
            _distribution(ax, findings)
        elif model.encoding.width == 1:
            _curve(ax, findings, threads)
        else:
            _plane(ax, findings, threads)
        count = model.report.n_support if findings.rows is None else findings.rows.numbers.size
        title = f"{model.settings.formulation}, {model.kernel.name} kernel"
        if can_draw(model) and count > MOST_POINTS:
            title += f"; {MOST_POINTS:,} of {count:,} points"
        ax.set_title(title, loc="left")
        legend(picture)


def _points(findings: Findings) -> tuple[Array, Array | None, Array]:
    """The points to draw, their targets, and which are support vectors. Without a file, those are all there is."""
    model = findings.model
    rows = findings.rows
    if rows is None:
        points = dense(model.machines.vectors)
        scaling = model.scaling
        points = points if scaling is None else points / scaling.factor + scaling.offset
        target = None if model.is_regression else model.machines.vector_classes
        is_vector = np.ones(len(points), bool)
    else:
        points = rows.points
        target = rows.target
        is_vector = np.zeros(rows.numbers.size, bool)
        if findings.audit is not None:
            is_vector[findings.audit.vectors] = True
    shown = sample(len(points))
    return points[shown], None if target is None else target[shown], is_vector[shown]


def _span(values: Array) -> Array:
    low, high = (values.min(), values.max()) if values.size else (0.0, 0.0)
    room = (high - low) * (0.08 if values.size > 20 else 0.3) or max(1.0, abs(high) / 10)
    return np.linspace(low - room, high + room, GRID)


def _ring(ax: Any, points: Array, count: int) -> None:
    if len(points):
        style = {"facecolors": "none", "edgecolors": INK, "linewidths": 0.7 if count < 1000 else 0.3, "zorder": 3}
        ax.scatter(*points.T, s=3.8 * dot_size(count), **style, **legend_entry("support vector"))


def _feature_names(model: Model) -> list[str]:
    encoding = model.encoding
    return [plain(name) if encoding.header else f"feature {name}" for name in encoding.feature_names()]


def _plane(ax: Any, findings: Findings, threads: int | None) -> None:
    model = findings.model
    points, target, is_vector = _points(findings)
    across = _span(points[:, 0])
    up = _span(points[:, 1])
    grid = np.stack(np.meshgrid(across, up), axis=-1).reshape(-1, 2)
    size = dot_size(len(points))
    if target is None or model.is_regression:
        values = model.decision_function(grid, threads).reshape(GRID, GRID)
        surface = ax.contourf(across, up, values, 14, alpha=0.75)
        ax.figure.colorbar(surface, label=f"{target_name(model)}: predicted (shading), actual (dots)")
        colours = {"c": INK} if target is None else {"c": target, "norm": surface.norm}
        ax.scatter(*points.T, s=size, edgecolors="white", linewidths=0.6, **colours)
    else:
        names = [plain(label) for label in model.labels] or ["row"]
        for code, name in enumerate(names):
            entry = legend_entry(name) if len(names) <= len(COLOURS) else {}
            style = {"color": colour(code), "marker": MARKERS[code % len(MARKERS)], "linewidths": 0, "zorder": 2}
            ax.scatter(*points[target == code].T, s=size, **style, **entry)
        _regions(ax, model, across, up, *_grid_margins(model, grid, threads))
    _ring(ax, points[is_vector], len(points))
    if 1 / 3 < np.ptp(across) / np.ptp(up) < 3:  # the units look alike, so let right angles look right
        ax.set_aspect("equal")
    ax.set(**dict(zip(("xlabel", "ylabel"), _feature_names(model), strict=True)))


def _grid_margins(model: Model, grid: Array, threads: int | None) -> tuple[Array, Array]:
    """At each point the class that the scores choose, and its margin against its closest rival."""
    codes = []
    margins = []
    for start in range(0, len(grid), model.batch_rows):
        scores = model.machine_scores(grid[start : start + model.batch_rows], threads)
        winners = classes_by_score(model, scores)
        codes.append(winners)
        if model.machines.count == 1:
            margins.append(np.abs(scores[:, 0]))
        else:
            own_scores = np.take_along_axis(scores, model.machines.by_class[winners], axis=1)
            margins.append(functional_margins(model, own_scores, winners).min(axis=1))
    return np.concatenate(codes).reshape(GRID, GRID), np.concatenate(margins).reshape(GRID, GRID)


def _regions(ax: Any, model: Model, across: Array, up: Array, codes: Array, margins: Array) -> None:
    has_classes = model.classes is not None
    for code in np.unique(codes).tolist() if has_classes else [1]:
        # Signed by the side, the margin passes smoothly through 0, which gives a line without steps.
        field = np.where(codes == code, 1, -1) * np.maximum(margins, 1e-3 if len(model.labels) > 2 else 0.0)
        shade = colour(code if has_classes else 0)
        if field.max() > 0:
            ax.contourf(across, up, field, [0, field.max()], colors=[shade], alpha=0.09, zorder=0)
        for level, style, width in [(0, "solid", 1.2), (1, "dashed", 0.8)][: 1 + has_classes]:
            if field.min() < level < field.max():
                ax.contour(
                    across, up, field, [level], colors=[shade if level else INK], linestyles=style, linewidths=width
                )
    ax.plot([], [], color=INK, linewidth=1.2, **legend_entry("boundary"))
    if has_classes:
        ax.plot([], [], color=INK, linewidth=0.8, linestyle="dashed", **legend_entry("margin"))


def _curve(ax: Any, findings: Findings, threads: int | None) -> None:
    model = findings.model
    points, target, is_vector = _points(findings)
    across = _span(points[:, 0])
    values = model.decision_function(across[:, None], threads)
    epsilon = tube(model)
    dots = np.column_stack([points, np.asarray(target)])
    ax.scatter(*dots.T, s=dot_size(len(dots)), color=COLOURS[0], linewidths=0, **legend_entry("row"))
    ax.plot(across, values, color=INK, linewidth=1.2, **legend_entry("prediction"))
    if epsilon > 0:
        style = {"color": COLOURS[1], "alpha": 0.3, "linewidth": 0, "zorder": 0}
        ax.fill_between(across, values - epsilon, values + epsilon, **style, **legend_entry("tube"))
    _ring(ax, dots[is_vector], len(dots))
    ax.set(xlabel=_feature_names(model)[0], ylabel=target_name(model))


def _distribution(ax: Any, findings: Findings) -> None:
    model = findings.model
    table = findings.table
    rows = findings.rows
    assert table is not None and rows is not None
    labels = [plain(label) for label in model.labels]
    values = table["residual" if model.is_regression else "functional_margin"]
    if model.is_regression:
        marks = [-tube(model), tube(model)] if tube(model) > 0 else []
        name = f"{target_name(model)} - prediction"
    else:
        marks, name = ([1.0], "functional margin y f(x)") if labels else ([], "score; outliers are below 0")
    if len(labels) > 3:
        _boxes(ax, labels, [values[rows.target == code] for code in range(len(labels))])
    else:
        groups = {label: values[rows.target == code] for code, label in enumerate(labels)} or {"rows": values}
        edges = np.histogram_bin_edges(np.concatenate([values, marks, [0.0]]), int(np.clip(values.size**0.5, 20, 60)))
        for code, (label, group) in enumerate(groups.items()):
            heights = np.histogram(group, edges)[0]
            ax.stairs(heights, edges, fill=True, color=colour(code), alpha=0.25)
            ax.stairs(heights, edges, color=colour(code), linewidth=1.2, **(legend_entry(label) if labels else {}))
        ax.set_ylabel("rows")
    if not model.is_regression:
        ax.axvline(0, color=INK, linewidth=1.2, **legend_entry("boundary"))
    for at, mark in enumerate(marks):
        entry = {} if at else legend_entry("margin" if labels else "tube")
        ax.axvline(mark, color=INK, linewidth=0.8, linestyle="dashed", **entry)
    ax.set_xlabel(f"{name} against the closest rival" if len(labels) > 2 else name)


def _boxes(ax: Any, labels: list[str], groups: list[Array]) -> None:
    """One line per class, since many histograms would hide each other. Whiskers end at the extremes."""
    ax.figure.set_figheight(min(24, max(4.4, 1.4 + 0.17 * len(labels))))
    for at, group in enumerate(groups):
        if group.size:
            least, low, median, high, most = np.quantile(group, [0, 0.25, 0.5, 0.75, 1])
            ax.plot([least, most], [at, at], color=COLOURS[0], linewidth=0.8)
            ax.barh(at, high - low, 0.6, low, color=COLOURS[4], zorder=2)
            ax.plot([median, median], [at - 0.3, at + 0.3], color=INK, linewidth=1)
    ax.plot([], [], color=COLOURS[4], linewidth=6, **legend_entry("quartiles"))
    ax.plot([], [], color=COLOURS[0], linewidth=0.8, **legend_entry("range"))
    step = 1 + len(labels) // 130
    ax.set_yticks(range(0, len(labels), step), labels[::step])
    ax.set(ylim=(len(labels) - 0.4, -0.6), ylabel="class")
