"""The cores and the memory that this process may use."""

import math
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

CGROUP_ROOT = Path("/sys/fs/cgroup")
OWN_CGROUPS = Path("/proc/self/cgroup")
THREAD_LIMIT_VARIABLES = ("OMP_NUM_THREADS", "NUMBA_NUM_THREADS")  # joblib and Dask set these in their workers


def usable_cores(requested: int | None = None) -> int:
    """The thread count for `n_jobs`: None is every usable core, -1 the same, -2 all but one."""
    if requested is not None and requested > 0:
        return requested
    limits = [_own_cores()]
    for name in THREAD_LIMIT_VARIABLES:
        value = os.environ.get(name, "")
        if value.isdecimal():
            limits.append(int(value))
    left_free = -1 - requested if requested else 0
    return max(1, min(limits) - left_free)


def physical_memory() -> float:
    """In bytes: the machine's memory, or the limit of this process's container or batch job if that is less."""
    if sys.platform == "win32":
        import psutil

        return psutil.virtual_memory().total
    installed = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return min([installed, *_memory_limits()])


def memory_share() -> float:
    """In bytes: this process's part of `physical_memory`. A worker of joblib or Dask has its part of the cores."""
    return physical_memory() * usable_cores() / _own_cores()


def _own_cores() -> int:
    return min([_allowed_cores(), *_cpu_quotas()])


def _allowed_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@cache
def _cpu_quotas() -> list[int]:
    """In cores, rounded up."""
    version_2 = _cgroup_numbers("", ["cpu.max"])
    version_1 = _cgroup_numbers("cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"])
    return [math.ceil(quota / period) for quota, period in (*version_2, *version_1) if quota > 0]


@cache
def _memory_limits() -> list[int]:
    version_2 = _cgroup_numbers("", ["memory.max"])
    version_1 = _cgroup_numbers("memory", ["memory.limit_in_bytes"])
    return [limit for (limit,) in (*version_2, *version_1)]


def _cgroup_numbers(controller: str, file_names: list[str]) -> Iterator[list[int]]:
    """The numbers in these files, for this process's control group and each one above it: all their limits apply.

    In version 2 of control groups, the controller's name is empty.
    """
    own_group = _own_cgroup(controller)
    for group in (own_group, *own_group.parents):
        folder = CGROUP_ROOT / controller / group
        with suppress(OSError, ValueError):  # no such file, or "max" for no limit
            yield [int(word) for name in file_names for word in (folder / name).read_text().split()]


def _own_cgroup(controller: str) -> Path:
    """Relative to the controller's root."""
    with suppress(OSError, ValueError):
        for line in OWN_CGROUPS.read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if controller in controllers.split(","):
                return Path(group.lstrip("/"))
    return Path()
