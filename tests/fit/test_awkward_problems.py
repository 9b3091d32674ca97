"""Inputs that are known to break SVM tools."""

import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import load_iris
from sklearn.exceptions import ConvergenceWarning

import fastsvm
from fastsvm import SVC, SVCCV, DataError, NuSVC
from tests import reference
from tests.checks import NAMES, assert_optimal, scores
from tests.examples import blobs, for_estimator

IRIS = load_iris(return_X_y=True)


@pytest.mark.parametrize("kernel", ["rbf", "laplacian", "linear"])
@pytest.mark.parametrize("rows", [100, 2000])
def test_a_large_shift_changes_nothing(rows, kernel):
    x, y = blobs(rows)
    x = x + 1e8 - 1e8  # values that survive the shift
    plain, shifted = (SVC(kernel=kernel, tol=1e-7).fit(data, y).decision_function(data) for data in (x, x + 1e8))
    np.testing.assert_allclose(shifted, plain, atol=1e-5)


@pytest.mark.parametrize(("scales", "apart", "gamma"), [([1, 1e2, 1e5, 1e8], 0, 1e-15), ([1] * 4, 1e7, 3.0)])
def test_wide_scales_and_far_clusters(scales, apart, gamma):
    x, y = blobs(600)
    x = x * scales + apart * (np.arange(600) % 3)[:, None]
    svc = SVC(gamma=gamma).fit(x, y)
    assert reference.check(svc, x, y)[0] <= 1e-3
    exact = reference.kernel_matrix(x, svc.support_vectors_, "rbf", gamma) @ svc.dual_coef_[0] + svc.intercept_
    np.testing.assert_allclose(svc.decision_function(x), exact, atol=1e-7)


def test_gamma_scale_for_constant_and_sparse_data(rng):
    for form in (np.asarray, sparse.csr_array):
        assert SVC().fit(form(np.full((30, 3), 0.1)), np.arange(30) % 2).model_.kernel.gamma == 1
    x = (3 + rng.normal(size=(50, 9))) * (rng.random((50, 9)) < 0.3) * (np.arange(9) > 1)
    for form in (np.asarray, sparse.csr_array):
        assert SVC().fit(form(x), np.arange(50) % 2).model_.kernel.gamma == pytest.approx(1 / 9 / x.var(), rel=1e-12)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_huge_polynomial_gives_a_result_or_names_the_overflow():
    assert np.isfinite(SVC(kernel="poly", degree=7, gamma=4000).fit(*IRIS).decision_function(IRIS[0])).all()
    with pytest.raises(DataError, match="overflow"):
        SVC(kernel="poly", degree=70, gamma=4000).fit(*IRIS)
    with pytest.raises(DataError, match="overflow"):
        SVC().fit(IRIS[0] * 1e200, IRIS[1])


@pytest.mark.parametrize("kernel", ["rbf", "linear", "sigmoid"])
def test_duplicates_with_opposite_labels(kernel):
    x, y = blobs(60)
    x, y = np.vstack([x, x, x[:30]]), np.concatenate([y, y, 1 - y[:30]])
    assert_optimal(SVC(kernel=kernel, gamma=2.0, coef0=-1, C=10).fit(x, y), x, y)


def test_without_a_free_vector_b_is_the_middle_of_its_interval():
    svc = SVC(kernel="linear", C=0.01).fit([[0.0], [1], [4], [9]], [0, 0, 1, 1])
    assert np.abs(svc.dual_coef_).tolist() == [[0.01] * 4]
    assert svc.intercept_[0] == pytest.approx(((-1 - 0) + (1 - 9 * 0.12)) / 2)


@pytest.mark.parametrize("name", NAMES)
def test_weights_equal_leaving_out_and_repeating(name, rng):
    (x, y), weights = for_estimator(name), rng.integers(3, size=120)
    weighted = getattr(fastsvm, name)(tol=1e-10).fit(x, y, weights)
    repeated = getattr(fastsvm, name)(tol=1e-10).fit(x.repeat(weights, axis=0), y.repeat(weights))
    np.testing.assert_allclose(scores(weighted, x), scores(repeated, x), atol=1e-7)
    assert (weights[weighted.support_] > 0).all() and (x[weighted.support_] == weighted.support_vectors_).all()


def test_a_class_of_weight_zero_is_left_out():
    x, y = IRIS
    without = SVC().fit(x[50:], y[50:])
    for svc in (SVC().fit(x, y, y > 0), SVC(class_weight={0: 0}).fit(x, y)):
        assert svc.classes_.tolist() == [1, 2] and (svc.support_ == without.support_ + 50).all()
        assert (svc.predict(x) == without.predict(x)).all()


@pytest.mark.parametrize("weight", [-1, np.nan, np.inf])
def test_a_bad_weight_is_refused(weight):
    with pytest.raises(DataError, match="weights"):
        SVC().fit(*IRIS, [weight] + [1] * 149)


def test_an_infeasible_nu_names_the_largest_feasible():
    x, y = blobs(100)[0], np.arange(100) < 5
    with pytest.raises(DataError, match=r"largest feasible nu is 0\.1\."):
        NuSVC().fit(x, y)
    assert_optimal(NuSVC(nu=0.1, gamma=1.0).fit(x, y), x, y)
    assert NuSVC(class_weight="balanced", gamma=1.0).fit(x, y).report_.status == "converged"
    with pytest.warns(UserWarning, match="largest feasible nu is 0.02"):
        assert NuSVC(class_weight={0: 99}).fit(*blobs(100)).predict(blobs(100)[0]).mean() < 0.1


def test_a_nu_that_leaves_no_margin_is_no_success(rng):
    x, y = rng.normal(size=(100, 2)), np.arange(100) < 60
    with pytest.warns(ConvergenceWarning, match="Raise nu"):
        svc = NuSVC(kernel="linear", nu=0.1).fit(x, y)
    assert svc.report_.status == "stalled" and svc.predict(x).all()


def test_six_points_on_a_line():
    x, y = np.arange(6.0)[:, None], [0, 0, 1, 1, 2, 2]
    svc = SVC(probability=True).fit(x, y)
    assert svc.predict(x).tolist() == svc.predict_proba(x).argmax(axis=1).tolist() == y


def test_the_order_of_rows_sets_no_sign_or_column():
    x, y = IRIS
    forward, backward = (SVC(tol=1e-9, probability=True).fit(x[::step], y[::step]) for step in (1, -1))
    np.testing.assert_allclose(forward.decision_function(x), backward.decision_function(x), atol=1e-6)
    np.testing.assert_allclose(forward.predict_proba(x), backward.predict_proba(x), atol=0.15)


@pytest.mark.parametrize(
    "labels", [["+1", "-1"], [False, True], [2**53, 2**53 + 1], [1.0, 3.0], np.array(["a", "é"], object)]
)
def test_labels_come_back_as_they_went_in(labels, tmp_path):
    x, y = np.arange(4.0)[:, None], np.repeat(labels, 2)
    svc = SVC(C=100).fit(x, y)
    svc.save(tmp_path / "m.npz")
    assert svc.predict(x).dtype == y.dtype
    assert svc.predict(x).tolist() == fastsvm.load(tmp_path / "m.npz").predict(x).tolist() == y.tolist()


def test_one_class_and_too_many():
    with pytest.raises(DataError, match="1 class"):
        SVC().fit(IRIS[0][:50], IRIS[1][:50])
    with pytest.raises(DataError, match="limit is 1,000"):
        SVC().fit(np.zeros((2002, 1)), np.arange(2002) // 2)


def test_awkward_arrays_are_accepted_and_left_alone(rng):
    x, y = blobs(400, 300)
    x = (x * (rng.random(x.shape) < 0.05)).astype(np.float32).astype(float)
    expected = SVC(tol=1e-8).fit(x, y).decision_function(x)
    locked, plain = x.copy(), sparse.csr_array(x)
    locked.flags.writeable = False
    order = np.lexsort((-np.tile(plain.indices, 2), np.tile(plain.tocoo().row, 2)))  # each entry twice, backwards
    entries = np.tile(plain.data / 2, 2)[order], np.tile(plain.indices, 2)[order].astype(np.int64)
    untidy = sparse.csr_array((*entries, 2 * plain.indptr.astype(np.int64)), shape=x.shape)
    before = untidy.indices.copy()
    for data in (
        locked,
        np.asfortranarray(x),
        x.repeat(2, axis=1)[:, ::2],
        x.astype(np.float32),
        untidy,
        plain.tocoo(),
    ):
        svc = SVC(tol=1e-8).fit(data, y)
        np.testing.assert_allclose(svc.decision_function(data), expected, atol=1e-6)
        np.testing.assert_allclose(svc.decision_function(x if sparse.issparse(data) else plain), expected, atol=1e-6)
    assert (untidy.indices == before).all()


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("width", [1_300_000, 100_000_000])
def test_wide_sparse_data_is_never_made_dense(width, kernel, rng):
    y = np.arange(2000) % 2
    columns = np.column_stack([y, rng.integers(2, width, (2000, 9))])
    x = sparse.csr_array((np.ones(20_000), columns.ravel(), np.arange(0, 20_001, 10)), shape=(2000, width))
    SVC(kernel=kernel).fit(x[:500], y[:500]).predict(x)  # compiling takes memory too
    tracemalloc.start()
    assert SVC(kernel=kernel, gamma=0.1).fit(x, y).score(x, y) == 1
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 150e6


def test_probabilities_on_few_distinct_rows(rng):
    x = rng.integers(0, 2, (3000, 4)).astype(float)
    y = (x[:, 0] == 1) ^ (rng.random(3000) < 0.2)
    distinct, counts = np.unique(np.column_stack([x, y]), axis=0, return_counts=True)
    for svc in (SVC(probability=True).fit(x, y), SVC(probability=True).fit(distinct[:, :4], distinct[:, 4], counts)):
        np.testing.assert_allclose(svc.predict_proba(x)[:, 1], 0.2 + 0.6 * x[:, 0], atol=0.05)


@pytest.mark.parametrize("kernel", ["linear", "rbf", "poly"])
def test_no_label_comes_from_nan(kernel):
    with pytest.raises(DataError, match="NaN"):
        SVC(kernel=kernel).fit(*blobs()).model_.predict([[np.nan] * 4])


@pytest.mark.parametrize("far", [1e6, 1e12])
@pytest.mark.parametrize("svc", [SVC(kernel="linear", C=np.inf), NuSVC(kernel="poly"), NuSVC(kernel="linear"), SVC()])
def test_a_far_row_of_weight_zero_changes_nothing(svc, far):
    x, y = IRIS[0][:100], IRIS[1][:100]
    expected = svc.set_params(tol=1e-8).fit(x, y).decision_function(x)
    svc.fit(np.vstack([x, [far] * 4]), np.append(y, 0), np.arange(101) < 100)
    np.testing.assert_allclose(svc.decision_function(x), expected, atol=1e-5)


def test_a_far_row_does_not_hide_the_margin_of_nu():
    x, y = blobs(300, 10, spread=2)
    x[0] *= 100
    assert NuSVC(kernel="poly", gamma=0.02, coef0=1).fit(x, y).report_.status == "converged"


def test_asymmetry_anywhere_in_a_precomputed_matrix_is_refused():
    x, y = blobs(500)
    gram = reference.kernel_matrix(x, x)
    gram[1::5] /= 2
    with pytest.raises(DataError, match="symmetric"):
        SVC(kernel="precomputed").fit(gram, y)


def test_a_failed_fit_leaves_the_estimator_as_it_was():
    svc = SVC().fit(*IRIS)
    with pytest.raises(DataError):
        svc.fit(np.ones((5, 2)), np.zeros(5))
    assert svc.n_features_in_ == 4 and svc.score(*IRIS) > 0.9


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(
    "estimator", [SVC(kernel="precomputed"), SVCCV([1.0], kernel="precomputed")], ids=["fit", "search"]
)
@pytest.mark.parametrize("place", [(0, 0), (7, 333)])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_precomputed_matrix_must_be_finite(estimator, place, value):
    x, y = blobs(400)
    gram = x @ x.T
    gram[place] = gram[place[::-1]] = value
    with pytest.raises(ValueError, match="NaN or infinity"):
        estimator.fit(gram, y)
