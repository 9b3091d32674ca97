"""The measurements behind fastsvm/solver/costs.py, on one thread. They need no data folder.

python -m bench.solver_costs [steps | sizes]

`steps` times each kind of step beside its model. `sizes` times whole fits with one constant changed.
"""

import sys
import time
from contextlib import ExitStack
from unittest.mock import patch

import numpy as np
from sklearn.metrics.pairwise import rbf_kernel

from bench.cases import synthetic
from fastsvm import SVC
from fastsvm.arrays import aligned
from fastsvm.kernels.given import PrecomputedGram
from fastsvm.runtime.threads import Threads
from fastsvm.segments import Segments
from fastsvm.solver import block, costs, plain, rounds, working_set
from fastsvm.solver.kkt import ZERO_RHO
from fastsvm.solver.momentum import PAST_ROWS
from fastsvm.solver.newton import Basis, newton_steps
from fastsvm.solver.problem import Problem
from fastsvm.solver.selection import Ranking, select
from fastsvm.solver.smo import WORK_ROWS, Goal, smo
from fastsvm.solver.solution import Stopping
from tests.examples import blobs

NEVER = 10**9
REPEATS = 5


def curved(rows):
    return synthetic(rows, 10, seed=1)


# A constant, another value for it, and a fit that this changes: data and parameters.
CHANGES = [
    ("PLAIN_BUDGET_NS", 0.25e6, curved(1000), {}),
    ("PLAIN_BUDGET_NS", 4e6, curved(1000), {"C": 1000}),
    ("MOST_VARIABLES", 10_000, blobs(20_000, 10, spread=0.2), {"kernel": "linear"}),
    ("MOST_VARIABLES", NEVER, blobs(100_000, 10, spread=0.2), {"kernel": "linear"}),
    ("LEAST_ROWS", 1, blobs(1000, 1000, spread=15), {}),
    ("LEAST_ROWS", 200, blobs(10_000, 10, spread=0.2), {}),
    ("ALL_ROWS_UP_TO", 0, blobs(1000, 20, 50), {}),
    ("ALL_ROWS_UP_TO", 256, blobs(2000, 20, 20), {}),
    ("STEPS_PER_VARIABLE", 10, blobs(400, 4, 10, spread=3), {"kernel": "linear", "C": 10}),
    ("STEPS_PER_VARIABLE", NEVER, blobs(400, 4, 10, spread=3), {"kernel": "linear", "C": 10}),
    ("TRIAL_SEGMENT_FROM", NEVER, blobs(5400, 10, 10, spread=4), {"C": 0.01}),
    ("TRIAL_SEGMENT_FROM", NEVER, blobs(3600, 10, 10), {}),
    ("TRIAL_SAMPLE_FROM", NEVER, curved(1500), {}),
    ("TRIAL_SAMPLE_FROM", NEVER, blobs(2500), {}),
    ("TRIAL_SAMPLE", 1000, curved(1500), {}),
    ("TRIAL_STEPS", 12, blobs(5000, 10, spread=0.2), {}),
    ("TRIAL_STEPS", 200, curved(1500), {}),
    ("FLOAT32_FROM", 0, blobs(350, spread=3), {"C": 1000}),
    ("FLOAT32_FROM", 2500, curved(1500), {}),
    ("SHRINKING_FROM", 0, blobs(2000, spread=3), {"C": 100}),
    ("SHRINKING_FROM", 2500, blobs(2000, spread=3), {"C": 100}),
    ("SMALL_CACHED_BLOCK", 512, blobs(2000, 500, spread=5), {}),
    ("SMALL_BLOCK", 256, curved(12_000), {}),
    ("SMALL_BLOCK", 1024, curved(12_000), {}),
    ("LARGE_BLOCK", 960, curved(6000), {"C": 30, "gamma": 0.3}),
    ("LARGE_BLOCK", 2048, curved(6000), {"C": 30, "gamma": 0.3}),
    ("LARGE_BLOCK", 4032, curved(6000), {"C": 30, "gamma": 0.3}),
    ("ONE_BLOCK_UP_TO", 600, curved(2000), {}),
    ("ONE_BLOCK_UP_TO", 5000, curved(4000), {}),
    ("LEAST_EPOCH", NEVER, curved(2000), {"C": 1000}),
    ("STEPS_BEFORE_NEWTON", 5000, curved(2000), {"kernel": "linear", "C": 100}),
    ("STEPS_BEFORE_NEWTON", 80_000, curved(2000), {"kernel": "linear", "C": 100}),
]


def timed(function, *arguments):
    """Nanoseconds, and the result."""
    began = time.perf_counter_ns()
    result = function(*arguments)
    return time.perf_counter_ns() - began, result


def hard_block(size, dtype):
    """The Gram block and the table of a C-SVC that takes many steps."""
    x, y = curved(size)
    signs = 2.0 * y - 1
    gram = aligned(size * size, dtype).reshape(size, size)
    gram[:] = rbf_kernel(x, gamma=0.1)
    bounds = np.minimum(1000 * signs, 0), np.maximum(1000 * signs, 0)
    return gram, Problem(Segments([size]), np.arange(size), -signs, *bounds, np.zeros(size)).table()


def report(name, measured, modelled):
    print(f"{name:50} {measured:10.1f} ns, model {modelled:10.1f}")


def time_steps():
    for size in (64, 512, 1984):
        for dtype in (np.float32, np.float64):
            gram, table = hard_block(size, dtype)
            work, goal = aligned(WORK_ROWS * size, dtype), Goal(1, ZERO_RHO, 1e-4, 10_000, costs.epoch_steps(size))
            past = np.empty((PAST_ROWS, size))
            times = [timed(smo, gram, table.copy(), goal, work, past, None, None) for _ in range(REPEATS)]
            least, steps = min(times)
            report(f"SMO step, {size} {dtype.__name__}", least / steps, costs.block_step_ns(size, gram.itemsize))
        report(f"the same against plain SMO's model, {size}", least / steps, costs.plain_step_ns(size))

        basis = Basis.empty(size)
        newton_steps(gram, table, basis, 1e-9, size // 4)
        taken, steps = timed(newton_steps, gram, table, basis, 1e-9, 10)
        report(f"Newton step, {size}, basis {basis.size[0]}", taken / steps, costs.newton_step_ns(size, basis.size[0]))

    table = np.tile(table, 50)
    active = np.arange(table.shape[1])
    least = min(timed(select, table, active, active[:0], 512, 1, Ranking(), Threads())[0] for _ in range(REPEATS))
    report(f"selection, for each of {active.size} variables", least / active.size, costs.SCAN_NS)

    for size in (8, 64):
        gram, _ = hard_block(size, np.float64)
        signs = np.resize([1.0, -1.0], 500 * size)
        bounds = np.minimum(signs, 0), np.maximum(signs, 0)
        batch = Problem(Segments([size] * 500), np.arange(signs.size) % size, -signs, *bounds, 0 * signs)
        arguments = PrecomputedGram(gram, Threads()), batch, Stopping(1e-3), Threads()
        least = min(timed(plain.solve, *arguments)[0] for _ in range(REPEATS))
        report(f"plain SMO, for each segment of {size}", least / 500, costs.plain_segment_ns(size**2, 1.0))


def time_fit(data, parameters, name=None, value=None):
    with ExitStack() as patches:
        for module in (costs, block, plain, rounds, working_set):
            if name in vars(module):
                patches.enter_context(patch.object(module, name, value))
        return timed(SVC(n_jobs=1, **parameters).fit, *data)[0]


def time_sizes():
    for name, value, data, parameters in CHANGES:
        pairs = [(time_fit(data, parameters), time_fit(data, parameters, name, value)) for _ in range(REPEATS)]
        usual, changed = np.min(pairs, axis=0)
        change = f"{name} {getattr(costs, name):g} -> {value:g}"
        print(f"{change:42} {data[0].shape!s:14} {usual / 1e6:8.2f} ms, then {changed / usual:.2f}x")


if __name__ == "__main__":
    for part in sys.argv[1:] or ["steps", "sizes"]:
        {"steps": time_steps, "sizes": time_sizes}[part]()
