"""The rows that a kernel takes, and what it makes of features that training never saw."""

from typing import Any

import numpy as np

from fastsvm.arrays import Array, Matrix
from fastsvm.errors import DataError
from fastsvm.kernels.function import Kernel


def refuse_unfit(kernel: Kernel, matrix: Matrix) -> None:
    """Raise DataError where the kernel is not defined."""
    values = matrix if isinstance(matrix, np.ndarray) else matrix.data
    if kernel.takes_amounts and values.min(initial=0) < 0:
        raise DataError(
            f"The {kernel.name} kernel is for counts and histograms, but a feature is negative: {values.min():g}. "
            "Use another kernel, such as rbf."
        )


def unseen_norms(kernel: Kernel, matrix: Any, width: int) -> Array:
    """What a sparse row's features past the `width` of training add to its norm, and so to its every distance."""
    unseen = matrix[:, width:]
    refuse_unfit(kernel, unseen)
    return abs(unseen).power(kernel.norm_power).sum(axis=1)
