"""A vector 2**x. LLVM has none that it can vectorise without a vendor's library."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from fastsvm.kernels.tile.vectors import call_llvm, emit_maximum

# By bit width: bits in the mantissa, the polynomial's degree, and the lowest exponent. Results are held at or above
# 2**lowest, which keeps slow denormal numbers out of the sums.
FORMATS = {32: (23, 5, -60), 64: (52, 11, -500)}
MAX_EXPONENT = 100


def _polynomial(degree: int) -> list[float]:
    """2**f on [-1/2, 1/2] as 1 + f * p(f), so that 2**0 is exactly 1. The relative error is under 5 roundings."""
    nodes = np.cos((np.arange(degree) + 0.5) * np.pi / degree) / 2 + 1e-30
    return [1.0, *np.linalg.solve(np.vander(nodes, increasing=True), np.expm1(nodes * np.log(2)) / nodes)]


@intrinsic
def exp2(_: Any, kind: Any) -> Any:
    """2**x for x up to MAX_EXPONENT.

    Write x = whole + fraction. A polynomial gives 2**fraction, and `whole` is added to the result's exponent bits.
    """

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        mantissa, degree, lowest = FORMATS[kind.dtype.bitwidth]
        x = emit_maximum(builder, values[0], kind.constant(lowest))
        rounder = kind.constant(1.5 * 2**mantissa)  # adding it leaves round(x) in the low bits
        rounded = builder.fadd(x, rounder)
        fraction = builder.fsub(x, builder.fsub(rounded, rounder))
        *rest, result = (kind.constant(coefficient) for coefficient in _polynomial(degree))
        for coefficient in reversed(rest):
            result = call_llvm(builder, "fmuladd", result, fraction, coefficient)
        bits = ir.VectorType(ir.IntType(kind.dtype.bitwidth), kind.lanes)
        exponent = builder.shl(builder.bitcast(rounded, bits), ir.Constant(bits, [mantissa] * kind.lanes))
        return builder.bitcast(builder.add(builder.bitcast(result, bits), exponent), kind.ir)

    return kind(kind), lower
