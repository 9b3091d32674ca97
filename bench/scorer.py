"""One float64 judge for every contender's solution. It shares no code with any solver."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from scipy import sparse
from threadpoolctl import threadpool_limits

from tests import reference

BLOCK = 512


def score(estimator, x, y, rounding=reference.ROUNDING):
    """The KKT violation and the dual objective."""
    x = x.toarray() if sparse.issparse(x) and x.shape[1] < 1000 else x
    x = x.astype(np.float64, copy=False)
    norms = np.asarray(x.multiply(x).sum(axis=1)).ravel() if sparse.issparse(x) else np.square(x).sum(axis=1)

    def sums(rows, support, beta):
        vectors = x[support].T.tocsr() if sparse.issparse(x) else x[support].T

        def part(block):
            values = reference.dense(x[block] @ vectors)
            if estimator.kernel == "poly":
                values = (estimator.gamma * values + estimator.coef0) ** estimator.degree
            elif estimator.kernel == "rbf":
                values -= norms[block, None] / 2
                values -= norms[support] / 2
                np.exp(np.multiply(values, 2 * estimator.gamma, out=values), out=values)
            return values @ beta

        blocks = np.array_split(rows, 1 + rows.size * support.size // BLOCK**2 // 8)
        with threadpool_limits(1), ThreadPoolExecutor(2) as pool:
            return np.concatenate(list(pool.map(part, blocks)))

    return reference.score(estimator, y, sums, rounding=rounding)
