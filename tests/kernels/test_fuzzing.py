import json
import os
import subprocess
import sys
from pathlib import Path

from tests.kernels.large_problems import KINDS

EVERY_PATH = {
    "dense": "dot; squares; absolute; store; store_both_ways; sum_by_row; sum_both_ways; float32; float64; lazy rows",
    "head": "dot; overlap; store_both_ways; sum_by_row; sum_both_ways; float32; float64; lazy rows",
    "inverted index": "dot; overlap; store_both_ways; sum_by_row; sum_by_lane; float32; float64; lazy rows",
    "merging": "squares; absolute; store; sum_by_row",
    "sparse": "vocabulary; centred",
    "curve": "exp2; power; tanh",
    "cache": "sums; block; full",
    "sum": "packed sources; packed targets; by symmetry; dense w; sparse w; "
    "precomputed; precomputed, asymmetric; callable; callable, asymmetric",
}


def test_fuzzing_with_bounds_checks_reaches_every_layout_the_cache_and_every_way_of_summing():
    command = [sys.executable, "-m", "tests.fuzz", "large", str(len(KINDS))]
    environment = os.environ | {"NUMBA_BOUNDSCHECK": "1"}
    result = subprocess.run(command, cwd=Path(__file__).parents[2], env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    outcomes = json.loads(result.stdout)
    assert outcomes["converged"] == len(KINDS)
    expected = {f"{group}: {path}" for group, paths in EVERY_PATH.items() for path in paths.split("; ")}
    assert not expected - outcomes["reached"].keys()
