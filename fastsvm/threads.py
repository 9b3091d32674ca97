"""Sharing work among threads. Compiled code releases the GIL, so a plain pool is safe under fork and nesting."""

import math
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

# In nanoseconds. Waking a thread costs about a tenth of the first; the second bounds the wait for a Ctrl-C.
SHORTEST_TASK = 150e3
LONGEST_TASK = 30e6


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


class Threads:
    """A budget of threads, the caller's among them. Results never depend on `count`."""

    def __init__(self, count: int = 1, parent: "Threads | None" = None) -> None:
        self.count = count
        self._parent = parent
        self._failed = False
        self.scratch: threading.local = parent.scratch if parent else threading.local()  # buffers for one job

    def check(self) -> None:
        """Stop nested work once a sibling task has failed or the caller was interrupted."""
        if self._failed:
            raise CancelledError
        if self._parent is not None:
            self._parent.check()

    def split(
        self, work: Callable[[int, int], object], size: int, nanoseconds_each: float, unit: int = 4, efficient: int = 32
    ) -> None:
        """Call work(start, stop) on even ranges that cover `size` items, in multiples of `unit`.

        A range is shorter than `efficient` only to give every thread one.
        """
        total = size * nanoseconds_each
        if total < 2 * SHORTEST_TASK:
            work(0, size)
            return
        tasks = min(size / efficient, max(total / LONGEST_TASK, min(total / SHORTEST_TASK, 4 * self.count - 3)))
        step = unit * math.ceil(size / unit / (self.count * max(1, round(tasks / self.count))))
        self.map(lambda start, _: work(start, min(start + step, size)), range(0, size, step))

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
