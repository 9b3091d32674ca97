"""Whole commands on a small file, from a warm and a cold compile cache, beside a script that does the same."""

import os
import shutil
import subprocess
import sys
import tempfile

import numpy as np
from sklearn.datasets import dump_svmlight_file

from bench.contenders import median_seconds
from tests.examples import DATA

MOONS = str(DATA / "moons.csv")
TRAIN = f"""
import pickle, pandas as pd
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
table = pd.read_csv({MOONS!r})
pickle.dump(make_pipeline(StandardScaler(), SVC()).fit(table[["x1", "x2"]], table["label"]), open("m.pickle", "wb"))
"""
PREDICT = f"""
import pickle, pandas as pd
labels = pickle.load(open("m.pickle", "rb")).predict(pd.read_csv({MOONS!r})[["x1", "x2"]])
pd.DataFrame({{"prediction": labels}}).to_csv("out.csv", index=False)
"""


def test_small_file(benchmark, tmp_path):
    def run(*command, **variables):
        subprocess.run(command, cwd=tmp_path, env=os.environ | variables, check=True, capture_output=True)

    def cold():
        with tempfile.TemporaryDirectory() as empty:
            run(*commands["train"], NUMBA_CACHE_DIR=empty)

    ours = sys.executable, "-m", "fastsvm"
    commands = {
        "train": (*ours, "train", MOONS, "-o", "m.npz"),
        "predict": (*ours, "predict", "m.npz", MOONS, "-o", "out.csv"),
        "help": (*ours, "--help"),
        "script train": (sys.executable, "-c", TRAIN),
        "script predict": (sys.executable, "-c", PREDICT),
    }
    if shutil.which("svm-train"):
        table = np.loadtxt(MOONS, str, delimiter=",", skiprows=1)
        dump_svmlight_file(
            table[:, :2].astype(float), table[:, 2] == "upper", str(tmp_path / "m.txt"), zero_based=False
        )
        commands["svm-train"] = "svm-train", "m.txt"
    benchmark.pedantic(cold, rounds=3)
    benchmark.extra_info.update({name: median_seconds(lambda c=c: run(*c), 7) for name, c in commands.items()})
