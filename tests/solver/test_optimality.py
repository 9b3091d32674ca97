"""The solutions against an independent KKT check, LIBSVM, and a general QP solver."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn import svm
from sklearn.exceptions import ConvergenceWarning

import fastsvm
from tests import reference
from tests.checks import NAMES, assert_optimal, scores, seeded
from tests.examples import blobs, for_estimator, wave
from tests.reference import exact_gram


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("is_sparse", [False, True])
@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly", "laplacian"])
@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(("C", "gamma", "nu"), [(0.01, 0.01, 0.83), (1, 0.1, 0.61), (100, 1, 0.72)])
def test_agrees_with_libsvm(name, kernel, is_sparse, weighted, C, gamma, nu, rng):
    """nu times the rows is no whole number, so some vector is free and the intercept is unique."""
    x, y = for_estimator(name, 90, 5)
    x = x + 1 if name == "OneClassSVM" else x
    if is_sparse:  # wide enough to stay sparse
        x = sparse.hstack([x, sparse.random_array((90, 1000), density=0.003, rng=rng)], format="csr")
    weights = rng.uniform(0.5, 2, 90) if weighted else None
    own = {key: value for key, value in {"C": C, "nu": nu}.items() if key in getattr(svm, name)().get_params()}
    gamma = gamma / 10 if kernel == "poly" else gamma
    ours = getattr(fastsvm, name)(kernel=kernel, gamma=gamma, coef0=1, tol=1e-6, **own).fit(x, y, weights)
    gram = reference.kernel_matrix(x, x, kernel, gamma, 3, 1)
    theirs = getattr(svm, name)(kernel="precomputed", tol=1e-9, **own).fit(gram, y, weights)
    objective, expected = assert_optimal(ours, x, y, weights), reference.check(theirs, x, y, weights, gram)[1]
    assert objective >= expected - 1e-5 * abs(expected)
    np.testing.assert_allclose(scores(ours, x), scores(theirs, gram), atol=2e-3, rtol=1e-4)


@pytest.mark.parametrize("kernel", ["rbf", "linear", "laplacian", "poly", "sigmoid"])
@pytest.mark.parametrize("name", NAMES)
def test_many_rounds_end_at_a_kkt_point(name, kernel):
    x, y = for_estimator(name, 3500, 6)
    estimator = getattr(fastsvm, name)(kernel=kernel, gamma=0.05, coef0=0.5 if kernel == "poly" else 0)
    assert_optimal(estimator.fit(x + (name == "OneClassSVM"), y), x + (name == "OneClassSVM"), y)


@seeded
@given(st.integers(0, 2**32), st.sampled_from(["rbf", "linear", "poly", "laplacian"]), st.floats(-2, 3))
def test_agrees_with_a_general_qp_solver(seed, kernel, log_c):
    x, y = blobs(30, 3, seed=seed)
    weights, signs = np.random.default_rng(seed).uniform(0.1, 2, 30), 2.0 * y - 1
    ours = fastsvm.SVC(C=10**log_c, kernel=kernel, gamma=0.3, coef0=1, tol=1e-8).fit(x, y, weights)
    hessian = reference.kernel_matrix(x, x, kernel, 0.3, 3, 1) * np.outer(signs, signs)
    box = np.vstack([-np.eye(30), np.eye(30)]), np.append(np.zeros(30), ours.C * weights)
    _, minimum = reference.solve_qp(hessian, -np.ones(30), signs, [0.0], *box)
    assert ours.report_.dual_objective == pytest.approx(-minimum, rel=1e-7)


def test_the_gap_is_primal_minus_dual_and_b_the_mean_over_free_vectors():
    x, y = blobs(600)
    svc, signs = fastsvm.SVC(C=3, gamma=0.2, tol=0.05).fit(x, y), 2 * y - 1
    beta, margins = svc.dual_coef_[0], signs * svc.decision_function(x)
    norm = beta @ reference.kernel_matrix(svc.support_vectors_, svc.support_vectors_, "rbf", 0.2) @ beta
    primal = norm / 2 + 3 * np.maximum(1 - margins, 0).sum()
    assert svc.report_.duality_gap == pytest.approx(primal - svc.report_.dual_objective, rel=1e-7)
    assert svc.report_.kkt_violation == pytest.approx(reference.check(svc, x, y)[0], rel=1e-8)
    free = svc.support_[np.abs(beta) < 3]
    assert np.mean(signs[free] * (margins[free] - 1)) == pytest.approx(0, abs=1e-10)


@pytest.mark.parametrize(
    "change", [{"cache_size": 0.001}, {"cache_size": 3}, {"cache_size": 1e6}, {"shrinking": False}]
)
def test_cache_and_shrinking_leave_the_objective(change):
    x, y = blobs(2000, 250, spread=12)
    plain = fastsvm.SVC(C=3, gamma=2e-5, tol=1e-6).fit(x, y)
    changed = fastsvm.SVC(C=3, gamma=2e-5, tol=1e-6, **change).fit(x, y)
    assert assert_optimal(changed, x, y) == pytest.approx(plain.report_.dual_objective, rel=1e-9)


@pytest.mark.parametrize(("C", "tol"), [(1000, 1e-3), (1, 1e-10), (1e6, 1e-3)])
def test_converges_where_float32_alone_cannot(C, tol):
    x, y = blobs(900, 2, spread=2)
    assert_optimal(fastsvm.SVC(C=C, gamma=0.5, tol=tol).fit(x, y), x, y)


@pytest.mark.parametrize("name", NAMES)
def test_merged_duplicates_solve_the_problem_as_given(name, rng):
    x, y = for_estimator(name, 300)
    copies = rng.integers(300, size=2000)
    x, y, weights = x[copies], y[copies], rng.choice([0, 0.3, 1, 2], 2000)
    y[:50] = y[50:100]  # equal rows with other targets stay apart
    assert_optimal(getattr(fastsvm, name)(gamma=0.3).fit(x, y, weights), x, y, weights)


@pytest.mark.parametrize("kernel", ["linear", "poly"])
def test_unscaled_heavy_tails_converge(kernel, rng):
    x = np.exp(rng.normal(size=(700, 4))) * [1, 10, 100, 1000]
    y = (np.log(x[:, 0]) + rng.normal(size=700) > 0).astype(int)
    svc = fastsvm.SVC(kernel=kernel, degree=2, gamma=1e-4, coef0=1).fit(x, y)
    assert_optimal(svc, x, y, gram=exact_gram(svc, x))


def test_a_tolerance_below_rounding_is_a_stall_not_a_success():
    with pytest.warns(ConvergenceWarning, match="stopped making progress"):
        svr = fastsvm.SVR(C=1e4, gamma=0.1, tol=1e-16).fit(*wave())
    assert svr.report_.status == "stalled" and svr.fit_status_ == 1


@pytest.mark.parametrize(("limit", "status"), [({"max_iter": 40}, "max_iter"), ({"time_limit": 0}, "time_limit")])
def test_an_early_stop_reports_its_true_violation(limit, status):
    x, y = blobs(3000)
    with pytest.warns(ConvergenceWarning):
        svc = fastsvm.SVC(gamma=0.3, **limit).fit(x, y)
    violation, objective = reference.check(svc, x, y)
    assert svc.report_.status == status and violation > svc.tol and svc.score(x, y) > 0.6
    assert (svc.report_.kkt_violation, svc.report_.dual_objective) == pytest.approx((violation, objective), rel=1e-9)


@pytest.mark.parametrize("name", NAMES)
def test_warm_starts_reach_the_same_optimum_in_fewer_steps(name):
    x, y = for_estimator(name, 1000)
    warm = getattr(fastsvm, name)(gamma=0.3, tol=1e-5, warm_start=True).fit(x[:980], y[:980])
    cold = getattr(fastsvm, name)(gamma=0.3, tol=1e-5).fit(x, y)
    assert assert_optimal(warm.fit(x, y), x, y) == pytest.approx(cold.report_.dual_objective, rel=1e-5)
    assert np.sum(warm.fit(x, y).n_iter_) < np.sum(cold.n_iter_) / 10
    change = {"C": 10} if "C" in warm.get_params() else {"nu": 0.7}
    assert_optimal(warm.set_params(**change).fit(x, y), x, y)
    assert_optimal(warm.fit(x[::-2], y[::-2]), x[::-2], y[::-2])  # a start from unrelated rows is only slower
