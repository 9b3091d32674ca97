"""Tanimoto and chi2 beside scikit-learn on a precomputed matrix: python -m bench.special_kernels [NAME] [ROWS]"""

import resource
import sys
import time

import numpy as np
import pandas as pd
from sklearn import svm
from sklearn.metrics.pairwise import chi2_kernel

import fastsvm
from bench.cases import DATA

BITS = 2048
GAMMA = 2.0


def fingerprints(count):
    """Made up: each row joins four of 2,000 fragments of 14 bits. Some fragments make a row active."""
    rng = np.random.default_rng(0)
    commonness = 1 / np.arange(1, BITS + 1) ** 0.7
    fragments = rng.choice(BITS, (2000, 14), p=commonness / commonness.sum())
    popularity = 1 / np.arange(10, 2010)
    parts = rng.choice(2000, (count, 4), p=popularity / popularity.sum())
    bits = np.zeros((count, BITS), np.float32)
    np.put_along_axis(bits, fragments[parts].reshape(count, -1), 1, axis=1)
    return bits, rng.normal(size=2000)[parts].sum(axis=1) + rng.normal(size=count) > 1


def histograms(count):
    """The grey levels of Fashion-MNIST pictures, as shares, and whether each shows a top or a dress."""
    table = pd.read_parquet(f"{DATA}/fashion_mnist_20k.parquet")[:count]
    pixels = table.drop(columns="label").to_numpy(np.int64)
    counts = np.array([np.bincount(picture, minlength=256) for picture in pixels])
    return counts / pixels.shape[1], table["label"].isin([0, 2, 3, 4, 6]).to_numpy()


def tanimoto_matrix(bits):
    products = bits @ bits.T
    norms = products.diagonal().copy()
    matrix = np.empty(products.shape)
    for row, norm in enumerate(norms):  # by rows, so that no temporary is as large as the matrix
        matrix[row] = products[row] / (norm + norms - products[row])
    return matrix


CASES = {
    "tanimoto": (fingerprints, tanimoto_matrix),
    "chi2": (histograms, lambda x: chi2_kernel(x, gamma=GAMMA)),
}


def compare(name, count):
    load, matrix_of = CASES[name]
    x, y = load(count)
    ours = fastsvm.SVC(kernel=name, gamma=GAMMA)
    ours.fit(x[:3000], y[:3000])  # loads the compiled code
    start = time.perf_counter()
    ours.fit(x, y)
    our_seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"{name}: fastsvm {our_seconds:.2f} s, peak {peak:.0f} MB, {ours.support_.size} vectors", flush=True)

    start = time.perf_counter()
    matrix = matrix_of(x)
    matrix_seconds = time.perf_counter() - start
    theirs = svm.SVC(kernel="precomputed", cache_size=500).fit(matrix, y)
    seconds = time.perf_counter() - start
    gap = np.abs(ours.decision_function(x[:1000]) - theirs.decision_function(matrix[:1000])).max()
    print(f"scikit-learn {seconds:.1f} s, {matrix_seconds:.1f} s of it for the matrix: {seconds / our_seconds:.1f}x")
    print(f"The scores differ by at most {gap:.1g}.")


if __name__ == "__main__":
    for name in sys.argv[1:2] or CASES:
        compare(name, int(sys.argv[2]) if len(sys.argv) > 2 else 20_000)
