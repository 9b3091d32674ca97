"""Running Python in a process of its own."""

import os
import subprocess
import sys

from tests.examples import ROOT


def start(*arguments, cwd=ROOT, package=ROOT, before=None, **variables):
    search_path = filter(None, [str(package), os.environ.get("PYTHONPATH")])  # .ci/run puts the oldest Numba there
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(search_path)} | variables
    command = [sys.executable, *map(str, arguments)]
    pipe = subprocess.PIPE
    return subprocess.Popen(command, cwd=cwd, env=environment, stdout=pipe, stderr=pipe, text=True, preexec_fn=before)


def run(*arguments, code=0, **options):
    process = start(*arguments, **options)
    output, errors = process.communicate(timeout=400)
    assert process.returncode == code, errors + output
    return output, errors


# A program that compiles one small function
KEY = "import numpy as np; from fastsvm.preprocess.fingerprint import row_keys; print(row_keys(np.ones((1, 1)))[0])"
