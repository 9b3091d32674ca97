"""A search's trials as a table and as a picture."""

import math
from typing import TYPE_CHECKING, Any

from fastsvm.cli.render.plotting import figure
from fastsvm.cli.render.scores import score_line
from fastsvm.cli.terminal import table
from fastsvm.wording import counted

if TYPE_CHECKING:
    from fastsvm.api.tuning import Tuning
    from fastsvm.search.search import Search
    from fastsvm.search.trials import Trial

LABELLED = 60  # trials in a panel; with more, their scores would overlap


def trial_lines(tuning: "Tuning") -> list[str]:
    """Each search's trials on the most rows that gave a score, best first. The earlier ones are only counted."""
    best = tuning.best.best
    if best is None:
        return [f"No trial has a score; {counted(len(tuning.best.trials), 'trial')} finished.", ""]
    lines = []
    for search in tuning.searches:
        if search.best is not None:
            lines += [*_search_lines(tuning, search, search.best.share), ""]
    values = ", ".join(f"{name} = {_text(value)}" for name, value in tuning.named(tuning.best, best.point).items())
    return [*lines, f"Best: {values}. {score_line(tuning.results())}", ""]


def _search_lines(tuning: "Tuning", search: "Search", share: float) -> list[str]:
    unscored = [trial for trial in search.trials if trial.share == share and math.isnan(trial.score)]
    rows = [["", *tuning.named(search, search.choice), search.metric, "s.d.", "Rows", "Support", "Seconds", ""]]
    for trial in [*search.ranking(share), *unscored]:
        values = [_text(value) for value in tuning.named(search, trial.point).values()]
        figures = ["-", "-", "-", "-"]
        if not math.isnan(trial.score):
            sizes = f"{search.rows_of(trial):,}", f"{trial.n_support:,.0f}"
            figures = [f"{trial.score:.6g}", f"{trial.deviation:.2g}", *sizes]
        mark = "*" if trial is tuning.best.best else ""
        remark = "" if trial.status == "converged" else trial.status
        rows.append([mark, *values, *figures, f"{trial.seconds:.2f}", remark])
    lines = table(rows)
    if others := len(search.trials) - len(rows) + 1:
        lines.append(f"{counted(others, 'more trial')} ran on samples of the rows; --json lists them.")
    return lines


def _text(value: float | str) -> str:
    """Every digit, so that train can repeat the fit."""
    return str(value).removesuffix(".0")


def plot_trials(tuning: "Tuning", path: str) -> None:
    """A panel for each kernel and number of rows: a map over C and gamma, or a curve where only one of them varies."""
    views = [(search, share) for search in tuning.searches for share in sorted({one.share for one in search.ranking()})]
    across = 1 if len(views) == 1 else 2
    down = math.ceil(len(views) / across)
    with figure(path, nrows=down, ncols=across, squeeze=False, figsize=(6.4 * across, 4.6 * down)) as (_, panels):
        for panel in panels.flat[len(views) :]:
            panel.remove()
        for panel, (search, share) in zip(panels.flat, views, strict=False):
            names = [name for name in search.parameters if len(_values(search.trials, name)) > 1]
            trials = [trial for trial in search.trials if trial.share == share]
            draw = _map if len(names) == 2 else _curve
            draw(panel, search, trials, names or [search.parameters[0]])
            title = f"Cross-validated {search.metric}, trained on {search.rows_of(trials[0]):,} rows"
            panel.set_title(f"{search.settings.kernel}: {title}" if len(tuning.searches) > 1 else title)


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

    xs = _places(panel.xaxis, trials, names[0])
    ys = _places(panel.yaxis, trials, names[1])
    scores = np.full((max(ys) + 1, max(xs) + 1), np.nan)
    best = search.ranking(trials[0].share)[0]
    scores[ys, xs] = [trial.score for trial in trials]
    # The colours span the better three quarters, or a few hopeless points would make all the others look alike.
    ends = search.sign * np.nanquantile(search.sign * scores, [0.25, 1])
    style = {"cmap": "viridis" if search.sign > 0 else "viridis_r", "vmin": ends.min(), "vmax": ends.max()}
    image = panel.imshow(scores, origin="lower", aspect="auto", **style)
    panel.figure.colorbar(image, ax=panel, extend="min" if search.sign > 0 else "max")
    for x, y, trial in zip(xs, ys, trials, strict=True):
        is_dark = not math.isnan(trial.score) and image.to_rgba(trial.score)[1] < 0.6
        text = ""
        if math.isnan(trial.score):
            text = trial.status
        elif len(trials) <= LABELLED:
            text = f"{trial.score:#.4g}".replace("e+0", "e")
        panel.text(x, y, text, ha="center", va="center", size=7, color="white" if is_dark else "black")
        if trial is best:
            panel.plot(x + np.array([-1, 1, 1, -1, -1]) / 2, y + np.array([-1, -1, 1, 1, -1]) / 2, "r", clip_on=False)


def _curve(panel: Any, search: "Search", trials: list["Trial"], names: list[str]) -> None:
    xs = _places(panel.xaxis, trials, names[0])
    best = search.ranking(trials[0].share)[0]
    line = sorted((x, trial.score, trial.deviation) for x, trial in zip(xs, trials, strict=True))
    panel.errorbar(*zip(*line, strict=True), marker="o", capsize=3, label="mean and s.d. of the folds")
    panel.plot(xs[trials.index(best)], best.score, "ro", markersize=12, fillstyle="none", label="best")
    panel.set_ylabel(search.metric)
    panel.legend()
