"""Every measure against scikit-learn's."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from fastsvm.errors import ModelError
from fastsvm.model.answers import Answers
from fastsvm.model.intervals import error_quantiles, half_width
from fastsvm.model.metrics import MEASURES, Comparison
from fastsvm.settings import METRICS
from tests.checks import seeded


def test_every_name_has_a_measure():
    assert {name for names in METRICS.values() for name in names} == set(MEASURES)


@seeded
@given(st.integers(0, 2**32), st.sampled_from([0, 1, None]), st.booleans())
def test_classification_measures(seed, positive, weighted):
    rng, k = np.random.default_rng(seed), 4 if positive is None else 2
    actual = np.append(np.arange(k), rng.integers(k, size=40))
    chances = rng.integers(1, 4, size=(actual.size, k)) + np.eye(k)[actual]  # with many ties
    chances /= chances.sum(axis=1, keepdims=True)
    predicted, scores = chances.argmax(axis=1), chances if positive is None else chances[:, 1] - 0.5
    w = rng.uniform(0.1, 3, actual.size) if weighted else np.ones(actual.size)
    rows = Comparison(actual, Answers(predicted, scores, chances), w, k + 1, positive)
    members, ranked = np.eye(k)[actual], chances
    if positive is not None:
        members, ranked = members[:, positive], scores if positive else -scores
    one = {"average": "macro"} if positive is None else {"pos_label": positive}
    squares = np.average(np.square(np.eye(k)[actual] - chances).sum(axis=1), weights=w)
    expected = {
        "accuracy": metrics.accuracy_score(actual, predicted, sample_weight=w),
        "balanced_accuracy": metrics.balanced_accuracy_score(actual, predicted, sample_weight=w),
        "f1": metrics.f1_score(actual, predicted, sample_weight=w, **one),
        "macro_f1": metrics.f1_score(actual, predicted, sample_weight=w, average="macro"),
        "mcc": metrics.matthews_corrcoef(actual, predicted, sample_weight=w),
        "auc": metrics.roc_auc_score(members, ranked, sample_weight=w),
        "average_precision": metrics.average_precision_score(members, ranked, sample_weight=w),
        "log_loss": metrics.log_loss(actual, chances, sample_weight=w),
        "brier": squares if k > 2 else metrics.brier_score_loss(actual, chances[:, 1], sample_weight=w),
    }
    assert {name: MEASURES[name].of(rows) for name in METRICS["classify"]} == pytest.approx(expected, abs=1e-12)


def test_the_constant_guess():
    rows = Comparison(np.repeat([0, 1], [90, 10]), Answers(np.zeros(0)), np.ones(100), 3, positive=1)
    entropy = -0.9 * np.log(0.9) - 0.1 * np.log(0.1)
    expected = {"accuracy": 0.9, "balanced_accuracy": 0.5, "f1": 2 / 11, "macro_f1": 9 / 19, "mcc": 0, "auc": 0.5}
    expected |= {"average_precision": 0.1, "log_loss": entropy, "brier": 0.09}
    assert {name: MEASURES[name].baseline(rows) for name in METRICS["classify"]} == pytest.approx(expected)
    rows = Comparison(np.array([0.0, 1, 8]), Answers(np.zeros(0)), np.ones(3))
    assert [MEASURES[name].baseline(rows) for name in METRICS["regress"]] == pytest.approx([0, (38 / 3) ** 0.5, 8 / 3])


def test_an_interval_takes_the_conformal_rank():
    errors = error_quantiles(-np.arange(19.0, 0, -1), np.ones(19))
    assert [half_width(errors, level) for level in (0.01, 0.5, 0.9, 0.95)] == [1, 10, 18, 19]
    with pytest.raises(ModelError, match=r"at most 0\.95"):
        half_width(errors, 0.96)
    assert error_quantiles(np.array([1.0, 2, 3]), np.array([4.0, 1, 1])).tolist() == [1, 1, 3]
