"""The compiled scanner of LIBSVM text: `label index:value index:value ... # comment`, a row to a line.

The hottest loops index with unsigned integers, which spares Numba's test for negative ones.
"""

from typing import NamedTuple

import numpy as np

from fastsvm.arrays import Array
from fastsvm.runtime.compiling import inner, jit

NEWLINE, SPACE, TAB, HASH, COLON, COMMA, PLUS, MINUS, POINT, ZERO = b"\n \t#:,+-.0"
Q, I, D = b"qid"  # noqa: E741
POWERS = np.array([float(10**power) for power in range(16)])


class Buffers(NamedTuple):
    """A row's label is text, to keep its spelling. So is a value that takes more than one rounding: it is `hard`."""

    row_ends: Array  # from entry 1 on; so too the other ends
    row_lines: Array  # from 0
    label_ends: Array
    label_bytes: Array
    indices: Array
    values: Array
    hard_entries: Array
    hard_ends: Array
    hard_bytes: Array

    @classmethod
    def sized(cls, size: int) -> "Buffers":
        """Enough for any text of `size` bytes, as a row or an entry takes at least two. Untouched pages are free."""
        kinds = (np.int64, np.int64, np.int64, np.uint8, np.int32, np.float64, np.int64, np.int64, np.uint8)
        return cls(*(np.zeros(size if kind is np.uint8 else size // 2 + 2, kind) for kind in kinds))


@inner
def _ends_word(byte: int) -> bool:
    return byte <= HASH and (byte == SPACE or byte == NEWLINE or byte == TAB or byte == HASH)  # noqa: SIM109


@inner
def _word_end(text: Array, at: int) -> int:
    while not _ends_word(text[at]):
        at += 1
    return at


@inner
def _append(text: Array, start: int, stop: int, target: Array, ends: Array, count: int) -> None:
    end = ends[count]
    for step in range(stop - start):
        target[np.uint64(end + step)] = text[np.uint64(start + step)]
    ends[count + 1] = end + stop - start


@inner
def _digits(text: Array, at: int, number: int) -> tuple[int, int]:
    """Append the digits from `at` on to `number`, which means nothing once it has more than 18."""
    total = np.uint64(number)
    while ZERO <= text[np.uint64(at)] <= ZERO + 9:
        total = total * np.uint64(10) + np.uint64(text[np.uint64(at)] - ZERO)
        at += 1
    return at, np.int64(total)  # type: ignore[return-value]


@inner
def _plain_value(text: Array, at: int) -> tuple[int, float]:
    """Up to 15 digits and a power of ten are both exact as floats, so their quotient is what float() gives; or NaN."""
    negative = text[at] == MINUS
    start = at + 1 if negative or text[at] == PLUS else at
    at, number = _digits(text, start, 0)
    digits = at - start
    places = 0
    if text[at] == POINT:
        start = at + 1
        at, number = _digits(text, start, number)
        places = at - start
    if not (0 < digits + places <= 15 and _ends_word(text[at])):
        return _word_end(text, at), np.nan
    value = number / POWERS[places]
    return at, -value if negative else value


@inner
def _label_end(text: Array, start: int) -> int:
    """Where the label stops: at `start` if the line has none, and at -1 if it has several."""
    stop = _word_end(text, start)
    for at in range(start, stop):
        if text[at] == COLON:
            return start
        if text[at] == COMMA:
            return -1
    return stop


@jit
def scan(text: Array, max_index: int, out: Buffers) -> tuple[int, int, int]:
    """Fill `out`, and return the count of rows, the count of hard values, and the place of a fault or -1.

    `text` must end with a line end: that is what stops every inner loop.
    """
    rows = entries = hard = line = at = 0
    in_row = False
    while at < len(text):
        byte = text[at]
        if byte == NEWLINE:
            if in_row:
                out.row_lines[rows] = line
                rows += 1
                out.row_ends[rows] = entries
            at += 1
            line += 1
            in_row = False
        elif byte == SPACE or byte == TAB:  # noqa: SIM109
            at += 1
        elif byte == HASH:
            while text[at] != NEWLINE:
                at += 1
        elif not in_row:
            stop = _label_end(text, at)
            if stop < 0:
                return rows, hard, at
            _append(text, at, stop, out.label_bytes, out.label_ends, rows)
            at = stop
            in_row = True
        elif byte == Q and text[at + 1] == I and text[at + 2] == D and text[at + 3] == COLON:
            at = _word_end(text, at)
        else:
            colon, index = _digits(text, at, 0)
            if not 0 < colon - at <= 18 or text[colon] != COLON or index > max_index or _ends_word(text[colon + 1]):
                return rows, hard, at
            at, value = _plain_value(text, colon + 1)
            if np.isnan(value):
                out.hard_entries[hard] = entries
                _append(text, colon + 1, at, out.hard_bytes, out.hard_ends, hard)
                hard += 1
            out.indices[entries] = index
            out.values[entries] = value
            entries += 1
    return rows, hard, -1
