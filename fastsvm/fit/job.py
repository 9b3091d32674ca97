"""How a fit runs, as opposed to what it fits: threads, memory, the clock, progress and checkpoints."""

import math
from collections.abc import Callable
from copy import copy

from fastsvm.fit.checkpoint import Checkpoint
from fastsvm.fit.progress import Progress, Tracker
from fastsvm.kernels.device.card import open_device
from fastsvm.kernels.device.names import DeviceUse
from fastsvm.runtime.compiling import work_clock
from fastsvm.runtime.resources import memory_share, usable_cores
from fastsvm.runtime.threads import Threads
from fastsvm.settings import check_number

DEFAULT_MEMORY_SHARE = 0.25
LEAST_DEFAULT_MEMORY = 1024.0  # megabytes


class Job:
    """How a fit is to run. The clock starts when it is made.

    `threads` is a count, by default all usable cores. `memory` is the Gram cache's budget in megabytes, by
    default `default_memory()`. `time_limit` is in seconds. `listener` is called with the progress a few times a second.
    `device` is "cpu", or "cuda" to compute the kernel values of large machines on an NVIDIA card.
    """

    def __init__(
        self,
        threads: int | Threads | None = None,
        memory: float | None = None,
        time_limit: float | None = None,
        listener: Callable[[Progress], None] | None = None,
        checkpoint: Checkpoint | None = None,
        device: str = "cpu",
    ) -> None:
        if not isinstance(threads, Threads):
            if threads is not None:
                lowest = 1 if threads == 0 else -1024  # negative counts are as in joblib
                check_number("The number of threads", threads, "from 1 to 1024, or -1", lowest, 1024, "[]", True)
            threads = Threads(usable_cores(threads))
        # This machine's size says nothing about a cluster's workers, of which several may share one machine.
        self.worker_memory = LEAST_DEFAULT_MEMORY if memory is None else memory
        if memory is None:
            memory = default_memory()
        check_number("The cache's size", memory, "above 0", 0, math.inf, "(]")
        if time_limit is not None:
            check_number("The time limit", time_limit, "0 seconds or more", 0, math.inf, "[]")
        open_device(device)  # so that a missing card is reported before any data is read
        self.device = device
        self.device_use = DeviceUse()  # of the last fit
        self.tracker = listener and Tracker(listener)
        self.memory = memory
        self.checkpoint = checkpoint
        self.threads = threads.also_checking(self.tracker.repeat) if self.tracker else threads
        self.began = work_clock()
        self.deadline = math.inf if time_limit is None else self.began + time_limit

    def for_workers(self) -> "Job":
        """The same job, with the memory that each of a cluster's workers may use."""
        job = copy(self)
        job.memory = self.worker_memory
        return job

    @property
    def seconds(self) -> float:
        return work_clock() - self.began

    @property
    def is_late(self) -> bool:
        return work_clock() >= self.deadline


def default_memory() -> float:
    """In megabytes. A cache takes only what it fills, and never more than half of the machine's memory."""
    return max(LEAST_DEFAULT_MEMORY, DEFAULT_MEMORY_SHARE * memory_share() / 2**20)
