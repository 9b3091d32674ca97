"""Parts: compiled functions that are only ever linked into other compiled functions.

Numba optimises each function and makes machine code for it, and then again as a piece of every caller above it. A part
skips both steps, so they happen once, for the function that Python calls.
"""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, NoReturn

import fastsvm.runtime.numba_support  # noqa: F401

# isort: split
import numba
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.registry import CPUDispatcher


def compile_part(function: Callable[..., Any], options: dict[str, Any]) -> Any:
    """`options` must name PartCompiler as the pipeline."""
    dispatcher = numba.njit(**options)(function)
    dispatcher.__class__ = _PartDispatcher
    return dispatcher


class PartCompiler(Compiler):
    """Numba's usual pipeline, which leaves its result in a `_PartLibrary`."""

    def __init__(self, typing_context: Any, target_context: Any, library: Any, *rest: Any) -> None:
        super().__init__(typing_context, target_context, _PartLibrary(target_context.codegen(), "part"), *rest)


class _PartLibrary(JITCodeLibrary):
    """Holds LLVM IR that is neither optimised nor handed to the execution engine."""

    codegen = SimpleNamespace(set_env=lambda *_: None)

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        return 0


class _PartDispatcher(CPUDispatcher):
    """A part has no machine code of its own, so a call from Python would jump to address 0."""

    def __call__(self, *arguments: Any, **keywords: Any) -> NoReturn:
        raise TypeError(f"{self.__name__} is an @inner function, which only compiled code can call. Use @jit instead.")
