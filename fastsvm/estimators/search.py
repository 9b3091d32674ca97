"""SVCCV and SVRCV."""

import copy
import warnings
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Executor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import get_scorer
from sklearn.model_selection import check_cv

from fastsvm.arrays import Array, Matrix
from fastsvm.errors import DataError, SettingsError
from fastsvm.estimators import inputs
from fastsvm.estimators.base import BaseSVM
from fastsvm.estimators.classifiers import SVC, BaseSVC
from fastsvm.estimators.regressors import SVR, BaseSVR
from fastsvm.fit.preparation import TrainingData
from fastsvm.model.model import Model
from fastsvm.search.plan import FOLDS, Metric, Plan
from fastsvm.search.running import Workers
from fastsvm.search.search import Search
from fastsvm.settings import Settings


@dataclass(frozen=True)
class _Scoring:
    """A scorer of scikit-learn's, which wants an estimator, as a metric of a fold's model."""

    scorer: Any
    kind: type[SVC] | type[SVR]

    def __call__(self, model: Model, matrix: Matrix, target: Array, weights: Array | None) -> float:
        settings = model.settings
        estimator = self.kind(C=settings.C, kernel=settings.kernel, gamma=settings.gamma, n_jobs=1)
        if isinstance(estimator, SVC):
            estimator.set_params(
                probability=settings.probability, decide=settings.decide, break_ties=settings.break_ties
            )
        estimator.__dict__.update(model_=model, n_features_in_=model.encoding.width)
        try:
            return self.scorer(estimator, matrix, target, **({} if weights is None else {"sample_weight": weights}))
        except AttributeError as error:
            if "predict_proba" not in str(error):
                raise
            raise SettingsError("Only the refit has probabilities. Choose a scoring that needs none.") from None


class BaseSearch(BaseSVM):
    """The fitted estimator is the refit at the best point, with all the attributes of a plain one."""

    _plain: ClassVar[type[SVC] | type[SVR]]
    gamma = "scale"  # for the settings' sake; each trial has its own
    Cs: Iterable[float] | None
    gammas: Iterable[float | str] | None
    cv: Any
    scoring: Any
    nu: float | None
    random_state: Any
    executor: Executor | Workers | None
    best_index_: int | None

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, groups: Any = None) -> Self:
        """Rows of one group share a fold. Weights count in the fits and in the scores."""
        job = self._job()
        settings = replace(Settings(self._task, **self._settings()), nu=self.nu, seed=inputs.seed(self.random_state))
        with self._unchanged_on_failure(), self._workers() as workers:
            data = self._training_data(X, y, sample_weight)
            model = self._search(Search(data, settings, self._plan(data, groups), job, workers), data)
        self._adopt(model, data, job)
        return self

    def _search(self, search: Search, data: TrainingData) -> Model:
        self.__dict__.pop("model_", None)  # an interrupted fit must not pair new trials with an old model
        try:
            search.run()
        finally:
            self._note(search)
        for message in search.warnings():
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        return search.refit(data)

    def _plan(self, data: TrainingData, groups: Any) -> Plan:
        assert data.target is not None
        if data.target.size == 1:
            raise DataError("Cross-validation needs more than 1 sample.")
        if groups is not None and np.shape(groups) != data.target.shape:
            raise DataError(f"groups has shape {np.shape(groups)}, but X has {data.target.size} rows.")
        folds = FOLDS if self.cv is None else self.cv
        if hasattr(folds, "split") or isinstance(folds, Iterable):
            rows = np.arange(data.target.size)
            y = data.target if data.classes is None else data.classes[data.target]
            folds = [(rows[own], rows[rest]) for own, rest in check_cv(folds).split(data.matrix, y, groups)]
        groups = None if groups is None else np.asarray(groups)
        return Plan(_values("Cs", self.Cs), _values("gammas", self.gammas), folds, groups, self._metric())

    def _metric(self) -> Metric | None:
        if not (self.scoring is None or isinstance(self.scoring, str) or callable(self.scoring)):
            raise SettingsError(f"scoring must be one scorer or its name, not {self.scoring!r}.")
        return None if self.scoring is None else _Scoring(get_scorer(self.scoring), self._plain)

    @contextmanager
    def _workers(self) -> Iterator[Workers | None]:
        if self.client is None:
            yield self._executor()
            return
        if self.executor is not None:
            raise SettingsError("Give either client or executor.")
        from fastsvm.cluster import connection, trials

        with connection.connect(self.client, self.n_jobs) as client, trials.trial_workers(client) as workers:
            yield workers

    def _executor(self) -> Workers | None:
        if self.executor is None or isinstance(self.executor, Workers):
            return self.executor
        if not isinstance(self.executor, Executor):
            raise SettingsError("executor must be a concurrent.futures.Executor. For Dask, use client.")
        return Workers(self.executor)

    def _note(self, search: Search) -> None:
        trials = search.trials
        best = search.best
        ranks = {id(trial): rank for rank, trial in enumerate(search.ranking(), 1)}
        points = [search.named(trial.point) for trial in trials]
        count = len(search.study.folds)
        columns: dict[str, list[Any]] = {
            **{f"split{fold}_test_score": [trial.fold_scores[fold] for trial in trials] for fold in range(count)},
            "mean_test_score": [trial.score for trial in trials],
            "std_test_score": [trial.deviation for trial in trials],
            "rank_test_score": [ranks.get(id(trial), len(ranks) + 1) for trial in trials],
            "mean_fit_time": [trial.seconds / count for trial in trials],
            "n_resources": [search.rows_of(trial) for trial in trials],
            "status": [trial.status for trial in trials],
        }
        self.cv_results_ = {
            "params": points,
            **{f"param_{name}": np.array([point[name] for point in points], object) for name in search.parameters},
            **{name: np.array(column) for name, column in columns.items()},
        }
        self.best_params_ = search.named(search.choice)
        self.n_splits_ = count
        self.best_score_, self.best_index_ = (best.score, trials.index(best)) if best else (np.nan, None)

    def __sklearn_clone__(self) -> Self:
        """An executor is a connection, which clones share."""
        bare = copy.copy(self)  # which goes through __getstate__
        return super(BaseSearch, bare).__sklearn_clone__().set_params(executor=self.executor, client=self.client)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"executor": None}  # nor can it be pickled


def _values(name: str, values: Iterable[Any] | None) -> list[Any]:
    if values is None:
        return []
    if isinstance(values, str) or not np.iterable(values) or not (listed := list(values)):
        raise SettingsError(f"{name} must be a list of values, or None to have them found, not {values!r}.")
    return [value.item() if isinstance(value, np.generic) else value for value in listed]


class SVCCV(BaseSearch, BaseSVC):
    """SVC with C and gamma chosen by cross-validation. Like SVC, it does not scale the features.

    Given `Cs` and `gammas`, every pair is tried; None has that range found from the data. `cv` is a number of seeded,
    stratified folds, a splitter, or a list of splits. `scoring` is a scorer or its name, by default accuracy. `nu`
    selects NuSVC, which has only gamma. `executor` is a concurrent.futures.Executor to run the trials on.
    With a Dask `client`, the trials and the refit run on its cluster.
    The results are in `best_params_`, `best_score_` and `cv_results_`.
    """

    _own_settings = ()
    _plain = SVC

    def __init__(
        self,
        Cs: Iterable[float] | None = None,
        gammas: Iterable[float | str] | None = None,
        *,
        cv: Any = FOLDS,
        scoring: Any = None,
        nu: float | None = None,
        kernel: Any = "rbf",
        degree: int = 3,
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
        executor: Executor | Workers | None = None,
        client: Any = None,
        device: str = "cpu",
    ) -> None:
        self._store(locals())


class SVRCV(BaseSearch, BaseSVR):
    """SVR with C and gamma chosen by cross-validation, by default for R2. `nu` selects NuSVR. See SVCCV."""

    _own_settings = ("epsilon",)
    _plain = SVR

    def __init__(
        self,
        Cs: Iterable[float] | None = None,
        gammas: Iterable[float | str] | None = None,
        *,
        cv: Any = FOLDS,
        scoring: Any = None,
        epsilon: float = 0.1,
        nu: float | None = None,
        kernel: Any = "rbf",
        degree: int = 3,
        coef0: float = 0.0,
        shrinking: bool = True,
        tol: float = 1e-3,
        cache_size: float | None = None,
        verbose: bool | int = False,
        max_iter: int = -1,
        random_state: Any = None,
        n_jobs: int | None = None,
        time_limit: float | None = None,
        executor: Executor | Workers | None = None,
        client: Any = None,
        device: str = "cpu",
    ) -> None:
        self._store(locals())
