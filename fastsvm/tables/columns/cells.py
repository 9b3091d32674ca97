"""What the cells of one column mean, as numbers or as categories, and where a bad one stands."""

import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastsvm.arrays import Array
from fastsvm.errors import DataError
from fastsvm.tables import arrow
from fastsvm.tables.columns.notation import MISSING_NUMBER, MISSING_TEXT, Notation, is_number
from fastsvm.wording import quoted

SPACES = " \t\n\r\0\xa0\u2009\u200b\u202f\u3000\ufeff"
_NUMBER_ARRAYS = (
    pa.FloatingPointArray,
    pa.IntegerArray,
    pa.BooleanArray,
    pa.Decimal32Array,
    pa.Decimal64Array,
    pa.Decimal128Array,
    pa.Decimal256Array,
)
_UNCLEAR_MARK = "leaves the decimal mark in doubt. Use one mark throughout, and name it: --decimal ',' or --decimal '.'"


class Coded(NamedTuple):
    """Row i holds keys[codes[i]]. The keys are sorted and distinct, and the key "" means missing."""

    codes: Array
    keys: list[str]


@dataclass(frozen=True)
class Origin:
    """Where some rows stand in their file: the number, from 1, of each one's line or row."""

    source: str
    unit: str
    numbers: Any  # integers, by row

    def place(self, row: int) -> str:
        return f"{self.source}, {self.unit} {self.numbers[row]}"

    def take(self, rows: Array | slice) -> "Origin":
        return replace(self, numbers=self.numbers[rows])


@dataclass(frozen=True)
class Cells:
    """One column in some rows. Each reading of it, as numbers or as words, is made once."""

    name: str
    array: pa.Array  # plain, in the sense of arrow.plain
    origin: Origin
    notation: Notation

    def __len__(self) -> int:
        return len(self.array)

    @property
    def is_text(self) -> bool:
        return isinstance(self.array, pa.LargeStringArray)

    @property
    def is_list(self) -> bool:
        return type(self.array) in (pa.ListArray, pa.LargeListArray, pa.FixedSizeListArray)  # a map is a subclass

    @property
    def is_typed_number(self) -> bool:
        return isinstance(self.array, _NUMBER_ARRAYS)

    @property
    def is_text_or_number(self) -> bool:
        return self.is_text or self.is_typed_number

    @cached_property
    def trimmed(self) -> pa.Array:
        return pc.utf8_trim(arrow.as_text(self.array), SPACES).fill_null(arrow.text(""))

    def take(self, rows: Array) -> "Cells":
        return replace(self, array=self.array.take(arrow.from_numpy(rows)), origin=self.origin.take(rows))

    def part(self, rows: slice) -> "Cells":
        return replace(self, array=self.array[rows], origin=self.origin.take(rows))

    def refuse(self, where: Array, problem: str) -> None:
        """Raise for the first row that `where` marks, if any."""
        if np.count_nonzero(where):  # on short columns, several times quicker than any()
            row = int(np.unravel_index(where.argmax(), where.shape)[0])
            cell = arrow.as_text(self.array.slice(row, 1))[0].as_py()
            shown = quoted(cell.strip()) if cell and cell.strip() else "the empty cell"
            raise DataError(f"{self.origin.place(row)}, column {quoted(self.name)}: {shown} {problem}")

    def numbers(self, remedy: str = "Correct it, or pass it to --missing if it marks a missing cell.") -> Array:
        """Finite floats, of 32 or 64 bits, with NaN for the missing. Anything else is refused."""
        values, stray = self.parsed
        if np.count_nonzero(stray):
            cell = self.trimmed[int(stray.argmax())].as_py()
            if is_number(cell):
                self.refuse(stray, _UNCLEAR_MARK)
            self.refuse(stray, f"is not a number. {remedy}")
        self.refuse(np.isinf(values), "is infinite. Correct it, or pass it to --missing.")
        return values

    @cached_property
    def parsed(self) -> tuple[Array, Array]:
        """The cells as floats, and which of the NaNs among them stand for something other than a missing cell."""
        values = self._cast()
        stray = np.zeros(len(self), bool)
        if values is None:
            codes, words = self.distinct
            values, stray = (part[codes] for part in _parse(words, self.notation))
        for marker in self.notation.missing_numbers:
            with np.errstate(over="ignore"):
                values = np.where(values == marker, np.nan, values)
        return values, stray

    def _cast(self) -> Array | None:
        """The quick way, for typed numbers and for text that holds nothing but plain numbers."""
        array = self.array
        if isinstance(array, pa.FloatArray):  # left narrow: a large table is not copied
            return arrow.to_numpy(array, np.nan)
        if pa.types.is_decimal(array.type):  # rounds as the same digits in a text file do
            array = arrow.as_text(array)
        elif self.is_text and self.notation.decimal == ",":
            if arrow.may_contain(array, "."):
                return None
            array = pc.replace_substring(array, ",", ".")
        elif not self.is_text and not self.is_typed_number:
            return None
        with suppress(pa.ArrowInvalid):
            if self.is_text and len(array) > 4096:
                array.slice(0, 32).cast(pa.float64())  # a long cast that fails is slow, so try a few first
            return arrow.to_numpy(array.cast(pa.float64(), safe=False), np.nan)
        return None

    def lists(self, size: int | None = None) -> Array:
        """A column of lists of `size` numbers, or as many as the first has, as a matrix. A missing list is all NaN."""
        if not self.is_list:
            self.refuse(arrow.to_numpy(self.array.is_valid()), f"is not a list of {size} numbers, as in training.")
            return np.full((len(self), size or 0), np.nan)
        lengths = arrow.to_numpy(pc.list_value_length(self.array))
        present = lengths > 0
        size = size or int(lengths[present.argmax()])
        self.refuse(present & (lengths != size), f"is not a list of {size} numbers. All must have the same length.")
        rows = self.origin.numbers[present]
        origin = replace(self.origin, numbers=np.broadcast_to(rows[:, None], (len(rows), size)).flat)
        values = replace(self, array=arrow.plain(self.array.flatten()), origin=origin).numbers().reshape(-1, size)
        if present.all():
            return values
        matrix = np.full((len(self), size), np.nan, values.dtype)
        matrix[present] = values
        return matrix

    @cached_property
    def distinct(self) -> tuple[Array, pa.Array]:
        """Codes into the distinct cells, as trimmed text, in order of first appearance."""
        if isinstance(self.array, pa.IntegerArray):  # only the distinct ones need be written out
            encoded = self.array.dictionary_encode(null_encoding="encode")
            return arrow.to_numpy(encoded.indices), replace(self, array=encoded.dictionary).trimmed
        encoded = self.trimmed.dictionary_encode()
        return arrow.to_numpy(encoded.indices), encoded.dictionary

    def categories(self) -> Coded:
        codes, words = self.distinct
        return recode(codes, [_category(word, self.notation) for word in words.to_pylist()])


def recode(codes: Array, keys: Sequence[str]) -> Coded:
    """Merge the codes whose keys are equal."""
    order = {key: code for code, key in enumerate(sorted(set(keys)))}
    return Coded(np.array([order[key] for key in keys], np.int32)[codes], list(order))


def _category(word: str, notation: Notation) -> str:
    """One key for the ways in which programs write the same value: 7 and 7.0, true and TRUE, NA and nothing."""
    word = unicodedata.normalize("NFC", word)
    if word in MISSING_TEXT or notation.marks_missing(word):
        return ""
    word = " ".join(word.split())
    if word.lower() in ("true", "false"):
        return word.lower()
    if notation.decimal == "," and re.fullmatch(r"-?\d+,\d+", word):
        word = word.replace(",", ".")
    return word.partition(".")[0] if re.fullmatch(r"-?\d+\.0+", word) else word


def _parse(words: pa.Array, notation: Notation) -> tuple[Array, Array]:
    missing = arrow.matches(words, MISSING_NUMBER)
    if notation.missing:
        missing = missing | arrow.to_numpy(pc.is_in(words, arrow.texts(notation.missing)))
    valid = arrow.matches(words, notation.pattern) & ~missing
    if not valid.any():
        if (arrow.matches(words, "true|false") | missing).all():
            return np.where(missing, np.nan, arrow.matches(words, "true")), np.zeros(len(words), bool)
        return np.full(len(words), np.nan), ~missing
    numbers = arrow.only(words, valid)
    for mark, replacement in notation.replacements:
        if pc.any(pc.match_substring(numbers, mark)).as_py():
            numbers = pc.replace_substring(numbers, mark, replacement)
    return arrow.to_numpy(numbers.cast(pa.float64()), np.nan), ~(valid | missing)
