"""The rows of a table as the search for totals sees them: numbers, and labels that are usual or not."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple, NoReturn

import numpy as np
import pyarrow as pa

from fastsvm.arrays import Array
from fastsvm.errors import DataError
from fastsvm.tables import arrow
from fastsvm.tables.columns.cells import Cells, Origin

LEAST_LABEL_CHANCE = 0.01  # so that a label alone never decides
_RARE = 0.25  # the greatest share of a column that gaps or new words may have, and still mark a row
_TOTAL = r"(grand |sub-?)?(totals?|sum):?"  # among names that all differ, only its meaning can mark a word


class Column:
    """One column, from the pieces in which it was read. `unseen` is the sum and count of any further numbers."""

    def __init__(self, pieces: Sequence[Cells], unseen: Array | tuple[int, int] = (0, 0)) -> None:
        self._pieces = pieces
        self.unseen = unseen
        self.values = _joined([piece.parsed[0] for piece in pieces])
        self.is_word = _joined([piece.parsed[1] for piece in pieces])
        self.holds_numbers = np.count_nonzero(np.isfinite(self.values)) > np.count_nonzero(self.is_word)

    @cached_property
    def words(self) -> tuple[pa.Array, Array]:
        """Each cell as text, and how many cells are the same."""
        texts = pa.concat_arrays([piece.trimmed for piece in self._pieces])
        codes = arrow.to_numpy(texts.dictionary_encode().indices)
        return texts, np.bincount(codes)[codes]


class Label(NamedTuple):
    """What a row holds other than numbers."""

    chance: float  # that a row of data has something as rare
    is_marked: bool  # by a gap or a new word where the data has few
    has_name: bool  # a word that no other row has
    has_category: bool  # a word that other rows have too


class Rows:
    """Consecutive rows, in the file's `order` or in reverse. A row is given by its place in that order."""

    def __init__(self, columns: Sequence[Column], origin: Origin, order: range) -> None:
        self._columns = columns
        self._origin = origin
        self._numeric = [column for column in columns if column.holds_numbers]
        self.order = order
        self.numbers = [column.values[order.start :: order.step][: len(order)] for column in self._numeric]

    def __len__(self) -> int:
        return len(self.order)

    def matrix(self, start: int, stop: int) -> Array:
        return np.array([numbers[max(0, start) : stop] for numbers in self.numbers], np.float64).T

    def values(self, row: int) -> Array:
        return self.matrix(row, row + 1)[0]

    def sums_and_counts(self, stop: int) -> Array:
        """Of each column's numbers before `stop`."""
        seen = [sum_and_count(numbers[:stop]) for numbers in self.numbers]
        return np.add(seen, np.array([column.unseen for column in self._numeric])).T

    def label(self, row: int) -> Label:
        row = self.order[row]
        marks = [1.0]  # for each gap or new word, the share of such cells in its column
        categories = []
        has_name = False
        for column in self._columns:
            if column.holds_numbers:
                if np.isnan(column.values[row]):
                    marks.append(0 if column.is_word[row] else np.isnan(column.values).mean())
                continue
            texts, repeats = column.words
            share = repeats[row] / len(repeats)
            if arrow.matches(texts[row : row + 1], f"|{_TOTAL}")[0]:
                marks.append(share)
            elif repeats[row] == 1:
                has_name = True
                marks.append(np.mean(repeats == 1))  # the Good-Turing estimate of the chance of a new word
            else:
                categories.append(share)
        chance = max(min(marks + categories), LEAST_LABEL_CHANCE)
        return Label(chance, min(marks) <= _RARE, has_name, bool(categories))

    def line(self, row: int) -> str:
        return f"{self._origin.unit} {self._origin.numbers[self.order[row]]}"

    def refuse(self, row: int, finding: str) -> NoReturn:
        place = self._origin.place(self.order[row])
        raise DataError(f"{place} {finding}. Remove all such rows, or pass --keep-totals if they are data.")


@np.errstate(all="ignore")
def sum_and_count(values: Array) -> tuple[float, int]:
    total = values.sum(dtype=np.float64)
    if not np.isfinite(total):
        values = values[np.isfinite(values)]
        total = values.sum(dtype=np.float64)
    return float(total), len(values)


def _joined(pieces: list[Array]) -> Array:
    return pieces[0] if len(pieces) == 1 else np.concatenate(pieces)
