"""From fitted machines to a model that holds each support vector once."""

import math
from dataclasses import replace

import numpy as np

from fastsvm.arrays import Array, Matrix, distinct
from fastsvm.errors import DataError
from fastsvm.fit.formulations import Fitted, bounds
from fastsvm.fit.job import Job
from fastsvm.fit.preparation import Prepared
from fastsvm.model.machines import Machines, class_pairs
from fastsvm.model.model import Model
from fastsvm.model.report import Report
from fastsvm.settings import Settings
from fastsvm.solver.solution import STATUSES


def assemble(
    data: Prepared, settings: Settings, fitted: Fitted, origin: Array | None, fingerprint: str, job: Job
) -> Model:
    """`origin` is the point that a linear kernel's rows were measured from."""
    machines = _machines(data, settings, fitted)
    if origin is not None and origin.any():
        w = machines.hyperplanes(balanced=True)
        shifts = np.einsum("ij,j->i", w, origin) if isinstance(w, np.ndarray) else w @ origin
        machines = replace(machines, intercepts=machines.intercepts - shifts)
    report = Report(
        status=STATUSES[fitted.statuses.max()],
        n_samples=int(np.count_nonzero(data.weights)),
        n_features=data.encoding.width,
        n_support=machines.support.size,
        dual_objective=float(fitted.dual_objectives.sum()),
        kkt_violation=float(fitted.violations.max()),
        duality_gap=float(fitted.gaps.sum()),
        seconds=job.seconds,
    )
    if not (math.isfinite(report.dual_objective) and np.isfinite(machines.intercepts).all()):
        raise DataError("The solution overflows. Scale the features, or lower C.")
    if settings.task == "regress" and settings.nu is not None:
        settings = replace(settings, epsilon=float(fitted.tubes[0]) * data.target_scaling[1])
    labels = data.classes, data.class_weights, fitted.sigmoids if settings.probability else None
    return Model(settings, machines, report, data.encoding, data.scaling, *labels, data.target_scaling, fingerprint)


def _machines(data: Prepared, settings: Settings, fitted: Fitted) -> Machines:
    count, groups = data.weights.size, 1 if data.classes is None else data.classes.size
    codes = data.target if groups > 1 else np.zeros(count, np.int64)
    owners, rows, values = fitted.support
    support = distinct(rows)
    support = support[codes[support].argsort(kind="stable")]
    positions = np.empty(count, np.int64)
    positions[support] = np.arange(support.size)
    first, second = class_pairs(groups).take(owners, axis=0).T
    coefficients = np.zeros((max(1, groups - 1), support.size))
    lines = np.where(codes[rows] == second, first, second - 1)
    coefficients[lines, positions[rows]] = values
    return Machines(
        vectors=_vectors(data.matrix, support, settings),
        support=data.rows[support],
        counts=np.bincount(codes[support], minlength=groups),
        coefficients=coefficients,
        intercepts=fitted.intercepts,
        bounds=bounds(settings, data.weights[support]),
        divisors=fitted.divisors.copy(),
        steps=fitted.steps.copy(),
    )


def _vectors(matrix: Matrix, support: Array, settings: Settings) -> Matrix:
    if settings.kernel == "precomputed":
        return np.empty((support.size, 0))
    return matrix[support] if callable(settings.kernel) else matrix[support].astype(np.float64, copy=False)
