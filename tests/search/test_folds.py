"""Folds in time order, hold-outs, and thresholds."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics
from sklearn.model_selection import TimeSeriesSplit

from fastsvm import SettingsError
from fastsvm.model.answers import Answers
from fastsvm.model.metrics import Comparison
from fastsvm.search.folds import forward_folds, hold_out
from fastsvm.search.plan import ThresholdRule
from fastsvm.search.thresholds import choose_threshold
from tests.checks import seeded


@seeded
@given(st.integers(12, 300), st.integers(2, 10))
def test_forward_folds_are_those_of_time_series_split(rows, count):
    ours, theirs = forward_folds(np.arange(rows), None, count), TimeSeriesSplit(count).split(np.arange(rows))
    assert [[side.tolist() for side in fold] for fold in ours] == [[side.tolist() for side in fold] for fold in theirs]


@seeded
@given(st.integers(0, 2**32), st.floats(0.05, 0.6), st.booleans(), st.booleans())
def test_a_hold_out_has_its_share_and_splits_no_group(seed, share, grouped, ordered):
    rng, rows = np.random.default_rng(seed), np.arange(1000)
    strata, groups = (rng.random(1000) < 0.1).astype(int), np.sort(rng.integers(300, size=1000)) if grouped else None
    training, held_out = hold_out(rows, strata, groups, share, ordered, seed)
    assert held_out.size == pytest.approx(1000 * share, abs=30 if grouped else 0.51)
    assert not set(training) & set(held_out)
    assert not grouped or not set(groups[training]) & set(groups[held_out])
    if ordered:
        assert training.max() < held_out.min() and held_out.max() == 999
    else:
        assert training.size + held_out.size == 1000
        assert strata[held_out].sum() == pytest.approx(share * strata.sum(), abs=8 if grouped else 1.1)


@settings(seeded, max_examples=12)
@given(st.integers(0, 2**32), st.sampled_from([0, 1]))
def test_a_threshold_is_the_best_of_all(seed, positive):
    rng = np.random.default_rng(seed)
    actual, weights = np.arange(30) % 3 // 2, rng.integers(1, 4, 30).astype(float)
    scores = (2 * actual + rng.normal(size=30)).round(1)
    rows = Comparison(actual, Answers(actual, scores), weights, 2, positive)

    def figures(threshold):
        (right, alarms), (misses, hits) = metrics.confusion_matrix(
            actual == positive, (scores >= threshold) == positive, sample_weight=weights
        )
        recall, precision = hits / (hits + misses), hits / max(hits + alarms, 1)
        return {
            "f1": 2 * hits / (2 * hits + alarms + misses),
            "balanced_accuracy": recall + right / (right + alarms),
            "cost=1:4": -alarms - 4 * misses,
            "recall=0.7": -(hits + alarms) if recall >= 0.7 - 1e-12 else -np.inf,
            "precision=0.6": 1 + recall if precision >= 0.6 - 1e-12 else precision,
        }

    everywhere = [figures(threshold) for threshold in (*set(scores), np.inf)]
    for rule in everywhere[0]:
        chosen = figures(choose_threshold(ThresholdRule.parse(rule), rows))
        assert chosen[rule] == pytest.approx(max(figure[rule] for figure in everywhere))


@pytest.mark.parametrize("text", ["recall", "recall=90", "precision=0", "cost=1", "cost=0:1", "f1=1", "nan", "auc", ""])
def test_a_bad_rule_is_refused_with_the_good_ones(text):
    with pytest.raises(SettingsError, match="cost=FP:FN"):
        ThresholdRule.parse(text)
