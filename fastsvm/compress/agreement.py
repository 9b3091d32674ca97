"""How well a smaller model agrees with the full one, on rows that play no part in choosing its vectors.

Each row has a loss, and the agreement is 1 minus the mean loss. For classes and outliers the loss is 1 where the two
models differ. For a regression it is their squared difference over the full model's own mean squared error.
"""

import math

import numpy as np
from scipy.sparse import csr_array

from fastsvm.arrays import Array, Matrix, csr, is_sparse
from fastsvm.errors import DataError
from fastsvm.model.model import Model
from fastsvm.preprocess.fingerprint import row_keys
from fastsvm.wording import counted

MOST_ROWS = 50_000  # that are compared; enough to measure a loss of 0.005 to within 7%
MOST_CELLS = 1 << 23  # of those rows
LEAST_LOSSES = 10  # the rows should be so many that this many losses are allowed among them
ASSUMED_ERROR = 0.1  # of a regression whose error is unknown, in standard deviations of its predictions


def rows_worth_comparing(matrix: Matrix) -> int:
    """The most rows like these that `Comparison` uses."""
    cells_per_row = matrix.size / max(1, matrix.shape[0])  # of a sparse matrix, the stored ones
    return max(2000, min(MOST_ROWS, int(MOST_CELLS / max(1, cells_per_row))))


class Comparison:
    """The full model's answers for a sample of `matrix`, and the agreement that is `wanted`, if any."""

    def __init__(
        self, model: Model, matrix: Matrix, target: Array | None, wanted: float | None, n_jobs: int | None
    ) -> None:
        self.model = model
        self.wanted = wanted
        self.n_jobs = n_jobs
        self.notes: list[str] = []
        self.rng = np.random.default_rng(0)
        sample = np.sort(self.rng.permutation(matrix.shape[0])[: rows_worth_comparing(matrix)])
        self.rows = matrix if sample.size == matrix.shape[0] else matrix[sample]
        self.count = sample.size
        self.answers = model.predict(self.rows, n_jobs)
        self.own_error = self._own_error(None if target is None else target[sample]) if model.is_regression else 1.0
        self.keys = row_keys(model.scaled(self.rows))
        self.blends = self._blends()
        self.blend_answers = None if self.blends is None else model.predict(self.blends, n_jobs)
        self.standard_errors = 1
        if np.isin(self.keys, row_keys(model.machines.vectors)).sum() > model.machines.vector_count / 10:
            self.standard_errors = 2  # training has moved these rows away from the boundary
            self.notes.append("These are rows that the model was trained on. New rows may agree a little less.")

    def measure(self, small: Model) -> tuple[float, float]:
        """The agreement, and a cautious figure: less its `standard_errors`, and no more than that of the blends."""
        losses = self._losses(small, self.rows, self.answers)
        is_not_kept = ~np.isin(self.keys, row_keys(small.machines.vectors))  # a kept vector agrees by design
        if is_not_kept.any():
            losses = losses[is_not_kept]
        cautious = self._cautious(losses)
        if self.blend_answers is not None:
            cautious = min(cautious, self._cautious(self._losses(small, self.blends, self.blend_answers)))
        return 1 - float(losses.mean()), cautious

    def _cautious(self, losses: Array) -> float:
        return 1 - float(losses.mean() + self.standard_errors * losses.std() / math.sqrt(losses.size))

    def _losses(self, small: Model, rows: Matrix, answers: Array) -> Array:
        found = small.predict(rows, self.n_jobs)
        if self.model.is_regression:
            return np.square((found - answers) / self.own_error)
        return (found != answers).astype(np.float64)

    def _own_error(self, target: Array | None) -> float:
        """The full model's root mean squared error, from the best source that there is."""
        if target is not None and not np.isnan(target).all():
            error = math.sqrt(np.nanmean(np.square(target - self.answers)))
            source = "on these rows"
        elif self.model.errors is not None:
            error = math.sqrt(np.square(self.model.errors).mean())
            source = "in cross-validation"
        else:
            error = ASSUMED_ERROR * float(self.answers.std())
            source = "which without a target is taken as a tenth of the predictions' spread"
        if not 0 < error < math.inf:
            raise DataError("The model's own error cannot be told from these rows. Give more rows, with their targets.")
        self.notes.append(f"Agreement is 1 - (RMS change / {error:.4g})^2. That is the model's own error, {source}.")
        return error

    def _blends(self) -> Matrix | None:
        """Few rows can all agree by luck. Then points on the lines between them have to agree too."""
        if self.wanted is None:
            return None
        needed = int(min(LEAST_LOSSES / max(1 - self.wanted, 1e-9), rows_worth_comparing(self.rows)))
        if self.count >= needed:
            return None
        if self.count * (1 - self.wanted) < LEAST_LOSSES / 2:
            self.notes.append(f"The agreement rests on only {counted(self.count, 'row')}, so it is rough.")
        shares = self.rng.random(needed)
        weights = np.column_stack([shares, 1 - shares]).ravel()
        ends = self.rng.integers(self.count, size=2 * needed)
        blends = csr_array((weights, ends, 2 * np.arange(needed + 1)), shape=(needed, self.count)) @ self.rows
        return csr(blends) if is_sparse(blends) else blends
