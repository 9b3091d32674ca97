"""Fitting a model: one machine for each pair of classes, or a single one, all over one Gram matrix."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from fastsvm.arrays import Array, Matrix
from fastsvm.fit.assembly import assemble
from fastsvm.fit.batches import Batch, Members, join
from fastsvm.fit.calibration import FOLDS, Copies
from fastsvm.fit.formulations import Examples, Fitted, Support, bounds
from fastsvm.fit.job import Job
from fastsvm.fit.machine import MachineFit, NoMargin
from fastsvm.fit.preparation import Prepared, TrainingData, check_nu, prepare
from fastsvm.fit.separability import refusal
from fastsvm.fit.solving import Solver
from fastsvm.fit.warm_start import WarmStart
from fastsvm.kernels.cache import is_worth_caching, with_cache
from fastsvm.kernels.choice import choose_gram
from fastsvm.kernels.function import Kernel
from fastsvm.kernels.gram import Gram
from fastsvm.model.model import Model
from fastsvm.preprocess.duplicates import Duplicates
from fastsvm.preprocess.fingerprint import fingerprint, row_keys
from fastsvm.runtime.threads import Threads
from fastsvm.settings import Settings
from fastsvm.solver.block import SMALL_BLOCK

SMALL_PAIR = 12_000  # rows; such pairs run side by side, and larger ones one after another on all threads
BATCHED_PAIR = 4000  # rows
CACHES = 8  # that small pairs split the memory into. It is not the thread count, on which no result may depend.


def fit(data: TrainingData, settings: Settings, job: Job, warm: Model | None = None) -> Model:
    return Trainer(prepare(data, settings), job).fit(warm)


class Trainer:
    """The work that every fit on the same rows and kernel can share."""

    def __init__(self, data: Prepared, job: Job) -> None:
        self.data, self.job, self.kernel = data, job, Kernel.of(data.settings)
        self.gram = self._gram(data.matrix)
        self.duplicates, self.fingerprint = None, ""
        if not self.kernel.is_given:
            keys = self._row_keys()
            self.fingerprint = fingerprint(keys, data.target, data.weights)
            if not data.settings.hard_margin:
                self.duplicates = Duplicates.find(data.matrix, lambda: keys, data.target, data.weights)
        self.weights = data.weights if self.duplicates is None else self.duplicates.weights
        self.members = self._members(self.weights)
        self.batches = self.members.batches(self._most_in_company())
        self.machines = sum(map(len, self.batches))

    def _most_in_company(self) -> int:
        """The rows of a pair that may share a batch, and so do without a cache."""
        if self.gram.lazy_cost == np.inf:
            return 0
        return SMALL_BLOCK if is_worth_caching(self.gram) else BATCHED_PAIR

    def _members(self, weights: Array) -> Members:
        if self.data.classes is None:
            return Members(weights, np.zeros(weights.size, np.uint8), 1)
        return Members(weights, self.data.target, self.data.classes.size)

    def _row_keys(self) -> Array:
        return row_keys(self.data.matrix)

    def _gram(self, matrix: Matrix) -> Gram:
        return choose_gram(matrix, self.kernel, self.job.threads, self.data.settings.task != "outliers")

    def fit(self, warm: Model | None = None, settings: Settings | None = None) -> Model:
        """`settings` may differ from those of the data in C, nu, epsilon and when to stop."""
        data, job, settings = self.data, self.job, settings or self.data.settings
        check_nu(settings, data)
        if job.checkpoint:
            job.checkpoint.open(self.fingerprint, settings)
        if job.tracker:
            job.tracker.plan(self.machines * (1 + FOLDS * settings.probability))
        start = None if warm is None else WarmStart(warm, data, self.duplicates)
        joined = join(self.batches, self._fit_batches(settings, start), self.members.sizes.size)
        fitted = self._with_copies(joined, settings)
        origin = self.gram.centre
        return assemble(data, settings, fitted, origin, self.fingerprint, job)

    def _fit_batches(self, settings: Settings, start: WarmStart | None) -> list[Fitted]:
        job, sizes = self.job, np.sort(self.members.sizes)
        side_by_side = len(self.batches) > 1 and sizes[-1] + sizes[-2] <= SMALL_PAIR
        memory = job.memory / CACHES if side_by_side else job.memory

        def run(batch: Batch, threads: Threads) -> Fitted:
            return self.fit_batch(batch, settings, start, memory, threads)

        if not side_by_side or self.kernel.function is not None:
            return [run(batch, job.threads) for batch in self.batches]
        # A batch of several pairs can use several threads, which is the more even split unless such batches are many.
        at_most = max(sum(len(batch) == 1 for batch in self.batches), len(self.batches) // 4)
        return job.threads.map(run, self.batches, min(at_most, CACHES) if is_worth_caching(self.gram) else at_most)

    def fit_batch(
        self, batch: Batch, settings: Settings, start: WarmStart | None, memory: float, threads: Threads
    ) -> Fitted:
        examples = self._examples(batch)
        if settings.epsilon:
            settings = replace(settings, epsilon=settings.epsilon / self.data.target_scaling[1])
        gram = self.gram if len(batch) > 1 else self.cached_gram(examples.rows, memory)
        guess = start.guess(batch, examples, settings, gram, threads) if start else None
        solver = Solver(gram, self.job, threads, is_gram_shared=len(batch) > 1)
        fitting = MachineFit(batch, settings, solver)
        try:
            fitted = fitting.solve(examples, guess)
        except NoMargin as failure:
            raise refusal(failure, batch, examples, gram, self.data) from None
        if settings.probability:
            return fitted._replace(sigmoids=fitting.calibrate(examples, self._copies(batch, examples), fitted))
        return fitted

    def cached_gram(self, rows: Array, memory: float) -> Gram:
        """For a machine over these rows."""
        return with_cache(self.gram, rows, memory)

    def _examples(self, batch: Batch) -> Examples:
        runs, rows = self.members.of(batch)
        target = self.data.target[rows]
        if self.data.classes is not None:
            target = (target == batch[:, 1].repeat(runs.sizes)) * 2.0 - 1.0
        return Examples(runs, rows, target, self.weights[rows])

    def _copies(self, batch: Batch, examples: Examples) -> Copies:
        if self.duplicates is None:
            return Copies(examples.segments, np.arange(examples.rows.size), examples.weights)
        runs, rows = self._all_members.of(batch)
        return Copies(runs, examples.find(runs.owners, self.duplicates.first[rows]), self.data.weights[rows])

    @cached_property
    def _all_members(self) -> Members:
        return self._members(self.data.weights)

    def _with_copies(self, fitted: Fitted, settings: Settings) -> Fitted:
        if self.duplicates is None:
            return fitted
        owners, rows, coefficients = fitted.support
        merged = bounds(settings, self.weights[rows]) / fitted.divisors[owners]
        origins, rows, shares = self.duplicates.spread(rows, coefficients / merged)
        own = bounds(settings, self.data.weights[rows]) / fitted.divisors[owners[origins]]
        return fitted._replace(support=Support(owners[origins], rows, shares * own))
