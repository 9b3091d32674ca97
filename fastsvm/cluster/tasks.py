"""Independent tasks over data that goes to each worker once."""

import asyncio
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Executor, Future
from contextlib import suppress
from itertools import islice
from typing import Any, TypeVar

import fastsvm
from fastsvm.cluster.connection import (
    Client,
    check_workers,
    require_scheduler,
    require_version,
    scheduler_errors,
    workers,
)
from fastsvm.errors import ClusterError, FastsvmError
from fastsvm.runtime.threads import Threads

Shared = TypeVar("Shared")
Item = TypeVar("Item")
Result = TypeVar("Result")

ATTEMPTS = 3  # work that loses its worker this often in a row is probably what kills it
POLL = 1.0  # seconds between looks at whether the cluster is still there


def task_threads(count: int = 1) -> Threads:
    """Called within a task. Dask cannot stop one that runs, so the task looks whether it is still wanted."""
    from distributed import get_worker

    worker = get_worker()
    task = worker.state.tasks[worker.get_current_task()]

    def check_wanted() -> None:
        if task.state == "cancelled":
            raise CancelledError

    return Threads(min(count, worker.state.nthreads), check_wanted)


def killed_workers() -> ClusterError:
    return ClusterError(
        "The same work has lost its worker several times, probably for lack of memory. "
        "Add workers or memory, or lower --memory; the workers' logs say more."
    )


class Pool(Executor):
    """Its tasks take the shared data as their first argument. Leaving it cancels those that have not ended.

    Dask's own executor repeats a lost task too, but fails once the data is lost with it, and without workers it waits
    for ever.
    """

    def __init__(self, client: Client) -> None:
        self.client = client
        self._loop = client.loop.asyncio_loop
        self._pending: set[Future[Any]] = set()
        self._closed = threading.Event()
        self._sending = threading.Lock()
        self._failure: Future[ClusterError] = Future()
        self._sent: Any = None
        self._workers: dict[str, int] = {}
        self._update_workers()
        threading.Thread(target=self._watch, daemon=True).start()

    def share(self, data: Any) -> str:
        """Returns a stand-in for `submit`'s first argument. Each task gets the workers' current copy in its place."""
        self._data = data
        self._send(self._sent)
        return "the shared data"

    def submit(self, function: Callable[..., Result], /, *arguments: Any, **keywords: Any) -> "Future[Result]":
        require_scheduler(self.client)
        future = asyncio.run_coroutine_threadsafe(self._run(_Call(function, arguments[1:], keywords)), self._loop)
        self._pending.add(future)
        future.add_done_callback(self._pending.discard)
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = True) -> None:
        self._closed.set()
        for future in self._pending.copy():
            future.cancel()
        self._sent = self._data = None

    def _send(self, lost: Any) -> None:
        with self._sending:
            if self._sent is lost and not self._closed.is_set():  # many tasks notice the same loss
                self._update_workers()
                with scheduler_errors(self.client):
                    self._sent = self.client.scatter([self._data], broadcast=True, hash=False)[0]

    def _watch(self) -> None:
        try:
            while not self._closed.wait(POLL):
                self._update_workers()
        except ClusterError as error:
            self._failure.set_result(error)

    def _update_workers(self) -> None:
        """Waits if there is none, and checks those that have joined."""
        present = workers(self.client)
        check_workers(self.client, present.keys() - self._workers.keys())
        self._workers = present

    async def _run(self, call: "_Call") -> Any:
        from distributed import KilledWorker

        for _ in range(ATTEMPTS):
            require_scheduler(self.client)
            sent = self._sent
            task = self.client.submit(call, sent, pure=False)
            try:
                outcome = await self._outcome(task)
            except KilledWorker:
                break
            except CancelledError:
                await asyncio.to_thread(self._send, sent)
                continue
            finally:
                task.release()
            if isinstance(outcome, FastsvmError):
                raise outcome
            return outcome
        raise killed_workers()

    async def _outcome(self, task: Any) -> Any:
        """A fetch from a worker that has just died waits out Dask's time-out, so a change of workers starts another."""
        fetches: list[asyncio.Future[Any]] = []
        known = None
        while not self._failure.done():
            if known != self._workers:
                known = self._workers
                fetches.append(asyncio.ensure_future(task))
                # Never cancelled, since Dask shares a fetch among tasks. Asking for its failure keeps that off the log.
                fetches[-1].add_done_callback(lambda fetch: fetch.cancelled() or fetch.exception())
            done, _ = await asyncio.wait(fetches, timeout=POLL, return_when=asyncio.FIRST_COMPLETED)
            if done:
                return done.pop().result()
        return self._failure.result()


class _Call:
    """Opaque to Dask, which would look for tasks inside tuples."""

    def __init__(self, function: Callable[..., Any], arguments: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        self.function = function
        self.arguments = arguments
        self.keywords = keywords
        self.version = fastsvm.__version__
        self.__name__ = "fastsvm"  # Dask names the task so

    def __call__(self, shared: Any) -> Any:
        try:
            require_version("A worker that joined late", fastsvm.__version__, self.version)
            with suppress(CancelledError):
                return self.function(shared, *self.arguments, **self.keywords)
        except FastsvmError as error:  # raised, it would fill the worker's log with a traceback
            return error


def in_order(
    client: Client, work: Callable[[Shared, Item], Result], shared: Shared, items: Iterable[Item], ahead: int
) -> Iterator[Result]:
    """work(shared, item) for each item, with at most `ahead` results under way or waiting."""
    with Pool(client) as pool:
        pool.share(shared)
        futures = (pool.submit(work, None, item) for item in items)
        waiting = deque(islice(futures, ahead))
        while waiting:
            result = waiting.popleft().result()
            waiting.extend(islice(futures, 1))
            yield result
