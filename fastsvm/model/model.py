"""A trained model, with all that it needs to go from a user's table to predictions."""

import math
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from fastsvm.arrays import Array, Matrix, distinct, is_sparse
from fastsvm.errors import ModelError
from fastsvm.files import PathLike
from fastsvm.kernels.device.names import check_device
from fastsvm.kernels.function import Kernel
from fastsvm.model.answers import Answers, answer, class_probabilities, classes_by_score, decision_values
from fastsvm.model.inputs import Inputs
from fastsvm.model.intervals import half_width
from fastsvm.model.machines import Machines
from fastsvm.model.report import Report
from fastsvm.model.scorer_choice import choose_scorer
from fastsvm.model.scoring import Scorer, scores_of_any_width
from fastsvm.preprocess.encoding import Encoding
from fastsvm.preprocess.scaling import Scaling
from fastsvm.runtime.resources import usable_cores
from fastsvm.runtime.threads import Threads
from fastsvm.settings import Settings, check_number

if TYPE_CHECKING:
    from fastsvm.explain.reasons import Contributions
    from fastsvm.model.device_scoring import DeviceScorer

Result = TypeVar("Result")
Work = Callable[[Scorer, Matrix, Threads], Result]  # on a batch of scaled rows

BATCH_CELLS = 1 << 22  # of scores or of dense features, which bounds the memory of a prediction
_ONE_THREAD = Threads()


@dataclass(frozen=True, eq=False)
class Model:
    """A fitted SVM with its preparation of the columns, as `fastsvm.load` returns it.

    In every method, `data` is an array, a sparse matrix, a DataFrame, an Arrow table, a record or a list of records, in
    the user's units. `n_jobs` is the number of threads, by default all usable cores. With `device="cuda"`, an NVIDIA
    card scores large batches. `classes` has the labels, `settings` what was fitted, and `report` the proof of
    optimality.
    """

    settings: Settings
    machines: Machines
    report: Report
    encoding: Encoding
    scaling: Scaling | None = None
    classes: Array | None = None
    class_weights: Array | None = None
    calibration: Array | None = None  # per machine: its positive side has probability sigmoid([0] * score + [1])
    target_scaling: tuple[float, float] = (0.0, 1.0)  # a regression predicts [0] + [1] * score
    fingerprint: str = ""  # of the training rows
    typical_row: Array | None = None  # scaled; None for wide sparse data, a given kernel, or where it is unknown
    threshold: float = 0.0  # of two classes: the least score that means the second
    positive: int | None = None  # of two classes: the one that recall and precision refer to, where that is settled
    errors: Array | None = None  # of a regression: evenly spaced quantiles of |out-of-fold error|, for intervals

    results: dict[str, Any] = field(default_factory=dict)  # from `train` or `tune`: the keys of --json. Not saved

    def predict(self, data: Any, n_jobs: int | None = None, device: str = "cpu") -> Array:
        """Labels, values, or 1 for an inlier and -1 for an outlier."""
        predicted = self._joined(data, n_jobs, device, self._predicted)
        if self.classes is not None:
            return self.classes.take(predicted)
        return predicted if self.is_regression else 2 * predicted - 1

    def decision_function(self, data: Any, n_jobs: int | None = None, device: str = "cpu") -> Array:
        """The score, which is positive for the second of two classes or an inlier; for more classes, one each."""
        return self._joined(data, n_jobs, device, lambda *batch: decision_values(self, self._scores(*batch)))

    def predict_proba(self, data: Any, n_jobs: int | None = None, device: str = "cpu") -> Array:
        """A column for each of `classes`. The model must have been trained with probabilities."""

        def work(scorer: Scorer, matrix: Matrix, threads: Threads) -> Array:
            return class_probabilities(self, self._scores(scorer, matrix, threads), threads)

        return self._joined(data, n_jobs, device, work)

    def predict_interval(
        self, data: Any, level: float = 0.9, n_jobs: int | None = None, device: str = "cpu"
    ) -> tuple[Array, Array]:
        """Lower and upper ends that hold about that share of the true values. Needs training with intervals=True."""
        half = half_width(self.errors, level)
        values = self.predict(data, n_jobs, device)
        return values - half, values + half

    def with_threshold(self, threshold: float) -> "Model":
        """The same model of two classes, but with this as the least score that means the second class."""
        check_number("A threshold", threshold, "a finite score", -math.inf, math.inf)
        if len(self.labels) != 2:
            raise ModelError("A threshold is for a model of two classes.")
        return replace(self, threshold=float(threshold), settings=replace(self.settings, decide="scores"), results={})

    def evaluate(
        self,
        data: Any,
        target: str | None = None,
        positive: object = None,
        interval: float | None = None,
        n_jobs: int | None = None,
        device: str = "cpu",
        **reading: Any,
    ) -> dict[str, Any]:
        """The keys of `fastsvm evaluate --json`, for a path, a DataFrame or an Arrow table that holds the target.

        The arguments are the command's options. Its notes and warnings are also issued as warnings.
        """
        from fastsvm.api.evaluation import evaluate
        from fastsvm.api.request import reading_options

        results = evaluate(self, data, reading_options(reading), target, positive, interval, n_jobs, device).results
        _warn_of([*results["notes"], *results["warnings"]])
        return results

    def contributions(self, data: Any, n_jobs: int | None = None) -> "Contributions":
        """How much each column moved each row's score from that of a typical training row: exact Shapley values."""
        from fastsvm.explain.reasons import contributions

        found = contributions(self, self.inputs.matrix(data), n_jobs)
        _warn_of(found.notes)
        return found

    def importance(
        self,
        data: Any,
        metric: str | None = None,
        repeats: int = 5,
        rows: int = 10_000,
        seed: int = 0,
        n_jobs: int | None = None,
        **reading: Any,
    ) -> dict[str, Any]:
        """What `metric` loses when each column is shuffled, as `fastsvm explain --importance --json` gives it.

        `data` is as for `evaluate`, and is best made of rows that the model was not trained on.
        """
        from fastsvm.api.request import reading_options
        from fastsvm.explain.importance import importance

        found = importance(self, data, reading_options(reading), metric, repeats, rows, seed, n_jobs)
        _warn_of(found.notes)
        return found.to_json()

    def compress(
        self,
        data: Any,
        agreement: float | None = None,
        vectors: int | None = None,
        memory: float = 1024,
        n_jobs: int | None = None,
        **reading: Any,
    ) -> "Model":
        """A model of fewer vectors that predicts nearly the same, as `fastsvm compress` makes it.

        `data` is as for `evaluate`. Only a regression needs the target, so for other models it may be an array too.
        The new model's `results` has the keys of --json.
        """
        from fastsvm.api.request import reading_options
        from fastsvm.compress.rows import compress_on

        small = compress_on(self, data, reading_options(reading), agreement, vectors, memory, n_jobs)
        _warn_of(small.results["notes"])
        return small

    def machine_scores(self, data: Any, n_jobs: int | None = None, device: str = "cpu") -> Array:
        """A column for each machine, such as a pair of classes, before any vote or change of units."""
        return self._joined(data, n_jobs, device, self._scores)

    def answers(
        self, data: Any, scores: bool = False, proba: bool = False, n_jobs: int | None = None, device: str = "cpu"
    ) -> Answers:
        """The predictions and, on request, the scores and the probabilities, from one pass over the kernel."""

        def work(scorer: Scorer, matrix: Matrix, threads: Threads) -> Answers:
            if not scores and not proba:
                return Answers(self._predicted(scorer, matrix, threads))
            return answer(self, self._scores(scorer, matrix, threads), scores, proba, threads)

        return Answers.join(self._in_batches(data, n_jobs, device, work))

    def save(self, path: PathLike) -> None:
        """Write the file that `fastsvm predict` and `fastsvm.load` read. A failure leaves an existing file alone."""
        from fastsvm.model.model_file import save

        save(self, path)

    @property
    def labels(self) -> list[str]:
        """The classes as the user wrote them."""
        if self.classes is None:
            return []
        return list(self.encoding.spellings or map(str, self.classes.tolist()))

    @cached_property
    def is_regression(self) -> bool:
        return self.settings.task == "regress"

    @property
    def has_target(self) -> bool:
        """False for outlier detection."""
        return self.is_regression or self.classes is not None

    @property
    def batch_rows(self) -> int:
        """How many rows' scores and probabilities can be held at once."""
        return max(96, BATCH_CELLS // (4 * self.machines.count + 2 * self.machines.class_count))

    @property
    def tolerance(self) -> float:
        """How far a score may be from its exact value, over the scaled target."""
        return self.report.tolerance if self.report.is_from_solver else self.settings.tol

    @cached_property
    def kernel(self) -> Kernel:
        """The kernel, with its `name`, `gamma`, `degree` and `coef0`."""
        return Kernel.of(self.settings)

    @cached_property
    def scorer(self) -> Scorer:
        return choose_scorer(self.machines, self.kernel)

    def scorer_on(self, device: str) -> Scorer:
        """Raises DeviceError if the device cannot be used."""
        if device == "cpu":
            return self.scorer
        check_device(device)
        return self._device_scorer

    def device_notes(self, device: str) -> list[str]:
        """Why this model has scored nothing on a device that was asked for."""
        return [] if device == "cpu" else self._device_scorer.notes

    @cached_property
    def _device_scorer(self) -> "DeviceScorer":
        from fastsvm.kernels.device.card import open_cuda
        from fastsvm.model.device_scoring import DeviceScorer

        return DeviceScorer(open_cuda(), self.machines, self.scorer)

    @cached_property
    def inputs(self) -> Inputs:
        return Inputs(self.encoding, self.classes)

    def scaled(self, matrix: Matrix) -> Matrix:
        """Encoded rows in the units of the support vectors."""
        return matrix if self.scaling is None else self.scaling.apply(matrix)

    def own_scores(self, matrix: Matrix, codes: Array, threads: Threads) -> Array:
        """For scaled rows of these classes, the scores of only the machines in `machines.by_class`."""
        by_class = self.machines.by_class
        width = self.encoding.width
        if by_class.shape[1] == self.machines.count:
            return scores_of_any_width(self.scorer, matrix, width, threads)
        scores = np.empty((codes.size, by_class.shape[1]))
        for code in distinct(codes):
            rows = np.flatnonzero(codes == code)
            scores[rows] = scores_of_any_width(self.scorer.of_machines(by_class[code]), matrix[rows], width, threads)
        return scores

    def __getstate__(self) -> dict[str, Any]:
        """Scorers are packed for this processor, or lie on this machine's card."""
        return {key: value for key, value in vars(self).items() if key not in ("scorer", "_device_scorer")}

    def __repr__(self) -> str:
        return f"<Model: {self.settings.formulation}, {self.kernel.name} kernel, {self.report.n_support} vectors>"

    def _joined(self, data: Any, n_jobs: int | None, device: str, work: Work[Array]) -> Array:
        parts = self._in_batches(data, n_jobs, device, work)
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def _in_batches(self, data: Any, n_jobs: int | None, device: str, work: Work[Result]) -> list[Result]:
        scorer = self.scorer_on(device)
        takes_anything = self.kernel.function is not None and isinstance(data, np.ndarray)
        matrix = data if takes_anything else self.inputs.matrix(data)
        count = matrix.shape[0]
        if count <= 1:
            return [work(scorer, self.scaled(matrix), _ONE_THREAD)]
        threads = Threads(usable_cores(n_jobs))
        stays_sparse = is_sparse(matrix) and is_sparse(self.machines.vectors) and scorer.keeps_sparse
        step = min(self.batch_rows, max(16, BATCH_CELLS // (100 if stays_sparse else self.encoding.width)))
        if count <= step:
            return [work(scorer, self.scaled(matrix), threads)]
        return [work(scorer, self.scaled(matrix[at : at + step]), threads) for at in range(0, count, step)]

    def _scores(self, scorer: Scorer, matrix: Matrix, threads: Threads) -> Array:
        return scores_of_any_width(scorer, matrix, self.encoding.width, threads)

    def _predicted(self, scorer: Scorer, matrix: Matrix, threads: Threads) -> Array:
        """`Answers.predicted` alone, for which a scorer can skip work where the scores decide the class."""
        if self.is_regression or self.threshold or self.settings.decide == "probable":
            return answer(self, self._scores(scorer, matrix, threads), False, False, threads).predicted
        machines = self.machines
        if isinstance(matrix, np.ndarray) or matrix.shape[1] == self.encoding.width:
            if machines.count == 1:
                return scorer.signs(matrix, threads).astype(np.intp)
            if matrix.shape[0] == 1 and machines.are_pairs:
                winner = scorer.outright_winner(matrix, machines.class_count, threads)
                if winner >= 0:
                    return np.array([winner], np.intp)
        return classes_by_score(self, self._scores(scorer, matrix, threads))


def _warn_of(messages: Iterable[str]) -> None:
    for message in messages:
        warnings.warn(message, stacklevel=3)
