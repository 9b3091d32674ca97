"""Reasons beside shap, and importance beside scikit-learn: python -m bench.explaining reasons|importance [CASE...]

Reasons need `pip install shap`. Each side gets the same z-scores, C and gamma, and fitting is not timed.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import svm
from sklearn.inspection import permutation_importance
from sklearn.preprocessing import StandardScaler

import fastsvm
from bench.cases import DATA
from fastsvm.explain.importance import importance
from fastsvm.explain.reasons import contributions
from fastsvm.tables.options import ReadOptions

CASES = ("cod-rna", "magic04", "ijcnn1")
TRAINING_ROWS = 5000
HELD_OUT = 1000
SHAP_ROWS = 10  # it is slow, and its time is the same for each row


def fitted(case):
    """Our model, scikit-learn's, and the held-out rows with their labels."""
    table = pd.read_parquet(f"{DATA}/{case}.parquet").sample(TRAINING_ROWS + HELD_OUT, random_state=0)
    y = np.unique(table.pop("label"), return_inverse=True)[1]
    x = StandardScaler().fit_transform(table.to_numpy(float))
    training = x[:TRAINING_ROWS], y[:TRAINING_ROWS]
    with tempfile.TemporaryDirectory() as folder:
        fastsvm.SVC(gamma="auto").fit(*training).save(Path(folder, "model.npz"))
        model = fastsvm.load(Path(folder, "model.npz"))
    return model, svm.SVC(gamma="auto").fit(*training), x[TRAINING_ROWS:], y[TRAINING_ROWS:]


def timed(work, runs):
    """The best time, and the result."""
    seconds = []
    for _ in range(runs):
        start = time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - start)
    return min(seconds), result


def compare_reasons(model, peer, x, _):
    import shap

    def kernel_explainer(score):
        explainer = shap.KernelExplainer(score, model.typical_row[None])
        seconds, values = timed(lambda: explainer.shap_values(x[:SHAP_ROWS], silent=True), 2)
        return seconds / SHAP_ROWS, values

    seconds, found = timed(lambda: contributions(model, x), 3)
    ours = seconds / len(x)
    over_peer, _ = kernel_explainer(peer.decision_function)
    over_ours, values = kernel_explainer(model.decision_function)
    times = [f"{1e3 * theirs:.1f} ms ({theirs / ours:,.0f}x)" for theirs in (over_peer, over_ours)]
    return [f"{1e3 * ours:.3f} ms", *times, f"{np.abs(values - found.effects[:SHAP_ROWS]).max():.1g}"]


def compare_importance(model, peer, x, y):
    table = pd.DataFrame(x).rename(columns=str).assign(label=y)
    cells = []
    for metric, scoring in (("accuracy", "accuracy"), ("auc", "roc_auc")):
        ours, _ = timed(lambda metric=metric: importance(model, table, ReadOptions(), metric), 3)
        theirs, _ = timed(lambda name=scoring: permutation_importance(peer, x, y, scoring=name, n_jobs=-1), 2)
        cells += [f"{ours:.3f} s", f"{theirs:.2f} s ({theirs / ours:.0f}x)"]
    return cells


COMPARISONS = {
    "reasons": (compare_reasons, ["fastsvm", "shap over scikit-learn's SVC", "shap over fastsvm", "shap is off by"]),
    "importance": (compare_importance, ["Accuracy: fastsvm", "scikit-learn", "AUC: fastsvm", "scikit-learn"]),
}


def main(what, *cases):
    compare, titles = COMPARISONS[what]
    print("|", " | ".join(["Data", "Columns", "Vectors", *titles]), "|")
    for case in cases or CASES:
        model, peer, x, y = fitted(case)
        cells = [case, str(x.shape[1]), f"{model.report.n_support:,}", *compare(model, peer, x, y)]
        print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
