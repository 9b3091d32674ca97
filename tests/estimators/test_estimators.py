"""The estimators as a drop-in for sklearn.svm."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy import sparse
from sklearn import svm
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import fastsvm
from fastsvm import SVC, NuSVC
from tests.checks import NAMES, scores
from tests.examples import blobs, for_estimator
from tests.reference import dense, kernel_matrix


# The weight checks use classes that weigh 3 and 14, where NuSVC's default of 0.5 is infeasible.
@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks(
    [getattr(fastsvm, name)(tol=1e-10, **{"nu": 0.3} if name == "NuSVC" else {}) for name in NAMES]
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("name", NAMES)
def test_defaults_are_scikit_learns(name):
    ours, theirs = getattr(fastsvm, name)().get_params(), getattr(svm, name)().get_params()
    assert {key for key in theirs if ours[key] != theirs[key]} <= {"cache_size", "break_ties", "probability"}


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize(("name", "classes"), [*((name, 2) for name in NAMES), ("SVC", 4), ("NuSVC", 3)])
def test_attributes_have_scikit_learns_layout_and_signs(name, classes, form):
    x, y = blobs(80, classes=classes) if classes > 2 else for_estimator(name, 80)
    x = form(x + 2)
    nu = {"nu": 0.83} if name.startswith(("Nu", "One")) else {}
    ours, theirs = (getattr(home, name)(kernel="linear", tol=1e-9, **nu).fit(x, y) for home in (fastsvm, svm))
    for attribute in ["support_", "n_support_", "support_vectors_", "dual_coef_", "intercept_", "coef_", "shape_fit_"]:
        mine, expected = getattr(ours, attribute), getattr(theirs, attribute)
        assert sparse.issparse(mine) == sparse.issparse(expected), attribute
        np.testing.assert_allclose(dense(mine), dense(expected), atol=2e-3, rtol=1e-4, err_msg=attribute)
    assert np.shape(ours.n_iter_) == np.shape(theirs.n_iter_)


@pytest.mark.parametrize("shape", ["ovr", "ovo"])
def test_many_class_decisions_and_votes(shape, rng):
    (x, y), new = blobs(150, 2, classes=5), 2 * rng.normal(size=(2000, 2))
    theirs = svm.SVC(tol=1e-9, decision_function_shape=shape).fit(x, y)
    ours = SVC(tol=1e-9, decision_function_shape=shape, break_ties=False).fit(x, y)
    np.testing.assert_allclose(ours.decision_function(new), theirs.decision_function(new), atol=1e-4)
    assert (ours.predict(new) == theirs.predict(new)).all()
    auto = SVC(tol=1e-9).fit(x, y)
    assert (auto.predict(new) == auto.decision_function(new).argmax(axis=1)).all()
    assert (auto.predict(new) != ours.predict(new)).any()
    assert (auto.set_params(break_ties=False).predict(new) == ours.predict(new)).all()


def test_meta_estimators():
    x, y = blobs(150, classes=3)
    for wrap in [
        lambda svc: GridSearchCV(make_pipeline(StandardScaler(), svc), {"svc__C": [0.01, 1]}, cv=3),
        lambda svc: CalibratedClassifierCV(svc, cv=3),
        OneVsRestClassifier,
    ]:
        assert (wrap(SVC(tol=1e-8)).fit(x, y).predict(x) == wrap(svm.SVC(tol=1e-8)).fit(x, y).predict(x)).all()


@pytest.mark.parametrize("name", NAMES)
def test_precomputed_and_callable_kernels(name):
    (x, y), requests = for_estimator(name, 1500), []

    def kernel(a, b):
        requests.append(len(a) * len(b))
        return kernel_matrix(a, b, "rbf", 0.3)

    estimator = getattr(fastsvm, name)(gamma=0.3, tol=1e-7)
    expected = scores(clone(estimator).fit(x, y), x[:50])
    np.testing.assert_allclose(scores(estimator.set_params(kernel=kernel).fit(x, y), x[:50]), expected, atol=1e-4)
    assert max(requests) < 1500**2 / 2
    gram = kernel(x, x)
    estimator.set_params(kernel="precomputed").fit(gram, y)
    np.testing.assert_allclose(scores(estimator, gram[:50]), expected, atol=1e-4)


def test_a_callable_kernel_over_strings(tmp_path):
    def shared_letters(a, b):
        return np.array([[len(set(s) & set(t)) for t in b] for s in a])

    svc = SVC(kernel=shared_letters).fit(["ab", "abc", "xy", "xyz"], [0, 0, 1, 1])
    assert svc.predict(["ba", "zy"]).tolist() == [0, 1]
    ragged = SVC(kernel=shared_letters).fit([[1], [1, 2], [7], [7, 8, 9]], [0, 0, 1, 1])
    indexed = SVC(kernel=lambda a, b: np.eye(4)[np.ix_(a[:, 0], b[:, 0])]).fit(np.arange(4)[:, None], [0, 0, 1, 1])
    assert ragged.predict([[1, 2], [7]]).tolist() == indexed.predict([[0], [3]]).tolist() == [0, 1]
    with pytest.raises(fastsvm.ModelError, match="callable"):
        svc.save(tmp_path / "m.npz")


@pytest.mark.parametrize("name", NAMES)
def test_saving_and_pickling_keep_every_bit(name, tmp_path):
    x, y = for_estimator(name)
    frame = pd.DataFrame(x, columns=list("abcd"))
    estimator = getattr(fastsvm, name)().fit(frame, y)
    expected = scores(estimator, frame)
    estimator.save(tmp_path / "m.npz")
    model = fastsvm.load(tmp_path / "m.npz")
    assert model.report == estimator.report_ and len(model.machines.vectors) == len(estimator.support_) < len(x)
    for data in (x, frame[list("dcba")], x.tolist()):
        assert (model.decision_function(data) == expected).all()
    assert (scores(pickle.loads(pickle.dumps(estimator)), frame) == expected).all()


@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly", "laplacian"])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("classes", [2, 3])
def test_a_score_does_not_depend_on_its_batch_or_the_threads(classes, form, kernel, rng):
    x, y = blobs(2400, 40, classes, spread=3)
    x = form(x * (rng.random(x.shape) < 0.2))
    one, two = (SVC(kernel=kernel, C=0.1, n_jobs=threads).fit(x, y) for threads in (1, 3))
    assert (dense(one.dual_coef_) == dense(two.dual_coef_)).all() and (one.intercept_ == two.intercept_).all()
    whole = two.decision_function(x)
    assert all((one.decision_function(x[row : row + 1]) == whole[row]).all() for row in range(0, 2400, 199))
    assert (two.predict(x) == (whole >= 0 if classes == 2 else whole.argmax(axis=1))).all()


def test_float32_never_decides_a_close_label():
    x, y = blobs(2000, 2, spread=2)
    svc = SVC(C=1000, gamma=0.5).fit(x, y)
    values = svc.decision_function(x)
    below, above = x[values < 0][:500], x[values > 0][:500]
    for _ in range(35):  # bisect down to the boundary
        middle = (below + above) / 2
        is_above = (svc.decision_function(middle) >= 0)[:, None]
        below, above = np.where(is_above, below, middle), np.where(is_above, middle, above)
    assert svc.predict(np.vstack([below, above] * 5)).tolist() == ([0] * 500 + [1] * 500) * 5


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize(("name", "classes"), [("SVC", 2), ("SVC", 4), ("NuSVC", 3)])
def test_probabilities_are_calibrated_and_can_decide(name, classes):
    x, y = blobs(3000, classes=classes, spread=1.2)
    ours = getattr(fastsvm, name)(probability=True, **{"nu": 0.7} if name == "NuSVC" else {}).fit(x[:600], y[:600])
    chances = ours.predict_proba(x[600:])
    np.testing.assert_allclose(chances.sum(axis=1), 1)
    assert (chances.argmax(axis=1) == ours.set_params(decide="probable").predict(x[600:])).all()
    peer = CalibratedClassifierCV(svm.SVC(), ensemble=False).fit(x[:600], y[:600])
    assert log_loss(y[600:], chances) < log_loss(y[600:], peer.predict_proba(x[600:])) + 0.02
    assert not hasattr(SVC(), "predict_proba")


def test_calibration_is_on_held_out_rows(rng):
    x, y = rng.normal(size=(400, 30)), np.arange(400) % 2
    chances = SVC(C=100, probability=True).fit(x, y).predict_proba(x)  # memorised noise
    assert np.abs(chances - 0.5).max() < 0.3


def test_class_weights_keep_their_effect_under_probabilities_and_nu():
    x, y = blobs(400, 2, spread=2)
    for estimator in (SVC(probability=True), NuSVC(nu=0.6)):
        plain = clone(estimator).fit(x, y).predict(x).mean()
        assert clone(estimator).set_params(class_weight={1: 2}).fit(x, y).predict(x).mean() > plain + 0.1
    by_class = NuSVC(class_weight={1: 2}, tol=1e-5).fit(x, y)
    by_row = NuSVC(gamma=1 / (2 * x.var()), tol=1e-5).fit(x, y, 1.0 + y)
    np.testing.assert_allclose(by_class.decision_function(x), by_row.decision_function(x), atol=0.02)


@pytest.mark.parametrize(
    "bad",
    [
        {"C": 0},
        {"C": "1"},
        {"C": np.nan},
        {"gamma": -1},
        {"gamma": "big"},
        {"kernel": "cubic"},
        {"degree": 1.5},
        {"tol": 0},
    ],
)
def test_a_bad_parameter_is_named(bad):
    with pytest.raises(fastsvm.SettingsError, match=next(iter(bad))):
        SVC(**bad).fit(*blobs())


def test_derived_attributes_and_methods():
    x, y = blobs(150, classes=3)
    x, y = x[y > 0][:-20], y[y > 0][:-20]
    svc = SVC(probability=True, class_weight="balanced").fit(x, y)
    np.testing.assert_allclose(svc.class_weight_, svm.SVC(class_weight="balanced").fit(x, y).class_weight_)
    earlier = 1 / (1 + np.exp(svc.probA_ * -svc.decision_function(x) + svc.probB_))
    np.testing.assert_allclose(np.exp(svc.predict_log_proba(x))[:, 0], earlier, atol=1e-7)
    ours, theirs = (home.OneClassSVM(nu=0.33, tol=1e-9).fit(x) for home in (fastsvm, svm))
    np.testing.assert_allclose(ours.score_samples(x), theirs.score_samples(x), atol=1e-5)


@pytest.mark.skipif("sparse_interface" not in sklearn.get_config(), reason="this scikit-learn has no such setting")
def test_sparse_attributes_follow_scikit_learns_setting():
    x, y = blobs()
    fitted = SVC(kernel="linear").fit(sparse.csr_array(x), y)
    for interface, kind in ("sparray", sparse.csr_array), ("spmatrix", sparse.csr_matrix):
        with sklearn.config_context(sparse_interface=interface):
            assert {type(fitted.coef_), type(fitted.dual_coef_), type(fitted.support_vectors_)} == {kind}
