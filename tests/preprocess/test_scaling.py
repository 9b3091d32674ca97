"""Scaling against its definition, for dense and sparse matrices."""

import numpy as np
import pytest

from fastsvm.arrays import csr, dense, is_sparse
from fastsvm.preprocess.scaling import Scaling, default_method

METHODS = ["standard", "range"]


@pytest.fixture
def x():
    rng = np.random.default_rng(0)
    rows = 30_000
    thin = rng.normal(size=rows) * (rng.random(rows) < 0.1)
    return np.column_stack([rng.normal(1e8, 3, rows), thin, rng.choice([3.0, 8.0], rows), np.full(rows, 0.1), 0 * thin])


def test_standard(x):
    scaled = Scaling.learn(x, "standard").apply(x)
    centred = x[:, :2] - [1e8, 0]
    np.testing.assert_allclose(scaled[:, :2], (centred - centred.mean(0)) / centred.std(0), atol=1e-7)
    assert (scaled[:, 2] == (x[:, 2] == 8)).all()
    assert not scaled[:, 3:].any()


def test_range(x):
    scaled = Scaling.learn(x, "range").apply(x, in_place=True)
    assert scaled is x
    np.testing.assert_allclose([x.min(0), x.max(0)], [[-1, -1, -1, 0, 0], [1, 1, 1, 0, 0]], atol=1e-8)
    assert Scaling.learn(x, "none") is None


@pytest.mark.parametrize("method", METHODS)
def test_extreme_columns(method):
    x = np.array([[0.3, 1e300, 1e-200], [0.1 + 0.2, -1e300, 0], [0.3, 0, -1e-200]])
    scaling = Scaling.learn(x, method)
    assert scaling.factor[0] == 1
    np.testing.assert_allclose(scaling.apply(x)[0, 1:], 1 if method == "range" else 1.5**0.5)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("form", [np.asarray, csr])
def test_weights_are_repeats(x, method, form):
    weights = np.arange(len(x)) % 3
    x[0] = 1e9  # of weight 0
    weighted, repeated = Scaling.learn(form(x), method, weights), Scaling.learn(np.repeat(x, weights, axis=0), method)
    np.testing.assert_allclose(weighted.factor, repeated.factor, rtol=1e-9)
    np.testing.assert_allclose(weighted.offset, repeated.offset if form is np.asarray else 0, rtol=1e-9)


def test_sparse_stays_sparse_and_extra_columns_pass():
    wider = csr(np.array([[4.0, 0, 7], [0, 1, 0]]))
    training = np.array([[0.0, -2], [4, 2]])
    scaled = Scaling.learn(csr(training), "range").apply(wider)
    assert is_sparse(scaled) and dense(scaled).tolist() == [[2, 0, 7], [0, 0.5, 0]]
    assert dense(Scaling.learn(training, "range").apply(wider)).tolist() == [[1, 0, 7], [-1, 0.5, 0]]
    assert dense(wider).tolist() == [[4, 0, 7], [0, 1, 0]]


def test_default_is_none_for_word_counts_only():
    counts = np.random.default_rng(0).poisson(5 / np.arange(1, 2001), (200, 2000)).astype(float)
    assert [default_method(x) for x in (csr(counts), csr(counts[:, :100]), counts)] == ["none", "standard", "standard"]
