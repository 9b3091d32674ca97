"""Fits on the same rows and kernel at rising C, each of which builds on those before."""

import numpy as np

from fastsvm.kernels.cache import with_cache
from fastsvm.kernels.gram import Gram
from fastsvm.learn.formulations import Examples, Machine
from fastsvm.learn.job import Job
from fastsvm.learn.preparation import Prepared
from fastsvm.learn.trainer import Trainer
from fastsvm.learn.warm_start import WarmStart
from fastsvm.matrices import Array
from fastsvm.settings import Settings
from fastsvm.threads import Threads

LEAST_ROWS = 1500  # a smaller machine is solved in one block, in less time than it takes to set up a start

Pair = tuple[int, int]


class Trail(WarmStart):
    """Each pair's last two machines, with their values of C."""

    def __init__(self) -> None:
        self.machines: dict[Pair, list[tuple[float, Machine]]] = {}

    def add(self, pair: Pair, C: float, machine: Machine) -> None:
        self.machines[pair] = [*self.machines.get(pair, [])[-1:], (C, machine)]

    def guess(self, pair: Pair, examples: Examples, settings: Settings, gram: Gram, threads: Threads) -> Array | None:
        """The solution is piecewise linear in C, and 0 at C = 0. Continue the last piece, up to the bounds."""
        if pair not in self.machines or examples.rows.size < LEAST_ROWS:
            return None
        values, betas = [0.0], [np.zeros(examples.rows.size)]
        for C, machine in self.machines[pair]:
            values.append(C)
            betas.append(np.zeros(examples.rows.size))
            betas[-1][np.searchsorted(examples.rows, machine.rows)] = machine.coefficients
        beta = betas[-1] + (betas[-1] - betas[-2]) * ((settings.C - values[-1]) / (values[-1] - values[-2]))
        return np.where(beta * betas[-1] > 0, beta / (settings.C * examples.weights), 0.0).clip(-1, 1)


class PathTrainer(Trainer):
    """Call `fit` with strictly rising C and no probabilities. The models are for scoring: their gaps are not kept up.

    A machine with no alpha on its upper bound meets the same KKT conditions at every larger C, and is used again.
    """

    def __init__(self, data: Prepared, job: Job) -> None:
        super().__init__(data, job)
        self.trail = Trail()
        self.final: dict[Pair, tuple[Machine, tuple[float, float]]] = {}
        self.cache: Gram | None = None

    @property
    def is_final(self) -> bool:
        """Whether a larger C would give the last model again."""
        return len(self.final) == len(self.pairs)

    def cached_gram(self, rows: Array, memory: float) -> Gram:
        """A single machine has the whole budget, and so keeps its Gram rows from one C to the next."""
        if len(self.pairs) > 1:
            return with_cache(self.gram, rows, memory)
        self.cache = self.cache or with_cache(self.gram, rows, memory)
        return self.cache

    def fit_pair(
        self, pair: Pair, settings: Settings, start: WarmStart | None, memory: float, threads: Threads
    ) -> tuple[Machine, tuple[float, float]]:
        if pair in self.final:
            return self.final[pair]
        machine, _ = result = super().fit_pair(pair, settings, self.trail, memory, threads)
        self.trail.add(pair, settings.C, machine)
        is_free = np.abs(machine.coefficients) < (1 - 1e-9) * settings.C * self.weights[machine.rows]
        if settings.nu is None and machine.status == "converged" and is_free.all():
            self.final[pair] = result
        return result
