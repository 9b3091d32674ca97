"""How a fit runs, as opposed to what it fits: threads, memory, the clock, progress and checkpoints."""

import math
import time
from collections.abc import Callable

from fastsvm.fit.checkpoint import Checkpoint
from fastsvm.fit.progress import Progress, Tracker
from fastsvm.runtime.resources import usable_cores
from fastsvm.runtime.threads import Threads
from fastsvm.settings import check_number


class Job:
    """The clock starts when it is made. `memory` is the Gram cache's budget in megabytes."""

    def __init__(
        self,
        threads: int | Threads | None = None,
        memory: float = 1024,
        time_limit: float | None = None,
        listener: Callable[[Progress], None] | None = None,
        checkpoint: Checkpoint | None = None,
    ) -> None:
        if not isinstance(threads, Threads):
            if threads is not None:
                check_number("The number of threads", threads or None, "from 1 to 1024, or -1", -1024, 1024, "[]", True)
            threads = Threads(usable_cores(threads))
        check_number("The cache's size", memory, "above 0", 0, math.inf, "(]")
        if time_limit is not None:
            check_number("The time limit", time_limit, "0 seconds or more", 0, math.inf, "[]")
        self.tracker, self.memory, self.checkpoint = listener and Tracker(listener), memory, checkpoint
        self.threads = threads.also_checking(self.tracker.repeat) if self.tracker else threads
        self.began = time.monotonic()
        self.deadline = math.inf if time_limit is None else self.began + time_limit

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.began

    @property
    def is_late(self) -> bool:
        return time.monotonic() >= self.deadline
