"""Checks that the installed Numba can compile this package. Import it before any of Numba's private parts."""

import pkgutil
from operator import attrgetter

from fastsvm.errors import InstallationError

OLDEST_NUMBA = "0.61.2"  # pyproject.toml has the same range, and .ci/run tests both ends
NEWEST_NUMBA = "0.68"

# What we use or override outside Numba's public interface. A release may drop any of these.
PRIVATE_NAMES = (
    "numba.core.caching:NullCache.load_overload",
    "numba.core.caching:NullCache.save_overload",
    "numba.core.codegen:get_host_cpu_features",
    "numba.core.codegen:JITCodeLibrary._finalize_final_module",
    "numba.core.codegen:JITCodeLibrary._finalized",
    "numba.core.codegen:JITCodeLibrary._optimize_final_module",
    "numba.core.codegen:JITCodeLibrary._optimize_functions",
    "numba.core.codegen:JITCodeLibrary.get_pointer_to_function",
    "numba.core.codegen:JITCPUCodegen.magic_tuple",
    "numba.core.compiler:Compiler.define_pipelines",
    "numba.core.compiler:CompileResult._rebuild",
    "numba.core.compiler:CompileResult._reduce",
    "numba.core.cpu:CPUContext.add_linking_libs",
    "numba.core.cpu:CPUContext.call_internal_no_propagate",
    "numba.core.cpu:CPUTargetOptions._nrt",
    "numba.core.cpu:CPUTargetOptions.no_cfunc_wrapper",
    "numba.core.cpu:CPUTargetOptions.no_cpython_wrapper",
    "numba.core.registry:CPUDispatcher.get_call_template",
    "numba.core.serialize:dumps",
    "numba.core.typed_passes:IRLegalization",
    "numba.core.typed_passes:NopythonRewrites",
    "numba.core.untyped_passes:InlineClosureLikes",
)
PRIVATE_DISPATCHER_ATTRIBUTES = ("_cache", "targetctx._internal_codegen._data_layout")


def check_numba() -> None:
    """Raise an InstallationError that names the cause, where compiling would fail with an obscure one."""
    try:
        import numba
    except (ImportError, OSError) as error:  # OSError: LLVM's shared library does not load
        raise InstallationError(f"fastsvm needs Numba, which cannot be imported: {error}") from error
    if numba.config.DISABLE_JIT:
        raise InstallationError(
            "fastsvm cannot run with NUMBA_DISABLE_JIT set: its solver exists only as compiled code. Unset it."
        )
    try:
        for name in PRIVATE_NAMES:
            pkgutil.resolve_name(name)
        dispatcher = numba.njit(lambda: None)
        for name in PRIVATE_DISPATCHER_ATTRIBUTES:
            attrgetter(name)(dispatcher)
    except (ImportError, AttributeError):
        raise InstallationError(
            f"Numba {numba.__version__} lacks {name}, which fastsvm needs. "
            f"Install a tested release, {OLDEST_NUMBA} to {NEWEST_NUMBA}: pip install 'numba=={NEWEST_NUMBA}.*'"
        ) from None


check_numba()
