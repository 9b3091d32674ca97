"""Parts: compiled functions that are only ever linked into other compiled functions.

Numba optimises each function and makes machine code for it, and then again as a piece of every caller above it. A part
skips both steps, so they happen once, for the function that Python calls. Both kinds skip some of Numba's own passes.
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
from numba.core.typed_passes import IRLegalization, NopythonRewrites
from numba.core.untyped_passes import InlineClosureLikes

# These serve code that allocates, which ours never does. They inline comprehensions, fuse array expressions, and mark
# where each reference is released.
UNNEEDED_PASSES = (InlineClosureLikes, NopythonRewrites, IRLegalization)


def compile_part(function: Callable[..., Any], options: dict[str, Any]) -> Any:
    """`options` must name PartCompiler as the pipeline."""
    dispatcher = numba.njit(**options)(function)
    dispatcher.__class__ = _PartDispatcher
    return dispatcher


class LeanCompiler(Compiler):
    """Numba's usual pipeline, less the passes that take a tenth of its time and do nothing for us."""

    def define_pipelines(self) -> list[Any]:
        [pipeline] = super().define_pipelines()
        pipeline.passes = [(step, title) for step, title in pipeline.passes if step not in UNNEEDED_PASSES]
        return [pipeline]


class PartCompiler(LeanCompiler):
    """Leaves its result in a `_PartLibrary`."""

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
    def get_call_template(self, arguments: Any, keywords: Any) -> Any:
        """Numba would compile a version for each constant argument. LLVM folds those in anyway, as it inlines."""
        return super().get_call_template(tuple(map(numba.types.unliteral, arguments)), keywords)

    def __call__(self, *arguments: Any, **keywords: Any) -> NoReturn:
        """A part has no machine code of its own, so a call from Python would jump to address 0."""
        raise TypeError(f"{self.__name__} is an @inner function, which only compiled code can call. Use @jit instead.")
