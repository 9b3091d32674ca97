"""LinearSVC and LinearSVR."""

import math
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin

from fastsvm.arrays import Array, dense, read_only
from fastsvm.errors import SettingsError
from fastsvm.estimators.base import BaseSVM
from fastsvm.fit.preparation import TrainingData
from fastsvm.model.model import Model
from fastsvm.settings import check_number


class BaseLinear(BaseSVM):
    _losses: ClassVar[dict[str, str]]  # from scikit-learn's names to those of Settings
    kernel = "linear"
    cache_size = 1024
    loss: str
    dual: bool | str
    fit_intercept: bool
    intercept_scaling: float

    def _settings(self) -> dict[str, Any]:
        if self.loss not in self._losses:
            raise SettingsError(f"loss must be one of {', '.join(self._losses)}, not {self.loss!r}.")
        if self.dual not in ("auto", True, False):
            raise SettingsError(f"dual must be 'auto', True or False, not {self.dual!r}.")
        if self.fit_intercept not in (True, False):
            raise SettingsError(f"fit_intercept must be True or False, not {self.fit_intercept!r}.")
        if self.fit_intercept:
            check_number("intercept_scaling", self.intercept_scaling, "above 0 and below 1e50", 0, 1e50)
        return {name: getattr(self, name) for name in ("kernel", "C", "tol", "max_iter", *self._own_settings)} | {
            "loss": self._losses[self.loss],
            "intercept_scaling": self.intercept_scaling if self.fit_intercept else 0.0,
        }

    def _keep_support_vectors(self, data: TrainingData) -> None:
        """scikit-learn's linear estimators have none, and they may be most of the data."""

    def predict(self, X: Any) -> Array:
        """A label or a value for each row of X."""
        return self._ask(Model.predict, X)

    @property
    def coef_(self) -> Array:
        """w, as a dense array: one row for each machine of a classifier."""
        w = read_only(dense(self._model.machines.hyperplanes()))
        return w[0] if self._model.is_regression else w

    @property
    def intercept_(self) -> Any:
        """b for each machine, or 0.0 without an intercept."""
        return read_only(self._model.machines.intercepts) if self._model.settings.intercept_scaling else 0.0

    @property
    def n_iter_(self) -> int:
        """The most steps of any machine. A step is about one pass over the rows."""
        return int(np.max(super().n_iter_))


class LinearSVC(ClassifierMixin, BaseLinear):
    """A linear classifier with the parameters, objective and attributes of sklearn.svm.LinearSVC, proved optimal.

    `penalty="l1"` and `multi_class="crammer_singer"` are refused. `dual` and `random_state` change nothing, since the
    optimum is unique. `tol` bounds the KKT violation. See SVC for `n_jobs`, `time_limit`, `warm_start` and `client`.
    """

    _task = "classify"
    _own_settings = ("class_weight",)
    _losses: ClassVar[dict[str, str]] = {"hinge": "hinge", "squared_hinge": "squared-hinge"}
    penalty: str
    multi_class: str

    def __init__(
        self,
        penalty: str = "l2",
        loss: str = "squared_hinge",
        *,
        dual: bool | str = "auto",
        tol: float = 1e-4,
        C: float = 1.0,
        multi_class: str = "ovr",
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: Mapping[Any, float] | str | None = None,
        verbose: bool | int = 0,
        random_state: Any = None,
        max_iter: int = 1000,
        n_jobs: int | None = None,
        time_limit: float | None = None,
        warm_start: bool = False,
        client: Any = None,
    ) -> None:
        self._store(locals())

    def _settings(self) -> dict[str, Any]:
        if self.penalty != "l2":
            raise SettingsError(
                f"penalty={self.penalty!r} is not supported, only 'l2'. scikit-learn's LinearSVC has l1."
            )
        if self.multi_class != "ovr":
            raise SettingsError(
                f"multi_class={self.multi_class!r} is not supported, only 'ovr'. "
                "scikit-learn's LinearSVC has crammer_singer."
            )
        settings = super()._settings()
        check_number("C", settings["C"], "above 0 and finite; SVC has the hard margin", 0, math.inf)
        return settings | {"multiclass": "ovr"}

    def decision_function(self, X: Any) -> Array:
        """For two classes, a score that is positive for the second. For more, a score for each class."""
        return self._ask(Model.decision_function, X)

    @property
    def classes_(self) -> Array | None:
        """The labels, sorted."""
        return self._model.classes


class LinearSVR(RegressorMixin, BaseLinear):
    """A linear regression with the parameters, objective and attributes of sklearn.svm.LinearSVR. See LinearSVC."""

    _task = "regress"
    _own_settings = ("epsilon",)
    _losses: ClassVar[dict[str, str]] = {"epsilon_insensitive": "hinge", "squared_epsilon_insensitive": "squared-hinge"}

    def __init__(
        self,
        *,
        epsilon: float = 0.0,
        tol: float = 1e-4,
        C: float = 1.0,
        loss: str = "epsilon_insensitive",
        fit_intercept: bool = True,
        intercept_scaling: float = 1.0,
        dual: bool | str = "auto",
        verbose: bool | int = 0,
        random_state: Any = None,
        max_iter: int = 1000,
        n_jobs: int | None = None,
        time_limit: float | None = None,
        warm_start: bool = False,
        client: Any = None,
    ) -> None:
        self._store(locals())

    def _settings(self) -> dict[str, Any]:
        settings = super()._settings()
        check_number("epsilon", settings["epsilon"], "0 or more", 0, math.inf, "[)")
        return settings
