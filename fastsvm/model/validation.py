"""Checks on a model that came from a file. Compiled code trusts every shape and index that passes them."""

import math
from typing import Any

import numpy as np

from fastsvm.limits import MAX_CLASSES, MAX_FEATURE_INDEX
from fastsvm.model.archive import require
from fastsvm.model.machines import Dual, Machines, one_against_one, one_against_rest
from fastsvm.model.model import Model
from fastsvm.model.report import FIT_STATUSES, UNPROVED_STATUSES
from fastsvm.preprocess.scaling import Scaling

ABOVE_ZERO = 5e-324


def check_model(model: Model) -> None:
    """Raises ValueError with the name of the first bad part."""
    settings = model.settings
    require(model.encoding.width <= MAX_FEATURE_INDEX + 1, "width")
    require(not isinstance(settings.gamma, str) and settings.scale, "settings")
    require(isinstance(model.fingerprint, str), "fingerprint")
    require(all(map(math.isfinite, model.target_scaling)) and model.target_scaling[1] > 0, "target_scaling")
    _check_vectors(model)
    _check_machines(model.machines, _check_classes(model))
    _check_expansion(model)
    _check_report(model)
    _check_operating_point(model)
    if model.typical_row is not None:
        _check("typical_row", model.typical_row, np.float64, (model.encoding.width,))
    require(settings.probability == (model.calibration is not None), "calibration")
    if model.calibration is not None:
        _check("calibration", model.calibration, np.float64, (model.machines.count, 2))
    require((model.scaling is None) == (settings.scale == "none"), "scaling")
    if model.scaling is not None:
        _check_scaling(model.scaling, model.encoding.width)
        require(model.scaling.columns is None or model.encoding.has_text or not model.scaling.offset.any(), "scaling")


def _check(
    name: str, array: Any, dtype: type, shape: tuple[int, ...], least: float = -math.inf, below: float = math.inf
) -> None:
    require(array is not None and array.dtype == dtype and array.shape == shape, f"shape or type of {name}")
    require(np.isfinite(array).all() and (array >= least).all() and (array < below).all(), f"values in {name}")


def _check_classes(model: Model) -> int:
    """Returns how many there are, where a task without classes has one."""
    classes = model.classes
    spellings = model.encoding.spellings
    require((classes is not None) == (model.settings.task == "classify"), "classes")
    if classes is None:
        return 1
    require(classes.ndim == 1 and classes.dtype.kind in "biufUSMm" and 2 <= classes.size <= MAX_CLASSES, "classes")
    require(np.unique(classes).size == classes.size, "classes")
    require(spellings is None or len(spellings) == classes.size, "classes")
    if classes.dtype.kind == "U":
        "".join(classes.tolist()).encode()  # raises on a code point that is no character
    _check("class_weights", model.class_weights, np.float64, classes.shape, least=0)
    return classes.size


def _check_vectors(model: Model) -> None:
    vectors = model.machines.vectors
    count = model.machines.vector_count
    width = model.encoding.width
    if model.kernel.is_precomputed:
        require(isinstance(vectors, np.ndarray), "vectors")
        _check("vectors", vectors, np.float64, (count, 1), least=0, below=width)
        return
    require(vectors.shape == (count, width) and vectors.dtype == np.float64, "vectors")
    require(np.isfinite(vectors if isinstance(vectors, np.ndarray) else vectors.data).all(), "values in vectors")


def _check_machines(machines: Machines, classes: int) -> None:
    _check("intercepts", machines.intercepts, np.float64, (machines.count,))
    _check("sides", machines.sides, np.int64, (machines.count, 2))
    are_pairs = classes == 2 or (classes > 2 and machines.are_pairs)
    require(np.array_equal(machines.sides, (one_against_one if are_pairs else one_against_rest)(classes)), "sides")
    starts, positions, coefficients = machines.terms
    _check("term_starts", starts, np.int64, (machines.count + 1,))
    require(starts[0] == 0 and (starts[1:] >= starts[:-1]).all(), "term_starts")
    _check("term_vectors", positions, np.uint32, (starts[-1],), below=machines.vector_count)
    _check("term_coefficients", coefficients, np.float64, (starts[-1],))
    if machines.dual is not None:
        _check_dual(machines.dual, machines)


def _check_expansion(model: Model) -> None:
    machines = model.machines
    if machines.expansion is not None:
        require(model.kernel.has_hyperplane and machines.dual is None, "expansion")
        own_terms = machines.expansion.as_w(machines.vectors).terms
        require(
            machines.vector_count == machines.count and all(map(np.array_equal, machines.terms, own_terms)), "terms"
        )
        _check_machines(machines.expansion, machines.class_count)


def _check_dual(dual: Dual, machines: Machines) -> None:
    per_vector = (machines.vector_count,)
    per_machine = (machines.count,)
    _check("support", dual.rows, np.int64, per_vector, least=0)
    _check("support_classes", dual.classes, np.int64, per_vector, least=0, below=machines.class_count)
    finite_bounds = np.minimum(dual.bounds, np.float64(1))
    _check("bounds", finite_bounds, np.float64, per_vector, least=ABOVE_ZERO)
    _check("divisors", dual.divisors, np.float64, per_machine, least=ABOVE_ZERO)
    _check("steps", dual.steps, np.int64, per_machine, least=0)
    if machines.are_pairs:
        sides = machines.sides[machines.terms.owners()]
        require((sides == dual.classes[machines.terms.positions, None]).any(axis=1).all(), "support_classes")


def _check_operating_point(model: Model) -> None:
    has_two_classes = len(model.labels) == 2
    require(math.isfinite(model.threshold) and (has_two_classes or not model.threshold), "threshold")
    require(model.positive is None or (has_two_classes and type(model.positive) is int), "positive")
    require(model.positive in (None, 0, 1), "positive")
    if model.errors is not None:
        _check("errors", model.errors, np.float64, (model.errors.size,), least=0)
        require(model.is_regression and model.errors.size and (np.diff(model.errors) >= 0).all(), "errors")


def _check_scaling(scaling: Scaling, width: int) -> None:
    if scaling.columns is not None:
        _check("scale_columns", scaling.columns, np.int64, (scaling.columns.size,), least=0, below=width)
        require((np.diff(scaling.columns) > 0).all(), "scale_columns")
        width = scaling.columns.size
    _check("scale_offset", scaling.offset, np.float64, (width,))
    _check("scale_factor", scaling.factor, np.float64, (width,), least=ABOVE_ZERO)


def _check_report(model: Model) -> None:
    report = model.report
    require(report.status in (*FIT_STATUSES, *UNPROVED_STATUSES), "report")
    require(report.is_from_solver == (model.machines.solved.dual is not None), "report")
    figures = report.dual_objective, report.kkt_violation, report.kkt_bound, report.tolerance, report.duality_gap
    require(all(type(figure) in (int, float) for figure in (*figures, report.seconds)), "report")
    require(all(type(count) is int for count in (report.n_samples, report.n_features, report.n_support)), "report")
    require(
        (report.n_features, report.n_support) == (model.encoding.width, model.machines.solved.vector_count), "report"
    )
