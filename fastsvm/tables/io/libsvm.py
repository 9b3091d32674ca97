"""LIBSVM text as runs of sparse rows. Importing this loads Numba."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from fastsvm.arrays import Array, Matrix, csr
from fastsvm.errors import DataError
from fastsvm.limits import MAX_DENSE_COLUMNS, MAX_FEATURE_INDEX
from fastsvm.preprocess.scaling import WIDE
from fastsvm.tables import arrow
from fastsvm.tables.columns.cells import Cells, Origin
from fastsvm.tables.columns.notation import Notation
from fastsvm.tables.io.libsvm_scan import Buffers, scan
from fastsvm.tables.io.source import BLOCK, Text
from fastsvm.wording import counted, quoted

_FLOAT = r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)(e[-+]?[0-9]+)?"


@dataclass(frozen=True)
class SparseRows:
    """Row i has the entries ends[i]:ends[i + 1], whose indices rise and are as the file has them."""

    labels: Cells
    ends: Array
    indices: Array
    values: Array

    def __len__(self) -> int:
        return len(self.ends) - 1

    def place(self, entry: int) -> str:
        return self.labels.origin.place(int(np.searchsorted(self.ends, entry, side="right")) - 1)

    def entry_rows(self) -> Array:
        return np.repeat(np.arange(len(self)), np.diff(self.ends))

    def part(self, start: int, stop: int) -> "SparseRows":
        ends = self.ends[start : stop + 1]
        entries = slice(ends[0], ends[-1])
        labels = self.labels.take(np.arange(start, start + len(ends) - 1))
        return SparseRows(labels, ends - ends[0], self.indices[entries], self.values[entries])

    def is_sparse(self, width: int) -> bool:
        """Whether a matrix of these rows is better held sparse."""
        cells = len(self) * width
        is_small = width <= WIDE and cells <= 1 << 17
        is_filled = width <= MAX_DENSE_COLUMNS and 3 * len(self.values) >= cells
        return not (is_small or is_filled)

    def matrix(self, base: int, width: int, sparse: bool) -> Matrix:
        if sparse:
            ends = self.ends.astype(np.int32) if self.ends[-1] < 2**31 else self.ends
            return csr((self.values, self.indices - base, ends), (len(self), width))
        matrix = np.zeros((len(self), width))
        matrix.ravel()[np.repeat(np.arange(len(self)) * width - base, np.diff(self.ends)) + self.indices] = self.values
        return matrix


def read_runs(text: Text) -> Iterator[SparseRows]:
    """At least one run, which may have no rows."""
    buffers = Buffers.sized(0)
    line = text.lines_read + 1
    block = text.read(BLOCK)
    while True:
        data = block.encode()
        if len(data) > len(buffers.label_bytes):
            buffers = Buffers.sized(len(data) + len(data) // 8)
        yield _in_order(_scanned(data, buffers, text.name, line))
        line = text.lines_read + 1
        block = text.read(BLOCK)
        if not block:
            return


def read_all(text: Text) -> SparseRows:
    runs = list(read_runs(text))
    origin = replace(runs[0].labels.origin, numbers=np.concatenate([run.labels.origin.numbers for run in runs]))
    return SparseRows(
        replace(runs[0].labels, array=pa.concat_arrays([run.labels.array for run in runs]), origin=origin),
        np.cumsum(np.concatenate([[0], *(np.diff(run.ends) for run in runs)])),
        np.concatenate([run.indices for run in runs]),
        np.concatenate([run.values for run in runs]),
    )


def skipped_notes(text: Text, rows: int) -> list[str]:
    """Once all of `text` has been read."""
    skipped = text.lines_read - rows
    return [f"Left out {counted(skipped, 'line')} without data."] if skipped else []


def _scanned(data: bytes, out: Buffers, source: str, line: int) -> SparseRows:
    count, hard, fault = scan(np.frombuffer(data, np.uint8), MAX_FEATURE_INDEX, out)
    if fault >= 0:
        line += data.count(b"\n", 0, fault)
        word = re.split(rb"[ \t\n]", data[fault:], maxsplit=1)[0].decode()
        raise DataError(f"{source}, line {line}: {_explain(word)}")
    label_ends = out.label_ends[: count + 1].copy()
    entries = out.row_ends[count]
    labels = arrow.packed_texts(out.label_bytes[: label_ends[-1]].copy(), label_ends)
    rows = SparseRows(
        Cells("label", labels, Origin(source, "line", line + out.row_lines[:count]), Notation()),
        out.row_ends[: count + 1].copy(),
        out.indices[:entries].copy(),
        out.values[:entries].copy(),
    )
    if hard:
        _convert_hard(rows, out.hard_entries[:hard], arrow.packed_texts(out.hard_bytes, out.hard_ends[: hard + 1]))
    return rows


def _convert_hard(rows: SparseRows, entries: Array, words: pa.Array) -> None:
    try:
        values = arrow.to_numpy(words.cast(pa.float64()))
    except pa.ArrowInvalid:  # it does not say which
        values = np.where(arrow.matches(words, _FLOAT), 0, np.nan)
    if not np.isfinite(values).all():
        at = int(np.isfinite(values).argmin())
        word = words[at].as_py()
        reason = "takes a decimal point, and no comma" if "," in word else "has no way to mark a missing value"
        raise DataError(
            f"{rows.place(entries[at])}, feature {rows.indices[entries[at]]}: {quoted(word)} is not a finite number. "
            f"Correct it; LIBSVM text {reason}."
        )
    rows.values[entries] = values


def _in_order(rows: SparseRows) -> SparseRows:
    if len(_disorder(rows)) == 0:
        return rows
    order = np.lexsort((rows.indices, rows.entry_rows()))
    rows = replace(rows, indices=rows.indices[order], values=rows.values[order])
    if len(twice := _disorder(rows)):
        raise DataError(f"{rows.place(twice[0])}: feature {rows.indices[twice[0]]} appears twice. Keep one value.")
    return rows


def _disorder(rows: SparseRows) -> Array:
    """The entries whose index is not above that of the entry before them in their row."""
    falls = np.zeros(len(rows.indices) + 1, bool)
    falls[1:-1] = rows.indices[1:] <= rows.indices[:-1]
    falls[rows.ends] = False
    return np.flatnonzero(falls)


def _explain(word: str) -> str:
    if re.fullmatch(r"[0-9]+:[^#].*", word):
        return f"the index in {quoted(word)} is above the limit of {MAX_FEATURE_INDEX:,}. Renumber the features."
    if re.fullmatch(r"[0-9]+(,[0-9]+)+", word):
        return f"{quoted(word)} is a list of labels. Give each row one, or use --format csv if the file is a table."
    return f"{quoted(word)} is not index:value, as in 3:0.5. Correct it, or use --format csv if the file is a table."
