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
from fastsvm.fit.formulations import Fitted
from fastsvm.fit.job import Job
from fastsvm.fit.preparation import Prepared
from fastsvm.fit.trainer import Trainer
from fastsvm.fit.warm_start import WarmStart
from fastsvm.model.model import Model
from fastsvm.settings import Settings

TASKS_PER_THREAD = 8  # enough to even out pairs of unequal cost; a task for each small pair would cost more than it
_setting_up = threading.Lock()


@dataclass
class _Work:
    data: Prepared
    settings: Settings
    warm: Model | None
    memory: float
    threads: int  # for each task
    deadline: float  # by the wall clock, which machines have in common
    ready: tuple[Trainer, WarmStart | None] | None = None  # made by a worker's first task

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
            work.ready = trainer, None if work.warm is None else WarmStart(work.warm, work.data, trainer.duplicates)
    trainer, start = work.ready
    return [trainer.fit_batch(batch, work.settings, start, work.memory, threads) for batch in batches]


class PairTrainer(Trainer):
    def __init__(self, client: Client, data: Prepared, job: Job) -> None:
        super().__init__(data, job)
        self.client = client

    def _fit_batches(self, settings: Settings, start: WarmStart | None) -> list[Fitted]:
        job, batches, threads = self.job, self.batches, workers(self.client).values()
        size, each = math.ceil(len(batches) / (TASKS_PER_THREAD * sum(threads))), max(1, sum(threads) // len(batches))
        tasks = [batches[at : at + size] for at in range(0, len(batches), size)]
        memory = job.memory / min(max(threads), math.ceil(len(batches) / len(threads)))
        deadline = time.time() + job.deadline - time.monotonic()
        work = _Work(self.data, settings, start.model if start else None, memory, each, deadline)
        results: list[Fitted] = []
        if job.tracker:
            job.tracker.plan(self.machines)  # folds are not seen from here
        for fitted in chain.from_iterable(in_order(self.client, _fit, work, tasks, len(tasks))):
            results.append(fitted)
            if job.tracker:
                job.tracker.finish(
                    fitted.steps.size, fitted.violations[0], np.count_nonzero(fitted.support.owners == 0)
                )
        return results
