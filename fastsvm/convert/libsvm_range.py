"""svm-scale's range file, which maps each listed feature from [min, max] to [lower, upper] and drops the others.

y                 only if the target was scaled
lower upper
min max
x
lower upper
index min max     for each feature that varied
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fastsvm.arrays import Array
from fastsvm.convert.libsvm_text import fault, numbers, open_text
from fastsvm.files import PathLike
from fastsvm.limits import MAX_FEATURE_INDEX
from fastsvm.preprocess.scaling import Scaling
from fastsvm.tables.io.source import BLOCK, Text

DROPPED = 1e-300  # a factor must be above 0; this one leaves nothing that a sum would notice


@dataclass(frozen=True, eq=False)
class Ranges:
    scaling: Scaling
    target_scaling: tuple[float, float] | None


def range_text(scaling: Scaling, width: int) -> str:
    """Onto [0, 1], so that a zero offset keeps zeros zero. A constant column is listed too, or it would be dropped."""
    is_kept = scaling.factor != DROPPED
    columns = np.arange(width) if scaling.columns is None else scaling.columns
    low = scaling.offset[is_kept]
    high = low + 1 / scaling.factor[is_kept]
    rows = zip((columns[is_kept] + 1).tolist(), low.tolist(), high.tolist(), strict=True)
    return "x\n0 1\n" + "".join(f"{index} {start!r} {stop!r}\n" for index, start, stop in rows)


def read_ranges(path: PathLike) -> Ranges:
    with open_text(path, "svm-scale -s") as text:
        lines = _lines(text)
        target_scaling = None
        line, words = next(lines)
        if words == ["y"]:
            goal = _interval(text, *next(lines))
            offset, factor = _map(text, goal, *_interval(text, *next(lines)))
            target_scaling = float(offset), float(1 / factor)
            line, words = next(lines)
        if words != ["x"]:
            raise fault(text, "this is no range file, or it lacks the line 'x'", line)
        goal = _interval(text, *next(lines))
        return Ranges(_scaling(text, goal, lines), target_scaling)


def _lines(text: Text) -> Iterator[tuple[int, list[str]]]:
    """The number and words of each line that has any, and then the end, as a line without words."""
    line = 0
    while block := text.read(BLOCK):
        for words in map(str.split, block.split("\n")[:-1]):
            line += 1
            if words:
                yield line, words
    yield line + 1, []


def _interval(text: Text, line: int, words: list[str]) -> Array:
    ends = numbers(text, line, words, 2)
    if ends[0] >= ends[1]:
        raise fault(text, "the first number must be below the second", line)
    return ends


def _map(text: Text, goal: Array, low: Array, high: Array) -> tuple[Array, Array]:
    """The offset and factor that take [low, high] to `goal`."""
    with np.errstate(all="ignore"):
        factor = (goal[1] - goal[0]) / (high - low)
        offset = low - goal[0] / factor
        if not np.isfinite([offset, factor, 1 / factor]).all():
            raise fault(text, "a range is too wide or too narrow to compute with")
    return offset, factor


def _scaling(text: Text, goal: Array, lines: Iterator[tuple[int, list[str]]]) -> Scaling:
    rows = []
    width = 0
    for line, words in lines:
        if words:
            index, low, high = numbers(text, line, words, 3).tolist()
            if not (width < index <= MAX_FEATURE_INDEX and index.is_integer() and low <= high):
                raise fault(text, "expected a rising feature index, then a minimum and a maximum", line)
            width = int(index)
            rows += [(index - 1, low, high)] * (low < high)
    if not rows:
        raise fault(text, "it lists no feature that varies")
    columns, low, high = np.array(rows).T
    scaling = Scaling(np.zeros(width), np.full(width, DROPPED))
    at = columns.astype(np.intp)
    scaling.offset[at], scaling.factor[at] = _map(text, goal, low, high)
    return scaling
