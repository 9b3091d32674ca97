"""Fits on the same rows and kernel at rising C, each of which builds on those before."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fastsvm.kernels.cache import with_cache
from fastsvm.kernels.gram import Gram, TileGram
from fastsvm.learn.batches import Batch
from fastsvm.learn.formulations import Examples, Fitted
from fastsvm.learn.job import Job
from fastsvm.learn.preparation import Prepared
from fastsvm.learn.trainer import Trainer
from fastsvm.learn.warm_start import WarmStart
from fastsvm.matrices import Array, Matrix
from fastsvm.settings import Settings
from fastsvm.solver.solution import CONVERGED
from fastsvm.threads import Threads

LEAST_ROWS = 1500  # a smaller machine is solved in one block, in less time than it takes to set up a start


class Trail(WarmStart):
    """Each batch's last two fits, with their values of C."""

    def __init__(self) -> None:
        self.fits: dict[Batch, list[tuple[float, Fitted]]] = {}

    def add(self, batch: Batch, C: float, fitted: Fitted) -> None:
        self.fits[batch] = [*self.fits.get(batch, [])[-1:], (C, fitted)]

    def guess(self, batch: Batch, examples: Examples, settings: Settings, gram: Gram, threads: Threads) -> Array | None:
        """The solution is piecewise linear in C, and 0 at C = 0. Continue the last piece, up to the bounds."""
        if batch not in self.fits or examples.runs.sizes[0] < LEAST_ROWS:
            return None
        values, betas = [0.0], [np.zeros(examples.rows.size)]
        for C, fitted in self.fits[batch]:
            values.append(C)
            betas.append(fitted.by_example(examples))
        beta = betas[-1] + (betas[-1] - betas[-2]) * ((settings.C - values[-1]) / (values[-1] - values[-2]))
        return np.where(beta * betas[-1] > 0, beta / (settings.C * examples.weights), 0.0).clip(-1, 1)


class KeepingGram(TileGram):
    """Each thread keeps the first block since its last `forget`. For a small pair, that is its whole Gram matrix."""

    def forget(self, threads: Threads) -> None:
        threads.scratch.kept = None

    def block(self, index: Array, dtype: type, threads: Threads, buffer: str = "block") -> Array:
        if threads.scratch.kept is None:
            threads.scratch.kept = index, super().block(index, dtype, threads, "kept_values")
        kept_index, block = threads.scratch.kept
        is_kept = block.dtype == dtype and np.array_equal(index, kept_index)
        return block if is_kept else super().block(index, dtype, threads, buffer)


class PathTrainer(Trainer):
    """Call `fit` for each of the rising `Cs`, without probabilities. The models are for scoring; their gaps are stale.

    A batch with no alpha on its upper bound meets the same KKT conditions at every larger C, and is used again.
    Where all pairs are small, each is solved for every C at once, while its Gram block is at hand.
    """

    def __init__(self, data: Prepared, job: Job, Cs: Sequence[float]) -> None:
        self.Cs, self.trail = Cs, Trail()
        super().__init__(data, job)
        self.solved: dict[tuple[Batch, float], Fitted] = {}
        self.final: dict[Batch, tuple[float, Fitted]] = {}  # from that C on
        self.cache: Gram | None = None

    def is_final(self, C: float) -> bool:
        """Whether the model at this C is that of a smaller one."""
        return len(self.final) == len(self.batches) and all(since < C for since, _ in self.final.values())

    def _gram(self, matrix: Matrix) -> Gram:
        data = self.data
        is_small = data.classes is not None and np.sort(np.bincount(data.target))[-2:].sum() < LEAST_ROWS
        if is_small and len(self.Cs) > 1 and self.kernel.name not in ("linear", "precomputed", "callable"):
            return KeepingGram(data.matrix, self.kernel, self.job.threads)
        return super()._gram(matrix)

    def cached_gram(self, rows: Array, memory: float) -> Gram:
        """A single machine has the whole budget, and so keeps its Gram rows from one C to the next."""
        if self.machines > 1:
            return with_cache(self.gram, rows, memory)
        self.cache = self.cache or with_cache(self.gram, rows, memory)
        return self.cache

    def fit_batch(
        self, batch: Batch, settings: Settings, start: WarmStart | None, memory: float, threads: Threads
    ) -> Fitted:
        if (batch, settings.C) not in self.solved and batch not in self.final:
            Cs = [settings.C]
            if isinstance(self.gram, KeepingGram):
                self.gram.forget(threads)
                Cs = [C for C in self.Cs if C >= settings.C]
            self._solve(batch, settings, Cs, memory, threads)
        return self.solved.pop((batch, settings.C), None) or self.final[batch][1]

    def _solve(self, batch: Batch, settings: Settings, Cs: list[float], memory: float, threads: Threads) -> None:
        for C in Cs:
            at_c = settings if C == settings.C else replace(settings, C=C)
            self.solved[batch, C] = fitted = super().fit_batch(batch, at_c, self.trail, memory, threads)
            self.trail.add(batch, C, fitted)
            if fitted.statuses.max() != CONVERGED:  # the caller may not want the larger ones then
                return
            _, rows, coefficients = fitted.support
            if settings.nu is None and (abs(coefficients) < (1 - 1e-9) * C * self.weights[rows]).all():
                self.final[batch] = C, fitted
                return
