"""Fits on the same rows and kernel at rising C, each of which builds on those before."""

import numpy as np

from fastsvm.arrays import Array
from fastsvm.fit.batches import Batch
from fastsvm.fit.examples import Examples, Fitted
from fastsvm.fit.formulations import Formulation
from fastsvm.fit.job import Job
from fastsvm.fit.preparation import Prepared
from fastsvm.fit.solving import Solver
from fastsvm.fit.trainer import Trainer
from fastsvm.fit.warm_start import Start
from fastsvm.kernels.gram import Gram
from fastsvm.model.model import Model
from fastsvm.runtime.threads import Threads
from fastsvm.solver.solution import CONVERGED

LEAST_ROWS = 200  # a smaller machine is solved in less time than it takes to set up a start


class PathTrainer(Trainer):
    """Call `fit` for rising values of C. The models are for scoring; their gaps are stale.

    A batch with no alpha on its upper bound meets the same KKT conditions at every larger C, and is used again.
    Batches are known by their first machine.
    """

    def __init__(self, data: Prepared, job: Job) -> None:
        super().__init__(data, job)
        self.last_two: dict[int, list[tuple[float, Fitted]]] = {}  # with their values of C
        self.final_since: dict[int, float] = {}
        self.cache: Gram | None = None

    def is_final(self, C: float) -> bool:
        """Whether the model at this C is that of a smaller one."""
        return len(self.final_since) == len(self.batches) and max(self.final_since.values()) < C

    def machine_gram(self, rows: Array, memory: float) -> Gram:
        """A single machine has the whole budget, and so keeps its Gram rows from one C to the next."""
        if self.cache is None or len(self.sides) > 1:
            gram = super().machine_gram(rows, memory)
            self.cache = gram if len(self.sides) == 1 else None
            return gram
        return self.cache

    def start_from(self, warm: Model | None) -> Start:
        return self

    def guess(self, batch: Batch, examples: Examples, formulation: Formulation, solver: Solver) -> Array | None:
        """The solution is piecewise linear in C, and 0 at C = 0. Continue the last piece, up to the bounds."""
        if batch[0] not in self.last_two or examples.segments.sizes[0] < LEAST_ROWS:
            return None
        points = [(0.0, np.zeros(examples.rows.size))]
        points += [(C, fitted.by_example(examples)) for C, fitted in self.last_two[batch[0]]]
        (earlier_c, earlier), (last_c, last) = points[-2:]
        beta = last + (last - earlier) * ((formulation.settings.C - last_c) / (last_c - earlier_c))
        return np.where(beta * last > 0, beta / formulation.bounds(examples.weights), 0.0).clip(-1, 1)

    def fit_batch(
        self, batch: Batch, formulation: Formulation, start: Start | None, memory: float, threads: Threads
    ) -> Fitted:
        key = int(batch[0])
        settings = formulation.settings
        if key in self.final_since:
            return self.last_two[key][-1][1]
        fitted = super().fit_batch(batch, formulation, start, memory, threads)
        self.last_two[key] = [*self.last_two.get(key, [])[-1:], (settings.C, fitted)]
        owners, rows, coefficients = fitted.support
        weights = self.machine_weights(self.weights, rows, lambda: batch[owners])
        are_free = (abs(coefficients) < (1 - 1e-9) * formulation.bounds(weights)).all()
        # The folds behind probabilities may have an alpha on its bound where the whole machine has none.
        if formulation.is_penalised and are_free and not settings.probability and fitted.statuses.max() == CONVERGED:
            self.final_since[key] = settings.C
        return fitted
