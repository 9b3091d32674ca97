"""Every line of a text file is a row, a header, or named as left out; and the limits on its size."""

import gzip

import numpy as np
import pandas as pd
import pytest

from fastsvm import limits
from fastsvm.errors import DataError
from fastsvm.tables.io import delimited, source

REVIEWS = [f"word {n % 3}\t{n % 2}\n" for n in range(40)]


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(source, "BLOCK", 200)
    monkeypatch.setattr(delimited, "BLOCK", 200)


@pytest.mark.parametrize("closing", ['word 0"\t0\n', '"word 0\t0\n', 'a "word" 0\t0\n', "word 0\t0\n"])
@pytest.mark.parametrize("opening", [0, 4])
def test_a_stray_quote_hides_no_row(files, opening, closing):
    lines = REVIEWS.copy()
    lines[opening] = '"' + lines[opening]
    lines[20] = closing
    encoding = files.train("".join(REVIEWS)).learn_encoding()
    message = f"line {opening + 1}: a quote opens.*--no-quotes"
    with pytest.raises(DataError, match=message):
        files.train("".join(lines))
    with pytest.raises(DataError, match=message):
        files.apply("".join(lines), encoding)
    assert len(files.train("".join(lines), {"quotes": False, "header": False})) == 40


def test_a_stray_quote_far_down(files):
    lines = [f"{n % 7},p,{n % 2}\n" for n in range(3000)]
    lines[2500:2502] = ['1,"p,0\n', '2,5",1\n']
    with pytest.raises(DataError, match="line 2501: a quote opens and takes all up to line 2502"):
        files.train("".join(lines))
    assert len(files.train("".join(lines), {"quotes": True})) == 2999


@pytest.mark.parametrize(
    "start",
    ['"a,b",y,"note\n1,0,p"\n', '"a,b",y,"note\n1,0,p\n2,1,p"\n', 'a,y,note\n"1,000",0,"p\n2,1,p"\n'],
)
def test_a_stray_quote_in_the_header_or_beside_quoted_cells(files, start):
    with pytest.raises(DataError, match=r"line [12]: a quote opens"):
        files.train(start + "1.5,0,p\n2.5,1,q\n" * 3)


def test_a_name_may_have_two_lines(files):
    assert files.features('"mass\n(kg)",x,label\n1,2,a\n3,4,b\n') == ["mass\n(kg)", "x"]


def test_cells_of_several_lines_stay_cells(files):
    content = "x,address,label\n" + "".join(f'{n / 4},"Flat {n % 2}, Mill Lane\nYork, UK",a\n' for n in range(8))
    assert files.features(content) == ["x", *(f"address=Flat {n}, Mill Lane York, UK" for n in range(2))]


def test_the_training_files_decimal_mark_holds(files):
    encoding = files.train("v;k;label\n2.750;0,5;a\n4.125;1,5;b\n").learn_encoding()
    assert files.apply("v;k\n7.300;2\n", encoding)[0] == [[7300, 2]]
    assert files.apply("v;k\n7.300;2.5\n", encoding)[0] == [[7.3, 2.5]]
    for content in ("v,k\n7.300,2\n", "v\tk\n7.300\t2\n"):
        with pytest.raises(DataError, match=r"line 2, column 'v': '7.300'.*--decimal"):
            files.apply(content, encoding)
    encoding = files.train("v,k,label\n2.750,0.5,a\n4.125,1.5,b\n").learn_encoding()
    assert files.apply("v,k\n7.300,2\n", encoding)[0] == [[7.3, 2]]
    with pytest.raises(DataError, match="--decimal"):
        files.apply("v;k\n7.300;2\n", encoding)


@pytest.mark.parametrize(("delimiter", "cell", "other"), [(",", "2.480", "3"), (";", "2,480", "3,5")])
@pytest.mark.parametrize("line", [1500, 3001])
def test_thousands_are_noticed_on_any_line(files, small_blocks, delimiter, cell, other, line):
    rows = [["v", "k", "label"], *([str(100 + 37 * n % 800), other, "ab"[n % 2]] for n in range(3000))]
    rows[line - 1][0] = cell
    with pytest.raises(DataError, match=f"line {line}, column 'v': '{cell}'"):
        files.train("".join(delimiter.join(row) + "\n" for row in rows))


@pytest.mark.parametrize(
    ("names", "centre"),
    [([900, 905, 915, "sort"], 0), ([1990, 1991, 1992, 1993], 2000), ([0.5, 1, 1.5, 2], 1), ([70, 50, "sort"], 0)],
)
def test_names_that_are_numbers_never_become_a_row(files, rng, names, centre):
    rows = rng.normal(centre, 1 + centre / 10, (30, len(names))).round(2).tolist()
    if names[-1] == "sort":
        rows = [[*row[:-1], "pq"[n % 2]] for n, row in enumerate(rows)]
    with pytest.raises(DataError, match=r"line 1 could be column names or data.*--header"):
        files.train([names, *rows])
    assert len(files.train([names, *rows], {"header": True}, target=str(names[-1]))) == 30
    assert len(files.train(rows)) == 30


def test_a_year_as_the_target_shows_the_header(files):
    assert files.features([[2001, 2002], [1.5, 2.5]], target="2002") == ["2001"]


@pytest.mark.parametrize("rows", [["1.5,a\n", "2.5,b\n"], ["up,a\n", "down,b\n"]])
def test_joined_files_repeat_their_header(files, rows):
    part = "x,label\n" + "".join(rows)
    data = files.train(part + "\ufeff" + part + part)
    assert (len(data), data.classes.tolist()) == (6, ["a", "b"])
    assert data.notes == ["Left out 2 repeats of the header, from line 4 on."]
    assert len(files.apply(part + part, data.learn_encoding())[0]) == 4
    with pytest.raises(DataError, match="line 4 repeats the header in another order"):
        files.train(part + "label,x\na,up\n")


@pytest.mark.parametrize("further", ["discrete\tdiscrete\tdiscrete\n\t\tclass\n", "type\tkind\t\n", "-\t\t-\n"])
def test_rows_of_types_are_no_data(files, further):
    content = "sky\twind\tplay\n" + further + "clear\tcalm\tyes\nrain\tgale\tno\n" * 4
    count = further.count("\n") + 1
    with pytest.raises(DataError, match=f"line 2 is unlike.*--header-rows {count}"):
        files.train(content, target="play")
    data = files.train(content, {"header_rows": count}, target="play")
    assert (len(data), data.classes.tolist()) == (8, ["no", "yes"])


@pytest.mark.parametrize(
    "content",
    [
        '"a","b","y"\n"p 1",2,7,0.5\n"p 2",4,5,1.5\n',
        '"a" "b" "y"\n"1" 2 7 0.5\n"2" 4 5 1.5\n',
        "a\tb\ty\n1\t2\t7\t0.5\n2\t4\t5\t1.5\n",
        "a   b\ty\n2.0   7.\t0.5\n4.0   5.\t1.5\n",
        "2,0 7 0,5\n4,0 5 1,5\n",
    ],
)
def test_row_labels_of_r_and_aligned_columns(files, content):
    assert files.matrix(content) == [[2, 7], [4, 5]]
    assert files.train(content).target.tolist() == [0.5, 1.5]


def test_a_split_number_is_no_row_label(files):
    with pytest.raises(DataError, match="line 2 has 4 cells"):
        files.train("x,z,label\n17,5,1,a\n12,25,2,b\n")


@pytest.mark.parametrize("content", ["+1 1:2,5 3:4\n-1 2:0,25\n", "1 1:2,5\n0 1:3,5\n"])
def test_libsvm_text_with_decimal_commas_is_refused(files, content):
    with pytest.raises(DataError, match=r"line 1, feature 1: '2,5'.*decimal point"):
        files.train(content)


@pytest.mark.parametrize("header", ["x\n", ""])
def test_a_blank_line_in_one_column_is_a_missing_cell(files, header):
    encoding = files.train("x,y\n2,0.5\n4,1.5\n").learn_encoding()
    assert files.apply(header + '\n7\n\n \n""\n8\n\n', encoding)[0] == [[3], [7], [3], [3], [3], [8]]


def test_lines_without_data_are_counted(files):
    data = files.train("Title\n\nx,z,label\n1.5,2,a\n\n2.5,3,b\n,,\n")
    assert data.notes == ["Skipped 2 lines above the table.", "Left out 2 empty lines."]
    assert files.apply("Title\n\nx,z\n1.5,2\n\n2.5,3\n,\n", data.learn_encoding())[1] == data.notes
    assert files.train("# note\n1 1:2\n\n0 1:3\n").notes == ["Left out 2 lines without data."]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("7" * limits.MAX_LINE_LENGTH + ",b", "line 3 is longer than the limit of 16,000,000"),
        ("7" * (limits.MAX_CELL_LENGTH + 1) + ",b", "line 3 has a cell of 1,000,001 characters"),
        ('"' + ("7" * 999 + "\n") * 1100, "line 3: a quote opens and does not close within the limit"),
        ("7," * limits.MAX_FILE_COLUMNS, "line 3 has more columns than the limit of 100,001"),
    ],
    ids=["line", "cell", "quote", "columns"],
)
def test_limits(files, row, message):
    path = files.folder / "data.gz"
    path.write_bytes(gzip.compress(f"x,label\n1,a\n{row}\n".encode(), 1))
    with pytest.raises(DataError, match=message):
        files.train(path)


@pytest.mark.parametrize("line", [1, 2000])
def test_a_long_cell_in_the_header_or_far_down(files, line):
    rows = [["x", "label"], *[["1", "a"]] * 2000]
    rows[line - 1] = ["w" * (limits.MAX_CELL_LENGTH + 1), "label"]
    with pytest.raises(DataError, match=f"line {line} has a cell of 1,000,001"):
        files.train(rows)


def test_a_cell_at_the_limit_is_read(files):
    cell = "," * limits.MAX_CELL_LENGTH
    assert np.shape(files.matrix(f'x,note,label\n1,p,a\n2,"{cell}",b\n', ignore=("note",))) == (2, 1)


@pytest.mark.parametrize(("names", "digits"), [([0, 1], 2), ([0, 1], 0), ([0.3, 3, 30], 1), ([1, 2, 5, 10], 2)])
def test_a_few_numbers_that_are_written_unlike_their_columns(files, rng, names, digits):
    rows = [[f"{value:.{digits}f}" for value in row] for row in rng.uniform(10, 99, (25, len(names)))]
    with pytest.raises(DataError, match=r"line 1 could be column names or data.*--header"):
        files.train([names, *rows], task="regress")
    assert len(files.train([[0, 1], *([n / 8 + 0.01, round(1.1**n, 3)] for n in range(1, 20))])) == 20


def test_a_first_label_that_reads_like_a_name(files):
    rows = [[n / 4 + 0.1, "class" if n == 0 else "pq"[n % 2]] for n in range(12)]
    with pytest.raises(DataError, match=r"line 1 could be column names or data"):
        files.train(rows)
    assert len(files.train(rows, {"header": False})) == 12


def test_a_repeated_header_in_other_letter_case_or_in_a_frame(files):
    rows = [["up", "a"], ["down", "b"], ["\ufeffWay", "LABEL"], ["up", "b"]]
    frame = pd.DataFrame(rows, columns=["way", "label"])
    for data in files.train([["way", "label"], *rows]), files.train(frame):
        assert (len(data), data.classes.tolist()) == (3, ["a", "b"])
        assert "1 repeat of the header" in data.notes[0]


def test_only_columns_in_use_prove_a_decimal_mark(files):
    encoding = files.train("v;k;label\n2.750;0,5;a\n4.125;1,5;b\n").learn_encoding()
    assert files.apply("v;k;build\n7.300;2;4.1\n", encoding)[0] == [[7300, 2]]
    with pytest.raises(DataError, match=r"'2.750' could be a fraction"):
        files.train("v;build;label\n2.750;4.1;a\n4.125;4.2;b\n", ignore=("build",))
    with pytest.raises(DataError, match=r"'2.750' could be a fraction"):
        files.train("v;on;label\n2.750;9.11;a\n480;10.11;b\n915;11.11;b\n")
    with pytest.raises(DataError, match=r"'7.300' could be a fraction.*numbers, not text"):
        files.apply(pd.DataFrame({"v": ["7.300"], "k": [2]}), encoding)
    assert files.apply(pd.DataFrame({"v": ["7.3"], "k": [2.125]}), encoding)[0] == [[7.3, 2.125]]
