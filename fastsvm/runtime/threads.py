"""Sharing work among threads: `run` for one compiled loop, and `map` for Python tasks.

Both are safe under fork and nesting. parallel_loops.py has the compiled side of `run`.
"""

import math
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from functools import cache
from typing import Any, TypeVar

import numpy as np

from fastsvm.runtime.parallel_loops import RUN_WITH_GIL
from fastsvm.runtime.worker_pool import own_pool

Item = TypeVar("Item")
Result = TypeVar("Result")

# The times below are medians on two idle cores. "The fit" is an RBF fit of 15,000 x 8 that takes 0.2 s.

# The least work that repays another thread. Timing an arithmetic loop on one thread and on two, sharing cost 4 us:
# it broke even at 8 us of work, and saved a third at 30 us, which is two such shares.
MIN_SHARE_NS = 15e3
# The work in one range, and so about how far apart the threads finish. The fit took the same time from 5 to 500 us.
MAX_RANGE_NS = 50e3
# So that the others can make up for a thread that joins late. The fit was 2% slower with 1, and with 16.
MIN_RANGES_PER_THREAD = 4

# These are chosen, not measured.
MAX_CALL_NS = 40e6  # the work between two returns to Python, which is how long a Ctrl-C may have to wait
MAX_UNIT_COLUMNS = 16_384  # 128 kB of float64 sums, to fit an L2 cache
MAX_TASK_THREADS = 1024

_NO_JOB_SLOT = np.zeros(0, np.int64)


def _never_stop() -> None:
    pass


class Threads:
    """A budget of threads, the caller's among them. Results never depend on `count`.

    Long work calls `check` between its pieces. That is the caller's own function, which may raise to stop the work.
    """

    def __init__(self, count: int = 1, check: Callable[[], None] = _never_stop) -> None:
        self.count = count
        self.check = check

    def also_checking(self, check: Callable[[], None]) -> "Threads":
        """The same budget, with one more function to call between pieces of work."""

        def check_both() -> None:
            self.check()
            check()

        return Threads(self.count, check_both)

    def members(self, size: int, nanoseconds_each: float) -> int:
        """The most threads that `run` gives such a loop, and so how many buffers it needs."""
        worthwhile = int(size * nanoseconds_each / MIN_SHARE_NS)
        return max(1, min(self.count, size, worthwhile))

    def long_unit(self, size: int) -> int:
        """A `unit` for a loop over the columns of stored rows, which come from memory faster in long pieces."""
        if size == 0:
            return 1
        columns_per_thread = size / self.count
        pieces_per_thread = math.ceil(columns_per_thread / MAX_UNIT_COLUMNS)
        return math.ceil(columns_per_thread / pieces_per_thread)

    def run(self, loop: Any, size: int, nanoseconds_each: float, *arguments: Any, unit: int = 1) -> None:
        """Run a `shared` loop over `size` items, in ranges that start at multiples of `unit`.

        Which thread takes which range is left to chance, so an item's result must depend on neither.
        """
        if size * nanoseconds_each < 2 * MIN_SHARE_NS:
            loop(_NO_JOB_SLOT, RUN_WITH_GIL, 0, size, size, *arguments)
            return
        members = self.members(size, nanoseconds_each) if size > unit else 1
        largest_range = min(size / members / MIN_RANGES_PER_THREAD, MAX_RANGE_NS / nanoseconds_each)
        range_size = unit * max(1, int(largest_range / unit))
        ranges_per_member = max(1, int(MAX_CALL_NS / nanoseconds_each / range_size))
        call_size = range_size * ranges_per_member * members
        pool = own_pool()
        for start in range(0, size, call_size):
            self.check()
            pool.wake(members - 1)
            loop(pool.job_slot, members, start, min(start + call_size, size), range_size, *arguments)

    def map(
        self, work: Callable[[Item, "Threads"], Result], items: Sequence[Item], at_most: int = MAX_TASK_THREADS
    ) -> list[Result]:
        """Run work(item, its share of the threads) for each item, up to `at_most` side by side.

        The first failure stops the other tasks at their next `check`, and is raised here.
        """
        runners = max(1, min(self.count, len(items), at_most))
        has_ended = False

        def stop_if_ended() -> None:
            if has_ended:  # another task has failed, or the caller was interrupted
                raise CancelledError

        share = Threads(self.count // runners, stop_if_ended).also_checking(self.check)
        results: dict[int, Result] = {}
        failures: list[BaseException] = []
        positions = iter(range(len(items)))
        lock = threading.Lock()

        def next_position() -> int | None:
            with lock:
                return next(positions, None)

        def run_tasks() -> None:
            nonlocal has_ended
            try:
                while (position := next_position()) is not None:
                    share.check()
                    results[position] = work(items[position], share)
            except BaseException as failure:
                failures.append(failure)
                has_ended = True

        try:
            others = _start_in_threads(run_tasks, runners - 1)
            run_tasks()
            for other in others:
                if not other.cancel():
                    other.result()
        finally:
            has_ended = True  # an interrupt while waiting must stop the others too
        if failures:
            raise failures[0]
        return [results[position] for position in range(len(items))]


def _start_in_threads(function: Callable[[], None], count: int) -> list[Future[None]]:
    if not threading.main_thread().is_alive():  # the interpreter is ending, and an executor takes no more work
        return []
    executor = _task_executor(os.getpid())
    return [executor.submit(function) for _ in range(count)]


@cache
def _task_executor(process: int) -> ThreadPoolExecutor:
    """One per process id, since a forked child has none of its parent's threads. Idle threads block at once."""
    return ThreadPoolExecutor(MAX_TASK_THREADS, thread_name_prefix="fastsvm-task")
