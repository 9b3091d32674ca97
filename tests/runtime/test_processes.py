"""What only a process of its own can show: imports, signals, kills, full disks and pipes."""

import json
import os
import signal
import subprocess
import sys
import time

import pytest

from tests.examples import DATA, ROOT, blobs, write_csv
from tests.processes import run, start

pytestmark = pytest.mark.skipif(os.name != "posix", reason="uses POSIX signals and limits")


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


WINDOWS_PIPES = """if True:
    import errno, os, sys
    from fastsvm.cli import main, terminal
    def write(*arguments, write=os.write):
        try:
            return write(*arguments)
        except BrokenPipeError:
            print("EINVAL", file=sys.stderr)
            raise OSError(errno.EINVAL, "Invalid argument") from None
    def prepare_as_on_windows():
        platform, sys.platform = sys.platform, "win32"
        terminal.prepare_streams()
        sys.platform = platform
    os.write, main.prepare_streams = write, prepare_as_on_windows
    main.main()
"""


def test_a_closed_pipe_as_windows_reports_it(tmp_path):
    train = ["train", DATA / "moons.csv", "-o", "m.npz", "--json", "--max-iter", 3]
    predict = ["predict", "m.npz", DATA / "moons.csv"]
    for command, code in ((train, 3), (predict, 0)):
        process = start("-c", WINDOWS_PIPES, *command, cwd=tmp_path)
        process.stdout.close()
        errors = process.stderr.read()
        assert process.wait() == code and "EINVAL" in errors and "Error" not in errors
    assert len(run("-c", WINDOWS_PIPES, *predict, cwd=tmp_path)[0].split()) == 301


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


@pytest.mark.parametrize(("kind", "usual"), [("problems", "converged"), ("files", "refused")])
def test_fuzzing_with_bounds_checks(kind, usual):
    outcomes = json.loads(run("-m", "tests.fuzz", kind, 300, NUMBA_BOUNDSCHECK="1")[0])
    assert outcomes[usual] > 200 and "failed" not in outcomes
