"""The threads that work on a caller's parallel loops: starting them, waking them and letting them go.

A worker spins in compiled code for a bounded time after its last loop, and then blocks until it is woken. Workers are
daemon threads, so nothing waits for them at exit. They are never at work then, since a caller waits for its own loop.
"""

import os
import threading
import weakref
from contextlib import suppress
from queue import SimpleQueue

import numpy as np

from fastsvm.arrays import Array
from fastsvm.runtime.parallel_loops import JOB_SLOT_SIZE, serve

# Spans the serial part of a round, SMO on the block, which takes about 2 ms. So the caller seldom has to wake workers,
# one by one. With a single worker that hardly matters: an RBF fit of 15,000 x 8 took the same time from 1 us to 30 ms.
WORKER_SPIN_NS = 3e6


class WorkerPool:
    """The workers of one calling thread, and the job slot that they watch. They end when the pool is dropped."""

    def __init__(self) -> None:
        self.process = os.getpid()
        self.job_slot = np.zeros(JOB_SLOT_SIZE, np.int64)
        self.workers: list[_Worker] = []

    def wake(self, count: int) -> None:
        """Have `count` workers watch the slot, without waiting until they do."""
        if len(self.workers) < count:
            self._grow(count)
        for worker in self.workers[:count]:
            worker.wake()

    def _grow(self, count: int) -> None:
        serve(self.job_slot, 0, 0.0)  # compiled in the caller's thread, so that an error in that is seen
        with suppress(RuntimeError):  # no more threads can start, as when the interpreter is ending
            while len(self.workers) < count:
                worker = _Worker(self.job_slot, member=len(self.workers) + 1)
                worker.start()
                weakref.finalize(self, worker.end).atexit = False
                self.workers.append(worker)


class _Worker(threading.Thread):
    def __init__(self, job_slot: Array, member: int) -> None:
        super().__init__(name=f"fastsvm-worker-{member}", daemon=True)
        self.job_slot = job_slot
        self.member = member
        self.is_awake = False
        self.orders: SimpleQueue[bool] = SimpleQueue()  # True to watch the slot, False to end

    def wake(self) -> None:
        if not self.is_awake:
            self.is_awake = True
            self.orders.put(True)

    def end(self) -> None:
        self.orders.put(False)

    def run(self) -> None:
        while self.orders.get():
            serve(self.job_slot, self.member, WORKER_SPIN_NS)
            self.is_awake = False


_per_thread = threading.local()


def own_pool() -> WorkerPool:
    """The calling thread's pool. A forked child gets a new one, since it has none of its parent's threads."""
    pool = getattr(_per_thread, "pool", None)
    if pool is None or pool.process != os.getpid():
        pool = _per_thread.pool = WorkerPool()
    return pool
