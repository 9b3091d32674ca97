"""Machine code on disk: one file for each function, signature and processor.

Numba's own cache does not do. It looks only at a function's own file, so a changed callee leaves stale code behind.
It numbers a function's files through an index that has no lock, so two processes that save at once can leave one
processor pointed at another's code. Here there is no index. A file is named by a digest of its key, which says all that
the code depends on, and begins with a checksum over that key and the code. A damaged or misplaced file is a miss.
"""

import hashlib
import pickle
from collections.abc import Callable
from contextlib import suppress
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path
from typing import Any

import fastsvm.runtime.numba_support

# isort: split
import llvmlite
import numba
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps

from fastsvm.runtime.cache_folders import CacheFolders

PACKAGE = Path(__file__).parent.parent
CHECKSUM_BYTES = 32
CODE_SETTINGS = ("BOUNDSCHECK", "OPT", "LOOP_VECTORIZE", "SLP_VECTORIZE", "DEBUGINFO_DEFAULT")  # in numba.config


def _build_digest() -> str:
    """Of what all functions depend on: the compiler, its settings, Python's binary interface and our sources."""
    versions = [fastsvm.__version__, numba.__version__, llvmlite.__version__, EXTENSION_SUFFIXES]
    settings = [getattr(numba.config, name, None) for name in CODE_SETTINGS]
    digest = hashlib.sha256(repr([versions, settings]).encode())
    for path in sorted(PACKAGE.rglob("*.py")):
        digest.update(path.read_bytes())  # all of them: compiled code takes in constants from plain modules too
    return digest.hexdigest()[:16]


BUILD = _build_digest()
folders = CacheFolders(f"fastsvm-{BUILD}", numba.config.CACHE_DIR, PACKAGE)


class DiskCache(NullCache):
    """What Numba asks before it compiles `function`, and tells afterwards."""

    def __init__(self, function: Callable[..., Any], options: dict[str, Any], on_miss: Callable[[], None]) -> None:
        self.name = f"{function.__module__}.{function.__qualname__}"
        self.options = {name: sorted(value) if isinstance(value, set) else value for name, value in options.items()}
        self.on_miss = on_miss

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        # Unlike Numba's cache, this does not refresh the target context. That imports Numba's whole library of
        # implementations, which takes longer than a small fit and which finished machine code does not need.
        key = self._key(signature, target_context)
        for content in folders.read(self._file_name(key)):
            code = content[CHECKSUM_BYTES:]
            if content[:CHECKSUM_BYTES] == _checksum(key, code):
                with suppress(pickle.UnpicklingError, ImportError, AttributeError):  # it names a class that is gone
                    return CompileResult._rebuild(target_context, *pickle.loads(code))
        self.on_miss()
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        is_closure = "<locals>" in self.name  # its name does not tell which values it has captured
        has_addresses = result.library.has_dynamic_globals  # which mean nothing in another process
        if is_closure or has_addresses:
            return
        key = self._key(signature, result.target_context)
        code = dumps(result._reduce())
        folders.write(self._file_name(key), _checksum(key, code) + code)

    def _key(self, signature: Any, target_context: Any) -> bytes:
        processor = target_context.codegen().magic_tuple()  # the platform, the model and each of its features
        argument_types = [_full_name(kind) for kind in signature]
        return repr([BUILD, self.name, self.options, argument_types, processor]).encode()

    def _file_name(self, key: bytes) -> str:
        short_name = self.name.rpartition(".")[2]
        return f"{short_name}-{hashlib.sha256(key).hexdigest()[:32]}.bin"


def _checksum(key: bytes, code: bytes) -> bytes:
    return hashlib.sha256(key + code).digest()


def _full_name(kind: Any) -> str:
    """Numba's name for a NamedTuple type leaves out the module, so two different ones can share it."""
    if not isinstance(kind, numba.types.BaseTuple):
        return str(kind)
    python_class = getattr(kind, "instance_class", tuple)
    fields = ", ".join(_full_name(field) for field in kind)
    return f"{python_class.__module__}.{python_class.__qualname__}({fields})"
