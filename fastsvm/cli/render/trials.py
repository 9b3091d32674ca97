"""A search's trials as a table, as JSON and as a picture."""

import math
from typing import TYPE_CHECKING, Any

from fastsvm.cli.folds import score_json, score_lines
from fastsvm.cli.render.plotting import figure
from fastsvm.cli.terminal import table
from fastsvm.wording import counted

if TYPE_CHECKING:
    from fastsvm.search.search import Search
    from fastsvm.search.trials import Trial

LABELLED = 60  # trials in a panel; with more, their scores would overlap


def trials_json(search: "Search") -> dict[str, Any]:
    trials = [
        search.named(trial.point)
        | {"score": trial.score, "std": trial.deviation, "fold_scores": trial.fold_scores}
        | {"rows": search.rows_of(trial), "n_support": trial.n_support, "seconds": trial.seconds}
        | {"status": trial.status, "error": trial.error}
        for trial in search.trials
    ]
    best = search.best and search.named(search.best.point)
    return {"best": best, **score_json(search), "search_status": search.status, "trials": trials}


def trial_lines(search: "Search") -> list[str]:
    """The trials on the most rows that gave a score, best first. The earlier ones are only counted."""
    if search.best is None:
        return [f"No trial has a score; {counted(len(search.trials), 'trial')} finished.", ""]
    share = search.best.share
    unscored = [trial for trial in search.trials if trial.share == share and math.isnan(trial.score)]
    rows = [["", *search.parameters, search.metric, "s.d.", "Rows", "Support", "Seconds", ""]]
    for trial in [*search.ranking(share), *unscored]:
        values = [_text(value) for value in search.named(trial.point).values()]
        figures = [f"{trial.score:.6g}", f"{trial.deviation:.2g}", f"{search.rows_of(trial):,}"]
        figures = ["-"] * 4 if math.isnan(trial.score) else [*figures, f"{trial.n_support:,.0f}"]
        remark = "" if trial.status == "converged" else trial.status
        rows.append(["*" * (trial is search.best), *values, *figures, f"{trial.seconds:.2f}", remark])
    others = len(search.trials) - len(rows) + 1
    rest = [f"{counted(others, 'more trial')} ran on samples of the rows; --json lists them."] * (others > 0)
    best = ", ".join(f"{name} = {_text(value)}" for name, value in search.named(search.best.point).items())
    return [*table(rows), *rest, "", f"Best: {best}. {score_lines(search)[0]}", ""]


def _text(value: float | str) -> str:
    """Every digit, so that train can repeat the fit."""
    return str(value).removesuffix(".0")


def plot_trials(search: "Search", path: str) -> None:
    """One panel for each number of rows: a map over C and gamma, or a curve where only one of them varies."""
    shares = sorted({trial.share for trial in search.ranking()})
    values = {name: _values(search.trials, name) for name in search.parameters}
    names = [name for name in values if len(values[name]) > 1] or [search.parameters[0]]
    across = 1 if len(shares) == 1 else 2
    down = math.ceil(len(shares) / across)
    with figure(path, nrows=down, ncols=across, squeeze=False, figsize=(6.4 * across, 4.6 * down)) as (_, panels):
        for panel in panels.flat[len(shares) :]:
            panel.remove()
        for panel, share in zip(panels.flat, shares, strict=False):
            trials = [trial for trial in search.trials if trial.share == share]
            (_map if len(names) == 2 else _curve)(panel, search, trials, names)
            panel.set_title(f"Cross-validated {search.metric}, trained on {search.rows_of(trials[0]):,} rows")


def _values(trials: list["Trial"], name: str) -> list[Any]:
    """Numbers in order, then any rules for gamma."""
    return sorted({getattr(trial.point, name) for trial in trials}, key=lambda value: (isinstance(value, str), value))


def _places(axis: Any, trials: list["Trial"], name: str) -> list[int]:
    """Label an axis with the values that were tried, evenly spaced, and say where each trial lies on it."""
    values = _values(trials, name)
    axis.set_ticks(range(len(values)), [value if isinstance(value, str) else f"{value:.4g}" for value in values])
    axis.set_label_text(name)
    return [values.index(getattr(trial.point, name)) for trial in trials]


def _map(panel: Any, search: "Search", trials: list["Trial"], names: list[str]) -> None:
    import numpy as np

    xs, ys = _places(panel.xaxis, trials, names[0]), _places(panel.yaxis, trials, names[1])
    scores, best = np.full((max(ys) + 1, max(xs) + 1), np.nan), search.ranking(trials[0].share)[0]
    scores[ys, xs] = [trial.score for trial in trials]
    # The colours span the better three quarters, or a few hopeless points would make all the others look alike.
    ends = search.sign * np.nanquantile(search.sign * scores, [0.25, 1])
    style = {"cmap": "viridis" if search.sign > 0 else "viridis_r", "vmin": ends.min(), "vmax": ends.max()}
    image = panel.imshow(scores, origin="lower", aspect="auto", **style)
    panel.figure.colorbar(image, ax=panel, extend="min" if search.sign > 0 else "max")
    for x, y, trial in zip(xs, ys, trials, strict=True):
        is_dark = not math.isnan(trial.score) and image.to_rgba(trial.score)[1] < 0.6
        text = trial.status if math.isnan(trial.score) else f"{trial.score:#.4g}" if len(trials) <= LABELLED else ""
        text = text.replace("e+0", "e")
        panel.text(x, y, text, ha="center", va="center", size=7, color="white" if is_dark else "black")
        if trial is best:
            panel.plot(x + np.array([-1, 1, 1, -1, -1]) / 2, y + np.array([-1, -1, 1, 1, -1]) / 2, "r", clip_on=False)


def _curve(panel: Any, search: "Search", trials: list["Trial"], names: list[str]) -> None:
    xs, best = _places(panel.xaxis, trials, names[0]), search.ranking(trials[0].share)[0]
    line = sorted((x, trial.score, trial.deviation) for x, trial in zip(xs, trials, strict=True))
    panel.errorbar(*zip(*line, strict=True), marker="o", capsize=3, label="mean and s.d. of the folds")
    panel.plot(xs[trials.index(best)], best.score, "ro", markersize=12, fillstyle="none", label="best")
    panel.set_ylabel(search.metric)
    panel.legend()
