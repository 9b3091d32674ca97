"""A stack: a vector for each of a few rows, held as one long vector.

A product of matrices keeps its sums in a stack, so that each vector that it loads serves all of the stack's rows.
In arithmetic the stack goes first, and a plain vector counts once for each row. A plain vector is a stack of one row.
"""

from typing import Any

from numba import types
from numba.extending import intrinsic

from fastsvm.kernels.tile.vectors import HOST_REGISTERS, REGISTERS, Vector, joined, pick, pointers_to

STACK_HEIGHT = HOST_REGISTERS // 2 // REGISTERS  # the other half of the registers is for the operands


@intrinsic
def zero_stack(_: Any, array: Any) -> Any:
    """A stack of zeros in the array's element type."""
    kind = Vector(array.dtype, STACK_HEIGHT * REGISTERS)
    return kind(array), lambda *_: kind.constant(0.0)


def _loading(array: Any, like: Vector, count: int) -> Any:
    """Load `count` elements for each row, and spread them over that row's lanes."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lanes = [lane % count for lane in range(Vector(like.dtype).lanes)]
        pointers = pointers_to(context, builder, array, values[:3], like.registers // REGISTERS, count)
        return joined(builder, [pick(builder, builder.load(pointer, align=4), lanes) for pointer in pointers])

    return like(array, types.intp, types.intp, like), lower


@intrinsic
def load_stack(_: Any, array: Any, offset: Any, stride: Any, like: Any) -> Any:
    """A stack as high as `like`, whose vectors lie `stride` apart."""
    return _loading(array, like, Vector(like.dtype).lanes)


@intrinsic
def broadcast_stack(_: Any, array: Any, offset: Any, stride: Any, like: Any) -> Any:
    """A stack as high as `like`, with one element in all the lanes of each row. The elements lie `stride` apart."""
    return _loading(array, like, 1)


@intrinsic
def store_stack(_: Any, array: Any, offset: Any, stride: Any, stack: Any) -> Any:
    """Write a stack's vectors `stride` apart."""
    count = Vector(stack.dtype).lanes

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointers = pointers_to(context, builder, array, values[:3], stack.registers // REGISTERS, count)
        for row, pointer in enumerate(pointers):
            builder.store(pick(builder, values[3], range(row * count, (row + 1) * count)), pointer, align=4)

    return types.void(array, types.intp, types.intp, stack), lower
