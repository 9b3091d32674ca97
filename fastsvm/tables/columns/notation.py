"""How numbers and missing cells are written. The patterns suit both Python's engine and Arrow's."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

# Among numbers, any of these can only mean a missing one. Among words, "None", "Na" and "-" are words like any other.
MISSING_NUMBER = r"|na|n/a|n\.a\.|#n/a|<na>|[+-]?nan|null|none|\\n|\?|-|--|\."
MISSING_TEXT = frozenset({"", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "\\N", "?"})

_GAPS = " '\xa0\u2009\u202f\u2019"  # between thousands
_MINUS = "\u2212"


def _pattern(point: str, thousands: str) -> str:
    whole = f"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{thousands}{_GAPS}][0-9]{{3}})+)"
    return f"[-+{_MINUS}]?(?:(?:{whole}(?:[{point}][0-9]*)?|[{point}][0-9]+)(?:e[-+]?[0-9]+)?|inf|infinity)"


_PATTERNS = {None: _pattern(".", ""), ".": _pattern(".", ","), ",": _pattern(",", ".")}
_COMPILED = {mark: re.compile(pattern, re.IGNORECASE | re.ASCII) for mark, pattern in _PATTERNS.items()}
ANY_NUMBER = f"{_PATTERNS['.']}|{_PATTERNS[',']}"


def is_number(word: str, marks: str = ".,") -> bool:
    """Whether `word` is a number under any of the decimal `marks`."""
    return any(_COMPILED[mark].fullmatch(word) for mark in marks)


def count_numbers(words: Iterable[str], mark: str) -> int:
    return sum(map(bool, map(_COMPILED[mark].fullmatch, words)))


def rough_value(word: str) -> float:
    """The value of a word that `is_number`, before the decimal mark is settled."""
    return float(Notation(".").standard(word) or Notation(",").standard(word) or "nan")


def is_missing_number(word: str) -> bool:
    return re.fullmatch(MISSING_NUMBER, word, re.IGNORECASE) is not None


@dataclass(frozen=True)
class Notation:
    decimal: str | None = None  # None: a point, but so little shows it that a comma is not taken for a thousands mark
    missing: tuple[str, ...] = ()  # the user's own spellings

    @property
    def pattern(self) -> str:
        return _PATTERNS[self.decimal]

    @cached_property
    def replacements(self) -> list[tuple[str, str]]:
        """What turns text that matches `pattern` into text that float() reads, in order."""
        marks = [(".", ""), (",", ".")] if self.decimal == "," else [(",", "")]
        return [*marks, (_MINUS, "-"), *((gap, "") for gap in _GAPS)]

    def standard(self, word: str) -> str | None:
        """`word` as float() reads it, or None if it is no number."""
        if not _COMPILED[self.decimal].fullmatch(word):
            return None
        for mark, replacement in self.replacements:
            word = word.replace(mark, replacement)
        return word

    @cached_property
    def missing_numbers(self) -> list[float]:
        """--missing -200 also covers -200.0, and the number itself in a typed column."""
        numbers = (Notation().standard(word) or self.standard(word) for word in self.missing)
        return [float(number) for number in numbers if number]

    def marks_missing(self, word: str) -> bool:
        """Whether `word` is one of the user's own spellings of a missing cell."""
        number = self.standard(word) if self.missing_numbers else None
        return word in self.missing or (number is not None and float(number) in self.missing_numbers)
