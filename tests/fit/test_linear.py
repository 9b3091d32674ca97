"""The solver in w, against a general QP solver, LIBLINEAR and the reference KKT check."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import svm
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import check_estimator

import fastsvm
from fastsvm import SVC, SVR, LinearSVC, LinearSVR, SettingsError, load
from fastsvm.cli.render.explain_plot import draw
from fastsvm.explain.findings import investigate
from fastsvm.fit import assembly
from fastsvm.fit.job import Job
from fastsvm.fit.preparation import TrainingData
from fastsvm.fit.trainer import fit
from fastsvm.settings import Settings
from fastsvm.tables.dataset import read_dataset
from fastsvm.tables.options import ReadOptions, Roles
from tests import reference
from tests.examples import blobs


def awkward(kind, rows=120):
    rng = np.random.default_rng(3)
    x = rng.normal(size=(rows, 400 if kind == "wide" else 5))
    score = x[:, 0] - x[:, 1] + 0.5
    y = np.sign(score if kind == "separable" else score + rng.normal(size=rows))
    if kind == "unscaled":
        x = x * [1e3, 1, 1e-3, 30, 1] + [0, 100, 0, 0, 5]
    if kind == "collinear":
        x = np.c_[x, x[:, 0], x[:, 1] + x[:, 2], np.ones(rows)]
    return x, y


def primal(estimator, x, y, power):
    w = np.append(estimator.coef_, estimator.intercept_)
    return w @ w / 2 + estimator.C * (np.maximum(1 - y * estimator.decision_function(x), 0) ** power).sum()


@pytest.mark.parametrize("power", [1, 2])
@pytest.mark.parametrize("kind", ["plain", "unscaled", "collinear", "separable", "wide"])
def test_the_objective_is_that_of_a_qp_solver(kind, power):
    x, y = awkward(kind)
    C = 100.0 if kind == "separable" else 1.0
    fitted = LinearSVC(C=C, loss="hinge" if power == 1 else "squared_hinge", tol=1e-6).fit(x, y)
    rows, width = len(x), x.shape[1] + 1
    quadratic = np.diag(np.r_[np.ones(width), np.full(rows, 2 * C * (power - 1))])
    linear = np.r_[np.zeros(width), np.full(rows, C * (2 - power))]
    margins = np.c_[-y[:, None] * np.c_[x, np.ones(rows)], -np.eye(rows)]
    inequalities = np.vstack([margins, np.c_[np.zeros((rows, width)), -np.eye(rows)]])
    _, best = reference.solve_qp(quadratic, linear, [], [], inequalities, np.r_[-np.ones(rows), np.zeros(rows)])
    assert fitted.report_.status == "converged"
    assert fitted.report_.dual_objective == pytest.approx(best, rel=1e-7)
    assert primal(fitted, x, y, power) == pytest.approx(best, rel=1e-4)


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
@pytest.mark.parametrize(
    "more", [{}, {"fit_intercept": False}, {"intercept_scaling": 3, "class_weight": {0: 3.0, 2: 0.5}}]
)
def test_classes_against_the_rest_agree_with_liblinear(loss, more):
    x, y = blobs(150, 4, 3, spread=2)
    ours = LinearSVC(loss=loss, tol=1e-8, **more).fit(x, y)
    theirs = svm.LinearSVC(loss=loss, tol=1e-9, dual=True, max_iter=10**7, random_state=0, **more).fit(x, y)
    np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=1e-5)
    np.testing.assert_allclose(ours.decision_function(x), theirs.decision_function(x), atol=1e-4)


@pytest.mark.parametrize("loss", ["epsilon_insensitive", "squared_epsilon_insensitive"])
def test_regression_agrees_with_liblinear(loss, rng):
    x = rng.normal(size=(200, 4))
    y = x[:, 0] + 2 + rng.normal(size=200)
    ours = LinearSVR(loss=loss, epsilon=0.2, tol=1e-8).fit(x, y)
    theirs = svm.LinearSVR(loss=loss, epsilon=0.2, tol=1e-11, dual=True, max_iter=10**7, random_state=0).fit(x, y)
    np.testing.assert_allclose(ours.predict(x), theirs.predict(x), atol=1e-5)


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
def test_sparse_text_agrees_with_liblinear(loss, rng):
    x = sparse.random_array((400, 5000), density=0.01, format="csr", rng=rng)
    y = np.arange(400) % 3
    ours = LinearSVC(loss=loss, tol=1e-7).fit(x, y)
    theirs = svm.LinearSVC(loss=loss, tol=1e-9, max_iter=10**6, random_state=0).fit(x, y)
    np.testing.assert_allclose(ours.decision_function(x), theirs.decision_function(x), atol=1e-5)


@pytest.mark.parametrize(("rows", "C"), [(300, 1), (300, 1000), (6000, 100)])
@pytest.mark.parametrize("scaling", [None, 1.0])
def test_the_squared_hinge_on_wide_rows_ends_where_the_gradient_is_zero(rows, C, scaling, rng):
    """Coordinate descent settles the first case. Conjugate gradients finish the others, the last preconditioned."""
    commonness = np.minimum(1, 3 / np.arange(1, 2501))
    x = sparse.csr_array((rng.random((rows, 2500)) < commonness) / 4)
    y = np.where(x[:, :50].sum(axis=1) + rng.normal(size=rows) > 2.5, 1, -1)
    settings = Settings(kernel="linear", C=C, loss="squared-hinge", intercept_scaling=scaling, tol=1e-8)
    model = fit(SVC()._training_data(x, y, None), settings, Job())
    pulls = 2 * C * y * np.maximum(1 - y * model.decision_function(x), 0)
    assert model.report.status == "converged"
    np.testing.assert_allclose(model.machines.hyperplanes().toarray()[0], pulls @ x, atol=1e-5 * C)
    assert pulls.sum() == pytest.approx(model.machines.intercepts[0] if scaling else 0, abs=1e-5 * C)


@pytest.mark.parametrize("estimator", [SVC, SVR])
@pytest.mark.parametrize("kind", ["plain", "unscaled", "collinear", "separable"])
def test_many_rows_pass_the_kkt_check_on_any_number_of_threads(estimator, kind, rng):
    x, y = awkward(kind, 60_000)
    target = y if estimator is SVC else y + x[:, 4]
    weights = rng.uniform(0.001, 0.1, len(y))
    one, two = (estimator(kernel="linear", n_jobs=count).fit(x, target, weights) for count in (1, 2))
    centred = x - x.mean(axis=0)
    violation, objective = reference.score(
        one, target, lambda rows, support, beta: centred[rows] @ (beta @ centred[support]), weights
    )
    assert one.report_.status == "converged" and violation <= 1e-3
    assert one.report_.dual_objective == pytest.approx(objective, rel=1e-8)
    assert np.max(one.n_iter_) < 1000  # passes, where SMO would need a step for each support vector
    assert np.array_equal(one.dual_coef_, two.dual_coef_)


@pytest.mark.parametrize("estimator", [SVC, SVR])
@pytest.mark.parametrize("kind", ["plain", "separable"])
def test_a_few_thousand_rows_pass_the_kkt_check_and_heed_max_iter(estimator, kind):
    x, y = awkward(kind, 3000)
    fitted = estimator(kernel="linear").fit(x, y)
    violation, _ = reference.score(fitted, y, lambda rows, support, beta: x[rows] @ (beta @ x[support]))
    assert fitted.report_.status == "converged" and violation <= 1e-3
    with pytest.warns(ConvergenceWarning):
        assert np.max(estimator(kernel="linear", max_iter=2).fit(x, y).n_iter_) == 2
    assert estimator(kernel="linear", max_iter=200).fit(x, y).report_.status == "converged"  # passes, not SMO steps


@pytest.mark.parametrize("loss", ["epsilon_insensitive", "squared_epsilon_insensitive"])
def test_a_column_of_timestamps_leaves_a_good_model_though_float64_cannot_prove_it(loss, rng):
    x = rng.normal(size=(5000, 3))
    y = x[:, 0] + rng.normal(size=5000) / 2
    x[:, 2] = 1.7e9 + 1e7 * x[:, 2]
    with pytest.warns(ConvergenceWarning):
        fitted = LinearSVR(loss=loss).fit(x, y)
    least_squares = x @ np.linalg.lstsq(x, y)[0]
    assert np.abs(fitted.predict(x) - least_squares).mean() < 0.05


@pytest.mark.parametrize(("loss", "scaling"), [("hinge", 1.0), ("squared-hinge", 1.0), ("squared-hinge", None)])
@pytest.mark.parametrize("status", ["max_iter", "time_limit"])
def test_a_fit_that_is_cut_short_still_predicts_well(loss, scaling, status, tmp_path):
    x, y = awkward("separable", 3000)
    data = SVC()._training_data(x + 3, y, None)
    max_iter = 3 if status == "max_iter" else -1
    settings = Settings(kernel="linear", C=100, loss=loss, intercept_scaling=scaling, max_iter=max_iter)
    fit(data, settings, Job(time_limit=1e-9 if status == "time_limit" else None)).save(tmp_path / "model.npz")
    model = load(tmp_path / "model.npz")
    assert model.report.status == status
    assert (model.predict(x + 3) == y).mean() > 0.97


@pytest.mark.parametrize("estimator", [LinearSVC(loss="hinge", warm_start=True), LinearSVR(warm_start=True)])
def test_a_warm_start_at_the_optimum_takes_no_step(estimator):
    x, y = awkward("plain", 2000)
    first = estimator.fit(x + 20, y).coef_
    assert estimator.fit(x + 20, y).n_iter_ == 0
    np.testing.assert_allclose(estimator.coef_, first, atol=1e-8)


@pytest.mark.parametrize("estimator", [LinearSVC(), LinearSVR()])
def test_scikit_learns_checks_pass(estimator):
    check_estimator(estimator)


@pytest.mark.parametrize("given", [{"penalty": "l1"}, {"multi_class": "crammer_singer"}])
def test_other_objectives_are_refused(given):
    with pytest.raises(SettingsError, match="is not supported"):
        LinearSVC(**given).fit(*blobs(20))


def test_a_kernel_machine_against_the_rest_is_the_two_class_one():
    x, y = blobs(900, 300, 3, spread=12)
    model = fit(SVC()._training_data(x, y, None), Settings(gamma=1e-5, multiclass="ovr", tol=1e-7), Job())
    for code in range(3):
        expected = svm.SVC(gamma=1e-5, tol=1e-7).fit(x, y == code).decision_function(x)
        np.testing.assert_allclose(model.decision_function(x)[:, code], expected, atol=1e-4)


@pytest.mark.parametrize("task", ["classify", "regress"])
@pytest.mark.parametrize("loss", ["hinge", "squared-hinge"])
@pytest.mark.parametrize("scaling", [None, 0.0, 2.0])
def test_explain_proves_a_saved_w_and_no_other(task, loss, scaling, tmp_path, monkeypatch):
    monkeypatch.setattr(assembly, "MOST_VECTOR_BYTES", 0)
    x, y = blobs(200, 3, 3, spread=2)
    path = str(tmp_path / "rows.csv")
    np.savetxt(path, np.c_[x, y], delimiter=",", header="a,b,c,label", comments="", fmt="%.6g")
    more = {"multiclass": "ovr", "class_weight": "balanced", "probability": True} if task == "classify" else {}
    data = TrainingData.of(read_dataset(path, ReadOptions(), Roles(task=task)))
    settings = Settings(task, "linear", loss=loss, intercept_scaling=scaling, tol=1e-6, **more)
    fit(data, settings, Job()).save(tmp_path / "model.npz")
    model = load(tmp_path / "model.npz")
    assert model.machines.vector_count == model.machines.count < model.report.n_support
    proof = investigate(model, path, ReadOptions()).to_json()["recomputed"]
    assert proof["satisfied"]
    assert proof["dual_objective"] == pytest.approx(model.report.dual_objective, rel=1e-8)
    assert proof["primal_objective"] == pytest.approx(model.report.dual_objective, rel=1e-5)
    model = load(tmp_path / "model.npz")
    model.machines.vectors[0, 0] += 1e-3
    assert investigate(model, path, ReadOptions()).is_disproved


def test_the_command_says_that_a_model_stores_w(tmp_path):
    x, y = blobs(100, 3, 3)
    LinearSVC().fit(x, y).save(path := tmp_path / "model.npz")
    command = [sys.executable, "-m", "fastsvm", "explain", str(path)]
    assert "stores w" in subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert json.loads(subprocess.check_output([*command, "--json"]))["settings"]["loss"] == "squared-hinge"


def test_w_is_not_drawn_as_a_support_vector(tmp_path):
    pytest.importorskip("matplotlib")
    LinearSVC().fit(*blobs(100, 2)).save(path := tmp_path / "model.npz")
    with pytest.raises(SettingsError, match="stores w"):
        draw(investigate(load(path), None, ReadOptions()), str(tmp_path / "plot.png"), 1)


@pytest.mark.parametrize("estimator", [LinearSVC(), LinearSVR(), SVC(kernel="linear"), SVR(kernel="linear", epsilon=9)])
@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("rows", [1, 300])
def test_a_value_that_is_not_finite_is_refused_even_where_its_weight_is_zero(estimator, value, rows):
    x, y = blobs(300, 3, 3)
    x[:, 1] = 0
    fitted = estimator.fit(x, y)
    x[0, 1] = value
    with pytest.raises(ValueError, match=r"NaN|infinity"):
        fitted.predict(x[:rows])


@pytest.mark.parametrize("rows", [1000, 5000, 10_000])
def test_svc_keeps_a_good_plane_where_a_huge_column_stalls_it(rows, rng):
    x = rng.normal(size=(rows, 4))
    y = np.sign(x[:, 0] + 0.2 * rng.normal(size=rows))
    plain = SVC(kernel="linear").fit(x[:, :3], y)
    x[:, 3] *= 1e9
    with pytest.warns(ConvergenceWarning, match="duality gap"):
        fitted = SVC(kernel="linear").fit(x, y)
    objective = (fitted.coef_**2).sum() / 2 + np.maximum(1 - y * fitted.decision_function(x), 0).sum()
    assert objective <= 1.001 * plain.report_.dual_objective
    assert objective - fitted.report_.dual_objective == pytest.approx(fitted.report_.duality_gap, rel=1e-3, abs=1e-6)


def test_a_middle_class_against_the_rest_gets_the_squared_hinge_or_a_warning(rng):
    x = rng.normal(size=600)
    table = pd.DataFrame({"x": x, "label": np.digitize(x, [-0.5, 0.5])})
    assert fastsvm.train(table, kernel="linear", multiclass="ovr").settings.loss == "squared-hinge"
    with pytest.warns(UserWarning, match="the same score for '1':"):
        fastsvm.train(table, kernel="linear", multiclass="ovr", loss="hinge")


def test_a_hard_margin_against_the_rest_keeps_its_loss():
    table = pd.DataFrame({"a": [0.0, 5.5, 0.5], "b": [0.5, 0.0, 5.5], "label": ["p", "q", "r"]})
    model = fastsvm.train(pd.concat([table] * 3), kernel="linear", multiclass="ovr", C=np.inf)
    assert model.settings.formulation == "hard-margin SVC"


def test_a_width_that_is_padded_further_reaches_the_same_optimum(rng):
    x = rng.normal(size=(1500, 250))
    y = x[:, 0] + rng.normal(size=1500) > 0
    ours = LinearSVC(C=0.1, tol=1e-8).fit(x, y)
    theirs = svm.LinearSVC(C=0.1, tol=1e-10, dual=False).fit(x, y)
    np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=1e-5)
