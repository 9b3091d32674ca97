"""Compiled loops that several threads work through together, without the GIL.

A round of the solver has half a dozen parallel loops, some only tens of microseconds long. Handing those out through
Python would take longer than the loops, and longer still with each further thread. So helpers wait in compiled code
and watch a board. The caller posts its loop there, and everyone takes ranges from one counter until none is left.
The caller waits only for helpers that hold a range, so one that is late, asleep or never started costs nothing.
"""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from fastsvm.jit import inner, jit
from fastsvm.matrices import Array

# A board is an array of int64. Helpers numbered below MEMBERS may join the loop; 0 closes it. INSIDE counts those that
# may be reading the caller's stack. What is written often has a cache line of its own.
MEMBERS, CODE, ARGUMENTS, STOP, STEP, FAILED, NEXT, INSIDE, BOARD_SIZE = 0, 1, 2, 3, 4, 5, 16, 32, 48

WORD, ADDRESS = ir.IntType(64), ir.IntType(8).as_pointer()
ENTRY = ir.FunctionType(WORD, [ADDRESS, WORD, WORD, WORD])  # (arguments, start, stop, member) -> whether it raised


def shared(body: Callable[..., None], **options: Any) -> Any:
    """Compile body(start, stop, member, ...) for `Threads.run`. Threads at work together differ in `member`."""
    compiled = inner(body, forceinline=False, **options)
    expose = _exposer(compiled)

    def loop(board: Array, members: int, start: int, stop: int, step: int, *arguments: Any) -> None:
        if members > 1:
            board[CODE], board[ARGUMENTS] = expose(arguments)
            board[NEXT], board[STOP], board[STEP], board[FAILED] = start, stop, step, stop
            _add(board, MEMBERS, members)
            _take_ranges(board, 0)
            _add(board, MEMBERS, -members)
            while _read(board, INSIDE):
                _give_way()
            start = board[FAILED]  # a range that raised is done again here, where its exception can get out
        if start < stop:
            compiled(start, stop, np.int64(0), *arguments)

    loop.__qualname__ = f"{body.__module__}.{body.__name__}"  # names its file in the cache
    return jit(loop)


def shared_sums(body: Callable[..., None]) -> Any:
    """Like `shared`, with the arithmetic of `jit_sums`."""
    return shared(body, fastmath={"reassoc", "contract"})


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
        if _enter(board[CODE], board[ARGUMENTS], start, min(start + board[STEP], board[STOP]), member):
            board[FAILED] = start


def _exposer(body: Any) -> Any:
    """An intrinsic that gives two addresses: of an ENTRY to `body`, and of its arguments on the caller's stack."""

    @intrinsic
    def expose(typing: Any, arguments: Any) -> Any:
        kinds = (types.int64,) * 3 + tuple(arguments)
        body.compile(kinds)
        compiled = body.overloads[kinds]

        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            frame = cgutils.alloca_once_value(builder, values[0])
            entry = ir.Function(builder.module, ENTRY, f"entry.{compiled.fndesc.mangled_name}")
            entry.linkage = "internal"
            within = ir.IRBuilder(entry.append_basic_block())
            given = cgutils.unpack_tuple(within, within.load(within.bitcast(entry.args[0], frame.type)))
            context.add_linking_libs([compiled.library])
            status, _ = context.call_internal_no_propagate(
                within, compiled.fndesc, compiled.signature, [*entry.args[1:], *given]
            )
            within.ret(within.zext(status.is_error, WORD))
            addresses = [builder.ptrtoint(pointer, WORD) for pointer in (entry, frame)]
            return context.make_tuple(builder, signature.return_type, addresses)

        return types.UniTuple(types.int64, 2)(arguments), lower

    return expose


@intrinsic
def _enter(_: Any, code: Any, frame: Any, start: Any, stop: Any, member: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        entry = builder.inttoptr(values[0], ENTRY.as_pointer())
        return builder.call(entry, [builder.inttoptr(values[1], ADDRESS), *values[2:]])

    return types.int64(*[types.int64] * 5), lower


def _word(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.gep(context.make_array(signature.args[0])(context, builder, values[0]).data, [values[1]])


@intrinsic
def _add(_: Any, board: Any, place: Any, amount: Any) -> Any:
    """Atomically. Returns what was there before."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.atomic_rmw("add", _word(context, builder, signature, values), values[2], "seq_cst")

    return types.int64(board, types.int64, types.int64), lower


@intrinsic
def _read(_: Any, board: Any, place: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load_atomic(_word(context, builder, signature, values), "seq_cst", 8)

    return types.int64(board, types.int64), lower


# A thread that waits offers its core to any other, so more threads than cores do no harm.
_give_way = types.ExternalFunction("SwitchToThread" if sys.platform == "win32" else "sched_yield", types.int32())
