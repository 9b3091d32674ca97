"""SVR and NuSVR."""

from typing import Any

from sklearn.base import RegressorMixin

from fastsvm.arrays import Array
from fastsvm.estimators.base import BaseSVM
from fastsvm.model.model import Model


class BaseSVR(RegressorMixin, BaseSVM):
    _task = "regress"

    def predict(self, X: Any) -> Array:
        """A value for each row of X."""
        return self._ask(Model.predict, X)


class SVR(BaseSVR):
    """Regression that ignores errors up to `epsilon`, as sklearn.svm.SVR. See SVC for the further parameters."""

    _own_settings = ("C", "epsilon")

    def __init__(
        self,
        *,
        C: float = 1.0,
        epsilon: float = 0.1,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        tol: float = 1e-3,
        cache_size: float | None = None,
        verbose: bool | int = False,
        max_iter: int = -1,
        n_jobs: int | None = None,
        time_limit: float | None = None,
        warm_start: bool = False,
        client: Any = None,
        device: str = "cpu",
    ) -> None:
        self._store(locals())


class NuSVR(BaseSVR):
    """Like SVR, but epsilon is found so that at most a share `nu` of the rows lies outside it."""

    _own_settings = ("C", "nu")

    def __init__(
        self,
        *,
        nu: float = 0.5,
        C: float = 1.0,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        tol: float = 1e-3,
        cache_size: float | None = None,
        verbose: bool | int = False,
        max_iter: int = -1,
        n_jobs: int | None = None,
        time_limit: float | None = None,
        warm_start: bool = False,
        client: Any = None,
        device: str = "cpu",
    ) -> None:
        self._store(locals())
