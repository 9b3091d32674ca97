"""Checking that kernel values which the user gives are finite, and symmetric but for rounding."""

import numpy as np

from fastsvm.arrays import Array, read_only
from fastsvm.errors import DataError
from fastsvm.kernels.costs import SYMMETRY_CHECK_COST
from fastsvm.kernels.tile.vectors import prefetch
from fastsvm.runtime.compiling import inner
from fastsvm.runtime.parallel_loops import shared
from fastsvm.runtime.threads import Threads

# How far K[i, j] may be from K[j, i], as a share of their scale. An RBF kernel that is computed in float32 from norms
# and products can be off by 1e-4 and more, and one that was stored in half precision by 1e-3.
MAX_ASYMMETRY = 2e-3
SAMPLE_ROWS = 100  # about this many stand for the matrix
SQUARE = 64  # the matrix is compared with its transpose in squares of this side, which fit the cache


def sample_rows(count: int) -> Array:
    """Evenly spaced rows of a matrix."""
    return np.arange(0, count, max(1, count // SAMPLE_ROWS))


def check_symmetry(matrix: Array, threads: Threads, numbers: Array | None = None) -> float:
    """The largest |K[i, j] - K[j, i]| in a square matrix. One that is more than rounding explains is refused.

    The scale of an entry is sqrt(|K[i, i] K[j, j]|), so that a few huge rows excuse nothing among the others. It is
    never less than the entry itself or a typical entry, since an indefinite kernel's diagonal may be zero.
    `numbers` are those of the rows in a message, where the matrix is a sample.
    """
    count = len(matrix)
    roots = np.sqrt(np.maximum(np.abs(matrix.diagonal(), dtype=np.float64), _typical_entry(matrix)))
    gaps = np.zeros(count)
    faults = np.full(count, -1)
    row_cost = SYMMETRY_CHECK_COST * count
    threads.run(_compare_with_columns, count, row_cost, read_only(matrix), roots, gaps, faults, unit=SQUARE)
    rows = np.flatnonzero(faults >= 0)
    if not rows.size:
        return float(gaps.max())
    columns = faults[rows]
    with np.errstate(all="ignore"):
        sizes = np.abs(np.subtract(matrix[rows, columns], matrix[columns, rows], dtype=np.float64))
    if not np.isfinite(sizes).all():
        raise DataError("The kernel matrix holds NaN or infinity, or values so large that they overflow.")
    row = rows[sizes.argmax()]
    column = faults[row]
    i, j = (row, column) if numbers is None else numbers[[row, column]]
    raise DataError(
        f"The kernel matrix is not symmetric: K[{i}, {j}] is {matrix[row, column]:.6g} but K[{j}, {i}] is "
        f"{matrix[column, row]:.6g}. They differ by {sizes.max():.2g}, which is more than rounding explains. "
        "If that is intended, use (K + K.T) / 2."
    )


def _typical_entry(matrix: Array) -> float:
    """The median size of a sample's entries that are not zero."""
    step = max(1, len(matrix) // 16)
    sizes = np.abs(matrix[::step, ::step], dtype=np.float64)
    sizes = np.sort(sizes[sizes > 0])
    return float(sizes[sizes.size // 2]) if sizes.size else 1.0


@shared
def _compare_with_columns(
    start: int, stop: int, _: int, matrix: Array, roots: Array, gaps: Array, faults: Array
) -> None:
    """Compare each row i with column i, up to the diagonal.

    gaps[i] becomes the largest difference. faults[i] becomes the column of the largest that is not allowed, if any.
    """
    count = roots.size
    for top in range(start, stop, SQUARE):
        bottom = min(top + SQUARE, stop)
        for left in range(0, bottom, SQUARE):
            for row in range(top, bottom):
                # Each row asks for one row of the next square and one of its mirror image.
                for ahead in range(0, SQUARE, 8):
                    prefetch(matrix, row * count + min(left + SQUARE + ahead, row))
                    prefetch(matrix, min(left + SQUARE + row - top, row) * count + min(top + ahead, count - 1))
                widest = gaps[row]
                allowed = MAX_ASYMMETRY * roots[row]
                for column in range(np.uint64(left), np.uint64(min(left + SQUARE, row + 1))):
                    gap = _gap(matrix, row, column)
                    if gap <= widest and gap < allowed * roots[column]:
                        continue
                    widest = max(widest, gap)
                    _note_if_faulty(matrix, row, column, roots, faults)
                gaps[row] = widest


@inner
def _note_if_faulty(matrix: Array, row: int, column: int, roots: Array, faults: Array) -> None:
    gap = _gap(matrix, row, column)
    scale = max(roots[row] * roots[column], abs(matrix[row, column]))
    is_finite = gap < np.inf
    is_worst = gap > MAX_ASYMMETRY * scale and (faults[row] < 0 or gap > _gap(matrix, row, faults[row]))
    if is_worst or not is_finite:
        faults[row] = column


@inner
def _gap(matrix: Array, row: int, column: int) -> float:
    return abs(np.float64(matrix[row, column]) - matrix[column, row])
