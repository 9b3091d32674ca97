"""A 5 x 5 grid on 5 folds, refit included: pytest bench/test_tune.py -k "magic04 and not intelex".

Each contender's scores are compared with those of the contenders that ran before it.
"""

import os

import numpy as np
import pytest
from sklearn import svm
from sklearn.model_selection import GridSearchCV, StratifiedKFold

from bench.cases import CASES, DATA
from fastsvm import SVC, SVCCV
from fastsvm.runtime.resources import usable_cores

CS, GAMMAS = [0.5, 2, 8, 32, 128], [1 / 128, 1 / 32, 1 / 8, 1 / 2, 2]
FOLDS = StratifiedKFold(5, shuffle=True, random_state=0)
SCORES = {}  # by case and contender


def grid_search(estimator, Cs, gammas, n_jobs=None):
    return GridSearchCV(estimator, {"C": Cs, "gamma": gammas}, cv=FOLDS, n_jobs=n_jobs)


def intelex(Cs, gammas):
    return grid_search(pytest.importorskip("sklearnex.svm").SVC(cache_size=2000), Cs, gammas)


# Tied votes go to the first class, as they do in the peer. "processes" has one-thread fits side by side.
CONTENDERS = {
    "svccv": lambda Cs, gammas: SVCCV(Cs, gammas, cv=FOLDS, break_ties=False),
    "gridsearch": lambda Cs, gammas: grid_search(SVC(break_ties=False), Cs, gammas),
    "processes": lambda Cs, gammas: grid_search(SVC(break_ties=False), Cs, gammas, usable_cores()),
    "intelex": intelex,
    "sklearn": lambda Cs, gammas: grid_search(svm.SVC(cache_size=2000), Cs, gammas, usable_cores()),
}


@pytest.mark.skipif(not (DATA and os.path.isdir(DATA)), reason="needs FASTSVM_BENCH_DATA")
@pytest.mark.parametrize("contender", CONTENDERS)
@pytest.mark.parametrize("case", ["magic04", "letter"])
def test_grid(benchmark, case, contender):
    x, y = CASES[case].load()
    x, y = x.astype(np.float32 if contender == "intelex" else np.float64), np.unique(y, return_inverse=True)[1]
    CONTENDERS[contender](CS[-2:], GAMMAS[2:3]).fit(x[:2500], y[:2500])  # loads compiled code, starts workers
    search = CONTENDERS[contender](CS, GAMMAS)
    benchmark.group = f"tune {case}"
    benchmark.pedantic(search.fit, (x, y), rounds=1)
    scores, earlier = search.cv_results_["mean_test_score"], SCORES.setdefault(case, {})
    differences = {name: float(np.abs(scores - theirs).max()) for name, theirs in earlier.items()}
    earlier[contender] = scores
    benchmark.extra_info.update(scores=scores.tolist(), best=search.best_params_, differences=differences)
    assert max(differences.values(), default=0) <= 0.001
