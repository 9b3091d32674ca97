"""The search through SVCCV and SVRCV, against independent fits."""

import pickle
from concurrent.futures import Executor, Future, ThreadPoolExecutor

import numpy as np
import pytest
from scipy import sparse
from sklearn import svm
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_val_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from fastsvm import SVC, SVCCV, SVR, SVRCV, DataError, NuSVC, NuSVR, SettingsError
from fastsvm.errors import ClusterError
from fastsvm.fit.job import Job
from fastsvm.fit.preparation import TrainingData, prepare
from fastsvm.preprocess.encoding import Encoding
from fastsvm.search import halving
from fastsvm.search.folds import make_folds, subsample
from fastsvm.search.path import PathTrainer
from fastsvm.search.running import Workers
from fastsvm.settings import Settings
from tests import reference
from tests.examples import blobs, wave

CS, GAMMAS, CV = [10, 0.1, 1, 1000], [0.05, 0.8], KFold(3, shuffle=True, random_state=0)
GRID = {"C": CS, "gamma": GAMMAS}


def scores(search):
    return search.cv_results_["mean_test_score"]


class Wire(Executor):
    """Runs each task at once on a pickled copy of its arguments. The data arrives by its handle."""

    def __init__(self):
        self.shared, self.sizes = [], []

    def share(self, data):
        self.shared.append(pickle.dumps(data))
        return "handle"

    def submit(self, function, handle, *arguments):
        message, future = pickle.dumps((function, handle, arguments)), Future()
        self.sizes.append(len(message))
        function, _, arguments = pickle.loads(message)
        future.set_result(pickle.loads(pickle.dumps(function(pickle.loads(self.shared[0]), *arguments))))
        return future


@pytest.mark.parametrize(
    ("search", "plain", "grid", "data"),
    [
        (SVCCV(CS, GAMMAS, break_ties=False), svm.SVC(), GRID, blobs(150, classes=4)),
        (SVCCV(CS, GAMMAS, scoring="roc_auc"), svm.SVC(), GRID, blobs(150)),
        (SVCCV(CS, ["scale", 1], class_weight={0: 5}), svm.SVC(class_weight={0: 5}), GRID | {"gamma": ["scale", 1]}, 0),
        (SVCCV([1, 0.001], kernel="linear"), svm.SVC(kernel="linear"), {"C": [1, 0.001]}, 0),
        (SVCCV(CS[:3], GAMMAS, kernel="poly", coef0=1), SVC(kernel="poly", coef0=1), GRID | {"C": CS[:3]}, 0),
        (SVCCV(gammas=GAMMAS, nu=0.6), NuSVC(nu=0.6), {"gamma": GAMMAS}, 0),
        (SVRCV(CS, GAMMAS, scoring="neg_mean_absolute_error"), SVR(), GRID, wave()),
        (SVRCV(CS, GAMMAS, nu=0.3), NuSVR(nu=0.3), GRID, wave()),
    ],
)
def test_a_grid_has_the_scores_of_independent_fits(search, plain, grid, data):
    x, y = data or blobs(150, spread=1.5)
    ours = clone(search).set_params(cv=CV, tol=1e-6).fit(x, y)
    theirs = GridSearchCV(plain.set_params(tol=1e-6), grid, cv=CV, scoring=search.scoring).fit(x, y)
    assert np.ptp(scores(theirs)) > 0
    assert ours.cv_results_["params"] == theirs.cv_results_["params"]
    for key in ("mean_test_score", "std_test_score", "split2_test_score"):
        np.testing.assert_allclose(ours.cv_results_[key], theirs.cv_results_[key], atol=1e-4)
    assert (ours.best_params_, ours.best_index_) == (theirs.best_params_, theirs.best_index_)
    assert ours.cv_results_["rank_test_score"][ours.best_index_] == 1
    np.testing.assert_allclose(ours.predict(x), theirs.predict(x), atol=1e-4)


@pytest.mark.parametrize(("classes", "spread"), [(2, 0.15), (2, 1.0), (4, 0.1), (4, 1.0)])
def test_every_fit_on_a_path_is_optimal_and_a_margin_without_errors_ends_it(classes, spread):
    (x, y), Cs = blobs(1600, classes=classes, spread=spread), (0.1, 1, 30, 100)
    data = prepare(TrainingData(x, Encoding.numeric(4), y, np.arange(classes)), Settings(gamma=0.5))
    trainer, gram = PathTrainer(data, Job(1)), reference.kernel_matrix(x, x, gamma=0.5)
    for C in Cs:
        fitted = SVC(C=C, gamma=0.5)
        fitted.model_ = trainer.fit(settings=Settings(C=C, gamma=0.5))
        assert reference.check(fitted, x, y, gram=gram)[0] <= 1e-3
    assert trainer.is_final(100) == (spread < 1)


def test_sparse_precomputed_and_callable_forms_agree():
    x, y = blobs(90, spread=1.5)
    expected = scores(SVCCV(CS, [1.0], tol=1e-6).fit(x, y))
    for search, data in [
        (SVCCV(CS, [1.0]), sparse.csr_matrix(x)),
        (SVCCV(CS, kernel="precomputed"), reference.kernel_matrix(x, x)),
        (SVCCV(CS, kernel=reference.kernel_matrix), x),
    ]:
        np.testing.assert_allclose(scores(search.set_params(tol=1e-6).fit(data, y)), expected)


@pytest.mark.parametrize("scoring", [None, "r2"])
def test_a_weight_repeats_a_row_in_fits_and_scores(rng, scoring):
    (x, y), weights, groups = wave(90), rng.integers(0, 3, 90), np.arange(90) % 3
    search = SVRCV(CS[:3], GAMMAS, cv=GroupKFold(3), scoring=scoring, tol=1e-7)
    weighted = scores(search.fit(x, y, weights, groups))
    x, y, groups = (column.repeat(weights, axis=0) for column in (x, y, groups))
    np.testing.assert_allclose(weighted, scores(search.fit(x, y, groups=groups)), atol=1e-5)


def test_results_ignore_threads_and_executors():
    (x, y), wire = wave(200), Wire()
    expected = SVRCV(n_jobs=1, cv=3, scoring="r2").fit(x, y)
    with ThreadPoolExecutor(2) as pool:
        for options in ({"n_jobs": 7}, {"executor": pool}, {"executor": Workers(wire, wire.share)}):
            search = clone(SVRCV(cv=3, scoring="r2", **options))
            assert search.executor is options.get("executor")
            assert scores(search.fit(x, y)).tolist() == scores(expected).tolist()
            assert pickle.loads(pickle.dumps(search)).predict(x).tolist() == expected.predict(x).tolist()
            assert search.executor is options.get("executor")
    assert len(wire.shared) == 1 and max(wire.sizes) < 1000


def test_a_lost_task_is_an_expected_failure():
    class Losing(Executor):
        def submit(self, *_):
            future = Future()
            future.cancel()
            return future

    with pytest.raises(ClusterError, match="lost a task"):
        SVCCV(executor=Losing()).fit(*blobs())


def test_the_scouts_find_a_fine_pattern(rng):
    x = rng.uniform(-1, 1, (300, 1))
    search = SVRCV(cv=3).fit(x, np.sin(60 * x[:, 0]))
    assert search.best_params_["gamma"] > 100 and search.best_score_ > 0.9


def test_the_range_widens_to_a_large_c(rng):
    x = rng.normal(size=(100, 2))
    x[:, 1] = x[:, 0] + 0.01 * x[:, 1]  # the signal lies in the thin direction
    search = SVRCV(cv=3, kernel="linear").fit(x, x[:, 1] * 100 - x[:, 0] * 100)
    assert search.best_params_["C"] > 16 * max(search.cv_results_["param_C"][:5]) and search.best_score_ > 0.9


@pytest.mark.parametrize("kernel", ["rbf", "laplacian", "linear", "poly", "sigmoid"])
def test_the_ranges_follow_the_units(kernel):
    x, y = wave(60)
    plain = SVRCV(cv=2, kernel=kernel, tol=1e-6).fit(x, y)
    large = SVRCV(cv=2, kernel=kernel, tol=1e-6 * 2**10, epsilon=0.1 * 2**10).fit(x * 2**8, y * 2**10)
    assert large.best_score_ == pytest.approx(plain.best_score_, abs=1e-3) and plain.best_score_ > 0


def test_halving_ends_with_few_points_on_all_rows(monkeypatch):
    monkeypatch.setattr(halving, "LEAST_ROWS", 60)
    x, y = wave(450, 2)
    search = SVRCV(cv=CV).fit(x, y)
    rows = search.cv_results_["n_resources"]
    assert np.count_nonzero(rows == 75) >= 25 > np.count_nonzero(rows == 300) and rows[search.best_index_] == 300
    expected = cross_val_score(svm.SVR(**search.best_params_), x, y, cv=CV).mean()
    assert search.best_score_ == pytest.approx(expected, abs=1e-3) and expected > 0.9


def test_the_automatic_search_gives_up_slow_paths(monkeypatch):
    monkeypatch.setattr(halving, "LEAST_STEPS", 150)
    monkeypatch.setattr(halving, "STEPS_PER_ROW", 0)
    search = SVCCV(cv=2).fit(*blobs(spread=2))
    statuses = search.cv_results_["status"]
    assert {"max_iter", "skipped"} <= set(statuses) and statuses[search.best_index_] == "converged"


def test_a_failed_trial_is_reported_and_passed_over():
    x, y = blobs(spread=2)
    with pytest.warns(ConvergenceWarning, match=r"1 trial failed.*overflow"):
        search = SVCCV([1], [1e200, 1], kernel="poly").fit(x, y)
    assert search.best_params_["gamma"] == 1 and search.cv_results_["status"].tolist() == ["failed", "converged"]
    with pytest.raises(DataError, match=r"No trial succeeded.*overflow"):
        SVCCV([1], [1e200], kernel="poly").fit(x, y)


def test_a_class_of_one_row_counts_as_an_error():
    x, y = blobs(49, spread=0.01)
    x, y = np.vstack([x, np.full(4, 9)]), np.append(np.array(["b", "c"])[y], "a")
    search = SVCCV([10], [1], probability=True).fit(x, y)
    assert search.best_score_ == pytest.approx(0.98) and search.predict_proba(x).shape == (50, 3)
    assert SVCCV([10], [1]).fit(x, y == "a").n_splits_ == 4


@pytest.mark.parametrize(
    ("search", "message"),
    [
        (SVCCV(Cs=10), "list of values"),
        (SVCCV(Cs=[1, -1]), "C must be above 0"),
        (SVCCV(gammas=["wide"]), "gamma must be"),
        (SVCCV(cv=1), "number of folds"),
        (SVCCV(cv=500), "need as many rows"),
        (SVCCV(CS, nu=0.5), "has no C"),
        (SVCCV(gammas=GAMMAS, kernel="linear"), "has no gamma"),
        (SVCCV(nu=0.5, kernel="linear"), "neither C nor gamma"),
        (SVCCV(scoring="neg_log_loss", probability=True), "Only the refit"),
        (SVCCV(executor="cluster"), "executor must be"),
        (SVRCV([1], [1], cv=120), "undefined in every fold"),
    ],
)
def test_refusals(search, message):
    with pytest.raises((SettingsError, DataError), match=message):
        search.fit(*blobs())


@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks([kind([1, 10], [0.1, 1], cv=2, tol=1e-10) for kind in (SVCCV, SVRCV)])
def test_the_conventions_of_scikit_learn(estimator, check):
    check(estimator)


def test_folds_are_stratified_seeded_and_keep_groups_whole(rng):
    rows, strata, groups = np.arange(600), np.repeat([0, 1, 2], [500, 90, 10]), rng.integers(0, 80, 600)
    for by, slack in ((None, 0), (groups, 8)):
        folds = make_folds(rows, strata, by, 5, seed=0)
        assert sorted(np.concatenate([fold.held_out for fold in folds])) == rows.tolist()
        assert folds[0].held_out.tolist() != make_folds(rows, strata, by, 5, seed=1)[0].held_out.tolist()
        for training, held_out in folds:
            assert np.abs(np.bincount(strata[held_out], minlength=3) - [100, 18, 2]).max() <= slack
            assert training.size + held_out.size == 600
            assert by is None or not set(by[training]) & set(by[held_out])
    small, large = subsample(rows, strata, 0.1, 0), subsample(rows, strata, 0.5, 0)
    assert np.bincount(strata[small]).tolist() == [50, 10, 10] and set(small) < set(large)
