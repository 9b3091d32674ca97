"""What compiled code needs to work with other threads: atomic integers, a clock, locks and the GIL."""

import sys
import time
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

INT32 = ir.IntType(32)
INT64 = ir.IntType(64)

yield_core = types.ExternalFunction("SwitchToThread" if sys.platform == "win32" else "sched_yield", types.int32())

release_gil = types.ExternalFunction("PyEval_SaveThread", types.voidptr())
acquire_gil = types.ExternalFunction("PyEval_RestoreThread", types.void(types.voidptr))

# Python's own locks exist on every platform and need no GIL. Any thread may release one. Each is known by its address.
allocate_lock = types.ExternalFunction("PyThread_allocate_lock", types.intp())
acquire_lock = types.ExternalFunction("PyThread_acquire_lock", types.int32(types.intp, types.int32))
release_lock = types.ExternalFunction("PyThread_release_lock", types.void(types.intp))
free_lock = types.ExternalFunction("PyThread_free_lock", types.void(types.intp))
WAIT = 1  # for acquire_lock: block until the lock is free


@intrinsic
def atomic_read(_: Any, array: Any, index: Any) -> Any:
    """array[index], of int64."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load_atomic(_element(context, builder, signature, values), "seq_cst", 8)

    return types.int64(array, types.int64), lower


@intrinsic
def atomic_add(_: Any, array: Any, index: Any, amount: Any) -> Any:
    """array[index] += amount. Returns what was there before."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.atomic_rmw("add", _element(context, builder, signature, values), values[2], "seq_cst")

    return types.int64(array, types.int64, types.int64), lower


@intrinsic
def atomic_swap(_: Any, array: Any, index: Any, value: Any) -> Any:
    """array[index] = value. Returns what was there before."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.atomic_rmw("xchg", _element(context, builder, signature, values), values[2], "seq_cst")

    return types.int64(array, types.int64, types.int64), lower


def _element(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """The address of array[index], where those are an intrinsic's first two arguments."""
    array = context.make_array(signature.args[0])(context, builder, values[0])
    return builder.gep(array.data, [values[1]])


@intrinsic
def nanoseconds(_: Any) -> Any:
    """A monotonic clock, as a float."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        words = cgutils.alloca_once(builder, INT64, size=2)
        second_word = builder.gep(words, [INT64(1)])

        def call(name: str, *arguments: Any) -> None:
            kind = ir.FunctionType(INT32, [argument.type for argument in arguments])
            builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)

        def as_float(word: Any) -> Any:
            return builder.sitofp(builder.load(word), ir.DoubleType())

        billion = ir.DoubleType()(1e9)
        if sys.platform == "win32":
            call("QueryPerformanceCounter", words)
            call("QueryPerformanceFrequency", second_word)
            return builder.fdiv(builder.fmul(as_float(words), billion), as_float(second_word))
        call("clock_gettime", INT32(time.CLOCK_MONOTONIC), words)  # fills in seconds and nanoseconds
        return builder.fadd(builder.fmul(as_float(words), billion), as_float(second_word))

    return types.float64(), lower
