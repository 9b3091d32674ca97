"""The one way that this package compiles a function.

Numba's own disk cache looks only at a function's file, so a changed callee would leave stale code behind. Ours lives
in a folder named by a digest of the package's sources. Where no folder is writable, the code runs uncached.
"""

import hashlib
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numba
from numba.core.caching import CompileResultCacheImpl, FunctionCache, NullCache, _CacheLocator
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

from fastsvm.runtime.interrupts import signals_deferred

PACKAGE = Path(__file__).parent.parent

# Compiled code allocates nothing and returns scalars: callers pass the buffers. So it needs no reference counting,
# and a Ctrl-C cannot surface as a SystemError. Arithmetic is strict IEEE.
OPTIONS: dict[str, Any] = {"nogil": True, "_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
REORDERED_SUMS = {"reassoc", "contract"}

compile_listeners: list[Callable[[], None]] = []  # told whenever a function is about to be compiled


def jit(function: Callable[..., Any], **options: Any) -> Any:
    """Compile `function`, for Python to call, and keep the machine code on disk."""
    dispatcher = numba.njit(**OPTIONS | options)(function)
    dispatcher._cache = _DiskCache(function) if _cache_folder() else _NoCache()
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
    return numba.njit(**PART_OPTIONS | {"forceinline": True, "fastmath": False} | options)(function)


def as_part(compiled: Any) -> Any:
    """The twin of a `jit` function, for compiled code to call."""
    return inner(compiled.py_func, forceinline=False)


class _PartLibrary(JITCodeLibrary):
    """Only ever linked into others. Numba would optimise it and make machine code, and again for each caller above."""

    codegen = SimpleNamespace(set_env=lambda *_: None)

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        return 0


class _PartCompiler(Compiler):
    def __init__(self, typing: Any, target: Any, library: Any, *rest: Any) -> None:
        super().__init__(typing, target, _PartLibrary(target.codegen(), "part"), *rest)


PART_OPTIONS = OPTIONS | {"no_cpython_wrapper": True, "pipeline_class": _PartCompiler}


def _source_digest() -> str:
    digest = hashlib.sha256(f"{numba.__version__} {numba.config.BOUNDSCHECK}".encode())
    for path in sorted(PACKAGE.rglob("*.py")):
        digest.update(path.read_bytes())  # all of them: compiled code takes in constants from plain modules too
    return digest.hexdigest()[:16]


def _cache_roots() -> Iterator[Path]:
    if numba.config.CACHE_DIR:
        yield Path(numba.config.CACHE_DIR)
    yield PACKAGE / "__pycache__"
    with suppress(RuntimeError):  # no home folder
        yield Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")


@cache
def _cache_folder() -> str | None:
    name = f"fastsvm-{sys.implementation.cache_tag}-{_source_digest()}"
    for root in _cache_roots():
        with suppress(OSError):
            (root / name).mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=root / name).close()
            return str(root / name)
    return None


def _announce_compilation() -> None:
    for listener in compile_listeners:
        listener()


class _Locator(_CacheLocator):
    def get_cache_path(self) -> str | None:
        return _cache_folder()

    def get_source_stamp(self) -> int:
        return 0  # the folder's name is the stamp

    def get_disambiguator(self) -> str:
        return ""

    @classmethod
    def from_function(cls, py_func: object, py_file: str) -> "_Locator":
        return cls()


class _CacheImpl(CompileResultCacheImpl):
    _locator_classes = (_Locator,)


class _DiskCache(FunctionCache):
    _impl_class = _CacheImpl

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        # The base class first loads Numba's whole library of implementations, which takes longer than a small fit
        # and which finished machine code does not need. An unreadable entry is a miss.
        with suppress(Exception):
            found = self._load_overload(signature, target_context)
            # Two processes that save at once can leave the index pointing at the other's signature.
            if found is not None and found.signature.args == tuple(signature):
                return found
        return _announce_compilation()

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        return signature, codegen.magic_tuple()  # the folder stands for the code, a closure's too

    def save_overload(self, signature: Any, data: Any) -> None:
        with suppress(Exception):  # a full disk or a damaged index costs only the next start
            super().save_overload(signature, data)


class _NoCache(NullCache):
    def load_overload(self, signature: Any, target_context: Any) -> None:
        _announce_compilation()
