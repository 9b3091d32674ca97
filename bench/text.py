"""Text beside scikit-learn's tf-idf with LinearSVC: python -m bench.text accuracy|speed [DOCUMENTS] [CLASSES]"""

import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import dump_svmlight_file, load_svmlight_file
from sklearn.feature_extraction.text import TfidfTransformer, TfidfVectorizer
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

import fastsvm
from bench.cases import DATA

SEEDS = range(5)
VOCABULARY = 50_000
SCRIPT = """
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

table = pd.read_csv("train.csv")
model = make_pipeline(TfidfVectorizer(), LinearSVC()).fit(table.text, table.label)
pd.DataFrame({"prediction": model.predict(pd.read_csv("new.csv").text)}).to_csv("scikit-learn.csv", index=False)
"""


def documents(count, classes):
    """Made up: 5 to 30 words by Zipf's law, with capitals and punctuation. The class is a noisy sum over the words."""
    rng = np.random.default_rng(0)
    letters = np.array(list("abcdefghijklmnopqrstuvwxyz"))
    words = np.array(["".join(rng.choice(letters, size)) for size in np.sort(rng.integers(3, 10, VOCABULARY))], object)
    commonness = 1 / np.arange(3, VOCABULARY + 3)
    lengths = rng.integers(5, 31, count)
    starts = lengths.cumsum() - lengths
    used = rng.choice(VOCABULARY, lengths.sum(), p=commonness / commonness.sum())
    leanings = rng.normal(size=(VOCABULARY, classes)) * (rng.random((VOCABULARY, 1)) < 0.3)
    labels = (np.add.reduceat(leanings[used], starts) + rng.normal(size=(count, classes))).argmax(axis=1)
    written = words[used] + rng.choice(np.array(["", ",", "!"], object), used.size, p=[0.9, 0.08, 0.02])
    texts = [" ".join(text).capitalize() + "." for text in np.split(written, starts[1:])]
    return pd.DataFrame({"text": texts, "label": labels})


def seconds(folder, *commands):
    """The best of three runs."""
    times = []
    for _ in range(3):
        start = time.perf_counter()
        for command in commands:
            subprocess.run([sys.executable, *command], cwd=folder, check=True, capture_output=True)
        times.append(time.perf_counter() - start)
    return min(times)


def speed(folder, count=200_000, classes=2):
    table = documents(2 * count, classes)
    table[:count].to_csv(folder / "train.csv", index=False)
    table[count:][["text"]].to_csv(folder / "new.csv", index=False)
    train = ["-m", "fastsvm", "train", "train.csv", "-o", "model.npz"]
    predict = ["-m", "fastsvm", "predict", "model.npz", "new.csv", "-o", "fastsvm.csv"]
    for name, commands in {"fastsvm": [train, predict], "scikit-learn": [["-c", SCRIPT]]}.items():
        taken = seconds(folder, *commands)
        right = pd.read_csv(folder / f"{name}.csv").prediction == table.label[count:].to_numpy()
        print(f"{name}: {taken:.2f} s, accuracy {right.mean():.4f}")


def compare(name, path, vectoriser, x, y, **options):
    ours = [fastsvm.train(path, cv=5, seed=seed, **options).results["cv_score"] for seed in SEEDS]
    folds = [StratifiedKFold(5, shuffle=True, random_state=seed) for seed in SEEDS]
    theirs = [cross_val_score(make_pipeline(vectoriser, LinearSVC()), x, y, cv=cv).mean() for cv in folds]
    print(f"{name}: fastsvm {np.mean(ours):.4f} (seed 0: {ours[0]:.4f}), scikit-learn {np.mean(theirs):.4f}")


def accuracy(folder, count=3000):
    path = f"{DATA}/raw/amazon_cells_labelled.txt"
    table = pd.read_csv(path, sep="\t", header=None)
    compare("amazon", path, TfidfVectorizer(), table[0], table[1])
    x, y = load_svmlight_file(f"{DATA}/news20.libsvm.gz")
    rows = np.random.default_rng(0).permutation(y.size)[:count]
    dump_svmlight_file(x[rows], y[rows], str(folder / "news20"), zero_based=False)
    compare("news20", folder / "news20", TfidfTransformer(), x[rows], y[rows], scale="tfidf")


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    with tempfile.TemporaryDirectory() as folder:
        {"accuracy": accuracy, "speed": speed}[sys.argv[1]](Path(folder), *map(int, sys.argv[2:]))
