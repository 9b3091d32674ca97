"""Each case: fastsvm beside its peers, in one run."""

import math
import time
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest

import fastsvm
from bench.cases import CASES, DATA
from bench.contenders import PREDICT_ROWS, as_scikit_learn, contest, median_seconds, peers
from bench.scorer import score
from fastsvm.kernels.tile.space import Space
from fastsvm.runtime.resources import usable_cores
from fastsvm.runtime.threads import Threads

CUT_OFF = 1.1  # a peer that takes this many times as long as an earlier one cannot be the fastest


@pytest.mark.skipif(DATA is None, reason="FASTSVM_BENCH_DATA is not set")
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", CASES)
def test_case(benchmark, name):
    case, results = CASES[name], benchmark.extra_info
    x, y = case.load()
    ours = getattr(fastsvm, case.estimator)(**case.parameters)
    results["peers"] = race(case, ours, x, y)
    ours.fit(x[:6000], y[:6000]).predict(x[:6000])  # loads the compiled code
    time.sleep(1)  # so that nothing left from the peers or their scoring still holds a core
    benchmark.pedantic(ours.fit, (x, y), rounds=3)
    results["violation"], results["objective"] = score(ours, x, y)
    assert results["violation"] <= ours.tol
    rows, row, peer = x[:PREDICT_ROWS], x[:1], as_scikit_learn(ours, x, y)
    results["support"], results["limit"] = ours.report_.n_support, limit(ours.model_, x)
    results["predict"] = median_seconds(lambda: ours.predict(rows), 5)
    results["one_row"] = [median_seconds(lambda m=m: m.predict(row), 101) for m in (peer, ours, ours.model_)]
    results["serial"] = serial_seconds(ours, x, y) if ours.model_.machines.intercepts.size == 1 else None
    results["memory"] = contest(ours.set_params(n_jobs=1), x, y, repeats=1)["memory"]
    results["one_thread"] = median_seconds(lambda: ours.fit(x, y))


def race(case, ours, x, y):
    results, best = {}, math.inf
    for peer, kind, data in peers(case.estimator, x):
        result = contest(kind(cache_size=2000, **case.parameters), data, y, CUT_OFF * best if results else None)
        if result is not None:
            best, solution = min(best, result["fit"]), result.pop("solution")
            fitted = type(case.estimator, (SimpleNamespace,), {})(
                **ours.get_params(), **solution, get_params=ours.get_params
            )
            result["violation"], result["objective"] = score(fitted, x, y, rounding=1e-5 if "32" in peer else 1e-12)
            results[peer] = result
    return results


def serial_seconds(estimator, x, y):
    """The time of a fit outside the loops that its threads share."""
    run, shared = Threads.run, []

    def timed(threads, loop, size, cost, *arguments, unit=1):
        seconds = median_seconds(lambda: run(threads, loop, size, cost, *arguments, unit=unit), 1)
        shared.append(seconds * (size > unit and threads.members(size, cost) > 1))

    with mock.patch.object(Threads, "run", timed):
        return median_seconds(lambda: estimator.fit(x, y), 1) - sum(shared)


def limit(model, x):
    """Seconds for rows x support vectors kernel values at the tile's float32 rate; None where that is no limit."""
    if model.settings.kernel == "linear" or model.machines.intercepts.size > 1:
        return None
    threads, support = Threads(usable_cores()), np.arange(model.report.n_support)
    space = Space(model.machines.vectors, model.kernel, threads)
    rows, panels = space.adopt(x[:8192], threads), space.pack(support, np.float32, threads)
    index = np.arange(rows.norms.size)
    seconds = median_seconds(lambda: space.sums(rows, index, panels, np.ones(support.size), threads))
    return seconds * x.shape[0] / index.size
