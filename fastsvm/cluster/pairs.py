"""The trainer whose class pairs are independent tasks. Every worker has all the rows."""

import math
import threading
import time
from dataclasses import dataclass

from fastsvm.cluster.connection import Client, workers
from fastsvm.cluster.tasks import TaskThreads, in_order
from fastsvm.learn.formulations import Machine
from fastsvm.learn.job import Job
from fastsvm.learn.preparation import Prepared
from fastsvm.learn.progress import Progress
from fastsvm.learn.trainer import Trainer
from fastsvm.learn.warm_start import WarmStart
from fastsvm.model.model import Model
from fastsvm.settings import Settings

Fitted = tuple[Machine, tuple[float, float]]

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


def _fit(work: _Work, pairs: list[tuple[int, int]]) -> list[Fitted]:
    threads = TaskThreads(work.threads)
    with _setting_up:
        if work.ready is None:
            trainer = Trainer(work.data, Job(threads, time_limit=max(0.0, work.deadline - time.time())))
            work.ready = trainer, None if work.warm is None else WarmStart(work.warm, work.data, trainer.duplicates)
    trainer, start = work.ready
    return [trainer.fit_pair(pair, work.settings, start, work.memory, threads) for pair in pairs]


class PairTrainer(Trainer):
    def __init__(self, client: Client, data: Prepared, job: Job) -> None:
        super().__init__(data, job)
        self.client = client

    def _fit_pairs(self, settings: Settings, start: WarmStart | None) -> list[Fitted]:
        job, pairs, threads = self.job, self.pairs, workers(self.client).values()
        size, each = math.ceil(len(pairs) / (TASKS_PER_THREAD * sum(threads))), max(1, sum(threads) // len(pairs))
        batches = [pairs[at : at + size] for at in range(0, len(pairs), size)]
        memory = job.memory / min(max(threads), math.ceil(len(pairs) / len(threads)))
        deadline = time.time() + job.deadline - time.monotonic()
        work = _Work(self.data, settings, start.model if start else None, memory, each, deadline)
        results: list[Fitted] = []
        for fitted in in_order(self.client, _fit, work, batches, len(batches)):
            results += fitted
            self._report(results)
        return results

    def _report(self, results: list[Fitted]) -> None:
        if tracker := self.job.tracker:
            last, share, seconds = results[-1][0], len(results) / len(self.pairs), time.monotonic() - tracker.began
            left = seconds * (1 - share) / share
            tracker.listener(
                Progress(last.violation, last.rows.size, seconds, left, share, len(results), len(self.pairs))
            )
