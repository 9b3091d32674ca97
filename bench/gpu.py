"""The card against this machine's cores, as a table: python -m bench.gpu [--no-cpu] [CASE ...]

It needs CuPy, a card and FASTSVM_BENCH_DATA. Each time is the median of three runs, or of one that takes over 30 s.
"""

import argparse
import warnings
from dataclasses import replace
from functools import partial

from bench.cases import CASES, Case, embeddings, unit_range
from bench.contenders import median_seconds
from fastsvm import SVC
from fastsvm.kernels.device.card import open_cuda
from fastsvm.runtime.resources import usable_cores

GPU_CASES = {
    "embeddings": CASES["embeddings"],
    "embeddings-400k": replace(CASES["embeddings"], prepare=partial(embeddings, rows=400_000)),
    "fashion": CASES["fashion"],
    "covtype-100k": CASES["covtype-100k"],
    "covtype": Case("covtype.parquet", {"C": 10, "gamma": 2}, lambda x, y: unit_range(x, y == 2)),
    "fashion-10-classes": CASES["fashion-10-classes"],
    "letter": CASES["letter"],
}
TOO_SLOW_FOR_THE_CPU = ("embeddings-400k",)
SCORED = ("embeddings",)
WARM_UP_ROWS = 3000  # enough for the rounds, so that no timed fit waits for Numba


def lines(name, with_cpu, pool):
    """The case's rows of the table. `pool` is CuPy's, which keeps all that it has taken from the card."""
    case = GPU_CASES[name]
    x, y = case.load()
    SVC(**case.parameters).fit(x[:WARM_UP_ROWS], y[:WARM_UP_ROWS]).decision_function(x[:WARM_UP_ROWS])
    on_card = SVC(**case.parameters, device="cuda")
    on_cpu = SVC(**case.parameters)
    with_cpu = with_cpu and name not in TOO_SLOW_FOR_THE_CPU

    pool.free_all_blocks()
    seconds = median_seconds(lambda: on_card.fit(x, y))
    cpu_seconds = difference = ""
    if with_cpu:
        cpu_seconds = f"{median_seconds(lambda: on_cpu.fit(x, y)):.2f}"
        difference = f"{abs(on_card.report_.dual_objective / on_cpu.report_.dual_objective - 1):.0e}"
    outcome = f"{on_card.report_.status} on {on_card.device_}"
    yield [name, f"{seconds:.2f}", cpu_seconds, f"{pool.total_bytes() / 1e9:.1f}", outcome, difference]
    if name not in SCORED:
        return

    pool.free_all_blocks()
    scores = partial(on_card.model_.decision_function, x)
    seconds = median_seconds(lambda: scores(device="cuda"))
    if with_cpu:
        cpu_seconds = f"{median_seconds(scores):.2f}"
        difference = f"{abs(scores(device='cuda') - scores()).max():.0e}"
    yield [f"{name}, float64 scores", f"{seconds:.2f}", cpu_seconds, f"{pool.total_bytes() / 1e9:.1f}", "", difference]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"Default: {', '.join(GPU_CASES)}.")
    parser.add_argument("--no-cpu", action="store_true", help="Time only the card.")
    arguments = parser.parse_args()
    if unknown := set(arguments.cases) - GPU_CASES.keys():
        parser.error(f"There is no case {', '.join(unknown)}.")

    cupy = open_cuda().xp
    card = cupy.cuda.runtime.getDeviceProperties(cupy.cuda.Device().id)["name"].decode()
    warnings.filterwarnings("ignore", ".*stayed on the CPU")
    print(f"| Case | {card}, s | {usable_cores()} cores, s | Card's memory, GB | Outcome | Difference from the CPU |")
    print("|---|---:|---:|---:|---|---:|")
    for name in arguments.cases or GPU_CASES:
        for cells in lines(name, not arguments.no_cpu, cupy.get_default_memory_pool()):
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
