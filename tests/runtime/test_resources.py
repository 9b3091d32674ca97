"""The cores and the memory that a process believes it has, under made-up control groups."""

import os
import sys
from types import SimpleNamespace

import pytest

from fastsvm.fit.job import Job
from fastsvm.runtime import resources
from fastsvm.runtime.resources import physical_memory, usable_cores

MEGABYTE = 2**20


def forget_limits():
    resources._cpu_quotas.cache_clear()
    resources._memory_limits.cache_clear()


@pytest.fixture
def cgroups(tmp_path, monkeypatch):
    """Puts the process on a machine of eight cores, in the given groups, which have the given files."""

    def enter(membership, files):
        (tmp_path / "own").write_text(membership)
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{content}\n")
        forget_limits()

    monkeypatch.setattr(resources, "CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(resources, "OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(8)), raising=False)
    for name in resources.THREAD_LIMIT_VARIABLES:
        monkeypatch.delenv(name, raising=False)
    yield enter
    forget_limits()


@pytest.mark.parametrize(
    ("membership", "files", "cores"),
    [
        ("0::/", {"cpu.max": "150000 100000"}, 2),
        ("0::/", {"cpu.max": "max 100000"}, 8),
        ("0::/job/step", {"job/cpu.max": "300000 100000", "job/step/cpu.max": "max 100000"}, 3),
        ("3:cpu,cpuacct:/docker/1f", {"cpu/cpu.cfs_quota_us": 400_000, "cpu/cpu.cfs_period_us": 100_000}, 4),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100_000}, 8),
    ],
)
def test_threads_follow_the_quota(cgroups, membership, files, cores):
    cgroups(membership, files)
    assert (usable_cores(), usable_cores(-1), usable_cores(-2), usable_cores(50)) == (cores, cores, cores - 1, 50)


def test_threads_follow_affinity(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {3}, raising=False)
    assert (usable_cores(), usable_cores(-2), usable_cores(5)) == (1, 1, 5)


@pytest.mark.skipif(sys.platform == "win32", reason="has no control groups")
@pytest.mark.parametrize(
    ("membership", "files", "limit"),
    [
        ("0::/", {"memory.max": 300 * MEGABYTE}, 300 * MEGABYTE),
        ("0::/job/step", {"job/memory.max": 200 * MEGABYTE, "job/step/memory.max": 400 * MEGABYTE}, 200 * MEGABYTE),
        ("4:memory:/job\n0::/", {"memory/job/memory.limit_in_bytes": 100 * MEGABYTE}, 100 * MEGABYTE),
        ("0::/", {"memory.max": "max", "other/memory.max": MEGABYTE}, None),
        ("4:memory:/", {"memory/memory.limit_in_bytes": 2**63 - 4096}, None),
    ],
)
def test_memory_follows_the_limit(cgroups, membership, files, limit):
    cgroups(membership, files)
    assert physical_memory() == (limit or os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))


@pytest.mark.skipif(sys.platform == "win32", reason="has no control groups")
@pytest.mark.parametrize(
    ("gigabytes", "worker_threads", "megabytes"), [(64, "", 16_384), (64, "1", 4096), (64, "50", 16_384), (2, "", 1024)]
)
def test_the_default_cache_follows_the_container_and_a_workers_share_of_it(
    cgroups, monkeypatch, gigabytes, worker_threads, megabytes
):
    cgroups("0::/", {"memory.max": gigabytes * 2**30, "cpu.max": "400000 100000"})
    monkeypatch.setattr(os, "sysconf", lambda _: 2**20)
    monkeypatch.setenv("OMP_NUM_THREADS", worker_threads)
    assert Job().memory == Job(threads=1).memory == megabytes
    assert Job(memory=10).memory == 10


def test_windows_reports_its_real_memory(monkeypatch):
    psutil = pytest.importorskip("psutil")
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=2**37))
    monkeypatch.setattr(resources, "sys", SimpleNamespace(platform="win32"))
    assert physical_memory() == 2**37
