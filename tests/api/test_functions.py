"""`fastsvm.train` and `fastsvm.tune` on tables, and records as input."""

import json
import warnings

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastsvm
from fastsvm import DataError, SettingsError, load
from fastsvm.cli.main import program
from fastsvm.tables.batches import encode_table
from tests.checks import seeded
from tests.examples import DATA

RENTS = DATA / "rents.csv"
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(scope="module")
def model():
    return fastsvm.train(RENTS, target="rent", C=10, missing="-1")


@pytest.mark.parametrize("form", [str, pd.read_csv, lambda path: pa.table(pd.read_csv(path)), "records"])
@pytest.mark.parametrize("command", ["train", "tune"])
def test_python_and_the_command_give_the_same(cli, command, form):
    options = "--target", "rent", "-C", 10, "--gamma", 0.2, "--cv", 3, "--holdout", 0.2, "--intervals", "--json"
    expected = json.loads(cli(command, RENTS, "-o", "m.npz", *options).stdout)
    data = pd.read_csv(RENTS).to_dict("records") if form == "records" else form(RENTS)
    with pytest.warns(UserWarning, match="Filled 18 missing numbers"):
        found = getattr(fastsvm, command)(data, target="rent", C=10, gamma=0.2, cv=3, holdout=0.2, intervals=True)
    untimed = [key for key in expected if key not in ("seconds", "trials")]
    assert found.results.keys() == expected.keys()
    assert [found.results[key] for key in untimed] == [expected[key] for key in untimed]
    assert (found.predict(pd.read_csv(RENTS)) == load("m.npz").predict(pd.read_csv(RENTS))).all()
    assert found.evaluate(data) | {"notes": 0} == found.evaluate(RENTS) | {"notes": 0}
    assert found.evaluate(data)["r2"] == json.loads(cli("evaluate", "m.npz", RENTS, "--json").stdout)["r2"]


@pytest.mark.parametrize("command", ["train", "tune"])
def test_every_option_of_a_command_is_a_keyword(command):
    with pytest.raises(SettingsError, match="no option 'targte'") as caught:
        getattr(fastsvm, command)(RENTS, targte="rent")
    names = {parameter.name for parameter in program.get_command(None, command).params}
    keywords = str(caught.value).rpartition(" are ")[2].strip(".").split(", ")
    assert names - set(keywords) <= {"data", "output", "quiet", "as_json", "plot", "scheduler"}


def test_class_weights_by_label_and_a_warm_start():
    first = fastsvm.train(DATA / "moons.csv", class_weight={"upper": 3})
    again = fastsvm.train(DATA / "moons.csv", class_weight="upper=3", warm_start=first, n_jobs=1)
    assert first.class_weights.tolist() == again.class_weights.tolist() == [1, 3]
    assert again.machines.dual.steps[0] < first.machines.dual.steps[0] / 5
    with pytest.raises(DataError, match="use an estimator"):
        fastsvm.train(np.ones((4, 2)))


numbers = st.sampled_from([80, 12.5, np.float32(0.1), True, -1, -1.0, None, np.nan, "33", " 7.5 ", "NA"])
districts = st.sampled_from(["centre", "centre ", "Centre", "unseen", "", None, 7])


@seeded
@given(
    st.lists(st.fixed_dictionaries({"area": numbers, "age": numbers, "district": districts}), min_size=1, max_size=2)
)
def test_the_short_cut_for_records_changes_nothing(model, records):
    for data in records, pd.DataFrame(records):
        found = []
        for read in model.inputs.matrix, lambda table: encode_table(table, model.encoding):
            with warnings.catch_warnings(record=True) as notes:
                warnings.simplefilter("always")
                try:
                    found.append((read(data).tolist(), [str(note.message) for note in notes]))
                except DataError as error:
                    found.append(str(error))
        assert found[0] == found[1]


def test_every_form_of_a_few_rows_gives_an_array(model, monkeypatch):
    rows = pd.read_csv(RENTS).dropna().head(3)
    expected = model.predict(encode_table(rows, model.encoding)).tolist()
    assert model.predict(rows.to_dict("list")).tolist() == expected
    assert model.predict(rows.rename(columns=str.upper).to_dict("records")).tolist() == expected
    with pytest.raises(DataError, match="lacks 'age'"):
        model.predict({"district": "centre", "area": 80})
    monkeypatch.setattr("fastsvm.tables.batches.encode_table", None)  # which clean rows do not need
    for data in rows, rows.to_dict("records"), pa.table(rows):
        assert model.predict(data).tolist() == expected
    assert model.predict(rows.iloc[0].to_dict()).tolist() == expected[:1]
    reasons = model.contributions(rows)
    np.testing.assert_allclose(reasons.base + reasons.effects.sum(axis=1), expected)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_usual_ways_of_pandas():
    table = pd.read_csv(RENTS).dropna()
    model = fastsvm.train(table, target="rent")
    assert model.predict(table.iloc[3]) == model.predict(table)[3]
    assert model.predict([]).size == 0
    with pytest.raises(fastsvm.DataError, match="not a path"):
        model.predict(RENTS)
    with pytest.raises(SettingsError, match="target takes a column's name"):
        fastsvm.train(table, target=table["rent"])
    with pytest.raises(SettingsError, match="metric a name"):
        fastsvm.train(table, target="rent", cv=3, metric=max)
    numbered = pd.DataFrame(table[["area", "age", "rent"]].to_numpy())
    assert fastsvm.train(numbered, target=2, task="regress").encoding.width == 2


def test_workers_get_no_share_of_this_machines_memory(monkeypatch):
    monkeypatch.setattr("fastsvm.fit.job.memory_share", lambda: 64 << 30)
    assert fastsvm.Job().memory == 16_384
    assert fastsvm.Job().for_workers().memory == 1024
    assert fastsvm.Job(memory=5000).for_workers().memory == 5000
