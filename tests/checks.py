"""Assertions and settings that tests in several folders use."""

import pytest
from hypothesis import settings

from tests import reference

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=60)
NAMES = ["SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM"]


def scores(estimator, x):
    return getattr(estimator, "decision_function", estimator.predict)(x)


def assert_optimal(estimator, x, y, weights=None, gram=None):
    violation, objective = reference.check(estimator, x, y, weights, gram)
    assert estimator.report_.status == "converged" and violation <= estimator.tol
    assert estimator.report_.dual_objective == pytest.approx(objective, rel=1e-9, abs=1e-9)
    return objective
