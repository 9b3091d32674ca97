"""What only a process of its own can show: signals, kills, forks, caches and other processors."""

import json
import os
import platform
import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

import fastsvm
from tests.examples import DATA, blobs, write_csv

ROOT = DATA.parent
pytestmark = pytest.mark.skipif(os.name != "posix", reason="uses POSIX signals and limits")


def start(*arguments, cwd=ROOT, package=ROOT, before=None, **variables):
    environment = os.environ | {"PYTHONPATH": str(package)} | variables
    command, pipe = [sys.executable, *map(str, arguments)], subprocess.PIPE
    return subprocess.Popen(command, cwd=cwd, env=environment, stdout=pipe, stderr=pipe, text=True, preexec_fn=before)


def run(*arguments, code=0, **options):
    process = start(*arguments, **options)
    output, errors = process.communicate(timeout=400)
    assert process.returncode == code, errors + output
    return output, errors


def wait_for(condition, process):
    while not condition():
        assert process.poll() is None, process.communicate()
        time.sleep(0.005)


def test_commands_import_only_what_they_need(tmp_path):
    script = (
        "import atexit, sys; atexit.register(lambda: print(*sys.modules)); from fastsvm.cli.main import main; main()"
    )
    assert not {"numba", "numpy", "pyarrow"} & set(run("-c", script, "--help")[0].split())
    for command in (["train", DATA / "moons.csv", "-o", "m.npz"], ["predict", "m.npz", DATA / "moons.csv"]):
        assert not {"sklearn", "pandas", "dask"} & set(run("-c", script, *command, cwd=tmp_path)[0].split())


@pytest.fixture(scope="module")
def long_fit(tmp_path_factory):
    """Arguments for a fit of many rounds, and its objective."""
    folder = tmp_path_factory.mktemp("long")
    arguments = ["-m", "fastsvm", "train", write_csv(folder / "a.csv", *blobs(20_000, 8, spread=3)), "-C", 10, "--json"]
    return arguments, json.loads(run(*arguments, "-o", folder / "m.npz")[0])["dual_objective"]


@pytest.mark.parametrize("number", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_an_interrupted_fit_resumes_from_its_checkpoint(long_fit, number, tmp_path):
    arguments = [*long_fit[0], "-o", "m.npz", "--checkpoint", "c"]
    (tmp_path / "m.npz").write_text("before")
    process = start(*arguments, "--checkpoint-every", 0, cwd=tmp_path)
    wait_for((tmp_path / "c").exists, process)
    process.send_signal(getattr(signal, number))
    errors = process.communicate(timeout=60)[1]
    assert process.returncode == (-9 if number == "SIGKILL" else 130) and "Traceback" not in errors
    assert (tmp_path / "m.npz").read_text() == "before"
    report = json.loads(run(*arguments, cwd=tmp_path)[0])
    assert report["dual_objective"] == pytest.approx(long_fit[1], rel=1e-6) and "Resumed from c." in report["notes"]


def test_ctrl_c_stops_every_thread_of_a_prediction():
    script = """if True:
        import os, signal, threading, numpy as np, fastsvm
        rng = np.random.default_rng(0)
        svc = fastsvm.SVC(gamma=1, n_jobs=2).fit(rng.normal(size=(6000, 100)), np.arange(6000) % 2)
        x = np.broadcast_to(np.zeros(100), (2_000_000, 100))
        svc.model_.decision_function(x[:500])
        threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            svc.model_.decision_function(x)
        except KeyboardInterrupt:
            print("interrupted", svc.predict(x[:2]).size)
    """
    assert run("-c", script)[0] == "interrupted 2\n"


def test_a_full_disk_and_a_closed_pipe(tmp_path):
    import resource

    def small_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))

    train = ["-m", "fastsvm", "train", DATA / "moons.csv", "-o", "m.npz"]
    run(*train, cwd=tmp_path)
    before = (tmp_path / "m.npz").read_bytes()
    assert "Cannot write m.npz" in run(*train, code=1, cwd=tmp_path, before=small_files, PYTHONDONTWRITEBYTECODE="1")[1]
    assert (tmp_path / "m.npz").read_bytes() == before and os.listdir(tmp_path) == ["m.npz"]
    process = start("-m", "fastsvm", "predict", "m.npz", DATA / "moons.csv", cwd=tmp_path)
    process.stdout.close()
    assert process.wait() == 0 and "Error" not in process.stderr.read()


def test_redirections_lose_neither_files_nor_exit_codes(tmp_path):
    def shell(line):
        line = line.replace("fastsvm", f"'{sys.executable}' -m fastsvm").replace("MOONS", f"'{DATA / 'moons.csv'}'")
        environment = os.environ | {"PYTHONPATH": str(ROOT)}
        return subprocess.run(["bash", "-o", "pipefail", "-c", line], cwd=tmp_path, env=environment).returncode

    assert shell("fastsvm train MOONS -o m.npz --max-iter 3 2>&1 | true") == 3
    assert shell("echo before > log; (fastsvm predict m.npz MOONS -o /dev/stdout; echo after) >> log") == 0
    lines = (tmp_path / "log").read_text().split()
    assert (lines[:2], lines[-1], len(lines)) == (["before", "prediction"], "after", 303)
    assert shell("cp MOONS a.csv; fastsvm predict m.npz - -o a.csv < a.csv") == 1
    assert (tmp_path / "a.csv").read_bytes() == (DATA / "moons.csv").read_bytes()


def test_forks_threads_and_joblib():
    script = """if True:
        import multiprocessing, concurrent.futures, joblib, fastsvm
        from sklearn.model_selection import GridSearchCV
        from fastsvm.runtime.resources import usable_cores
        from tests.examples import blobs
        x, y = blobs(3000)
        def objective(_):
            return fastsvm.SVC(n_jobs=2).fit(x, y).report_.dual_objective
        results = [objective(0)]
        with multiprocessing.get_context("fork").Pool(2) as pool:
            results += pool.map(objective, range(2))
        results += concurrent.futures.ThreadPoolExecutor(2).map(objective, range(2))
        search = GridSearchCV(fastsvm.SVC(), {"C": [1e-9, 1]}, cv=2, n_jobs=2).fit(x[:601], y[:601])
        shares = joblib.Parallel(2)(joblib.delayed(usable_cores)() for _ in range(2))
        print(len(results), len(set(results)), search.best_params_["C"], sum(shares) <= max(2, usable_cores()))
    """
    assert run("-c", script)[0] == "5 1 1 True\n"


KEY = "import numpy as np; from fastsvm.preprocess.fingerprint import row_keys; print(row_keys(np.ones((1, 1)))[0])"


@pytest.fixture
def installed(tmp_path):
    shutil.copytree(ROOT / "fastsvm", tmp_path / "fastsvm", ignore=shutil.ignore_patterns("__pycache__"))
    return {"cwd": tmp_path, "package": tmp_path, "NUMBA_CACHE_DIR": ""}


def test_a_changed_helper_in_another_file_leaves_no_stale_code(installed, tmp_path):
    script = """if True:
        import numpy as np
        from fastsvm.runtime.compiling import compile_listeners
        from fastsvm.kernels.tile.dense import DenseRows
        from fastsvm.kernels.linear import _add_dense
        compile_listeners.append(lambda: print("compiling"))
        w = np.zeros(1)
        _add_dense(DenseRows(np.full((1, 1), 5.0), np.ones(1), w), np.zeros(1, int), np.ones(1), w)
        print(w[0])
    """
    assert [run("-c", script, **installed)[0] for _ in range(2)] == ["compiling\n4.0\n", "4.0\n"]
    helper = tmp_path / "fastsvm/kernels/tile/dense.py"
    helper.write_text(helper.read_text().replace("return value - centre", "return value + centre"))
    assert run("-c", script, **installed)[0] == "compiling\n6.0\n"


def test_without_a_writable_folder_the_code_runs_uncached(installed, tmp_path):
    (tmp_path / "fastsvm/__pycache__").write_text("a file where the folder would go stops even root")
    nowhere = "/dev/null/home"
    assert run("-c", KEY, **installed, HOME=nowhere, XDG_CACHE_HOME=nowhere)[0] == run("-c", KEY)[0]


AVX2 = "+avx,+avx2,+fma,+sse,+sse2,+sse3,+ssse3,+sse4.1,+sse4.2,+cmov,+64bit"


@pytest.mark.skipif(platform.machine() != "x86_64", reason="names x86 processors")
@pytest.mark.parametrize(
    ("name", "features", "instruction"), [("haswell", AVX2, r"vfmadd\w+ps.*ymm"), ("generic", "", "mulps")]
)
def test_the_tile_is_right_and_vectorised_on_lesser_processors(name, features, instruction, tmp_path):
    script = f"""if True:
        import re, fastsvm
        from fastsvm.kernels.tile.sweep import sweep
        from tests import examples, reference
        x, y = examples.blobs(1500, 9, spread=3)
        svc = fastsvm.SVC(gamma=0.02).fit(x, y)
        code = "".join(sweep.inspect_asm().values())
        assert re.search({instruction!r}, code) and "zmm" not in code
        assert "llvm.x86" not in "".join(sweep.inspect_llvm().values())
        print(*reference.check(svc, x, y))
    """
    output = run("-c", script, NUMBA_CPU_NAME=name, NUMBA_CPU_FEATURES=features, NUMBA_CACHE_DIR=str(tmp_path))[0]
    violation, objective = map(float, output.split())
    native = fastsvm.SVC(gamma=0.02).fit(*blobs(1500, 9, spread=3)).report_.dual_objective
    assert violation <= 1e-3 and np.isclose(objective, native, rtol=1e-6)


@pytest.mark.parametrize(("kind", "usual"), [("problems", "converged"), ("files", "refused")])
def test_fuzzing_with_bounds_checks(kind, usual):
    outcomes = json.loads(run("-m", "tests.fuzz", kind, 300, NUMBA_BOUNDSCHECK="1")[0])
    assert outcomes[usual] > 200 and "failed" not in outcomes


def test_a_thread_that_outlives_the_script_can_still_predict():
    script = """if True:
        import threading, fastsvm
        from tests.examples import blobs
        x, y = blobs(3000, spread=2)
        fitted = fastsvm.SVC(n_jobs=1).fit(x, y)
        expected = fitted.predict(x)
        def later():
            threading.main_thread().join()
            print((fitted.set_params(n_jobs=2).predict(x) == expected).all())
        threading.Thread(target=later).start()
    """
    assert run("-c", script)[0] == "True\n"


def test_ctrl_c_while_compiled_code_loads_is_an_ordinary_interrupt():
    script = f"""if True:
        import signal
        from llvmlite.binding import ExecutionEngine
        from fastsvm.preprocess.fingerprint import row_keys
        find = ExecutionEngine._find_module_ptr  # which LLVM calls back
        ExecutionEngine._find_module_ptr = lambda *given: signal.raise_signal(signal.SIGINT) or find(*given)
        try:
            {KEY}
        except KeyboardInterrupt:
            ExecutionEngine._find_module_ptr = find
            print("interrupted")
        {KEY}
    """
    key = run("-c", KEY)[0]
    assert run("-c", script) == ("interrupted\n" + key, "")
