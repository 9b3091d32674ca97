"""A sharded fit on two one-thread workers against two local threads, with the bytes and the delay of a round.

pytest bench/test_cluster.py -s
"""

import os
import time
from collections import Counter
from pathlib import Path

import pytest

from fastsvm import fit_parquet
from fastsvm.cluster.actors import Actors
from fastsvm.cluster.backend import ShardedBackend
from fastsvm.cluster.connection import connect
from fastsvm.fit.job import Job
from fastsvm.fit.preparation import TrainingData
from fastsvm.fit.trainer import fit
from fastsvm.settings import Settings
from fastsvm.tables.dataset import read_dataset
from fastsvm.tables.options import ReadOptions, Roles

DATA = os.environ.get("FASTSVM_BENCH_DATA")
SETTINGS = {"scale": "range", "C": 10, "gamma": 2}

pytestmark = pytest.mark.skipif(not DATA, reason="needs FASTSVM_BENCH_DATA")


def local_fit(path, **settings):
    job = Job(2)
    return fit(TrainingData.of(read_dataset(path, ReadOptions(), Roles())), Settings(**SETTINGS, **settings), job)


@pytest.fixture
def totals(monkeypatch):
    """Counts the traffic of the rounds and, once the fit is over, times a request that has no work in it."""
    totals, offer, close = Counter(), ShardedBackend.offer, Actors.close

    def counted_offer(self, *arguments):
        traffic, began = self.matrix.actors.traffic, time.perf_counter()
        totals.subtract(sent=traffic.sent, received=traffic.received)
        variables, table = offer(self, *arguments)
        totals.update(sent=traffic.sent, received=traffic.received, rounds=1, block=variables.size)
        totals["waited"] += time.perf_counter() - began
        return variables, table

    def counted_close(self):
        totals.update(trips=self.traffic.trips, bytes=self.traffic.sent + self.traffic.received)
        held = self.client.run(lambda dask_worker: sum(len(a.matrix) for a in dask_worker.state.actors.values()))
        totals["most_rows"] = max(held.values())
        began, request = time.perf_counter(), ("features", ([],))
        for _ in range(200):
            self.ask(dict.fromkeys(self.places, request))
        totals["idle"] += (time.perf_counter() - began) / 200
        close(self)

    monkeypatch.setattr(ShardedBackend, "offer", counted_offer)
    monkeypatch.setattr(Actors, "close", counted_close)
    return totals


def test_two_workers_against_two_threads(totals):
    path = Path(DATA) / "covtype_binary_100k.parquet"
    with connect("local", threads=2) as client:
        local_fit(path, max_iter=100), fit_parquet(client, path, max_iter=100, **SETTINGS)  # loads the compiled code
        totals.clear()
        local, sharded = local_fit(path).report, fit_parquet(client, path, job=Job(2), **SETTINGS).report
    ratio, rounds = sharded.seconds / local.seconds, totals["rounds"]
    print(
        f"\nTwo threads {local.seconds:.2f} s, two workers {sharded.seconds:.2f} s, ratio {ratio:.2f}\n"
        f"Rows held: {totals['most_rows']} at most by one worker\n"
        f"{rounds} rounds of {totals['block'] // rounds} variables, "
        f"{totals['trips']} round trips and {totals['bytes'] / 1e6:.0f} MB in all; "
        f"{sharded.n_support} support vectors\n"
        f"A round: {totals['sent'] / rounds / 2e3:.0f} kB to each worker, {totals['received'] / rounds / 1e3:.0f} kB "
        f"back from all, {1e3 * totals['waited'] / rounds:.1f} ms of waiting; "
        f"an empty round trip: {1e3 * totals['idle']:.2f} ms"
    )
    assert sharded.status == "converged"
    assert sharded.dual_objective == pytest.approx(local.dual_objective, rel=1e-6)
    assert totals["most_rows"] == sharded.n_samples // 2
    assert ratio <= 1.5
