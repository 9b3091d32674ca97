"""From fitted machines to a model that holds each support vector once."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from fastsvm.arrays import Array, Matrix, csr, dense, is_sparse
from fastsvm.errors import DataError
from fastsvm.fit.examples import Fitted
from fastsvm.fit.formulations import Formulation
from fastsvm.fit.preparation import Prepared
from fastsvm.kernels.function import Kernel
from fastsvm.model.machines import Dual, Machines
from fastsvm.model.report import Report
from fastsvm.model.terms import Terms
from fastsvm.preprocess.columns import rows_at_hand
from fastsvm.solver.solution import STATUSES

MOST_VECTOR_BYTES = 10_000_000  # beyond this, a linear model stores w


def assemble_machines(
    data: Prepared,
    formulation: Formulation,
    kernel: Kernel,
    sides: Array,
    fitted: Fitted,
    origin: Array | None,
    hyperplanes: Callable[[], list[Matrix]],
) -> Machines:
    """`origin` is the point that a linear kernel's rows were measured from, and `hyperplanes` gives its w."""
    owners, rows, coefficients = fitted.support
    is_support = np.zeros(data.weights.size, np.bool_)
    is_support[rows] = True
    support = is_support.nonzero()[0]
    classes = np.zeros(support.size, np.int64)
    if data.classes is not None:
        codes = data.target[support].astype(np.uint16)  # which NumPy sorts by counting
        support = support[codes.argsort(kind="stable")]
        classes[:] = data.target[support]
    positions = np.empty(data.weights.size, np.int64)
    positions[support] = np.arange(support.size)
    bounds = formulation.bounds(data.weights[support])
    w = _w_to_store(data, formulation, support.size, fitted, hyperplanes) if kernel.has_hyperplane else None
    machines = Machines(
        vectors=_vectors(data.matrix, support, kernel) if w is None else np.empty((support.size, 0)),
        terms=Terms.of(len(sides), owners, positions[rows], coefficients),
        intercepts=fitted.intercepts,
        sides=sides,
        dual=Dual(data.rows[support], classes, bounds, fitted.divisors.copy(), fitted.steps.copy()),
    )
    if w is not None:
        machines = machines.as_w(w)
    if origin is not None and origin.any():
        w = machines.hyperplanes()
        shifts = np.einsum("ij,j->i", w, origin) if isinstance(w, np.ndarray) else w @ origin
        machines = replace(machines, intercepts=machines.intercepts - shifts)
    return machines


def _w_to_store(
    data: Prepared, formulation: Formulation, vectors: int, fitted: Fitted, hyperplanes: Callable[[], list[Matrix]]
) -> Matrix | None:
    """None where the vectors are to be stored: where they are small, or smaller than w.

    There is no such choice if the intercept is a weight, or if an unconverged fit has a better w than their sum.
    """
    machines = fitted.intercepts.size
    rows = rows_at_hand(data.matrix)
    vector_bytes = vectors * _bytes(rows) / rows.shape[0]
    has_choice = data.settings.intercept_scaling is None and all(w is None for w in fitted.primal_w)
    if has_choice and (vector_bytes <= MOST_VECTOR_BYTES or machines >= vectors or not formulation.sums_to_zero):
        return None
    if is_sparse(rows):
        from scipy.sparse import vstack

        w = csr(vstack([csr(plane) for plane in hyperplanes()], format="csr"))
    else:
        w = np.vstack([dense(plane) for plane in hyperplanes()])
    return None if has_choice and _bytes(w) >= vector_bytes else w


def _bytes(matrix: Matrix) -> int:
    """In a model file."""
    return 8 * matrix.size if isinstance(matrix, np.ndarray) else 12 * matrix.nnz


def _vectors(matrix: Matrix, support: Array, kernel: Kernel) -> Matrix:
    if kernel.is_precomputed:
        return support[:, None].astype(np.float64)
    if kernel.is_given:  # the user's function may take anything
        return matrix[support]
    return matrix[support].astype(np.float64, copy=False)


def assemble_report(data: Prepared, machines: Machines, fitted: Fitted, seconds: float) -> Report:
    report = Report(
        status=STATUSES[fitted.statuses.max()],
        n_samples=int(np.count_nonzero(data.weights)),
        n_features=data.encoding.width,
        n_support=machines.solved.vector_count,
        dual_objective=float(fitted.dual_objectives.sum()),
        kkt_violation=float(fitted.violations.max()),
        duality_gap=float(fitted.gaps.sum()),
        seconds=seconds,
        kkt_bound=float(fitted.violation_bounds.max()),
        tolerance=float(fitted.tolerances.max()),
    )
    if not (math.isfinite(report.dual_objective) and np.isfinite(machines.intercepts).all()):
        raise DataError("The solution overflows. Scale the features, or lower C.")
    return report
