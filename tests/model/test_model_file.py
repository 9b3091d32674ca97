"""What the file's layout allows, and what loading does not do."""

import zipfile
from dataclasses import fields, replace

import numpy as np
import pytest

from fastsvm import SVC, load
from fastsvm.model import schema
from fastsvm.model.machines import Machines, one_against_rest
from fastsvm.model.report import Report
from fastsvm.model.terms import Terms
from fastsvm.settings import Settings
from tests.examples import MODELS, blobs
from tests.reference import kernel_matrix


def test_the_schema_has_a_place_for_every_setting_and_figure():
    assert {field.name for field in fields(Settings)} - {"class_weight"} == set(schema.SETTINGS_KEYS.values())
    assert {field.name for field in fields(Report)} == set(schema.REPORT_KEYS.values())


@pytest.mark.parametrize("name", ["probabilities", "two_probabilities"])
def test_a_format_1_model_with_probabilities_still_predicts_the_most_probable_class(name):
    assert load(MODELS / f"{name}.npz").settings.decide == "probable"


@pytest.mark.parametrize("is_old", [True, False])
def test_an_unknown_member_is_not_read(is_old, tmp_path):
    path = tmp_path / "m.npz"
    path.write_bytes((MODELS / "c_svc.npz").read_bytes())
    if not is_old:
        load(path).save(path)
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("extra.npy", b"not an array")
    assert load(path).report.status == "converged"


def test_machines_against_the_rest_over_vectors_that_are_no_training_rows(tmp_path, rng):
    x, y = blobs(classes=3)
    vectors, weights, intercepts = rng.normal(size=(5, 4)), rng.normal(size=(3, 5)), rng.normal(size=3)
    owners, positions = np.nonzero(weights)
    machines = Machines(vectors, Terms.of(3, owners, positions, weights.ravel()), intercepts, one_against_rest(3))
    model = SVC(gamma=0.2, probability=True).fit(x, y).model_
    replace(model, machines=machines, report=Report("imported", 0, 4, 5)).save(tmp_path / "m.npz")
    model = load(tmp_path / "m.npz")
    scores = kernel_matrix(x, vectors, gamma=0.2) @ weights.T + intercepts
    np.testing.assert_allclose(model.decision_function(x), scores, atol=1e-12)
    assert model.predict(x).tolist() == [model.predict(row[None])[0] for row in x] == scores.argmax(axis=1).tolist()
    chances = 1 / (1 + np.exp(-scores * model.calibration[:, 0] - model.calibration[:, 1]))
    np.testing.assert_allclose(model.predict_proba(x), chances / chances.sum(axis=1)[:, None], atol=1e-6)
