"""Calling a loop's body by its address, so that the caller need not be compiled for that body or its argument types.

The arguments are copied into a frame, which is a plain array of int64. Each body gets an entry point of one fixed type,
which loads them from there.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

FRAME_SIZE = 208  # in int64s. An array takes 7 if it has one dimension, and 9 if it has two
INT64 = ir.IntType(64)
ADDRESS = ir.IntType(8).as_pointer()
ENTRY_POINT = ir.FunctionType(INT64, [ADDRESS, INT64, INT64, INT64])  # (frame, start, stop, member) -> has it raised


def argument_storer(body: Any) -> Any:
    """An intrinsic, (frame, arguments), that stores the arguments and returns the address of `body`'s entry point."""

    @intrinsic
    def store_arguments(_: Any, frame: Any, arguments: Any) -> Any:
        body_types = (types.int64, types.int64, types.int64, *arguments)
        body.compile(body_types)
        compiled = body.overloads[body_types]

        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            frame_value, arguments_value = values
            assert context.get_abi_sizeof(arguments_value.type) <= 8 * FRAME_SIZE, "too many arguments for a frame"
            pointer_type = arguments_value.type.as_pointer()
            data = context.make_array(frame)(context, builder, frame_value).data
            builder.store(arguments_value, builder.bitcast(data, pointer_type))
            return builder.ptrtoint(_define_entry_point(context, builder.module, compiled, pointer_type), INT64)

        return types.int64(frame, arguments), lower

    return store_arguments


def _define_entry_point(context: Any, module: Any, compiled: Any, pointer_type: Any) -> Any:
    function = ir.Function(module, ENTRY_POINT, f"entry.{compiled.fndesc.mangled_name}")
    function.linkage = "internal"
    frame, start, stop, member = function.args
    builder = ir.IRBuilder(function.append_basic_block())
    stored = builder.load(builder.bitcast(frame, pointer_type))
    arguments = [start, stop, member, *cgutils.unpack_tuple(builder, stored)]
    context.add_linking_libs([compiled.library])
    status, _ = context.call_internal_no_propagate(builder, compiled.fndesc, compiled.signature, arguments)
    builder.ret(builder.zext(status.is_error, INT64))
    return function


@intrinsic
def call_entry_point(_: Any, address: Any, frame: Any, start: Any, stop: Any, member: Any) -> Any:
    """Returns 1 if the body raised an exception, which is lost, and else 0."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        function = builder.inttoptr(values[0], ENTRY_POINT.as_pointer())
        data = context.make_array(frame)(context, builder, values[1]).data
        return builder.call(function, [builder.bitcast(data, ADDRESS), *values[2:]])

    return types.int64(types.int64, frame, types.int64, types.int64, types.int64), lower
