"""Synthetic data from 1,000 to 100,000 rows. Needs no data folder."""

import pytest

from bench.cases import synthetic
from bench.contenders import contest, peers
from bench.scorer import score
from fastsvm import SVC

PEER_LIMIT = 20  # seconds


@pytest.mark.parametrize("rows", [1_000, 3_000, 10_000, 30_000, 100_000])
def test_rows(benchmark, rows):
    x, y = synthetic(rows)
    results = {
        name: contest(kind(gamma=0.05, cache_size=2000), data, y, PEER_LIMIT, 1) for name, kind, data in peers("SVC", x)
    }
    benchmark.extra_info["peers"] = {name: result["fit"] for name, result in results.items() if result}
    ours = SVC(gamma=0.05).fit(x[:3000], y[:3000])
    benchmark.pedantic(ours.fit, (x, y), rounds=3)
    assert score(ours, x, y)[0] <= ours.tol
