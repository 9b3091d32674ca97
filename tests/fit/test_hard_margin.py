import json
import pickle

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import linprog

from fastsvm import SVC, NotSeparableError, SettingsError
from tests import reference
from tests.checks import assert_optimal
from tests.examples import DATA, blobs

XOR = np.array([[0.0, 0], [1, 1], [0, 1], [1, 0]]), np.array([0, 0, 1, 1])


def hard(kernel="linear", **parameters):
    return SVC(C=float("inf"), kernel=kernel, **parameters)


def constraints(x, signs):
    """y (w x + b) >= 1 as G (w, b) <= h."""
    return -signs[:, None] * np.column_stack([x, np.ones(len(x))]), -np.ones(len(x))


def assert_evidence(error, x, y):
    rows, weights = np.array(error.rows), np.array(error.weights)
    assert rows.size <= x.shape[1] + 2 and (weights > 0).all() and error.labels == y[rows].tolist()
    first = y[rows] == y[rows[0]]
    assert (weights[first].sum(), weights[~first].sum()) == pytest.approx((1, 1), abs=1e-12)
    np.testing.assert_allclose(weights[first] @ x[rows[first]], weights[~first] @ x[rows[~first]], atol=1e-9)


def assert_matches_qp(svc, x, signs):
    """The QP solver needs the data centred, and in units that make w about 1 long."""
    width, centre, unit = x.shape[1], x.mean(axis=0), np.linalg.norm(svc.coef_)
    rows, limits = constraints(x - centre, signs)
    solution, minimum = reference.solve_qp(
        np.diag([1.0] * width + [0]), np.zeros(width + 1), [], [], rows, limits / unit
    )
    assert svc.report_.status == "converged" and svc.report_.dual_objective == pytest.approx(
        minimum * unit**2, rel=1e-6
    )
    np.testing.assert_allclose(np.append(svc.coef_, svc.decision_function([centre])) / unit, solution, atol=1e-5)


def test_the_textbook_example():
    svc = hard().fit([[3, 3], [4, 3], [1, 1]], [1, 1, -1])
    assert svc.support_.tolist() == [2, 0]
    found = [*svc.dual_coef_[0], *svc.coef_[0], *svc.intercept_, svc.report_.dual_objective, svc.report_.duality_gap]
    assert found == pytest.approx([-0.25, 0.25, 0.5, 0.5, -2, 0.25, 0], abs=1e-9)
    assert svc.decision_function([[4, 3], [4, 1], [3, 1]]) == pytest.approx([1.5, 0.5, 0], abs=1e-9)
    assert svc.predict([[3, 1]]).tolist() == [1]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("shape", [(6, 2), (20, 10), (100, 50), (200, 50), (30, 80), (200, 100)])
def test_the_verdict_agrees_with_a_linear_programme(shape, seed):
    rng = np.random.default_rng(seed)
    x, signs = rng.normal(size=shape), rng.permutation(shape[0]) % 2 * 2.0 - 1
    if linprog(np.zeros(shape[1] + 1), *constraints(x, signs), bounds=(None, None)).status == 0:
        assert_matches_qp(hard().fit(x, signs), x, signs)
    else:
        with pytest.raises(NotSeparableError) as refusal:
            hard().fit(x, signs)
        assert_evidence(refusal.value, x, signs)


@pytest.mark.parametrize("margin", [1e-1, 1e-2, 1e-3, 1e-4])
@pytest.mark.parametrize("shape", [(200, 50), (200, 3), (40, 60), (2000, 10)])
def test_thin_margins(shape, margin, rng):
    x, signs = rng.normal(size=shape), np.arange(shape[0]) % 2 * 2.0 - 1
    half = shape[0] // 2
    x[1:half:2] = x[0:half:2]  # twins across the boundary fix the margin's width
    x[:, 0] = signs * (margin / 2 * np.linalg.norm(x, axis=1).max() + np.abs(x[:, 0]) * (np.arange(shape[0]) >= half))
    rotation, half_width = np.linalg.qr(rng.normal(size=(shape[1], shape[1])))[0], abs(x[0, 0])
    x = x @ rotation + 5
    svc = hard().fit(x, signs)
    assert svc.report_.status == "converged"
    np.testing.assert_allclose(svc.coef_[0] * half_width, rotation[0], atol=1e-6)
    if shape[0] > shape[1]:  # the QP solver gives up on the wide problems, where the exact answer above must do
        assert_matches_qp(svc, x, signs)


def test_xor_is_refused_with_its_evidence(cli):
    with pytest.raises(NotSeparableError, match="-C") as refusal:
        hard().fit(*XOR)
    assert_evidence(pickle.loads(pickle.dumps(refusal.value)), *XOR)
    result = cli("train", DATA / "xor.csv", "-o", "m.npz", "--kernel", "linear", "--hard-margin", "--json", code=1)
    assert json.loads(result.stdout)["weights"] == pytest.approx([0.5] * 4) and "row 3" in result.stderr


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_few_flipped_labels_among_many(form, rng):
    x = rng.normal(size=(5000, 20)) * (rng.random((5000, 20)) < 0.2)
    y = (x.sum(axis=1) > 0.1) ^ (np.arange(5000) < 10)
    with pytest.raises(NotSeparableError) as refusal:
        hard().fit(form(x), y)
    assert_evidence(refusal.value, x, y)


@pytest.mark.parametrize("kernel", ["rbf", "poly", "laplacian"])
def test_other_kernels_separate_what_a_line_cannot(kernel):
    x, y = blobs(60, 5, classes=3, spread=2)
    svc = hard(kernel, gamma=1.0, coef0=1).fit(x, y)
    assert_optimal(svc, x, y)
    assert svc.score(x, y) == 1


def test_equal_rows_of_two_classes_defeat_every_kernel():
    with pytest.raises(NotSeparableError) as refusal:
        hard("rbf").fit([[0.0], [1], [2], [1], [5]], ["a", "a", "b", "b", "b"])
    heavy = [row for row, weight in zip(refusal.value.rows, refusal.value.weights, strict=True) if weight > 0.99]
    assert heavy == [1, 3] and refusal.value.distance <= refusal.value.floor


def test_an_indefinite_kernel_is_refused():
    with pytest.raises(SettingsError, match="positive semidefinite"):
        hard("sigmoid").fit(*XOR)
