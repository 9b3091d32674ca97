"""The cores and the memory that this process may use."""

import math
import os
from contextlib import suppress
from functools import cache
from pathlib import Path


def usable_cores(requested: int | None = None) -> int:
    """The thread count for `n_jobs`: None is every usable core, -1 the same, -2 all but one."""
    if requested is not None and requested > 0:
        return requested
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    cores = min(cores, _container_quota())
    for name in ("OMP_NUM_THREADS", "NUMBA_NUM_THREADS"):  # joblib and Dask set these in their workers
        if (limit := os.environ.get(name, "")).isdigit():
            cores = min(cores, int(limit))
    return max(1, cores + 1 + (requested or -1))


@cache
def _container_quota(root: Path = Path("/sys/fs/cgroup")) -> int:
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):  # cgroup 2, cgroup 1
        with suppress(OSError, ValueError):  # "max" is no quota
            quota, period = (int(word) for name in names for word in (root / name).read_text().split())
            if quota > 0:
                return math.ceil(quota / period)
    return 1 << 30


def physical_memory() -> float:
    """In bytes."""
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") if hasattr(os, "sysconf") else 2.0**33
