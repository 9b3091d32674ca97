"""Each corner: fastsvm beside scikit-learn, both with their defaults."""

import statistics
import time

import pytest
from sklearn import svm

import fastsvm
from bench.contenders import contest
from bench.corners import CORNERS

PEER_LIMIT = 10  # seconds
ROWS = 2000  # to predict


def in_turn(*works):
    """The median seconds of each, over a third of a second or more."""
    turns, began = [], time.perf_counter()
    while not turns or time.perf_counter() - began < 0.3:
        turns.append([])
        for work in works:
            start = time.perf_counter()
            work()
            turns[-1].append(time.perf_counter() - start)
    return [statistics.median(times) for times in zip(*turns, strict=True)]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", CORNERS)
def test_corner(benchmark, name):
    corner, results = CORNERS[name], benchmark.extra_info
    (x, y), method = corner.data(), "predict_proba" if corner.parameters.get("probability") else "predict"
    ours, peer = (getattr(package, corner.estimator)(**corner.parameters) for package in (fastsvm, svm))
    ours.fit(x, y)  # loads the compiled code
    benchmark.pedantic(ours.fit, (x, y))
    assert ours.report_.status == "converged"
    results["shape"] = x.shape
    if contest(peer, x, y, PEER_LIMIT, 1) is None:
        return
    results["fit"] = in_turn(lambda: ours.fit(x, y), lambda: peer.fit(x, y))
    for key, rows in (("predict", x[:ROWS]), ("one_row", x[:1])):
        getattr(ours, method)(rows)
        results[key] = in_turn(*(lambda m=m, rows=rows: getattr(m, method)(rows) for m in (ours, peer)))
