"""Running a contender in a forked process, which can be cut off and whose memory can be read."""

import multiprocessing
import resource
import statistics
import time
from importlib.util import find_spec

import numpy as np
from scipy import sparse
from sklearn import svm

REPEAT_BELOW = 30  # seconds; a quicker fit is timed three times
PREDICT_ROWS = 10_000


def median_seconds(work, repeats=3):
    times = []
    while len(times) < repeats and (not times or times[0] < REPEAT_BELOW):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return statistics.median(times)


def peers(name, x):
    """Each peer's estimator class with the form of the data that it is faster on; the usual winner first."""
    x = x.toarray() if sparse.issparse(x) and x.shape[1] < 1000 else x
    if find_spec("sklearnex") and name != "OneClassSVM":
        from sklearnex import svm as intelex

        yield "intelex float32", getattr(intelex, name), x.astype(np.float32)
        yield "intelex float64", getattr(intelex, name), x
    yield "scikit-learn", getattr(svm, name), x


def contest(estimator, x, y, limit=None, repeats=3):
    """Times, added memory and the solution; None if the first fit takes longer than `limit` seconds."""
    ours, theirs = multiprocessing.Pipe()

    def child():
        before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        times = [median_seconds(lambda: estimator.fit(x, y), 1)]
        theirs.send((resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024)
        if times[0] < REPEAT_BELOW:
            times += [median_seconds(lambda: estimator.fit(x, y), 1) for _ in range(repeats - 1)]
        solution = {
            key: getattr(estimator, key) for key in ("dual_coef_", "support_", "classes_") if hasattr(estimator, key)
        }
        rows = x[:PREDICT_ROWS]
        theirs.send((statistics.median(times), median_seconds(lambda: estimator.predict(rows), repeats), solution))

    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    try:
        if not multiprocessing.connection.wait([ours, process.sentinel], limit):
            return None
        theirs.close()
        memory, (fit, predict, solution) = ours.recv(), ours.recv()
        return {"fit": fit, "predict": predict, "memory": memory, "solution": solution}
    finally:
        process.kill()
        process.join()


def as_scikit_learn(estimator, x, y):
    """scikit-learn's estimator with our solution in it, to time its predictions without waiting for its fit."""
    kind = getattr(svm, type(estimator).__name__)
    shared = {key: value for key, value in estimator.get_params().items() if key in ("kernel", "gamma", "coef0", "nu")}
    peer = kind(max_iter=1, **shared).fit(x[:2000], y[:2000])
    sign = -1 if len(getattr(estimator, "classes_", ())) == 2 else 1
    peer.support_, peer.support_vectors_ = estimator.support_, estimator.support_vectors_
    peer._dual_coef_, peer._intercept_ = sign * estimator.dual_coef_, sign * estimator.intercept_
    peer._n_support = np.resize(estimator.n_support_, peer._n_support.size)
    return peer
