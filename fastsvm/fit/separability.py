"""The evidence that two classes have no hard margin: a point that lies in both of their convex hulls."""

import math

import numpy as np

from fastsvm.arrays import Array, Matrix, compact
from fastsvm.errors import NotSeparableError
from fastsvm.fit.batches import Batch
from fastsvm.fit.formulations import MARGIN_FLOOR, Examples
from fastsvm.fit.machine import NoMargin
from fastsvm.fit.preparation import Prepared
from fastsvm.kernels.gram import Gram
from fastsvm.wording import quoted

SHOWN = 12  # rows in the message


def refusal(failure: NoMargin, batch: Batch, examples: Examples, gram: Gram, data: Prepared) -> NotSeparableError:
    assert data.classes is not None
    pair, run = batch[failure.machine].tolist(), examples.segments[failure.machine]
    labels = data.classes[pair].tolist()
    names = [quoted((data.encoding.spellings or data.classes)[code]) for code in pair]
    support = run.start + np.flatnonzero(failure.solution.beta[run])
    rows, signs, weights = examples.rows[support], examples.target[support], np.abs(failure.solution.beta[support])
    radius, is_linear = gram.largest_among(examples.rows[run]) ** 0.5, data.settings.kernel == "linear"
    distance, floor = math.sqrt(max(failure.solution.quadratic[failure.machine], 0.0)), MARGIN_FLOOR * radius
    if is_linear:
        weights, distance = _fewest_rows(data.matrix[rows], signs, weights, radius or 1.0)
    kept = np.flatnonzero(weights)
    numbers, weights = data.rows[rows[kept]].tolist(), weights[kept].tolist()
    classes = [labels[int(sign > 0)] for sign in signs[kept]]
    lines = [
        f"  row {row}: class {names[labels.index(c)]}, weight {w:.12g}"
        for row, c, w in zip(numbers, classes, weights, strict=True)
    ]
    if len(lines) > SHOWN:
        lines[SHOWN:] = [f"  and {len(lines) - SHOWN} more; --json or the error's `rows` and `weights` list them all"]
    space = "" if is_linear else " in the kernel's feature space"
    message = (
        f"Classes {names[0]} and {names[1]} cannot be separated by a margin wider than {floor:.3g}. "
        "Use a soft margin with -C, or another kernel. If the columns' units differ widely, scale them.\n"
        f"The weighted means of these rows (counted from 0), one mean per class, are {distance:.2g} apart{space}:\n"
    )
    return NotSeparableError(message + "\n".join(lines), numbers, weights, classes, distance, floor)


def _fewest_rows(points: Matrix, signs: Array, weights: Array, radius: float) -> tuple[Array, float]:
    """Non-negative least squares ends on independent columns, so on at most d + 2 rows."""
    from scipy.optimize import nnls

    points = points if isinstance(points, np.ndarray) else compact(points, np.unique(points.indices)).toarray()[:, :-1]
    signed = (points.astype(np.float64) - points[0]).T * signs / radius
    if signs.size <= 1000 or signs.size > len(signed) + 2:
        system = np.vstack([signed, signs > 0, signs < 0])
        weights = nnls(system, np.append(np.zeros(len(signed)), [1.0, 1.0]), maxiter=30 * signs.size)[0]
        weights[weights < 1e-14] = 0.0
    weights = weights / np.where(signs > 0, weights[signs > 0].sum(), weights[signs < 0].sum())
    return weights, float(np.linalg.norm(signed @ weights) * radius)
