"""A linear SVM with the hinge can have w = 0 as its optimum. It is then proved, and yet has learnt nothing."""

from typing import Any

import numpy as np

from fastsvm.arrays import Matrix, is_sparse
from fastsvm.model.model import Model
from fastsvm.wording import listed

SAMPLE = 256  # rows
FLAT = 0.02  # scores that spread less are nearly constant, since the margins lie at -1 and 1


def sample_of(matrix: Any) -> Matrix | None:
    """A copy, since a fit may scale the matrix in place. None where the rows are on a cluster."""
    if not isinstance(matrix, np.ndarray) and not is_sparse(matrix):
        return None
    return matrix[:: max(1, matrix.shape[0] // SAMPLE)].copy()


def flat_score_warnings(model: Model, rows: Matrix | None) -> list[str]:
    """`rows` are unscaled. A flat pair among many classes only votes for its larger class, which is no fault."""
    machines = model.machines
    is_linear_hinge = model.kernel.has_hyperplane and model.settings.loss == "hinge"
    has_many_pairs = machines.are_pairs and machines.count > 1
    if rows is None or model.classes is None or not is_linear_hinge or has_many_pairs:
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
