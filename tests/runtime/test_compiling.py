"""Compiling: with a Numba that cannot do it, for other processors, and under a Ctrl-C."""

import os
import pkgutil
import platform
import sys
import tomllib

import numba
import numpy as np
import pytest
from numba.core.dispatcher import Dispatcher

import fastsvm
from fastsvm import SVC, LinearSVC
from fastsvm.errors import InstallationError
from fastsvm.runtime import compiling, numba_support
from fastsvm.runtime.compiling import compile_seconds, inner, jit
from tests.examples import DATA, ROOT, blobs
from tests.processes import KEY, run


@pytest.mark.parametrize(
    ("damage", "variables", "message"),
    [
        ("pass", {"NUMBA_DISABLE_JIT": "1"}, "NUMBA_DISABLE_JIT"),
        ("import numba.core.codegen as codegen; del codegen.JITCodeLibrary", {}, "lacks numba.core.codegen:JITCode"),
        ("import sys; sys.modules['numba'] = None", {}, "needs Numba"),
    ],
    ids=["switched off", "private name", "missing"],
)
def test_an_unusable_numba_gives_one_message(damage, variables, message, tmp_path):
    script = f"{damage}; from fastsvm.cli.main import main; main()"
    errors = run("-c", script, "train", DATA / "moons.csv", "-o", tmp_path / "m.npz", code=1, **variables)[1]
    assert errors.startswith("Error: ") and message in errors and errors.count("\n") == 1


@pytest.mark.parametrize("name", numba_support.PRIVATE_NAMES)
def test_each_missing_private_name_is_reported(name, monkeypatch):
    module, _, path = name.partition(":")
    owner_name, _, attribute = path.rpartition(".")
    owner = pkgutil.resolve_name(f"{module}:{owner_name}")
    for holder in getattr(owner, "__mro__", [owner]):
        if attribute in vars(holder):
            monkeypatch.delattr(holder, attribute)
    with pytest.raises(InstallationError, match=f"Numba {numba.__version__} lacks {name}"):
        numba_support.check_numba()


def test_a_numba_that_does_not_import_is_reported(monkeypatch):
    monkeypatch.setitem(sys.modules, "numba", None)
    with pytest.raises(InstallationError, match="needs Numba, which cannot be imported"):
        numba_support.check_numba()


def test_the_message_names_the_range_that_pip_allows():
    major, minor = numba_support.NEWEST_NUMBA.split(".")
    dependencies = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    assert f"numba>={numba_support.OLDEST_NUMBA},<{major}.{int(minor) + 1}" in dependencies


def test_python_cannot_call_an_inner_function():
    @inner
    def double(x):
        return 2 * x

    with pytest.raises(TypeError, match="double is an @inner function"):
        double(1)
    assert jit(lambda x: double(x))(4) == 8
    with pytest.raises(TypeError, match="double is an @inner function"):  # now that it has code for this type
        double(1)


def test_a_part_is_compiled_once_for_all_constants():
    @inner
    def scaled(x, factor, is_negative):
        return -factor * x if is_negative else factor * x

    assert jit(lambda x: scaled(x, 2, True) + scaled(x, 30, False))(1.5) == 42
    assert len(scaled.signatures) == 1


def test_the_compile_clock_runs_only_while_compiling(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(compiling, "time", type("Clock", (), {"perf_counter": lambda: now[0]}))
    before = compile_seconds()
    readings = []

    def slow_to_type():
        pass

    @numba.extending.overload(slow_to_type)
    def _():
        now[0] += 5
        readings.append(compile_seconds() - before)
        return lambda: None

    function = jit(lambda: slow_to_type())
    function()
    now[0] += 100
    function()
    assert readings[0] == pytest.approx(5)
    assert compile_seconds() - before == pytest.approx(5 * len(readings))


AVX2 = "+avx,+avx2,+fma,+sse,+sse2,+sse3,+ssse3,+sse4.1,+sse4.2,+cmov,+64bit"


@pytest.mark.skipif(platform.machine() != "x86_64", reason="names x86 processors")
@pytest.mark.parametrize(
    ("name", "features", "instruction"),
    [
        ("haswell", AVX2, r"vfmadd\w+ps.*ymm"),
        ("generic", "", "mulps"),
        # LLVM ignores +neon here, but the tile takes the shape that it has with 32 registers.
        ("generic", "+neon", "mulps"),
    ],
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


@pytest.mark.skipif(os.name != "posix", reason="uses POSIX signals")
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


def test_no_call_needs_numbas_slow_way_of_telling_types(monkeypatch):
    """It takes about half a millisecond, which is as long as a small fit."""

    def fit_and_predict():
        for estimator, rows in (SVC(probability=True), 100), (SVC(), 3000), (LinearSVC(), 100):
            x, y = blobs(rows, 4, 3)
            estimator.fit(x, y).predict(x)

    fit_and_predict()
    slow_calls = []
    usual = Dispatcher.typeof_pyval
    monkeypatch.setattr(Dispatcher, "typeof_pyval", lambda own, value: slow_calls.append(own) or usual(own, value))
    fit_and_predict()
    assert slow_calls == []
