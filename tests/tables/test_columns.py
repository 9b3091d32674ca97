"""What columns and targets are taken for at training."""

import datetime
import json
import pickle
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fastsvm.errors import DataError, ModelError
from fastsvm.preprocess.encoding import Encoding
from fastsvm.preprocess.scaling import default_method
from fastsvm.tables.columns.features import learn_column
from fastsvm.tables.counts import Counts
from fastsvm.tables.dataset import read_dataset
from fastsvm.tables.io.output import label_column
from fastsvm.tables.options import ReadOptions, Roles


@pytest.fixture
def csv(tmp_path):
    def read(columns, **roles):
        rows = [columns, *zip(*columns.values(), strict=True)]
        (tmp_path / "a.csv").write_text("".join(",".join(map(str, row)) + "\n" for row in rows), encoding="utf-8")
        return read_dataset(tmp_path / "a.csv", ReadOptions(), Roles(**roles))

    return read


@pytest.fixture
def parquet(tmp_path):
    def read(columns, **roles):
        pq.write_table(pa.table(columns), tmp_path / "a.parquet", row_group_size=2)
        return read_dataset(tmp_path / "a.parquet", ReadOptions(), Roles(**roles))

    return read


@pytest.mark.parametrize(
    ("written", "classes"),
    [
        (["+1", "-1", "+1"], [-1, 1]),
        (["10", "9", "007"], [7, 9, 10]),
        (["9007199254740993", "9007199254740992"], [2**53, 2**53 + 1]),
        (["18446744073709551617", "18446744073709551616"], ["18446744073709551616", "18446744073709551617"]),
        (["1.70", "1.2"], [1.2, 1.7]),
        (["TRUE", "FALSE"], [False, True]),
        (["None", "Mild"], ["Mild", "None"]),
        (["NA", "EU"], ["EU", "NA"]),
        (["+", "-"], ["+", "-"]),
    ],
)
def test_labels_are_never_merged_and_come_back_as_written(csv, written, classes):
    data = csv({"x": range(len(written)), "label": written}, task="classify")
    assert data.classes.tolist() == classes
    assert data.classes.dtype == np.array(classes).dtype
    assert label_column(data.learn_encoding(), data.classes, data.target).to_pylist() == written


@pytest.mark.parametrize(
    "labels",
    [pa.array([3, 1], pa.int8()), pa.array([1.2, 1.7], pa.float32()), pa.array([2.0, 1.0]), pa.array([True, False])],
)
def test_typed_labels_keep_their_type(parquet, labels):
    data = parquet({"x": [1, 2], "label": labels}, task="classify")
    assert label_column(data.learn_encoding(), data.classes, data.target).equals(labels)


def test_task_follows_the_target(csv):
    assert csv({"x": range(60), "y": [*range(30)] * 2}).task == "classify"
    data = csv({"x": [1, 2], "y": [0.5, 2]})
    assert (data.task, data.target.tolist(), data.classes) == ("regress", [0.5, 2], None)
    with pytest.raises(DataError, match="--task regress or --task classify"):
        csv({"x": range(31), "y": range(31)})
    with pytest.raises(DataError, match="limit is 1,000"):
        csv({"x": range(1001), "y": range(1001)}, task="classify")
    with pytest.raises(DataError, match="line 4, column 'y': 'oops'"):
        csv({"x": [1, 2, 3], "y": [0.5, 1.5, "oops"]})
    assert csv({"y": [1, 2], " TARGET": ["a", "b"]}).template.target_name == "TARGET"


def test_outliers_take_no_target(csv):
    data = csv({"x": [1, "", 3], "y": [4, "", 6], "label": [0, "", 1]}, task="outliers")
    assert data.target is None
    assert data.matrix(data.learn_encoding()).tolist() == [[1, 4], [3, 6]]
    assert data.notes == ["Left out 1 empty row.", "Left out 'label': outlier detection takes no target."]


def test_rows_without_a_target_leave_gaps(csv):
    columns = {"x": [1, 2, 3, 4], "w": [2, "", "", 0], "g": ["p", "", "", "q"], "label": ["yes", "NA", "", "no"]}
    data = csv(columns, weight="W", group="g")
    assert (data.rows.tolist(), data.weights.tolist(), data.groups.tolist()) == ([0, 3], [2, 0], [0, 1])
    assert data.learn_encoding().feature_names() == ["x"]
    assert data.notes == ["Left out 2 rows without a target ('NA')."]


@pytest.mark.parametrize("weight", [-1, "nan", "", "inf", "heavy"])
def test_bad_weights(csv, weight):
    with pytest.raises(DataError, match="line 3, column 'w'"):
        csv({"x": [1, 2], "w": [1, weight], "y": [0, 1]}, weight="w")


def test_identifiers_dates_and_free_text_are_left_out_and_named(csv):
    rows = range(24)
    columns = {
        "PassengerId": rows,
        "code": [f"A{n}" for n in rows],
        "day": [f"2024-01-{n % 3 + 1:02}" for n in rows],
        "remark": [f"seen by {n}" for n in rows],
        "empty": [""] * 24,
        "age": [20 + 7 * n % 31 for n in rows],
        "y": [n % 2 for n in rows],
    }
    data = csv(columns)
    assert data.learn_encoding().feature_names() == ["age"]
    assert data.notes == [
        "Left out 'PassengerId', 'code': identifiers.",
        "Left out 'day': dates or times.",
        "Left out 'remark': free text.",
        "Left out 'empty': no values.",
        "To learn from the words of 'remark', name it with --text.",
    ]
    assert csv(columns, categorical=("day",)).learn_encoding().width == 4


def test_categories(csv):
    data = csv({"c": ["caf\xe9", " cafe\u0301 ", "None", "NA", ""], "k": [7, "7.0", 8, 8, 7], "y": [0] * 5},
               categorical=("k",))  # fmt: skip
    encoding = data.learn_encoding()
    assert encoding.feature_names() == ["c=(missing)", "c=None", "c=café", "k=7", "k=8"]
    assert data.matrix(encoding).sum(axis=0).tolist() == [2, 1, 2, 3, 2]
    assert "Kept 'Red' and 'red' apart" in csv({"c": ["red", "Red"], "y": [0, 1]}).notes[0]


def test_a_fold_learns_from_its_own_rows(csv):
    data = pickle.loads(pickle.dumps(csv({"x": [1, 2, 100, ""], "c": list("abca"), "y": [0, 1, 0, 1]})))
    encoding, counts = data.learn_encoding(np.array([0, 1])), Counts()
    assert data.matrix(encoding, np.array([3, 2]), counts).tolist() == [[1.5, 1, 0], [100, 0, 0]]
    assert counts.notes() == [
        "Filled 1 missing number ('x') with the training median.",
        "Found a category unseen in training in 1 cell ('c'), such as 'c' in 'c'.",
    ]


def test_weights_count_as_repeats_in_the_encoding(csv):
    columns = {"x": [1, 2, 7, 100], "c": list("abbc"), "y": [0, 1, 0, 1], "w": [1, 2, 3, 0]}
    repeated = {name: np.repeat(values, columns["w"]) for name, values in columns.items() if name != "w"}
    assert csv(columns, weight="w").learn_encoding().columns == csv(repeated).learn_encoding().columns


def test_many_categories_make_a_sparse_matrix_that_is_still_scaled(csv):
    rows = np.arange(4000)
    data = csv({"x": rows, "c": [f"k{n % 1500:04}" for n in rows], "y": rows % 2}, feature=("x",))
    matrix = data.matrix(data.learn_encoding())
    assert matrix.shape == (4000, 1501)
    assert (matrix[[1502]].indices.tolist(), matrix[[1502]].data.tolist()) == ([0, 3], [1502, 1])
    assert default_method(matrix) == "standard"


def test_parquet_types(parquet):
    data = parquet(
        {
            "kind": pa.array(["b", "a", None]).dictionary_encode(),
            "flag": [True, None, True],
            "price": [Decimal("0.10"), Decimal("0.30"), Decimal("1.15")],
            "vector": [[1.0, 2.0], None, [3.0, None]],
            "fixed": pa.array([[1], [2], [3]], pa.list_(pa.float32(), 1)),
            "day": [datetime.date(2024, 1, 1)] * 3,
            "record": [{"a": 1}] * 3,
            "map": pa.array([[("a", 1)]] * 3, pa.map_(pa.string(), pa.int8())),
            "nothing": [None] * 3,
            "label": ["NA", "b", "b"],
        }
    )
    encoding = data.learn_encoding()
    matrix = data.matrix(encoding)
    assert encoding.feature_names()[3:] == ["flag", "price", "vector[0]", "vector[1]", "fixed[0]"]
    assert matrix.tolist() == [[0, 0, 1, 1, 0.1, 1, 2, 1], [0, 1, 0, 1, 0.3, 2, 2, 2], [1, 0, 0, 1, 1.15, 3, 2, 3]]
    assert matrix.flags.c_contiguous and matrix.flags.owndata
    assert Encoding.from_json(json.loads(json.dumps(encoding.to_json()))) == encoding


@pytest.mark.parametrize("last", [[1.0], [1.0, np.inf]])
def test_bad_lists(parquet, last):
    with pytest.raises(DataError, match="row 3, column 'v'"):
        parquet({"v": [[1.0, 2.0], None, last], "y": [0, 1, 0]})


def test_parquet_folder(tmp_path):
    for site, columns in [("a", {"x": [1], "y": [0]}), ("b", {"y": [1], "x": [2.5]})]:
        (tmp_path / f"site={site}").mkdir()
        pq.write_table(pa.table(columns), tmp_path / f"site={site}" / "part.parquet")
    (tmp_path / "_SUCCESS").touch()
    data = read_dataset(tmp_path, ReadOptions(), Roles())
    assert data.matrix(data.learn_encoding()).tolist() == [[1, 1, 0], [2.5, 0, 1]]
    pq.write_table(pa.table({"z": [1]}), tmp_path / "z.parquet")
    with pytest.raises(DataError, match="differ in the columns"):
        read_dataset(tmp_path, ReadOptions(), Roles())
    (tmp_path / "z.parquet").write_bytes(b"PAR1 cut short")
    with pytest.raises(DataError, match=r"z\.parquet' cannot be read"):
        read_dataset(tmp_path, ReadOptions(), Roles())


@pytest.mark.parametrize(
    "change",
    [
        {"width": 3},
        {"width": True},
        {"index_base": 2},
        {"label_type": []},
        {"places": []},
        {"surplus": 1},
        {"columns": [None]},
        {"columns": [{"name": "a", "size": 2, "fills": [1.0], "categories": None}]},
        {"columns": [{"name": "a", "size": 2, "fills": [1.0, float("nan")], "categories": None}]},
        {"columns": [{"name": "a", "size": None, "fills": None, "categories": ["x", "x"]}]},
    ],
)
def test_damaged_encoding(change):
    with pytest.raises(ModelError):
        Encoding.from_json(Encoding.numeric(2, ["a", "b"]).to_json() | change)


@pytest.mark.parametrize("count", [25_000, 25_001])
@pytest.mark.parametrize("decimals", [0, 9])
def test_the_median_of_a_long_column_with_gaps_is_numpys(count, decimals, rng):
    numbers = rng.permutation(np.append(rng.normal(size=count).round(decimals), np.full(500, np.nan)))
    assert learn_column("x", numbers, None).fills == (np.nanmedian(numbers),)
