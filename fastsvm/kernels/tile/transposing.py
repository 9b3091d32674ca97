"""Transposing part of a matrix, a small square at a time and within registers."""

from typing import Any

from numba import types
from numba.extending import intrinsic

from fastsvm.kernels.tile.vectors import joined, pick, pointers_to

SIDE = 4  # of a square. A row of it fits every processor's register in float32


@intrinsic
def copy_transposed(_: Any, source: Any, at: Any, stride: Any, out: Any, out_at: Any, out_stride: Any) -> Any:
    """Copy the square that starts at source[at], whose rows lie `stride` apart, with its rows as columns."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        rows = pointers_to(context, builder, source, values[:3], SIDE, SIDE)
        square = joined(builder, [builder.load(pointer, align=4) for pointer in rows])
        for column, pointer in enumerate(pointers_to(context, builder, out, values[3:], SIDE, SIDE)):
            builder.store(pick(builder, square, range(column, SIDE * SIDE, SIDE)), pointer, align=4)

    return types.void(source, types.intp, types.intp, out, types.intp, types.intp), lower
