"""Stored data for a cluster, and ways to act at a chosen moment of its work."""

import os
import signal
import time
from collections import Counter

import pyarrow as pa
import pyarrow.parquet as pq


def kill_a_worker(client):
    address, pid = min(client.run(os.getpid).items())
    os.kill(pid, signal.SIGKILL)
    return address


def before_call(monkeypatch, owner, name, number, action):
    """Returns a list, which gets the action's result."""
    method, calls, results = getattr(owner, name), Counter(), []

    def wrapper(*arguments, **keywords):
        calls[name] += 1
        if calls[name] == number:
            results.append(action())
        return method(*arguments, **keywords)

    monkeypatch.setattr(owner, name, wrapper)
    return results


def eventually(holds):
    assert any(holds() or time.sleep(0.02) for _ in range(1500))


def write_folder(folder, x, y, cuts=(700, 700, 1900), **more):
    """Parts of unequal size, one of them empty, with several row groups each."""
    table = pa.table({f"x{at}": column for at, column in enumerate(x.T)} | more | {"label": y})
    for number, (start, stop) in enumerate(zip((0, *cuts), (*cuts, len(x)), strict=True)):
        (folder / f"half={'ab'[number // 2]}").mkdir(parents=True, exist_ok=True)
        pq.write_table(
            table[start:stop], folder / f"half={'ab'[number // 2]}" / f"{number}.parquet", row_group_size=500
        )
    return folder
