"""Random problems for tests/fuzz.py, each drawn around the sizes at which some path through kernels/ takes over."""

import numpy as np
from scipy import sparse
from sklearn.metrics import pairwise_kernels

import fastsvm
from tests import reference


def narrow(rng):
    """So many support vectors that the proof sums by symmetry."""
    return rng.normal(size=(rng.integers(2000, 2700), rng.integers(1, 20)))


def few_rows(rng):
    return rng.normal(size=(rng.integers(1030, 1300), rng.integers(1, 20)))


def deep(rng):
    """Values that are worth caching."""
    return rng.normal(size=(rng.integers(600, 1000), rng.integers(200, 330)))


def one_hot(rng):
    """Dense, but sparse once it is centred."""
    return np.where(rng.random((rng.integers(1001, 2400), rng.integers(20, 90))) < 0.1, 1.0, -0.5)


def words(rng, rows=None):
    """A few frequent columns and many rare ones, at times scattered over millions. Some rows are empty."""
    rows = rows or rng.integers(300, 700)
    shares = 0.5 / np.arange(1, rng.integers(650, 900)) ** 0.6
    values = rng.normal(size=(rows, shares.size)) * (rng.random((rows, shares.size)) < shares)
    values[rng.random(rows) < 0.02] = 0
    x = sparse.csr_array(values)
    width = rng.choice([shares.size, 3_000_000])
    columns = np.sort(rng.choice(width, shares.size, replace=False))
    return sparse.csr_array((x.data, columns[x.indices], x.indptr), shape=(rows, width))


def many_words(rng):
    """Too many rows for one block, so that a round's few sources are swept past packed targets."""
    return words(rng, rng.integers(2600, 3200))


def far_apart(x):
    """Every other row is moved so far away that distances must come from differences."""
    offsets = 1e7 * (np.arange(x.shape[0]) % 2)[:, None]
    if sparse.issparse(x):
        return sparse.hstack([x, sparse.csr_array(offsets), sparse.csr_array((x.shape[0], 100_000))], format="csr")
    return np.hstack([x, offsets])


# The features, the kernel, and what is done to them. Seeds take these in turn, so that a short run has them all.
KINDS = [
    (narrow, "rbf", None),
    (deep, "rbf", "small cache"),
    (many_words, "rbf", None),
    (many_words, "laplacian", None),
    (one_hot, "rbf", None),
    (one_hot, "laplacian", None),
    (deep, "laplacian", None),
    (narrow, "poly", None),
    (words, "sigmoid", None),
    (few_rows, "linear", None),
    (many_words, "linear", None),
    (few_rows, "rbf", "far apart"),
    (words, "rbf", "far apart"),
    (words, "laplacian", "far apart"),
    (few_rows, "rbf", "precomputed"),
    (few_rows, "rbf", "precomputed, asymmetric"),
    (few_rows, "rbf", "callable"),
    (few_rows, "rbf", "callable, asymmetric"),
]


def large_problem(seed):
    """An estimator, what to fit it on, and the Gram matrix that its result must be optimal for."""
    rng = np.random.default_rng(seed)
    features, kernel, twist = KINDS[seed % len(KINDS)]
    x = features(rng)
    values = reference.dense(_used_columns(x))
    spread = np.abs(values - values.mean(axis=0)).mean(axis=0) if kernel == "laplacian" else values.var(axis=0)
    gamma = rng.uniform(0.3, 1.5) / spread.sum()
    name, parameters, y = _task(values, rng, is_first_turn=seed < len(KINDS))
    parameters |= {"kernel": kernel, "gamma": gamma, "degree": 2, "coef0": 0.5, "n_jobs": int(rng.integers(1, 4))}
    parameters["cache_size"] = 0.5 if twist == "small cache" else float(rng.choice([0.001, 0.3, 1024, 1024]))
    if twist == "far apart":
        x = far_apart(x)
        gram = reference.kernel_matrix(_used_columns(x), _used_columns(x), kernel, gamma)
    else:  # quicker than the reference's differences, and as good on these rows
        gram = pairwise_kernels(_used_columns(x), metric=kernel, filter_params=True, gamma=gamma, degree=2, coef0=0.5)

    if twist and twist.endswith("asymmetric"):
        gram = (gram + rng.uniform(-1e-4, 1e-4, gram.shape)).astype(np.float32)
    if twist and twist.startswith("precomputed"):
        parameters["kernel"] = "precomputed"
        x = gram
    if twist and twist.startswith("callable"):
        parameters["kernel"] = lambda a, b: gram[np.ix_(a[:, 0].astype(int), b[:, 0].astype(int))]
        parameters["cache_size"] = 0.3  # so that sums call the function too
        x = np.arange(len(gram), dtype=float)[:, None]
    return getattr(fastsvm, name)(**parameters), x, y, (gram.astype(float) + gram.T) / 2


def _used_columns(x):
    if not sparse.issparse(x):
        return x
    used, columns = np.unique(x.indices, return_inverse=True)
    return sparse.csr_array(
        (x.data, columns.astype(np.int32), x.indptr.astype(np.int32)), shape=(x.shape[0], used.size)
    )


def _task(values, rng, is_first_turn):
    """A noisy target, so that most rows are support vectors. The first turn of seeds is always a plain SVC."""
    signal = np.tanh(values[:, 0] - values[:, 0].mean()) + 2 * rng.normal(size=len(values))
    if is_first_turn:
        return "SVC", {}, signal > 0
    name = rng.choice(["SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM"])
    parameters = {"shrinking": rng.random() < 0.8}
    if name in ("SVC", "SVR", "NuSVR"):
        parameters["C"] = 10 ** rng.uniform(-2, 1.5)
    if name in ("NuSVC", "NuSVR", "OneClassSVM"):
        parameters["nu"] = rng.uniform(0.3, 0.8)
    if name == "SVC":
        parameters["probability"] = rng.random() < 0.3
    if name.endswith("SVR"):
        return name, parameters, signal
    edges = np.quantile(signal, [0.5] if rng.random() < 0.7 else [0.33, 0.67])
    return name, parameters, np.digitize(signal, edges)
