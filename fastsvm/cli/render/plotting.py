"""Picture files and their common look. matplotlib is an extra, and is imported only when a picture is drawn."""

import os
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from fastsvm.cli.terminal import printable
from fastsvm.errors import OutputError, SettingsError
from fastsvm.files import PathLike, atomic_write, check_writable

if TYPE_CHECKING:
    from fastsvm.arrays import Array
    from fastsvm.model.model import Model

FILE_TYPES = ("png", "svg", "pdf", "jpg", "jpeg")
LONGEST_TEXT = 40
COLOURS = ("#0072b2", "#e07b00", "#009e73", "#cc79a7", "#56b4e9", "#a33b00", "#7a5cc4", "#8a8a00")
INK = "#222222"
MOST_POINTS = 4000  # more would only cover each other
STYLE: Any = {
    "text.parse_math": False,  # a column named "cost in $ or $k" is text
    "text.usetex": False,
    "axes.formatter.use_mathtext": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "font.size": 9,
    "legend.frameon": False,
    "savefig.dpi": 120,
    "savefig.bbox": "tight",  # with a fixed aspect, the layout alone can cut off the title
}


def check_plot(path: PathLike, inputs: Sequence[PathLike | None] = ()) -> None:
    """Refuse, before any work, a picture that could not be drawn or saved."""
    _file_type(path)
    _require_matplotlib()
    check_writable(path, inputs)


def plain(text: object) -> str:
    """A user's name or label, fit to stand in a picture."""
    text = printable(text)
    return text if len(text) <= LONGEST_TEXT else text[: LONGEST_TEXT - 3] + "..."


def target_name(model: "Model") -> str:
    return plain(model.encoding.target_name) if model.encoding.header and model.encoding.target_name else "target"


def colour(code: int) -> str:
    return COLOURS[code % len(COLOURS)]


def dot_size(count: int) -> float:
    return min(max(280 / (count + 1) ** 0.5, 4), 40)


def sample(count: int) -> "Array":
    """Which of so many points to draw."""
    import numpy as np  # `--help` imports this file

    return np.sort(np.random.default_rng(0).permutation(count)[:MOST_POINTS])


def legend_entry(name: str) -> dict[str, str]:
    """Marks an artist for `legend`. Left to itself, matplotlib would skip a name that starts with an underscore."""
    return {"label": f" {name}", "gid": "legend"}


def legend(picture: Any) -> None:
    """One legend below all the axes, in as many columns as fit."""
    handles = [artist for ax in picture.axes for artist in ax.get_children() if artist.get_gid() == "legend"]
    if handles:
        names = [artist.get_label()[1:] for artist in handles]
        letters = int(15 * picture.get_figwidth())
        fits_one_line = sum(len(name) + 7 for name in names) <= letters
        columns = len(names) if fits_one_line else max(1, min(5, letters // (max(map(len, names)) + 5)))
        picture.legend(handles, names, loc="outside lower center", ncols=columns)


@contextmanager
def figure(path: PathLike, **subplots_kwargs: Any) -> Iterator[tuple[Any, Any]]:
    """Yield a figure and its axes, as pyplot.subplots would, and then save it whole. No window is ever opened.

    No text is read as mathematics, so a logarithmic axis needs a plain formatter for its ticks.
    """
    file_type = _file_type(path)
    _require_matplotlib()
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    with rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # one warning per letter; the picture shows a box
        picture = Figure(
            subplots_kwargs.pop("figsize", (6.4, 4.4)), layout=subplots_kwargs.pop("layout", "constrained")
        )
        yield picture, picture.subplots(**subplots_kwargs)
        with atomic_write(path) as stream:
            picture.savefig(stream, format=file_type)


def _file_type(path: PathLike) -> str:
    ending = os.path.splitext(path)[1][1:].lower()
    if ending not in FILE_TYPES:
        raise SettingsError(f"Cannot tell what kind of picture {path} is. End its name in .png, .svg, .pdf or .jpg.")
    return ending


def _require_matplotlib() -> None:
    if find_spec("matplotlib") is None:
        raise OutputError("A plot needs matplotlib. Install fastsvm's `plot` extra, or: pip install matplotlib")
