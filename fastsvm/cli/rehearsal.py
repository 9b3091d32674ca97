"""Small jobs that between them reach all compiled code, with each type of argument that it gets.

Numba compiles a function for the types of each new call, and those depend on the data. So `fastsvm compile` runs the
real commands on tables of each layout and precision. For new compiled code, add a line to `COMMANDS`, or a fit to
`_fit_estimators`. tests/cli/test_compile.py names any function that is not reached.
"""

import io
import pkgutil
import tempfile
from contextlib import chdir, redirect_stderr, redirect_stdout, suppress
from importlib import import_module
from pathlib import Path
from typing import Any

import click
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from scipy import sparse

import fastsvm
from fastsvm.arrays import Array
from fastsvm.cli.main import program
from fastsvm.runtime.disk_cache import DiskCache
from fastsvm.solver.kkt import KKT_RECORD, KktStats

SMALL_ROWS = 90  # for plain SMO, in one compiled call
LARGE_ROWS = 6000  # for rounds in float32, with shrinking and the Gram cache
TABLES = ("float64.parquet", "float32.parquet", "sparse.libsvm")

# Each runs for each of TABLES. {small} has three classes, {large} has two, and {one} is a single row.
COMMANDS = (
    "train {small} -o m.npz --probability --holdout 0.2",
    "predict m.npz {small} --scores --proba -o out.csv",
    "predict m.npz {one} -o out.csv",
    "predict m.npz {one} --reasons 2 -o out.csv",
    "explain m.npz {small} --importance --repeats 2",
    "explain m.npz {small}",
    "compress m.npz {small} -o small.npz --vectors 5",
    "train {small} -o m.npz --nu 0.3 --scale none --cv 2",
    "evaluate m.npz {small}",
    "predict m.npz {one} --reasons 2 -o out.csv",
    "train {small} -o m.npz --task regress --intervals",
    "train {small} -o m.npz --task outliers --kernel poly --scale none",
    "train {small} -o m.npz --kernel linear --scale none",
    "predict m.npz {small} --reasons 2 -o out.csv",
    "explain m.npz {small}",
    "train {small} -o m.npz --kernel linear -C 1e5 --max-iter 200000",
    "tune {small} -o m.npz -C 1,2 --gamma 0.1 --cv 2 --scale none",
    "train {large} -o m.npz --probability",
    "predict m.npz {one} --proba -o out.csv",
    "train {large} -o m.npz --scale none -C 10 --threads 2",
    "predict m.npz {large} -o out.csv",
    "explain m.npz {large}",
    "train {small} -o m.npz --scale none --gamma 1e5",
    "train {large} -o m.npz --scale none --kernel linear -C 0.1",
    "train {large} -o m.npz --kernel linear --probability",
    "train {large} -o m.npz --kernel linear --task regress",
    "train {small} -o m.npz --kernel linear --loss squared-hinge --multiclass ovr",
    "predict m.npz {small} -o out.csv",
    "explain m.npz {small}",
    "train {large} -o m.npz --nu 0.5 --max-iter 3000",
)


def rehearse() -> None:
    """Run all the jobs, in a folder of their own and without a word."""
    silence = io.StringIO()
    with tempfile.TemporaryDirectory() as folder, chdir(folder), redirect_stdout(silence), redirect_stderr(silence):
        for name in TABLES:
            files = {"small": f"small-{name}", "large": f"large-{name}", "one": f"one-{name}"}
            _write_table(files["small"], SMALL_ROWS, classes=3)
            _write_table(files["large"], LARGE_ROWS, classes=2)
            _write_table(files["one"], 1, classes=2)
            for line in COMMANDS:
                _run(*line.format(**files).split())
        _fit_estimators()
        _fit_wide_rows()
        _fit_linear_estimators()
    KktStats.merge([KktStats(np.zeros(1, KKT_RECORD))])  # only a cluster does this


def _run(verb: str, *arguments: str) -> None:
    """A fit that was cut short exits with 3. Any other failure is an exception, and ends the rehearsal."""
    command = program.get_command(click.Context(program), verb)
    assert command is not None
    with suppress(click.exceptions.Exit):
        command.invoke(command.make_context(verb, list(arguments)))


def _examples(rows: int, classes: int) -> tuple[Array, Array]:
    rng = np.random.default_rng(0)
    labels = np.arange(rows) % classes
    return rng.normal(size=(rows, 4)) + labels[:, None], labels


def _write_table(name: str, rows: int, classes: int) -> None:
    features, labels = _examples(rows, classes)
    if name.endswith(".parquet"):
        features = features.astype(np.float32 if "float32" in name else np.float64)
        pq.write_table(pa.table({f"x{at}": column for at, column in enumerate(features.T)} | {"label": labels}), name)
        return
    lines = []
    for row, label in enumerate(labels):
        common = " ".join(f"{at}:{value}" for at, value in enumerate(features[row], 1))
        lines.append(f"{label} {common} {5 + 61 * row % 5000}:0.1 5005:0.1\n")
    Path(name).write_text("".join(lines), encoding="ascii")


def _fit_estimators() -> None:
    """What only Python can ask for: kernel values from the user, and arrays of the user's own making."""
    for rows, classes in ((SMALL_ROWS, 3), (LARGE_ROWS // 3, 2)):
        features, labels = _examples(rows, classes)
        gram = np.tanh(features) @ np.tanh(features).T
        rounded = gram * (1 + 1e-7 * np.tri(rows))  # asymmetric, as a float32 matrix product can be
        for dtype in (np.float64, np.float32):
            jobs = [("precomputed", gram), ("precomputed", rounded), ("rbf", features), ("linear", features)]
            jobs += [(kernel, sparse.csr_array(features)) for kernel in ("rbf", "linear")]
            for kernel, matrix in jobs:
                matrix = matrix.astype(dtype)
                estimator = fastsvm.SVC(kernel=kernel, probability=rows == SMALL_ROWS).fit(matrix, labels)
                estimator.predict(matrix)
                estimator.predict(matrix[:1])


def _fit_wide_rows() -> None:
    """Only costly kernel values are cached. The large gamma puts them in float64."""
    features = np.random.default_rng(0).normal(size=(2000, 300))
    for gamma in ("scale", 1.0):
        fastsvm.SVC(gamma=gamma, C=10).fit(features, np.arange(len(features)) % 2)


def _fit_linear_estimators() -> None:
    """Tall rows get Newton steps, and wide ones coordinate descent. Sparse rows have indices of either size."""
    rng = np.random.default_rng(0)
    for shape in ((SMALL_ROWS, 4), (SMALL_ROWS, 4000)):
        labels = np.arange(SMALL_ROWS) % 3
        for dtype in (np.float64, np.float32):
            features = rng.normal(size=shape).astype(dtype)
            short_indices = sparse.csr_array(features * (rng.random(shape) < 5 / shape[1]))
            long_indices = short_indices.copy()
            long_indices.indices = long_indices.indices.astype(np.int64)
            long_indices.indptr = long_indices.indptr.astype(np.int64)
            for matrix in (features, short_indices, long_indices):
                for loss in ("hinge", "squared_hinge"):
                    fastsvm.LinearSVC(loss=loss).fit(matrix, labels).predict(matrix)


def compiled_functions() -> dict[str, Any]:
    """Every function of the package whose machine code is kept on disk, by name."""
    functions = {}
    for module in pkgutil.walk_packages(fastsvm.__path__, "fastsvm."):
        if module.name.endswith("__main__"):
            continue
        with suppress(ImportError, fastsvm.FastsvmError):  # an extra that is not installed
            for value in vars(import_module(module.name)).values():
                if isinstance(cache := getattr(value, "__dict__", {}).get("_cache"), DiskCache):
                    functions[cache.name.removeprefix("fastsvm.runtime.parallel_loops.")] = value
    return functions


def is_on_disk(function: Any) -> bool:
    """Whether a later process will find each version that this one has compiled."""
    return all(function._cache.load_overload(signature, function.targetctx) for signature in function.signatures)
