"""Clusters that cannot be used."""

import socket
import subprocess
import sys

import pytest

from fastsvm import SVC, ClusterError
from fastsvm.cluster import connection
from tests.examples import blobs, write_csv

distributed = pytest.importorskip("distributed")


def test_unreachable_scheduler(cli, monkeypatch):
    monkeypatch.setattr(connection, "CONNECT_WAIT", 0.3)
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{held.getsockname()[1]}"
        result = cli("train", write_csv("a.csv", *blobs()), "-o", "m.npz", "--scheduler", address, code=1)
    assert result.stderr.startswith(f"Error: No Dask scheduler answers at '{address}'")


def test_no_workers(monkeypatch):
    monkeypatch.setattr(connection, "WORKER_WAIT", 0.2)
    options = {"host": "127.0.0.1", "scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"}}
    with distributed.LocalCluster(n_workers=0, **options) as empty, pytest.raises(ClusterError, match="no workers"):
        SVC(client=empty.scheduler_address).fit(*blobs())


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
