"""Sharing work among threads: `run` for one compiled loop, and `map` for Python tasks.

Both draw on a plain pool, which is safe under fork and nesting. team.py has the compiled side of `run`.
"""

import math
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from fastsvm.matrices import Array, aligned
from fastsvm.team import BOARD_SIZE, BRIEF, serve

Item = TypeVar("Item")
Result = TypeVar("Result")

SHORTEST_SHARE = 15e3  # nanoseconds of work that repay another thread
LONGEST_RANGE = 50e3  # and by which threads may finish apart
LONGEST_CALL = 40e6  # and that a Ctrl-C may have to wait
PATIENCE = 8000  # looks at an empty board, two or three milliseconds in all, before a helper goes to sleep
RANGES = 4  # for each thread, at least
_NO_BOARD = np.zeros(0, np.int64)


def usable_cores(requested: int | None = None) -> int:
    """The thread count for `n_jobs`: None is every usable core, -1 the same, -2 all but one."""
    if requested is not None and requested > 0:
        return requested
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    cores = min(cores, _container_quota())
    for name in ("OMP_NUM_THREADS", "NUMBA_NUM_THREADS"):  # joblib and Dask set these in their workers
        if (limit := os.environ.get(name, "")).isdigit():
            cores = min(cores, int(limit))
    return max(1, cores + 1 + (requested or -1))


@cache
def _container_quota(root: Path = Path("/sys/fs/cgroup")) -> int:
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):  # cgroup 2, cgroup 1
        with suppress(OSError, ValueError):  # "max" is no quota
            quota, period = (int(word) for name in names for word in (root / name).read_text().split())
            if quota > 0:
                return math.ceil(quota / period)
    return 1 << 30


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One per process id, since a forked child has none of its parent's threads. Threads start on demand."""
    return ThreadPoolExecutor(max_workers=1024, thread_name_prefix="fastsvm")


class _Crew(threading.local):
    """The helpers of one calling thread, and the board that they watch."""

    process = -1

    def board_for(self, members: int) -> Array:
        """Wakes those that have gone to sleep, without waiting for them."""
        if self.process != os.getpid():  # a forked child has the board, but none of the helpers
            self.process, self.board, self.helpers = os.getpid(), np.zeros(BOARD_SIZE, np.int64), dict[int, Future]()
        for member in range(1, members):
            if member not in self.helpers or self.helpers[member].done():
                serve(self.board, 0, 0)  # compiled here, so that an error in that is seen
                with suppress(RuntimeError):  # no more threads can start, as when the interpreter is ending
                    self.helpers[member] = _pool(self.process).submit(serve, self.board, member, PATIENCE)
        return self.board


_crew = _Crew()


class Threads:
    """A budget of threads, the caller's among them. Results never depend on `count`. Long work calls `tick` often."""

    def __init__(self, count: int = 1, parent: "Threads | None" = None, tick: Callable[[], None] | None = None) -> None:
        self.count, self._tick = count, tick
        self._parent = parent
        self._failed = False
        self.scratch: threading.local = parent.scratch if parent else threading.local()  # what lasts for one job

    def check(self) -> None:
        """Stop nested work once a sibling task has failed or the caller was interrupted."""
        if self._failed:
            raise CancelledError
        if self._parent is not None:
            self._parent.check()
        if self._tick is not None:
            self._tick()

    def buffer(self, name: str, shape: tuple[int, ...], dtype: type) -> Array:
        """An aligned array, which this thread's next of that name overwrites. Fresh memory is slow to touch."""
        size, memory = math.prod(shape), getattr(self.scratch, name, None)
        if memory is None or memory.size < size or memory.dtype != dtype:
            memory = aligned(size if memory is None else size + size // 2, dtype)
            setattr(self.scratch, name, memory)
        return memory[:size].reshape(shape)

    def members(self, size: int, nanoseconds_each: float) -> int:
        """The most threads that `run` gives such a loop, and so how many buffers it needs."""
        return min(self.count, size, int(size * nanoseconds_each / SHORTEST_SHARE)) or 1

    def long_unit(self, size: int) -> int:
        """For a loop over the columns of stored rows, which come from memory faster in long pieces."""
        return math.ceil(size / self.count / math.ceil(size / self.count / 16_384)) if size else 1

    def run(self, loop: Any, size: int, nanoseconds_each: float, *arguments: Any, unit: int = 1) -> None:
        """Run a `shared` loop over `size` items, in ranges that start at multiples of `unit`.

        Which thread takes which range is left to chance, so an item's result must depend on neither.
        """
        if size * nanoseconds_each < 2 * SHORTEST_SHARE:
            loop(_NO_BOARD, BRIEF, 0, size, size, *arguments)
            return
        members = self.members(size, nanoseconds_each) if size > unit else 1
        units = min(size / members / RANGES, LONGEST_RANGE / nanoseconds_each) / unit
        step = unit * max(1, int(units))
        span = step * members * max(1, int(LONGEST_CALL / nanoseconds_each / step))
        for start in range(0, size, span):
            self.check()
            loop(_crew.board_for(members), members, start, min(start + span, size), step, *arguments)

    def map(
        self, work: Callable[[Item, "Threads"], Result], items: Sequence[Item], at_most: int = 1024
    ) -> list[Result]:
        """Run work(item, its share of the threads) for each item, side by side."""
        runners = max(1, min(self.count, len(items), at_most))
        share = Threads(self.count // runners, self)
        results: dict[int, Result] = {}
        failures: list[BaseException] = []
        queue, lock = iter(range(len(items))), threading.Lock()

        def drain() -> None:
            try:
                while True:
                    with lock:
                        position = next(queue, None)
                    if position is None:
                        return
                    share.check()
                    results[position] = work(items[position], share)
            except BaseException as failure:
                failures.append(failure)
                share._failed = True

        helpers = [_pool(os.getpid()).submit(drain) for _ in range(runners - 1)]
        try:
            drain()
            for helper in helpers:
                if not helper.cancel():
                    helper.result()
        finally:
            share._failed = True  # an interrupt while waiting must stop the helpers too
        if failures:
            raise failures[0]
        return [results[position] for position in range(len(items))]
