"""The trainer whose class pairs are independent tasks. Every worker has all the rows."""

import math
import threading
import time
from dataclasses import dataclass
from itertools import chain

import numpy as np

from fastsvm.cluster.connection import Client, workers
from fastsvm.cluster.tasks import in_order, task_threads
from fastsvm.fit.batches import Batch
from fastsvm.fit.examples import Fitted
from fastsvm.fit.formulations import Formulation
from fastsvm.fit.job import Job
from fastsvm.fit.preparation import Prepared
from fastsvm.fit.trainer import Trainer
from fastsvm.fit.warm_start import Start
from fastsvm.model.model import Model
from fastsvm.runtime.compiling import work_clock

TASKS_PER_THREAD = 8  # enough to even out pairs of unequal cost; a task for each small pair would cost more than it
_setting_up = threading.Lock()


@dataclass
class _Work:
    data: Prepared
    formulation: Formulation
    warm: Model | None
    memory: float
    threads: int  # for each task
    deadline: float  # by the wall clock, which machines have in common
    ready: tuple[Trainer, Start | None] | None = None  # made by a worker's first task

    def __sizeof__(self) -> int:
        """Dask weighs a transfer, and a worker's memory, by this."""
        from dask.sizeof import sizeof

        return sizeof(self.data.matrix)

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"ready": None}


def _fit(work: _Work, batches: list[Batch]) -> list[Fitted]:
    threads = task_threads(work.threads)
    with _setting_up:
        if work.ready is None:
            trainer = Trainer(work.data, Job(threads, time_limit=max(0.0, work.deadline - time.time())))
            work.ready = trainer, trainer.start_from(work.warm)
    trainer, start = work.ready
    return [trainer.fit_batch(batch, work.formulation, start, work.memory, threads) for batch in batches]


class PairTrainer(Trainer):
    def __init__(self, client: Client, data: Prepared, job: Job) -> None:
        super().__init__(data, job)
        self.client = client

    def fit_batches(self, formulation: Formulation, warm: Model | None) -> list[Fitted]:
        job = self.job
        batches = self.batches
        threads = list(workers(self.client).values())
        task_size = math.ceil(len(batches) / (TASKS_PER_THREAD * sum(threads)))
        tasks = [batches[at : at + task_size] for at in range(0, len(batches), task_size)]
        at_once_per_worker = min(max(threads), math.ceil(len(batches) / len(threads)))
        work = _Work(
            data=self.data,
            formulation=formulation,
            warm=warm,
            memory=job.memory / at_once_per_worker,
            threads=max(1, sum(threads) // len(batches)),
            deadline=time.time() + job.deadline - work_clock(),
        )
        results: list[Fitted] = []
        if job.tracker:
            job.tracker.plan(len(self.sides))  # folds are not seen from here
        for fitted in chain.from_iterable(in_order(self.client, _fit, work, tasks, len(tasks))):
            results.append(fitted)
            if job.tracker:
                first_support = np.count_nonzero(fitted.support.owners == 0)
                job.tracker.finish(fitted.steps.size, fitted.violations[0], first_support)
        return results
