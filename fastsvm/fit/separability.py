"""The evidence that two classes have no hard margin: a point that lies in both of their convex hulls."""

import math

import numpy as np

from fastsvm.arrays import Array, Matrix, compact
from fastsvm.errors import DataError, NotSeparableError
from fastsvm.fit.examples import Examples
from fastsvm.fit.preparation import Prepared
from fastsvm.kernels.function import Kernel
from fastsvm.kernels.gram import Gram
from fastsvm.model.machines import REST
from fastsvm.solver.solution import Solution
from fastsvm.wording import quoted

MARGIN_FLOOR = 1e-5  # of the data's radius: a thinner hard margin could not be proved in float64
SHOWN = 12  # rows in the message


class NoMargin(DataError):
    """The two convex hulls of this machine of a batch meet at its `solution`."""

    def __init__(self, machine: int, solution: Solution) -> None:
        self.machine = machine
        self.solution = solution


def refusal(failure: NoMargin, sides: Array, examples: Examples, gram: Gram, data: Prepared) -> NotSeparableError:
    """`sides` has the classes of each machine in the batch."""
    assert data.classes is not None
    own = examples.segments[failure.machine]
    beta = failure.solution.beta[own]
    rows = examples.rows[own][beta != 0]
    signs = examples.target[own][beta != 0]
    weights = np.abs(beta[beta != 0])
    radius = gram.largest_among(examples.rows[own]) ** 0.5
    distance = math.sqrt(max(failure.solution.quadratic[failure.machine], 0.0))
    space = " in the kernel's feature space"
    if Kernel.of(data.settings).has_hyperplane:
        weights, distance = _fewest_rows(data.matrix[rows], signs, weights, radius or 1.0)
        space = ""
    rows = rows[weights > 0]
    weights = weights[weights > 0]

    names = [quoted(name) for name in data.encoding.spellings or data.classes]
    first, second = ("the rest" if code == REST else names[code] for code in sides[failure.machine])
    numbers = data.rows[rows]
    codes = data.target[rows]
    lines = [
        f"  row {number}: class {names[code]}, weight {weight:.12g}"
        for number, code, weight in zip(numbers[:SHOWN], codes, weights, strict=False)
    ]
    if rows.size > SHOWN:
        lines.append(f"  and {rows.size - SHOWN} more; --json or the error's `rows` and `weights` list them all")
    floor = MARGIN_FLOOR * radius
    message = (
        f"Classes {first} and {second} cannot be separated by a margin wider than {floor:.3g}. "
        "Use a soft margin with -C, or another kernel. If the columns' units differ widely, scale them.\n"
        f"The weighted means of these rows (counted from 0), one mean per class, are {distance:.2g} apart{space}:\n"
    )
    labels = data.classes[codes].tolist()
    return NotSeparableError(message + "\n".join(lines), numbers.tolist(), weights.tolist(), labels, distance, floor)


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
