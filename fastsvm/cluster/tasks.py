"""Independent tasks over data that goes to each worker once."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import suppress
from itertools import islice
from typing import Any, TypeVar

import fastsvm
from fastsvm.cluster.connection import Client, require_scheduler, require_version, scheduler_errors, workers
from fastsvm.errors import ClusterError, FastsvmError
from fastsvm.threads import Threads

Shared = TypeVar("Shared")
Item = TypeVar("Item")
Result = TypeVar("Result")

ATTEMPTS = 3  # work that loses its worker this often in a row is probably what kills it
POLL = 1.0  # seconds between looks at the cluster while a task is awaited


class TaskThreads(Threads):
    """Dask cannot stop a task that runs, so the task looks whether it is still wanted."""

    def __init__(self, count: int) -> None:
        from distributed import get_worker

        worker = get_worker()
        super().__init__(min(count, worker.state.nthreads))
        self._task = worker.state.tasks[worker.get_current_task()]

    def check(self) -> None:
        if self._task.state == "cancelled":
            raise CancelledError


def killed_workers() -> ClusterError:
    return ClusterError(
        "The same work has lost its worker several times, probably for lack of memory. "
        "Add workers or memory, or lower --memory; the workers' logs say more."
    )


def in_order(
    client: Client,
    work: Callable[[Shared, Item, Threads], Result],
    shared: Shared,
    items: Iterable[Item],
    ahead: int,
    threads: int = 1,
) -> Iterator[Result]:
    """work(shared, item, up to `threads`) for each item, with at most `ahead` results under way or waiting."""
    items, waiting, sent, attempts = iter(items), deque[tuple[Item, Any]](), _send(client, shared), 0

    def submit(item: Item) -> tuple[Item, Any]:
        require_scheduler(client)
        return item, client.submit(_Call(work, item, threads), sent, pure=False)

    try:
        while True:
            waiting.extend(map(submit, islice(items, ahead - len(waiting))))
            if not waiting:
                return
            try:
                outcome = _result(client, waiting[0][1])
            except CancelledError:  # Dask repeats a lost task by itself, but not once its data is lost with it
                if (attempts := attempts + 1) >= ATTEMPTS:
                    raise killed_workers() from None
                sent = _send(client, shared)
                waiting = deque(submit(item) for item, _ in waiting)
                continue
            if isinstance(outcome, FastsvmError):
                raise outcome
            waiting.popleft()
            attempts = 0
            yield outcome
    finally:
        with suppress(ClusterError), scheduler_errors(client):
            client.cancel([sent, *(future for _, future in waiting)])


class _Call:
    """Opaque to Dask, which would look for tasks inside tuples."""

    def __init__(self, work: Callable[..., Any], item: Any, threads: int) -> None:
        self.work, self.item, self.threads, self.version = work, item, threads, fastsvm.__version__
        self.__name__ = "fastsvm"  # names the task

    def __call__(self, shared: Any) -> Any:
        try:
            require_version("A worker that joined late", fastsvm.__version__, self.version)
            return self.work(shared, self.item, TaskThreads(self.threads))
        except FastsvmError as error:  # raised, it would fill the worker's log with a traceback
            return error
        except CancelledError:
            return None


def _send(client: Client, shared: Any) -> Any:
    workers(client)
    with scheduler_errors(client):
        return client.scatter([shared], broadcast=True, hash=False)[0]


def _result(client: Client, future: Any) -> Any:
    from distributed import KilledWorker, wait

    while True:
        try:
            wait(future, timeout=POLL)  # a result with a time-out would give up on a slow transfer too
            return future.result()
        except TimeoutError:
            if future.status == "error":
                raise
            workers(client)  # without any, or without the scheduler, the wait would never end
        except KilledWorker:
            raise killed_workers() from None
