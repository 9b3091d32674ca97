"""What the estimators share: fitting, and a fitted model seen through scikit-learn's attributes."""

import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import copy
from typing import Any, ClassVar, Self

import numpy as np
from scipy.sparse import csr_array, csr_matrix
from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning, NotFittedError

from fastsvm.arrays import Array, Matrix, is_sparse, read_only
from fastsvm.convert.onnx_hooks import OnnxHooks
from fastsvm.errors import SettingsError
from fastsvm.estimators import inputs
from fastsvm.files import PathLike
from fastsvm.fit.job import Job
from fastsvm.fit.preparation import TrainingData
from fastsvm.fit.progress import at_intervals
from fastsvm.fit.trainer import fit
from fastsvm.kernels.device.names import check_device
from fastsvm.model.model import Model
from fastsvm.model.report import Report
from fastsvm.preprocess.encoding import Encoding
from fastsvm.settings import Settings, Task

SHARED_SETTINGS = ("kernel", "gamma", "degree", "coef0", "tol", "max_iter", "shrinking")


class BaseSVM(OnnxHooks, BaseEstimator):
    """The fitted `model_` is the one that the command line and `load` use."""

    _task: ClassVar[Task]
    _own_settings: ClassVar[tuple[str, ...]]
    kernel: Any
    cache_size: float | None
    verbose: bool | int
    n_jobs: int | None
    time_limit: float | None
    warm_start: bool
    client: Any
    device: str = "cpu"  # also for an estimator without that parameter
    _support_vectors: Matrix | None = None  # where the model stores w in their place

    def _store(self, parameters: dict[str, Any]) -> None:
        """Keep a constructor's locals() unchanged, as scikit-learn requires."""
        self.__dict__.update({name: value for name, value in parameters.items() if name != "self"})

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit to the rows of X, an array, a DataFrame or a sparse matrix, and prove the result optimal.

        A weight of 0 equals leaving the row out, and a weight of 2 equals repeating it. If the fit stops
        before it has converged, there is a ConvergenceWarning.
        """
        job = self._job()
        settings = Settings(self._task, **self._settings())
        with self._unchanged_on_failure():
            data = self._training_data(X, y, sample_weight)
            model = self._fit(data, settings, job, getattr(self, "model_", None) if self.warm_start else None)
        self._adopt(model, data, job)
        return self

    def _job(self) -> Job:
        check_device(self.device, on_cluster=self.client is not None)
        listener = at_intervals(1, _print) if self.verbose else None
        job = Job(self.n_jobs, self.cache_size, self.time_limit, listener, device=self.device)
        return job if self.client is None else job.for_workers()

    @contextmanager
    def _unchanged_on_failure(self) -> Iterator[None]:
        """Validation notes the new columns at once. A failed fit must not leave them beside the old model."""
        before = self.__dict__.copy()
        try:
            yield
        except BaseException:
            self.__dict__ = before
            raise

    def _fit(self, data: TrainingData, settings: Settings, job: Job, warm: Model | None) -> Model:
        if self.client is None:
            return fit(data, settings, job, warm)
        from fastsvm.cluster import connection, training

        with connection.connect(self.client, self.n_jobs) as client:
            return training.fit(client, data, settings, job, warm)

    def _settings(self) -> dict[str, Any]:
        settings = {name: getattr(self, name) for name in (*SHARED_SETTINGS, *self._own_settings)}
        for name in ("nu", "epsilon"):  # None has a meaning of its own in Settings
            if settings.get(name, 0) is None:
                raise SettingsError(f"{name} must be a number, not None.")
        return settings

    def _training_data(self, X: Any, y: Any, sample_weight: Any) -> TrainingData:
        matrix = inputs.features(self, X, reset=True)
        target = None
        classes = None
        if self._task == "classify":
            classes, target = inputs.labels(self, y, matrix)
        elif self._task == "regress":
            target = inputs.values(self, y, matrix)
        width = matrix.shape[1] if matrix.ndim == 2 else 1
        encoding = Encoding.numeric(width, getattr(self, "feature_names_in_", None), is_sparse(matrix))
        return TrainingData(matrix, encoding, target, classes, inputs.weights(sample_weight, matrix))

    def _adopt(self, model: Model, data: TrainingData, job: Job) -> None:
        self.model_ = model
        self.shape_fit_ = data.matrix.shape
        self._keep_support_vectors(data)
        self.device_ = job.device_use.name
        for note in job.device_use.notes:
            warnings.warn(note, stacklevel=3)
        if self.verbose:
            _print(model.report)
        if message := model.report.warning():
            warnings.warn(message, ConvergenceWarning, stacklevel=3)

    def _keep_support_vectors(self, data: TrainingData) -> None:
        expansion = self.model_.machines.expansion
        self._support_vectors = None
        if expansion is not None and self.model_.scaling is None:
            self._support_vectors = data.matrix[expansion.vector_numbers].astype(np.float64, copy=False)

    def save(self, path: PathLike) -> None:
        """Write the file that `fastsvm predict` and `fastsvm.load` read."""
        self._model.save(path)

    @property
    def _model(self) -> Model:
        if "model_" not in vars(self):
            raise NotFittedError(f"This {type(self).__name__} instance is not fitted yet. Call 'fit' first.")
        return self.model_

    def _ask(self, method: Callable[[Model, Any, int | None, str], Array], X: Any) -> Array:
        model = self._model
        # Looking for NaN first would take as long as a linear model's scores.
        is_checked_later = model.kernel.has_hyperplane and not is_sparse(X) and model.scorer.notices_non_finite
        return method(model, inputs.features(self, X, False, is_checked_later), self.n_jobs, self.device)

    @property
    def _sign(self) -> int:
        """For three classes or more, scikit-learn's pair scores are positive for the earlier class."""
        machines = self._model.machines
        return -1 if machines.count > 1 and machines.are_pairs else 1

    @property
    def report_(self) -> Report:
        """How the fit ended: `status`, `kkt_violation`, `dual_objective`, `duality_gap` and more."""
        return self._model.report

    @property
    def fit_status_(self) -> int:
        """0 if the fit converged, otherwise 1."""
        return int(self.report_.status != "converged")

    @property
    def n_iter_(self) -> Any:
        """The solver's steps; for a classifier, in each machine."""
        dual = self._model.machines.solved.dual
        assert dual is not None
        return int(dual.steps[0]) if self._model.classes is None else dual.steps

    @property
    def support_(self) -> Array:
        """The training row of each support vector."""
        return self._model.machines.solved.vector_numbers.astype(np.int32)

    @property
    def n_support_(self) -> Array:
        """How many support vectors each class has."""
        return self._model.machines.solved.counts.astype(np.int32)

    @property
    def support_vectors_(self) -> Matrix:
        """Grouped by class. Empty for a precomputed kernel."""
        if self._model.machines.expansion is not None:
            if self._support_vectors is None:
                raise AttributeError("This model stores w, and not support_vectors_. They are X[support_].")
            return self._like_input(self._support_vectors)
        return np.empty((0, 0)) if self._model.kernel.is_precomputed else self._like_input(self._model.machines.vectors)

    @property
    def dual_coef_(self) -> Matrix:
        """y alpha for each support vector, in scikit-learn's layout."""
        return self._like_input(self._sign * self._model.machines.solved.coefficients_by_class().T + 0.0)

    @property
    def intercept_(self) -> Array:
        """b for each machine."""
        return read_only(self._sign * self._model.machines.intercepts)

    @property
    def coef_(self) -> Matrix:
        """w for each machine. Only the linear kernel has it."""
        if not self._model.kernel.has_hyperplane:
            raise AttributeError("coef_ is only available when using a linear kernel")
        return self._like_input(self._sign * self._model.machines.hyperplanes())

    def _like_input(self, matrix: Matrix) -> Matrix:
        if not self._model.encoding.sparse:
            return read_only(matrix)
        return csr_array(matrix) if get_config().get("sparse_interface") == "sparray" else csr_matrix(matrix)

    def __getstate__(self) -> dict[str, Any]:
        """A connection cannot be stored, and a fitted model needs none. An address can."""
        state = super().__getstate__()
        return state if isinstance(self.client, str | None) else state | {"client": None}

    def __sklearn_clone__(self) -> Self:
        """Clones share the client, which cannot be copied."""
        twin = BaseEstimator.__sklearn_clone__(copy(self))
        twin.client = self.client
        return twin

    def __sklearn_is_fitted__(self) -> bool:
        return "model_" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = inputs.is_precomputed(self)
        tags.input_tags.sparse = not tags.input_tags.pairwise
        return tags


def _print(message: object) -> None:
    print(f"fastsvm: {message}", file=sys.stderr, flush=True)
