"""How well a smaller model agrees with the full one, on rows that play no part in choosing its vectors.

Each row has a loss, and the agreement is 1 minus the mean loss. For classes and outliers the loss is 1 where the two
models differ. For a regression it is their squared difference over the full model's own mean squared error.

A constant would agree well with a model that seldom predicts some class. So the rows that the full model gives to each
class have to agree among themselves too, at a looser level. Inliers and outliers count as classes.
"""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from fastsvm.arrays import Array, Matrix, csr, is_sparse
from fastsvm.errors import DataError
from fastsvm.model.model import Model
from fastsvm.preprocess.fingerprint import row_keys
from fastsvm.wording import counted, quoted

MOST_ROWS = 50_000  # that are compared; enough to measure a loss of 0.005 to within 7%
MOST_CELLS = 1 << 23  # of those rows
LEAST_LOSSES = 10  # the rows should be so many that this many losses are allowed among them
ASSUMED_ERROR = 0.1  # of a regression whose error is unknown, in standard deviations of its predictions
CLASS_LOOSENESS = 10  # a class has to reach the wanted agreement to this power: 0.951 for 0.995
LEAST_CLASS_ROWS = 10  # with fewer, nothing can be told about a class
BLENDS_EACH = 500  # for a class whose rows are few


class Measure(NamedTuple):
    """A cautious figure is less its standard errors, and no more than that of the blends."""

    agreement: float
    cautious: float
    by_class: dict[Any, float]
    cautious_by_class: dict[Any, float]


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
        self.classes: list[Any] = [] if model.is_regression else np.unique(self.answers).tolist()
        self.blends = self._blends()
        self.blend_answers = None if self.blends is None else model.predict(self.blends, n_jobs)
        self.class_blends = self._class_blends()
        self.class_blend_answers = None if self.class_blends is None else model.predict(self.class_blends, n_jobs)
        self.standard_errors = 1
        if np.isin(self.keys, row_keys(model.machines.vectors)).sum() > model.machines.vector_count / 10:
            self.standard_errors = 2  # training has moved these rows away from the boundary
            self.notes.append("These are rows that the model was trained on. New rows may agree a little less.")

    def measure(self, small: Model) -> Measure:
        losses = self._losses(small, self.rows, self.answers)
        is_not_kept = ~np.isin(self.keys, row_keys(small.machines.vectors))  # a kept vector agrees by design
        by_class = {}
        cautious_by_class = {}
        for label in self.classes:
            is_own = self.answers == label
            own_losses = _telling(losses[is_own], is_not_kept[is_own])
            by_class[label] = 1 - float(own_losses.mean())
            cautious_by_class[label] = self._cautious(own_losses)
        if self.class_blend_answers is not None:
            blend_losses = self._losses(small, self.class_blends, self.class_blend_answers)
            for label in self.classes:
                own_losses = blend_losses[self.class_blend_answers == label]
                if own_losses.size:
                    cautious_by_class[label] = min(cautious_by_class[label], self._cautious(own_losses))
        losses = _telling(losses, is_not_kept)
        cautious = self._cautious(losses)
        if self.blend_answers is not None:
            cautious = min(cautious, self._cautious(self._losses(small, self.blends, self.blend_answers)))
        return Measure(1 - float(losses.mean()), cautious, by_class, cautious_by_class)

    def shortfall(self, measure: Measure, wanted: float) -> str | None:
        """In words, what keeps the measure from passing."""
        if measure.cautious < wanted:
            return f"the agreement is {_short_of(measure.agreement, wanted)}"
        for label, cautious in measure.cautious_by_class.items():
            if cautious < wanted**CLASS_LOOSENESS:
                figures = _short_of(measure.by_class[label], wanted**CLASS_LOOSENESS)
                return f"the agreement for {self._name(label)} is {figures}"
        return None

    def scarce_class(self) -> str | None:
        """In words, a class with too few rows to compare on. The model's vectors show those that the rows lack."""
        if self.model.is_regression:
            return None
        at_vectors = replace(self.model, scaling=None).predict(self.model.machines.vectors, self.n_jobs)
        for label in np.union1d(self.answers, at_vectors).tolist():
            count = int(np.count_nonzero(self.answers == label))
            if count < LEAST_CLASS_ROWS:
                return f"The model predicts {self._name(label)} for {counted(count, 'row')} of {self.count:,}"
        return None

    def class_notes(self, measure: Measure) -> list[str]:
        """On the class that agrees least, if it has over three times its share of the losses."""
        if not measure.by_class:
            return []
        label = min(measure.by_class, key=measure.by_class.__getitem__)
        if 1 - measure.by_class[label] <= 3 * (1 - measure.agreement):
            return []
        return [f"The agreement is lowest for {self._name(label)}: {measure.by_class[label]:.4f}."]

    def _name(self, label: Any) -> str:
        if self.model.classes is None:
            return "outliers" if label < 0 else "inliers"
        return f"the class {quoted(self.model.labels[self.model.classes.tolist().index(label)])}"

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
        return self._points_from(self.rng.integers(self.count, size=needed))

    def _class_blends(self) -> Matrix | None:
        """The same for each class of few rows. A line from one of them to any other row crosses the class's edge."""
        if self.wanted is None:
            return None
        members = [np.flatnonzero(self.answers == label) for label in self.classes]
        allowed_loss = 1 - self.wanted**CLASS_LOOSENESS
        few = [rows for rows in members if rows.size * allowed_loss < LEAST_LOSSES]
        if not few:
            return None
        each = min(BLENDS_EACH, rows_worth_comparing(self.rows) // len(few) + 1)
        return self._points_from(np.concatenate([self.rng.choice(rows, each) for rows in few]))

    def _points_from(self, starts: Array) -> Matrix:
        """For each of these rows, a random point on the line to a random row."""
        count = starts.size
        shares = self.rng.random(count)
        weights = np.column_stack([shares, 1 - shares]).ravel()
        ends = np.column_stack([starts, self.rng.integers(self.count, size=count)]).ravel()
        blends = csr_array((weights, ends, 2 * np.arange(count + 1)), shape=(count, self.count)) @ self.rows
        return csr(blends) if is_sparse(blends) else blends


def _telling(losses: Array, is_not_kept: Array) -> Array:
    return losses[is_not_kept] if is_not_kept.any() else losses


def _short_of(reached: float, wanted: float) -> str:
    if reached < wanted:
        return f"{reached:.4f}, below {wanted:.4g}"
    return f"{reached:.4f}, but on so few rows that does not rule out less than {wanted:.4g}"
