"""Compressed models, against the full ones on rows that neither has seen."""

import json
import math
import tracemalloc
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

from fastsvm import SVC, SVR, DataError, ModelError, OneClassSVM, SettingsError, load
from fastsvm.compress import basis
from fastsvm.compress.compression import compress
from fastsvm.kernels.function import Rbf
from fastsvm.runtime.threads import Threads
from tests.examples import DATA, blobs, wave, write_csv


@pytest.fixture(scope="module")
def fitted():
    x, y = blobs(22_000, 3, spread=1.5)
    return SVC(C=3).fit(x[:2000], y[:2000]).model_, x[2000:12_000], x[12_000:]


def share_alike(small, model, rows):
    return np.mean(small.predict(rows) == model.predict(rows))


def test_the_basis_is_the_ridge_solution_on_its_vectors(rng):
    x = rng.normal(size=(1500, 5))
    gram = np.exp(-0.3 * np.square(x[:, None] - x).sum(axis=2))
    sums = gram @ rng.normal(size=(1500, 2))
    found = basis.Basis(x, sums, Rbf(0.3), 150, Threads(2))
    found.grow_to(7)
    found.grow_to(150)
    chosen = found.chosen
    assert len(set(chosen)) == 150 and chosen[0] == np.square(sums).sum(axis=1).argmax()
    across, among = gram[:, chosen], gram[np.ix_(chosen, chosen)]
    expected = np.linalg.solve(
        across.T @ across + basis.PENALTY * among, across.T @ sums + basis.PENALTY * sums[chosen]
    )
    np.testing.assert_allclose(across @ found.coefficients(), across @ expected, atol=1e-6)


@pytest.mark.parametrize("wanted", [None, 0.95, 0.999])
def test_the_agreement_holds_on_new_rows(fitted, wanted):
    model, rows, new_rows = fitted
    small, agreement, notes = compress(model, rows, wanted)
    wanted = wanted or 0.995
    assert small.report.n_support < model.report.n_support / 10 and not notes
    assert wanted <= agreement == pytest.approx(share_alike(small, model, rows))
    assert share_alike(small, model, new_rows) >= wanted - 3 * math.sqrt((1 - wanted) / len(new_rows))


def test_few_rows_do_not_pass_by_luck(fitted):
    model, rows, new_rows = fitted
    small, _, notes = compress(model, rows[:30])
    assert share_alike(small, model, new_rows) > 0.985 and "only 30 rows" in notes[0]


def test_the_result_is_an_ordinary_model_without_a_proof(fitted, tmp_path):
    model, rows, _ = fitted
    small = compress(replace(model, threshold=0.4), rows, vectors=25).model
    small.save(tmp_path / "small.npz")
    loaded = load(tmp_path / "small.npz")
    assert (loaded.report.status, loaded.report.n_support, loaded.threshold) == ("compressed", 25, 0.4)
    assert loaded.machines.dual is None and math.isnan(loaded.report.kkt_violation)
    assert np.array_equal(loaded.decision_function(rows), small.decision_function(rows))
    assert compress(loaded, rows, vectors=10).model.report.n_support == 10


def test_threads_change_no_bit(fitted):
    model, rows, _ = fitted
    one, many = (compress(model, rows, vectors=150, n_jobs=count).model for count in (1, 5))
    assert np.array_equal(one.machines.terms.coefficients, many.machines.terms.coefficients)


@pytest.mark.parametrize(
    "estimator", [SVC(kernel="laplacian", gamma=0.2), SVC(kernel="poly", coef0=1), SVC(), OneClassSVM(nu=0.3)]
)
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_other_kernels_classes_and_layouts(estimator, form):
    x, y = blobs(8000, 3, classes=3, spread=1.5)
    model = estimator.fit(form(x[:1000]), y[:1000]).model_
    small = compress(model, form(x[1000:4000]), 0.97).model
    assert small.report.n_support < model.report.n_support / 3 and share_alike(small, model, x[4000:]) > 0.96


def test_a_regression_keeps_its_error():
    x, y = wave(8000, 2)
    model = replace(SVR().fit(x[:2000], y[:2000]).model_, errors=np.array([0.1, 0.3]))
    small, agreement, _ = compress(model, x[2000:5000], target=y[2000:5000])
    full_error, small_error = (np.square(each.predict(x[5000:]) - y[5000:]).mean() for each in (model, small))
    assert small.report.n_support < model.report.n_support / 10 and agreement >= 0.995
    assert small_error < 1.02 * full_error and small.errors is not None
    rough, _, notes = compress(model, x, vectors=2)
    assert rough.errors is None and "in cross-validation" in notes[1]


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_linear_model_becomes_w(classes, form, tmp_path):
    x, y = blobs(classes=classes)
    model = SVC(kernel="linear").fit(form(x), y).model_
    compress(model, x).model.save(tmp_path / "w.npz")
    small = load(tmp_path / "w.npz")
    assert small.report.n_support == model.machines.count
    np.testing.assert_allclose(small.machine_scores(x), model.machine_scores(x), rtol=0, atol=1e-13)


def test_where_little_can_be_saved_the_model_is_unchanged(rng):
    x = rng.normal(size=(3300, 6))
    model = SVC(gamma=1, C=100).fit(x[:300], np.arange(300) % 2).model_
    small, agreement, notes = compress(model, x[300:])
    assert small is model and agreement == 1 and notes[0].startswith("Little can be saved")


def test_memory_is_kept_to():
    x, y = blobs(6000, 8, spread=4)
    model = SVC(gamma=0.05).fit(x[:5000], y[:5000]).model_
    compress(model, x[5000:], vectors=5)
    tracemalloc.start()
    small, _, notes = compress(model, x[5000:], 1.0, memory=25)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 25e6 and small is model and "--memory" in notes[0]
    with pytest.raises(SettingsError, match="Raise --memory"):
        compress(model, x, vectors=2000, memory=25)


def test_refusals(fitted):
    model, rows, _ = fitted
    x, y = blobs()
    for request in ({"agreement": 99.5}, {"vectors": 0}, {"agreement": 0.9, "vectors": 3}, {"memory": -1}):
        with pytest.raises(SettingsError):
            compress(model, rows, **request)
    with pytest.raises(DataError, match="no rows"):
        compress(model, rows[:0])
    with pytest.raises(ModelError, match="sigmoid kernel is indefinite"):
        compress(SVC(kernel="sigmoid").fit(x, y).model_, x)
    with pytest.raises(ModelError, match="precomputed"):
        compress(SVC(kernel="precomputed").fit(x @ x.T, y).model_, x @ x.T)


@pytest.mark.parametrize(("name", "options"), [("moons.csv", []), ("rents.csv", ["--target", "rent"])])
def test_the_command_and_those_after_it(cli, name, options):
    cli("train", DATA / name, "-o", "m.npz", *options)
    result = json.loads(cli("compress", "m.npz", DATA / name, "-o", "s.npz", "--agreement", 0.98, "--json").stdout)
    assert result["n_support"] == load("s.npz").report.n_support < result["n_support_before"]
    assert result["agreement"] >= 0.98 and "trained on" in " ".join(result["notes"])
    assert "compressed, without a proof" in cli("explain", "s.npz", DATA / name).stdout
    cli("evaluate", "s.npz", DATA / name)
    cli("predict", "s.npz", DATA / name, "--reasons", 1)
    cli("convert", "s.npz", "s.onnx")
    cli("compress", "m.npz", DATA / name, "-o", "m.npz", code=1)


def test_a_long_file_is_sampled_throughout(cli, monkeypatch):
    monkeypatch.setattr("fastsvm.compress.agreement.MOST_ROWS", 2000)
    monkeypatch.setattr("fastsvm.tables.batches._BATCH_CELLS", 2000)
    x, y = wave(6000, 2)
    order = x[:, 0].argsort()
    cli("train", write_csv("train.csv", x[:500], y[:500]), "-o", "m.npz")
    cli("compress", "m.npz", write_csv("sorted.csv", x[order], y[order]), "-o", "s.npz")
    full, small = load("m.npz").predict(x), load("s.npz").predict(x)
    assert np.square(small - full).mean() < 0.01 * np.square(full - y).mean()
    Path("wide.txt").write_text("0.5 1:1 2:1\n" * 1500 + "0.7 1:2 9:1\n")
    cli("compress", "m.npz", "wide.txt", "-o", "s.npz", "--vectors", 9)


def test_the_models_own_method_takes_a_matrix_or_a_file(fitted, tmp_path):
    model, rows, unseen = fitted
    np.savetxt(tmp_path / "rows.csv", rows, delimiter=",")
    for data in rows, tmp_path / "rows.csv":
        small = model.compress(data)
        assert small.results["n_support"] == small.report.n_support < model.report.n_support / 3
        assert share_alike(small, model, unseen) > 0.99


@pytest.mark.parametrize("kernel", ["tanimoto", "chi2"])
def test_the_kernels_for_amounts(kernel):
    x, y = blobs(9000, 3, spread=1.5)
    x = np.exp(x / 2)
    model = SVC(kernel=kernel, gamma=0.5).fit(x[:1500], y[:1500]).model_
    small = compress(model, x[1500:5000]).model
    assert small.report.n_support < model.report.n_support / 2
    assert share_alike(small, model, x[5000:]) > 0.99


def with_rare_class(rng, common, rare):
    """The rare rows lie in three small clusters at the edge of the others."""
    centres = 3.2 * np.eye(3)[rng.integers(3, size=rare)]
    x = np.vstack([rng.normal(size=(common, 3)), centres + 0.35 * rng.normal(size=(rare, 3))])
    return x, np.repeat(["ok", "fault"], [common, rare])


def test_a_rare_class_is_kept(rng):
    model = SVC(C=10).fit(*with_rare_class(rng, 4000, 30)).model_
    small = compress(model, with_rare_class(rng, 12_000, 30)[0]).model
    faults = with_rare_class(rng, 0, 2000)[0]
    found = faults[model.predict(faults) == "fault"]
    assert small is not model and len(found) > 1000
    assert share_alike(small, model, found) > 0.93


def test_rare_outliers_are_kept(rng):
    model = OneClassSVM(nu=0.003, gamma=0.1).fit(rng.normal(size=(6000, 3))).model_
    small = compress(model, rng.normal(size=(10_000, 3))).model
    rows = rng.normal(size=(100_000, 3))
    assert share_alike(small, model, rows[model.predict(rows) == -1]) > 0.9


@pytest.mark.parametrize("rare", [0, 4])
def test_a_class_with_too_few_rows_leaves_the_model_unchanged(rng, rare):
    model = SVC(C=10).fit(*with_rare_class(rng, 4000, 30)).model_
    rows = with_rare_class(rng, 1000, 100)[0]
    is_fault = model.predict(rows) == "fault"
    rows = np.vstack([rows[~is_fault], rows[is_fault][:rare]])
    small, _, notes = compress(model, rows)
    assert small is model and f"the class 'fault' for {rare} rows" in notes[0]


def test_a_given_size_names_the_class_that_suffers(rng):
    x, y = with_rare_class(rng, 4000, 30)
    assert "lowest for the class 'fault'" in compress(SVC(C=10).fit(x, y).model_, x, vectors=1).notes[0]
