"""Data for a trained model: matching its columns, streaming it, and writing predictions."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fastsvm.errors import DataError
from fastsvm.preprocess.encoding import Encoding
from fastsvm.tables import batches
from fastsvm.tables.batches import encode_table, read_batches, target_codes, target_values
from fastsvm.tables.counts import Counts
from fastsvm.tables.dataset import read_dataset
from fastsvm.tables.io.output import write_predictions
from fastsvm.tables.options import ReadOptions, Roles

TRAINING = "label,Size,w,colour\nyes,1,1,red\nno,3,2,blue\nno,-9,1,red\n"


@pytest.fixture
def encoding(tmp_path):
    (tmp_path / "train.csv").write_text(TRAINING)
    return read_dataset(tmp_path / "train.csv", ReadOptions(missing=("-9",)), Roles(weight="w")).learn_encoding()


@pytest.fixture
def read(tmp_path):
    def read(content, encoding, counts=None, **arguments):
        (tmp_path / "new.csv").write_text(content)
        return list(read_batches(tmp_path / "new.csv", ReadOptions(), encoding, counts or Counts(), **arguments))

    return read


def rows_of(batches):
    return np.vstack([batch.matrix for batch in batches]).tolist()


@pytest.mark.parametrize(
    "content",
    [
        "COLOUR ,extra, size\nred,x,5\nblue,y,-9.0\n",
        "size;colour\n5,0;red\n\n;blue\n;\n",
        "yes,5,1,red\nno,,1,blue\n",
        "5,1,red\n?,1,blue\n",
    ],
)
def test_columns_match_by_name_or_count(read, encoding, content):
    assert rows_of(read(content, encoding)) == [[5, 0, 1], [3, 1, 0]]


@pytest.mark.parametrize(
    ("content", "arguments", "message"),
    [
        ("size,w\n1,2\n", {}, "lacks 'colour'"),
        ("5,red\n", {}, "has 2 columns.*takes 3, or 4 with the target"),
        ("5,1,red,\n", {}, "unclear whether it holds the target"),
        ("size,colour\n1,red\nbig,red\n", {}, "line 3, column 'size': 'big'"),
        ("size,colour\n1,red\n", {"with_target": True}, "no column 'label'"),
        ("size,colour\n1,red\n", {"keep": ["id"]}, "no column 'id' for --keep"),
        ("1 1:2\n", {}, "columns of categories"),
    ],
)
def test_mismatches(read, encoding, content, arguments, message):
    with pytest.raises(DataError, match=message):
        read(content, encoding, **arguments)


def test_one_row_for_each_row_across_batches(read, encoding, monkeypatch):
    monkeypatch.setattr(batches, "_BATCH_CELLS", 6)
    counts = Counts()
    content = "id,size,colour,label,w\n007,1,red,no,2\n,,,,\n+2,2,pink,maybe,3\n"
    parts = read(content, encoding, counts, keep=["ID"], with_target=True)
    assert rows_of(parts) == [[1, 0, 1], [3, 0, 0], [2, 0, 0]]
    assert [part.kept["id"].to_pylist() for part in parts] == [["007", None], ["+2"]]
    assert [target_codes(part.target, np.array(["no", "yes"])).tolist() for part in parts] == [[0, -1], [-2]]
    assert [part.weights.tolist() for part in parts] == [[2, 0], [3]]
    assert (counts.filled, counts.unseen) == ({"Size": 1}, {"colour": 2})


def test_no_rows_give_one_empty_batch(read, encoding, tmp_path):
    assert [part.matrix.shape for part in read("size,colour\n", encoding, keep=["size"])] == [(0, 3)]
    pq.write_table(pa.table({"size": [1], "colour": ["red"]})[:0], tmp_path / "a.parquet")
    parts = read_batches(tmp_path / "a.parquet", ReadOptions(), encoding, Counts())
    assert [part.matrix.shape for part in parts] == [(0, 3)]


@pytest.mark.parametrize("content", ["1,2.5,7\n", "a,b,c\n1,2.5,7\n", "Label,a,b\n7,1,2.5\n", "7 1:1 2:2.5\n"])
def test_a_model_of_arrays_reads_files(read, content):
    (batch,) = read(content, Encoding.numeric(2), with_target=True)
    assert (batch.matrix.tolist(), target_values(batch.target).tolist()) == ([[1, 2.5]], [7])


def test_a_model_of_arrays_fills_nothing(read):
    assert rows_of(read("b,a\n1,true\n", Encoding.numeric(2, ["a", "b"]))) == [[1, 1]]
    assert rows_of(read("0,1,2\n4,5,6\n", Encoding.numeric(3, ["0", "1", "2"]))) == [[4, 5, 6]]
    with pytest.raises(DataError, match="line 2, column '1': the empty cell is a missing number"):
        read("1,2\n,4\n", Encoding.numeric(2))
    with pytest.raises(DataError, match="with the target"):
        read("a,label\n1,2\n", Encoding.numeric(2))
    with pytest.raises(DataError, match="lacks"):
        read("T,x\n1,2\n", Encoding.numeric(2, ["T", "t"]))


def test_frames(encoding):
    frame = pd.DataFrame({"colour": pd.Categorical(["red", None]), "size": ["5", -9], "junk": [object(), 1]})
    table = pa.table({"size": pa.chunked_array([[5], [None]]), "colour": pa.array(["red", "x"], pa.string_view())})
    for data in (frame, table, table.to_reader()):
        with pytest.warns(UserWarning, match="Filled 1 missing number|unseen in training"):
            assert encode_table(data, encoding).tolist() == [[5, 0, 1], [3, 0, 0]]
    assert encode_table(pd.DataFrame([[1, 2]]), Encoding.numeric(2, ["a", "b"])).tolist() == [[1, 2]]


def test_csv_output_is_plain_and_holds_no_formula(capsysbinary):
    cells = ["+1", "-3.5", "-", "=A1", "@x", "-2+3", 'a "b", c', "x;=1", None]
    with write_predictions(None) as writer:
        writer.write({"=name": pa.array(cells), "score": np.arange(9) / -2 + 0})
        writer.write({"=name": pa.array(["z"]), "score": np.array([0.1 + 0.2])})
    assert capsysbinary.readouterr().out.decode().splitlines() == [
        "'=name,score",
        *["+1,0", "-3.5,-0.5", "-,-1", "'=A1,-1.5", "'@x,-2", "'-2+3,-2.5", '"a ""b"", c",-3', '"x;=1",-3.5', ",-4"],
        "z,0.30000000000000004",
    ]


def test_files_are_whole_or_untouched(tmp_path):
    with write_predictions(tmp_path / "a.csv"):
        pass
    assert (tmp_path / "a.csv").read_text() == "prediction\n"
    with write_predictions(tmp_path / "a.parquet") as writer:
        for n in range(2):
            writer.write({"prediction": np.array([n]), "id": np.array(["=x"])})
    with pytest.raises(KeyboardInterrupt), write_predictions(tmp_path / "a.parquet") as writer:
        writer.write({"prediction": np.array([5])})
        raise KeyboardInterrupt
    assert pq.read_table(tmp_path / "a.parquet").to_pydict() == {"prediction": [0, 1], "id": ["=x", "=x"]}


ROUND_TRIP = """
import sys
from fastsvm.tables import batches
from fastsvm.tables import counts
from fastsvm.tables import dataset
from fastsvm.tables import options
from fastsvm.tables.io import output
from fastsvm.preprocess import scaling
for source, target in [("a.csv", "a.parquet"), ("a.parquet", "b.csv")]:
    data = dataset.read_dataset(source, options.ReadOptions(missing=("x",)), options.Roles(weight="w"))
    encoding = data.learn_encoding()
    scaling.Scaling.learn(data.matrix(encoding), "standard")
    with output.write_predictions(target) as writer:
        keep = ["Size", "w", "colour"]
        for batch in batches.read_batches(source, options.ReadOptions(), encoding, counts.Counts(), keep, True):
            codes = batches.target_codes(batch.target, data.classes)
            writer.write({"label": output.label_column(encoding, data.classes, codes), **batch.kept})
assert not {"pandas", "scipy", "sklearn", "numba"} & set(sys.modules)
"""


def test_small_tables_load_no_heavy_library(tmp_path):
    (tmp_path / "a.csv").write_text(TRAINING + '\nyes,NA,1,"a,b"\n')
    subprocess.run([sys.executable, "-c", ROUND_TRIP], cwd=tmp_path, check=True)
    assert (tmp_path / "b.csv").read_text() == TRAINING + 'yes,NA,1,"a,b"\n'
