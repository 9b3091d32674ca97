"""The description, stored in a model, of how a file's columns become the columns of a matrix."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from fastsvm.arrays import Array
from fastsvm.errors import ModelError
from fastsvm.limits import MAX_FEATURE_INDEX

NUMBER_TYPES = ("float", "double", *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)))


@dataclass(frozen=True)
class Column:
    """A column of the file: one number, a list of `size` numbers, one of `categories`, or a text of `words`."""

    name: str
    size: int | None = None
    fills: tuple[float, ...] | None = None  # one for each number; None makes a missing number an error
    categories: tuple[str, ...] | None = None  # "" means missing
    words: tuple[str, ...] | None = None
    idf: tuple[float, ...] | None = None  # one for each word

    @property
    def width(self) -> int:
        if self.is_numeric:
            return self.size or 1
        return len(self.categories or self.words or ())

    @property
    def is_text(self) -> bool:
        return self.words is not None

    @property
    def is_numeric(self) -> bool:
        return self.categories is None and self.words is None

    @property
    def is_one_number(self) -> bool:
        return self.is_numeric and self.size is None

    @cached_property
    def word_places(self) -> dict[str, int]:
        return {word: place for place, word in enumerate(self.words or ())}

    @cached_property
    def idf_array(self) -> Array:
        return np.array(self.idf)

    def feature_names(self) -> list[str]:
        if self.words is not None:
            return [f"{self.name}:{word}" for word in self.words]
        if self.categories is not None:
            return [f"{self.name}={category or '(missing)'}" for category in self.categories]
        return [self.name] if self.size is None else [f"{self.name}[{slot}]" for slot in range(self.size)]


@dataclass(frozen=True)
class Encoding:
    """All that is needed to read a later file as the training file was read."""

    width: int
    sparse: bool = False
    columns: tuple[Column, ...] | None = None  # None: `width` plain numbers without names
    places: tuple[str, ...] = ()  # every column of the training file, in order, for matching by count
    header: bool = False  # whether the names are the user's own
    target_name: str | None = None
    weight_name: str | None = None
    missing: tuple[str, ...] = ()
    decimal: str | None = None
    index_base: int = 1
    spellings: tuple[str, ...] | None = None  # of the classes, in their order, where they were text
    label_type: str | None = None  # Arrow's name for the type of the labels, where they were typed numbers
    drops_extra: bool = False  # whether features of LIBSVM text past `width` are dropped, as svm-scale drops them
    delimiter: str | None = None  # of the training file; with the same one, a later file has the same decimal mark
    counters: tuple[str, ...] = ()  # the columns of training that numbered its rows, whether they were kept or not
    target_range: tuple[float, float] | None = None  # of a regression, to tell whether a column can be the target

    @classmethod
    def numeric(cls, width: int, names: Sequence[str] | None = None, sparse: bool = False) -> "Encoding":
        """Plain numeric columns without fill values, for a model that was fitted on an array or a DataFrame."""
        if names is None:
            return cls(int(width), sparse)
        places = tuple(map(str, names))
        return cls(int(width), sparse, tuple(map(Column, places)), places, header=True)

    @property
    def is_numeric(self) -> bool:
        """Whether a row of `width` numbers means something without the names of its columns."""
        return all(column.is_numeric for column in self.columns or ())

    @property
    def has_text(self) -> bool:
        return any(column.is_text for column in self.columns or ())

    @property
    def is_one_text(self) -> bool:
        """Whether a text is all that the model needs of a row."""
        return self.has_text and len(self.columns or ()) == 1

    def features_of(self, is_wanted: Callable[[Column], bool]) -> Array:
        """The features of some of the columns, rising."""
        columns = self.columns or ()
        return np.flatnonzero(np.repeat(list(map(is_wanted, columns)), [column.width for column in columns]))

    def feature_names(self) -> list[str]:
        if self.columns is None:
            return [str(index + self.index_base) for index in range(self.width)]
        return [name for column in self.columns for name in column.feature_names()]

    def known_words(self) -> set[str]:
        """The categories and labels of training. A row that holds them is data, and no header."""
        categories = {category for column in self.columns or () for category in column.categories or ()}
        return categories | set(self.spellings or ())

    def to_json(self) -> dict[str, Any]:
        data = _as_json(self, _ENCODING_KEYS)
        if self.columns is not None:
            data["columns"] = [_as_json(column, _COLUMN_KEYS) for column in self.columns]
        return data

    @classmethod
    def from_json(cls, data: Any) -> "Encoding":
        _require(isinstance(data, dict), "fields")
        fields = _checked(_ABSENT_IN_FORMAT_1 | data, _ENCODING_KEYS)
        if fields["columns"] is not None:
            fields["columns"] = tuple(map(_read_column, fields["columns"]))
        encoding = cls(**fields)
        if encoding.columns is not None:
            _require(sum(column.width for column in encoding.columns) == encoding.width, "width")
            _require({column.name for column in encoding.columns} <= set(encoding.places), "places")
        _require(encoding.sparse or not encoding.has_text, "sparse")
        return encoding


Check: TypeAlias = Callable[[Any], bool]


def _is(kind: type) -> Check:
    return lambda value: type(value) is kind


def _optional(check: Check) -> Check:
    return lambda value: value is None or check(value)


def _list_of(check: Check) -> Check:
    return lambda value: isinstance(value, list) and all(map(check, value))


def _is_width(value: Any) -> bool:
    return type(value) is int and value > 0


def _is_finite(value: Any) -> bool:
    return type(value) is float and math.isfinite(value)


# The keys of the model file, each with the field that holds it and the check of its value. A field may be renamed
# freely, and a key only with a new format.
Keys: TypeAlias = dict[str, tuple[str, Check]]

_COLUMN_KEYS: Keys = {
    "name": ("name", _is(str)),
    "size": ("size", _optional(lambda value: _is_width(value) and value <= MAX_FEATURE_INDEX)),
    "fills": ("fills", _optional(_list_of(_is_finite))),
    "categories": ("categories", _optional(_list_of(_is(str)))),
    "words": ("words", _optional(_list_of(_is(str)))),
    "idf": ("idf", _optional(_list_of(_is_finite))),
}
_ENCODING_KEYS: Keys = {
    "width": ("width", _is_width),
    "sparse": ("sparse", _is(bool)),
    "columns": ("columns", _optional(_is(list))),
    "places": ("places", _list_of(_is(str))),
    "header": ("header", _is(bool)),
    "target_name": ("target_name", _optional(_is(str))),
    "weight_name": ("weight_name", _optional(_is(str))),
    "missing": ("missing", _list_of(_is(str))),
    "decimal": ("decimal", lambda value: value in (None, ".", ",")),
    "index_base": ("index_base", lambda value: type(value) is int and value in (0, 1)),
    "spellings": ("spellings", _optional(_list_of(_is(str)))),
    "label_type": ("label_type", lambda value: value in (None, *NUMBER_TYPES)),
    "drops_extra": ("drops_extra", _is(bool)),
    "delimiter": ("delimiter", _optional(_is(str))),
    "counters": ("counters", _list_of(_is(str))),
    "target_range": ("target_range", _optional(lambda value: _list_of(_is_finite)(value) and len(value) == 2)),
}
_ABSENT_IN_FORMAT_1: dict[str, Any] = {"delimiter": None, "counters": [], "target_range": None}


def _read_column(data: Any) -> Column:
    _require(isinstance(data, dict), "fields")
    column = Column(**_checked({"words": None, "idf": None} | data, _COLUMN_KEYS))  # format 1 has no text
    _require(len(column.idf or ()) == len(column.words or ()), "idf")
    if column.is_numeric:
        _require(column.fills is None or len(column.fills) == column.width, "fills")
        return column
    part = "words" if column.is_text else "categories"
    _require(0 < len(set(column.categories or column.words or ())) == column.width, part)
    _require(column.fills is None and column.size is None and None in (column.categories, column.words), part)
    return column


def _as_json(record: Column | Encoding, keys: Keys) -> dict[str, Any]:
    values = {key: getattr(record, field) for key, (field, _) in keys.items()}
    return {key: list(value) if isinstance(value, tuple) else value for key, value in values.items()}


def _checked(data: Any, keys: Keys) -> dict[str, Any]:
    """The values by field."""
    _require(isinstance(data, dict) and data.keys() == keys.keys(), "fields")
    fields = {}
    for key, (field, check) in keys.items():
        _require(check(data[key]), key)
        fields[field] = tuple(data[key]) if isinstance(data[key], list) else data[key]
    return fields


def _require(holds: bool, part: str) -> None:
    if not holds:
        raise ModelError(f"The model's description of its columns is damaged (bad {part}). Train the model again.")
