"""The Gram cache: its budget changes how many values are computed, and nothing else."""

import numpy as np
import pytest
from scipy import sparse

import fastsvm
from fastsvm.kernels.cache import CachedGram
from fastsvm.kernels.function import kernel_named
from fastsvm.kernels.gram import TileGram
from fastsvm.kernels.tile.space import Space
from fastsvm.runtime.threads import Threads
from tests.reference import kernel_matrix

THREADS = Threads(3)


@pytest.fixture
def computed(monkeypatch):
    """The number of float32 values in each call of the tile."""
    counts = []
    sweep = Space._sweep

    def counting_sweep(space, rows, index, panels, output, threads):
        if panels.values.dtype == np.float32:
            counts.append(index.size * panels.norms.size)
        sweep(space, rows, index, panels, output, threads)

    monkeypatch.setattr(Space, "_sweep", counting_sweep)
    return counts


def cache_over(x, members, megabytes, dtype=np.float32):
    cache = CachedGram(TileGram(x, kernel_named("rbf", 0.002), THREADS), members, megabytes)
    cache.work_in(dtype, THREADS)
    return cache


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("is_sparse", [False, True])
def test_sums_and_blocks_have_the_same_bits_at_any_budget(is_sparse, dtype, rng, monkeypatch):
    monkeypatch.setattr("fastsvm.kernels.cache.BLOCK_SIDE", 64)
    x = rng.normal(size=(700, 203))
    if is_sparse:
        x = sparse.csr_array(x * (rng.random(x.shape) < 0.2))
    exact = kernel_matrix(x, x, "rbf", 0.002)
    members = np.sort(rng.permutation(700)[:600])
    caches = [cache_over(x, members, megabytes, dtype) for megabytes in (1e3, 1e-4, 0.05, 0.3, 0.6)]
    widths = set()
    for count in [600, 600, 500, 400, 400, 300, 300, 600, 600, 600, 600, 600, 450, 450]:
        if count != caches[0].active.size:
            active = np.sort(rng.permutation(members if count == 600 else caches[0].active)[:count])
            for cache in caches:
                cache.focus_on(active)
        active = caches[0].active
        sources = rng.choice(active, 150)
        weights = rng.normal(size=150)
        sums = [cache.sums(active, sources, weights, dtype, THREADS) for cache in caches]
        blocks = [cache.block(sources[:140], dtype, THREADS)[:, :140] for cache in caches]
        np.testing.assert_allclose(
            sums[0][:, 0], exact[np.ix_(active, sources)] @ weights, atol=500 * np.finfo(dtype).eps
        )
        assert all(np.array_equal(other, sums[0]) for other in sums)
        assert all(np.array_equal(other, blocks[0]) for other in blocks)
        widths.add(caches[3].store.columns.size)
    assert len(widths) > 2  # its columns were cut, more than once


def test_a_full_cache_drops_shrunk_columns_and_takes_them_back_when_they_are_missed(rng, computed):
    x = rng.normal(size=(640, 203))
    everyone = np.arange(640)
    active = everyone[::2]
    cache = cache_over(x, everyone, megabytes=320 * 320 * 4 / 2**20)

    def values_for_sum(targets, sources):
        computed.clear()
        cache.sums(targets, sources, np.ones(sources.size), np.float32, THREADS)
        return sum(computed)

    assert values_for_sum(everyone, active[:160]) == 160 * 640
    cache.focus_on(active)
    assert values_for_sum(active, active) == 160 * 320
    assert values_for_sum(active, active) == 0
    cache.focus_on(everyone)
    counts = [values_for_sum(everyone, active[:100]) for _ in range(10)]
    assert counts[0] == 100 * 320 and counts[-1] == 0


def test_a_wide_fit_is_the_same_at_any_budget(rng, computed):
    x = rng.normal(size=(3000, 200))
    y = x[:, 0] + x[:, 1] > 0
    fits = []
    counts = []
    for megabytes in (1000, 8, 0.01):
        computed.clear()
        fits.append(fastsvm.SVC(C=10, gamma=0.002, cache_size=megabytes).fit(x, y))
        counts.append(sum(computed))
    assert all(np.array_equal(fit.dual_coef_, fits[0].dual_coef_) for fit in fits)
    assert counts[0] < counts[1] < counts[2]


def test_a_hundred_and_fifty_columns_are_cached_only_for_many_rows(rng, computed):
    x = rng.normal(size=(4200, 150))
    y = x[:, 0] + x[:, 1] > 0

    def fit(rows, megabytes):
        computed.clear()
        svc = fastsvm.SVC(C=10, cache_size=megabytes).fit(x[:rows], y[:rows])
        return sum(computed), svc.dual_coef_

    roomy, cramped = fit(4200, 1000), fit(4200, 1)
    assert roomy[0] < cramped[0] / 2 and np.array_equal(roomy[1], cramped[1])
    assert fit(3000, 1000)[0] == fit(3000, 1)[0]
