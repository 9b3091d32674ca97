"""Splitting lines into cells, within the limits, and telling a cell of several lines from a stray quote."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from fastsvm.errors import DataError
from fastsvm.limits import MAX_CELL_LENGTH, MAX_FILE_COLUMNS, MAX_LINE_LENGTH
from fastsvm.tables.columns.notation import is_missing_number, is_number
from fastsvm.tables.table import check_column_count

_STRAY_QUOTE = "Close or remove the quote, or pass --no-quotes to read every line as a row."


@dataclass(frozen=True)
class Dialect:
    delimiter: str  # " " stands for any run of spaces and tabs
    quotes: bool | None = None  # None: quotes enclose cells, unless that would hide rows

    def records(self, lines: Iterable[str], source: str, first_line: int) -> Iterator[tuple[list[str], list[str]]]:
        """The cells of each row, and the lines that it takes up. After an open quote, the last of these is ""."""
        taken: list[str] = []
        line = first_line

        def checked_lines() -> Iterator[str]:
            size = 0
            for text in lines:
                size = size + len(text) if taken else 0
                if size > MAX_CELL_LENGTH:
                    raise DataError(
                        f"{source}, line {line}: a quote opens and does not close within the limit of "
                        f"{MAX_CELL_LENGTH:,} characters. {_STRAY_QUOTE}"
                    )
                if len(text) > MAX_FILE_COLUMNS:
                    check_column_count(self._count_cells(text), f"{source}, line {line + len(taken)}")
                taken.append(text)
                yield text
            taken.append("")

        for cells in self._reader(checked_lines()):
            yield cells, taken.copy()
            line += len(taken)
            taken.clear()

    def refuse_hidden_rows(
        self, lines: list[str], numeric: Sequence[bool], source: str, line: int, may_be_header: bool = False
    ) -> None:
        """Check one row that takes up several `lines`. `numeric` says which of the table's columns hold numbers."""
        if lines[-1] == "":
            raise DataError(f"{source}, line {line}: a quote opens and never closes. {_STRAY_QUOTE}")
        if self.quotes:
            return
        # The lines as they would be without the quote that opens and the one that closes.
        first = "".join(lines[0].rsplit('"', 1))
        others = [text for text in [*lines[1:-1], lines[-1].replace('"', "", 1)] if text.strip()]
        fitting = sum(self._could_be_row(text, numeric) for text in others)
        if self._could_be_row(first, [False] * len(numeric) if may_be_header else numeric):
            fitting += 1
        if 2 * fitting > len(others) + 1 or not self._is_well_formed(lines):
            raise DataError(
                f"{source}, line {line}: a quote opens and takes all up to line {line + len(lines) - 1} into one cell, "
                f"though these lines may be rows. {_STRAY_QUOTE} If they are one cell, pass --quotes."
            )

    def _reader(self, lines: Iterable[str], strict: bool = False) -> Iterator[list[str]]:
        csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_LINE_LENGTH))  # our own limits come first
        if self.delimiter == " ":
            lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
        quoting: Any = csv.QUOTE_NONE if self.quotes is False else csv.QUOTE_MINIMAL
        return csv.reader(lines, delimiter=self.delimiter, skipinitialspace=True, quoting=quoting, strict=strict)

    def _count_cells(self, line: str) -> int:
        """Without making them, which is what would take the memory."""
        if self.quotes is not False:
            line = re.sub('"[^"]*"', "q", line, count=MAX_FILE_COLUMNS)
        if self.delimiter == " ":
            return len(line.split(maxsplit=2 * MAX_FILE_COLUMNS))
        return line.count(self.delimiter) + 1

    def _is_well_formed(self, lines: list[str]) -> bool:
        try:
            next(self._reader(lines, strict=True))
        except csv.Error:
            return False
        return True

    def _could_be_row(self, line: str, numeric: Sequence[bool]) -> bool:
        cells = [cell.strip() for cell in next(self._reader([line]), [])]
        if len(cells) < len(numeric) or any(cells[len(numeric) :]):
            return False
        numbers = (cell for cell, is_numeric in zip(cells, numeric, strict=False) if is_numeric)
        return all(is_number(cell) or is_missing_number(cell) for cell in numbers)
