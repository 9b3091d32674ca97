"""Compiled loops that several threads work through together, without the GIL.

A round of the solver has half a dozen parallel loops, some only tens of microseconds long. Handing those out through
Python would take longer than the loops, and longer still with each further thread. So helpers wait in compiled code
and watch a board. The caller posts its loop there, and everyone takes ranges from one counter until none is left.
The caller waits only for helpers that hold a range, so one that is late, asleep or never started costs nothing.
"""

import sys
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from fastsvm.arrays import Array
from fastsvm.runtime.compiling import REORDERED_SUMS, inner, jit, jit_brief

# A board is an array of int64. Helpers numbered below MEMBERS may join its loop; 0 closes it. INSIDE counts those that
# may be using the loop's arguments, which lie from ARGUMENTS on. What is written often has a cache line of its own.
MEMBERS, CODE, STOP, STEP, FAILED, NEXT, INSIDE, ARGUMENTS, JOB_SLOT_SIZE = 0, 1, 2, 3, 4, 16, 32, 48, 256
# In place of a number of members: run at once and keep the GIL, which takes longer to get back; or only post the loop.
BRIEF, BIND = -1, 0

Step: TypeAlias = tuple[Any, tuple[Any, ...]]  # a shared loop, and its arguments

WORD, ADDRESS = ir.IntType(64), ir.IntType(8).as_pointer()
ENTRY = ir.FunctionType(WORD, [ADDRESS, WORD, WORD, WORD])  # (arguments, start, stop, member) -> whether it raised


def shared(body: Callable[..., None], **options: Any) -> Any:
    """Compile body(start, stop, member, ...) for `Threads.run`. Threads at work together differ in `member`."""
    compiled = inner(body, forceinline=False, **options)
    post = _poster(compiled)

    def loop(board: Array, members: int, start: int, stop: int, step: int, *arguments: Any) -> None:
        if members != BRIEF:
            board[CODE] = post(board[ARGUMENTS:], arguments)
        if members > 0:
            board[NEXT], board[STOP], board[STEP], board[FAILED] = start, stop, step, stop
            thread = _release_gil()
            _add(board, MEMBERS, members)
            _take_ranges(board, 0)
            _add(board, MEMBERS, -members)
            while _read(board, INSIDE):
                _give_way()
            _acquire_gil(thread)
            start = board[FAILED]  # a range that raised is done again here, where its exception can get out
        if start < stop:
            compiled(start, stop, np.int64(0), *arguments)

    loop.__qualname__ = f"{body.__module__}.{body.__name__}"  # names its file in the cache
    return jit_brief(loop)


def shared_sums(body: Callable[..., None]) -> Any:
    """Like `shared`, with the arithmetic of `jit_sums`."""
    return shared(body, fastmath=REORDERED_SUMS)


def bind(loop: Any, board: Array, *arguments: Any) -> None:
    """Leave a shared loop on a board, for `call`. The board only points to the arrays: the caller must keep them."""
    loop(board, BIND, 0, 0, 0, *arguments)


@inner
def call(board: Array, start: int, stop: int) -> None:
    """Run a bound loop in this thread. The calling code need not know the loop, nor the types of its arguments."""
    if _enter(board[CODE], board[ARGUMENTS:], start, stop, 0):
        raise IndexError("in a bound loop")


@jit
def serve(board: Array, member: int, patience: int) -> None:
    """Help with the loops on this board, until `patience` looks in a row have found none."""
    idle = 0
    while idle < patience:
        idle += 1
        if member < _read(board, MEMBERS) and _read(board, NEXT) < board[STOP]:
            _add(board, INSIDE, 1)
            if member < _read(board, MEMBERS):  # still open, and now the caller cannot leave
                _take_ranges(board, member)
            _add(board, INSIDE, -1)
            idle = 0
        else:
            _give_way()


@inner
def _take_ranges(board: Array, member: int) -> None:
    while True:
        start = _add(board, NEXT, board[STEP])
        if start >= board[STOP]:
            return
        if _enter(board[CODE], board[ARGUMENTS:], start, min(start + board[STEP], board[STOP]), member):
            board[FAILED] = start


def _poster(body: Any) -> Any:
    """An intrinsic that stores arguments for `body` in a frame, and gives the address of an ENTRY that takes it."""

    @intrinsic
    def post(_: Any, frame: Any, arguments: Any) -> Any:
        kinds = (types.int64,) * 3 + tuple(arguments)
        body.compile(kinds)
        compiled = body.overloads[kinds]

        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            assert context.get_abi_sizeof(values[1].type) <= 8 * (JOB_SLOT_SIZE - ARGUMENTS)
            pointer = builder.bitcast(_start(context, builder, signature, values), values[1].type.as_pointer())
            builder.store(values[1], pointer)
            entry = ir.Function(builder.module, ENTRY, f"entry.{compiled.fndesc.mangled_name}")
            entry.linkage = "internal"
            within = ir.IRBuilder(entry.append_basic_block())
            given = cgutils.unpack_tuple(within, within.load(within.bitcast(entry.args[0], pointer.type)))
            context.add_linking_libs([compiled.library])
            status, _ = context.call_internal_no_propagate(
                within, compiled.fndesc, compiled.signature, [*entry.args[1:], *given]
            )
            within.ret(within.zext(status.is_error, WORD))
            return builder.ptrtoint(entry, WORD)

        return types.int64(frame, arguments), lower

    return post


@intrinsic
def _enter(_: Any, code: Any, frame: Any, start: Any, stop: Any, member: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        entry = builder.inttoptr(values[0], ENTRY.as_pointer())
        arguments = context.make_array(frame)(context, builder, values[1]).data
        return builder.call(entry, [builder.bitcast(arguments, ADDRESS), *values[2:]])

    return types.int64(types.int64, frame, *[types.int64] * 3), lower


def _start(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Of the array that is the first argument."""
    return context.make_array(signature.args[0])(context, builder, values[0]).data


@intrinsic
def _add(_: Any, board: Any, place: Any, amount: Any) -> Any:
    """Atomically. Returns what was there before."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        word = builder.gep(_start(context, builder, signature, values), [values[1]])
        return builder.atomic_rmw("add", word, values[2], "seq_cst")

    return types.int64(board, types.int64, types.int64), lower


@intrinsic
def _read(_: Any, board: Any, place: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load_atomic(builder.gep(_start(context, builder, signature, values), [values[1]]), "seq_cst", 8)

    return types.int64(board, types.int64), lower


# A thread that waits offers its core to any other, so more threads than cores do no harm.
_give_way = types.ExternalFunction("SwitchToThread" if sys.platform == "win32" else "sched_yield", types.int32())
_release_gil = types.ExternalFunction("PyEval_SaveThread", types.voidptr())
_acquire_gil = types.ExternalFunction("PyEval_RestoreThread", types.void(types.voidptr))
