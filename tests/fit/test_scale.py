"""`converged` means a good model at any scale of nu, of the weights or of the target."""

import json

import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning

from fastsvm import SVC, SVR, NuSVC, NuSVR, OneClassSVM, SettingsError, load
from fastsvm.preprocess.moments import target_moments
from tests import reference
from tests.examples import blobs, wave, write_csv


@pytest.mark.parametrize(("nu", "weight"), [(1e-2, 1), (1e-4, 1), (1e-6, 1), (1e-12, 1), (0.3, 1e-9)])
@pytest.mark.parametrize(("kernel", "gamma"), [("rbf", 0.5), ("rbf", 1e-4), ("rbf", 30), ("linear", 1)])
def test_a_one_class_model_is_that_of_a_tight_tolerance(nu, weight, kernel, gamma, rng):
    x, grid = rng.normal(size=(200, 2)) + 6, rng.uniform(2, 10, size=(4000, 2))
    fitted = OneClassSVM(nu=nu, kernel=kernel, gamma=gamma).fit(x, sample_weight=np.full(200, weight))
    assert fitted.report_.status == "converged" and fitted.report_.kkt_bound <= fitted.report_.tolerance

    # The same problem with multipliers that sum to 1, by the general solver.
    gram, box = reference.kernel_matrix(x, x, kernel, gamma), np.vstack([np.eye(200), -np.eye(200)])
    stretch = 1 / np.ptp(gram)
    limits = np.repeat([min(2, 1 / (200 * nu)), 0], 200)
    alpha, _ = reference.solve_qp(gram * stretch, np.zeros(200), np.ones(200), [1.0], box, limits)
    exact = reference.kernel_matrix(grid, x, kernel, gamma) @ alpha
    found = fitted.score_samples(grid) / (200 * nu * weight)
    assert np.abs(found - exact).max() < 0.01 * np.ptp(exact)


@pytest.mark.parametrize("scale", [1e-4, 1e-9])
@pytest.mark.parametrize("offset", [0, 3])
@pytest.mark.parametrize("kind", [SVR, NuSVR])
@pytest.mark.parametrize("rows", [200, 3000])
def test_a_regression_is_the_same_at_any_scale(kind, scale, offset, rows):
    x, y = wave(rows)

    def fit(factor, shift, tol):
        tube = {"epsilon": 0.01 * factor} if kind is SVR else {}
        fitted = kind(C=factor, tol=tol, **tube).fit(x, shift + factor * y)
        assert fitted.report_.status == "converged"
        return (fitted.predict(x) - shift) / factor

    np.testing.assert_allclose(fit(scale, offset, 1e-3), fit(1, 0, 1e-6), atol=0.005)


def test_small_targets_are_learnt_with_the_default_c():
    x, y = wave(200)
    assert SVR(epsilon=1e-6).fit(x, 1e-4 * y).score(x, 1e-4 * y) > 0.99


@pytest.mark.parametrize("nu", [1e-3, 1e-9])
def test_a_tiny_nu_gives_the_hard_margin(nu):
    x, y = blobs(spread=0.3)
    expected = SVC(C=np.inf).fit(x, y).decision_function(x)
    np.testing.assert_allclose(NuSVC(nu=nu).fit(x, y).decision_function(x), expected, atol=0.005)


def test_explain_holds_a_model_to_its_own_tolerance(cli, rng):
    write_csv("d.csv", rng.normal(size=(200, 2)))
    cli("train", "d.csv", "-o", "m.npz", "--task", "outliers", "--nu", 1e-5)
    result = json.loads(cli("explain", "m.npz", "d.csv", "--json").stdout)
    assert result["recomputed"]["kkt_violation"] <= result["tolerance"] < 1e-6
    assert result["roles"]["inlier"] > 150


@pytest.mark.parametrize("strays", [[99999], [-999], [99999] * 12, [1e9, -9999], [9999, 99999, -9999], [1e4, 2e4, 3e4]])
def test_stray_targets_set_neither_epsilon_nor_the_scale(cli, strays):
    x, y = wave(200)
    y = 50 + 5 * y
    cli("train", write_csv("clean.csv", x, y), "-o", "clean.npz")
    cli("train", write_csv("d.csv", x, np.append(strays, y[len(strays) :])), "-o", "m.npz")
    clean, model = load("clean.npz"), load("m.npz")
    assert model.settings.epsilon == pytest.approx(clean.settings.epsilon, rel=0.05)
    assert np.abs(model.predict(x) - y).mean() < 1.25 * np.abs(clean.predict(x) - y).mean()


def test_a_flat_fee_far_above_the_other_targets_is_learnt(cli, rng):
    x = rng.normal(size=(300, 2))
    y = np.where(x[:, 0] > 1, 750, np.abs(x[:, 1]))
    cli("train", write_csv("d.csv", x, y), "--task", "regress", "-o", "m.npz")
    assert np.square(load("m.npz").predict(x) - y).mean() < 0.35 * y.var()


@pytest.mark.parametrize("outliers", [3, 20])
def test_far_targets_do_not_loosen_the_tolerance(outliers):
    x, y = wave(200)
    y = 1e-4 * y
    y[:outliers] = 5 + np.arange(outliers)
    usual, tight = (SVR(C=1e-4, epsilon=1e-6, tol=tol).fit(x, y).predict(x) for tol in (1e-3, 1e-9))
    np.testing.assert_allclose(usual, tight, atol=1e-6)


def test_ordinary_targets_keep_their_own_mean_and_deviation(rng):
    mostly_zero = np.where(rng.random(500) < 0.95, 0, rng.lognormal(7, 1, 500))
    for y in rng.lognormal(0, 1.5, 500), mostly_zero, np.repeat([0.0, 1e6], [99, 1]), np.ones(3), np.arange(2.0):
        assert target_moments(y, np.ones(y.size)) == pytest.approx((y.mean(), y.std()))


def test_a_stall_names_the_figure_that_failed():
    """One step solves this, but its scores are differences of numbers near 1e12."""
    x, y = [[2.0**20], [2.0**20 + 1]], [0, 1]
    with pytest.warns(ConvergenceWarning, match="with float64 rounding it may be as much as") as caught:
        report = SVC(kernel="poly", degree=1, gamma=1, C=10, tol=1e-5).fit(x, y).report_
    assert report.kkt_violation < report.tolerance < report.kkt_bound
    assert f"{report.kkt_bound:.3g}" in str(caught[0].message)


def test_an_infinite_c_in_a_regression_is_refused_with_the_way_out():
    with pytest.raises(SettingsError, match="a large C finds it"):
        SVR(C=np.inf).fit(*wave())
