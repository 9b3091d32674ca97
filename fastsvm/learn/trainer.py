"""Fitting a model: one machine for each pair of classes, or a single one, all over one Gram matrix."""

from dataclasses import replace

import numpy as np

from fastsvm.kernels.cache import with_cache
from fastsvm.kernels.function import Kernel
from fastsvm.kernels.given import CallableGram, GivenGram, PrecomputedGram
from fastsvm.kernels.gram import Gram, TileGram
from fastsvm.kernels.linear import LinearGram
from fastsvm.learn.assembly import assemble
from fastsvm.learn.calibration import FOLDS, Copies
from fastsvm.learn.duplicates import Duplicates
from fastsvm.learn.formulations import Examples, Machine, bounds
from fastsvm.learn.job import Job
from fastsvm.learn.machine import MachineFit, NoMargin
from fastsvm.learn.preparation import Prepared, TrainingData, check_nu, prepare
from fastsvm.learn.separability import refusal
from fastsvm.learn.warm_start import WarmStart
from fastsvm.matrices import Array, Matrix
from fastsvm.model.fingerprint import fingerprint, row_keys
from fastsvm.model.machines import class_pairs
from fastsvm.model.model import Model
from fastsvm.settings import Settings
from fastsvm.threads import Threads

SMALL_PAIR = 12_000  # rows; such pairs run side by side, and larger ones one after another on all threads
TINY_PAIR = 60e3  # nanoseconds for a pair's Gram matrix; below it, threads would mostly wait for the GIL
CACHES = 8  # that small pairs split the memory into. It is not the thread count, on which no result may depend.


def fit(data: TrainingData, settings: Settings, job: Job, warm: Model | None = None) -> Model:
    return Trainer(prepare(data, settings), job).fit(warm)


class Trainer:
    """The work that every fit on the same rows and kernel can share."""

    def __init__(self, data: Prepared, job: Job) -> None:
        self.data, self.job, self.kernel = data, job, Kernel.of(data.settings)
        self.gram = self._gram(data.matrix)
        self.duplicates, self.fingerprint = None, ""
        if not isinstance(self.gram, GivenGram):
            keys = self._row_keys()
            self.fingerprint = fingerprint(keys, data.target, data.weights)
            if not data.settings.hard_margin:
                self.duplicates = Duplicates.find(data.matrix, keys, data.target, data.weights)
        self.weights = data.weights if self.duplicates is None else self.duplicates.weights
        self.members = [np.flatnonzero(self.weights)]  # the rows of each class
        if data.classes is not None:
            rows = self.members[0]
            self.members = [rows[data.target[rows] == code] for code in range(data.classes.size)]
        self.pairs = class_pairs(len(self.members))

    def _row_keys(self) -> Array:
        return row_keys(self.data.matrix)

    def _gram(self, matrix: Matrix) -> Gram:
        threads = self.job.threads
        if self.kernel.name == "linear":  # where the betas sum to 0, moving the origin changes only the intercept
            return LinearGram(matrix, threads, centred=self.data.settings.task != "outliers")
        if self.kernel.name == "precomputed":
            return PrecomputedGram(matrix)
        if self.kernel.name == "callable":
            return CallableGram(matrix, self.kernel)
        return TileGram(matrix, self.kernel, threads)

    def fit(self, warm: Model | None = None, settings: Settings | None = None) -> Model:
        """`settings` may differ from those of the data in C, nu, epsilon and when to stop."""
        data, job, settings = self.data, self.job, settings or self.data.settings
        check_nu(settings, data)
        if job.checkpoint:
            job.checkpoint.open(self.fingerprint, settings)
        if job.tracker:
            job.tracker.plan(len(self.pairs) * (1 + FOLDS * settings.probability))
        start = None if warm is None else WarmStart(warm, data, self.duplicates)
        results = self._fit_pairs(settings, start)
        machines = [self._with_copies(machine, settings) for machine, _ in results]
        calibration = np.array([sigmoid for _, sigmoid in results]) if settings.probability else None
        origin = self.gram.centre if isinstance(self.gram, LinearGram) else None
        return assemble(data, settings, machines, calibration, origin, self.fingerprint, job)

    def _fit_pairs(self, settings: Settings, start: WarmStart | None) -> list[tuple[Machine, tuple[float, float]]]:
        job, sizes = self.job, sorted(rows.size for rows in self.members)
        side_by_side = len(self.pairs) > 1 and sizes[-1] + sizes[-2] <= SMALL_PAIR
        memory = job.memory / CACHES if side_by_side else job.memory

        def run(pair: tuple[int, int], threads: Threads) -> tuple[Machine, tuple[float, float]]:
            return self.fit_pair(pair, settings, start, memory, threads)

        is_tiny = (2 * sum(sizes) / len(sizes)) ** 2 * max(self.gram.cost, 0.25) * 2 < TINY_PAIR
        if not side_by_side or is_tiny or self.kernel.function is not None:
            return [run(pair, job.threads) for pair in self.pairs]
        is_cached = with_cache(self.gram, self.members[0], memory) is not self.gram
        return job.threads.map(run, self.pairs, CACHES if is_cached else job.threads.count)

    def fit_pair(
        self, pair: tuple[int, int], settings: Settings, start: WarmStart | None, memory: float, threads: Threads
    ) -> tuple[Machine, tuple[float, float]]:
        """One machine, and its sigmoid if the settings ask for probabilities."""
        examples = self._examples(pair)
        if settings.epsilon:
            settings = replace(settings, epsilon=settings.epsilon / self.data.target_scaling[1])
        gram = self.cached_gram(examples.rows, memory)
        fitting = MachineFit(f"{pair[0]}-{pair[1]}", gram, settings, self.job, threads, len(self.pairs) > 1)
        try:
            machine = fitting.solve(examples, start.guess(pair, examples, settings, gram, threads) if start else None)
        except NoMargin as failure:
            features = self.data.matrix if self.kernel.name == "linear" else None
            radius = gram.largest_among(examples.rows) ** 0.5
            raise refusal(examples, failure.solution, radius, features, self.data, pair) from None
        sigmoid = fitting.calibrate(examples, self._copies(pair, examples), machine) if settings.probability else (0, 0)
        return machine, sigmoid

    def _copies(self, pair: tuple[int, int], examples: Examples) -> Copies:
        if self.duplicates is None:
            return Copies(np.arange(examples.rows.size), examples.weights)
        rows = np.flatnonzero(np.isin(self.data.target, pair) & (self.data.weights > 0))
        return Copies(np.searchsorted(examples.rows, self.duplicates.first[rows]), self.data.weights[rows])

    def cached_gram(self, rows: Array, memory: float) -> Gram:
        """For a machine over these rows."""
        return with_cache(self.gram, rows, memory)

    def _examples(self, pair: tuple[int, int]) -> Examples:
        if self.data.classes is None:
            rows = self.members[0]
            return Examples(rows, self.data.target[rows], self.weights[rows])
        rows = np.concatenate([self.members[pair[0]], self.members[pair[1]]])
        rows.sort()
        return Examples(rows, (self.data.target[rows] == pair[1]) * 2.0 - 1.0, self.weights[rows])

    def _with_copies(self, machine: Machine, settings: Settings) -> Machine:
        if self.duplicates is None:
            return machine
        merged = bounds(settings, self.weights[machine.rows]) / machine.divisor
        rows, shares = self.duplicates.spread(machine.rows, machine.coefficients / merged)
        own = bounds(settings, self.data.weights[rows]) / machine.divisor
        return replace(machine, rows=rows, coefficients=shares * own)
