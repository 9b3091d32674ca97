"""Fitting a model: one machine for each pair of classes, for each class, or a single one, all over one Gram matrix."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from fastsvm.arrays import Array, Matrix
from fastsvm.fit.assembly import assemble_machines, assemble_report
from fastsvm.fit.batches import Batch, Members, join
from fastsvm.fit.calibration import FOLDS, calibrate
from fastsvm.fit.examples import Examples, Fitted, Support
from fastsvm.fit.formulations import Formulation, formulation_of
from fastsvm.fit.job import Job
from fastsvm.fit.preparation import Prepared, TrainingData, prepare
from fastsvm.fit.separability import NoMargin, refusal
from fastsvm.fit.solving import Solver
from fastsvm.fit.warm_start import Start, WarmStart
from fastsvm.kernels.cache import is_worth_caching, with_cache
from fastsvm.kernels.choice import choose_gram
from fastsvm.kernels.costs import DEAR_VALUE
from fastsvm.kernels.device.choice import Placement
from fastsvm.kernels.features import Features
from fastsvm.kernels.function import Kernel
from fastsvm.kernels.gram import Gram
from fastsvm.kernels.linear import LinearGram
from fastsvm.model.machines import rest_shares, sides_for
from fastsvm.model.model import Model
from fastsvm.preprocess.duplicates import Duplicates
from fastsvm.preprocess.fingerprint import fingerprint, row_keys
from fastsvm.preprocess.typical import typical_row
from fastsvm.runtime.threads import Threads
from fastsvm.settings import Settings
from fastsvm.solver.block import SMALL_BLOCK

SMALL_MACHINE = 12_000  # rows; such machines run side by side, and larger ones one after another on all threads
SMALL_LINEAR_MACHINE = 200_000  # the same for the solver in w, whose factoring and coordinate descent are serial
BATCHED_MACHINE = 4000  # rows


def fit(data: TrainingData, settings: Settings, job: Job, warm: Model | None = None) -> Model:
    return Trainer(prepare(data, settings), job).fit(warm)


class Trainer:
    """The work that every fit on the same rows and kernel can share.

    A trainer whose rows or work are elsewhere, as on a cluster, overrides the public methods after `fit`.
    """

    def __init__(self, data: Prepared, job: Job) -> None:
        self.data = data
        self.job = job
        self.kernel = Kernel.of(data.settings)
        self.formulation = formulation_of(data.settings, data.target_scaling[1])
        self.gram = self.make_gram(data.matrix)
        self.duplicates = None
        self.fingerprint = ""
        if not self.kernel.is_given:
            keys = self.row_keys()
            self.fingerprint = fingerprint(keys, data.target, data.weights)
            if self.formulation.has_bounds:
                self.duplicates = Duplicates.find(data.matrix, lambda: keys, data.target, data.weights)
        self.weights = data.weights if self.duplicates is None else self.duplicates.weights
        self.sides = sides_for(1 if data.classes is None else data.classes.size, data.settings.multiclass)
        self.members = Members(self.sides, data.target, self.weights)
        self.placement = Placement(job.device, data.matrix, self.kernel, self.gram, self.members.sizes)
        self.batches = self.members.batches(0 if data.settings.is_linear_only else self.max_batched_rows())
        self._common_gram: Gram | None = None

    def fit(self, warm: Model | None = None, settings: Settings | None = None) -> Model:
        """`settings` may differ from those of the data in C, nu, epsilon and when to stop."""
        data = self.data
        job = self.job
        formulation = self.formulation if settings is None else formulation_of(settings, data.target_scaling[1])
        settings = formulation.settings
        formulation.check(data)
        if job.checkpoint:
            job.checkpoint.open(self.fingerprint, settings)
        if job.tracker:
            job.tracker.plan(len(self.sides) * (1 + FOLDS if settings.probability else 1))
        job.device_use = self.placement.use
        fitted = join(self.batches, self.fit_batches(formulation, warm))
        fitted = self._spread_over_copies(fitted, formulation)
        machines = assemble_machines(
            data, formulation, self.kernel, self.sides, fitted, self.gram.centre, lambda: self._hyperplanes(fitted)
        )
        return Model(
            settings=formulation.found_settings(fitted),
            machines=machines,
            report=assemble_report(data, machines, fitted, job.seconds),
            encoding=data.encoding,
            scaling=data.scaling,
            classes=data.classes,
            class_weights=data.class_weights,
            calibration=fitted.sigmoids if settings.probability else None,
            target_scaling=data.target_scaling,
            fingerprint=self.fingerprint,
            typical_row=self._typical_row,
        )

    def make_gram(self, matrix: Matrix) -> Gram:
        return choose_gram(matrix, self.kernel, self.job.threads, self.formulation.sums_to_zero)

    def machine_gram(self, rows: Array, memory: float) -> Gram:
        """For a machine that is alone in its batch, over these rows."""
        return self.placement.gram_for(rows.size) or self._common_gram or with_cache(self.gram, rows, memory)

    def features(self, rows: Array) -> Features:
        """These rows, for a linear kernel."""
        assert isinstance(self.gram, LinearGram)
        return self.gram.features(rows, 0.0, self.job.threads)

    def row_keys(self) -> Array:
        """A hash of each row."""
        return row_keys(self.data.matrix, self.job.threads)

    def max_batched_rows(self) -> int:
        """The most rows of a machine that may share a batch, and so do without a cache."""
        if self.gram.lazy_cost == np.inf:
            return 0
        most = SMALL_BLOCK if self.gram.cost > DEAR_VALUE else BATCHED_MACHINE
        return int(min(most, self.placement.least_rows - 1))

    def max_side_by_side(self) -> int:
        """The most batches to fit at once."""
        if self.placement.gram:  # the device's memory is bounded for one machine at a time
            return 1
        if self._shares_one_cache:
            return 1
        if self.data.settings.is_linear_only and self.members.sizes.max() <= SMALL_LINEAR_MACHINE:
            return len(self.batches)
        if self.kernel.function is not None or self.members.sizes.max() > SMALL_MACHINE:
            return 1
        # A batch of several machines can use several threads, which is the more even split unless there are many.
        return max(1, sum(batch.size == 1 for batch in self.batches), len(self.batches) // 4)

    def start_from(self, warm: Model | None) -> Start | None:
        return None if warm is None else WarmStart(warm, self.data, self.sides, self.duplicates)

    def fit_batches(self, formulation: Formulation, warm: Model | None) -> list[Fitted]:
        job = self.job
        start = self.start_from(warm)
        at_once = self.max_side_by_side() if len(self.batches) > 1 else 1
        if at_once == 1:
            if self._shares_one_cache:
                self._common_gram = self.machine_gram(self.weights.nonzero()[0], job.memory)
            return [self.fit_batch(batch, formulation, start, job.memory, job.threads) for batch in self.batches]

        memory = job.memory / min(at_once, job.threads.count)

        def fit_one(batch: Batch, threads: Threads) -> Fitted:
            return self.fit_batch(batch, formulation, start, memory, threads)

        return job.threads.map(fit_one, self.batches, at_once)

    def fit_batch(
        self, batch: Batch, formulation: Formulation, start: Start | None, memory: float, threads: Threads
    ) -> Fitted:
        examples = self._examples(batch, self.members, self.weights)
        gram = self.gram if batch.size > 1 else self.machine_gram(examples.rows, memory)
        solver = Solver(gram, self.job, threads, is_gram_shared=batch.size > 1)
        guess = None if start is None else start.guess(batch, examples, formulation, solver)
        try:
            fitted = formulation.fit(examples, solver, guess, lambda machine: str(batch[machine]))
        except NoMargin as failure:
            raise refusal(failure, self.sides[batch], examples, gram, self.data) from None
        if not formulation.settings.probability:
            return fitted
        if self.duplicates is None:
            copies = examples
            places = np.arange(examples.rows.size)
        else:
            copies = self._examples(batch, self._members_with_copies, self.data.weights)
            places = examples.find(copies.segments.owners, self.duplicates.first[copies.rows])
        return calibrate(formulation, solver, examples, fitted, copies, places, self._row_weights[copies.rows])

    def _examples(self, batch: Batch, members: Members, weights: Array) -> Examples:
        segments, rows = members.of(batch)
        target = self.data.target[rows]
        if self.data.classes is not None:
            is_positive = target == self.sides[batch, 1].repeat(segments.sizes)
            target = is_positive * 2.0 - 1.0
        return Examples(segments, rows, target, self.machine_weights(weights, rows, lambda: batch[segments.owners]))

    def machine_weights(self, weights: Array, rows: Array, machines: Callable[[], Array]) -> Array:
        """The weights of these rows, each in the machine that `machines` gives for it."""
        class_weights = self.data.class_weights
        if len(self.sides) == 1 or not self.members.are_all_rows or class_weights is None:
            return weights[rows]
        return weights[rows] * rest_shares(self.sides, class_weights, machines(), self.data.target[rows])

    def _hyperplanes(self, fitted: Fitted) -> list[Matrix]:
        """w for each machine: the solver's own where it gave one, and otherwise summed as the proof summed it."""
        assert isinstance(self.gram, LinearGram)
        owners, rows, coefficients = fitted.support
        order = owners.argsort(kind="stable")
        machines = np.split(order, owners[order].searchsorted(np.arange(1, len(self.sides))))
        hyperplanes = []
        for own, w in zip(machines, fitted.primal_w, strict=True):
            if w is None:
                w = self.features(rows[own]).combine(coefficients[own])
            hyperplanes.append(self.gram.in_matrix_columns(w, self.data.encoding.width))
        return hyperplanes

    @property
    def _shares_one_cache(self) -> bool:
        """Machines against the rest all have the same rows."""
        has_same_rows = self.members.are_all_rows and len(self.sides) > 1
        return has_same_rows and is_worth_caching(self.gram, int(self.members.sizes[0]))

    @cached_property
    def _members_with_copies(self) -> Members:
        return Members(self.sides, self.data.target, self.data.weights)

    @cached_property
    def _typical_row(self) -> Array | None:
        return None if self.kernel.is_given else typical_row(self.data.matrix, self.data.encoding)

    @cached_property
    def _row_weights(self) -> Array:
        return self.data.row_weights

    def _spread_over_copies(self, fitted: Fitted, formulation: Formulation) -> Fitted:
        """Equal rows were solved as one, whose multiplier now goes to as few of them as will hold it."""
        if self.duplicates is None:
            return fitted
        owners, rows, coefficients = fitted.support

        def bounds(weights: Array, owners: Array, rows: Array) -> Array:
            return formulation.bounds(self.machine_weights(weights, rows, lambda: owners)) / fitted.divisors[owners]

        origins, rows, shares = self.duplicates.spread(rows, coefficients / bounds(self.weights, owners, rows))
        owners = owners[origins]
        own_bounds = bounds(self.data.weights, owners, rows)
        return fitted._replace(support=Support(owners, rows, shares * own_bounds))
