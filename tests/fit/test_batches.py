"""Small machines that are fitted together, by plain SMO or handed on from it to the rounds."""

from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss

from fastsvm import SVC, NotSeparableError, NuSVC
from fastsvm.fit.batches import Members
from fastsvm.model.machines import one_against_one
from fastsvm.segments import Segments
from fastsvm.solver.problem import Problem
from tests import reference
from tests.examples import blobs

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=40)


def uneven(sizes, columns=4, spread=1.0):
    rng = np.random.default_rng(0)
    y = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    return rng.normal(size=(len(sizes), columns))[y] + spread * rng.normal(size=(y.size, columns)), y


@seeded
@given(st.lists(st.integers(1, 400), min_size=2, max_size=40), st.sampled_from([0, 100, 4000]))
def test_every_pair_is_in_one_batch_with_its_own_rows(sizes, small):
    codes = uneven(sizes)[1]
    members, seen = Members(one_against_one(len(sizes)), codes, np.ones(codes.size)), []
    for batch in members.batches(small):
        runs, rows = members.of(batch)
        assert len(batch) == 1 or runs.sizes.max() <= small
        for pair, run in zip(members.sides[batch].tolist(), runs, strict=True):
            assert rows[run].tolist() == np.flatnonzero((codes == pair[0]) | (codes == pair[1])).tolist()
            seen.append(tuple(pair))
    assert sorted(seen) == list(combinations(range(len(sizes)), 2))


@seeded
@given(st.integers(0, 2**32), st.sampled_from([0.0, 0.3, 1.0]))
def test_a_start_becomes_feasible_in_every_run(seed, share):
    rng = np.random.default_rng(seed)
    runs = Segments(rng.integers(1, 300, 5))
    size = runs.edges[-1]
    upper, start = rng.choice([0.1, 1, 1e3], size), rng.choice([0, 1]) * rng.normal(size=size)
    totals = share * runs.totals(upper)
    beta = Problem(runs, np.arange(size), 0 * upper, 0 * upper, upper, start).make_feasible(totals).start
    assert ((beta >= 0) & (beta <= upper)).all()
    np.testing.assert_allclose(runs.totals(beta), totals, rtol=1e-13, atol=1e-12)
    assert share != 1 or (beta == upper).all()


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    "estimator",
    [
        SVC(gamma=0.3),
        SVC(gamma=0.3, C=1e4),
        SVC(kernel="poly", gamma=0.2),
        SVC(kernel="linear", gamma=1),
        NuSVC(nu=0.005, gamma=2),
    ],
    ids=repr,
)
def test_machines_of_all_sizes_are_optimal(estimator, form):
    x, y = uneven([2, 3, 40, 41, 45, 150, 160, 500, 520])
    x = np.hstack([x, (np.random.default_rng(0).random((len(y), 900)) < 0.004)]) if form is not np.asarray else x
    fitted = estimator.fit(form(x), y)
    violation, objective = reference.check(fitted, x, y)
    assert fitted.report_.status == "converged" and violation <= 1e-3
    assert np.isclose(fitted.report_.kkt_violation, violation, atol=1e-7)
    assert np.isclose(fitted.report_.dual_objective, objective, rtol=1e-9)


@pytest.mark.parametrize(("rows", "spread"), [(1000, 3.0), (20_000, 0.1)])
def test_the_rounds_and_plain_smo_find_the_same_optimum(rows, spread, monkeypatch):
    x, y = blobs(rows, spread=spread)
    first = SVC(gamma=0.3, C=5, tol=1e-7).fit(x, y)
    monkeypatch.setattr("fastsvm.solver.plain.MOST_VARIABLES", 0)
    second = SVC(gamma=0.3, C=5, tol=1e-7).fit(x, y)
    assert not np.array_equal(first.dual_coef_, second.dual_coef_)
    np.testing.assert_allclose(first.decision_function(x), second.decision_function(x), atol=1e-5)


@pytest.mark.parametrize("steps", [0, 7, 3000])
def test_max_iter_counts_the_steps_of_both(steps):
    x, y = uneven([200, 200, 210], spread=3)
    with pytest.warns(ConvergenceWarning):
        fitted = SVC(C=1e5, max_iter=steps).fit(x, y)
    assert fitted.n_iter_.tolist() == [steps] * 3 and fitted.report_.status == "max_iter"


def test_the_pair_without_a_margin_is_the_one_named():
    x, y = uneven([30] * 5, spread=0.05)
    x[y == 3] = x[y == 1] + 1e-3 * np.random.default_rng(1).normal(size=(30, 4))
    with pytest.raises(NotSeparableError, match=r"Classes '?1'? and '?3'? ") as refusal:
        SVC(kernel="linear", C=np.inf).fit(x, y)
    assert set(y[refusal.value.rows]) == {1, 3}


def test_a_pair_without_a_margin_leaves_the_others_optimal():
    x, y = uneven([40] * 3, spread=0.1)
    x[y == 2] = x[y == 0]
    with pytest.warns(ConvergenceWarning, match="no margin"):
        fitted = NuSVC(gamma=0.3, decision_function_shape="ovo").fit(x, y)
    scores, alone = fitted.decision_function(x), NuSVC(gamma=0.3).fit(x[y < 2], y[y < 2])
    np.testing.assert_allclose(-scores[:, 0], alone.decision_function(x), atol=5e-3)
    assert set(np.abs(scores[:, 1])) == {1}


@pytest.mark.parametrize("copies", [1, 3])
def test_each_sigmoid_of_a_batch_fits_its_own_pair(copies):
    x, y = uneven([4, 400, 420, 440, 460], spread=1.3)
    half = len(y) // 2
    train = np.tile(np.arange(half), copies)
    fitted = SVC(gamma=0.2, probability=True, decision_function_shape="ovo").fit(x[train], y[train])
    scores = fitted.decision_function(x[half:])
    for at, (i, j) in enumerate(combinations(range(5), 2)):
        if i:
            own, rows = np.isin(y[half:], (i, j)), train[np.isin(y[train], (i, j))]
            chances = 1 / (1 + np.exp(fitted.probA_[at] * scores[own, at] + fitted.probB_[at]))
            alone = SVC(gamma=0.2, probability=True).fit(x[rows], y[rows]).predict_proba(x[half:][own])
            assert abs(log_loss(y[half:][own] == i, chances) - log_loss(y[half:][own], alone)) < 0.01


@pytest.mark.parametrize("break_ties", [True, False])
def test_a_lone_row_gets_the_class_that_it_gets_in_a_batch(break_ties):
    x, y = uneven([15] * 12, spread=2)
    fitted, rows = SVC(C=30, break_ties=break_ties).fit(x, y), 2 * np.random.default_rng(1).normal(size=(400, 4))
    wins_all = fitted.decision_function(rows).max(axis=1) > 10.5
    assert 20 < wins_all.sum() < 380
    assert [fitted.predict(row[None])[0] for row in rows] == fitted.predict(rows).tolist()


def test_equal_support_vectors_score_as_they_would_apart():
    x, y = blobs(200, spread=3)
    x, y = np.tile(x, (20, 1)), np.concatenate([np.tile(y, 19), 1 - y])
    fitted = SVC(gamma=0.3, C=0.1).fit(x, y)
    assert fitted.model_.scorer.everyone.size <= 200 < 1500 < fitted.report_.n_support
    exact = reference.kernel_matrix(x[:200], fitted.support_vectors_, gamma=0.3) @ fitted.dual_coef_[0]
    np.testing.assert_allclose(fitted.decision_function(x[:200]), exact + fitted.intercept_, atol=1e-10)


@pytest.mark.filterwarnings("error::RuntimeWarning", "ignore::UserWarning")
def test_a_featherweight_class_may_be_either_one():
    x, y = blobs(100)
    first, second = (NuSVC(nu=0.3, class_weight={light: 1e-18}).fit(x, y) for light in (0, 1))
    assert (set(first.predict(x)), set(second.predict(x))) == ({1}, {0})


@pytest.mark.filterwarnings("error::RuntimeWarning", "ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_machine_without_a_margin_gives_the_base_rate():
    x, y = np.random.default_rng(0).normal(size=(200, 2)), np.arange(200) % 4 == 0
    fitted = NuSVC(nu=0.05, kernel="linear", probability=True).fit(x, y)
    assert fitted.report_.status == "stalled"
    np.testing.assert_allclose(fitted.predict_proba(x)[:, 1], 0.25, atol=0.01)
