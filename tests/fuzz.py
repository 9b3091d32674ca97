"""Random problems and damaged model files. Run with bounds checks on:

NUMBA_BOUNDSCHECK=1 python -m tests.fuzz problems 5000
NUMBA_BOUNDSCHECK=1 python -m tests.fuzz large 500
NUMBA_BOUNDSCHECK=1 python -m tests.fuzz files 1000

`problems` are small and numerically awkward. `large` ones are tame, but have the sizes at which the other layouts, the
cache and the other ways of summing take over. A third argument is the first seed.

The output is JSON: a count for each outcome, and under "reached" how many cases took each path through kernels/.
"""

import io
import json
import sys
import tempfile
import warnings
from collections import Counter
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
from scipy import sparse

import fastsvm
from tests import reference
from tests.examples import blobs, wave
from tests.kernels.large_problems import large_problem
from tests.kernels.paths import recording_paths


def random_features(rng):
    rows = int(rng.choice([2, 3, 5, 12, 40, 150, 500], p=[0.05, 0.05, 0.1, 0.25, 0.3, 0.2, 0.05]))
    x = rng.normal(size=(rows, rng.choice([1, 2, 5, 30, 200])))
    twist = rng.integers(10)
    if twist == 0:
        x = x[rng.integers(1 + rows // 4, size=rows)]
    elif twist == 1:
        x = x.round()
    elif twist == 2:
        x *= 10.0 ** rng.uniform(-4, 4, x.shape[1])
    elif twist == 3:
        x = np.full_like(x, 0.1)
    elif twist == 4:
        x = rng.standard_cauchy(x.shape)
    elif twist == 5:
        x *= rng.random(x.shape) < 0.1
    elif twist == 6:
        x += 100
    return x


def random_problem(rng):
    x = random_features(rng)
    name = rng.choice(["SVC", "SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM"])
    kernel = str(rng.choice(["rbf", "rbf", "linear", "poly", "sigmoid", "laplacian"]))
    parameters = {
        "kernel": kernel,
        "gamma": 10 ** rng.uniform(-4, 3),
        "degree": int(rng.integers(6)),
        "coef0": float(rng.choice([0, 1, -1])),
        "tol": float(rng.choice([1e-3, 1e-3, 1e-6, 1e-9])),
        "shrinking": rng.random() < 0.8,
        "cache_size": float(rng.choice([0.001, 0.1, 1024])),
    }
    if name in ("SVC", "SVR", "NuSVR"):
        parameters["C"] = np.inf if name == "SVC" and rng.random() < 0.2 else 10 ** rng.uniform(-4, 6)
    if name in ("NuSVC", "NuSVR", "OneClassSVM"):
        parameters["nu"] = float(rng.choice([rng.uniform(0.01, 0.7), 0.5, 1.0], p=[0.8, 0.15, 0.05]))
    if name == "SVR":
        parameters["epsilon"] = float(rng.choice([0, 0.1, 5]))
    signal = np.tanh(x[:, 0] - np.median(x[:, 0])) + rng.choice([0, 1]) * rng.normal(size=len(x))
    y = signal if name.endswith("SVR") else np.digitize(signal, [0] if rng.random() < 0.7 else [-0.3, 0.3])
    weights = rng.choice([0, 0.01, 1, 2, 50], len(x)) if rng.random() < 0.3 else None
    return getattr(fastsvm, name)(**parameters), sparse.csr_array(x) if rng.random() < 0.25 else x, y, weights


def try_problem(seed):
    estimator, x, y, weights = random_problem(np.random.default_rng(seed))
    try:
        estimator.fit(x, y, weights)
        estimator.predict(x)
    except fastsvm.FastsvmError as error:
        return type(error).__name__
    if estimator.report_.status == "converged":
        violation, _ = reference.check(estimator, x, y, weights, reference.exact_gram(estimator, x))
        assert violation <= estimator.tol, (violation, estimator)
    return estimator.report_.status


def try_large_problem(seed):
    estimator, x, y, gram = large_problem(seed)
    estimator.fit(x, y)
    estimator.predict(x[:200])
    if estimator.report_.status == "converged":
        violation, _ = reference.check(estimator, x, y, gram=gram)
        assert violation <= estimator.tol, (violation, estimator)
    return estimator.report_.status


def sound_files(folder):
    x, y = blobs(60, classes=3)
    fits = [
        fastsvm.SVC(probability=True).fit(x, y.astype(str)),
        fastsvm.NuSVC(kernel="linear", nu=0.9).fit(sparse.csr_array(x * (x > 0)), y),
        fastsvm.SVC().fit(sparse.csr_array(x * (x > 0)), y > 0),
        fastsvm.SVR(kernel="poly").fit(*wave(60)),
        fastsvm.OneClassSVM(kernel="precomputed").fit(x[:4] @ x[:4].T),
    ]
    for estimator in fits:
        estimator.save(folder / "sound.npz")
        yield (folder / "sound.npz").read_bytes()


def damaged(content, rng):
    """Half of the time the bytes are damaged; otherwise the archive stays valid and what it holds is wrong."""
    if rng.random() < 0.5:
        content, at = bytearray(content), rng.integers(len(content))
        if rng.random() < 0.3:
            return content[:at]
        content[at : at + rng.integers(9)] = rng.bytes(rng.integers(9))
        return content
    arrays = dict(np.load(io.BytesIO(content)))
    name = "header" if rng.random() < 0.3 else rng.choice(sorted(arrays.keys() - {"header"}))
    arrays[name] = (_wrong_header if name == "header" else _wrong_array)(arrays[name].copy(), rng)
    stream = io.BytesIO()
    np.savez(stream, **{name: array for name, array in arrays.items() if array is not None})
    return stream.getvalue()


def _wrong_array(array, rng):
    if rng.random() < 0.5 and array.size and array.dtype.kind in "if":
        values = [np.nan, np.inf, -1, 0, 1e308] if array.dtype.kind == "f" else [-1, 0, 7, 2**31 - 1]
        array.flat[rng.integers(array.size)] = rng.choice(values)
        return array
    forms = [None, array[:-1], array.T, array.ravel(), array[None], array.astype(str), np.concatenate([array, array])]
    return forms[rng.integers(len(forms))]


def _wrong_header(array, rng):
    header = part = json.loads(array.tobytes())
    while isinstance(part[key := rng.choice(sorted(part))], dict) and rng.random() < 0.9:
        part = part[key]
    values = [None, -1, 0, 2, 1e300, 10**30, "x", "linear", "regress", "precomputed", [], {}, True, float("nan")]
    part[key] = values[rng.integers(len(values))]
    return np.frombuffer(json.dumps(header).encode(), np.uint8)


def try_file(seed, contents, folder):
    (folder / "model.npz").write_bytes(damaged(contents[seed % len(contents)], np.random.default_rng(seed)))
    try:
        model = fastsvm.load(folder / "model.npz")
    except fastsvm.ModelError:
        return "refused"
    with suppress(fastsvm.FastsvmError):
        assert len(model.predict(np.ones((3, 4)))) == 3
    return "opened"


def main(kind, count, first="0"):
    warnings.simplefilter("ignore")
    outcomes = Counter()
    reached = Counter()
    with tempfile.TemporaryDirectory() as name:
        if kind == "files":
            try_case = partial(try_file, contents=list(sound_files(Path(name))), folder=Path(name))
        else:
            try_case = {"problems": try_problem, "large": try_large_problem}[kind]
        for seed in range(int(first), int(first) + int(count)):
            try:
                with recording_paths() as paths:
                    outcomes[try_case(seed)] += 1
                reached.update(paths)
            except Exception as error:
                print(f"seed {seed}: {error!r}", file=sys.stderr, flush=True)
                outcomes["failed"] += 1
    print(json.dumps({**outcomes, "reached": dict(sorted(reached.items()))}))
    return outcomes["failed"] > 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
