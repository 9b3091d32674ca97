import threading

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fastsvm import SVC, SVR, NuSVC
from fastsvm.fit.job import Job
from fastsvm.runtime.parallel_loops import shared
from fastsvm.runtime.threads import Threads
from fastsvm.solver.problem import BETA, ERROR, GROUP, LOWER, UPPER
from fastsvm.solver.selection import Ranking, select
from tests.examples import blobs, wave

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=60)


@shared
def visit(start, stop, member, visits, members, firsts, refused):
    firsts[start] = True
    for at in range(start, stop):
        if at == refused:
            raise ValueError("refused")
        visits[at] += 1
        members[at] = member


def visited(threads, size, cost, unit=1, refused=-1):
    visits, members, firsts = np.zeros(size, int), np.zeros(size, int), np.zeros(size + 1, bool)
    threads.run(visit, size, cost, visits, members, firsts, refused, unit=unit)
    return visits, members, np.flatnonzero(firsts)


@seeded
@given(st.integers(1, 16), st.integers(0, 5000), st.sampled_from([0.0, 30.0, 1e4, 1e7]), st.sampled_from([1, 7, 64]))
def test_a_shared_loop_visits_each_item_once(count, size, cost, unit):
    threads = Threads(count)
    visits, members, firsts = visited(threads, size, cost, unit)
    assert (visits == 1).all() and (firsts % unit == 0).all()
    assert members.max(initial=0) < threads.members(size, cost)


@pytest.mark.parametrize("refused", [0, 50_000, 99_999])
def test_an_exception_in_any_thread_reaches_the_caller(refused):
    with pytest.raises(ValueError, match="refused"):
        visited(Threads(4), 100_000, 100.0, refused=refused)
    assert (visited(Threads(4), 100_000, 100.0)[0] == 1).all()


def test_callers_side_by_side_keep_their_loops_apart():
    whole = []

    def call():
        whole.extend((visited(Threads(2 + turn % 3), 20_000, 10.0)[0] == 1).all() for turn in range(300))

    callers = [threading.Thread(target=call) for _ in range(3)]
    for caller in callers:
        caller.start()
    for caller in callers:
        caller.join()
    assert whole == [True] * 900


@pytest.mark.parametrize(
    ("estimator", "data"),
    [
        (SVC(C=3, probability=True), blobs(9000, 5, spread=2.5)),
        (SVC(probability=True), blobs(2500, 6, classes=25)),
        (NuSVC(nu=0.2), blobs(4000, 300, classes=3, spread=9)),
        (SVR(), wave(5000)),
    ],
    ids=["one machine", "small pairs", "cached rows", "regression"],
)
def test_sixteen_threads_give_the_bits_of_one(estimator, data):
    def bits(threads):
        fitted = estimator.set_params(n_jobs=threads).fit(*data)
        scores = getattr(fitted, "predict_proba", fitted.predict)(data[0][:500])
        return [array.tobytes() for array in (fitted.dual_coef_, fitted.intercept_, scores)]

    assert bits(16) == bits(1)


@seeded
@given(st.integers(0, 2**32), st.sampled_from([1, 2]), st.sampled_from([8, 200, 1000]), st.sampled_from([0.5, np.inf]))
def test_a_selection_has_the_worst_pair_and_fills_its_places(seed, groups, count, cap):
    rng, table = np.random.default_rng(seed), np.zeros((7, 30_000))
    table[ERROR] = rng.normal(size=30_000).round(rng.choice([0, 9]))  # with and without ties
    table[BETA], table[UPPER], table[GROUP] = rng.choice([0, 0.5, 1], 30_000), 1, rng.integers(groups, size=30_000)
    active = np.flatnonzero(rng.random(30_000) < 0.7)
    kept = rng.choice(active, 50, replace=False)
    chosen = select(table, active, kept, count, groups, Ranking(cap=cap), Threads(3))
    assert np.isin(kept, chosen).all() and np.isin(chosen, active).all() and (np.diff(chosen) > 0).all()
    assert 0.45 * count <= chosen.size - kept.size <= count
    for group in range(groups):
        for bound, sign in ((LOWER, 1), (UPPER, -1)):
            scores = np.where((table[GROUP] == group) & (table[BETA] != table[bound]), sign * table[ERROR], -np.inf)
            assert scores[chosen].max() == scores[active].max()


def test_progress_is_repeated_through_a_step_without_rounds(monkeypatch):
    monkeypatch.setattr("fastsvm.fit.progress.INTERVAL", 0.0)
    reports = []
    job = Job(2, listener=reports.append)
    job.tracker.finish(0, 0.5, 7)
    visited(job.threads, 10, 1e9)
    assert len(reports) > 2 and {(report.violation, report.support_vectors) for report in reports} == {(0.5, 7)}
