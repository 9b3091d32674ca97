"""The current format of the model file, which docs/model-file.md describes.

Every key and array of the file is named here or in `Encoding`'s JSON, so renaming a field changes no file. A change to
a released format raises `archive.FORMAT`, and adds a step to migrations.py.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from fastsvm.arrays import Array, Matrix, csr
from fastsvm.errors import ModelError
from fastsvm.model.archive import require
from fastsvm.model.machines import Dual, Machines
from fastsvm.model.model import Model
from fastsvm.model.packing import pack, unpack
from fastsvm.model.report import Report, finite_json
from fastsvm.model.terms import Terms
from fastsvm.preprocess.encoding import Encoding
from fastsvm.preprocess.scaling import Scaling
from fastsvm.settings import Settings

# Each table goes from a name in the file to the field that it holds.
SETTINGS_KEYS = {
    "task": "task",
    "kernel": "kernel",
    "gamma": "gamma",
    "degree": "degree",
    "coef0": "coef0",
    "C": "C",
    "nu": "nu",
    "epsilon": "epsilon",
    "loss": "loss",
    "intercept_scaling": "intercept_scaling",
    "multiclass": "multiclass",
    "scale": "scale",
    "probability": "probability",
    "decide": "decide",
    "break_ties": "break_ties",
    "tol": "tol",
    "max_iter": "max_iter",
    "shrinking": "shrinking",
    "seed": "seed",
}
REPORT_KEYS = {
    "status": "status",
    "n_samples": "n_samples",
    "n_features": "n_features",
    "n_support": "n_support",
    "dual_objective": "dual_objective",
    "kkt_violation": "kkt_violation",
    "kkt_bound": "kkt_bound",
    "tolerance": "tolerance",
    "duality_gap": "duality_gap",
    "seconds": "seconds",
}
MACHINE_ARRAYS = {"intercepts": "intercepts", "sides": "sides"}
TERM_ARRAYS = {"term_starts": "starts", "term_vectors": "positions", "term_coefficients": "coefficients"}
SPARSE_VECTOR_ARRAYS = {"vector_values": "data", "vector_columns": "indices", "vector_starts": "indptr"}
# Any of these may be absent.
DUAL_ARRAYS = {
    "support": "rows",
    "support_classes": "classes",
    "bounds": "bounds",
    "divisors": "divisors",
    "steps": "steps",
}
# Of a model that stores w, the arrays of its expansion have this before their names, and are packed.
EXPANSION = "expansion_"
SCALING_ARRAYS = {"scale_offset": "offset", "scale_factor": "factor", "scale_columns": "columns"}
MODEL_ARRAYS = {
    "classes": "classes",
    "class_weights": "class_weights",
    "calibration": "calibration",
    "typical_row": "typical_row",
    "errors": "errors",
}


def settings_json(settings: Settings) -> dict[str, Any]:
    """An infinite C becomes null."""
    return finite_json(_by_file_name(SETTINGS_KEYS, settings))


def header_of(model: Model) -> dict[str, Any]:
    return {
        "settings": settings_json(model.settings),
        "encoding": model.encoding.to_json(),
        "report": finite_json(_by_file_name(REPORT_KEYS, model.report)),
        "target_scaling": model.target_scaling,
        "fingerprint": model.fingerprint,
        "threshold": model.threshold,
        "positive": model.positive,
    }


def arrays_of(model: Model) -> dict[str, Array]:
    machines = model.machines
    arrays = _by_file_name(MACHINE_ARRAYS, machines)
    arrays |= _by_file_name(TERM_ARRAYS, machines.terms)
    arrays |= _by_file_name(MODEL_ARRAYS, model)
    if isinstance(machines.vectors, np.ndarray):
        arrays["vectors"] = machines.vectors
    else:
        arrays |= _by_file_name(SPARSE_VECTOR_ARRAYS, machines.vectors)
    if machines.dual is not None:
        arrays |= _by_file_name(DUAL_ARRAYS, machines.dual)
    if machines.expansion is not None:
        expansion = _by_file_name(TERM_ARRAYS, machines.expansion.terms)
        for name, array in (expansion | _by_file_name(DUAL_ARRAYS, machines.expansion.dual)).items():
            arrays |= pack(EXPANSION + name, array)
    if model.scaling is not None:
        arrays |= _by_file_name(SCALING_ARRAYS, model.scaling)
    if model.classes is not None and model.classes.dtype == object:
        arrays["classes"] = _typed_labels(model.classes)
    return {name: array for name, array in arrays.items() if array is not None}


def read_model(header: Mapping[str, Any], arrays: Mapping[str, Array]) -> Model:
    """The result has yet to pass `check_model`."""
    encoding = Encoding.from_json(header["encoding"])
    offset, spread = header["target_scaling"]
    return Model(
        settings=_read_settings(header["settings"]),
        machines=_read_machines(arrays, encoding.width),
        report=_read_report(header["report"]),
        encoding=encoding,
        scaling=_read_scaling(arrays, header["settings"]["scale"]),
        target_scaling=(float(offset), float(spread)),
        fingerprint=header["fingerprint"],
        threshold=float(header["threshold"]),
        positive=header["positive"],
        **_by_field(MODEL_ARRAYS, arrays),
    )


def _by_file_name(names: Mapping[str, str], record: object) -> dict[str, Any]:
    return {name: getattr(record, field) for name, field in names.items()}


def _by_field(names: Mapping[str, str], stored: Mapping[str, Any]) -> dict[str, Any]:
    return {field: stored[name] for name, field in names.items() if name in stored}


def _read_settings(stored: Mapping[str, Any]) -> Settings:
    require(stored.keys() == SETTINGS_KEYS.keys(), "settings")
    fields = _by_field(SETTINGS_KEYS, stored)
    if fields["C"] is None:
        fields["C"] = math.inf
    return Settings(**fields)


def _read_scaling(arrays: Mapping[str, Array], method: str) -> Scaling | None:
    if "scale_factor" not in arrays:
        return None
    return Scaling(**_by_field(SCALING_ARRAYS, arrays)).with_method(method)


def _read_report(stored: Mapping[str, Any]) -> Report:
    require(stored.keys() == REPORT_KEYS.keys(), "report")
    fields = _by_field(REPORT_KEYS, stored)
    return Report(**{field: value for field, value in fields.items() if value is not None})


def _read_machines(arrays: Mapping[str, Array], width: int) -> Machines:
    return Machines(
        vectors=arrays["vectors"] if "vectors" in arrays else _read_sparse_vectors(arrays, width),
        terms=Terms(**_by_field(TERM_ARRAYS, arrays)),
        dual=Dual(**_by_field(DUAL_ARRAYS, arrays)) if "support" in arrays else None,
        expansion=_read_expansion(arrays) if f"{EXPANSION}support_values" in arrays else None,
        **_by_field(MACHINE_ARRAYS, arrays),
    )


def _read_expansion(arrays: Mapping[str, Array]) -> Machines:
    own = {name: unpack(EXPANSION + name, arrays) for name in (*TERM_ARRAYS, *DUAL_ARRAYS)}
    own["term_vectors"] = own["term_vectors"].astype(np.uint32)
    return Machines(
        vectors=np.empty((own["support"].size, 0)),
        terms=Terms(**_by_field(TERM_ARRAYS, own)),
        dual=Dual(**_by_field(DUAL_ARRAYS, own)),
        **_by_field(MACHINE_ARRAYS, arrays),
    )


def _read_sparse_vectors(arrays: Mapping[str, Array], width: int) -> Matrix:
    """Checked here, since SciPy's compiled code trusts the indices."""
    values, columns, starts = (arrays[name] for name in SPARSE_VECTOR_ARRAYS)
    require(columns.dtype.kind == starts.dtype.kind == "i", "vectors")
    require(values.shape == columns.shape == (starts[-1],), "vectors")
    require(starts[0] == 0 and (starts[1:] >= starts[:-1]).all(), "vector_starts")
    require(((columns >= 0) & (columns < width)).all(), "vector_columns")
    return csr((values, columns, starts), (starts.size - 1, width))


def _typed_labels(classes: Array) -> Array:
    typed = np.array(classes.tolist())
    if typed.dtype == object or typed.tolist() != classes.tolist():
        raise ModelError("A model file holds labels that are text, numbers or booleans. Pickle the estimator instead.")
    return typed
