"""Fits on a device, judged by the same NumPy reference as the CPU's."""

import gc
import json
import weakref

import numpy as np
import pyarrow as pa
import pytest
from scipy import sparse

import fastsvm
from fastsvm import SVC, SVCCV, SVR, NotSeparableError, SettingsError
from fastsvm.kernels import function
from fastsvm.kernels.device import choice
from fastsvm.kernels.device.gram import DeviceGram
from tests.checks import NAMES, assert_optimal, scores
from tests.examples import ROOT
from tests.reference import kernel_matrix

MOONS = ROOT / "data" / "moons.csv"


def problem(name, rng, rows=500):
    """More rows than the solver takes in one float64 block."""
    x = rng.normal(size=(rows, 6)) + 3
    value = (x[:, 0] - 3) * (x[:, 1] - 3) + 0.3 * rng.normal(size=rows)
    return x, value > 0 if name.endswith("SVC") else value


def assert_like_the_cpu(kind, parameters, x, y, weights=None):
    on_device = kind(**parameters, tol=1e-5, device="cuda").fit(x, y, weights)
    on_cpu = kind(**parameters, tol=1e-5).fit(x, y, weights)
    assert (on_device.device_, on_cpu.device_) == ("cuda", "cpu")
    assert assert_optimal(on_device, x, y, weights) == pytest.approx(on_cpu.report_.dual_objective, rel=1e-5)
    np.testing.assert_allclose(scores(on_device, x), scores(on_cpu, x), atol=2e-3, rtol=0)
    return on_device, on_cpu


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("is_weighted", [False, True])
def test_every_formulation(device, rng, name, is_weighted):
    x, y = problem(name, rng)
    x[-20:], y[-20:] = x[:20], y[:20]
    weights = rng.choice([0, 0.5, 1, 1, 3], len(y)) if is_weighted else None
    assert_like_the_cpu(getattr(fastsvm, name), {"gamma": 0.2}, x, y, weights)


@pytest.mark.parametrize(
    "parameters",
    [
        {"kernel": "poly", "coef0": 1, "gamma": 0.02},
        {"kernel": "sigmoid", "gamma": 0.002},
        {"kernel": "tanimoto", "gamma": 1.0},
        {"C": np.inf, "gamma": 1.0},
    ],
    ids=str,
)
def test_other_kernels_and_the_hard_margin(device, rng, parameters):
    assert_like_the_cpu(SVC, parameters, *problem("SVC", rng))


def test_a_hard_margin_that_does_not_exist_is_refused(device, tiles, rng):
    with pytest.raises(NotSeparableError):
        SVC(C=np.inf, kernel="poly", degree=1, device="cuda").fit(*problem("SVC", rng, 100))
    assert tiles


def test_rounds_are_in_float32_and_the_proof_of_every_row_in_float64(device, tiles, rng):
    x, y = problem("SVC", rng, 2700)  # too many for one block
    fitted = SVC(gamma=0.2, device="cuda").fit(x, y)
    assert_optimal(fitted, x, y)
    assert tiles[0][2] == 32 and tiles[-1][2] == 64
    assert sum(height * width for height, width, bits in tiles if bits == 64) >= len(y) * fitted.support_.size


def test_narrow_sparse_rows(device, rng):
    x = sparse.random_array((500, 200), density=0.05, format="csr", rng=rng)
    assert_like_the_cpu(SVC, {"gamma": 0.2}, x, x @ rng.normal(size=200) > 0)


def test_many_classes_with_probabilities(device, monkeypatch, rng):
    monkeypatch.setattr("fastsvm.fit.trainer.BATCHED_MACHINE", 0)  # as for large machines; a batch draws other folds
    monkeypatch.setattr("fastsvm.fit.calibration.FOLD_TOL", 1e-5)
    x, value = problem("SVR", rng, 300)
    on_device, on_cpu = assert_like_the_cpu(
        SVC, {"gamma": 0.2, "probability": True}, x, np.digitize(value, [-0.4, 0.4])
    )
    np.testing.assert_allclose(on_device.predict_proba(x), on_cpu.predict_proba(x), atol=1e-3, rtol=0)


def test_each_class_against_the_rest(device, rng):
    x, value = problem("SVR", rng, 300)
    table = {f"x{at}": column for at, column in enumerate(x.T)} | {"label": np.digitize(value, [-0.4, 0.4])}
    on_device, on_cpu = (
        fastsvm.train(pa.table(table), multiclass="ovr", class_weight="balanced", tol=1e-6, device=name)
        for name in ("cuda", "cpu")
    )
    assert (on_device.results["device"], on_device.report.status) == ("cuda", "converged")
    np.testing.assert_allclose(on_device.machine_scores(x, device="cuda"), on_cpu.machine_scores(x), atol=1e-4, rtol=0)


def test_a_warm_start(device, rng):
    x, y = problem("SVC", rng)
    fitted = SVC(gamma=0.2, warm_start=True).fit(x, y)
    cold_steps = fitted.n_iter_[0]
    fitted.set_params(device="cuda").fit(x, y)
    assert fitted.device_ == "cuda" and fitted.n_iter_[0] < cold_steps / 5
    assert_optimal(fitted.set_params(C=4).fit(x, y), x, y)


@pytest.mark.parametrize(("offset", "name"), [(100, "cuda"), (1e7, "cpu")])
@pytest.mark.filterwarnings("ignore:The fit stayed on the CPU, since some rows lie so far out")
def test_far_clusters_get_float64_and_then_differences(device, tiles, rng, offset, name):
    x, y = problem("SVC", rng)
    x[::2] += offset
    fitted = SVC(gamma=0.2, device="cuda").fit(x, y)
    assert_optimal(fitted, x, y)
    assert fitted.device_ == name
    assert {bits for _, _, bits in tiles} == ({64} if name == "cuda" else set())


def test_a_search_agrees_and_holds_one_folds_rows_at_a_time(device, monkeypatch, rng):
    alive = weakref.WeakSet()
    counts = []
    block = DeviceGram.block

    def counting(self, *arguments):
        alive.add(self.space)
        counts.append(len(alive))
        return block(self, *arguments)

    monkeypatch.setattr(DeviceGram, "block", counting)
    x, y = problem("SVC", rng, 300)
    grid = {"Cs": [1, 10], "gammas": [0.05, 0.2], "cv": 3, "tol": 1e-6, "n_jobs": 2}
    gc.disable()  # a cycle of references would keep a fold's rows on the card
    try:
        on_device = SVCCV(**grid, device="cuda").fit(x, y)
    finally:
        gc.enable()
    on_cpu = SVCCV(**grid).fit(x, y)
    assert len(counts) > 12 and max(counts) == 1
    assert on_device.best_params_ == on_cpu.best_params_
    assert on_device.cv_results_["mean_test_score"] == pytest.approx(on_cpu.cv_results_["mean_test_score"])


def test_the_commands_write_the_same_file_which_needs_no_card(device, cli, monkeypatch):
    summary = cli("train", MOONS, "-o", "card.npz", "--tol", 1e-7, "--device", "cuda").stdout
    assert "Device   cuda" in summary and "CPU" not in summary
    assert "Device" not in cli("train", MOONS, "-o", "cpu.npz", "--tol", 1e-7).stdout
    with np.load("card.npz") as on_device, np.load("cpu.npz") as on_cpu:
        assert on_device.files == on_cpu.files
        assert not any(b"cuda" in on_device[name].tobytes().replace(b"\0", b"") for name in on_device.files)
    assert fastsvm.load("card.npz").settings == fastsvm.load("cpu.npz").settings
    monkeypatch.delattr("fastsvm.kernels.device.card.open_cuda")
    assert cli("predict", "card.npz", MOONS).stdout == cli("predict", "cpu.npz", MOONS).stdout


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_tune_with_a_holdout(device, cli, tiles):
    options = ("-C", "1,10", "--gamma", 0.5, "--cv", 3, "--holdout", 0.2, "--tol", 1e-6, "--json")
    on_device = json.loads(cli("tune", MOONS, "-o", "m.npz", *options, "--device", "cuda").stdout)
    assert {160, 80, 240, 60, 300} <= {height for height, _, _ in tiles}  # both sides of each split, and the refit
    on_cpu = fastsvm.tune(MOONS, C=[1, 10], gamma=0.5, cv=3, holdout=0.2, tol=1e-6).results
    assert (on_device["device"], on_cpu["device"]) == ("cuda", "cpu")
    assert (on_device["best"], on_device["cv_score"]) == (on_cpu["best"], on_cpu["cv_score"])
    assert on_device["holdout"]["accuracy"] == on_cpu["holdout"]["accuracy"]


def test_a_small_fit_stays_on_the_cpu_and_says_so(strict, cli, tiles):
    summary = cli("train", MOONS, "-o", "m.npz", "--device", "cuda").stdout
    assert "The fit stayed on the CPU, since at this width a machine needs about" in summary
    with pytest.warns(UserWarning, match="stayed on the CPU"):
        model = fastsvm.train(MOONS, device="cuda")
    assert model.results["device"] == "cpu" and not tiles
    assert model.report.dual_objective == fastsvm.train(MOONS).report.dual_objective


def test_each_machine_is_placed_by_its_own_size(strict, monkeypatch, tiles, rng):
    monkeypatch.setattr(choice, "LEAST_MACHINE_WORK", 0.15 * 200**2)
    x = rng.normal(size=(350, 6))
    y = np.repeat([0, 1, 2], [250, 50, 50])
    with pytest.warns(UserWarning, match="1 of 3 machines stayed on the CPU"):
        fitted = SVC(gamma=0.2, device="cuda").fit(x, y)
    assert_optimal(fitted, x, y)
    assert fitted.device_ == "cuda" and max(height for height, _, _ in tiles) == 300


@pytest.mark.parametrize(
    ("kernel", "reason"),
    [
        ("laplacian", "no matrix product"),
        ("chi2", "no matrix product"),
        ("linear", "needs no kernel values"),
        (kernel_matrix, "values are given"),
    ],
)
def test_a_kernel_that_the_device_lacks_stays_on_the_cpu(device, tiles, rng, kernel, reason):
    x, y = problem("SVR", rng, 100)
    with pytest.warns(UserWarning, match=reason):
        fitted = SVR(kernel=kernel, device="cuda").fit(abs(x), y)
    assert fitted.device_ == "cpu" and not tiles
    assert (fitted.predict(abs(x)) == SVR(kernel=kernel).fit(abs(x), y).predict(abs(x))).all()


def test_a_curve_that_the_device_does_not_know_is_an_obstacle(monkeypatch):
    monkeypatch.setattr(function.Sigmoid, "formula", lambda self, direct: function.Formula(function.DOT, 99, 1.0))
    assert choice.obstacle(function.Sigmoid(), None) == "the device lacks the sigmoid kernel"


def test_wide_sparse_rows_stay_on_the_cpu(device, tiles, rng):
    x = sparse.random_array((200, 20_000), density=0.001, format="csr", rng=rng)
    with pytest.warns(UserWarning, match="wide and sparse"):
        SVC(device="cuda").fit(x, np.arange(200) % 2).predict(x)
    assert not tiles


@pytest.mark.parametrize(
    ("parameters", "message"),
    [({"device": "gpu"}, "one of cpu, cuda"), ({"device": "cuda", "client": "local"}, "the cluster or the cuda")],
)
def test_bad_devices_are_refused(rng, parameters, message):
    with pytest.raises(SettingsError, match=message):
        SVC(**parameters).fit(*problem("SVC", rng, 20))
    with pytest.raises(SettingsError, match=message):
        fastsvm.train(MOONS, **parameters)
