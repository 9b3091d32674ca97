"""Synthetic settings far from the suite's, each with what is extreme about it. They need no data folder."""

from dataclasses import dataclass, field

import numpy as np
from scipy import sparse
from sklearn.datasets import load_iris

from bench.cases import synthetic
from tests.examples import blobs, wave


@dataclass(frozen=True)
class Corner:
    data: object  # a function that gives features and target
    parameters: dict = field(default_factory=dict)
    estimator: str = "SVC"


def curved(rows, columns=10):
    return lambda: synthetic(rows, columns, seed=1)


def rare_class():
    x, _ = synthetic(20_000, seed=1)
    score = x[:, 0] + 0.3 * x[:, 5] ** 2
    return x, (score > np.quantile(score, 0.99)).astype(int)


def copies():
    x, y = synthetic(500, 10, seed=1)
    return np.tile(x, (40, 1)), np.tile(y, 40)


def words(rows, classes):
    def make():
        rng, shares = np.random.default_rng(1), 1 / np.arange(1, 20_001)
        y, columns = np.arange(rows) % classes, rng.choice(20_000, (rows, 50), p=shares / shares.sum())
        columns[:, :2] = 200 * y[:, None] + rng.integers(200, size=(rows, 2))
        starts = np.arange(0, columns.size + 1, 50, dtype=np.int32)
        x = sparse.csr_matrix((np.full(columns.size, 0.1), columns.ravel().astype(np.int32), starts))
        x.sum_duplicates()
        return x, y

    return make


def gram(rows, spread):
    def make():
        x, y = blobs(rows, 20, spread=spread)
        return x @ x.T, y

    return make


def iris():
    return load_iris(return_X_y=True)


CORNERS = {
    "iris": Corner(iris),
    "iris, linear": Corner(iris, {"kernel": "linear"}),
    "iris, probabilities": Corner(iris, {"probability": True}),
    "100 rows": Corner(curved(100)),
    "150 rows, nu-SVC": Corner(curved(150), estimator="NuSVC"),
    "150 rows, SVR": Corner(lambda: wave(150), estimator="SVR"),
    "150 rows, one-class": Corner(curved(150), estimator="OneClassSVM"),
    "far-apart classes": Corner(lambda: blobs(5000, 10, spread=0.2)),
    "far-apart classes, linear": Corner(lambda: blobs(20_000, 10, spread=0.2), {"kernel": "linear"}),
    "far-apart classes, poly": Corner(lambda: blobs(100_000, 10, spread=0.2), {"kernel": "poly"}),
    "far-apart classes, precomputed": Corner(gram(3000, 0.2), {"kernel": "precomputed"}),
    "C = 1e-4": Corner(curved(5000), {"C": 1e-4}),
    "C = 1e5": Corner(curved(3000, 5), {"C": 1e5}),
    "gamma = 1e-6": Corner(curved(5000), {"gamma": 1e-6}),
    "gamma = 1e3": Corner(curved(5000), {"gamma": 1e3}),
    "1:100 imbalance": Corner(rare_class),
    "1:100, balanced weights": Corner(rare_class, {"class_weight": "balanced"}),
    "100 classes, 20 rows each": Corner(lambda: blobs(2000, 20, 100)),
    "100 classes, 100 rows each": Corner(lambda: blobs(10_000, 20, 100)),
    "100 classes, linear": Corner(lambda: blobs(2000, 20, 100), {"kernel": "linear"}),
    "100 classes, probabilities": Corner(lambda: blobs(2000, 20, 100), {"probability": True}),
    "2,000 columns": Corner(lambda: blobs(3000, 2000, spread=15)),
    "20,000 columns": Corner(lambda: blobs(200, 20_000, spread=30)),
    "40 copies of each row": Corner(copies),
    "sparse words": Corner(words(5000, 2), {"gamma": 1.0}),
    "sparse words, 50 classes, linear": Corner(words(2500, 50), {"kernel": "linear"}),
    "probabilities": Corner(curved(5000), {"probability": True}),
    "linear, C = 100": Corner(curved(3000), {"kernel": "linear", "C": 100}),
    "poly, degree 5": Corner(curved(5000), {"kernel": "poly", "degree": 5, "coef0": 1}),
    "sigmoid": Corner(curved(5000), {"kernel": "sigmoid"}),
    "precomputed": Corner(gram(3000, 4), {"kernel": "precomputed", "C": 0.01}),
    "callable": Corner(curved(3000), {"kernel": lambda a, b: (a @ b.T / 10 + 1) ** 2}),
    "nu-SVR": Corner(lambda: wave(5000), estimator="NuSVR"),
    "one-class, nu = 0.01": Corner(curved(20_000), {"nu": 0.01}, "OneClassSVM"),
    "nu-SVC, thin margin": Corner(curved(4000, 5), {"nu": 0.1}, "NuSVC"),
}
