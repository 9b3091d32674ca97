"""fastsvm compile. Where one of these fails for new compiled code, add a job to fastsvm/cli/rehearsal.py."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn.datasets import dump_svmlight_file

from fastsvm.cli import rehearsal, terminal
from fastsvm.runtime import compiling
from fastsvm.runtime.disk_cache import folders
from tests.examples import DATA, MODELS, blobs, wave, write_csv
from tests.processes import run

# Runs `compile`, and then each command of a file. It lists the versions of functions that only those needed.
SCRIPT = """
import json, sys
from click.testing import CliRunner
from fastsvm.cli.main import program
from fastsvm.cli.rehearsal import compiled_functions

def invoke(*arguments):
    result = CliRunner().invoke(program, arguments, catch_exceptions=False)
    assert result.exit_code in (0, 3), (arguments, result.output)

def versions():
    return {(name, str(signature)) for name, function in functions.items() for signature in function.signatures}

invoke("compile")
functions = compiled_functions()
reached = set()

def reach(function):
    # Code from the disk cache holds its callees, which then have no versions of their own.
    if hasattr(function, "py_func") and function not in reached:
        reached.add(function)
        for name in function.py_func.__code__.co_names:
            reach(function.py_func.__globals__.get(name))

for function in functions.values():
    if function.signatures:
        reach(function)
unreached = [name for name, function in functions.items() if function not in reached]
missed = []
for command in json.load(open(sys.argv[1])):
    before = versions()
    invoke(*command)
    missed += [(command, *version) for version in versions() - before]
print(json.dumps({"count": len(functions), "unreached": unreached, "missed": missed}))
"""
FITS = [
    "",
    "--kernel laplacian --scale range --class-weight balanced",
    "--kernel linear --probability --holdout 0.2",
    "--kernel linear --loss squared-hinge --multiclass ovr",
    "--kernel linear --task regress",
    "--kernel poly --nu 0.8 --scale none --max-iter 2000",
    "--kernel sigmoid --task outliers",
    "--task regress --nu 0.3 --memory 1 --max-iter 2000",
]


def write_tables(folder, rng):
    """Other shapes than the rehearsal's: many classes, many zeros, one column, repeated rows, text."""
    x, y = blobs(1500, 30, classes=5)
    x = (x * (rng.random(x.shape) < 0.2)).astype(np.float32)
    pq.write_table(pa.table({f"c{at}": x[:, at] for at in range(30)} | {"label": y}), folder / "zeros.parquet")
    words = rng.random((400, 3000)) * (rng.random((400, 3000)) < 0.01)
    dump_svmlight_file(words, np.arange(400) % 2, str(folder / "words.txt"), zero_based=False)
    x, y = wave(3000, 1)
    write_csv(folder / "line.csv", x.round(2), (y > 0).astype(int))
    texts = [" ".join(f"word{number}" for number in row) for row in rng.integers(0, 500, (300, 6))]
    pq.write_table(pa.table({"text": texts, "label": np.arange(300) % 2}), folder / "texts.parquet")
    return ["zeros.parquet", "words.txt", "line.csv", "texts.parquet"]


def test_after_it_no_command_compiles(tmp_path, rng):
    commands = [
        ["train", DATA / "xor.csv", "-o", "m.npz", "--hard-margin", "--checkpoint", "saved"],
        ["train", DATA / "rents.csv", "-o", "m.npz", "--target", "rent", "--intervals"],
        ["predict", "m.npz", DATA / "rents.csv", "--interval", 0.9, "--reasons", "all"],
        ["tune", DATA / "moons.csv", "-o", "m.npz", "--threshold", "f1"],
        ["convert", "m.npz", "m.onnx"],
        ["convert", MODELS / "libsvm.model", "m.npz", "--range", MODELS / "libsvm.range"],
        ["predict", "m.npz", MODELS / "libsvm.rows"],
        ["convert", "m.npz", "m.model"],
    ]
    for table in write_tables(tmp_path, rng):
        for options in FITS:
            commands.append(["train", table, "-o", "m.npz", *options.split()])
            commands += [[verb, "m.npz", table] for verb in ("predict", "evaluate", "explain")]
        commands.append(["compress", "m.npz", table, "-o", "small.npz", "--vectors", 20])
    (tmp_path / "commands.json").write_text(json.dumps([list(map(str, command)) for command in commands]))
    result = json.loads(run("-c", SCRIPT, "commands.json", cwd=tmp_path)[0])
    assert result["count"] > 40
    assert (result["unreached"], result["missed"]) == ([], [])


def test_it_fails_where_the_code_cannot_be_kept(cli, monkeypatch):
    monkeypatch.setattr(rehearsal, "rehearse", lambda: cli("train", DATA / "xor.csv", "-o", "m.npz"))
    monkeypatch.setattr(folders, "read", lambda name: iter(()))
    assert "could be saved" in cli("compile", code=1).stderr
    monkeypatch.setattr(folders, "writable", None)
    assert "NUMBA_CACHE_DIR" in cli("compile", code=1).stderr


@pytest.mark.parametrize(("folder", "advice"), [("somewhere", "fastsvm compile"), (None, "NUMBA_CACHE_DIR")])
def test_the_notice_comes_once(folder, advice, monkeypatch, capsys):
    monkeypatch.setattr(compiling, "compile_listeners", [])
    monkeypatch.setattr(folders, "writable", folder)
    terminal.announce_compilation()
    assert not capsys.readouterr().err
    for _ in range(2):
        compiling._announce_compilation()
    [line] = capsys.readouterr().err.splitlines()
    assert advice in line
