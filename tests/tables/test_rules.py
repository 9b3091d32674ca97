"""The rules that decide from values: row counters, closing rows, the target, and far values. None may misfire."""

import json
import warnings

import numpy as np
import pandas as pd
import pytest

from fastsvm.errors import DataError
from fastsvm.preprocess.encoding import Encoding
from fastsvm.tables.batches import encode_table
from fastsvm.tables.io import delimited, source

N = 40
SHUFFLED = np.random.default_rng(1).permutation(N)


def with_column(name, values):
    return {name: values, "x": np.sin(np.arange(N)).round(3), "label": ["a"] * (N // 2) + ["b"] * (N // 2)}


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("Lfd. Nr.", np.arange(1, N + 1)),
        ("obs", np.arange(N)[::-1]),
        ("case", SHUFFLED + 1),
        ("ticket", np.arange(N) + 5001),
        ("kept rows", np.flatnonzero(np.arange(60) % 4)[:N]),
        ("sample", np.sort([*range(N - 2), 3, 9]) * 41 + 880_000),
        ("clientid", SHUFFLED * 997 + 15_000_000),
        ("orderid", np.arange(N) ** 2 + 1200),
        ("user_id", [*SHUFFLED[:-3] * 13, 13, 26, 39]),
    ],
)
def test_a_column_that_numbers_the_rows_is_left_out(files, name, values):
    assert files.features(with_column(name, values)) == ["x"]
    assert files.features(with_column(name, values), feature=(name,)) == [name, "x"]


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("year", np.arange(N) + 1981),
        ("year", np.arange(N) + 2001),
        ("age", np.arange(N) + 18),
        ("dose", np.arange(N) * 5),
        ("dose", np.arange(N) // 4),
        ("price", np.arange(N) ** 2 * 311 + 120_000),
        ("paid", SHUFFLED * 17 + 120),
        ("pressure", SHUFFLED * 31 + 100_200),
        ("hour", np.arange(N) % 24),
    ],
)
def test_a_sorted_or_distinct_feature_is_kept(files, name, values):
    assert files.features(with_column(name, values)) == [name, "x"]


def test_counters_without_a_header_and_as_the_only_feature(files):
    assert files.features([[n + 1, n % 7 / 2, n % 2] for n in range(N)]) == ["2"]
    assert files.matrix({"id": range(N), "x": range(1, N + 1), "y": np.arange(N) / 2}) == [[n + 1] for n in range(N)]


def test_feature_keeps_words_and_takes_no_other_role(files):
    columns = with_column("code", [f"k{n:02}" for n in range(N)])
    assert len(files.features(columns, feature=("code",))) == N + 1
    with pytest.raises(DataError, match="'code' cannot be a --feature"):
        files.train(columns, feature=("code",), ignore=("code",))


def flats(count):
    rng = np.random.default_rng(count)
    numbers = np.column_stack([rng.integers(30, 140, count), rng.normal(0, 3, count), rng.normal(900, 200, count)])
    numbers = numbers.round(2)
    rows = [[["east", "west"][n % 2], *row] for n, row in enumerate(numbers.tolist())]
    return [["side", "area", "tilt", "y"], *rows], numbers


CLOSINGS = {
    "sum": lambda x: [["Summe", *x.sum(0).round(2)]],
    "bare sum": lambda x: [["", *x.sum(0).round(2)]],
    "one sum": lambda x: [["", "", "", x[:, 2].sum().round()]],
    "sum and label among the numbers": lambda x: [["", "", "合計", x[:, 2].sum().round(2)]],
    "mean": lambda x: [["Moyenne", *x.mean(0).round(2)]],
    "sums and means in a row": lambda x: [["Totaal", x[:, 0].sum(), *x.mean(0)[1:].round(1)]],
    "mean, then sum": lambda x: [["Media", *x.mean(0)], ["Suma", *x.sum(0).round(2)]],
    "after a gap": lambda x: [[""] * 4, ["Total", *x.sum(0).round(2)], ["Goal", 80, 0, 1000]],
    "below extremes": lambda x: [["Min", *x.min(0)], ["Max", *x.max(0)], ["Sum", *x.sum(0).round(2)]],
}


@pytest.mark.parametrize("form", CLOSINGS)
@pytest.mark.parametrize("count", [15, 900])
def test_closing_rows_are_no_data(files, monkeypatch, form, count):
    monkeypatch.setattr(source, "BLOCK", 500)
    monkeypatch.setattr(delimited, "BLOCK", 500)
    rows, numbers = flats(count)
    clean = files.matrix(rows)
    closed = rows + CLOSINGS[form](numbers)
    data = files.train(closed)
    assert data.target.tolist() == numbers[:, 2].tolist()
    assert str(len(closed)) in data.notes[0]
    assert files.apply(closed, data.learn_encoding(), with_target=True) == (clean, data.notes)


def test_closing_rows_of_numbers_alone(files):
    _, numbers = flats(30)
    for closing in (numbers.sum(0), numbers.mean(0)):
        assert len(files.train([*numbers.tolist(), closing.round(2)])) == 30


def test_subtotals_are_refused(files):
    rows, numbers = flats(30)
    rows[16:16] = [["Part", *numbers[:15].sum(0).round(2)]]
    rows += [["Part", *numbers[15:].sum(0).round(2)], ["All", *numbers.sum(0).round(2)]]
    with pytest.raises(DataError, match="line 34 is a grand total"):
        files.train(rows)


def test_totals_of_other_rows_are_refused(files):
    rows, numbers = flats(30)
    with pytest.raises(DataError, match="line 22 looks like a row of totals"):
        files.train([*rows[:21], ["Total", numbers[:, 0].sum(), "", numbers[:, 2].sum()]])


def test_rows_that_only_resemble_closing_rows_are_data(files):
    rows, numbers = flats(30)
    means = numbers.mean(0)
    for last in (["east", 77, 1.25, means[2]], ["north", 77, means[1], 812.5], ["east", *means], ["Total", 7, 1, 80.5]):
        assert len(files.train([*rows, last])) == 31
    design = [[a, b, 50.5 + a + 3 * b] for a in (-1, 1) for b in (-1, 1)] * 2 + [[0, 0, 50.5]] * 3
    assert len(files.train(design)) == 11
    assert len(files.train([[2**n, 2**n / 8] for n in range(12)])) == 12


def test_random_clean_tables_lose_nothing(files, rng):
    for _ in range(150):
        count = rng.integers(4, 80)
        kinds = [
            lambda size: rng.integers(1, 6, size),
            lambda size: rng.integers(0, 2, size),
            lambda size: rng.normal(size=size).round(1),
            lambda size: rng.lognormal(0, 2, size).round(2),
            lambda size: np.where(rng.random(size) < 0.1, "", rng.integers(1, 4, size).astype(str)),
        ]
        columns = {f"x{at}": kinds[rng.integers(5)](count) for at in range(rng.integers(1, 5))}
        data = files.train(columns | {"y": kinds[rng.integers(4)](count)}, task="regress")
        assert (len(data), data.learn_encoding().width) == (count, len(columns))


@pytest.mark.parametrize(
    ("form", "message"),
    [("€{:.2f}", "units.*'€'"), ("{:.0f} kg", "units.*'kg'"), ("{:.0f}", "12 different values in 12 rows.*--task")],
)
def test_amounts_are_no_classes(files, form, message):
    columns = {"x": np.arange(12) / 4, "y": [form.format(300 + 41.5 * n) for n in range(12)]}
    with pytest.raises(DataError, match=message):
        files.train(columns)
    assert len(files.train(columns, task="classify").classes) == 12


def test_a_far_value_that_recurs_is_pointed_out(files, rng):
    level = rng.normal(20, 4, 300).round(1)
    columns = {"t": np.where(rng.random(300) < 0.05, -99, level), "skewed": rng.lognormal(0, 2, 300), "y": level}
    note = "-99 recurs far from the other values in 't'. If it marks a missing cell, pass --missing -99."
    assert files.train(columns).notes == [note]
    assert files.train(columns, {"missing": ("-99",)}).notes == []


def test_the_spare_column_must_be_able_to_be_the_target(files):
    encoding = files.train("a,b,label\n0.5,1.5,up\n2.5,0.5,down\n").learn_encoding()
    with pytest.raises(DataError, match=r"'3' cannot be the target: it holds '1.5', and the classes are 'down', 'up'"):
        files.apply("31,0.5,1.5\n", encoding)
    note = "Matched the columns by count, and left out '3' as the target."
    assert files.apply("0.5,1.5,up\n", encoding) == ([[0.5, 1.5]], [note])
    encoding = files.train("a,b,y\n0.5,150,0.25\n2.5,170,0.75\n").learn_encoding()
    with pytest.raises(DataError, match="cannot be the target"):
        files.apply("31,0.5,160\n", encoding)
    for content in ("id,a,b\n31,0.5,0.5\n", "31,0.5,0.5\n32,1.5,0.5\n"):
        with pytest.raises(DataError, match="numbers the rows"):
            files.apply(content, Encoding.numeric(2))
    with pytest.raises(DataError, match="cannot be the target"):
        files.apply("n,a,b\n31,0.5,0.5\n", Encoding.numeric(2), classes=np.array([0, 1]))


def test_by_count_the_place_of_an_id_must_hold_one(files):
    rows = [[n + 1, n % 7 / 2, n % 5 / 4, n % 2] for n in range(N)]
    encoding = files.train(rows).learn_encoding()
    assert files.apply(rows, encoding)[0] == [row[1:3] for row in rows]
    with pytest.raises(DataError, match="where training had an id"):
        files.apply([row[1:] for row in rows], encoding)


def test_frames_match_categories_by_value_and_warn_of_the_unseen(files):
    encoding = files.train("zip,label\n01234,a\n98765,b\n", categorical=("zip",)).learn_encoding()
    with warnings.catch_warnings(action="error"):
        assert encode_table(pd.DataFrame({"zip": [1234, 98765]}), encoding).tolist() == [[1, 0], [0, 1]]
    with pytest.warns(UserWarning, match="unseen in training in 1 cell.*'555'"):
        assert encode_table(pd.DataFrame({"zip": [1234.0, 555.0]}), encoding).tolist() == [[1, 0], [0, 0]]


def test_an_encoding_of_the_first_format_loads(files):
    encoding = files.train(with_column("n", range(N)) | {"label": np.arange(N) / 4}).learn_encoding()
    data = json.loads(json.dumps(encoding.to_json()))
    assert Encoding.from_json(data) == encoding
    assert [data.pop(key) for key in ("delimiter", "counters", "target_range")] == [",", ["n"], [0, 9.75]]
    assert files.apply("n;x\n1;1.234\n", Encoding.from_json(data))[0] == [[1.234]]


def test_the_commands_share_the_rules(files, cli):
    rows, numbers = flats(30)
    cli("train", files.write(rows), "-o", "m.npz")
    clean = json.loads(cli("evaluate", "m.npz", "data", "--json").stdout)
    closed = json.loads(cli("evaluate", "m.npz", files.write(rows + CLOSINGS["sum"](numbers)), "--json").stdout)
    assert closed == clean | {"notes": ["Left out line 32, which holds totals or means of the rows above."]}
    cli("train", files.write(with_column("n", range(N))), "--feature", "n", "-o", "m.npz")
    result = cli("evaluate", "m.npz", files.write("n,x,label\n1,2,a.\n2,3,b.\n"), code=1)
    assert "The file has 'a.', 'b.', and the model has 'a', 'b'" in result.stderr


@pytest.mark.parametrize("form", ["₩{}", "{}\xa0₽", "R$ {}", "{} fl oz", "{} kr."])
def test_amounts_in_any_currency_or_unit_are_refused(files, form):
    amounts = [form.format(200 + 50 * (n % 14)) for n in range(N)]
    for columns in with_column("cost", amounts), {"x": np.arange(N) / 4, "y": amounts}:
        with pytest.raises(DataError, match="Remove units, currency signs"):
            files.train(columns)
