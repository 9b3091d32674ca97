"""`explain --importance` against shuffling by hand with scikit-learn's metrics, and its sample of a large file."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import metrics
from sklearn.datasets import dump_svmlight_file
from sklearn.inspection import permutation_importance

import fastsvm
from fastsvm.explain import importance
from fastsvm.explain.sample import draw_sample
from fastsvm.tables.batches import read_batches
from fastsvm.tables.counts import Counts
from fastsvm.tables.options import ReadOptions
from tests.examples import DATA, blobs, write_csv


@pytest.fixture
def measure(cli):
    def run(data, *options):
        return json.loads(cli("explain", "m.npz", data, "--importance", "--json", *options).stdout)

    return run


@pytest.fixture
def shuffles(monkeypatch):
    """Those that the command used."""
    used = []
    shuffle = importance._shuffle

    def record(*arguments):
        used.append(shuffle(*arguments))
        return used[-1]

    monkeypatch.setattr(importance, "_shuffle", record)
    return used


def assert_equals_shuffling(result, table, score, shuffles):
    """`score` takes a table, and is higher for a better fit."""
    assert len(shuffles) == result["repeats"] and max(result["importance"].values()) > 0.01
    for name, loss in result["importance"].items():
        losses = [score(table) - score(table.assign(**{name: table[name].to_numpy()[order]})) for order in shuffles]
        assert loss == pytest.approx(np.mean(losses), rel=1e-9, abs=1e-12)
        assert result["importance_std"][name] == pytest.approx(np.std(losses, ddof=1), rel=1e-6, abs=1e-12)


@pytest.mark.parametrize("metric", ["r2", "mae"])
def test_a_regression_with_a_column_of_categories(cli, measure, shuffles, metric):
    cli("train", DATA / "rents.csv", "--target", "rent", "-o", "m.npz", "--kernel", "poly")
    model = fastsvm.load("m.npz")
    table = pd.read_csv(DATA / "rents.csv").dropna()
    table.to_csv("d.csv", index=False)
    result = measure("d.csv", "--metric", metric)
    assert next(iter(result["importance"])) == "area" and set(result["importance"]) == {"area", "age", "district"}

    def score(rows):
        pair = rows["rent"], model.predict(rows)
        return metrics.r2_score(*pair) if metric == "r2" else -metrics.mean_absolute_error(*pair)

    assert result["score"] == pytest.approx(abs(score(table)))
    assert_equals_shuffling(result, table, score, shuffles)


@pytest.mark.parametrize("case", ["threshold", "probable", "auc of three"])
def test_the_models_own_rule_and_the_rows_weights(cli, measure, shuffles, rng, case):
    x, y = blobs(150, 3, classes=2 if case == "threshold" else 3)
    table = pd.DataFrame(x, columns=list("abc")).assign(label=y, w=rng.integers(1, 4, 150))
    table.to_csv("d.csv", index=False)
    decide = "probable" if case == "probable" else "scores"
    cli("train", "d.csv", "-o", "m.npz", "--weight", "w", "--probability", "--decide", decide)
    if case == "threshold":
        replace(fastsvm.load("m.npz"), threshold=0.7).save("m.npz")
    model = fastsvm.load("m.npz")

    def score(rows):
        if case == "auc of three":
            return metrics.roc_auc_score(y, model.predict_proba(rows), multi_class="ovr", sample_weight=rows["w"])
        return metrics.accuracy_score(y, model.predict(rows), sample_weight=rows["w"])

    options = ["--metric", "auc"] if case == "auc of three" else []
    assert_equals_shuffling(measure("d.csv", "--repeats", 3, *options), table, score, shuffles)


def test_it_agrees_with_scikit_learn_and_follows_only_its_seed(cli, measure):
    x, y = blobs(400, 3, seed=1)
    estimator = fastsvm.SVC().fit(x, y)
    estimator.save("m.npz")
    write_csv("d.csv", x, y)
    result = measure("d.csv", "--repeats", 40, "--threads", 1)
    expected = permutation_importance(estimator, x, y, n_repeats=40, random_state=0)
    assert [result["importance"][name] for name in "123"] == pytest.approx(expected.importances_mean, abs=0.012)
    assert measure("d.csv", "--repeats", 40, "--threads", 3) == result
    assert measure("d.csv", "--repeats", 40, "--seed", 1)["importance"] != result["importance"]


def rare_class_file(rng, rows, share):
    x = rng.normal(size=(rows, 3))
    y = rng.random(rows) < share
    x[:, 1] += 1.5 * y
    return write_csv("d.csv", x, y.astype(int)), y


def test_a_model_that_always_says_no_still_tells_columns_apart(cli, measure, rng):
    rare_class_file(rng, 1000, 0.04)
    cli("train", "d.csv", "-o", "m.npz", "-C", 0.01, "--gamma", 0.1)
    assert not any(measure("d.csv", "--metric", "accuracy")["importance"].values())
    result = measure("d.csv")
    assert result["metric"] == "auc" and "one class has" in result["notes"][0]
    assert result["importance"]["x1"] > 2 * max(result["importance"]["x0"], result["importance"]["x2"]) > 0


def test_a_sample_keeps_a_rare_class_and_its_true_weight(cli, measure, rng):
    _, y = rare_class_file(rng, 6000, 0.004)
    cli("train", "d.csv", "-o", "m.npz", "--class-weight", "balanced", "--kernel", "linear")
    model = fastsvm.load("m.npz")
    samples = []
    for most_rows in (97, 6000):
        batches = read_batches("d.csv", ReadOptions(), model.encoding, Counts(), with_target=True, most_rows=most_rows)
        samples.append(draw_sample(model, batches, 400, np.random.default_rng(0)))
    sample = samples[0]
    assert np.array_equal(sample.matrix, samples[1].matrix)
    assert sample.evenly_drawn.size == 400 and sample.actual.sum() == y.sum()
    assert np.bincount(sample.actual, sample.weights) == pytest.approx(np.bincount(y))
    result = measure("d.csv", "--rows", 400)
    assert f"sample of {sample.actual.size} of 6,000 rows" in result["notes"][0]
    assert result["importance"]["x1"] == pytest.approx(measure("d.csv")["importance"]["x1"], abs=0.1)


def test_sparse_rows_and_features_past_training(cli, measure, shuffles, rng):
    x = sparse.random_array((120, 30_000), density=2e-5, rng=rng, format="lil")
    y = np.arange(120) % 2
    x[np.flatnonzero(y), 20_000] = 1
    x[:, 29_999] = rng.random((120, 1))
    x = sparse.csr_matrix(x)
    dump_svmlight_file(x, y, "d.txt", zero_based=False)
    cli("train", "d.txt", "-o", "m.npz")
    x.resize(120, 30_005)
    x = x + sparse.csr_matrix(([1.0], ([3], [30_004])), shape=x.shape)
    dump_svmlight_file(x, y, "new.txt", zero_based=False)
    result = measure("new.txt", "--repeats", 2, "--metric", "auc")
    assert next(iter(result["importance"])) == "20001" and len(result["importance"]) == np.unique(x.indices).size - 1
    model = fastsvm.load("m.npz")
    areas = []
    for order in shuffles:
        shuffled = x.tolil()
        shuffled[:, 20_000] = x[order][:, 20_000]
        areas.append(metrics.roc_auc_score(y, model.decision_function(shuffled)))
    assert result["importance"]["20001"] == pytest.approx(result["score"] - np.mean(areas))


def test_outliers_are_measured_against_the_models_own_verdicts(cli, measure, rng):
    write_csv("d.csv", rng.normal(size=(300, 2)) * [1, 0.01])
    cli("train", "d.csv", "-o", "m.npz", "--task", "outliers", "--scale", "none")
    result = measure("d.csv")
    assert result["score"] == 1 and "own verdicts" in result["notes"][0]
    assert result["importance"]["x0"] > 0.2 > result["importance"]["x1"]


def test_table_chart_and_refusals(cli):
    x, y = blobs()
    table = pd.DataFrame(x, columns=["$a$", "_b", "c\x1b[2J", "d"]).assign(label=y)
    table.to_csv("d.csv", index=False)
    cli("train", "d.csv", "-o", "m.npz")
    text = cli("explain", "m.npz", "d.csv", "--importance", "--top", 3, "--plot", "p.svg").stdout
    assert "accuracy is" in text and "and 1 more" in text and "\x1b" not in text
    assert "The 3 most important of 4 columns" in Path("p.svg").read_text()
    table[table["label"] == 0].to_csv("one.csv", index=False)
    table[:0].to_csv("none.csv", index=False)
    for arguments, code, message in [
        (["--importance"], 2, "needs DATA"),
        (["d.csv", "--metric", "auc"], 2, "--metric is for --importance"),
        (["d.csv", "--importance", "--metric", "r2"], 2, "takes accuracy"),
        (["d.csv", "--importance", "--repeats", 1], 2, "--repeats must be"),
        (["one.csv", "--importance", "--metric", "auc"], 1, "auc is undefined"),
        (["none.csv", "--importance"], 1, "no row to measure"),
    ]:
        assert message in cli("explain", "m.npz", *arguments, code=code).stderr


def test_python_gives_the_commands_figures(cli):
    cli("train", DATA / "rents.csv", "--target", "rent", "-o", "m.npz")
    printed = json.loads(cli("explain", "m.npz", DATA / "rents.csv", "--importance", "--json").stdout)
    with pytest.warns(UserWarning, match="Filled 18 missing numbers"):
        assert fastsvm.load("m.npz").importance(DATA / "rents.csv") == printed


def test_importance_says_when_its_rows_are_those_of_training():
    table = pd.read_csv(DATA / "moons.csv")
    model = fastsvm.train(table[:200])
    assert model.importance(table[200:])["notes"] == []
    with pytest.warns(UserWarning, match="This is the training data"):
        model.importance(table[:200], rows=50)
