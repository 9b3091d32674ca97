"""Models that were fitted on the CPU, scored on a device."""

import json
import pickle

import numpy as np
import pytest
from scipy import sparse

import fastsvm
from fastsvm import SVC, SVR, DataError, SettingsError
from fastsvm.kernels.device import choice, space
from tests.examples import ROOT
from tests.reference import kernel_matrix

MOONS = ROOT / "data" / "moons.csv"


@pytest.fixture
def rows(rng):
    x = rng.normal(size=(200, 5))
    return x, x[:, 0] * x[:, 1] + 0.3 * rng.normal(size=200)


@pytest.mark.parametrize("kernel", ["rbf", "poly", "sigmoid", "tanimoto"])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_scores_are_the_kernel_expansion(device, monkeypatch, tiles, rng, rows, kernel, form):
    monkeypatch.setattr(space, "TILE_BYTES", 1 << 14)
    monkeypatch.setattr(space, "MAX_COLUMNS", 50)
    x, y = rows
    fitted = SVR(kernel=kernel, gamma=0.1, coef0=0.5).fit(form(x), y)
    new = rng.normal(size=(111, 5))
    values = kernel_matrix(new, fitted.support_vectors_, kernel, 0.1, 3, 0.5)
    expected = (values @ fitted.dual_coef_.T)[:, 0] + fitted.intercept_
    np.testing.assert_allclose(fitted.model_.predict(form(new), device="cuda"), expected, atol=1e-11, rtol=0)
    assert sum(height * width for height, width, _ in tiles) == values.size
    assert max(height * width * 8 for height, width, _ in tiles) <= space.TILE_BYTES
    assert fitted.model_.device_notes("cuda") == []


@pytest.mark.parametrize("edges", [[0], [-0.5, 0, 0.5]])
def test_labels_scores_and_probabilities_are_the_cpus(device, tiles, rows, edges):
    x, y = rows
    model = SVC(probability=True).fit(x, np.digitize(y, edges)).model_
    for method in (model.predict, model.decision_function, model.predict_proba, model.machine_scores):
        tiles.clear()
        expected = method(x)
        assert not tiles
        np.testing.assert_allclose(method(x, device="cuda"), expected, atol=1e-9, rtol=0)
        assert tiles
    assert model.predict(x[:1], device="cuda") == model.predict(x[:1])
    assert model.predict(x[:0], device="cuda").size == 0
    assert (pickle.loads(pickle.dumps(model)).predict(x) == model.predict(x)).all()


@pytest.mark.filterwarnings("ignore:overflow")
def test_a_row_that_the_cpu_refuses_is_refused(device, rows):
    x, y = rows
    model = SVR().fit(x, y).model_
    x[7, 2] = 1e200
    with pytest.raises(DataError) as on_cpu:
        model.predict(x)
    with pytest.raises(DataError) as on_device:
        model.predict(x, device="cuda")
    assert str(on_device.value) == str(on_cpu.value)


@pytest.mark.parametrize("kernel", ["rbf", "tanimoto"])
def test_features_that_training_never_saw_still_count(device, cli, tmp_path, rng, kernel):
    def lines(width):
        for row in rng.random((60, width)):
            yield f"{int(row[0] > 0.5)} " + " ".join(f"{at}:{value}" for at, value in enumerate(row, 1))

    (tmp_path / "old.libsvm").write_text("\n".join(lines(3)))
    (tmp_path / "new.libsvm").write_text("\n".join(lines(5)))
    cli("train", "old.libsvm", "-o", "m.npz", "--kernel", kernel)
    on_cpu, on_device = (
        np.loadtxt(
            cli("predict", "m.npz", "new.libsvm", "--scores", "--device", name).stdout.split()[1:], delimiter=","
        )
        for name in ("cpu", "cuda")
    )
    np.testing.assert_allclose(on_device, on_cpu, atol=1e-12, rtol=0)


def test_predict_and_evaluate_commands(device, cli, tiles):
    cli("train", MOONS, "-o", "m.npz")
    for command in (["predict"], ["evaluate", "--json"]):
        tiles.clear()
        on_device = cli(*command, "m.npz", MOONS, "--device", "cuda")
        assert tiles and "CPU" not in on_device.output
        assert on_device.stdout == cli(*command, "m.npz", MOONS).stdout
    tiles.clear()
    with pytest.warns(UserWarning, match="train"):
        assert fastsvm.load("m.npz").evaluate(MOONS, device="cuda")["accuracy"] > 0.9
    assert tiles


def test_a_small_model_stays_on_the_cpu_and_the_commands_say_so(strict, cli, tiles):
    cli("train", MOONS, "-o", "m.npz")
    note = "Scoring stayed on the CPU, since the model has too few vectors to gain from the card."
    assert note in cli("predict", "m.npz", MOONS, "--device", "cuda").stderr
    assert note in json.loads(cli("evaluate", "m.npz", MOONS, "--device", "cuda", "--json").stdout)["notes"]
    assert not tiles


def test_only_a_large_batch_goes_to_the_device(strict, monkeypatch, tiles, rng):
    monkeypatch.setattr(choice, "LEAST_BATCH_WORK", 1e5)
    x = rng.normal(size=(1500, 4))
    model = SVR().fit(x, rng.normal(size=1500)).model_
    assert (model.predict(x[:100], device="cuda") == model.predict(x[:100])).all()
    assert not tiles and "a batch needs about" in model.device_notes("cuda")[0]
    model.predict(x, device="cuda")
    assert tiles and not model.device_notes("cuda")


@pytest.mark.parametrize(
    ("parameters", "reason"),
    [
        ({"kernel": "laplacian"}, "no matrix product"),
        ({"kernel": "chi2"}, "no matrix product"),
        ({"kernel": "linear"}, "needs no kernel values"),
        ({"kernel": kernel_matrix}, "values are given"),
        ({"gamma": 1e6}, "must come from differences"),
        ({"epsilon": 100}, "too few vectors"),
    ],
)
def test_what_the_device_lacks_is_scored_on_the_cpu(device, tiles, rows, parameters, reason):
    x, y = abs(rows[0]), rows[1]
    model = SVR(**parameters).fit(x, y).model_
    assert (model.predict(x, device="cuda") == model.predict(x)).all()
    assert not tiles and reason in model.device_notes("cuda")[0]


def test_coefficients_that_outgrow_a_tile_stay_on_the_cpu(device, monkeypatch, tiles, rows):
    monkeypatch.setattr(space, "TILE_BYTES", 1 << 14)
    model = SVC().fit(rows[0], np.arange(200) % 10).model_
    assert (model.predict(rows[0], device="cuda") == model.predict(rows[0])).all()
    assert not tiles and "too many machines" in model.device_notes("cuda")[0]


def test_an_unknown_device_is_refused(rows):
    with pytest.raises(SettingsError, match="one of cpu, cuda, not 'gpu'"):
        SVR().fit(*rows).model_.predict(rows[0], device="gpu")
