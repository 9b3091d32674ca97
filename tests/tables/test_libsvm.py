"""LIBSVM text: exact numbers, the index base, and damaged input."""

import os
import re
import subprocess
import sys

import numpy as np
import pytest

from fastsvm.arrays import dense, is_sparse
from fastsvm.errors import DataError
from fastsvm.preprocess.encoding import Encoding
from fastsvm.preprocess.scaling import default_method
from fastsvm.tables.batches import read_batches, target_codes
from fastsvm.tables.counts import Counts
from fastsvm.tables.dataset import read_dataset
from fastsvm.tables.io import libsvm, source
from fastsvm.tables.io.libsvm_scan import Buffers
from fastsvm.tables.options import ReadOptions, Roles


@pytest.fixture
def write(tmp_path):
    def write(content, name="data"):
        (tmp_path / name).write_bytes(content.encode())
        return tmp_path / name

    return write


def read(path):
    data = read_dataset(path, ReadOptions(), Roles())
    return data, data.learn_encoding(), data.matrix(data.learn_encoding())


def test_everything_the_format_allows(write):
    data, encoding, matrix = read(write("# note\r\n+1 qid:3 0:1 2:.5 # a:b\r\n\r\n-1\r\n 1:7\r\n1\t2:-3e1  1:2."))
    assert matrix.tolist() == [[1, 0, 0.5], [0, 0, 0], [0, 2, -30]]
    assert (data.target.tolist(), data.rows.tolist()) == ([1, 0, 1], [0, 1, 3])
    assert (encoding.index_base, encoding.spellings, encoding.sparse) == (0, ("-1", "+1"), False)


def test_numbers_are_those_of_float(write, monkeypatch):
    monkeypatch.setattr(source, "BLOCK", 5000)
    monkeypatch.setattr(libsvm, "BLOCK", 5000)
    rng = np.random.default_rng(0)
    words = ["-0", "9007199254740993", "5e-324", "1.7976931348623157e308", "0." + "0" * 30 + "1", "1e23", "+.5"]
    for value in rng.normal(size=3000) * 10.0 ** rng.integers(-9, 16, 3000):
        words += [repr(float(value)), f"{value:.{rng.integers(1, 18)}g}", f"{value:.{rng.integers(17)}f}"]
    matrix = read(write("".join(f"1 1:{word}\n" for word in words)))[2]
    assert matrix.tobytes() == np.array([float(word) for word in words]).tobytes()


def test_wide_data_stays_sparse(write):
    _, encoding, matrix = read(write("1 5:2 100000000:3\n0 7:1\n"))
    assert encoding.sparse and matrix.shape == (2, 10**8)
    assert (matrix.indices.tolist(), matrix.data.tolist()) == ([4, 10**8 - 1, 6], [2, 3, 1])
    assert default_method(matrix) == "none"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("1 3", "'3' is not index:value"),
        ("1 3:", "'3:' is not index:value"),
        ("1 -3:1", "'-3:1' is not index:value"),
        ("1 3:x", "feature 3: 'x' is not a finite number"),
        ("1 2:1e5 3:nan", "feature 3: 'nan'"),
        ("1 3:1 2:1 3:2", "feature 3 appears twice"),
        ("1 " + "9" * 30 + ":1", "above the limit"),
        ("1,2 3:1", "list of labels"),
    ],
)
def test_faults_name_the_line(write, line, message):
    with pytest.raises(DataError, match=f"line 3.*{message}"):
        read(write(f"1 1:1\n\n{line}\n"))


def test_test_files_narrower_wider_and_of_another_base(write):
    def batch(content, encoding):
        return next(read_batches(write(content), ReadOptions(), encoding, Counts(), with_target=True))

    data, from_zero, _ = read(write("+1 0:1 2:1\n-1 1:1\n"))
    narrow = batch("1.0 1:5\n3\n1:2\n", from_zero)
    assert narrow.matrix.tolist() == [[0, 5, 0], [0, 0, 0], [0, 2, 0]]
    assert target_codes(narrow.target, data.classes).tolist() == [1, -2, -1]
    wide = batch("1 1:5 4:6\n", Encoding.numeric(2)).matrix
    assert is_sparse(wide) and dense(wide).tolist() == [[5, 0, 0, 6]]
    with pytest.raises(DataError, match="line 2 has a feature 0"):
        batch("1 1:1\n1 0:5\n", Encoding.numeric(2))


def reference(text):
    """The rows as (label, entries), or None if the text is not valid."""
    rows = []
    for line in text.split("\n"):
        if words := re.findall(r"[^ \t]+", line.partition("#")[0]):
            label = "" if ":" in words[0] else words.pop(0)
            pairs = [word.partition(":")[::2] for word in words if not word.startswith("qid:")]
            try:
                entries = {int(index): float(value) for index, value in pairs if re.fullmatch(r"\d{1,18}", index)}
            except ValueError:
                return None
            fits = len(entries) == len(pairs) and max(entries, default=0) <= 10**8
            if "," in label or not fits or not np.isfinite(list(entries.values())).all():
                return None
            rows.append((label, sorted(entries.items())))
    return rows


def fuzz(rounds, seed):
    rng = np.random.default_rng(seed)
    pieces = [*"0123456789:: \t\n\n#.,+-eqé\0", " 1:2", " 7:.5", " 30:1e3", "qid:", "\n1 ", "99999999", "nan", "\n1"]
    valid = 0
    for _ in range(rounds):
        parts = list("1 1:0.5 4:-2\n-1 qid:2 3:1e-3 # c\n"[: rng.integers(34)])
        for _ in range(rng.integers(6)):
            parts.insert(rng.integers(len(parts) + 1), pieces[rng.integers(len(pieces))] * rng.choice([1, 1, 1, 30]))
        text = "".join(parts) + "\n"
        try:
            rows = libsvm._in_order(libsvm._scanned(text.encode(), Buffers.sized(len(text.encode())), "", 1))
        except DataError:
            assert reference(text) is None, text
            continue
        entries = list(zip(rows.indices.tolist(), rows.values.tolist(), strict=True))
        found = [
            (label, entries[rows.ends[n] : rows.ends[n + 1]]) for n, label in enumerate(rows.labels.array.tolist())
        ]
        assert found == reference(text), text
        valid += 1
    assert rounds / 10 < valid < rounds * 0.9


def test_fuzzed_with_bounds_checks():
    command = [sys.executable, __file__, "3000", "0"]
    subprocess.run(command, env=os.environ | {"NUMBA_BOUNDSCHECK": "1"}, check=True)


if __name__ == "__main__":
    fuzz(*map(int, sys.argv[1:]))
