"""What `explain --importance` shows: a table, and a bar chart."""

import numpy as np

from fastsvm.cli.render.plotting import COLOURS, INK, figure, plain
from fastsvm.cli.terminal import table
from fastsvm.explain.importance import Importance
from fastsvm.model.metrics import MEASURES
from fastsvm.model.model import Model
from fastsvm.wording import counted

MOST_BARS = 100


def importance_lines(found: Importance, top: int) -> list[str]:
    decimals = _decimals(found)
    rows = [
        (name, f"{mean:z,.{decimals}f}", f"{spread:,.{decimals}f}")
        for name, mean, spread in zip(found.columns[:top], found.means, found.spreads, strict=False)
    ]
    lines = table([("column", "loss", "s.d."), *rows])
    if len(found.columns) > top:
        lines.append(f"and {len(found.columns) - top:,} more; see --top and --json")
    title = f"{_headline(found)}. How far it {_verb(found)} when a column is shuffled, over {_shuffles(found)}:"
    return [title, *(f"  {line}" for line in lines), *found.notes]


def draw_importance(model: Model, found: Importance, path: str, top: int) -> None:
    count = min(top, MOST_BARS, len(found.columns))
    names = [plain(name) if model.encoding.header else f"column {plain(name)}" for name in found.columns[:count]]
    with figure(path, figsize=(6.4, 1.3 + 0.26 * max(count, 3))) as (_, ax):
        whiskers = {"ecolor": INK, "elinewidth": 0.9}
        ax.barh(
            range(count), found.means[:count], 0.68, xerr=found.spreads[:count], color=COLOURS[4], error_kw=whiskers
        )
        ax.axvline(0, color=INK, linewidth=0.8)
        ax.set_yticks(range(count), names)
        ax.set_ylim(count - 0.4, -0.6)
        ax.tick_params(axis="y", length=0)
        ax.spines["left"].set_visible(False)
        ax.locator_params(axis="x", nbins=6)
        ax.grid(axis="x", color="#e4e4e4", linewidth=0.6)
        ax.set_axisbelow(True)
        ax.set_xlabel(f"how far {found.metric} {_verb(found)} (mean and s.d. of {_shuffles(found)})")
        title = "Importance of each column"
        if count < len(found.columns):
            title = f"The {count} most important of {len(found.columns):,} columns"
        ax.set_title(f"{title}\n{_headline(found)}", loc="left")


def _headline(found: Importance) -> str:
    return f"On {counted(found.rows, 'row')}, {found.metric} is {found.score:,.6g}"


def _verb(found: Importance) -> str:
    return "rises" if MEASURES[found.metric].is_loss else "falls"


def _shuffles(found: Importance) -> str:
    return counted(found.losses.shape[1], "shuffle")


def _decimals(found: Importance) -> int:
    """Enough for four digits of the largest loss, and the same for every line."""
    largest = np.abs(found.means).max(initial=0)
    is_rounding = largest <= 1e-13 * abs(found.score)
    return 0 if is_rounding else max(0, 3 - int(np.floor(np.log10(largest))))
