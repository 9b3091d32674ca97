"""Telling, at training, what a column holds: numbers, categories, text, or something that is no feature."""

import math
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastsvm.arrays import Array
from fastsvm.tables import arrow
from fastsvm.tables.columns.cells import Cells, Coded
from fastsvm.tables.columns.names import fold
from fastsvm.tables.columns.notation import ANY_NUMBER, MISSING_NUMBER
from fastsvm.tables.columns.words import UNSPACED
from fastsvm.wording import quoted

_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\\.?"
_DAY = rf"\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](\d\d|\d{{4}})|\d\d?[- ]{_MONTH}[- ,]+\d{{2,4}}"
_TIME = r"\d\d?:\d\d(:\d\d([.,]\d+)?)? ?([ap]m)? ?(z|utc|[-+]\d\d:?(\d\d)?)?"
_DATE = rf"({_DAY}|{_MONTH} \d\d?,? \d{{4}})([t, ]+{_TIME})?|{_TIME}"
_CURRENCY = r"\pL{0,3}\p{Sc}"  # as in ₹, R$ and US$
_UNIT = r"[\pL\p{Sc}%°/²³]{0,8}\.?|(?-i:\p{Ll}{1,6}\.? \p{Ll}{1,6}\.?)"  # as in kg, kr. and sq ft
_AMOUNT = rf"[-+(]?({_CURRENCY})?\pZ?[-+]?\d([\d.,]|\pZ\d{{3}})*[-)]?\pZ?({_UNIT})"
DATES = "dates or times"  # as a reason to leave a column out
FREE_TEXT = "free text"
_PHRASE = rf".*( |[{UNSPACED}]{{2}}).*"
_SENTENCE = rf".*(\pL\S* +\S+ +\S*\pL|[{UNSPACED}]{{6}}).*"
_SAMPLE = 1000  # distinct cells that tell what kind of text a column holds
_FEW = 20  # distinct values that are taken for categories however short the table


def read_feature(cells: Cells) -> Array | Coded | str:
    """The column's values, or the reason to leave it out. Numbers are a vector, and lists of numbers a matrix."""
    if cells.is_list and not pa.types.is_nested(cells.array.type.value_type):
        items = Cells(cells.name, arrow.plain(cells.array.flatten()), cells.origin, cells.notation)
        if len(items) == 0:
            return "no values"
        return cells.lists() if items.is_typed_number else "lists of words"
    if pa.types.is_temporal(cells.array.type):
        return DATES
    if not cells.is_text and not cells.is_typed_number:
        return "neither numbers nor text"
    if not should_be_numbers(cells):
        return _read_words(cells)
    values = cells.numbers(
        "Correct it; or pass it to --missing, or the column to --categorical or --ignore; "
        "or use --skip-rows if the table starts lower."
    )
    if math.isnan(values[0]) and np.isnan(values).all():
        return "no values"
    return values


def should_be_numbers(cells: Cells) -> bool:
    """Whether the column is numeric but for strays, which are then errors and never categories."""
    if not np.count_nonzero(cells.parsed[1]):
        return True
    words, counts = _words(cells)
    numeric = arrow.matches(words, ANY_NUMBER)
    # Many different numbers beside one common word, such as "unknown", are numbers too.
    return bool(2 * counts[numeric].sum() > counts.sum() or numeric.sum() > max(_FEW / 2, 3 * (~numeric).sum()))


def refuse_units(cells: Cells, remedy: str) -> None:
    """Numbers that share a unit, as 5.2 kg or $1,200, are neither numbers nor words.

    1st and 2nd have no common unit, and a few whole ones such as 36 months are categories.
    """
    words, counts = _words(cells)
    if 2 * counts[arrow.matches(words, r".*\d.*")].sum() <= counts.sum():
        return  # the full pattern takes milliseconds to compile
    amounts = arrow.matches(words, _AMOUNT)
    if counts[amounts].sum() <= 0.8 * counts.sum():
        return
    words = words.filter(arrow.from_numpy(amounts))
    units = set(pc.replace_substring_regex(words, r"[-+()\d.,\pZ]", "").unique().to_pylist()) - {""}
    has_fractions = arrow.matches(words, r".*\d[.,]\d.*").any()
    if len(units) <= 1 and (len(words) > _FEW / 2 or has_fractions):
        found = f" ({quoted(units.pop())})" if units else ""
        cells.numbers(f"Remove units, currency signs and brackets from the column{found}, or {remedy}.")


def are_sentences(texts: Sequence[str]) -> bool:
    """Whether most have three words or more. Such categories can be read as text instead."""
    return _mostly(arrow.texts(texts[:: 1 + len(texts) // _SAMPLE]), _SENTENCE)


def _mostly(texts: pa.Array, pattern: str) -> bool:
    sample = texts.take(arrow.from_numpy(np.arange(0, len(texts), 1 + len(texts) // _SAMPLE)))
    return bool(2 * arrow.matches(sample, pattern).sum() > len(sample))


def lookalike_notes(name: str, keys: Sequence[str]) -> list[str]:
    """A slip of the keyboard makes a category of its own. Merging could be wrong too (a and A), so it is reported."""
    seen: dict[str, str] = {}
    for key in keys:
        first = seen.setdefault(fold(key).rstrip("."), key)
        if first != key and len(key) > 1:
            return [f"Kept {quoted(first)} and {quoted(key)} apart in {quoted(name)}. If they are one, spell them so."]
    return []


def _words(cells: Cells) -> tuple[pa.Array, Array]:
    """The distinct cells that are not missing, and how often each occurs."""
    codes, words = cells.distinct
    declared = arrow.to_numpy(pc.is_in(words, arrow.texts(cells.notation.missing)))
    present = ~(arrow.matches(words, MISSING_NUMBER) | declared)
    return words.filter(arrow.from_numpy(present)), np.bincount(codes, minlength=len(words))[present]


def _read_words(cells: Cells) -> Coded | str:
    words, counts = _words(cells)
    if counts[arrow.matches(words, _DATE)].sum() > 0.8 * counts.sum():
        return DATES
    refuse_units(cells, "pass it to --categorical or --ignore")
    all_differ = len(words) == len(cells) > _FEW / 2
    if all_differ or len(words) > max(_FEW, counts.sum() / 2):
        return FREE_TEXT if _mostly(words, _PHRASE) else "identifiers"
    coded = cells.categories()
    return coded if len(coded.keys) > 1 else "the same in every row"
