"""The one place that chooses how a matrix's kernel values are computed."""

from fastsvm.arrays import Matrix
from fastsvm.kernels.function import Kernel
from fastsvm.kernels.given import CALL_ROWS, CallableGram, PrecomputedGram, call_kernel
from fastsvm.kernels.gram import Gram, TileGram
from fastsvm.kernels.linear import LinearGram
from fastsvm.runtime.threads import Threads


def choose_gram(matrix: Matrix, kernel: Kernel, threads: Threads, may_centre: bool) -> Gram:
    """`may_centre` says that the multipliers sum to 0, so that moving the origin changes only the intercept."""
    if kernel.has_hyperplane:
        return LinearGram(matrix, threads, centred=may_centre)
    if kernel.is_precomputed:
        return PrecomputedGram(matrix, threads)
    if not kernel.is_given:
        return TileGram(matrix, kernel, threads)
    if matrix.shape[0] <= CALL_ROWS:  # one call gives it all
        return PrecomputedGram(call_kernel(kernel, matrix, matrix), threads)
    return CallableGram(matrix, kernel)
