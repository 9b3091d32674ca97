"""Clusters that cannot be used, or not yet."""

import socket
import subprocess
import sys
import time

import pytest

from fastsvm import SVC, ClusterError
from fastsvm.cluster import connection
from fastsvm.cluster.tasks import Pool, task_threads
from tests.examples import blobs, write_csv

distributed = pytest.importorskip("distributed")


def loopback_cluster(workers):
    scheduler = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    return distributed.LocalCluster(
        n_workers=workers, threads_per_worker=1, host="127.0.0.1", dashboard_address=None, scheduler_kwargs=scheduler
    )


def test_unreachable_scheduler(cli, monkeypatch):
    monkeypatch.setattr(connection, "CONNECT_WAIT", 0.3)
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{held.getsockname()[1]}"
        result = cli("train", write_csv("a.csv", *blobs()), "-o", "m.npz", "--scheduler", address, code=1)
    assert result.stderr.startswith(f"Error: No Dask scheduler answers at '{address}'")


def test_no_workers(monkeypatch):
    monkeypatch.setattr(connection, "WORKER_WAIT", 0.2)
    with loopback_cluster(0) as empty, pytest.raises(ClusterError, match="no workers"):
        SVC(client=empty.scheduler_address).fit(*blobs())


@pytest.mark.parametrize("classes", [2, 3], ids=["sharded", "tasks"])
def test_an_adaptive_cluster_scales_up_from_no_workers(classes):
    x, y = blobs(classes=classes)
    with loopback_cluster(0) as cluster:
        cluster.adapt(minimum=0, maximum=1, interval="100ms", wait_count=30)
        fitted = SVC(client=cluster.scheduler_address).fit(x, y)
    assert fitted.report_.dual_objective == pytest.approx(SVC().fit(x, y).report_.dual_objective, rel=1e-5)


@pytest.mark.parametrize("kind", ["ImportError", "OSError"])
def test_a_worker_that_cannot_import_numba_shows_why(kind, tmp_path):
    (tmp_path / "numba.py").write_text(f"raise {kind}('libLLVM is missing')")
    with loopback_cluster(1) as cluster, distributed.Client(cluster, set_as_default=False) as client:
        client.run(exec, f"import sys; sys.path.insert(0, {str(tmp_path)!r})")
        with pytest.raises(ClusterError, match=r"worker tcp://127\S+ cannot import fastsvm .*libLLVM is missing"):
            SVC(client=client).fit(*blobs())


def test_a_worker_that_joins_a_pool_is_checked_too(tmp_path):
    (tmp_path / "numba.py").write_text("raise ImportError('libLLVM is missing')")

    def wait_until_unwanted(_):
        threads = task_threads()
        while True:
            threads.check()
            time.sleep(0.02)

    class HideNumba(distributed.WorkerPlugin):
        def setup(self, worker):
            sys.path.insert(0, str(tmp_path))

    with (
        loopback_cluster(1) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
        Pool(client) as pool,
    ):
        pool.share(None)
        task = pool.submit(wait_until_unwanted, None)
        client.register_plugin(HideNumba())  # too late for the first worker, which has imported it
        cluster.scale(2)
        with pytest.raises(ClusterError, match="libLLVM is missing"):
            task.result(60)


def test_missing_extra(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    result = cli("train", write_csv("a.csv", *blobs()), "-o", "m.npz", "--scheduler", "local", code=1)
    assert "`dask` extra" in result.stderr


def test_dask_is_imported_only_when_asked_for():
    code = (
        "import sys, fastsvm.cli.commands.train, "
        "fastsvm.cli.commands.predict, fastsvm.cluster.training; print('dask' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "False\n"
