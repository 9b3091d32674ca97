"""A trained model, with all that it needs to go from a user's table to predictions."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fastsvm.arrays import Array, Matrix, csr, is_sparse
from fastsvm.errors import DataError, ModelError
from fastsvm.files import PathLike
from fastsvm.kernels.function import Kernel
from fastsvm.model.machines import Machines
from fastsvm.model.report import Report
from fastsvm.model.scoring import LinearScorer, Scorer, finite
from fastsvm.model.tile_scoring import PairScorer, SingleScorer
from fastsvm.model.votes import class_scores, probabilities
from fastsvm.preprocess.encoding import Encoding
from fastsvm.preprocess.scaling import Scaling
from fastsvm.runtime.resources import usable_cores
from fastsvm.runtime.threads import Threads
from fastsvm.settings import Settings

BATCH_CELLS = 1 << 22  # of scores or of dense features, which bounds the memory of a prediction
_ONE_THREAD = Threads()


@dataclass(frozen=True, eq=False)
class Model:
    """`data` is an array, a sparse matrix, a DataFrame or an Arrow table, in the user's units."""

    settings: Settings
    machines: Machines
    report: Report
    encoding: Encoding
    scaling: Scaling | None = None
    classes: Array | None = None
    class_weights: Array | None = None
    calibration: Array | None = None  # per machine: the later class has probability sigmoid([0] * score + [1])
    target_scaling: tuple[float, float] = (0.0, 1.0)  # a regression predicts [0] + [1] * score
    fingerprint: str = ""  # of the training rows

    def predict(self, data: Any, n_jobs: int | None = None) -> Array:
        """Labels, values, or 1 for an inlier and -1 for an outlier."""
        if self.settings.task == "regress":
            return self.decision_function(data, n_jobs)
        codes = self.predict_codes(data, n_jobs)
        return 2 * codes - 1 if self.classes is None else self.classes.take(codes)

    def predict_codes(self, data: Any, n_jobs: int | None = None) -> Array:
        """Positions in `classes`; for outliers, 1 for an inlier and 0 otherwise."""
        if self.calibration is not None:
            return self._in_batches(data, n_jobs, lambda *batch: self._chances(*batch).argmax(axis=1))
        if self.machines.intercepts.size == 1:
            return self._in_batches(data, n_jobs, self._signs).astype(np.intp)
        return self._in_batches(data, n_jobs, self._votes)

    def decision_function(self, data: Any, n_jobs: int | None = None) -> Array:
        """The score, which is positive for the second of two classes or an inlier; for more classes, one each."""
        return self._in_batches(data, n_jobs, lambda *batch: self.decisions_from(self._scores(*batch)))

    def predict_proba(self, data: Any, n_jobs: int | None = None) -> Array:
        return self._in_batches(data, n_jobs, self._chances)

    def pair_scores(self, data: Any, n_jobs: int | None = None) -> Array:
        """One column per machine. The methods that end in `_from` take these."""
        return self._in_batches(data, n_jobs, self._scores)

    def codes_from(self, scores: Array, chances: Array | None = None) -> Array:
        """`chances` are the probabilities from these scores, where the caller has them already."""
        if self.calibration is not None:
            return (self.probabilities_from(scores) if chances is None else chances).argmax(axis=1)
        if scores.shape[1] == 1:
            return (scores[:, 0] >= 0).astype(np.intp)
        return class_scores(scores, self.machines.counts.size, self.settings.break_ties).argmax(axis=1)

    def decisions_from(self, scores: Array) -> Array:
        if scores.shape[1] > 1:
            return class_scores(scores, self.machines.counts.size, break_ties=True)
        return self.target_scaling[0] + self.target_scaling[1] * scores[:, 0]

    def probabilities_from(self, scores: Array, threads: Threads = _ONE_THREAD) -> Array:
        if self.calibration is None:
            raise ModelError("This model has no probabilities. Train it with --probability, or probability=True.")
        return probabilities(scores, self.calibration, self.machines.counts.size, threads)

    def save(self, path: PathLike) -> None:
        from fastsvm.model.archive import save

        save(self, path)

    @property
    def labels(self) -> list[str]:
        """The classes as the user wrote them."""
        return list(self.encoding.spellings or map(str, () if self.classes is None else self.classes.tolist()))

    @property
    def batch_rows(self) -> int:
        """How many rows' pair scores and probabilities can be held at once."""
        return max(96, BATCH_CELLS // (2 * self.machines.counts.size**2))

    @cached_property
    def kernel(self) -> Kernel:
        return Kernel.of(self.settings)

    @cached_property
    def scorer(self) -> Scorer:
        machines, kernel = self.machines, self.kernel
        if kernel.name in ("precomputed", "callable") or not machines.support.size:
            return Scorer(machines, kernel)
        if kernel.name == "linear":
            return LinearScorer(machines, kernel, balanced=self.settings.task != "outliers")
        return (SingleScorer if machines.intercepts.size == 1 else PairScorer)(
            machines, kernel, Threads(usable_cores())
        )

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "scorer"}  # packed for this processor

    def __repr__(self) -> str:
        return f"<Model: {self.settings.formulation}, {self.kernel.name} kernel, {self.report.n_support} vectors>"

    def _matrix(self, data: Any) -> Matrix:
        if self.kernel.function is not None and isinstance(data, np.ndarray):
            return data  # whatever the user's kernel takes
        if type(data) is np.ndarray and data.dtype.char == "d":
            matrix = data
        elif is_sparse(data):
            matrix = csr(data)
        elif hasattr(data, "columns") or hasattr(data, "__arrow_c_stream__"):
            from fastsvm.tables.batches import encode_table

            return encode_table(data, self.encoding)
        else:
            matrix = _numbers(data)
        width = self.encoding.width
        if matrix.ndim != 2 or matrix.shape[1] < width or (matrix.shape[1] > width and not is_sparse(data)):
            advice = "" if self.encoding.is_numeric else " For its columns of categories, pass a DataFrame or a table."
            raise DataError(f"The model takes rows of {width} features, but the data has shape {matrix.shape}.{advice}")
        return matrix

    def _in_batches(self, data: Any, n_jobs: int | None, work: Callable[[Matrix, Threads], Array]) -> Array:
        matrix = self._matrix(data)
        count = matrix.shape[0]
        if count <= 1:
            return work(self._scaled(matrix), _ONE_THREAD)
        threads = Threads(usable_cores(n_jobs))
        stays_sparse = is_sparse(matrix) and is_sparse(self.machines.vectors) and self.scorer.keeps_sparse
        step = min(self.batch_rows, max(16, BATCH_CELLS // (100 if stays_sparse else self.encoding.width)))
        if count <= step:
            return work(self._scaled(matrix), threads)
        return np.concatenate([work(self._scaled(matrix[at : at + step]), threads) for at in range(0, count, step)])

    def _scaled(self, matrix: Matrix) -> Matrix:
        return matrix if self.scaling is None else self.scaling.apply(matrix)

    def _is_wider(self, matrix: Matrix) -> bool:
        return not isinstance(matrix, np.ndarray) and matrix.shape[1] > self.encoding.width

    def _signs(self, matrix: Matrix, threads: Threads) -> Array:
        return (
            self._scores(matrix, threads)[:, 0] >= 0 if self._is_wider(matrix) else self.scorer.signs(matrix, threads)
        )

    def _votes(self, matrix: Matrix, threads: Threads) -> Array:
        is_lone = matrix.shape[0] == 1 and not self._is_wider(matrix)
        winner = self.scorer.unbeaten(matrix, threads) if is_lone else -1
        return np.array([winner], np.intp) if winner >= 0 else self.codes_from(self._scores(matrix, threads))

    def _scores(self, matrix: Matrix, threads: Threads) -> Array:
        if self._is_wider(matrix):
            return self._wider_scores(matrix, threads)
        return finite(self.scorer.scores(matrix, threads))

    def _chances(self, matrix: Matrix, threads: Threads) -> Array:
        return self.probabilities_from(self._scores(matrix, threads), threads)

    def _wider_scores(self, matrix: Any, threads: Threads) -> Array:
        """Features that training never saw are 0 in every vector: they add to each distance, and to no product."""
        width, intercepts = self.encoding.width, self.machines.intercepts
        scores = self._scores(matrix[:, :width], threads)
        if not self.kernel.radial:
            return scores
        extra = abs(matrix[:, width:]).power(self.kernel.norm_power).sum(axis=1)[:, None]
        return np.where(extra > 0, (scores - intercepts) * np.exp(-self.kernel.gamma * extra) + intercepts, scores)


def _numbers(data: Any) -> Array:
    try:
        matrix = np.asarray(data)
        return matrix if matrix.dtype == np.float64 or matrix.dtype == np.float32 else matrix.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise DataError(f"An array must hold numbers ({error}). Pass text columns in a DataFrame or a table.") from None
