"""What the user says about a file: how to read it, and what its columns are for."""

import io
from dataclasses import dataclass
from typing import Literal, TypeAlias, get_args

from fastsvm.errors import SettingsError
from fastsvm.settings import Task

Format: TypeAlias = Literal["parquet", "csv", "libsvm", "excel", "arff"]

_DELIMITER_WORDS = {"\\t": "\t", "tab": "\t", "space": " ", "comma": ",", "semicolon": ";"}


@dataclass(frozen=True)
class ReadOptions:
    """None leaves a setting to be worked out from the file."""

    format: Format | None = None
    delimiter: str | None = None
    encoding: str = "utf-8"
    skip_rows: int | None = None
    missing: tuple[str, ...] = ()
    header: bool | None = None
    decimal: str | None = None
    quotes: bool | None = None  # whether " encloses cells, even those that hold whole lines
    header_rows: int | None = None  # the names, and any rows of units or types below them
    sheet: str | None = None
    keep_totals: bool = False  # whether rows that look like totals are data

    def __post_init__(self) -> None:
        if self.format not in (None, *get_args(Format)):
            raise SettingsError(f"--format takes parquet, csv, libsvm, excel or arff, not {self.format!r}.")
        if self.delimiter is not None:
            mark = _DELIMITER_WORDS.get(self.delimiter.lower(), self.delimiter)
            if len(mark) != 1 or not mark.isascii() or mark in '"\r\n\0':
                raise SettingsError(f"--delimiter takes one character, such as ';', or the word tab, not {mark!r}.")
            object.__setattr__(self, "delimiter", mark)
        if self.decimal not in (None, ".", ","):
            raise SettingsError(f"--decimal takes '.' or ',', not {self.decimal!r}.")
        if self.skip_rows is not None and self.skip_rows < 0:
            raise SettingsError(f"--skip-rows takes 0 or more, not {self.skip_rows}.")
        if self.header_rows is not None and (self.header_rows < 1 or self.header is False):
            raise SettingsError("--header-rows takes 1 or more, and does not go with --no-header.")
        try:
            io.TextIOWrapper(io.BytesIO(), self.encoding)
        except LookupError:
            raise SettingsError(f"--encoding {self.encoding!r} is unknown. Try utf-8, cp1252 or utf-16.") from None


@dataclass(frozen=True)
class Roles:
    """Columns by name. Those of a file without a header are named 1, 2, ..."""

    target: str | None = None
    ignore: tuple[str, ...] = ()
    weight: str | None = None
    categorical: tuple[str, ...] = ()
    group: str | None = None
    task: Task | None = None
    feature: tuple[str, ...] = ()  # columns to use although they would be left out
    text: tuple[str, ...] = ()  # columns whose words are the features

    def __post_init__(self) -> None:
        if self.task not in (None, *get_args(Task)):
            raise SettingsError(f"--task takes classify, regress or outliers, not {self.task!r}.")
        if self.task == "outliers" and self.target is not None:
            raise SettingsError("--task outliers takes no --target. To leave that column out, use --ignore.")

    def named(self) -> list[str]:
        """Every column that the user has named."""
        single = (self.target, self.weight, self.group)
        several = (*self.ignore, *self.categorical, *self.feature, *self.text)
        return [name for name in (*single, *several) if name is not None]
