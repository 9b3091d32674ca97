"""The solver's parts on their own: KKT statistics, and a back end whose sums are put off."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastsvm
from fastsvm.kernels.given import PrecomputedGram
from fastsvm.runtime.threads import Threads
from fastsvm.segments import Segments
from fastsvm.solver.error_sums import ImmediateSums
from fastsvm.solver.kkt import KKT_RECORD, KktStats
from fastsvm.solver.local import LocalBackend
from fastsvm.solver.problem import BETA, ERROR, GROUP, LINEAR, TABLE_ROWS, UPPER, Problem
from fastsvm.solver.working_set import WorkingSet
from tests import examples, reference
from tests.checks import seeded
from tests.examples import blobs


def random_table(seed, size=200):
    rng = np.random.default_rng(seed)
    table = np.zeros((TABLE_ROWS, size))
    table[[ERROR, LINEAR]] = rng.normal(size=(2, size))
    table[BETA] = rng.choice([0, 0.3, 1], size)
    table[UPPER] = 1
    table[GROUP] = rng.integers(2, size=size)
    return table


@seeded
@given(st.integers(0, 2**32))
def test_kkt_stats_follow_their_definitions(seed):
    table = random_table(seed)
    errors, betas = table[ERROR], table[BETA]
    groups = [table[GROUP] == group for group in range(2)]
    extremes = [(errors[own & (betas < 1)].min(), errors[own & (betas > 0)].max()) for own in groups]
    stats = KktStats.of(table, rho=(0.1, -0.2))
    assert stats.extremes == extremes
    assert stats.violation == max(high - low for low, high in extremes)
    assert stats.rho == pytest.approx([errors[own & (betas == 0.3)].mean() for own in groups])
    assert stats.objective == pytest.approx(betas @ (errors + table[LINEAR]) / 2)
    excess = errors - np.where(groups[0], 0.1, -0.2)
    assert stats.gap == pytest.approx(excess @ betas - np.minimum(excess, 0).sum())
    assert stats.zero_violators == np.count_nonzero((betas == 0) & (excess < 0))


@seeded
@given(st.integers(0, 2**32), st.integers(1, 100))
def test_the_stats_of_parts_merge_to_those_of_the_whole(seed, cut):
    table = random_table(seed)
    parts = [KktStats.of(part.copy()) for part in np.split(table, [cut, 150], axis=1)]
    merged, whole = KktStats.merge(parts).records, KktStats.of(table).records
    for field in KKT_RECORD.names:
        np.testing.assert_allclose(merged[field], whole[field], atol=1e-12, err_msg=field)


class LateSums(ImmediateSums):
    """Does nothing until `flush`, as a shard does."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.pending = []

    def add(self, error_sum):
        self.pending.append(lambda: ImmediateSums.add(self, error_sum))

    def when_added(self, action):
        self.pending.append(action)

    def flush(self):
        while self.pending:
            self.pending.pop(0)()


def test_a_proof_is_carried_forward_rightly_when_sums_are_put_off(rng):
    x, y = blobs(80)
    kernel, signs = reference.kernel_matrix(x, x, "rbf", 0.3), 2.0 * y - 1
    problem = Problem(Segments([80]), np.arange(80), -signs, np.minimum(signs, 0), np.maximum(signs, 0), signs / 2)
    gram = PrecomputedGram(kernel, Threads())
    sums = LateSums(gram, problem, Threads())
    backend = LocalBackend(gram, problem, sums, Threads())
    backend.start(np.float64)
    sums.flush()
    for moved in (np.arange(3), np.arange(5, 9), np.arange(60)):  # the second proof builds on the first
        backend.apply(moved, signs[moved] * rng.random(moved.size))
        sums.flush()
        backend.verify([(-np.inf, np.inf)])
        sums.flush()
        np.testing.assert_allclose(backend.table[ERROR], kernel @ backend.solution() - signs, atol=1e-12)


def test_rounds_that_fill_the_bounds_waste_few_of_their_variables(monkeypatch):
    """Taking the worst violators instead, these overlapping classes need half as many rounds again."""
    x, y = examples.blobs(6000, 4, spread=3)
    offer = WorkingSet.offer
    offers = []
    monkeypatch.setattr(WorkingSet, "offer", lambda working_set: offers.append(1) or offer(working_set))

    def rounds():
        offers.clear()
        svc = fastsvm.SVC(C=10, gamma=0.03).fit(x, y)
        assert reference.check(svc, x, y)[0] <= 1e-3
        return len(offers)

    drawn_evenly = rounds()
    monkeypatch.setattr("fastsvm.solver.working_set.LEAST_CAP_SHARE", 1.0)
    assert rounds() > 1.5 * drawn_evenly
