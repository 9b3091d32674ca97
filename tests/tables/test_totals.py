"""Totals anywhere in a table are left out or refused, and rows of data that resemble them are kept."""

import numpy as np
import pandas as pd
import pytest

from fastsvm.errors import DataError
from fastsvm.tables import held_back
from fastsvm.tables.dataset import read_dataset
from fastsvm.tables.io import delimited, source
from fastsvm.tables.options import ReadOptions, Roles

NAMES = ["farm", "acres", "cows", "y"]
KEEP = {"keep_totals": True}


def farms(count, seed=0, named=False):
    rng = np.random.default_rng(seed)
    kinds = [f"farm{n}" for n in range(count)] if named else rng.choice(["hill", "vale"], count).tolist()
    numbers = rng.integers(20, 400, count), rng.integers(5, 90, count), rng.uniform(100, 900, count).round(2)
    return list(map(list, zip(kinds, *(column.tolist() for column in numbers), strict=True)))


def total(rows, label="Yhteensä", factor=1):
    return [label, *(round(factor * sum(row[at] for row in rows), 2) for at in range(1, len(rows[0])))]


@pytest.mark.parametrize("named", [False, True])
@pytest.mark.parametrize("count", [8, 50, 700])
@pytest.mark.parametrize("others", [len, max, lambda cells: ""], ids=["counts", "maxima", "gaps"])
def test_one_exact_sum_is_enough_at_either_end(files, named, count, others):
    rows = farms(count, named=named)
    summary = ["Yhteensä", *(others([row[at] for row in rows]) for at in (1, 2)), total(rows)[3]]
    for table, line in ([*rows, summary], count + 2), ([summary, *rows], 2):
        data = files.train([NAMES, *table])
        assert data.target.tolist() == [row[3] for row in rows]
        assert f"Left out line {line}, which holds totals" in data.notes[0]
        assert len(files.apply([NAMES, *table], data.learn_encoding(), with_target=True)[0]) == count
        assert len(files.train([NAMES, *table], KEEP)) == count + 1


def test_ratios_of_sums_do_not_hide_a_total(files):
    def with_ratios(row):
        return [*row, *(round(row[top] / row[bottom], 3) for top in (1, 2, 3) for bottom in (1, 2, 3) if top != bottom)]

    rows = farms(40)
    assert len(files.train([[*NAMES, *"abcdef"], *map(with_ratios, [*rows, total(rows)])])) == 40


def test_a_wide_table_with_its_target_in_the_middle(files, rng):
    numbers = rng.uniform(1, 9, (30, 41)).round(2)
    names = [f"v{at}" if at != 20 else "y" for at in range(41)]
    rows = [names, *numbers.tolist(), [*[""] * 20, numbers[:, 20].sum().round(2), *[""] * 20]]
    data = files.train(rows)
    assert len(data) == len(files.apply(rows, data.learn_encoding(), with_target=True)[0]) == 30


@pytest.mark.parametrize("label", ["Part", "Part {}", ""])
@pytest.mark.parametrize("sizes", [(3,) * 12, (9, 14, 6), (400, 300)])
@pytest.mark.parametrize("form", ["below", "above", "first part only", "with a grand total"])
def test_subtotals_are_refused_with_a_way_on(files, label, sizes, form):
    table = []
    for number, size in enumerate(sizes):
        part = farms(size, number)
        summary = [] if form == "first part only" and number else [total(part, label.format(number))]
        table += summary + part if form == "above" else part + summary
    if form == "with a grand total":
        table.append(total(table, factor=0.5))
    encoding = files.train([NAMES, *table], KEEP).learn_encoding()
    assert len(files.apply([NAMES, *table], encoding, KEEP, with_target=True)[0]) == len(table)
    message = r"line \d+ (holds|is a grand).*total.*--keep-totals"
    with pytest.raises(DataError, match=message):
        files.train([NAMES, *table])
    with pytest.raises(DataError, match=message):
        files.apply([NAMES, *table], encoding, with_target=True)


@pytest.mark.parametrize("named", [False, True])
def test_a_total_that_is_out_of_date(files, named):
    rows = farms(40, named=named)
    assert len(files.train([NAMES, *rows, total(rows, factor=0.97)])) == 40
    with pytest.raises(DataError, match=r"line 42 looks like a row of totals.*--keep-totals"):
        files.train([NAMES, *rows, total(rows, "Total", 0.7)])


@pytest.mark.parametrize("place", [37, 40])
def test_named_rows_that_a_total_does_not_cover_are_never_dropped(files, place):
    rows = farms(40, named=True)
    with pytest.raises(DataError, match="holds totals, among rows of data"):
        files.train([NAMES, *rows[:place], total(rows[:37]), *rows[place:]])


def test_a_filled_gap_that_happens_to_be_a_sum(files):
    column = [1.5, 0.428571, -2.25, 3, -2.25, 0.428571, 4.75, -1.75]
    assert len(files.train({"v": column, "y": np.cos(np.arange(8)).round(2)})) == 8


def test_a_giant_is_data(files):
    data = files.train([NAMES, *farms(40), ["estate", 1900, 410, 4200.5]])
    assert len(data) == 41
    assert data.notes == ["Kept line 42, which is far larger than the other rows. If it holds totals, remove it."]


def test_a_table_too_large_to_hold(files, monkeypatch):
    monkeypatch.setattr(source, "BLOCK", 500)
    monkeypatch.setattr(delimited, "BLOCK", 500)
    monkeypatch.setattr(held_back, "_HELD_CELLS", 1)
    rows = farms(4000)
    encoding = files.train([NAMES, *rows]).learn_encoding()
    means = ["Mean", *np.mean([row[1:] for row in rows], axis=0).round(3)]
    for summary in total(rows), means:
        assert files.apply([NAMES, *rows, summary], encoding, with_target=True)[0] == files.matrix([NAMES, *rows])
    with pytest.raises(DataError, match="line 2 holds totals of the rows below"):
        files.apply([NAMES, total(rows), *rows], encoding, with_target=True)


def multiples_of_a_price(rng, count):
    return rng.integers(1, 25, (count, 1)) * [1, 4.95, 0.94, 330]


def sorted_giants(rng, count):
    return np.sort(rng.lognormal(2, 2, (count, 1)), axis=0) * rng.uniform(0.7, 1.3, (count, 3))


def filled_with_means(rng, count):
    frame = pd.DataFrame(rng.normal(size=(count, 4))).mask(rng.random((count, 4)) < 0.2)
    return frame.fillna(frame.mean())


def rare_fees(rng, count):
    return (rng.random((count, 3)) < 0.06) * [19.99, 250, 7.35]


@pytest.mark.parametrize("make", [multiples_of_a_price, sorted_giants, filled_with_means, rare_fees])
def test_clean_tables_keep_every_row(rng, make):
    for _ in range(40):
        count = rng.integers(10, 70)
        frame = pd.DataFrame(make(rng, count)).round(2).add_prefix("v").assign(y=rng.normal(size=count).round(2))
        assert len(read_dataset(frame, ReadOptions(), Roles())) == count
