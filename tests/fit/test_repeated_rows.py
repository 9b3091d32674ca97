"""Equal rows are solved as one, and share its multiplier after the proof. No option may change the model by that."""

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from fastsvm import SVC
from fastsvm.fit.job import Job
from fastsvm.fit.trainer import fit
from fastsvm.preprocess.duplicates import LEAST_COPIED
from fastsvm.settings import Settings
from tests.examples import blobs

ROWS = 150
FORMS = {
    "rbf": {"gamma": 0.3},
    "nu": {"gamma": 0.3, "nu": 0.2},
    "linear": {"kernel": "linear"},
    "penalised intercept": {"kernel": "linear", "intercept_scaling": 1.0},
}


@pytest.mark.parametrize("form", FORMS)
@settings(max_examples=8, deadline=None, derandomize=True, database=None)
@given(
    seed=st.integers(0, 1000),
    classes=st.integers(2, 4),
    multiclass=st.sampled_from(["ovo", "ovr"]),
    class_weight=st.sampled_from([None, "balanced", {1: 0.5}, {0: 2.0}]),
)
@example(seed=0, classes=3, multiclass="ovr", class_weight={1: 0.5})
def test_repeated_rows_equal_rows_with_their_total_weight(form, seed, classes, multiclass, class_weight):
    rng = np.random.default_rng(seed)
    x, y = blobs(ROWS, 3, classes, seed, spread=0.8)
    copies = np.append(np.arange(ROWS), rng.integers(ROWS, size=LEAST_COPIED))
    weights = rng.uniform(0.05, 0.2, copies.size)
    chosen = Settings(multiclass=multiclass, class_weight=class_weight, tol=1e-7, **FORMS[form])
    repeated = fit(SVC()._training_data(x[copies], y[copies], weights), chosen, Job())
    weighted = fit(SVC()._training_data(x, y, np.bincount(copies, weights)), chosen, Job())
    assert repeated.report.status == weighted.report.status
    np.testing.assert_allclose(repeated.machine_scores(x), weighted.machine_scores(x), atol=1e-4)
