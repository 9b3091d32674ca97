"""The decorators that compile a function: `jit` for Python to call, and `inner` for compiled code to call."""

import time
from collections.abc import Callable
from typing import Any

import fastsvm.runtime.numba_support  # noqa: F401

# isort: split
import numba
from numba.core import event

from fastsvm.runtime.disk_cache import DiskCache
from fastsvm.runtime.interrupts import signals_deferred
from fastsvm.runtime.parts import LeanCompiler, PartCompiler, compile_part

# Compiled code allocates nothing and returns scalars: callers pass the buffers. So it needs no reference counting,
# and a Ctrl-C cannot surface as a SystemError. Arithmetic is strict IEEE.
OPTIONS: dict[str, Any] = {"nogil": True, "_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
PART_OPTIONS = OPTIONS | {"no_cpython_wrapper": True, "pipeline_class": PartCompiler}
REORDERED_SUMS = {"reassoc", "contract"}

compile_listeners: list[Callable[[], None]] = []  # called whenever a function is about to be compiled


def jit(function: Callable[..., Any], **options: Any) -> Any:
    """Compile `function`, for Python to call, and keep the machine code on disk."""
    dispatcher = numba.njit(pipeline_class=LeanCompiler, **OPTIONS | options)(function)
    dispatcher._cache = DiskCache(function, options, on_miss=_announce_compilation)
    # LLVM calls back into Python as it loads or compiles. An interrupt there is lost, and the process crashes.
    dispatcher.compile = signals_deferred()(dispatcher.compile)
    return dispatcher


def jit_brief(function: Callable[..., Any]) -> Any:
    """Like `jit`, but it keeps the GIL: for a call that is mostly shorter than the wait to get the GIL back."""
    return jit(function, nogil=False)


def jit_sums(function: Callable[..., Any]) -> Any:
    """Like `jit`, but sums may be reordered and so vectorised. NaN and infinity keep their meaning."""
    return jit(function, fastmath=REORDERED_SUMS)


def inner(function: Callable[..., Any], **options: Any) -> Any:
    """Compile `function` as a part of its compiled callers. Python cannot call it."""
    return compile_part(function, PART_OPTIONS | {"forceinline": True, "fastmath": False} | options)


def as_part(compiled: Any) -> Any:
    """The twin of a `jit` function, for compiled code to call."""
    return inner(compiled.py_func, forceinline=False)


def compile_seconds() -> float:
    """The wall time that this process has spent compiling, up to this moment, in any of its threads.

    Loading finished code from the disk cache does not count.
    """
    return _compile_clock.seconds()


def work_clock() -> float:
    """Seconds on a clock that stands still while code is compiled. All deadlines are on it."""
    return time.monotonic() - compile_seconds()


def _announce_compilation() -> None:
    for listener in compile_listeners:
        listener()


class _CompileClock(event.Listener):
    """Numba compiles one function at a time, but starts on its callees before it has finished."""

    def __init__(self) -> None:
        self.depth = 0
        # The seconds of finished compilations, and when the current one began. One value, since other threads read it.
        self.reading: tuple[float, float | None] = (0.0, None)

    def seconds(self) -> float:
        finished, began = self.reading
        return finished if began is None else finished + time.perf_counter() - began

    def on_start(self, _: Any) -> None:
        self.depth += 1
        if self.depth == 1:
            self.reading = (self.seconds(), time.perf_counter())

    def on_end(self, _: Any) -> None:
        self.depth = max(0, self.depth - 1)  # another library may have been compiling when this one was imported
        if self.depth == 0:
            self.reading = (self.seconds(), None)


_compile_clock = _CompileClock()
event.register("numba:compile", _compile_clock)
