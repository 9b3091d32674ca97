"""A SIMD vector type for compiled code, in portable LLVM IR.

A vector spans several machine registers, which LLVM splits for the host. Its element type is that of the array that
it was loaded from. Arithmetic takes vectors or scalars. Offsets count elements from the start of a contiguous array.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils, codegen
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from fastsvm.arrays import LINE_BYTES


def _host_registers() -> tuple[int, int]:
    """Bytes in a register, and how many registers there are."""
    features = codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
    for feature, shape in (("+avx512f", (64, 32)), ("+avx", (32, 16)), ("+neon", (16, 32))):
        if feature in features.split(","):
            return shape
    return 16, 16


REGISTER_BYTES, HOST_REGISTERS = _host_registers()
REGISTERS = 4  # in a vector. Their instructions are independent, and fill the time that each waits for the last
VECTOR_BYTES = REGISTER_BYTES * REGISTERS
ROUNDOFF: dict[type, float] = {np.float32: 2.0**-24, np.float64: 2.0**-53}
INDEX = ir.IntType(32)


def padded(count: int, dtype: type) -> int:
    """`count` rounded up to whole vectors."""
    step = VECTOR_BYTES // (4 if dtype is np.float32 else 8)
    return -(-count // step) * step


@intrinsic
def to_next_line(_: Any, array: Any) -> Any:
    """How many elements to skip to the start of a cache line; fewer than LINE."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = builder.ptrtoint(context.make_array(array)(context, builder, values[0]).data, ir.IntType(64))
        distance = builder.and_(builder.neg(address), address.type(63))
        return builder.udiv(distance, address.type(array.dtype.bitwidth // 8))

    return types.int64(array), lower


class Vector(types.Type):
    """Numba's type for some registers of float32 or float64. A half vector has fewer than usual, and a stack more."""

    def __init__(self, dtype: Any, registers: int = REGISTERS) -> None:
        self.dtype = dtype
        self.registers = registers
        self.lanes = registers * REGISTER_BYTES * 8 // dtype.bitwidth
        self.ir = ir.VectorType(ir.FloatType() if dtype.bitwidth == 32 else ir.DoubleType(), self.lanes)
        super().__init__(f"Vector({dtype}, {registers})")

    def constant(self, value: float) -> Any:
        return ir.Constant(self.ir, [float(self.dtype(value))] * self.lanes)


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vector) -> None:
        super().__init__(manager, kind, kind.ir)


def call_llvm(builder: Any, name: str, *operands: Any) -> Any:
    """Emit a call of llvm.NAME on vectors."""
    kind = operands[0].type
    suffix = f"v{kind.count}f{32 if isinstance(kind.element, ir.FloatType) else 64}"
    signature = ir.FunctionType(kind, [kind] * len(operands))
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.{suffix}"), operands)


def emit_maximum(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def emit_minimum(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


def _emit_sum(builder: Any, a: Any, b: Any) -> Any:
    return builder.fadd(a, b)


def _lane_list(lanes: Any) -> Any:
    return ir.Constant(ir.VectorType(INDEX, len(lanes)), list(lanes))


def pick(builder: Any, vector: Any, lanes: Any) -> Any:
    """Emit a vector of these lanes."""
    return builder.shuffle_vector(vector, vector, _lane_list(lanes))


def joined(builder: Any, parts: list[Any]) -> Any:
    """Emit equally long vectors end to end. Their number is a power of two."""
    while len(parts) > 1:
        lanes = _lane_list(range(2 * parts[0].type.count))
        parts = [builder.shuffle_vector(*pair, lanes) for pair in zip(parts[::2], parts[1::2], strict=True)]
    return parts[0]


def _spread(context: Any, builder: Any, value: Any, source: Any, kind: Vector) -> Any:
    """Emit `value` as a vector: a scalar goes into every lane, and a shorter vector is repeated."""
    if source == kind:
        return value
    if isinstance(source, Vector):
        return pick(builder, value, [lane % source.lanes for lane in range(kind.lanes)])
    scalar = context.cast(builder, value, source, kind.dtype)
    return pick(builder, builder.insert_element(ir.Constant(kind.ir, None), scalar, INDEX(0)), [0] * kind.lanes)


def _lanewise(emit: Callable[..., Any]) -> Callable[..., Any]:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(values, signature.args, strict=True)
        return emit(builder, *(_spread(context, builder, *pair, signature.return_type) for pair in pairs))

    return lower


def _typed(emit: Callable[..., Any], *operands: Any) -> Any:
    kind = next(operand for operand in operands if isinstance(operand, Vector))
    return kind(*operands), _lanewise(emit)


def _define_operator(symbol: Any, instruction: str) -> None:
    type_callable(symbol)(lambda _: lambda a, b: a if isinstance(a, Vector) else None)
    for right in (Vector, types.Number):
        lower_builtin(symbol, Vector, right)(_lanewise(lambda builder, a, b: getattr(builder, instruction)(a, b)))


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")


@intrinsic
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c"""
    return _typed(lambda builder, *operands: call_llvm(builder, "fmuladd", *operands), a, b, c)


@intrinsic
def absolute(_: Any, a: Any) -> Any:
    return _typed(lambda builder, value: call_llvm(builder, "fabs", value), a)


@intrinsic
def maximum(_: Any, a: Any, b: Any) -> Any:
    return _typed(emit_maximum, a, b)


@intrinsic
def minimum(_: Any, a: Any, b: Any) -> Any:
    return _typed(emit_minimum, a, b)


@intrinsic
def where_above(_: Any, a: Any, b: Any, yes: Any, no: Any) -> Any:
    """yes if a > b else no"""
    return _typed(lambda builder, x, y, *arms: builder.select(builder.fcmp_ordered(">", x, y), *arms), a, b, yes, no)


def _horizontal(emit: Callable[..., Any], vector: Vector) -> Any:
    """Reduce a vector to a scalar, by combining its two halves until one lane is left."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        value = values[0]
        while (half := value.type.count // 2) > 0:
            value = emit(builder, pick(builder, value, range(half)), pick(builder, value, range(half, 2 * half)))
        return builder.extract_element(value, INDEX(0))

    return vector.dtype(vector), lower


@intrinsic
def first_half(_: Any, vector: Any) -> Any:
    """A half vector, for a loop that has too many running values to keep whole vectors of them in registers."""
    kind = Vector(vector.dtype, vector.registers // 2)
    return kind(vector), lambda context, builder, _, values: pick(builder, values[0], range(kind.lanes))


@intrinsic
def largest(_: Any, vector: Any) -> Any:
    return _horizontal(emit_maximum, vector)


@intrinsic
def smallest(_: Any, vector: Any) -> Any:
    return _horizontal(emit_minimum, vector)


@intrinsic
def total(_: Any, vector: Any) -> Any:
    return _horizontal(_emit_sum, vector)


@intrinsic
def lanes(_: Any, array: Any) -> Any:
    """How many of this array's elements make a vector."""
    return types.intp(array), lambda context, *_: context.get_constant(types.intp, Vector(array.dtype).lanes)


@intrinsic
def half_lanes(_: Any, array: Any) -> Any:
    """How many make a half vector."""
    return types.intp(array), lambda context, *_: context.get_constant(types.intp, Vector(array.dtype).lanes // 2)


@intrinsic
def roundoff(_: Any, array: Any) -> Any:
    """The unit roundoff of this array's element type."""
    value = ROUNDOFF[np.dtype(array.dtype.name).type]
    return types.float64(array), lambda context, *_: context.get_constant(types.float64, value)


@intrinsic
def lane_numbers(_: Any, array: Any) -> Any:
    """The vector 0, 1, 2, ... in this array's element type."""
    kind = Vector(array.dtype)
    return kind(array), lambda *_: ir.Constant(kind.ir, [float(lane) for lane in range(kind.lanes)])


def _splatting(array: Any, scalar: Any, registers: int) -> Any:
    kind = Vector(array.dtype, registers)
    return kind(array, scalar), lambda context, builder, _, values: _spread(context, builder, values[1], scalar, kind)


@intrinsic
def splat(_: Any, array: Any, scalar: Any) -> Any:
    """A vector of the array's element type with `scalar` in every lane."""
    return _splatting(array, scalar, REGISTERS)


@intrinsic
def splat_half(_: Any, array: Any, scalar: Any) -> Any:
    """The same as a half vector."""
    return _splatting(array, scalar, REGISTERS // 2)


def _pointer(context: Any, builder: Any, kind: Any, values: Any, count: int) -> Any:
    """A pointer to `count` elements of the array values[0] from offset values[1]; checked under NUMBA_BOUNDSCHECK."""
    array = context.make_array(kind)(context, builder, values[0])
    if context.enable_boundscheck:
        for offset in (values[1], builder.add(values[1], values[1].type(count - 1))):
            cgutils.do_boundscheck(context, builder, offset, array.nitems)
    element = context.get_data_type(kind.dtype)
    return builder.bitcast(builder.gep(array.data, [values[1]]), ir.VectorType(element, count).as_pointer())


def pointers_to(context: Any, builder: Any, kind: Any, values: Any, rows: int, count: int) -> list[Any]:
    """A pointer to `count` elements for each of some rows. `values` are the array, offset and stride."""
    array, offset, stride = values
    starts = [builder.add(offset, builder.mul(stride, stride.type(row))) for row in range(rows)]
    return [_pointer(context, builder, kind, (array, start), count) for start in starts]


def _loading(array: Any, registers: int) -> Any:
    kind = Vector(array.dtype, registers)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_pointer(context, builder, array, values, kind.lanes), align=4)

    return kind(array, types.intp), lower


@intrinsic
def load(_: Any, array: Any, offset: Any) -> Any:
    """The vector that starts at this offset."""
    return _loading(array, REGISTERS)


@intrinsic
def load_half(_: Any, array: Any, offset: Any) -> Any:
    """The half vector that starts at this offset."""
    return _loading(array, REGISTERS // 2)


@intrinsic
def broadcast(_: Any, array: Any, offset: Any) -> Any:
    """One element in every lane."""
    kind = Vector(array.dtype)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return pick(builder, builder.load(_pointer(context, builder, array, values, 1), align=4), [0] * kind.lanes)

    return kind(array, types.intp), lower


def _prefetching(array: Any, size: int, to_write: bool) -> Any:
    """Ask for the cache lines of `size` bytes. That never faults, so they need not lie within the array."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        data = context.make_array(array)(context, builder, values[0]).data
        first = builder.bitcast(builder.gep(data, [values[1]]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [first.type, INDEX, INDEX, INDEX])
        keep_close = INDEX(3)
        as_data = INDEX(1)
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for offset in range(0, size, LINE_BYTES):
            builder.call(function, [builder.gep(first, [INDEX(offset)]), INDEX(int(to_write)), keep_close, as_data])

    return types.void(array, types.intp), lower


@intrinsic
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Ask for an element's cache line without waiting for it."""
    return _prefetching(array, 1, to_write=False)


@intrinsic
def prefetch_to_load(_: Any, array: Any, offset: Any) -> Any:
    """Ask for a vector's cache lines without waiting for them."""
    return _prefetching(array, VECTOR_BYTES, to_write=False)


@intrinsic
def prefetch_to_store(_: Any, array: Any, offset: Any) -> Any:
    """The same, but they are also taken from any other core that has them."""
    return _prefetching(array, VECTOR_BYTES, to_write=True)


@intrinsic
def store(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    """Write a vector from this offset on."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _pointer(context, builder, array, values, vector.lanes), align=4)

    return types.void(array, types.intp, Vector(array.dtype, vector.registers)), lower


@intrinsic
def accumulate(_: Any, array: Any, offset: Any, a: Any, b: Any) -> Any:
    """Add the products a * b into one register's worth of partial sums in memory."""
    count = a.lanes // REGISTERS

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointer = _pointer(context, builder, array, values, count)
        sums = builder.load(pointer, align=4)
        for first in range(0, a.lanes, count):
            parts = [pick(builder, value, range(first, first + count)) for value in values[2:]]
            sums = call_llvm(builder, "fmuladd", *parts, sums)
        builder.store(sums, pointer, align=4)

    return types.void(array, types.intp, a, b), lower


@intrinsic
def drain(_: Any, array: Any, offset: Any) -> Any:
    """The total of the partial sums that `accumulate` left at `offset`, which are set to zero."""
    kind = Vector(array.dtype)
    add_lanes = _horizontal(_emit_sum, kind)[1]

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = _pointer(context, builder, array, values, kind.lanes // REGISTERS)
        partial = builder.load(pointer, align=4)
        builder.store(ir.Constant(partial.type, None), pointer, align=4)
        return add_lanes(context, builder, signature, [partial])

    return array.dtype(array, types.intp), lower
