"""A linear SVM with the hinge can have w = 0 as its optimum. It is then proved, and yet has learnt nothing."""

from typing import Any

import numpy as np

from fastsvm.arrays import Matrix, is_sparse
from fastsvm.kernels.function import Kernel
from fastsvm.model.model import Model
from fastsvm.settings import Settings
from fastsvm.wording import listed

SAMPLE = 256  # rows
FLAT = 0.02  # scores that spread less are nearly constant, since the margins lie at -1 and 1


def _may_be_flat(settings: Settings) -> bool:
    return settings.task == "classify" and settings.loss == "hinge" and Kernel.of(settings).has_hyperplane


def sample_of(matrix: Any, candidates: list[Settings]) -> Matrix | None:
    """A copy, since a fit may scale the matrix in place. None where no candidate needs it, or it is on a cluster."""
    is_here = isinstance(matrix, np.ndarray) or is_sparse(matrix)
    if not is_here or not any(map(_may_be_flat, candidates)):
        return None
    return matrix[:: max(1, matrix.shape[0] // SAMPLE)].copy()


def flat_score_warnings(model: Model, rows: Matrix | None) -> list[str]:
    """`rows` are unscaled. A flat pair among many classes only votes for its larger class, which is no fault."""
    machines = model.machines
    has_many_pairs = machines.are_pairs and machines.count > 1
    if rows is None or not _may_be_flat(model.settings) or has_many_pairs:
        return []
    is_flat = np.ptp(model.machine_scores(rows), axis=0) < FLAT
    if not is_flat.any():
        return []
    labels = [model.labels[code] for code in machines.sides[is_flat, 1]]
    whose = "" if machines.count == 1 else f" for {listed(labels, 5)}"
    return [
        f"Nearly every row gets the same score{whose}: the best plane hardly uses the columns. "
        "Try --loss squared-hinge, --class-weight balanced, a larger -C or another kernel."
    ]
