"""Whole commands on CSV files, beside a pandas and scikit-learn script that does the same."""

import os
import shutil
import subprocess
import sys
import tempfile

import numpy as np
import pytest
from sklearn.datasets import dump_svmlight_file

from bench.contenders import median_seconds
from bench.corners import CORNERS
from tests.examples import DATA, blobs, write_csv

OURS = sys.executable, "-m", "fastsvm"
TRAIN = """
import pickle, sys, pandas as pd
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
table = pd.read_csv(sys.argv[1])
labels = table.pop("label")
pickle.dump(make_pipeline(StandardScaler(), SVC()).fit(table, labels), open("m.pickle", "wb"))
"""
PREDICT = """
import pickle, sys, pandas as pd
labels = pickle.load(open("m.pickle", "rb")).predict(pd.read_csv(sys.argv[1]).drop(columns="label"))
pd.DataFrame({"prediction": labels}).to_csv("out.csv", index=False)
"""
LARGER = {name: CORNERS[name].data for name in ("1:100 imbalance", "100 classes, 100 rows each", "2,000 columns")}
LARGER["500,000 easy rows"] = lambda: blobs(500_000, 10, spread=0.3)


@pytest.fixture
def run(tmp_path):
    def run(*command, **variables):
        subprocess.run(command, cwd=tmp_path, env=os.environ | variables, check=True, capture_output=True)

    return run


def both_sides(path):
    return {
        "train": (*OURS, "train", path, "--task", "classify", "-o", "m.npz"),
        "predict": (*OURS, "predict", "m.npz", path, "-o", "out.csv"),
        "script train": (sys.executable, "-c", TRAIN, path),
        "script predict": (sys.executable, "-c", PREDICT, path),
    }


def test_small_file(benchmark, run, tmp_path):
    def cold():
        with tempfile.TemporaryDirectory() as empty:
            run(*commands["train"], NUMBA_CACHE_DIR=empty)

    commands = both_sides(DATA / "moons.csv") | {"help": (*OURS, "--help")}
    if shutil.which("svm-train"):
        table = np.loadtxt(DATA / "moons.csv", str, delimiter=",", skiprows=1)
        x, y = table[:, :2].astype(float), table[:, 2] == "upper"
        dump_svmlight_file(x, y, str(tmp_path / "m.txt"), zero_based=False)
        commands["svm-train"] = "svm-train", "m.txt"
    benchmark.pedantic(cold, rounds=3)
    benchmark.extra_info.update({name: median_seconds(lambda c=c: run(*c), 7) for name, c in commands.items()})


@pytest.mark.parametrize("name", LARGER)
def test_larger_file(benchmark, run, tmp_path, name):
    x, y = LARGER[name]()
    path = write_csv(tmp_path / "data.csv", x.round(5), y)
    commands = both_sides(path) | {
        "explain": (*OURS, "explain", "m.npz", path),
        "tune": (
            *OURS,
            "tune",
            path,
            "--task",
            "classify",
            "-C",
            "1,10",
            "--gamma",
            str(1 / x.shape[1]),
            "-o",
            "t.npz",
        ),
    }
    benchmark.pedantic(run, commands["train"])  # compiles what is missing
    benchmark.extra_info.update({name: median_seconds(lambda c=c: run(*c)) for name, c in commands.items()})
    benchmark.extra_info["megabytes"] = path.stat().st_size / 1e6
