"""Fits on the same rows and kernel at rising C, each of which builds on those before."""

import numpy as np

from fastsvm.arrays import Array
from fastsvm.fit.batches import Batch
from fastsvm.fit.formulations import Examples, Fitted
from fastsvm.fit.job import Job
from fastsvm.fit.preparation import Prepared
from fastsvm.fit.trainer import Trainer
from fastsvm.fit.warm_start import WarmStart
from fastsvm.kernels.cache import with_cache
from fastsvm.kernels.gram import Gram
from fastsvm.runtime.threads import Threads
from fastsvm.settings import Settings
from fastsvm.solver.solution import CONVERGED

LEAST_ROWS = 1500  # a smaller machine is solved in one block, in less time than it takes to set up a start


class Trail(WarmStart):
    """Each batch's last two fits, with their values of C."""

    def __init__(self) -> None:
        self.fits: dict[bytes, list[tuple[float, Fitted]]] = {}

    def add(self, batch: Batch, C: float, fitted: Fitted) -> None:
        self.fits[batch.tobytes()] = [*self.fits.get(batch.tobytes(), [])[-1:], (C, fitted)]

    def guess(self, batch: Batch, examples: Examples, settings: Settings, gram: Gram, threads: Threads) -> Array | None:
        """The solution is piecewise linear in C, and 0 at C = 0. Continue the last piece, up to the bounds."""
        if batch.tobytes() not in self.fits or examples.segments.sizes[0] < LEAST_ROWS:
            return None
        values, betas = [0.0], [np.zeros(examples.rows.size)]
        for C, fitted in self.fits[batch.tobytes()]:
            values.append(C)
            betas.append(fitted.by_example(examples))
        beta = betas[-1] + (betas[-1] - betas[-2]) * ((settings.C - values[-1]) / (values[-1] - values[-2]))
        return np.where(beta * betas[-1] > 0, beta / (settings.C * examples.weights), 0.0).clip(-1, 1)


class PathTrainer(Trainer):
    """Call `fit` for rising values of C, without probabilities. The models are for scoring; their gaps are stale.

    A batch with no alpha on its upper bound meets the same KKT conditions at every larger C, and is used again.
    """

    def __init__(self, data: Prepared, job: Job) -> None:
        super().__init__(data, job)
        self.trail = Trail()
        self.final: dict[bytes, tuple[float, Fitted]] = {}  # from that C on
        self.cache: Gram | None = None

    def is_final(self, C: float) -> bool:
        """Whether the model at this C is that of a smaller one."""
        return len(self.final) == len(self.batches) and all(since < C for since, _ in self.final.values())

    def cached_gram(self, rows: Array, memory: float) -> Gram:
        """A single machine has the whole budget, and so keeps its Gram rows from one C to the next."""
        if self.machines > 1:
            return with_cache(self.gram, rows, memory)
        self.cache = self.cache or with_cache(self.gram, rows, memory)
        return self.cache

    def fit_batch(
        self, batch: Batch, settings: Settings, start: WarmStart | None, memory: float, threads: Threads
    ) -> Fitted:
        if batch.tobytes() in self.final:
            return self.final[batch.tobytes()][1]
        fitted = super().fit_batch(batch, settings, self.trail, memory, threads)
        self.trail.add(batch, settings.C, fitted)
        _, rows, coefficients = fitted.support
        is_free = settings.nu is None and (abs(coefficients) < (1 - 1e-9) * settings.C * self.weights[rows]).all()
        if is_free and fitted.statuses.max() == CONVERGED:
            self.final[batch.tobytes()] = settings.C, fitted
        return fitted
