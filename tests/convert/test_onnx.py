"""Models run in onnxruntime, against their own answers and those stored with them."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pyarrow as pa
import pytest
from scipy import sparse

from fastsvm import SVC, SVR, ModelError, load
from fastsvm.compress.compression import compress
from fastsvm.convert.onnx_export import export_onnx
from fastsvm.kernels.function import DOT, Formula, Rbf
from fastsvm.model.machines import one_against_rest
from fastsvm.model.terms import Terms
from fastsvm.preprocess.encoding import Column, Encoding
from tests.examples import MODELS, blobs, wave, write_csv

STORED = sorted(path.stem for path in MODELS.glob("*.json"))
STORED.remove("format2_text")  # ONNX holds no text column


def run(path, data):
    """`data` is a matrix, or a dict of columns with None for the gaps."""
    onnx.checker.check_model(path, full_check=True)
    session = onnxruntime.InferenceSession(path)
    types = {"tensor(double)": np.float64, "tensor(float)": np.float32, "tensor(string)": object}
    inputs = session.get_inputs()
    if not isinstance(data, dict):
        data = {"X": data} if inputs[0].name == "X" else dict(zip([put.name for put in inputs], data.T, strict=True))
    feed = {put.name: np.array(data[put.name], types[put.type]) for put in inputs}
    return dict(zip([put.name for put in session.get_outputs()], session.run(None, feed), strict=True))


def assert_same_answers(model, data, folder):
    model.save(folder / "m.onnx")
    found = run(folder / "m.onnx", data)
    rows = pa.table(data) if isinstance(data, dict) else data
    expected = model.predict(rows)
    if model.is_regression:
        np.testing.assert_allclose(found["prediction"], expected, rtol=0, atol=1e-8)
    else:
        assert found["prediction"].tolist() == expected.tolist()
    np.testing.assert_allclose(found["score"], model.decision_function(rows), rtol=0, atol=1e-8, strict=True)
    assert ("proba" in found) == model.settings.probability
    if "proba" in found:
        np.testing.assert_allclose(found["proba"], model.predict_proba(rows), rtol=0, atol=1e-8, strict=True)
    return found


@pytest.mark.parametrize("name", STORED)
def test_every_stored_model(name, rng, tmp_path):
    model = load(MODELS / f"{name}.npz")
    stored = json.loads((MODELS / f"{name}.json").read_text())
    found = assert_same_answers(model, stored.get("table") or np.array(stored["rows"], float), tmp_path)
    np.testing.assert_allclose(found["score"], stored["scores"], rtol=0, atol=1e-8)
    if "rows" in stored:
        x = np.array(stored["rows"])
        assert_same_answers(model, x.mean(axis=0) + 2 * x.std(axis=0) * rng.normal(size=(500, x.shape[1])), tmp_path)


@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly", "sigmoid", "laplacian"])
@pytest.mark.parametrize("classes", [2, 3, 7])
def test_kernels_and_decision_rules(kernel, classes, rng, tmp_path):
    x, y = blobs(210, 4, classes, spread=1.5)
    model = SVC(kernel=kernel, gamma=0.1, coef0=0.3, probability=True).fit(x, y).model_
    rows = 2 * rng.normal(size=(1001, 4))
    labels = []
    for changes in ({}, {"break_ties": False}, {"decide": "probable"}):
        changed = replace(model, settings=replace(model.settings, **changes))
        labels.append(assert_same_answers(changed, rows, tmp_path)["prediction"].tolist())
    if classes == 7:
        assert labels[1] != labels[0] != labels[2]


@pytest.mark.parametrize("kernel", ["tanimoto", "chi2"])
def test_the_kernels_for_amounts_with_zeros_and_empty_rows(kernel, tmp_path):
    x, y = blobs(600, 4, 3, spread=1.5)
    x = x.clip(0)
    x[::50] = 0
    model = SVC(kernel=kernel, gamma=0.3).fit(x[:200], y[:200]).model_
    assert_same_answers(model, x, tmp_path)
    if kernel == "chi2":
        model.save(tmp_path / "m.onnx")
        with pytest.raises(Exception, match="A score is not finite"):
            run(tmp_path / "m.onnx", x - 1)


@pytest.mark.parametrize("rows", [0, 1, 127, 20_001])
def test_any_number_of_rows(rows, rng, tmp_path):
    x, y = blobs(200, 3, 3, spread=2)
    model = SVC(probability=True).fit(x, y).model_
    if rows:
        assert_same_answers(model, rng.normal(size=(rows, 3)), tmp_path)
    else:
        model.save(tmp_path / "m.onnx")
        assert [value.shape for value in run(tmp_path / "m.onnx", x[:0]).values()] == [(0,), (0, 3), (0, 3)]


def test_the_threshold_moves_labels_and_nothing_else(tmp_path):
    x, y = blobs(spread=2)
    model = SVC(probability=True).fit(x, y).model_
    found = assert_same_answers(replace(model, threshold=0.6), x, tmp_path)
    assert 0 < found["prediction"].sum() < model.predict(x).sum()


@pytest.mark.parametrize("decide", ["scores", "probable"])
def test_machines_against_the_rest(decide, tmp_path):
    x, y = blobs(classes=3)
    model = SVC(probability=True, decide=decide).fit(x, y).model_
    machines = replace(model.machines, sides=one_against_rest(3), dual=None)
    assert_same_answers(replace(model, machines=machines), x, tmp_path)


def test_a_class_without_vectors_and_a_model_without_any(tmp_path):
    x, y = blobs(210, classes=7)
    model = SVC().fit(x, y).model_
    old = model.machines
    kept = old.vector_classes != 2
    is_kept = kept[old.terms.positions]
    positions = (kept.cumsum() - 1)[old.terms.positions[is_kept]]
    terms = Terms.of(old.count, old.terms.owners()[is_kept], positions, old.terms.coefficients[is_kept])
    machines = replace(old, vectors=old.vectors[kept], terms=terms, dual=None)
    assert_same_answers(replace(model, machines=machines), x, tmp_path)
    flat = SVR(epsilon=100).fit(*wave()).model_
    assert flat.machines.vector_count == 0
    assert_same_answers(flat, x, tmp_path)


@pytest.mark.parametrize("shift", ["all", "half"])
def test_distances_do_not_cancel_far_from_the_origin(shift, tmp_path):
    x, y = blobs()
    x[:: 1 if shift == "all" else 2] += 1e7
    model = SVC(gamma=0.5).fit(x, y).model_
    found = assert_same_answers(model, x + 0.1, tmp_path)
    squares = np.square((x + 0.1)[:, None] - model.machines.vectors).sum(axis=2)
    expected = np.exp(-0.5 * squares) @ model.machines.terms.coefficients + model.machines.intercepts
    np.testing.assert_allclose(found["score"], expected, rtol=0, atol=1e-10)


@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly"])
def test_one_scaled_feature_and_a_scaled_target(kernel, cli, tmp_path):
    x, y = wave(columns=1)
    cli("train", write_csv("rows.csv", 7 * x + 3, 1000 * y + 0.3), "-o", "m.npz", "--kernel", kernel)
    assert_same_answers(load("m.npz"), 7 * x, tmp_path)


@pytest.mark.parametrize("labels", [["no", "ja ü"], [False, True], [-3.0, 8.0], np.array([3, 200], np.uint8)])
def test_labels_keep_their_kind(labels, tmp_path):
    x, y = blobs()
    found = assert_same_answers(SVC().fit(x, np.array(labels)[y]).model_, x, tmp_path)
    assert type(found["prediction"].tolist()[0]) is type(np.array(labels).tolist()[0])


def test_a_table_with_gaps_categories_and_awkward_names(cli, rng, tmp_path):
    towns = ["Åre", "Bonn", "", "7", "true"]
    lines = ["score,town,size,label"]
    for _ in range(200):
        town, score = rng.integers(5), rng.normal()
        lines.append(f"{score},{towns[town]},{rng.choice([-200, 1.5, 2, 4])},{'ab'[int(score + town > 2)]}")
    Path("rows.csv").write_text("\n".join(lines), encoding="utf-8")
    cli("train", "rows.csv", "-o", "m.npz", "--missing", "-200", "--probability")
    notes = json.loads(cli("convert", "m.npz", "m.onnx", "--json").stdout)["notes"]
    assert "The input for the column 'score' is named 'score_'." in notes
    table = {
        "score": [0.5, None, 1.0, 0.0, 0.1, 0.2, 0.3, 0.4, 0.5],
        "town": ["Åre", "Bonn", None, "NA", "Oslo", "7.0", "TRUE", "A\u030are", "-200"],
        "size": [-200, 2, None, 4, 1, 1, 1, 1, 1.0],
    }
    found = run("m.onnx", table | {"score_": table["score"]})
    with pytest.warns(UserWarning):
        expected = load("m.npz").predict_proba(pa.table(table))
    np.testing.assert_allclose(found["proba"], expected, rtol=0, atol=1e-8)


def test_a_column_of_lists(tmp_path):
    x, y = blobs()
    columns = Column("one"), Column("three", size=3, fills=(1.0, 2.0, 3.0))
    encoding = Encoding(4, columns=columns, places=("one", "three"), header=True)
    model = replace(SVC().fit(x, y).model_, encoding=encoding)
    assert_same_answers(model, {"one": x[:, 0].tolist(), "three": x[:, 1:].tolist()}, tmp_path)


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("kernel", ["rbf", "laplacian"])
def test_a_row_that_we_refuse_gets_no_label(kernel, value, tmp_path):
    x, y = blobs()
    SVC(kernel=kernel).fit(x, y).save(tmp_path / "m.onnx")
    x[5, 1] = value
    with pytest.raises(Exception, match="A score is not finite"):
        run(tmp_path / "m.onnx", x)


@pytest.mark.parametrize("name", ["c_svc", "probabilities", "epsilon_svr"])
def test_float32(name, cli):
    cli("convert", MODELS / f"{name}.npz", "m.ONNX", "--float32")
    stored = json.loads((MODELS / f"{name}.json").read_text())
    scores = run("m.ONNX", np.array(stored["rows"]))["score"]
    assert scores.dtype == np.float32
    np.testing.assert_allclose(scores, stored["scores"], rtol=1e-4, atol=1e-4)


def test_what_cannot_be_exported_is_refused_by_name(monkeypatch, tmp_path):
    x, y = blobs()
    model = SVC().fit(x, y).model_

    wide = sparse.csr_array((x.ravel(), np.tile([0, 5, 9, 10**7], 120), np.arange(121) * 4))
    refused = {
        "callable kernel": SVC(kernel=lambda a, b: a @ b.T).fit(x, y).model_,
        "'review' is a text column": load(MODELS / "format2_text.npz"),
        "datetime64": replace(model, classes=np.array(["2020", "2021"], "datetime64[Y]")),
        "holds up to 2 GB": SVC().fit(wide, y).model_,
    }
    for cause, unfit in refused.items():
        with pytest.raises(ModelError, match=cause):
            export_onnx(unfit, tmp_path / "m.onnx")
    monkeypatch.setattr(Rbf, "formula", lambda *_, **__: Formula(DOT, curve=99, scale=1.0))
    with pytest.raises(ModelError, match="The rbf kernel cannot be written"):
        export_onnx(model, tmp_path / "m.onnx")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "command",
    [
        "convert {models}/libsvm.model out.onnx",
        "convert in.onnx out.npz",
        "convert {models}/c_svc.npz out.onnx --range r",
        "convert {models}/c_svc.npz out --float32",
        "convert {models}/c_svc.npz out --range out.onnx",
        "train {models}/libsvm.rows -o out.onnx",
        "train {models}/libsvm.rows -o out.npz --checkpoint out.onnx",
    ],
)
def test_an_onnx_name_gets_nothing_else(command, cli, tmp_path):
    assert "onnx" in cli(*(word.format(models=MODELS) for word in command.split()), code=2).stderr.lower()
    assert not list(tmp_path.iterdir())


def test_a_compressed_model_of_many_classes(tmp_path):
    x, y = blobs(300, classes=7)
    small = compress(SVC(probability=True).fit(x, y).model_, x, vectors=30).model
    assert_same_answers(small, x, tmp_path)


@pytest.mark.parametrize("method", ["tfidf", "unit"])
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_scalings_by_row(cli, method, kernel, rng, tmp_path):
    y = np.arange(90) % 3
    x = rng.poisson(0.5 + 2 * np.eye(3, 8)[y]).astype(float)
    cli("train", write_csv("counts.csv", x, y), "--scale", method, "--kernel", kernel, "-o", "m.npz")
    rows = np.vstack([x, x / 3, -x, 1e200 * x, 1e-200 * x, np.zeros(8)])
    assert_same_answers(load("m.npz"), rows, tmp_path)
    with pytest.raises(Exception, match="A score is not finite"):
        run(tmp_path / "m.onnx", np.full((1, 8), np.inf))


@pytest.mark.parametrize("options", [[], ["--kernel", "linear"], ["--scale", "range"], ["--scale", "none"]])
def test_float32_is_refused_where_it_would_merge_values(cli, options, rng):
    rows = [f"{rng.normal()},{5e8 + gap},{int(gap > 0)}\n" for gap in 20 * rng.normal(size=80)]
    Path("meters.csv").write_text("noise,reading,y\n" + "".join(rows))
    cli("train", "meters.csv", "-o", "m.npz", *options)
    assert "values of 'reading'" in cli("convert", "m.npz", "m.onnx", "--float32", code=1).stderr
    cli("convert", "m.npz", "m.onnx")


def test_float32_is_refused_for_a_target_far_from_zero(cli):
    x, y = wave(80, 2)
    cli("train", write_csv("times.csv", x, y + 1e7), "--task", "regress", "-o", "m.npz")
    assert "values of the target" in cli("convert", "m.npz", "m.onnx", "--float32", code=1).stderr


@pytest.mark.parametrize(
    ("written", "labels"),
    [(["007", "012"], ["007", "012"]), (["1.10", "1.2"], ["1.10", "1.2"]), (["-1", "+1"], [-1, 1])],
)
def test_labels_keep_their_spelling(cli, written, labels):
    rows = [f"{at % 2 + at / 100},{written[at % 2]}\n" for at in range(20)]
    Path("codes.csv").write_text("size,y\n" + "".join(rows))
    cli("train", "codes.csv", "--task", "classify", "-o", "m.npz")
    cli("convert", "m.npz", "m.onnx")
    assert run("m.onnx", {"size": [0.1, 1.1]})["prediction"].tolist() == labels
