"""Closing rows: the sums and means that a spreadsheet has below its data, found by their values in any language.

Each of the last rows is compared with the sums and the means of the rows above it. Every cell gets the chance that a
row of data would agree as well by accident: small for a sum far beyond the column's values or a mean to several
digits, near 1 for a 3 among ratings from 1 to 5. A label or a gap where the data has none adds its own chance. A row
closes the table if the product is tiny.
"""

import math
from collections import Counter, deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from fastsvm.arrays import Array
from fastsvm.errors import DataError
from fastsvm.tables import arrow
from fastsvm.tables.columns.cells import Cells
from fastsvm.tables.table import Chunk, Table, joined_origin

TAIL = 12  # the last rows, which may be closing rows
_WINDOW = 200  # the rows above them, which show what is usual in a column
_LEAST_DATA_ROWS = 3
_ACCIDENT = 1e-5  # the product of chances below which a row is no data
_LEAST_CHANCE = 1e-4  # of any cell but an exact sum, so that one cell alone does not decide
_PENALTY = 100  # on the product, for a cell that disagrees and for rows between the data and the closing row
_MOST_MISSES = 3


def closing_rows(column: Callable[[int], Cells], width: int, count: int, earlier: Array | None = None) -> Array:
    """Which of `count` rows are closing rows. `column` gives the cells at a position.

    `earlier` holds each column's sum and count of numbers in any rows that came before these.
    """
    tail = min(TAIL, count - _LEAST_DATA_ROWS)
    if tail <= 0:
        return np.arange(0)
    evidence = _Evidence.empty(tail)
    windows = []
    for position in range(width):
        cells = column(position)
        if not cells.is_text and not cells.is_typed_number:
            continue
        window = cells.part(slice(-tail - _WINDOW, None))
        windows.append(window)
        if _holds_numbers(cells):
            evidence.add_numbers(cells.parsed[0], (0.0, 0.0) if earlier is None else earlier[position])
            if (evidence.misses > _MOST_MISSES).all() and not evidence.ends_far_out():
                return np.arange(0)  # most tables are cleared by their first few columns
    if not (evidence.sums + evidence.means).any() and not evidence.ends_far_out():
        return np.arange(0)
    for window in windows:
        evidence.add_labels(window)
    return count - tail + evidence.verdict(windows[0])


def without_closing_rows(table: Table) -> Iterator[Chunk]:
    """The table's chunks, streamed. The last ones are held back until it is known that they are the last."""
    width = len(table.names)
    earlier = np.zeros((width, 2))
    held: deque[Chunk] = deque()
    for chunk in table.chunks:
        held.append(chunk)
        while sum(map(len, held)) - len(held[0]) >= TAIL + _WINDOW:
            _add_sums(table, held[0], earlier)
            yield held.popleft()
    origin = joined_origin(held)
    column = partial(table.cells, held[0]) if len(held) == 1 else partial(table.column, list(held), origin=origin)
    closing = origin.take(closing_rows(column, width, len(origin.numbers), earlier))
    table.notes.extend(closing_notes(closing.unit, closing.numbers))
    for chunk in held:
        is_data = ~np.isin(chunk.origin.numbers, closing.numbers)
        if is_data.all():
            yield chunk
        elif is_data.any():
            yield chunk.take(np.flatnonzero(is_data))


def closing_notes(unit: str, numbers: Array) -> list[str]:
    if len(numbers) == 0:
        return []
    if len(numbers) == 1:
        return [f"Left out {unit} {numbers[0]}, which holds totals or means of the rows above."]
    return [f"Left out {unit}s {', '.join(map(str, numbers))}, which close the table with totals or means."]


@np.errstate(all="ignore")
def _add_sums(table: Table, chunk: Chunk, sums: Array) -> None:
    for position in range(len(table.names)):
        cells = table.cells(chunk, position)
        if cells.is_typed_number or cells.is_text:
            sums[position] += _sum_and_count(cells.parsed[0])


def _sum_and_count(values: Array) -> tuple[float, int]:
    total = float(values.sum(dtype=np.float64))
    if not math.isfinite(total):
        values = values[np.isfinite(values)]
        total = float(values.sum(dtype=np.float64))
    return total, len(values)


def _holds_numbers(cells: Cells) -> bool:
    values, is_word = cells.parsed
    rows = slice(-TAIL - _WINDOW, None)
    return bool(np.count_nonzero(np.isfinite(values[rows])) > np.count_nonzero(is_word[rows]))


@dataclass
class _Evidence:
    """Entry [row, end] of a matrix is about that row of the tail, supposing that the data stops before row `end`."""

    chance: Array
    sums: Array  # how many of the row's cells agree with their column's sum
    halves: Array  # with half of it, as a grand total does below subtotals
    means: Array
    misses: Array
    label_chance: Array  # by row: of its gaps and new words
    marks: Array  # by row: how many of these are unusual
    has_value: Array  # by row
    has_category: Array  # by row: whether it has a word that recurs above, as a row of data does
    last_is_far: list[bool]  # for each number of the last row, whether it lies far beyond its column

    @classmethod
    def empty(cls, tail: int) -> "_Evidence":
        is_possible = np.tri(tail, dtype=bool)
        return cls(
            chance=np.where(np.eye(tail, dtype=bool), 1.0, _PENALTY),
            sums=np.zeros((tail, tail), int),
            halves=np.zeros((tail, tail), int),
            means=np.zeros((tail, tail), int),
            misses=np.where(is_possible, 0, _MOST_MISSES + 1),
            label_chance=np.ones(tail),
            marks=np.zeros(tail, int),
            has_value=np.zeros(tail, bool),
            has_category=np.zeros(tail, bool),
            last_is_far=[],
        )

    def ends_far_out(self) -> bool:
        return len(self.last_is_far) > 1 and all(self.last_is_far)

    @np.errstate(all="ignore")
    def add_numbers(self, column: Array, earlier: Array | tuple[float, float]) -> None:
        tail = len(self.marks)
        last = column[-tail:].astype(np.float64)
        is_number = np.isfinite(last)
        usual = column[-tail - _WINDOW : -tail].astype(np.float64)
        usual = usual[np.isfinite(usual)]
        if len(usual) == 0:
            return
        total, count = np.add(_sum_and_count(column[:-tail]), earlier)
        sums = total + np.cumsum([0, *np.where(is_number, last, 0)[:-1]])
        means = sums / (count + np.cumsum([0, *is_number[:-1]]))
        value = last[:, None]
        rounding = _rounding_error(last)[:, None]
        # The largest value of the data, by `end`. Fractions of it tell how far out a sum lies.
        largest = np.maximum.accumulate([np.abs(usual).max(), *np.where(is_number, np.abs(last), 0)[:-1]])
        nearness = largest / np.abs(value)
        is_far = nearness < 1 / 3
        is_sum = np.abs(value - sums) < rounding
        is_rough_sum = is_far & (np.abs(value - sums) < 0.1 * np.abs(sums))  # of rounded cells, or out of date
        is_half = (nearness < 1) & (np.abs(2 * value - sums) < 2 * rounding)
        is_mean = np.abs(value - means) <= 1.001 * rounding  # a tie may be rounded either way
        # An ordinary value falls in so narrow an interval with about this chance.
        ordinary = np.clip(np.nan_to_num(2 * rounding / usual.std(), nan=1), _LEAST_CHANCE, 1)
        rough = np.clip(nearness**2, _LEAST_CHANCE, 1)
        exact = np.where(is_far, rough * np.minimum(ordinary, 0.01), ordinary)
        agreements = [is_sum, is_half, is_mean, is_rough_sum]
        is_miss = is_number[:, None] & ~np.any(agreements, axis=0)
        self.chance *= np.select([*agreements, is_miss], [exact, exact, ordinary, rough, _PENALTY], 1.0)
        self.sums += (is_sum | is_half | is_rough_sum) & ~is_mean
        self.halves += is_half & ~is_mean
        self.means += is_mean
        self.misses += is_miss
        if is_number[-1]:
            self.last_is_far.append(bool(is_far[-1, -1]))

    def add_labels(self, window: Cells) -> None:
        tail = len(self.marks)
        if _holds_numbers(window):
            values, is_word = window.parsed
            gaps = np.isnan(values)
            chances = np.where(gaps[-tail:], (np.cumsum(gaps)[-tail - 1 : -1] + 1) / (len(gaps) + 1), 1)
            chances[is_word[-tail:]] = _LEAST_CHANCE
        else:
            words = window.trimmed.to_pylist()
            chances = np.ones(tail)
            for row, word in enumerate(words[-tail:]):
                above = Counter(words[: len(words) - tail + row])
                # The share of words that were seen only once estimates the chance of a new one (Good and Turing).
                alike = above[word] if above[word] or not word else list(above.values()).count(1)
                if word and above[word] > 1:
                    self.has_category[row] = True
                elif not word or not above[word]:
                    chances[row] = (alike + 1) / (above.total() + 1)
        self.has_value |= arrow.matches(window.trimmed[-tail:], ".+")
        self.label_chance *= chances
        self.marks += chances <= 0.25

    def verdict(self, cells: Cells) -> Array:
        """The closing rows of the tail: from the end of the data on, all but those that are plainly data."""
        marks = self.marks[:, None]
        looks_like_data = self.has_category & (self.marks == 0)
        matches = self.sums + self.means
        are_sums = (self.sums > 0) & (matches >= self.misses)
        # The centre point of a designed experiment, or a row whose gaps were filled in, has means too.
        all_agree = (self.misses == 0) & ((self.means > 1) | (marks > 1)) & (self.means > 0)
        most_agree = (marks > 0) & (self.means > 2 * self.misses) & (self.means > 1)
        are_means = (all_agree | most_agree) & ~self.has_category[:, None]
        chance = self.chance * self.label_chance[:, None]
        is_closing = (are_sums | are_means) & (self.misses <= _MOST_MISSES) & (chance < _ACCIDENT)
        if not is_closing.any():
            if self.ends_far_out() and self.marks[-1] and not self.has_category[-1]:
                raise DataError(
                    f"{cells.origin.place(len(cells) - 1)} looks like a row of totals, though they are not those of "
                    "the rows above. Remove it, or if it is data, move it up."
                )
            return np.arange(0)
        row = int(is_closing.any(axis=1).argmax())
        end = int(np.where(is_closing[row], chance[row], np.inf).argmin())
        if 2 * self.halves[row, end] > self.sums[row, end]:
            place = cells.origin.place(len(cells) - len(marks) + row)
            raise DataError(f"{place} is a grand total, with subtotals among the rows above. Remove those rows.")
        while end > 0 and not self.has_value[end - 1]:
            end -= 1
        rows = np.arange(end, len(marks))
        return rows[~looks_like_data[rows] | (rows == row)]


def _rounding_error(values: Array) -> Array:
    """Half a unit of each value's last decimal, and no less than the error of single precision."""
    units = 10.0 ** -np.arange(10)
    scaled = values[:, None] / units
    is_whole = np.abs(scaled - np.rint(scaled)) < 1e-4
    is_whole &= (np.rint(scaled) != 0) | (scaled == 0)
    unit = np.where(is_whole.any(axis=1), units[is_whole.argmax(axis=1)], 0)
    return np.maximum(unit / 2, 1e-6 * np.abs(values))
