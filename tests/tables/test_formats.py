"""Parquet files and folders, workbooks and ARFF."""

import datetime
import sys
import uuid

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fastsvm.errors import DataError
from fastsvm.preprocess.encoding import Encoding
from fastsvm.tables.batches import read_batches
from fastsvm.tables.counts import Counts
from fastsvm.tables.io.output import write_predictions
from fastsvm.tables.options import ReadOptions


def write_part(path, x):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table({"x": [x + 0.5], "y": [x % 2]}), path)


@pytest.mark.parametrize("name", ["when", "__null_dask_index__", None])
def test_a_frames_index_is_no_feature(files, name):
    path = files.folder / "a.parquet"
    pd.DataFrame({"x": [0.5, 1.5, 2.5], "y": [0, 1, 0]}, index=pd.Index([9.5, 3.5, 4.5], name=name)).to_parquet(path)
    assert files.features(path) == ["x"]
    assert files.apply("0.5\n", files.train(path).learn_encoding())[0] == [[0.5]]
    assert files.apply(path, Encoding.numeric(1))[0] == [[0.5], [1.5], [2.5]]
    if name:
        assert files.features(path, feature=(name,)) == ["x", name]


def test_a_folders_files_in_natural_order(files):
    folder = files.folder / "table"
    for number, name in enumerate(["a/part.2.parquet", "a/part.10.parquet", "b/000000_0"]):
        write_part(folder / name, number)
    write_part(files.folder / "elsewhere" / "part.parquet", 3)
    (folder / "c").symlink_to(files.folder / "elsewhere")
    write_part(folder / "_temporary" / "part.parquet", 9)
    (folder / "README.md").write_text("About this table")
    assert files.matrix(folder) == [[0.5], [1.5], [2.5], [3.5]]
    assert files.train(folder).notes == ["Left out 'README.md': not Parquet."]


@pytest.mark.parametrize(
    ("kind", "log"), [("Delta", "_delta_log/0.json"), ("Hudi", ".hoodie/x"), ("Iceberg", "metadata/v1.metadata.json")]
)
@pytest.mark.parametrize("named", ["", "table", "table/data/k=1"])
def test_table_formats_are_refused_by_name(files, kind, log, named):
    write_part(files.folder / "table/data/k=1/part.parquet", 0)
    (files.folder / "table" / log).parent.mkdir()
    (files.folder / "table" / log).touch()
    with pytest.raises(DataError, match=f"the {kind} format"):
        files.train(files.folder / named)


def test_a_flipped_bit_fails_its_checksum(files):
    path = files.folder / "a.parquet"
    x = np.arange(100) / 8
    table = pa.table({"x": x, "y": np.arange(100) % 2})
    pq.write_table(table, path, compression="none", use_dictionary=False, write_page_checksum=True)
    data = bytearray(path.read_bytes())
    data[data.index(x[50:52].tobytes())] ^= 1
    path.write_bytes(data)
    with pytest.raises(DataError, match="checksum"):
        files.train(path)


def test_uuids_and_records_are_kept(tmp_path):
    key = uuid.UUID(int=2**100 + 7)
    kept = pa.table({"key": pa.array([key.bytes, None], pa.uuid()), "place": [{"lat": 1.5, "to": "é"}, None]})
    pq.write_table(kept.append_column("x", pa.array([1, 2])), tmp_path / "a.parquet")
    for output in ("b.csv", "b.parquet"):
        encoding = Encoding.numeric(1, ["x"])
        with write_predictions(tmp_path / output) as writer:
            for batch in read_batches(tmp_path / "a.parquet", ReadOptions(), encoding, Counts(), ["key", "place"]):
                writer.write(batch.kept)
    assert pq.read_table(tmp_path / "b.parquet").equals(kept)
    assert (tmp_path / "b.csv").read_text("utf-8") == f'key,place\n{key},"{{""lat"": 1.5, ""to"": ""é""}}"\n,\n'


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_a_workbook_reads_as_its_csv(files):
    day = datetime.date(2024, 3, 1)
    rows = [[1 / 3, "007", True, day, "a"], [2e-12, "x,\ny", False, day, "b"], [None, "007", True, day, "a"]]
    title = [[], ["Report"], [], ["size", "code", "flag", "day", "label"]]
    path = workbook(files.folder / "a.xlsx", first=title + rows, second=[["v", "y"], [1.234, 0.5], [955, 1], [870, 2]])
    encoding = files.train(path, categorical=("code",)).learn_encoding()
    assert encoding.feature_names() == ["size", "code=007", "code=x, y", "flag"]
    matrix, notes = files.apply(path, encoding)
    assert matrix == [[1 / 3, 1, 0, 1], [2e-12, 0, 1, 0], [1 / 6 + 1e-12, 1, 0, 1]]
    assert "'first' of 'first', 'second'" in notes[0]
    assert notes[1] == "Skipped 3 lines above the table."
    assert files.matrix(path, {"sheet": "second"}) == [[1.234], [955], [870]]
    covered = workbook(files.folder / "b.xlsx", cover=[["Exported today"]], data=[["v", "y"], [2, 0.5]])
    assert files.matrix(covered) == [[2]]
    with pytest.raises(DataError, match="no sheet 'third'"):
        files.train(path, {"sheet": "third"})


def test_workbooks_that_are_refused(files, monkeypatch):
    with pytest.raises(DataError, match="holds no rows"):
        files.train(workbook(files.folder / "a.xlsx", empty=[]))
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["ZZ900000"] = 1
    book.save(files.folder / "a.xlsx")
    with pytest.raises(DataError, match="reaches to ZZ900000, and the limit"):
        files.train(files.folder / "a.xlsx")
    monkeypatch.setitem(sys.modules, "fastexcel", None)
    with pytest.raises(DataError, match=r"pip install 'fastsvm\[excel\]'"):
        files.train(files.folder / "a.xlsx")


ARFF = """% note
@RELATION trees
@attribute 'girth cm' real
@attribute zone {1,2}
@attribute sort {ash,'red oak'}
@data
1.5,1,ash
% gap
?,2,'red oak'
3.5,?,ash
"""


@pytest.mark.parametrize("content", [ARFF, ARFF.replace("\n", "\r\n"), ARFF.replace(",", ", ")])
def test_arff(files, content):
    data = files.train(content)
    assert data.learn_encoding().feature_names() == ["girth cm", "zone=(missing)", "zone=1", "zone=2"]
    assert data.classes[data.target].tolist() == ["ash", "red oak", "ash"]
    assert files.apply(content, data.learn_encoding())[0] == [[1.5, 0, 1, 0], [2.5, 0, 0, 1], [3.5, 1, 0, 0]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (ARFF + "1,1,ash,5\n", "line 11 has 4 cells"),
        (ARFF + "1,1\n", "line 11 has 2 cells"),
        (ARFF + "{0 1}\n", "sparse ARFF"),
        (ARFF + "1,1,elm\n", "elm"),
        (ARFF.replace("real", "string"), "must be numeric"),
        ("@relation cut\n", "cannot be read as ARFF"),
    ],
)
def test_bad_arff(files, content, message):
    with pytest.raises(DataError, match=message):
        files.train(content)


def test_cells_of_numbers_have_no_decimal_mark(files):
    rows = [["dose", "typed", "y"], [1.125, "2,5", 0.5], [3.375, "1.250", 1.5], [0.75, 4.5, 2.5]]
    path = workbook(files.folder / "a.xlsx", sheet=rows)
    assert files.matrix(path) == files.matrix(path, {"decimal": ","}) == [[1.125, 2.5], [3.375, 1250], [0.75, 4.5]]
    path = workbook(files.folder / "b.xlsx", sheet=[rows[0], [1.125, "2,500", 0.5], [3.375, "1,250", 1.5]])
    with pytest.raises(DataError, match="--decimal"):
        files.train(path)
    assert files.matrix(path, {"decimal": ","}) == [[1.125, 2.5], [3.375, 1.25]]
    assert files.matrix(path, {"decimal": "."}) == [[1.125, 2500], [3.375, 1250]]


def test_parquet_that_a_folder_hides_is_named(files):
    folder = files.folder / "table"
    for number, name in enumerate(["new.parquet", "_old.parquet", "_k=1/part.parquet"]):
        write_part(folder / name, number)
    (folder / "_SUCCESS").touch()
    data = files.train(folder)
    assert len(data) == 1
    (note,) = data.notes
    assert "part.parquet', '_old.parquet': a name that starts with _" in note
