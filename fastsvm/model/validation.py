"""Checks on a model that came from a file. Compiled code trusts every shape and index that passes them."""

import math
from typing import Any

import numpy as np

from fastsvm.limits import MAX_CLASSES, MAX_FEATURE_INDEX
from fastsvm.model.model import Model
from fastsvm.model.report import STATUSES


def require(holds: Any, part: str) -> None:
    if not holds:
        raise ValueError(f"bad {part}")


def check_model(model: Model) -> None:
    """Raises ValueError with the name of the first bad part."""
    settings, width = model.settings, model.encoding.width
    require(width <= MAX_FEATURE_INDEX + 1, "width")
    require(not isinstance(settings.gamma, str) and settings.class_weight is None and settings.scale, "settings")
    require(settings.probability == (model.calibration is not None), "calibration")
    require(isinstance(model.fingerprint, str), "fingerprint")
    require(all(map(math.isfinite, model.target_scaling)) and model.target_scaling[1] > 0, "target_scaling")
    _check_machines(model, _check_classes(model))
    _check_report(model)
    require((model.scaling is None) == (settings.scale == "none"), "scaling")
    if model.scaling is not None:
        _check("scale_offset", model.scaling.offset, np.float64, (width,))
        _check("scale_factor", model.scaling.factor, np.float64, (width,), least=5e-324)


def _check(name: str, array: Any, dtype: type, shape: tuple[int, ...], least: float = -math.inf) -> None:
    require(array is not None and array.dtype == dtype and array.shape == shape, f"shape or type of {name}")
    require(np.isfinite(array).all() and (array >= least).all(), f"values in {name}")


def _check_classes(model: Model) -> int:
    """Returns how many groups the vectors come in."""
    classes, spellings = model.classes, model.encoding.spellings
    require((classes is not None) == (model.settings.task == "classify"), "classes")
    if classes is None:
        return 1
    require(classes.ndim == 1 and classes.dtype.kind in "biufUSMm" and 2 <= classes.size <= MAX_CLASSES, "classes")
    require(
        np.unique(classes).size == classes.size and (spellings is None or len(spellings) == classes.size), "classes"
    )
    if classes.dtype.kind == "U":
        "".join(classes.tolist()).encode()  # raises on a code point that is no character
    _check("class_weights", model.class_weights, np.float64, classes.shape, least=0)
    return classes.size


def _check_machines(model: Model, groups: int) -> None:
    machines, width, pairs = model.machines, model.encoding.width, max(1, groups * (groups - 1) // 2)
    count, is_precomputed = machines.support.size, model.settings.kernel == "precomputed"
    _check("support", machines.support, np.int64, (count,), least=0)
    require(not is_precomputed or (machines.support < width).all(), "support")
    _check("counts", machines.counts, np.int64, (groups,), least=0)
    require(sum(machines.counts.tolist()) == count, "counts")
    _check("coefficients", machines.coefficients, np.float64, (max(1, groups - 1), count))
    _check("intercepts", machines.intercepts, np.float64, (pairs,))
    _check("divisors", machines.divisors, np.float64, (pairs,), least=5e-324)
    _check("steps", machines.steps, np.int64, (pairs,), least=0)
    _check("bounds", np.minimum(machines.bounds, np.float64(1)), np.float64, (count,), least=5e-324)  # may be infinite
    vectors = machines.vectors
    require(vectors.shape == (count, 0 if is_precomputed else width) and vectors.dtype == np.float64, "vectors")
    require(np.isfinite(vectors if isinstance(vectors, np.ndarray) else vectors.data).all(), "values in vectors")
    if model.calibration is not None:
        _check("calibration", model.calibration, np.float64, (pairs, 2))


def _check_report(model: Model) -> None:
    report = model.report
    figures = report.dual_objective, report.kkt_violation, report.duality_gap, report.seconds
    require(report.status in STATUSES and all(type(figure) in (int, float) for figure in figures), "report")
    require(all(type(count) is int for count in (report.n_samples, report.n_features, report.n_support)), "report")
    require((report.n_features, report.n_support) == (model.encoding.width, model.machines.support.size), "report")
