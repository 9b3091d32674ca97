"""A sheet of a workbook. fastexcel reads its cells, and the rules for CSV then find the table among them."""

import io
import re
import zipfile
from dataclasses import replace
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from fastsvm.arrays import Array
from fastsvm.errors import DataError
from fastsvm.limits import MAX_SHEET_CELLS, MAX_WORKBOOK_BYTES
from fastsvm.preprocess.encoding import Encoding
from fastsvm.tables import arrow
from fastsvm.tables.columns.notation import Notation
from fastsvm.tables.io.delimited import read_csv
from fastsvm.tables.io.source import Source, Text
from fastsvm.tables.options import ReadOptions, Roles
from fastsvm.tables.table import Table, numbered
from fastsvm.wording import listed, quoted


class _SheetColumn(NamedTuple):
    cells: pa.Array  # as text, in which the cells of numbers have a point
    is_number: Array


def read_excel(source: Source, options: ReadOptions, roles: Roles, trained: Encoding | None) -> Table:
    sheet, notes = _read_sheet(source, options.sheet)
    decimal = options.decimal or _decimal_mark(sheet)
    columns = [_with_commas(column) if decimal == "," else column.cells for column in sheet]
    stream = io.BytesIO()
    cells = pa.Table.from_arrays(columns, numbered(len(columns)))
    pyarrow.csv.write_csv(cells, stream, pyarrow.csv.WriteOptions(include_header=False))
    stream.seek(0)
    text = Text(stream, source.name, "utf-8")
    text.skip(options.skip_rows or 0)
    table = read_csv(text, replace(options, delimiter=",", quotes=True, decimal=decimal or "."), roles, trained)
    table.notes[:0] = notes
    return replace(table, notation=replace(table.notation, decimal=decimal))


def _decimal_mark(sheet: list[_SheetColumn]) -> str | None:
    """Cells of numbers have none. So it is the one that numbers typed as text prove, or None where they leave doubt."""
    points = 0
    commas = 0
    has_commas = False
    for cells, is_number in sheet:
        texts = cells.filter(arrow.from_numpy(~is_number)).drop_null()
        fits_comma = arrow.matches(texts, Notation(",").pattern)
        points += arrow.matches(texts, Notation(".").pattern).sum()
        commas += fits_comma.sum()
        has_commas |= bool((fits_comma & arrow.matches(texts, ".*,.*")).any())
    if commas > points:
        return ","
    return None if has_commas and commas == points else "."


def _with_commas(column: _SheetColumn) -> pa.Array:
    return pc.if_else(arrow.from_numpy(column.is_number), pc.replace_substring(column.cells, ".", ","), column.cells)


def _read_sheet(source: Source, name: str | None) -> tuple[list[_SheetColumn], list[str]]:
    """The columns, and a note if there are other sheets."""
    try:
        import fastexcel
    except ImportError:
        raise DataError(f"{source.name} is a workbook. To read it, run: pip install 'fastsvm[excel]'") from None
    try:
        _check_size(source)
        workbook = fastexcel.read_excel(source.content)
        sheets = workbook.sheet_names
        if name is not None and name not in sheets:
            raise DataError(f"{source.name} has no sheet {quoted(name)}. Its sheets are {listed(sheets)}.")
        sheet = _choose_sheet(workbook, sheets if name is None else [name])
        if not sheet.height:
            raise DataError(f"{source.name} holds no rows. Check the step that made it, and any --sheet.")
        numbers = workbook.load_sheet(sheet.name, header_row=None, skip_rows=0, dtypes="float")
        # Text such as "1.234" is converted to a float too, but never to a boolean.
        flags = workbook.load_sheet(sheet.name, header_row=None, skip_rows=0, dtypes="boolean")
        columns = list(map(_column, sheet.to_arrow().columns, numbers.to_arrow().columns, flags.to_arrow().columns))
    except (fastexcel.FastExcelError, zipfile.BadZipFile) as error:
        raise DataError(
            f"{source.name} is no workbook that can be read. If it is a zip archive, unpack it; if it is a model, "
            "name the data in its place."
        ) from error
    if name is None and len(sheets) > 1:
        return columns, [f"Read the sheet {quoted(sheet.name)} of {listed(sheets, 8)}. --sheet names another."]
    return columns, []


def _choose_sheet(workbook: Any, names: list[str]) -> Any:
    """The first that is visible and more than a cover page, or else the one with the most rows."""
    passed = []
    for name in names:
        sheet = workbook.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
        if sheet.height > 1 and sheet.width > 1 and sheet.visible == "visible":
            return sheet
        passed.append(sheet)
    return max(passed, key=lambda sheet: sheet.height)


def _column(words: Any, numbers: Any, flags: Any) -> _SheetColumn:
    """fastexcel rounds a number that it turns into text to nine decimals, so the digits come from `numbers`."""
    words = arrow.plain(words)
    is_number = arrow.to_numpy(flags.is_valid())
    may_be_rounded = is_number & arrow.matches(words, r"-?\d+\.\d+|-?0")
    return _SheetColumn(pc.if_else(arrow.from_numpy(may_be_rounded), arrow.as_text(numbers), words), is_number)


def _check_size(source: Source) -> None:
    """From the archive's directory and the extent that each sheet declares, before anything is unpacked."""
    if not source.content.startswith(b"PK"):
        return  # the old .xls format is not compressed
    with zipfile.ZipFile(io.BytesIO(source.content)) as archive:
        size = sum(member.file_size for member in archive.infolist())
        if size > MAX_WORKBOOK_BYTES:
            raise DataError(
                f"{source.name} unpacks to {size:,} bytes, and the limit is {MAX_WORKBOOK_BYTES:,}. Save it as CSV."
            )
        for member in archive.namelist():
            if not member.startswith("xl/worksheets/"):
                continue
            with archive.open(member) as sheet:
                corner = re.search(rb'<dimension ref="\w+:([A-Z]{1,3})(\d{1,9})"', sheet.read(4096))
            if corner and _column_number(corner[1]) * int(corner[2]) > MAX_SHEET_CELLS:
                raise DataError(
                    f"{source.name} has a sheet that reaches to {(corner[1] + corner[2]).decode()}, and the limit is "
                    f"{MAX_SHEET_CELLS:,} cells. Delete any stray cells, or save the table as CSV."
                )


def _column_number(letters: bytes) -> int:
    number = 0
    for letter in letters:
        number = 26 * number + letter - ord("A") + 1
    return number
