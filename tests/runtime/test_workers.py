"""The life of worker threads: waiting, waking, forks and the end of a thread or a process."""

import ctypes
import gc
import os
import threading
import time
from types import SimpleNamespace

import llvmlite.binding
import numpy as np
import pytest

from fastsvm.runtime import synchronisation, worker_pool
from fastsvm.runtime.compiling import inner, jit
from fastsvm.runtime.parallel_loops import CALLER_LOCK, shared
from fastsvm.runtime.synchronisation import atomic_add, atomic_read, nanoseconds, yield_core
from fastsvm.runtime.threads import Threads
from tests.clusters import eventually
from tests.processes import run

posix_only = pytest.mark.skipif(os.name != "posix", reason="uses fork or the POSIX clock")


@inner
def becomes_set(array, index, seconds):
    deadline = nanoseconds() + seconds * 1e9
    while not atomic_read(array, index) and nanoseconds() < deadline:
        yield_core()
    return atomic_read(array, index) != 0


@shared
def outlast_the_caller(start, stop, member, job_slot, has_joined, saw_caller_block):
    """The caller holds its range until the worker has one. The worker holds its own until the caller blocks."""
    if member == 0:
        becomes_set(has_joined, 0, 0.2)
    else:
        atomic_add(has_joined, 0, 1)
        saw_caller_block[0] = becomes_set(job_slot, CALLER_LOCK, 30.0)


def run_with_a_slow_worker():
    has_joined = np.zeros(1, np.int64)
    saw_caller_block = np.zeros(1, bool)
    pool = worker_pool.own_pool()
    for _ in range(50):  # a worker may miss a loop, on a busy machine or while the caller compiles
        eventually(lambda: not any(worker.is_awake for worker in pool.workers))
        Threads(2).run(outlast_the_caller, 2, 1e6, pool.job_slot, has_joined, saw_caller_block)
        if has_joined[0]:
            break
    return saw_caller_block[0]


def test_the_caller_and_the_workers_block_and_are_woken():
    assert all(run_with_a_slow_worker() for _ in range(20))


@posix_only
def test_the_compiled_clock_counts_nanoseconds():
    read_clock = jit(lambda: nanoseconds())
    before = time.clock_gettime_ns(time.CLOCK_MONOTONIC)
    assert before <= read_clock() <= time.clock_gettime_ns(time.CLOCK_MONOTONIC)


@posix_only
def test_the_compiled_clock_with_the_calls_of_windows(monkeypatch):
    def answering(value):
        @ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.POINTER(ctypes.c_int64))
        def query(result):
            result[0] = value
            return 1

        return query

    queries = {"QueryPerformanceCounter": answering(25_000_000), "QueryPerformanceFrequency": answering(10_000_000)}
    for name, query in queries.items():
        llvmlite.binding.add_symbol(name, ctypes.cast(query, ctypes.c_void_p).value)
    monkeypatch.setattr(synchronisation, "sys", SimpleNamespace(platform="win32"))
    assert jit(lambda: nanoseconds())() == 2.5e9


def test_workers_end_with_their_caller():
    workers = []

    def call():
        run_with_a_slow_worker()
        workers.extend(worker_pool.own_pool().workers)

    caller = threading.Thread(target=call)
    caller.start()
    caller.join()
    gc.collect()
    workers[0].join(30)
    assert [worker.is_alive() for worker in workers] == [False]


@posix_only
def test_nothing_waits_for_a_spinning_worker_at_exit_or_in_a_forked_child():
    script = """if True:
        import multiprocessing, fastsvm
        from fastsvm.runtime import worker_pool
        from tests.examples import blobs
        worker_pool.WORKER_SPIN_NS = float("inf")
        def fit():
            fastsvm.SVC(n_jobs=2).fit(*blobs(3000, spread=2))
            print([worker.is_awake for worker in worker_pool.own_pool().workers], flush=True)
        fit()
        child = multiprocessing.get_context("fork").Process(target=fit)
        child.start()
        child.join()
        print(child.exitcode)
    """
    assert run("-c", script)[0] == "[True]\n[True]\n0\n"


@posix_only
def test_forks_threads_and_joblib():
    script = """if True:
        import multiprocessing, concurrent.futures, joblib, fastsvm
        from sklearn.model_selection import GridSearchCV
        from fastsvm.runtime.resources import usable_cores
        from tests.examples import blobs
        x, y = blobs(3000)
        def objective(_):
            return fastsvm.SVC(n_jobs=2).fit(x, y).report_.dual_objective
        results = [objective(0)]
        with multiprocessing.get_context("fork").Pool(2) as pool:
            results += pool.map(objective, range(2))
        results += concurrent.futures.ThreadPoolExecutor(2).map(objective, range(2))
        search = GridSearchCV(fastsvm.SVC(), {"C": [1e-9, 1]}, cv=2, n_jobs=2).fit(x[:601], y[:601])
        shares = joblib.Parallel(2)(joblib.delayed(usable_cores)() for _ in range(2))
        print(len(results), len(set(results)), search.best_params_["C"], sum(shares) <= max(2, usable_cores()))
    """
    assert run("-c", script)[0] == "5 1 1 True\n"


def test_a_thread_that_outlives_the_script_can_still_predict():
    script = """if True:
        import threading, fastsvm
        from fastsvm.runtime.threads import Threads
        from tests.examples import blobs
        x, y = blobs(3000, spread=2)
        fitted = fastsvm.SVC(n_jobs=1).fit(x, y)
        expected = fitted.predict(x)
        def later():
            threading.main_thread().join()
            print((fitted.set_params(n_jobs=2).predict(x) == expected).all())
            print(Threads(2).map(lambda item, _: -item, [1, 2, 3]))
        threading.Thread(target=later).start()
    """
    assert run("-c", script)[0] == "True\n[-1, -2, -3]\n"
