"""Weka's ARFF, read by SciPy."""

import csv
import io
import re

import numpy as np
import pyarrow as pa
import scipy.io.arff

from fastsvm.arrays import Array
from fastsvm.errors import DataError
from fastsvm.tables import arrow
from fastsvm.tables.columns.cells import Origin
from fastsvm.tables.columns.notation import Notation
from fastsvm.tables.io.source import BLOCK, Text
from fastsvm.tables.options import ReadOptions
from fastsvm.tables.table import Chunk, Table, check_column_count
from fastsvm.wording import counted, quoted

_CELL = re.compile(r"""'([^']*)'|"([^"]*)"|([^,\s][^,\t]*)""")


def read_arff(text: Text, options: ReadOptions) -> Table:
    first_line = text.lines_read + 1
    lines = [line.strip() for line in "".join(iter(lambda: text.read(BLOCK), "")).split("\n")]
    line_numbers = _requote_rows(lines, text.name, first_line)
    try:
        records, description = scipy.io.arff.loadarff(io.StringIO("\n".join(lines) + "\n"))
    except (OSError, ValueError, IndexError, NotImplementedError, StopIteration, csv.Error) as error:
        raise DataError(
            f"{text.name} cannot be read as ARFF: {quoted(error, 160)}. Attributes must be numeric, dates, or nominal "
            "with ASCII values. Correct it, or save it as CSV."
        ) from error
    names = description.names()
    chunk = Chunk([_column(records[name]) for name in names], Origin(text.name, "line", line_numbers))
    nominal = frozenset(at for at, kind in enumerate(description.types()) if kind == "nominal")
    notation = Notation(".", options.missing)
    return Table(text.name, names, True, notation, iter([chunk]), delimiter=",", nominal=nominal, target_is_last=True)


def _requote_rows(lines: list[str], source: str, first_line: int) -> Array:
    """Put every cell of the rows among `lines` in quotes, and return the numbers of their lines.

    SciPy takes its idea of quoting from the first row alone, and drops the surplus cells of a long row.
    """
    width = sum(line.lower().startswith("@attribute") for line in lines)
    check_column_count(width, source)
    numbers = []
    for number, line in enumerate(lines, first_line):
        if not line or line.startswith(("%", "@")):
            continue
        if line.startswith("{"):
            raise DataError(f"{source}, line {number} is sparse ARFF. Save the data as dense ARFF or LIBSVM text.")
        cells = ["".join(groups).strip() for groups in _CELL.findall(line)]
        if len(cells) != width:
            raise DataError(
                f"{source}, line {number} has {counted(len(cells), 'cell')} where the table has {width}. Correct it."
            )
        lines[number - first_line] = ",".join('"' + cell.replace('"', '""') + '"' for cell in cells)
        numbers.append(number)
    return np.array(numbers, np.int64)


def _column(values: Array) -> pa.Array:
    if values.dtype.kind == "f":
        return arrow.from_numpy(values)
    if values.dtype.kind == "O":
        return pa.nulls(len(values))  # a relational attribute holds a table in each cell
    return arrow.from_numpy(values.astype(str))
