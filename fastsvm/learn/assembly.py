"""From fitted machines to a model that holds each support vector once."""

import math
from dataclasses import replace

import numpy as np

from fastsvm.errors import DataError
from fastsvm.learn.formulations import Machine, bounds
from fastsvm.learn.job import Job
from fastsvm.learn.preparation import Prepared
from fastsvm.matrices import Array, Matrix
from fastsvm.model.machines import Machines, class_pairs
from fastsvm.model.model import Model
from fastsvm.model.report import STATUSES, Report
from fastsvm.settings import Settings


def assemble(
    data: Prepared,
    settings: Settings,
    fitted: list[Machine],
    calibration: Array | None,
    origin: Array | None,
    fingerprint: str,
    job: Job,
) -> Model:
    """`origin` is the point that a linear kernel's rows were measured from."""
    machines = _machines(data, settings, fitted)
    if origin is not None and origin.any():
        w = machines.hyperplanes(balanced=True)
        shifts = np.einsum("ij,j->i", w, origin) if isinstance(w, np.ndarray) else w @ origin
        machines = replace(machines, intercepts=machines.intercepts - shifts)
    report = Report(
        status=max((machine.status for machine in fitted), key=STATUSES.index),
        n_samples=int(np.count_nonzero(data.weights)),
        n_features=data.encoding.width,
        n_support=machines.support.size,
        dual_objective=sum(machine.dual_objective for machine in fitted),
        kkt_violation=max(machine.violation for machine in fitted),
        duality_gap=sum(machine.gap for machine in fitted),
        seconds=job.seconds,
    )
    if not (math.isfinite(report.dual_objective) and np.isfinite(machines.intercepts).all()):
        raise DataError("The solution overflows. Scale the features, or lower C.")
    if settings.task == "regress" and settings.nu is not None:
        settings = replace(settings, epsilon=fitted[0].tube * data.target_scaling[1])
    labels = data.classes, data.class_weights, calibration
    return Model(settings, machines, report, data.encoding, data.scaling, *labels, data.target_scaling, fingerprint)


def _machines(data: Prepared, settings: Settings, fitted: list[Machine]) -> Machines:
    count, groups = data.weights.size, 1 if data.classes is None else data.classes.size
    codes = data.target if groups > 1 else np.zeros(count, np.int64)
    rows = np.concatenate([machine.rows for machine in fitted])
    support = np.bincount(rows, minlength=count).nonzero()[0]
    support = support[codes[support].argsort(kind="stable")]
    positions = np.empty(count, np.int64)
    positions[support] = np.arange(support.size)
    first, second = np.array(class_pairs(groups)).repeat([machine.rows.size for machine in fitted], axis=0).T
    coefficients = np.zeros((max(1, groups - 1), support.size))
    lines = np.where(codes[rows] == second, first, second - 1)
    coefficients[lines, positions[rows]] = np.concatenate([machine.coefficients for machine in fitted])
    return Machines(
        vectors=_vectors(data.matrix, support, settings),
        support=data.rows[support],
        counts=np.bincount(codes[support], minlength=groups),
        coefficients=coefficients,
        intercepts=np.array([machine.intercept for machine in fitted]),
        bounds=bounds(settings, data.weights[support]),
        divisors=np.array([machine.divisor for machine in fitted]),
        steps=np.array([machine.steps for machine in fitted]),
    )


def _vectors(matrix: Matrix, support: Array, settings: Settings) -> Matrix:
    if settings.kernel == "precomputed":
        return np.empty((support.size, 0))
    return matrix[support] if callable(settings.kernel) else matrix[support].astype(np.float64, copy=False)
