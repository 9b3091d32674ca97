"""Held-out log loss beside scikit-learn's: python -m bench.probabilities [SPLITS]"""

import sys
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn import datasets, svm
from sklearn.metrics import log_loss
from sklearn.preprocessing import StandardScaler

import fastsvm
from bench.cases import DATA

HELD_OUT = 2000  # the most rows that are scored


class Case(NamedTuple):
    load: Callable[[], tuple[Any, Any]]
    sizes: int | list[int]  # training rows in all, or of each class
    parameters: dict[str, Any]
    tests_alike: bool = True  # whether the held-out rows have the training rows' class frequencies


def parquet(name):
    def load():
        table = pd.read_parquet(f"{DATA}/{name}.parquet")
        return table.drop(columns="label").to_numpy(float), table["label"].to_numpy()

    return load


def bundled(name):
    return lambda: getattr(datasets, f"load_{name}")(return_X_y=True)


def wine_quality():
    table = pd.read_csv(f"{DATA}/raw/winequality-white.csv", sep=";")
    return table.drop(columns="quality").to_numpy(), table["quality"].to_numpy()


BALANCED = {"class_weight": "balanced"}
CASES = {
    "magic04, 4% positives, balanced weights": Case(parquet("magic04"), [1920, 80], BALANCED),
    "ijcnn1, 1% positives, C = 10": Case(parquet("ijcnn1"), [1980, 20], {"C": 10}),
    "cod-rna, one class weighted 20 times": Case(parquet("cod-rna"), 1500, {"class_weight": {1: 20}}),
    "magic04, 5 positives in 300": Case(parquet("magic04"), [295, 5], {}),
    "covtype, 7 classes, balanced weights": Case(parquet("covtype"), 1500, BALANCED | {"C": 10}),
    "white wine quality, 7 classes": Case(wine_quality, 1500, {}),
    "digits, five classes of 3 rows": Case(bundled("digits"), [3] * 5 + [100] * 5, {}),
    "the same, tested on all classes alike": Case(bundled("digits"), [3] * 5 + [100] * 5, {}, tests_alike=False),
    "letter, 4 rows a class": Case(parquet("letter"), [4] * 26, {"C": 10}),
    "letter, 2 rows a class": Case(parquet("letter"), [2] * 26, {"C": 10}),
    "breast cancer, 40 rows": Case(bundled("breast_cancer"), 40, {}),
    "iris, linear, 10 rows a class": Case(bundled("iris"), [10] * 3, {"kernel": "linear"}),
    "fashion, 600 rows": Case(parquet("fashion_mnist_20k.test"), 600, {"C": 10}),
    "magic04, C = 1000": Case(parquet("magic04"), 1000, {"C": 1000}),
}


def split(y, case, rng):
    """The training rows, the held-out rows, and the weights of those in the loss."""
    order = rng.permutation(len(y))[:60_000]
    classes = np.unique(y)
    members = [order[y[order] == label] for label in classes]
    sizes = case.sizes
    if isinstance(sizes, int):
        sizes = [max(2, round(sizes * len(rows) / len(order))) for rows in members]
    training = np.concatenate([rows[:size] for rows, size in zip(members, sizes, strict=True)])
    rests = [rows[size:][: HELD_OUT // len(classes)] for rows, size in zip(members, sizes, strict=True)]
    shares = sizes if case.tests_alike else [1] * len(sizes)
    weights = np.concatenate([np.full(len(rest), share / len(rest)) for rest, share in zip(rests, shares, strict=True)])
    return rng.permutation(training), np.concatenate(rests), weights


def losses(x, y, case, seed):
    """Ours and scikit-learn's."""
    training, held_out, weights = split(y, case, np.random.default_rng(seed))
    scaler = StandardScaler().fit(x[training])
    rows, new_rows = scaler.transform(x[training]), scaler.transform(x[held_out])
    models = [
        kind(probability=True, random_state=seed, **case.parameters).fit(rows, y[training])
        for kind in (fastsvm.SVC, svm.SVC)
    ]
    plain = fastsvm.SVC(**case.parameters).fit(rows, y[training])
    assert (models[0].predict(new_rows) == plain.predict(new_rows)).all()
    return [log_loss(y[held_out], model.predict_proba(new_rows), sample_weight=weights) for model in models]


def main(splits="5"):
    warnings.simplefilter("ignore", FutureWarning)
    print("| Data | fastsvm | scikit-learn | Ratio | Worst split |\n|---|---:|---:|---:|---:|")
    for name, case in CASES.items():
        x, y = case.load()
        ours, theirs = np.transpose([losses(x, y, case, seed) for seed in range(int(splits))])
        ratios = f"{ours.mean() / theirs.mean():.3f} | {(ours / theirs).max():.3f}"
        print(f"| {name} | {ours.mean():.4f} | {theirs.mean():.4f} | {ratios} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
