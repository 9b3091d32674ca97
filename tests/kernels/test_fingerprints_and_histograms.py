"""The Tanimoto and chi-squared kernels, against matrices computed apart."""

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import svm
from sklearn.metrics.pairwise import additive_chi2_kernel

import fastsvm
from fastsvm import DataError, SettingsError
from fastsvm.kernels.function import kernel_named
from fastsvm.kernels.gram import TileGram
from fastsvm.runtime.threads import Threads
from tests.checks import assert_optimal
from tests.reference import dense, kernel_matrix

KERNELS = ["tanimoto", "chi2"]
FORMS = ["dense", "sparse", "mostly zeros"]
ONE = Threads()


def amounts(form, rng, rows=300):
    """Features of 0 or more, with two empty rows. Each form gets another layout."""
    if form == "dense":
        x = rng.gamma(0.7, size=(rows, 12)) * (rng.random((rows, 12)) < 0.7)
    else:
        rows, width = (rows, 900) if form == "sparse" else (1100, 40)
        x = rng.gamma(2.0, size=(rows, width)) * (rng.random((rows, width)) < 0.5 / np.arange(1, width + 1) ** 0.7)
    x[:2] = 0
    return sparse.csr_array(x) if form == "sparse" else x


def target(x, rng):
    return dense(x)[:, :2].sum(axis=1) - dense(x)[:, 2:5].sum(axis=1) + rng.normal(size=x.shape[0])


def table(x, y):
    return pa.table({"bins": list(dense(x)), "label": y})


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize(("dtype", "error"), [(np.float64, 1e-13), (np.float32, 1e-5)])
def test_the_values(kernel, form, dtype, error, rng):
    x = amounts(form, rng)
    rows = np.arange(x.shape[0])
    block = TileGram(x, kernel_named(kernel, 0.05), ONE).block(rows, dtype, ONE)
    np.testing.assert_allclose(block[:, : rows.size], kernel_matrix(x, x, kernel, 0.05), rtol=0, atol=error)


def test_tanimoto_on_bits_is_the_jaccard_index_and_1_between_empty_rows(rng):
    bits = rng.random((60, 200)) < 0.1
    bits[:2] = False
    block = TileGram(bits.astype(float), kernel_named("tanimoto"), ONE).block(np.arange(60), np.float64, ONE)
    np.testing.assert_allclose(block[:, :60], 1 - cdist(bits, bits, "jaccard"), atol=1e-15)
    assert block[0, 1] == 1 and block[0, 2] == 0


@given(st.integers(0, 2**32), st.sampled_from(["dense", "sparse"]), st.floats(-4, 7), st.integers(-30, 30))
def test_chi_squared_sums_stay_within_their_rounding_bound(seed, form, rate, unit):
    rng = np.random.default_rng(seed)
    x = amounts(form, rng, 60) * 10.0**unit
    gamma = 10.0 ** (rate - unit)
    gram = TileGram(x, kernel_named("chi2", gamma), ONE)
    rows = np.arange(60)
    weights = rng.normal(size=60)
    exact = kernel_matrix(x, x, "chi2", gamma) @ weights
    for dtype in [np.float64] + [np.float32] * (gram.float32_error() < np.inf):
        sums = gram.sums(rows, rows, weights, dtype, ONE)
        assert (np.abs(sums[:, 0] - exact) <= gram.rounding(rows, sums[:, 1], np.abs(weights).sum()) + 1e-15).all()


@given(st.integers(0, 2**32), st.sampled_from(FORMS), st.booleans(), st.integers(-7, 7))
def test_tanimoto_sums_stay_within_their_rounding_bound(seed, form, is_signed, unit):
    rng = np.random.default_rng(seed)
    x = amounts(form, rng, 60) * 10.0**unit
    if is_signed:
        x = x * rng.choice([-1, 1], x.shape)
        x = sparse.csr_array(x) if form == "sparse" else x
    gram = TileGram(x, kernel_named("tanimoto"), ONE)
    rows = np.arange(x.shape[0])
    sources = rows[: rng.integers(1, 60)]
    weights = rng.normal(size=sources.size)
    mass = np.abs(weights).sum()
    exact = kernel_matrix(x, x[sources], "tanimoto") @ weights
    for dtype in [np.float64] + [np.float32] * (gram.float32_error() < np.inf):
        sums = gram.sums(rows, sources, weights, dtype, ONE)
        bounds = gram.rounding(rows, sums[:, 1], mass)
        assert (np.abs(sums[:, 0] - exact) <= bounds).all() and (bounds < 1e-4 * mass).all()


@pytest.mark.parametrize("unit", [1e-40, 1e30])
def test_tanimoto_does_not_depend_on_the_unit(unit, rng):
    x = amounts("dense", rng, 1500)
    y = target(x, rng) > 0
    assert_optimal(fastsvm.SVC(kernel="tanimoto").fit(unit * x, y), x, y, gram=kernel_matrix(x, x, "tanimoto"))


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("kind", ["SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM"])
def test_every_formulation_agrees_with_libsvm_on_the_matrix(kind, kernel, form, rng, tmp_path):
    x = amounts(form, rng)
    y = target(x, rng)
    y = y if kind.endswith("R") else y > np.median(y)
    gram = kernel_matrix(x, x, kernel, 0.1)
    ours = getattr(fastsvm, kind)(kernel=kernel, gamma=0.1, tol=1e-6).fit(x, y)
    assert_optimal(ours, x, y, gram=gram)
    theirs = getattr(svm, kind)(kernel="precomputed", tol=1e-6).fit(gram, y)
    method = "predict" if kind.endswith("R") else "decision_function"
    np.testing.assert_allclose(getattr(ours, method)(x), getattr(theirs, method)(gram), atol=1e-3)
    ours.save(tmp_path / "model.npz")
    assert np.array_equal(fastsvm.load(tmp_path / "model.npz").predict(x), ours.predict(x))


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("kernel", KERNELS)
def test_features_that_training_never_saw_count(kernel, classes, rng):
    x = amounts("sparse", rng)
    y = rng.integers(classes, size=300)
    padded = sparse.hstack([x[:, :500], sparse.csr_array((300, 400))], format="csr")
    narrow, wide = (
        fastsvm.SVC(kernel=kernel, gamma=0.1, tol=1e-9).fit(rows, y).model_ for rows in (x[:, :500], padded)
    )
    np.testing.assert_allclose(narrow.decision_function(x), wide.decision_function(x), atol=1e-6)


@pytest.mark.parametrize("form", ["dense", "sparse"])
def test_chi_squared_refuses_negative_features(form, rng):
    x = amounts(form, rng)
    y = target(x, rng) > 0
    with pytest.raises(DataError, match="negative"):
        fastsvm.SVC(kernel="chi2").fit(-x, y)
    with pytest.raises(DataError, match="negative"):
        fastsvm.SVC(kernel="chi2").fit(x, y).predict(-x)
    with pytest.raises(SettingsError, match="--scale standard makes features negative"):
        fastsvm.train(table(x, y), kernel="chi2", scale="standard")


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("unit", [1e-3, 255])
def test_the_default_gamma_is_about_2_over_the_mean_distance(form, unit, rng):
    x = unit * amounts(form, rng)
    settings = fastsvm.train(table(x, target(x, rng) > 0), kernel="chi2").settings
    assert settings.scale == "none"
    assert settings.gamma * -additive_chi2_kernel(dense(x)).mean() == pytest.approx(2, rel=0.15)
