"""CSV as people save it: the clean file's result, or one message with the cause."""

import bz2
import gzip
import io
import lzma
import sys

import numpy as np
import pyarrow as pa
import pytest

from fastsvm.errors import DataError, SettingsError
from fastsvm.tables.dataset import read_dataset
from fastsvm.tables.io import delimited, source
from fastsvm.tables.options import ReadOptions, Roles

BODY = "1.5,red,10,a\n-2.25,blue,2000,b\n,red,30,a\n4.5,blue,40,b\n"
CLEAN = "size,colour,count,label\n" + BODY
MATRIX = [[1.5, 0, 1, 10], [-2.25, 1, 0, 2000], [1.5, 0, 1, 30], [4.5, 1, 0, 40]]
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
QUOTED = "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines())

SAME = {
    "clean": CLEAN,
    "no header": BODY,
    "no header, delimiter at the end": BODY.replace("\n", ",\n"),
    "bom": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "aligned by spaces": CLEAN.replace("\n,", "\nNA,").replace(",", "   "),
    "decimal commas": EUROPEAN,
    "decimal commas, no header": EUROPEAN.partition("\n")[2],
    "quoted decimal commas": QUOTED.replace(".", ","),
    "thousands points": EUROPEAN.replace("2000", "2.000"),
    "thousands commas": CLEAN.replace("2000", '"2,000"'),
    "thousands spaces": EUROPEAN.replace("2000", "2\xa0000"),
    "typographic minus": CLEAN.replace("-", "\u2212"),
    "spaces": CLEAN.replace(",", " , "),
    "quotes": QUOTED,
    "spaces before quotes": QUOTED.replace(",", ", "),
    "blank lines": "\n" + CLEAN.replace("b\n", "b\n\n  \n"),
    "empty rows and columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()) + ",,,,,,\n" * 3,
    "delimiter after data only": CLEAN.replace("a\n", "a,\n").replace("b\n", "b,\n"),
    "title": "Report, final\n\n" + CLEAN,
    "padded title": "Report,,,\n,,,\n" + CLEAN,
    "comments": "# made today\n# by us\n" + BODY,
    "numpy header": "# " + CLEAN,
    "sep line": "sep=;\n" + EUROPEAN,
    "row labels": "".join(f"{n - 1 if n else ''},{line}\n" for n, line in enumerate(CLEAN.splitlines())),
    "totals": "id,size,colour,count,label\n"
    + "".join(f"{n},{line}\n" for n, line in enumerate(BODY.splitlines()))
    + "Total,3.75,,2080,\n",
    **{f"missing as {word}": CLEAN.replace("\n,", f"\n{word},") for word in ("NA", "?", "nan", "#N/A", "None")},
}


@pytest.fixture
def read(tmp_path):
    def read(content, roles=None, **options):
        path = tmp_path / "data.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_dataset(path, ReadOptions(**options), roles or Roles())

    return read


def matrix_of(data):
    return data.matrix(data.learn_encoding()).tolist()


def assert_clean(data):
    assert matrix_of(data) == MATRIX
    assert data.classes[data.target].tolist() == list("abab")
    assert data.rows.tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("form", SAME)
def test_ways_of_saving_agree(read, form):
    assert_clean(read(SAME[form]))


@pytest.mark.parametrize("pack", [gzip.compress, bz2.compress, lzma.compress, lambda b: pa.compress(b, "zstd", True)])
def test_compressed_on_disk_and_piped(read, monkeypatch, pack):
    packed = pack(CLEAN.encode())
    assert_clean(read(packed))
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(packed)))
    assert_clean(read_dataset("-", ReadOptions(), Roles()))
    with pytest.raises(DataError, match="cannot be read"):
        read(packed[:-9])


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_encoding_is_never_guessed(read, encoding):
    content = CLEAN.replace("red", "rosé").encode(encoding)
    with pytest.raises(DataError, match="--encoding"):
        read(content)
    assert read(content, encoding=encoding).learn_encoding().feature_names()[2] == "colour=rosé"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "holds no rows"),
        ("a,label\n", "no data rows"),
        (b"PK\x03\x04rest", "workbook"),
        (CLEAN.replace("30", "thirty"), r"line 4, column 'count': 'thirty' is not a number.*--missing"),
        (CLEAN.replace("\n,red,30", '\n\n,"r\ned",30').replace("40", "x"), "line 7, column 'count': 'x'"),
        (CLEAN.replace("30", "\x1b[31m"), r"'\\x1b\[31m'"),
        (CLEAN.replace("30", "-inf"), "line 4, column 'count': '-inf' is infinite"),
        (CLEAN.replace("30", "1e999"), "is infinite"),
        (CLEAN.replace("5,", "5 kg,"), "line 2, column 'size': '1.5 kg'.*units"),
        (CLEAN.replace("30,", ""), "line 4 has 3 cells where the table has 4"),
        (CLEAN.replace("30,", "3,0,"), "line 4 has 5 cells"),
        (CLEAN.replace("40,b", '40,"b'), "line 5: a quote opens"),
        (EUROPEAN.replace("4,5", "4.5"), "line 5.*--decimal"),
        ("x;label\n1,234;a\n2,500;b\n", "'1,234'.*--decimal"),
        ("x;n;label\n2,5;955;a\n3;1,360;b\n4;870;a\n", "line 3, column 'n': '1,360'.*thousands"),
        ("n;label\n955;a\n1.360;b\n870;a\n", "line 3, column 'n': '1.360'.*thousands"),
        ("n,x,label,\n955,2,0,\n1,360,2.5,1,\n870,3,1,\n", "line 3 has 5 cells"),
        ("0,1,2\n0.5,0.25,1\n", "--header or --no-header"),
        ("Report,,,\n" + BODY, "--skip-rows 1"),
        ("a,a,label\n1,2,x\n", "more than one column named 'a'"),
        ("a,b\n1,2\n", "--target. Its columns are 'a', 'b'"),
        ("a,label,Class\n1,2,3\n", "--target"),
    ],
)
def test_faults_are_named(read, content, message):
    with pytest.raises(DataError, match=message):
        read(content)


def test_three_decimals_are_a_fraction_unless_the_column_suggests_thousands(read):
    def last_column(*cells, **options):
        return [row[1] for row in matrix_of(read("x;n;label\n" + "".join(f"2,5;{n};a\n" for n in cells), **options))]

    assert last_column("1,360", "2", "3") == [1.36, 2, 3]
    assert last_column("1,360", "-999", "2,125") == [1.36, -999, 2.125]
    assert last_column("1,360", "955", "870", "7,5") == [1.36, 955, 870, 7.5]
    assert last_column("1,360", "955", "870", decimal=",") == [1.36, 955, 870]


def test_options_settle_what_is_ambiguous(read):
    assert matrix_of(read("x;label\n1,234;a\n", decimal=",")) == [[1.234]]
    assert matrix_of(read("x;label\n1,234;a\n", decimal=".")) == [[1234]]
    assert matrix_of(read("0,1,2\n5,6,1\n", header=False)) == [[0, 1], [5, 6]]
    assert matrix_of(read("0,1,2\n5,6,1\n", Roles(target="2"), header=True)) == [[5, 6]]
    assert_clean(read("a,b,c,d\ne,f,g,h\n" + CLEAN.replace(",", "~"), skip_rows=2, delimiter="~"))
    assert_clean(read(EUROPEAN.replace("\n;", "\n-200,0;"), missing=("-200",)))


@pytest.mark.parametrize("bad", [{"delimiter": ";;"}, {"encoding": "zip"}, {"decimal": "x"}, {"skip_rows": -1}])
def test_bad_options(bad):
    with pytest.raises(SettingsError):
        ReadOptions(**bad)


def test_absent_file(tmp_path):
    with pytest.raises(DataError, match="does not exist"):
        read_dataset(tmp_path / "none.csv", ReadOptions(), Roles())


def test_rows_and_lines_survive_block_ends(read, monkeypatch):
    monkeypatch.setattr(source, "BLOCK", 60)
    monkeypatch.setattr(delimited, "BLOCK", 3)
    rng = np.random.default_rng(0)
    notes = rng.choice(["plain", '"two\nlines, ""quoted"""', '5" nail'], 300, p=[0.8, 0.1, 0.1])
    content = "x,label\n" + "".join(f"{n},{note}\n" + "\n" * (n % 50 == 7) for n, note in enumerate(notes))
    data = read(content)
    assert matrix_of(data) == [[n] for n in range(300)]
    assert data.classes.tolist() == ['5" nail', "plain", 'two\nlines, "quoted"']
    with pytest.raises(DataError, match=f"line {len(content.splitlines()) + 1}, column 'x'"):
        read(content + "oops,plain\n")


def test_damaged_text_is_read_or_refused(read):
    rng = np.random.default_rng(0)
    forms, marks = list(SAME.values()), list(',;\t"\n .-#e1a\0:')
    for _ in range(400):
        characters = list(forms[rng.integers(len(forms))])
        for at in rng.integers(len(characters), size=3):
            characters[at] = marks[rng.integers(len(marks))] * rng.integers(3)
        try:
            data = read("".join(characters))
        except DataError:
            continue
        assert np.isfinite(matrix_of(data)).all()
