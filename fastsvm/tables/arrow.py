"""Crossings between Arrow and NumPy or Python.

pyarrow's own (`pa.array`, `pa.scalar`, `to_numpy`, a Python value given to a compute function) import pandas, which
takes longer than a small fit. These work on the buffers.
"""

import json
from collections.abc import Iterable
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastsvm.arrays import Array


def from_numpy(values: Array) -> pa.Array:
    if values.dtype.kind in "UO":
        return texts(map(str, values.tolist()))
    data = np.packbits(values, bitorder="little") if values.dtype == bool else np.ascontiguousarray(values)
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, pa.py_buffer(data)])


def to_numpy(array: pa.Array, null: float = 0) -> Array:
    """Numbers or booleans, with `null` for the nulls. Without nulls, numbers are a read-only view."""
    if pa.types.is_boolean(array.type):
        return to_numpy(array.cast(pa.uint8()), null).view(bool)
    dtype = _numpy_type(array.type)
    if len(array) == 0:
        return np.empty(0, dtype)
    values = np.frombuffer(array.buffers()[1], dtype, len(array), array.offset * dtype.itemsize)
    return np.where(to_numpy(array.is_null()), null, values) if array.null_count else values


@cache
def _numpy_type(kind: pa.DataType) -> np.dtype:
    if pa.types.is_floating(kind):
        return np.dtype(f"f{kind.byte_width}")
    sign = "i" if pa.types.is_signed_integer(kind) else "u"
    return np.dtype(f"{sign}{kind.byte_width}")


def packed_texts(data: bytes | Array, offsets: Array) -> pa.Array:
    """The strings data[offsets[i]:offsets[i + 1]], which must be UTF-8."""
    buffers = [None, pa.py_buffer(offsets.astype(np.int64, copy=False)), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.large_string(), len(offsets) - 1, buffers)


def texts(strings: Iterable[str]) -> pa.Array:
    encoded = [string.encode(errors="replace") for string in strings]
    return packed_texts(b"".join(encoded), np.cumsum([0, *map(len, encoded)]))


def characters(string: str) -> pa.Array:
    """One string for each code point."""
    data = np.frombuffer(string.encode(), np.uint8)
    is_first_byte = data & 0xC0 != 0x80
    return packed_texts(data, np.append(np.flatnonzero(is_first_byte), data.size))


def text(string: str) -> pa.Scalar:
    return texts([string])[0]


def matches(strings: pa.Array, pattern: str) -> Array:
    """Which strings match `pattern` as a whole, in any letter case."""
    return to_numpy(pc.match_substring_regex(strings, f"(?is)^(?:{pattern})$"))


def may_contain(strings: pa.Array, *parts: str) -> bool:
    """A quick look at the bytes behind the strings. False is certain."""
    data = bytes(strings.buffers()[2] or b"")
    # A search for one byte is far quicker than one for several, and mostly settles it.
    return any(part.encode()[:1] in data and part.encode() in data for part in parts)


def translated(strings: pa.Array, table: bytes) -> pa.Array:
    """`bytes.translate` on each string. The table may change only ASCII, and only into ASCII."""
    validity, offsets, data = strings.buffers()
    buffers = [validity, offsets, pa.py_buffer(bytes(data or b"").translate(table))]
    return pa.Array.from_buffers(strings.type, len(strings), buffers, offset=strings.offset)


def release_freed_memory() -> None:
    """Arrow keeps what it has freed for its own later use, so NumPy could not have it."""
    pa.default_memory_pool().release_unused()


def takeable(array: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """Arrow cannot pick rows from string views."""
    return plain(array) if array.type == pa.string_view() else array


def only(array: pa.Array, where: Array) -> pa.Array:
    """`array` with nulls wherever `where` is false."""
    return array if where.all() else pc.if_else(from_numpy(where), array, pa.nulls(1, array.type)[0])


def plain(array: pa.Array | pa.ChunkedArray) -> pa.Array:
    """One piece, with no dictionary or extension around its values, and one type for every kind of text."""
    if isinstance(array, pa.ChunkedArray):
        if array.num_chunks == 1:
            return plain(array.chunk(0))
        return pa.concat_arrays([plain(chunk) for chunk in array.chunks or [pa.nulls(0, array.type)]])
    if isinstance(array, pa.NumericArray):  # the usual case, which a wide table meets thousands of times
        return array
    if pa.types.is_dictionary(array.type):
        return plain(array.dictionary).take(array.indices)
    if isinstance(array.type, pa.UuidType):
        return _written_out(array)
    if isinstance(array, pa.ExtensionArray):
        return plain(array.storage)
    if isinstance(array, pa.StringArray | pa.StringViewArray | pa.NullArray):
        return array.cast(pa.large_string())
    return array


def as_text(array: pa.Array) -> pa.Array:
    """The values of a plain array of any type as strings. Nulls stay."""
    try:
        return array.cast(pa.large_string())
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):  # lists, records and raw bytes have no text form in Arrow
        return _written_out(array)


def _written_out(array: pa.Array) -> pa.Array:
    return only(texts(map(_as_string, array.to_pylist())), to_numpy(array.is_valid()))


def _as_string(value: object) -> str:
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=_as_string)
    return value.hex() if isinstance(value, bytes) else str(value)
