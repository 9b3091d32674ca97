"""Predictions to CSV or Parquet, a batch at a time."""

import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, BinaryIO, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastsvm.arrays import Array
from fastsvm.errors import DataError
from fastsvm.files import PathLike, atomic_write
from fastsvm.preprocess.encoding import Encoding
from fastsvm.tables import arrow
from fastsvm.tables.columns.labels import written_labels
from fastsvm.tables.columns.notation import ANY_NUMBER
from fastsvm.wording import quoted

Columns: TypeAlias = Mapping[str, Any]  # NumPy or Arrow arrays of one length

_FORMULA = r"\s*(?:=.*|[-+@].*\S.*)|[\t\r].*"  # a sign on its own is a common label, and no formula


def label_column(encoding: Encoding, classes: Array, codes: Array) -> pa.Array:
    """classes[codes] as the training file had them: with their spelling, or with their type."""
    return written_labels(classes, encoding.spellings, encoding.label_type).take(arrow.from_numpy(np.asarray(codes)))


class Writer:
    started = False

    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream

    def write(self, columns: Columns) -> None:
        """Every call has the same columns."""
        arrays = [arrow.from_numpy(array) if isinstance(array, np.ndarray) else array for array in columns.values()]
        self._write(list(columns), arrays)
        self.started = True

    def _write(self, names: list[str], arrays: list[pa.Array]) -> None:
        raise NotImplementedError

    def close(self) -> None:
        self._stream.flush()


@contextmanager
def write_predictions(path: PathLike | None) -> Iterator[Writer]:
    """CSV on standard output for None or "-". A file appears only once it is whole."""
    name = "-" if path is None else os.fspath(path)
    with ExitStack() as stack:
        stream = sys.stdout.buffer if name == "-" else stack.enter_context(atomic_write(name))
        writer = _ParquetWriter(stream) if name.lower().endswith(".parquet") else _CsvWriter(stream)
        try:
            yield writer
            if not writer.started:
                writer.write({"prediction": arrow.texts([])})
        except BaseException:
            with suppress(OSError, pa.ArrowException):  # the first failure is the one to report
                writer.close()
            raise
        writer.close()


class _CsvWriter(Writer):
    """Arrow's own writer puts quotes around all text or none, and escapes no formula."""

    def _write(self, names: list[str], arrays: list[pa.Array]) -> None:
        if not self.started:
            self._write_rows([arrow.texts([name]) for name in names])
        if len(arrays[0]):
            self._write_rows(arrays)

    def _write_rows(self, arrays: list[pa.Array]) -> None:
        rows = pc.binary_join_element_wise(*map(_csv_cells, arrays), arrow.text(","))
        lines = pc.binary_join_element_wise(rows, arrow.text(""), arrow.text("\n"))
        size = pc.sum(pc.binary_length(lines)).as_py()
        self._stream.write(lines.buffers()[2][:size])


def _csv_cells(array: pa.Array) -> pa.Array:
    array = arrow.plain(array)
    cells = arrow.as_text(array).fill_null(arrow.text(""))
    if pa.types.is_floating(array.type) or pa.types.is_integer(array.type):
        return cells
    formulas = arrow.matches(cells, _FORMULA)
    if formulas.any():
        cells = _wrapped(cells, formulas & ~arrow.matches(cells, rf" *(?:{ANY_NUMBER}) *"), "'", "")
    # Spreadsheets in many countries split at a semicolon, which would start a cell in the middle of this one.
    awkward = arrow.matches(cells, '.*[",;\t\r\n].*')
    return _wrapped(pc.replace_substring(cells, '"', '""'), awkward, '"', '"') if awkward.any() else cells


def _wrapped(cells: pa.Array, where: Array, before: str, after: str) -> pa.Array:
    wrapped = pc.binary_join_element_wise(arrow.text(before), cells, arrow.text(after), arrow.text(""))
    return pc.if_else(arrow.from_numpy(where), wrapped, cells)


def _parquet_column(array: pa.Array) -> pa.Array:
    if isinstance(array.type, pa.UuidType | pa.JsonType):  # Parquet has these types itself
        return array
    array = arrow.plain(array)
    return array.cast(pa.string()) if array.type == pa.large_string() else array


class _ParquetWriter(Writer):
    _file: Any = None

    def _write(self, names: list[str], arrays: list[pa.Array]) -> None:
        import pyarrow.parquet as pq  # slow to import

        table = pa.Table.from_arrays(list(map(_parquet_column, arrays)), names=names)
        self._file = self._file or pq.ParquetWriter(self._stream, table.schema)
        try:
            table = table.cast(self._file.schema)
        except pa.ArrowException as error:
            raise DataError(f"A --keep column changes its type between files: {quoted(error)}. Write CSV.") from error
        self._file.write_table(table)

    def close(self) -> None:
        if self._file is not None:
            self._file.close()
