"""Compiled loops that several threads work through together, without the GIL.

A round of the solver has half a dozen parallel loops, some only tens of microseconds long. Handing those out through
Python would take longer than the loops, and longer still with each further thread. So workers wait in compiled code
and watch a job slot. The caller posts its loop there, and everyone takes ranges from one counter until none is left.
The caller waits only for workers that hold a range, so one that is late, asleep or never started costs nothing.

The threads of a loop are its members. The caller is member 0.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from fastsvm.arrays import Array
from fastsvm.runtime.compiling import REORDERED_SUMS, inner, jit, jit_brief
from fastsvm.runtime.entry_points import FRAME_SIZE, argument_storer, call_entry_point
from fastsvm.runtime.synchronisation import (
    WAIT,
    acquire_gil,
    acquire_lock,
    allocate_lock,
    atomic_add,
    atomic_read,
    atomic_swap,
    free_lock,
    nanoseconds,
    release_gil,
    release_lock,
    yield_core,
)

# A job slot is an array of int64 with these fields. Those that change often have a cache line of their own.
MEMBERS = 0  # workers numbered below this may join the loop; 0 while none is open
ENTRY_POINT = 1  # the address of the loop's code
STOP = 2  # the end of the last range
RANGE_SIZE = 3
FAILED_START = 4  # the start of a range that raised an exception, or else STOP's value
NEXT_START = 16  # of the next range that nobody has taken
BUSY_WORKERS = 32  # how many may be using the loop's arguments
CALLER_LOCK = 33  # the lock that the caller is blocked on, or 0
FRAME = 48  # the loop's arguments lie from here on
JOB_SLOT_SIZE = FRAME + FRAME_SIZE

# In place of a number of members:
RUN_WITH_GIL = -1  # run the loop in this thread, and keep the GIL, which would take longer to get back
BIND_ONLY = 0  # leave the loop in the slot, and run nothing

# A worker that has a core ends its range well within this. One that takes longer has probably lost its core.
CALLER_SPIN_NS = 300e3

Step: TypeAlias = tuple[Any, tuple[Any, ...]]  # a shared loop, and its arguments


def shared(body: Callable[..., None], **options: Any) -> Any:
    """Compile body(start, stop, member, ...) for `Threads.run`. Threads at work together differ in `member`."""
    compiled_body = inner(body, forceinline=False, **options)
    store_arguments = argument_storer(compiled_body)

    def loop(job_slot: Array, members: int, start: int, stop: int, range_size: int, *arguments: Any) -> None:
        if members != RUN_WITH_GIL:
            job_slot[ENTRY_POINT] = store_arguments(job_slot[FRAME:], arguments)
        if members > 0:
            _run_together(job_slot, members, start, stop, range_size)
            start = job_slot[FAILED_START]  # a range that raised is run again below, where its exception can get out
        if start < stop:
            compiled_body(start, stop, np.int64(0), *arguments)

    loop.__qualname__ = f"{body.__module__}.{body.__qualname__}"  # tells the loops apart in the disk cache
    return jit_brief(loop)


def shared_sums(body: Callable[..., None]) -> Any:
    """Like `shared`, with the arithmetic of `jit_sums`."""
    return shared(body, fastmath=REORDERED_SUMS)


def bind(loop: Any, job_slot: Array, *arguments: Any) -> None:
    """Leave a shared loop in a job slot, for `call`. The slot only points to the arrays: the caller must keep them."""
    loop(job_slot, BIND_ONLY, 0, 0, 0, *arguments)


@inner
def call(job_slot: Array, start: int, stop: int) -> None:
    """Run a bound loop in this thread. The calling code need not know the loop, nor the types of its arguments."""
    if call_entry_point(job_slot[ENTRY_POINT], job_slot[FRAME:], start, stop, 0):
        raise IndexError("in a bound loop")


@jit
def serve(job_slot: Array, member: int, spin_ns: float) -> None:
    """Work on the loops that are posted in this slot, and return once there has been none for `spin_ns`."""
    deadline = nanoseconds() + spin_ns
    while True:
        if member < atomic_read(job_slot, MEMBERS) and atomic_read(job_slot, NEXT_START) < job_slot[STOP]:
            _join_loop(job_slot, member)
            deadline = nanoseconds() + spin_ns
        elif nanoseconds() < deadline:
            yield_core()  # on a busy machine, this is the moment to lose the core: now the worker holds no range
        else:
            return


@inner
def _join_loop(job_slot: Array, member: int) -> None:
    atomic_add(job_slot, BUSY_WORKERS, 1)
    if member < atomic_read(job_slot, MEMBERS):  # still open, and now the caller cannot leave
        _take_ranges(job_slot, member)
    was_last = atomic_add(job_slot, BUSY_WORKERS, -1) == 1
    if was_last and atomic_read(job_slot, CALLER_LOCK):
        lock = atomic_swap(job_slot, CALLER_LOCK, 0)
        if lock:
            release_lock(lock)


@inner
def _run_together(job_slot: Array, members: int, start: int, stop: int, range_size: int) -> None:
    job_slot[NEXT_START] = start
    job_slot[STOP] = stop
    job_slot[RANGE_SIZE] = range_size
    job_slot[FAILED_START] = stop
    thread_state = release_gil()
    atomic_swap(job_slot, MEMBERS, members)
    _take_ranges(job_slot, 0)
    atomic_swap(job_slot, MEMBERS, 0)
    _wait_for_workers(job_slot)
    acquire_gil(thread_state)


@inner
def _take_ranges(job_slot: Array, member: int) -> None:
    while True:
        start = atomic_add(job_slot, NEXT_START, job_slot[RANGE_SIZE])
        if start >= job_slot[STOP]:
            return
        stop = min(start + job_slot[RANGE_SIZE], job_slot[STOP])
        if call_entry_point(job_slot[ENTRY_POINT], job_slot[FRAME:], start, stop, member):
            job_slot[FAILED_START] = start


@inner
def _wait_for_workers(job_slot: Array) -> None:
    """The caller spins without yielding: on a busy machine each yield would cost it a whole time slice."""
    deadline = nanoseconds() + CALLER_SPIN_NS
    while atomic_read(job_slot, BUSY_WORKERS):
        if nanoseconds() > deadline:
            _block_while_busy(job_slot)


@inner
def _block_while_busy(job_slot: Array) -> None:
    """Post a held lock, and acquire it again. The worker that takes it out of the slot releases it."""
    lock = allocate_lock()
    if not lock:  # out of memory; spinning on is still right
        return
    acquire_lock(lock, WAIT)
    atomic_swap(job_slot, CALLER_LOCK, lock)
    # If the last worker has left meanwhile, it may not have seen the lock. Then the caller takes it back itself.
    is_taken_back = atomic_read(job_slot, BUSY_WORKERS) == 0 and atomic_swap(job_slot, CALLER_LOCK, 0) == lock
    if not is_taken_back:
        acquire_lock(lock, WAIT)
    release_lock(lock)
    free_lock(lock)
