"""Row numbers and ids against whole numbers that measure something, and files that are matched by count."""

import numpy as np
import pytest

from fastsvm.errors import DataError
from fastsvm.preprocess.encoding import Encoding

N = 60
RNG = np.random.default_rng(3)
COUNT = np.arange(1, N + 1)
NOISE = RNG.normal(size=N).round(2)
BLOCKS = np.repeat(["owl", "ant", "elk"], N // 3)
WITH_GAPS = np.sort(RNG.choice(4 * N, N, replace=False))


def table(name, values, target):
    return {name: values, "other": np.cos(7 * COUNT).round(2), "y": target}


def following(values):
    """A target that the values predict well, but do not sort."""
    return (values / np.std(values) + 0.2 * NOISE).round(3)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("TotalPaid", np.sort(RNG.integers(10, 2000, N))),
        ("max bid", RNG.integers(20_000, 90_000, N)),
        ("uric_acid", np.sort(RNG.integers(150, 700, N))),
        ("Dose (ml)", COUNT - 1),
        ("week_no", COUNT),
        ("t", COUNT),
        ("Rank", RNG.permutation(COUNT)),
        ("Index", RNG.integers(50, 350, N)),
        ("Jahr", COUNT + 1950),
        ("volts", COUNT * 4),
    ],
)
def test_a_measurement_that_predicts_the_target_is_kept(files, name, values):
    assert files.features(table(name, values, following(values))) == [name, "other"]


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("ID", (COUNT + 2) // 3),
        ("RowNumber", WITH_GAPS),
        ("Unnamed: 0.2", WITH_GAPS),
        ("receipt_nr", WITH_GAPS * 17),
        ("beleg", WITH_GAPS + 73_000),
        ("Fall", COUNT + 150),
        ("Fall", COUNT + 699),
        ("X", COUNT),
    ],
)
def test_row_numbers_of_a_sorted_file_are_left_out(files, name, values):
    assert files.features(table(name, values, BLOCKS)) == ["other"]


def test_row_numbers_that_start_again_in_a_joined_file(files):
    assert files.features(table("No.", np.r_[1:41, 1:21], NOISE)) == ["other"]


def test_row_numbers_that_were_shuffled_with_their_rows(files):
    order = RNG.permutation(N)
    assert files.features(table("Fall", COUNT[order], BLOCKS[order])) == ["other"]


@pytest.mark.parametrize(
    ("values", "target"),
    [(COUNT, following(COUNT)), (COUNT, np.sin(COUNT / 4).round(2)), (COUNT * 20, BLOCKS), (WITH_GAPS, BLOCKS)],
    ids=["trend", "season", "steps", "gaps"],
)
def test_where_only_the_user_can_know(files, values, target):
    columns = table("Lauf", values, target)
    with pytest.raises(DataError, match=r"'Lauf' runs as row numbers do.*--feature.*--ignore"):
        files.train(columns)
    assert files.features(columns, feature=("Lauf",)) == ["Lauf", "other"]
    assert files.features(columns, ignore=("Lauf",)) == ["other"]
    assert files.features(columns, ignore=("other",)) == ["Lauf"]


def test_a_named_row_number_is_left_out_whatever_it_predicts(files):
    assert files.features(table("rownames", COUNT, following(COUNT))) == ["other"]


def test_by_count_the_features_alone_will_do(files):
    rows = list(zip(COUNT, NOISE, NOISE[::-1], BLOCKS, strict=True))
    encoding = files.train([list(row) for row in rows]).learn_encoding()
    assert files.apply("0.25,1.5\n", encoding)[0] == files.apply("7,0.25,1.5\n", encoding)[0] == [[0.25, 1.5]]


def test_a_model_of_the_first_format_reads_its_numbered_file(files):
    def in_first_format(rows):
        data = files.train(rows, feature=("1",)).learn_encoding().to_json()
        return Encoding.from_json({key: data[key] for key in data.keys() - {"delimiter", "counters", "target_range"}})

    numbered = [[number, value, value / 2] for number, value in zip(COUNT.tolist(), NOISE.tolist(), strict=True)]
    assert files.apply(numbered, in_first_format(numbered))[0] == [row[:2] for row in numbered]
    with pytest.raises(DataError, match="numbers the rows"):
        files.apply(numbered, in_first_format([[number / 7, *rest] for number, *rest in numbered]))
