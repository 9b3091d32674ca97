"""Linear SVMs against their peers: python -m bench.linear CASE LOSS [CONTENDER ...]. See docs/linear.md."""

import sys
import time

import numpy as np
from scipy import sparse
from sklearn import svm
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.preprocessing import minmax_scale

import fastsvm
from bench.cases import Case, z_scores
from fastsvm.runtime.resources import usable_cores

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
    """The first fit loads the compiled code."""
    estimator = fastsvm.LinearSVC(loss=loss)
    fits = [estimator_fit(estimator, x, y) for _ in range(2)]
    assert estimator.report_.status == "converged"
    return fits[-1]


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


def main(case, loss, *names):
    x, y = CASES[case].load()
    for name in names or CONTENDERS:
        seconds, w = CONTENDERS[name](x, y, loss)
        print(f"{case} {loss} {name}: {seconds:.3f} s, objective {objective(w, x, y, loss):.9g}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
