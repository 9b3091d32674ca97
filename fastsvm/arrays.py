"""The two forms of a feature matrix. SciPy is slow to import, so dense data never loads it."""

from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]

if TYPE_CHECKING:
    from scipy.sparse import csr_array

    Matrix: TypeAlias = Array | csr_array
else:
    Matrix = Any


LINE_BYTES = 64  # of a cache line
LINE = LINE_BYTES // 4  # the most floats in a cache line
MIN_ALIGNED_SIZE = 2048  # aligning a shorter array takes longer than it saves


def aligned(count: int, dtype: type) -> Array:
    """An uninitialised array that starts on a cache line, unless it is short."""
    if count < MIN_ALIGNED_SIZE:
        return np.empty(count, dtype)
    raw: Array = np.empty(count + LINE, dtype)
    skip = -raw.ctypes.data % LINE_BYTES // raw.itemsize
    return raw[skip : skip + count]


def is_sparse(data: object) -> bool:
    """Whether `data` is a SciPy sparse matrix or array."""
    return hasattr(data, "tocsr")


def dense(matrix: Matrix) -> Array:
    """The matrix as a NumPy array. One that already is dense is not copied."""
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()


def read_only(array: Array) -> Array:
    """A read-only, C-ordered view. Numba would compile once for a user's writable arrays and again for others."""
    view = np.ascontiguousarray(array).view()
    view.setflags(write=False)
    return view


def csr(data: Any, shape: tuple[int, int] | None = None) -> "csr_array":
    """A float64 CSR array with sorted, unique entries. The caller's data is never changed."""
    from scipy.sparse import csr_array

    is_ready = type(data) is csr_array and data.dtype == np.float64
    matrix = data if is_ready else csr_array(data, shape=shape, dtype=np.float64)
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return matrix


def distinct(values: Array) -> Array:
    """The distinct values, sorted. On numbers, NumPy's `unique` takes several times as long."""
    if values.dtype.kind == "U":
        return np.unique(values)
    values = np.sort(values)
    is_new = np.ones(values.size, np.bool_)
    np.not_equal(values[1:], values[:-1], out=is_new[1:])
    return values[is_new]


def positions_in(vocabulary: Array, columns: Array) -> Array:
    """Where each column stands in the sorted vocabulary; one past its end for a column that it lacks."""
    places = np.searchsorted(vocabulary, columns)
    return np.where(np.append(vocabulary, -1)[places] == columns, places, vocabulary.size)


def compact(matrix: "csr_array", vocabulary: Array) -> "csr_array":
    """The vocabulary's columns, and a last one for all others. SciPy's own indexing takes memory for every column."""
    columns = positions_in(vocabulary, matrix.indices)
    return type(matrix)((matrix.data, columns, matrix.indptr), shape=(matrix.shape[0], vocabulary.size + 1))
