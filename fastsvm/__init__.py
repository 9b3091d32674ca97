"""Exact kernel support vector machines, fast, with a proof of optimality."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Exported lazily: the command line must start without NumPy, Numba or scikit-learn.
_HOMES = {
    "SVC": "estimators.classifiers",
    "NuSVC": "estimators.classifiers",
    "SVR": "estimators.regressors",
    "NuSVR": "estimators.regressors",
    "OneClassSVM": "estimators.outliers",
    "LinearSVC": "estimators.linear",
    "LinearSVR": "estimators.linear",
    "SVCCV": "estimators.search",
    "SVRCV": "estimators.search",
    "train": "api.functions",
    "tune": "api.functions",
    "Model": "model.model",
    "load": "model.model_file",
    "fit_parquet": "cluster.training",
    "Job": "fit.job",
    "Checkpoint": "fit.checkpoint",
    "Roles": "tables.options",
    "ReadOptions": "tables.options",
    "ClusterError": "errors",
    "DataError": "errors",
    "DeviceError": "errors",
    "FastsvmError": "errors",
    "InstallationError": "errors",
    "ModelError": "errors",
    "NotSeparableError": "errors",
    "SettingsError": "errors",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'fastsvm' has no attribute {name!r}")
    return getattr(import_module(f"fastsvm.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
