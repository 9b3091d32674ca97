"""Running a search's tasks side by side, on this process's threads or on an executor, until time is up."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import BrokenExecutor, CancelledError, Executor, Future, wait
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from fastsvm.errors import ClusterError
from fastsvm.fit.progress import INTERVAL, clock
from fastsvm.runtime.compiling import work_clock
from fastsvm.runtime.threads import Threads
from fastsvm.search.trials import Outcome, Study, Task, outcomes

Record = Callable[[Task, float, Outcome], None]  # (task, C, outcome), from any thread
GRACE = 1.0  # seconds after the deadline, for running tasks to hand in what they have


class OutOfTime(Exception):
    """The deadline has passed."""


@dataclass(frozen=True)
class Workers:
    """An executor, and the threads that each of its tasks may use.

    `share` is called once, with the data. What it returns is the first argument of every `submit`, and must arrive at
    the task as that data, as the future from Dask's `scatter` does. Without it, the data goes with every task.
    `budget` makes a task's threads, whose `check` can stop that task. `fit` takes the place of the local refit.
    """

    executor: Executor
    share: Callable[[Study], Any] | None = None
    threads: int = 1
    budget: Callable[[int], Threads] = Threads
    fit: Callable[..., Any] | None = None


def until(deadline: float, threads: Threads) -> Threads:
    """The same budget, but its work stops within a round of the deadline, by raising OutOfTime."""

    def check_time() -> None:
        if work_clock() >= deadline:
            raise OutOfTime

    return threads.also_checking(check_time)


def run_here(study: Study, tasks: Sequence[Task], record: Record, threads: Threads, at_most: int) -> None:
    def run(task: Task, share: Threads) -> None:
        for C, outcome in zip(task.Cs, outcomes(study, task, share), strict=True):
            record(task, C, outcome)

    threads.map(run, tasks, at_most)


def run_task(study: Study, task: Task, threads: int, seconds: float, budget: Callable[[int], Threads]) -> list[Outcome]:
    """What a worker runs. Its clock may differ from ours, so it is told how long it has, not until when."""
    done: list[Outcome] = []
    with suppress(OutOfTime):
        done.extend(outcomes(study, task, until(work_clock() + seconds, budget(threads))))
    return done


def run_elsewhere(
    handle: Any, tasks: Sequence[Task], record: Record, threads: Threads, deadline: float, workers: Workers
) -> None:
    pending: dict[Future[list[Outcome]], Task] = {}

    def collect() -> bool:
        """Record the tasks that have ended. Returns whether time ran out in one."""
        is_short = False
        for future in [future for future in pending if future.done()]:  # `wait` can overlook a cancelled one
            task = pending.pop(future)
            for C, outcome in zip(task.Cs, future.result(), strict=False):
                record(task, C, outcome)
            is_short |= len(future.result()) < len(task.Cs)
        return is_short

    try:
        for task in tasks:
            threads.check()
            seconds = deadline - work_clock()
            pending[workers.executor.submit(run_task, handle, task, workers.threads, seconds, workers.budget)] = task
        while pending:
            threads.check()
            wait(pending, INTERVAL, "FIRST_COMPLETED")
            if collect():
                raise OutOfTime
    except OutOfTime:
        wait(pending, GRACE)
        collect()
        raise
    except (BrokenExecutor, CancelledError) as error:
        raise ClusterError(f"The executor lost a task ({error!r}). Check its workers and their memory.") from error
    finally:
        for future in pending:
            future.cancel()


@dataclass(frozen=True)
class SearchProgress:
    trials: int
    best: float | None
    seconds: float
    share_done: float

    def __str__(self) -> str:
        best = "" if self.best is None else f", best score {self.best:.5g}"
        left = f", about {clock(self.seconds * (1 / self.share_done - 1))} left" if self.share_done > 0.01 else ""
        return f"{self.trials:,} trials done{best}, {clock(self.seconds)} elapsed{left}"


class Meter:
    """Counts work in fits on all rows. `later` is what is expected beyond the tasks at hand."""

    def __init__(self) -> None:
        self.done = self.planned = self.later = 0.0
        self.began = self.reported = work_clock()
        self.lock = threading.Lock()

    @staticmethod
    def work(share: float) -> float:
        return share**1.5  # between the linear cost of small fits and the quadratic cost of large ones

    def is_due(self) -> bool:
        with self.lock:
            due = work_clock() - self.reported >= INTERVAL
            self.reported = work_clock() if due else self.reported
        return due

    def progress(self, trials: int, best: float | None, deadline: float) -> SearchProgress:
        seconds = work_clock() - self.began
        share = max(self.done / (self.planned + self.later), seconds / (deadline - self.began))
        return SearchProgress(trials, best, seconds, min(share, 0.99))
