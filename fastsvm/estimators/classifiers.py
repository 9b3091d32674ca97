"""SVC and NuSVC."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils.metaestimators import available_if

from fastsvm.arrays import Array
from fastsvm.errors import SettingsError
from fastsvm.estimators import inputs
from fastsvm.estimators.base import BaseSVM
from fastsvm.model.model import Model


def _has_probabilities(estimator: "BaseSVC") -> bool:
    if not estimator._probability:
        raise AttributeError("predict_proba is not available when probability=False")
    return True


class BaseSVC(ClassifierMixin, BaseSVM):
    _task = "classify"
    probability: bool | str
    decide: str
    class_weight: Mapping[Any, float] | str | None
    decision_function_shape: str
    break_ties: bool | str
    random_state: Any

    @property
    def _probability(self) -> Any:
        return False if self.probability == "deprecated" else self.probability  # which is scikit-learn's default

    def _settings(self) -> dict[str, Any]:
        if self.decision_function_shape not in ("ovr", "ovo"):
            raise SettingsError(f"decision_function_shape must be ovr or ovo, not {self.decision_function_shape!r}.")
        if self.break_ties not in ("auto", True, False):
            raise SettingsError(f"break_ties must be 'auto', True or False, not {self.break_ties!r}.")
        return super()._settings() | {
            "probability": self._probability,
            "decide": self.decide,
            "class_weight": self.class_weight,
            "break_ties": bool(self.break_ties),
            "seed": inputs.seed(self.random_state),
        }

    @property
    def _model(self) -> Model:
        """With the rule for labels as it is set now: scikit-learn allows `break_ties` to change after the fit."""
        model = super()._model
        settings = model.settings
        decide = self.decide if settings.probability else settings.decide
        if (bool(self.break_ties), decide) != (settings.break_ties, settings.decide):
            return replace(model, settings=replace(settings, break_ties=bool(self.break_ties), decide=decide))
        return model

    def predict(self, X: Any) -> Array:
        """The class with the largest decision value or, with decide="probable", the most probable one."""
        return self._ask(Model.predict, X)

    def decision_function(self, X: Any) -> Array:
        """For two classes, a score that is positive for the second. For more, a score for each class or pair."""
        if self.decision_function_shape == "ovo" and self._sign < 0:
            return -self._ask(Model.machine_scores, X)
        return self._ask(Model.decision_function, X)

    @available_if(_has_probabilities)
    def predict_proba(self, X: Any) -> Array:
        """The probability of each of `classes_`, at their frequencies in the training data. Needs probability=True."""
        if self._model.calibration is None:
            raise NotFittedError("predict_proba is not available when fitted with probability=False")
        return self._ask(Model.predict_proba, X)

    @available_if(_has_probabilities)
    def predict_log_proba(self, X: Any) -> Array:
        """The logarithm of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    @property
    def classes_(self) -> Array | None:
        """The labels, sorted."""
        return self._model.classes

    @property
    def class_weight_(self) -> Array | None:
        """What each class's C was multiplied by."""
        return self._model.class_weights

    @property
    def probA_(self) -> Array:
        """LIBSVM's sigmoid: the earlier class has probability 1 / (1 + exp(A * its score + B))."""
        return np.empty(0) if self._model.calibration is None else -self._model.calibration[:, 0]

    @property
    def probB_(self) -> Array:
        """See `probA_`."""
        return np.empty(0) if self._model.calibration is None else self._model.calibration[:, 1]


class SVC(BaseSVC):
    """C-support vector classification, with the parameters and attributes of sklearn.svm.SVC.

    C=float("inf") is the exact hard margin, and raises NotSeparableError where there is none. The kernel may also be
    "laplacian". `n_jobs` is the number of threads, by default all usable cores. `time_limit` is in seconds.
    `warm_start` continues from the previous fit. `client` fits on a Dask cluster: a Client, a scheduler's address or
    "local". `probability` changes no label, unless `decide` is "probable". `report_` holds the proof of optimality.
    `device="cuda"` fits and predicts on an NVIDIA card where that pays, and `device_` says where the fit ran.
    """

    _own_settings = ("C",)

    def __init__(
        self,
        *,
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
        probability: bool = False,
        decide: str = "scores",
        class_weight: Mapping[Any, float] | str | None = None,
        decision_function_shape: str = "ovr",
        break_ties: bool | str = "auto",
        random_state: Any = None,
        n_jobs: int | None = None,
        time_limit: float | None = None,
        warm_start: bool = False,
        client: Any = None,
        device: str = "cpu",
    ) -> None:
        self._store(locals())


class NuSVC(BaseSVC):
    """Like SVC, but `nu` bounds the share of margin errors from above and that of support vectors from below."""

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
        probability: bool = False,
        decide: str = "scores",
        class_weight: Mapping[Any, float] | str | None = None,
        decision_function_shape: str = "ovr",
        break_ties: bool | str = "auto",
        random_state: Any = None,
        n_jobs: int | None = None,
        time_limit: float | None = None,
        warm_start: bool = False,
        client: Any = None,
        device: str = "cpu",
    ) -> None:
        self._store(locals())
