"""Bringing the header and arrays of an earlier format up to the current one, with every prediction unchanged."""

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np

from fastsvm.arrays import Array
from fastsvm.limits import MAX_CLASSES
from fastsvm.model.archive import FORMAT, require
from fastsvm.model.libsvm_layout import read_layout

Contents: TypeAlias = tuple[dict[str, Any], Mapping[str, Array]]


def upgrade(header: dict[str, Any], arrays: Mapping[str, Array]) -> Contents:
    for version in range(header["format"], FORMAT):
        header, arrays = _STEPS[version](header, arrays)
    return header, arrays


def _from_format_1(header: dict[str, Any], old: Mapping[str, Array]) -> Contents:
    settings = header["settings"]
    report = header["report"]
    is_imported = report["status"] == "imported"

    # A model with probabilities predicted the most probable class, and tol was always absolute.
    settings["decide"] = "probable" if settings["probability"] else "scores"
    del settings["class_weight"]
    settings |= {"loss": "hinge", "intercept_scaling": None, "multiclass": "ovo"}
    report["tolerance"] = None if is_imported else settings["tol"]
    report["kkt_bound"] = None
    header |= {"threshold": 0.0, "positive": None}

    # The coefficients were in LIBSVM's layout.
    counts = old["counts"]
    coefficients = old["coefficients"]
    support = old["support"]
    require(counts.dtype == np.int64 and 1 <= counts.size <= MAX_CLASSES and counts.min() >= 0, "counts")
    require(coefficients.shape == (max(1, counts.size - 1), sum(counts.tolist())), "coefficients")
    terms, sides = read_layout(counts, coefficients)
    new = {
        "sides": sides,
        "term_starts": terms.starts,
        "term_vectors": terms.positions,
        "term_coefficients": terms.coefficients,
    }
    if settings["kernel"] == "precomputed":
        new["vectors"] = support[:, None].astype(np.float64)

    kept = list(_UNCHANGED_SINCE_1)
    if not is_imported:  # which had placeholders for all of these
        kept += ["support", "bounds", "divisors", "steps"]
        new["support_classes"] = np.arange(counts.size).repeat(counts)
    return header, {name: old[name] for name in kept if name in old} | new


_UNCHANGED_SINCE_1 = (
    *("vectors", "vector_values", "vector_columns", "vector_starts", "intercepts"),
    *("classes", "class_weights", "calibration", "scale_offset", "scale_factor"),
)
# By the format that each step starts from.
_STEPS: dict[int, Callable[[dict[str, Any], Mapping[str, Array]], Contents]] = {1: _from_format_1}
