"""SMO with momentum, on single blocks."""

import numpy as np
import pytest

from fastsvm.arrays import aligned
from fastsvm.segments import Segments
from fastsvm.solver.kkt import ZERO_RHO, KktStats
from fastsvm.solver.momentum import PAST_ROWS
from fastsvm.solver.problem import BETA, ERROR, GROUP, LINEAR, LOWER, UPPER, Problem
from fastsvm.solver.smo import WORK_ROWS, Goal, smo
from tests.reference import kernel_matrix

SIZE = 256
NEVER = 10**9


def noisy_block(rng, groups, kernel="rbf", C=1000):
    x = rng.normal(size=(SIZE, 3))
    signs = np.sign(x[:, 0] * x[:, 1] + 0.5 * rng.normal(size=SIZE))
    group = rng.integers(2, size=SIZE) if groups == 2 else None
    lower = np.minimum(C * signs, 0)
    upper = np.maximum(C * signs, 0)
    problem = Problem(Segments([SIZE]), np.arange(SIZE), -signs, lower, upper, np.zeros(SIZE), group)
    return np.ascontiguousarray(kernel_matrix(x, x, kernel, 0.3)), problem.table()


def solved(gram, table, groups, epoch_steps, step_limit=NEVER):
    table = table.copy()
    goal = Goal(groups, ZERO_RHO, 1e-4, step_limit, epoch_steps)
    work = aligned(WORK_ROWS * SIZE, np.float64)
    steps = smo(gram, table, goal, work, np.empty((PAST_ROWS, SIZE)), None, None)
    return table, steps


@pytest.mark.parametrize("groups", [1, 2])
def test_momentum_reaches_the_same_optimum_in_far_fewer_steps(groups, rng):
    gram, start = noisy_block(rng, groups)
    plain, plain_steps = solved(gram, start, groups, NEVER)
    quick, quick_steps = solved(gram, start, groups, 96)
    assert KktStats.of(quick).violation <= 1e-4
    assert KktStats.of(quick).objective == pytest.approx(KktStats.of(plain).objective, rel=1e-7)
    assert quick_steps < plain_steps / 3


@pytest.mark.parametrize("kernel", ["rbf", "linear", "sigmoid"])
@pytest.mark.parametrize("groups", [1, 2])
@pytest.mark.parametrize("epoch_steps", [1, 5, 40])
def test_wherever_it_stops_beta_is_feasible_and_the_errors_are_its_own(kernel, groups, epoch_steps, rng):
    gram, start = noisy_block(rng, groups, kernel, C=30)
    for step_limit in rng.integers(1, 3000, size=10).tolist():
        table, _ = solved(gram, start, groups, epoch_steps, step_limit)
        beta = table[BETA]
        assert ((table[LOWER] <= beta) & (beta <= table[UPPER])).all()
        np.testing.assert_allclose(np.bincount(table[GROUP].astype(int), beta), 0, atol=1e-10)
        np.testing.assert_allclose(table[ERROR], gram @ beta + table[LINEAR], atol=1e-8)
        assert KktStats.of(table).objective < 0
