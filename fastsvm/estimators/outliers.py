"""OneClassSVM."""

from typing import Any

from sklearn.base import OutlierMixin

from fastsvm.arrays import Array
from fastsvm.estimators.base import BaseSVM
from fastsvm.model.model import Model


class OneClassSVM(OutlierMixin, BaseSVM):
    """A boundary around all but a share `nu` of the rows, as sklearn.svm.OneClassSVM. SVC lists more parameters."""

    _task = "outliers"
    _own_settings = ("nu",)

    def __init__(
        self,
        *,
        nu: float = 0.5,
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

    def predict(self, X: Any) -> Array:
        """1 for an inlier, -1 for an outlier."""
        return self._ask(Model.predict, X)

    def decision_function(self, X: Any) -> Array:
        """A score that is 0 or more for an inlier."""
        return self._ask(Model.decision_function, X)

    def score_samples(self, X: Any) -> Array:
        """The score without its offset."""
        return self.decision_function(X) + self.offset_

    @property
    def offset_(self) -> Array:
        """The value of `score_samples` on the boundary."""
        return -self.intercept_
