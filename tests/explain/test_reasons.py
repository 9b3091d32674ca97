"""Reasons against the definition of Shapley values, and against the scores that they must add up to."""

import itertools
import math
import tracemalloc
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import fastsvm
from fastsvm.errors import ModelError, SettingsError
from fastsvm.explain import reasons
from fastsvm.explain.reasons import check_reasons, contributions, reason_columns
from fastsvm.model.machines import one_against_rest
from fastsvm.tables.io.output import write_predictions
from tests.examples import DATA, MODELS, blobs, for_estimator

KERNELS = ["rbf", "laplacian", "linear"]


@pytest.fixture
def fit(tmp_path):
    def fitted(kind, x, y, **parameters):
        getattr(fastsvm, kind)(**parameters).fit(x, y).save(tmp_path / "m.npz")
        return fastsvm.load(tmp_path / "m.npz")

    return fitted


def enumerated(score, row, reference, owners=None):
    """The definition: each column's gain on joining each set of the others. `owners` has each feature's column."""
    owners = np.arange(row.size) if owners is None else owners
    count = owners.max() + 1
    sets = np.array(list(itertools.product([False, True], repeat=count)))
    worth = score(np.where(sets[:, owners], row, reference))
    values = []
    for column in range(count):
        without = ~sets[:, column]
        weights = [1 / (count * math.comb(count - 1, size)) for size in sets[without].sum(axis=1)]
        values.append(np.dot(weights, worth[~without] - worth[without]))
    return np.array(values)


def unscaled_reference(model):
    scaling = model.scaling
    return model.typical_row if scaling is None else model.typical_row / scaling.factor + scaling.offset


def assert_adds_up(found, score):
    np.testing.assert_allclose(found.score, score, rtol=1e-11, atol=1e-11)
    np.testing.assert_allclose(found.base + found.effects.sum(axis=1), score, rtol=1e-10, atol=1e-10)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("kind", ["SVC", "SVR", "OneClassSVM"])
def test_effects_equal_enumeration_on_eight_columns(fit, kind, kernel):
    x, y = for_estimator(kind, columns=8)
    model = fit(kind, x, y, kernel=kernel, gamma=0.3)
    found = contributions(model, x)
    assert_adds_up(found, model.decision_function(x))
    assert found.runner_up is None and not found.notes
    for row in range(4):
        expected = enumerated(model.decision_function, x[row], model.typical_row)
        assert np.abs(expected).max() > 0.01
        np.testing.assert_allclose(found.effects[row], expected, atol=1e-11)


def test_chi_squared_effects_equal_enumeration(fit):
    x, y = for_estimator("SVC", columns=8)
    x = x.clip(0)
    model = fit("SVC", x, y, kernel="chi2", gamma=0.3)
    found = contributions(model, x)
    assert_adds_up(found, model.decision_function(x))
    for row in range(4):
        expected = enumerated(model.decision_function, x[row], model.typical_row)
        np.testing.assert_allclose(found.effects[row], expected, atol=1e-11)


@pytest.mark.parametrize("kernel", KERNELS)
def test_categories_and_lists_are_one_column_each_in_the_targets_units(cli, rng, kernel):
    table = pd.DataFrame({"area": rng.uniform(20, 150, 90), "district": rng.choice(list("abcd"), 90)})
    table["place"] = list(rng.normal(size=(90, 3)))
    table["rent"] = 9 * table["area"] + 300 * (table["district"] == "b") + rng.normal(size=90)
    table.to_parquet("d.parquet")
    cli("train", "d.parquet", "--target", "rent", "--kernel", kernel, "-o", "m.npz")
    model = fastsvm.load("m.npz")
    matrix = model.inputs.matrix(table)
    found = model.contributions(table)
    assert found.columns == ["area", "district", "place"]
    assert_adds_up(found, model.predict(table))
    owners = np.repeat([0, 1, 2], [1, 4, 3])
    for row in range(8):
        expected = enumerated(model.predict, matrix[row], unscaled_reference(model), owners)
        np.testing.assert_allclose(found.effects[row], expected, atol=1e-8)
    frame = found.to_pandas()
    assert list(frame) == ["base", "effect_area", "effect_district", "effect_place"]
    np.testing.assert_allclose(frame.sum(axis=1), found.score)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("rule", ["pairs", "probable", "rest"])
def test_many_classes_explain_the_winner_against_the_runner_up(fit, kernel, rule):
    x, y = blobs(classes=3, spread=1.5)
    model = fit("SVC", x, np.array(list("abc"))[y], kernel=kernel, probability=rule == "probable")
    if rule == "probable":
        model = replace(model, settings=replace(model.settings, decide="probable"))
    if rule == "rest":  # any three machines will do
        model = replace(model, machines=replace(model.machines, sides=one_against_rest(3), dual=None))
    found = contributions(model, x)
    standings = model.predict_proba(x) if rule == "probable" else model.decision_function(x)
    runners_up, winners = standings.argsort(axis=1)[:, -2:].T
    assert (found.predicted == model.predict(x)).all() and (found.runner_up == model.classes[runners_up]).all()
    assert reason_columns(model, x, 1)["runner_up"].to_pylist() == found.runner_up.tolist()
    for row in range(12):
        pair = [runners_up[row], winners[row]]
        weights = np.zeros(3)
        if rule == "rest":
            weights[pair] = -1, 1
        else:
            weights[model.machines.sides.tolist().index(sorted(pair))] = np.sign(pair[1] - pair[0])

        def lead(rows, weights=weights):
            return model.machine_scores(rows) @ weights

        np.testing.assert_allclose(found.effects[row], enumerated(lead, x[row], model.typical_row), atol=1e-11)
        assert found.base[row] + found.effects[row].sum() == pytest.approx(lead(x[[row]])[0], abs=1e-11)


@pytest.mark.parametrize("gamma", [1e-4, 0.005, 0.1, 30])
def test_the_short_rules_for_many_columns_equal_the_full_rule(fit, gamma):
    x, y = blobs(rows=40, columns=200)
    model = fit("SVC", x, y, gamma=gamma)
    found = contributions(model, x)
    assert_adds_up(found, model.decision_function(x))
    nodes, weights = np.polynomial.legendre.leggauss(100)
    t = (nodes[:, None, None] + 1) / 2
    positions, coefficients = model.machines.terms.of_machine(0)
    vectors = model.machines.vectors[positions]
    row = model.machines.vector_numbers[0]
    a = np.exp(-gamma * (vectors - x[row]) ** 2)
    b = np.exp(-gamma * (vectors - model.typical_row) ** 2)
    mixed = np.maximum(t * a + (1 - t) * b, 1e-300)
    integrals = np.tensordot(weights / 2, mixed.prod(axis=2, keepdims=True) / mixed, 1)
    np.testing.assert_allclose(found.effects[row], coefficients @ ((a - b) * integrals), atol=1e-12)


def test_a_column_of_huge_numbers_does_not_drown_the_others(fit):
    x, y = blobs()
    x[:, 0] = 1e9 * (np.arange(len(x)) % 3)
    model = fit("SVC", x, y, gamma=0.5)
    assert_adds_up(contributions(model, x), model.decision_function(x))


def words(rng, rows, width):
    """Six of the same 30 words in each row."""
    vocabulary = np.sort(rng.choice(width, 30, replace=False))
    columns = np.concatenate([np.sort(rng.choice(vocabulary, 6, replace=False)) for _ in range(rows)])
    return sparse.csr_array((rng.uniform(0.2, 1, columns.size), columns, 6 * np.arange(rows + 1)), (rows, width))


@pytest.mark.parametrize("kernel", KERNELS)
def test_wide_sparse_rows_are_measured_from_zeros_in_little_memory(fit, rng, kernel, monkeypatch):
    x = words(rng, 80, 20_000_000)
    model = fit("SVC", x, np.arange(80) % 2, kernel=kernel, gamma=0.4)
    contributions(model, x[:2])
    monkeypatch.setattr(reasons, "BATCH_ENTRIES", 100)
    tracemalloc.start()
    found = contributions(model, x)
    top = reason_columns(model, x, 7)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5e6 and found.effects.shape == x.shape and not found.notes
    assert_adds_up(found, model.decision_function(x))
    own = x[[70]]

    def score(rows):
        parts = rows.ravel(), np.tile(own.indices, len(rows)), 6 * np.arange(len(rows) + 1)
        return model.decision_function(sparse.csr_array(parts, (len(rows), x.shape[1])))

    expected = dict(zip(map(str, own.indices + 1), enumerated(score, own.data, np.zeros(6)), strict=True))
    assert found.of_row(70) == pytest.approx(expected, abs=1e-11)
    assert top["reason_1"][70].as_py() == max(expected, key=lambda name: abs(expected[name]))
    assert top["reason_7"].null_count == 80 and not top["effect_7"].any()
    with pytest.raises(SettingsError, match="20,000,000 sparse columns"):
        check_reasons(model, "all")


@pytest.mark.parametrize("kernel", KERNELS)
def test_sparse_rows_give_the_dense_result_and_unseen_features_count_in_the_base(fit, kernel):
    x, y = blobs()
    x[np.abs(x) < 0.4] = 0
    model = fit("SVC", x, y, kernel=kernel)
    np.testing.assert_allclose(contributions(model, sparse.csr_array(x)).effects, contributions(model, x).effects)
    wider = sparse.csr_array(np.column_stack([x, y]))
    found = contributions(model, wider)
    assert found.effects.shape == x.shape
    assert_adds_up(found, model.decision_function(wider))


def test_neither_threads_nor_batches_change_a_bit(fit, monkeypatch):
    x, y = blobs(rows=400, columns=30, classes=3, spread=3)
    model = fit("SVC", x, y)
    alone = contributions(model, x, n_jobs=1)
    monkeypatch.setattr(reasons, "BATCH_ENTRIES", 3000)
    shared = contributions(model, x, n_jobs=3)
    for name in ("base", "effects", "score", "predicted", "runner_up"):
        assert np.array_equal(getattr(alone, name), getattr(shared, name))


@pytest.mark.parametrize("name", ["c_svc", "categories", "many_classes", "imported", "sparse"])
def test_an_older_model_is_measured_from_its_vectors_and_says_so(name, rng):
    model = fastsvm.load(MODELS / f"{name}.npz")
    found = contributions(model, rng.normal(size=(9, model.encoding.width)))
    assert_adds_up(found, found.score)
    if isinstance(found.effects, np.ndarray):
        assert "median of its support vectors" in found.notes[0]
        assert reasons.reason_notes(model) == found.notes


def test_output_columns(fit, tmp_path):
    x, y = blobs()
    names = ["=a", "b", "c", "d"]
    model = fit("SVC", pd.DataFrame(x, columns=names), y)
    rows = np.vstack([x[:20], model.typical_row])
    effects = contributions(model, rows).effects
    top = reason_columns(model, rows, 9)
    assert list(top) == [f"{word}_{rank}" for rank in (1, 2, 3, 4) for word in ("reason", "effect")]
    order = np.argsort(-np.abs(effects[:20]), axis=1)
    for rank in range(3):
        assert top[f"reason_{rank + 1}"].to_pylist() == [*(names[column] for column in order[:, rank]), None]
        assert top[f"effect_{rank + 1}"].tolist() == [*effects[np.arange(20), order[:, rank]], 0]
    for count, ending in itertools.product([2, "all"], ["csv", "parquet"]):
        with write_predictions(tmp_path / f"out.{ending}") as writer:
            for batch in (rows[:0], rows[20:], rows[:20]):
                writer.write(reason_columns(model, batch, count))
        assert len(getattr(pd, f"read_{ending}")(tmp_path / f"out.{ending}")) == 21


def test_refusals(fit):
    x, y = blobs()
    for kernel in ("poly", "sigmoid"):
        with pytest.raises(ModelError, match=f"the {kernel} kernel is neither.*rbf.*--importance"):
            contributions(fit("SVC", x, y, kernel=kernel), x)
    model = fit("SVC", x, y)
    for count in (0, 1.5, "some"):
        with pytest.raises(SettingsError, match="--reasons must be"):
            reason_columns(model, x, count)
    with pytest.raises(ValueError, match="NaN"):
        contributions(model, np.full((2, 4), np.nan))


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_a_constant_model_has_no_effects(fit, kernel):
    x, y = for_estimator("SVR")
    model = fit("SVR", x, y, kernel=kernel, epsilon=100)
    found = contributions(model, x)
    assert not model.machines.vector_count and not found.effects.any()
    assert_adds_up(found, model.predict(x))


def test_the_command_writes_reasons_that_add_up(cli):
    cli("train", DATA / "rents.csv", "--target", "rent", "-o", "m.npz")
    cli("predict", "m.npz", DATA / "rents.csv", "--reasons", "all", "-o", "out.csv")
    table = pd.read_csv("out.csv")
    assert list(table) == ["prediction", "base", "effect_area", "effect_age", "effect_district"]
    np.testing.assert_allclose(table.iloc[:, 1:].sum(axis=1), table["prediction"], rtol=1e-10)


def test_the_command_and_the_model_pass_that_note_on(cli, rng):
    model = fastsvm.load(MODELS / "c_svc.npz")
    x = rng.normal(size=(3, model.encoding.width))
    np.savetxt("new.csv", x, delimiter=",")
    assert "median of its" in cli("predict", MODELS / "c_svc.npz", "new.csv", "--reasons", 1).stderr
    with pytest.warns(UserWarning, match="median of its"):
        model.contributions(x)
