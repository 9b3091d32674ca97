"""The benchmark cases. The real ones need FASTSVM_BENCH_DATA, the folder that docs/performance.md describes."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
from sklearn.datasets import load_svmlight_file
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.preprocessing import minmax_scale, normalize, scale

DATA = os.environ.get("FASTSVM_BENCH_DATA")
# Each one's target, and how to read it. A missing feature becomes its column's mean.
CSV_FILES = {
    "raw/winequality-white.csv": ("quality", {"sep": ";"}),
    "raw/housing.csv": ("median_house_value", {}),
    "raw/water_potability.csv": ("Potability", {}),
    "raw/AirQualityUCI.csv": ("C6H6(GT)", {"sep": ";", "decimal": ",", "na_values": [-200]}),
}


@dataclass(frozen=True)
class Case:
    file: str
    parameters: dict
    prepare: Callable = lambda x, y: (x, y)
    estimator: str = "SVC"
    rows: int | None = None  # a random sample of this many

    def load(self):
        """Features and target, shuffled."""
        x, y = self.prepare(*read(self.file))
        order = np.random.default_rng(0).permutation(len(y))[: self.rows]
        return x[order], y[order]


def read(name):
    path = Path(DATA) / name
    if name.endswith(".parquet"):
        table = pq.read_table(path)
        x = np.column_stack([column.to_numpy() for column in table.drop(["label"]).columns])
        y = table["label"].to_numpy()
        return x.astype(np.float64), y.astype(str) if y.dtype == object else y
    if name in CSV_FILES:
        target, options = CSV_FILES[name]
        table = pd.read_csv(path, **options).select_dtypes("number").dropna(subset=target).dropna(axis=1, how="all")
        table = table.fillna(table.mean())
        return table.drop(columns=target).to_numpy(np.float64), table[target].to_numpy()
    x, y = load_svmlight_file(path)
    x.indices, x.indptr = x.indices.astype(np.int32), x.indptr.astype(np.int32)  # the peers take no other
    return x, y


def synthetic(rows, columns=20, seed=0):
    """Two classes split by a curved surface, with noise near it."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, columns))
    return x, (x[:, 0] * x[:, 1] + np.sin(2 * x[:, 2]) + x[:, 3] + 0.3 * rng.normal(size=rows) > 0).astype(int)


def z_scores(x, y):
    return scale(x), y


def unit_range(x, y):
    return minmax_scale(x), y


def garments(x, y):
    return x / 255, np.isin(y, [0, 2, 4]).astype(int)


def embeddings(x, y, rows=50_000):
    """Noisy draws from the garments, through one random layer of a network, as float32 rows of length 1."""
    x, y = garments(x, y)
    rng = np.random.default_rng(0)
    drawn = rng.integers(len(y), size=rows)
    noisy = x[drawn] + rng.normal(scale=0.25, size=(rows, x.shape[1]))
    noisy -= noisy.mean(axis=0)
    layer = np.maximum(noisy @ rng.normal(size=(x.shape[1], 768)), 0)
    return normalize(layer).astype(np.float32), y[drawn]


def tf_idf(x, y):
    return TfidfTransformer().fit_transform(x), (y > 10).astype(int)


def dense_z_scores(x, y):
    return scale(x.toarray()), y


def alphabet_halves(x, y):
    return scale(x), np.isin(y, np.unique(y)[:13]).astype(int)


def good_wine(x, y):
    return scale(x), (y > 5).astype(int)


def both_z_scores(x, y):
    return scale(x), scale(y.astype(np.float64))


DENSE = {
    "magic04": Case("magic04.parquet", {"C": 10, "gamma": 0.1}, z_scores),
    "magic04-large-C": Case("magic04.parquet", {"C": 1000, "gamma": 0.1}, z_scores),
    "ijcnn1": Case("ijcnn1.parquet", {"C": 32, "gamma": 2}),
    "cod-rna": Case("cod-rna.parquet", {"C": 8, "gamma": 0.125}),
    "skin_nonskin": Case("skin_nonskin.parquet", {"C": 1, "gamma": 1 / 3}, z_scores),
    "covtype-100k": Case("covtype_binary_100k.parquet", {"C": 10, "gamma": 8}, unit_range),
    "fashion": Case("fashion_mnist_20k.parquet", {"C": 10, "gamma": 0.01}, garments),
    "letter": Case("letter.parquet", {"C": 10, "gamma": 0.2}, z_scores),
}
SPARSE = {
    "a9a": Case("a9a.libsvm.gz", {"C": 1, "gamma": 8 / 123}),
    "a9a-large-C": Case("a9a.libsvm.gz", {"C": 100, "gamma": 0.5}),
    "w8a": Case("w8a.libsvm.gz", {"C": 64, "gamma": 1 / 128}),
    "news20": Case("news20.libsvm.gz", {"C": 10, "gamma": 1}, tf_idf),
}
SUITE = {
    **DENSE,
    **SPARSE,
    "a9a-linear": Case("a9a.libsvm.gz", {"C": 1, "kernel": "linear"}),
    "embeddings": Case("fashion_mnist_20k.parquet", {"C": 10, "gamma": 1.5}, embeddings),
    "california-SVR": Case("california_housing.parquet", {"C": 10, "gamma": 0.5}, both_z_scores, "SVR"),
}
FAMILY = {
    "magic04-NuSVC": Case("magic04.parquet", {"nu": 0.35, "gamma": 0.1}, z_scores, "NuSVC"),
    "california-NuSVR": Case("california_housing.parquet", {"C": 10, "gamma": 0.5}, both_z_scores, "NuSVR"),
    "cod-rna-one-class": Case("cod-rna.parquet", {"nu": 0.1, "gamma": 0.125}, estimator="OneClassSVM"),
    "fashion-10-classes": Case("fashion_mnist_20k.parquet", {"C": 10, "gamma": 0.01}, lambda x, y: (x / 255, y)),
    "magic04-poly": Case("magic04.parquet", {"C": 1, "gamma": 0.1, "kernel": "poly", "coef0": 1}, z_scores),
}
# Each gamma from here on is about the default, "scale". These six may be used for tuning.
MID_SIZED_TUNED = {
    "svmguide1": Case("svmguide1.libsvm.gz", {"C": 2, "gamma": 1 / 4}, dense_z_scores),
    "water": Case("raw/water_potability.csv", {"C": 1, "gamma": 1 / 9}, z_scores),
    "wine-SVR": Case("raw/winequality-white.csv", {"C": 1, "gamma": 1 / 11}, both_z_scores, "SVR"),
    "letter-halves": Case("letter.parquet", {"C": 10, "gamma": 1 / 16}, alphabet_halves, rows=7000),
    "air-quality-SVR": Case("raw/AirQualityUCI.csv", {"C": 10, "gamma": 1 / 12, "epsilon": 0.01}, both_z_scores, "SVR"),
    "covtype-7-classes": Case("covtype.parquet", {"C": 10, "gamma": 0.25}, unit_range, rows=10_000),
}
# No constant was tuned on these. Keep it so.
MID_SIZED = {
    "adult": Case("a9a.test.libsvm.gz", {"C": 4, "gamma": 1 / 12}, rows=5000),
    "housing-SVR": Case("raw/housing.csv", {"C": 1, "gamma": 1 / 8}, both_z_scores, "SVR", rows=7000),
    "skin": Case("skin_nonskin.parquet", {"C": 10, "gamma": 1 / 3}, z_scores, rows=10_000),
    "letter-26-classes": Case("letter.test.parquet", {"C": 10, "gamma": 1 / 16}, z_scores),
    "good-wine": Case("raw/winequality-white.csv", {"C": 3, "gamma": 1 / 11}, good_wine),
    "ijcnn1-z-scores": Case("ijcnn1.parquet", {"C": 10, "gamma": 1 / 22}, z_scores, rows=9000),
}
CASES = {**SUITE, **FAMILY, **MID_SIZED_TUNED, **MID_SIZED}
