"""Linear SVMs against their peers. See docs/linear.md.

python -m bench.linear fit CASE LOSS [CONTENDER ...]
python -m bench.linear predict
python -m bench.linear millions
"""

import os
import subprocess
import sys
import tempfile
import time
import timeit
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from scipy import sparse
from sklearn import svm
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.preprocessing import minmax_scale

import fastsvm
from bench.cases import Case, z_scores
from fastsvm.runtime.resources import usable_cores

LONG_RUN = 8  # seconds; a shorter time is the median of three
PEAK_OF_CHILD = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""
CASES = {
    "linear-100k": Case("covtype_binary_100k.parquet", {}, z_scores),
    "linear-covtype": Case("covtype.parquet", {}, lambda x, y: (minmax_scale(x), (y == 2).astype(int))),
    "linear-fashion": Case("fashion_mnist_20k.parquet", {}, lambda x, y: (x / 255, y)),
    "linear-news20": Case("news20.libsvm.gz", {}, lambda x, y: (TfidfTransformer().fit_transform(x), y)),
}


def timed(work):
    began = time.perf_counter()
    result = work()
    return time.perf_counter() - began, result


def estimator_fit(estimator, x, y):
    """The seconds, and w with the intercept as its last column."""
    seconds, _ = timed(lambda: estimator.fit(x, y))
    return seconds, np.c_[np.atleast_2d(estimator.coef_), np.ravel(estimator.intercept_)]


def ours(x, y, loss):
    estimator = fastsvm.LinearSVC(loss=loss)
    fit = estimator_fit(estimator, x, y)
    assert estimator.report_.status == "converged"
    return fit


def scikit_learn(x, y, loss):
    return estimator_fit(svm.LinearSVC(loss=loss, random_state=0), x, y)


def liblinear(x, y, loss):
    """Two classes. The conversion of the data is not timed. Its primal solver is the faster for the squared hinge."""
    from liblinear import liblinearutil

    problem = liblinearutil.problem(y.astype(float), sparse.csr_matrix(x))
    options = liblinearutil.parameter(f"-s {3 if loss == 'hinge' else 2} -B 1 -m {usable_cores()} -q")
    problem.set_bias(1)
    seconds, model = timed(lambda: liblinearutil.train(problem, options))
    w, b = model.get_decfun(model.get_labels().index(y.max()))
    return seconds, np.array([[*w, b]])


def snapml(x, y, loss):
    """Two classes."""
    from snapml import SupportVectorMachine

    return estimator_fit(SupportVectorMachine(fit_intercept=True, n_jobs=usable_cores(), loss=loss), x, y)


CONTENDERS = {"fastsvm": ours, "LinearSVC": scikit_learn, "liblinear": liblinear, "snapml": snapml}


def objective(w, x, y, loss):
    """The primal objective at C = 1 with a penalised intercept, summed over the machines."""
    signs = np.where(y[:, None] == np.unique(y)[-len(w) :], 1, -1)
    slack = np.maximum(1 - signs * (x @ w[:, :-1].T + w[:, -1]), 0)
    return (w**2).sum() / 2 + (slack if loss == "hinge" else slack**2).sum()


def fits(case, loss, *names):
    x, y = CASES[case].load()
    for name in names or CONTENDERS:
        runs = [CONTENDERS[name](x, y, loss)]
        if runs[0][0] < LONG_RUN:
            runs += [CONTENDERS[name](x, y, loss) for _ in range(2)]
        seconds, w = sorted(runs, key=lambda run: run[0])[len(runs) // 2]
        print(f"{case} {loss} {name}: {seconds:.3f} s, objective {objective(w, x, y, loss):.9g}", flush=True)


def predictions():
    """scikit-learn's time over ours. Each is the best of many, and does not depend on how well its model was fitted."""
    for name, case in CASES.items():
        x, y = case.load()
        x = x if sparse.issparse(x) else np.ascontiguousarray(x)
        estimators = [kind().fit(x[:3000], y[:3000]) for kind in (fastsvm.LinearSVC, svm.LinearSVC)]
        for rows in x[:1], x[:100], x:
            own, peer = (min(timeit.repeat(partial(one.predict, rows), number=1, repeat=20)) for one in estimators)
            print(f"{name}, {rows.shape[0]:,} rows: {own * 1e3:.2f} ms, {peer / own:.1f}x", flush=True)


def write_noisy_rows(path, count):
    """30 Gaussian columns in float32. The best plane misclassifies a fifth of the rows."""
    rng = np.random.default_rng(0)
    columns = rng.standard_normal((30, count), np.float32)
    noise = np.tan(np.pi / 5) * rng.standard_normal(count, np.float32)
    labels = (columns.sum(axis=0) / np.sqrt(30) + noise > 0).astype(np.int8)
    pq.write_table(pa.table({f"x{at}": column for at, column in enumerate(columns)} | {"label": labels}), path)


def process(*arguments):
    """The seconds and peak megabytes of a Python process. A child's peak starts at its parent's, so that is fresh."""
    command = [sys.executable, "-c", PEAK_OF_CHILD, sys.executable, *arguments]
    seconds, kilobytes = timed(lambda: subprocess.check_output(command, stderr=subprocess.DEVNULL))
    return seconds, int(kilobytes) * 1024 / 1e6


def millions():
    """Whole processes, each the second of two runs."""
    with tempfile.TemporaryDirectory() as folder:
        data, model = f"{folder}/rows.parquet", f"{folder}/model.npz"
        for count in 1_000_000, 3_000_000, 10_000_000:
            write_noisy_rows(data, count)
            for _ in range(2):
                reading, _ = process("-c", f"import pyarrow.parquet as pq; pq.read_table({data!r})")
                training, peak = process("-m", "fastsvm", "train", data, "--kernel", "linear", "-o", model)
            sizes = f"peak {peak:.0f} MB, model {os.path.getsize(model) / 1e6:.1f} MB"
            print(f"{count:,} rows: read {reading:.2f} s, train {training:.2f} s, {sizes}", flush=True)


if __name__ == "__main__":
    {"fit": fits, "predict": predictions, "millions": millions}[sys.argv[1]](*sys.argv[2:])
