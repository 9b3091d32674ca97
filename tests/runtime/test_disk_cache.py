"""Compiled code on disk is never stale, never another processor's or signature's, and never another user's."""

import os
import platform
import shutil
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from fastsvm.runtime import disk_cache
from fastsvm.runtime.cache_folders import CacheFolders
from fastsvm.runtime.compiling import jit
from tests.examples import ROOT
from tests.processes import KEY, run

pytestmark = pytest.mark.skipif(os.name != "posix", reason="uses POSIX owners and modes")
root_only = pytest.mark.skipif(os.name != "posix" or os.geteuid() != 0, reason="gives files to another user")
OTHER_USER = 54321


@pytest.fixture
def new_folders(tmp_path, monkeypatch):
    """Makes what a new process would have, with every root under tmp_path."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "home"))

    def make():
        monkeypatch.setattr(disk_cache, "folders", CacheFolders("code", str(tmp_path / "chosen"), tmp_path / "package"))
        return disk_cache.folders

    return make


def first(values):
    return values[0]


def first_field(values):
    return values.first


def call_anew(function, argument):
    """The result, and whether the code came from the disk."""
    compiled = jit(function)
    return compiled(argument), bool(compiled.stats.cache_hits)


def test_each_signature_has_a_file_that_serves_no_other(new_folders):
    folder = new_folders().writable
    arguments = [np.array([2.5]), np.array([7])]
    assert [call_anew(first, values) for values in arguments] == [(2.5, False), (7, False)]
    assert [call_anew(first, values) for values in arguments] == [(2.5, True), (7, True)]
    one, other = folder.iterdir()
    contents = one.read_bytes(), other.read_bytes()
    other.write_bytes(contents[0])
    one.write_bytes(contents[1])
    assert [call_anew(first, values) for values in arguments] == [(2.5, False), (7, False)]


def test_named_tuples_of_one_name_are_told_apart(new_folders):
    new_folders()
    forwards = namedtuple("Pair", "first second", module="one")
    backwards = namedtuple("Pair", "second first", module="other")
    assert call_anew(first_field, forwards(1, 2)) == (1, False)
    assert call_anew(first_field, backwards(1, 2)) == (2, False)


def test_closures_share_no_code(new_folders):
    def adding(amount):
        return lambda value: value + amount

    new_folders()
    assert [call_anew(adding(amount), 1) for amount in (1, 2)] == [(2, False), (3, False)]


@pytest.mark.parametrize("damage", [lambda code: b"", lambda code: code[:-9], lambda code: code.replace(b"H", b"I")])
def test_a_damaged_file_is_compiled_again_and_replaced(new_folders, damage):
    folder = new_folders().writable
    call_anew(first, np.ones(1))
    (path,) = folder.iterdir()
    path.write_bytes(damage(path.read_bytes()))
    assert [call_anew(first, np.ones(1)) for _ in range(2)] == [(1, False), (1, True)]


@pytest.mark.skipif(platform.machine() != "x86_64", reason="names x86 processors")
def test_two_processors_that_save_at_once_each_keep_their_own_code(tmp_path):
    script = f"from fastsvm.runtime.compiling import compile_seconds; {KEY}; print(compile_seconds() == 0)"

    def is_loaded_on(features):
        variables = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": features, "NUMBA_CACHE_DIR": str(tmp_path)}
        return run("-c", script, **variables)[0].split()[1] == "True"

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(is_loaded_on, ["", "+sse3"])) == [False, False]
        one, other = tmp_path.glob("*/*")
        assert list(pool.map(is_loaded_on, ["", "+sse3"])) == [True, True]
        shutil.copy(one, other)
        assert sorted(pool.map(is_loaded_on, ["", "+sse3"])) == [False, True]


def test_a_reader_never_sees_part_of_a_file(new_folders):
    folders = new_folders()
    contents = [bytes([value]) * 300_000 for value in range(4)]

    def write_and_read(content):
        folders.write("file", content)
        return next(folders.read("file")) in contents

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(write_and_read, contents * 25))
    assert os.listdir(folders.writable) == ["file"]


@pytest.mark.parametrize("is_folder", [True, False], ids=["folder", "file"])
@pytest.mark.parametrize(
    "expose",
    [
        pytest.param(lambda path: path.chmod(0o775), id="group can write"),
        pytest.param(lambda path: path.chmod(0o1757), id="anyone can write"),
        pytest.param(lambda path: os.chown(path, OTHER_USER, -1), id="another owner", marks=root_only),
    ],
)
def test_what_another_user_could_have_written_is_not_used(new_folders, expose, is_folder):
    folder = new_folders().writable
    call_anew(first, np.ones(1))
    expose(folder if is_folder else next(folder.iterdir()))
    assert (new_folders().writable != folder) == is_folder
    assert [call_anew(first, np.ones(1)) for _ in range(2)] == [(1, False), (1, True)]


def test_a_generous_umask_does_not_spoil_the_cache(new_folders):
    before = os.umask(0)
    try:
        new_folders()
        assert [call_anew(first, np.ones(1)) for _ in range(2)] == [(1, False), (1, True)]
    finally:
        os.umask(before)


@root_only
def test_what_root_has_compiled_serves_a_user_who_cannot_write_there():
    script = f"""if True:
        import os, tempfile
        from pathlib import Path
        from fastsvm.runtime.cache_folders import CacheFolders
        os.umask(0o022)
        with tempfile.TemporaryDirectory() as top:
            os.chmod(top, 0o755)
            os.environ["XDG_CACHE_HOME"] = home = top + "/home"
            os.mkdir(home)
            os.chown(home, {OTHER_USER}, -1)
            CacheFolders("code", "", Path(top, "package")).write("shipped", b"root's")
            os.seteuid({OTHER_USER})
            folders = CacheFolders("code", "", Path(top, "package"))
            folders.write("later", b"own")
            print(*folders.read("shipped"), *folders.read("later"), folders.writable.relative_to(top))
            os.seteuid(0)
    """
    assert run("-c", script)[0] == "b\"root's\" b'own' home/code\n"


@pytest.fixture
def installed(tmp_path):
    shutil.copytree(ROOT / "fastsvm", tmp_path / "fastsvm", ignore=shutil.ignore_patterns("__pycache__"))
    return {"cwd": tmp_path, "package": tmp_path, "NUMBA_CACHE_DIR": ""}


def test_a_changed_helper_in_another_file_leaves_no_stale_code(installed, tmp_path):
    (tmp_path / "fastsvm/caller.py").write_text(
        "from fastsvm.kernels.tile.dense import difference\n"
        "from fastsvm.runtime.compiling import jit\n"
        "@jit\n"
        "def call(value, centre):\n"
        "    return difference(value, centre)\n"
    )
    script = """if True:
        from fastsvm.caller import call
        from fastsvm.runtime.compiling import compile_listeners
        compile_listeners.append(lambda: print("compiling"))
        print(call(5.0, 1.0))
    """
    assert [run("-c", script, **installed)[0] for _ in range(2)] == ["compiling\n4.0\n", "4.0\n"]
    helper = tmp_path / "fastsvm/kernels/tile/dense.py"
    helper.write_text(helper.read_text().replace("return value - centre", "return value + centre"))
    assert run("-c", script, **installed)[0] == "compiling\n6.0\n"


def test_without_a_writable_folder_the_code_runs_uncached(installed, tmp_path):
    (tmp_path / "fastsvm/__pycache__").write_text("a file where the folder would go stops even root")
    nowhere = "/dev/null/home"
    assert run("-c", KEY, **installed, HOME=nowhere, XDG_CACHE_HOME=nowhere)[0] == run("-c", KEY)[0]
