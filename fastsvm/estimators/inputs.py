"""scikit-learn's input validation, with a short cut for arrays that plainly pass it.

On a small fit or a single prediction, the full validation would take longer than the work.
"""

from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_consistent_length, column_or_1d, validate_data

from fastsvm.arrays import Array, Matrix, csr, distinct, is_sparse
from fastsvm.errors import DataError
from fastsvm.kernels.function import Precomputed


def is_precomputed(estimator: Any) -> bool:
    """From the parameter as it was given, which has not been checked yet."""
    return estimator.kernel == Precomputed.name


def features(estimator: Any, data: Any, reset: bool, is_checked_later: bool = False) -> Matrix:
    """A float32 or float64 array, or CSR. With `reset`, the estimator notes the columns.

    It is finite, unless it `is_checked_later`.
    """
    if is_sparse(data) and is_precomputed(estimator):
        raise TypeError("Sparse precomputed kernels are not supported.")
    if reset and is_precomputed(estimator):
        is_checked_later = True  # with its symmetry, in one pass over it
    if _is_plain(data, is_checked_later) and not hasattr(estimator, "feature_names_in_"):
        if reset:
            estimator.n_features_in_ = data.shape[1]
        if estimator.n_features_in_ == data.shape[1]:
            return csr(data) if is_sparse(data) else data
    if callable(estimator.kernel) and not is_sparse(data):
        return _as_given(estimator, data, reset)
    data = validate_data(estimator, data, reset=reset, accept_sparse="csr", dtype=[np.float64, np.float32], order="C")
    return csr(data) if is_sparse(data) else data


def _as_given(estimator: Any, data: Any, reset: bool) -> Array:
    """For the user's own kernel: a table keeps its type and its NaN, and anything else is one object per row."""
    try:
        array = np.asarray(data)
    except ValueError:  # rows of different lengths
        array = None
    if array is None or array.ndim < 2:
        return np.fromiter(data, object, len(data))
    validate_data(estimator, data, reset=reset, skip_check_array=True)
    return array


def _is_plain(data: Any, is_checked_later: bool) -> bool:
    if type(data) is np.ndarray and data.flags.c_contiguous:
        values = data.reshape(-1)
    elif is_sparse(data) and data.format == "csr":
        values = data.data
    else:
        return False
    if data.ndim != 2 or 0 in data.shape or (values.dtype != np.float64 and values.dtype != np.float32):
        return False
    if is_checked_later:
        return True
    return bool(np.isfinite(values).all() if values.size < 1 << 16 else abs(np.einsum("i->", values)) < np.inf)


def labels(estimator: Any, y: Any, matrix: Matrix) -> tuple[Array, Array]:
    """The classes in order, and each row's position among them."""
    y = _column(estimator, y, matrix)
    classes = distinct(y) if y.dtype.kind in "biufU" else None
    if classes is None or (y.dtype.kind == "f" and not (np.isfinite(classes).all() and (classes % 1 == 0).all())):
        check_classification_targets(y)
        classes = np.unique(y)
    return classes, np.searchsorted(classes, y)


def values(estimator: Any, y: Any, matrix: Matrix) -> Array:
    y = _column(estimator, y, matrix)
    if y.dtype == np.float64 and np.isfinite(y).all():
        return y
    return check_array(y, ensure_2d=False, dtype=np.float64, input_name="y")


def _column(estimator: Any, y: Any, matrix: Matrix) -> Array:
    if type(y) is np.ndarray and y.shape == matrix.shape[:1]:
        return y
    if y is None:
        raise DataError(f"{type(estimator).__name__} requires y to be passed, but the target y is None.")
    y = column_or_1d(y, warn=True)
    check_consistent_length(matrix, y)
    return y


def weights(sample_weight: Any, matrix: Matrix) -> Array | None:
    if sample_weight is None:
        return None
    array = np.array(np.asarray(sample_weight), np.float64)
    array = np.full(matrix.shape[0], array) if array.ndim == 0 else array
    if array.shape != matrix.shape[:1]:
        raise DataError(f"sample_weight has shape {array.shape}, but X has {matrix.shape[0]} rows.")
    return array


def seed(random_state: Any) -> Any:
    """None is seed 0, so that the same call gives the same model."""
    given = random_state or 0
    return given if isinstance(given, Integral) else check_random_state(given).randint(2**31 - 1)
