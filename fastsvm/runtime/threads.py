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
from typing import Any, TypeVar

import numpy as np

from fastsvm.arrays import Array
from fastsvm.runtime.parallel_loops import BRIEF, JOB_SLOT_SIZE, serve

Item = TypeVar("Item")
Result = TypeVar("Result")

SHORTEST_SHARE = 15e3  # nanoseconds of work that repay another thread
LONGEST_RANGE = 50e3  # and by which threads may finish apart
LONGEST_CALL = 40e6  # and that a Ctrl-C may have to wait
PATIENCE = 8000  # looks at an empty board, two or three milliseconds in all, before a helper goes to sleep
RANGES = 4  # for each thread, at least
_NO_BOARD = np.zeros(0, np.int64)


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
            self.process, self.board, self.helpers = os.getpid(), np.zeros(JOB_SLOT_SIZE, np.int64), dict[int, Future]()
        for member in range(1, members):
            if member not in self.helpers or self.helpers[member].done():
                serve(self.board, 0, 0)  # compiled here, so that an error in that is seen
                with suppress(RuntimeError):  # no more threads can start, as when the interpreter is ending
                    self.helpers[member] = _pool(self.process).submit(serve, self.board, member, PATIENCE)
        return self.board


_crew = _Crew()


def _carry_on() -> None:
    pass


class Threads:
    """A budget of threads, the caller's among them. Results never depend on `count`.

    Long work calls `check` between its pieces. That is the caller's own function, which may raise to stop the work.
    """

    def __init__(self, count: int = 1, check: Callable[[], None] = _carry_on) -> None:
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
        has_ended = False

        def stop_if_ended() -> None:
            if has_ended:  # another task has failed, or the caller was interrupted
                raise CancelledError

        share = Threads(self.count // runners, stop_if_ended).also_checking(self.check)
        results: dict[int, Result] = {}
        failures: list[BaseException] = []
        queue, lock = iter(range(len(items))), threading.Lock()

        def drain() -> None:
            nonlocal has_ended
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
                has_ended = True

        helpers = [_pool(os.getpid()).submit(drain) for _ in range(runners - 1)]
        try:
            drain()
            for helper in helpers:
                if not helper.cancel():
                    helper.result()
        finally:
            has_ended = True  # an interrupt while waiting must stop the helpers too
        if failures:
            raise failures[0]
        return [results[position] for position in range(len(items))]
