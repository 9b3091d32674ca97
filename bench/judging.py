"""Whether thresholds, intervals and hold-outs keep their promises on public data: python -m bench.judging"""

import warnings

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split

import fastsvm
from bench.cases import DATA

SPLITS = 10


def recalls():
    adult = pd.read_csv(f"{DATA}/raw/adult.data", header=None, skipinitialspace=True, na_values="?").add_prefix("c")
    common = adult[adult["c14"] == "<=50K"]
    rows = pd.concat([common, adult.drop(common.index).sample(len(common) // 24, random_state=0)])
    for seed in range(SPLITS):
        training, held_out = train_test_split(rows, test_size=0.5, stratify=rows["c14"], random_state=seed)
        yield fastsvm.train(training, target="c14", threshold="recall=0.8", seed=seed).evaluate(held_out)["recall"][1]


def coverages():
    rows = pd.read_csv(f"{DATA}/raw/housing.csv")
    for seed in range(SPLITS):
        training, held_out = train_test_split(rows, test_size=0.5, random_state=seed)
        model = fastsvm.train(training, target="median_house_value", task="regress", intervals=True, seed=seed)
        yield model.evaluate(held_out)["coverage"]


def on_noise():
    for seed in range(100):
        rows = pd.DataFrame(np.random.default_rng(seed).normal(size=(40, 5))).add_prefix("x")
        results = fastsvm.tune(rows.assign(label=np.arange(40) % 2), holdout=0.25, seed=seed, threads=1).results
        yield results["holdout"]["accuracy"], results["cv_score"]


def spread(values):
    values = np.fromiter(values, float)
    return f"{values.mean():.3f} over {values.size} splits, from {values.min():.3f} to {values.max():.3f}"


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    print(f"| UCI's adult, cut to 4% positives | `--threshold recall=0.8` | {spread(recalls())} |", flush=True)
    print(f"| California housing | 90% intervals | {spread(coverages())} |", flush=True)
    held_out, searched = np.mean(list(on_noise()), axis=0)
    scores = f"{held_out:.3f} over 100 seeds, where the search's own score is {searched:.3f}"
    print(f"| 40 rows of noise, a quarter held out | `tune --holdout`, which should give 0.5 | {scores} |")
