import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from fastsvm.kernels.cache import CachedGram
from fastsvm.kernels.function import UserKernel, kernel_named
from fastsvm.kernels.given import CallableGram, PrecomputedGram
from fastsvm.kernels.gram import TileGram
from fastsvm.kernels.lazy import paired_sums
from fastsvm.kernels.linear import LinearGram
from fastsvm.kernels.tile.layout import SparseLayout
from fastsvm.kernels.tile.vectors import ROUNDOFF
from fastsvm.preprocess.fingerprint import row_keys
from fastsvm.runtime.threads import Threads
from tests.checks import seeded
from tests.reference import kernel_matrix

ONE = Threads()


def matrix(form, rng, rows=150):
    if form in ("dense", "deep"):
        return rng.normal(size=(rows, 7 if form == "dense" else 203))
    if form == "one-hot":  # dense input that the layout makes sparse
        return np.where(rng.random((1100, 60)) < 0.05, 1.0, -1.0) / 2
    shares = np.full(300, 0.05) if form == "head" else 0.5 / np.arange(1, 3001) ** 0.7
    return sparse.csr_array(rng.normal(size=(300, shares.size)) * (rng.random((300, shares.size)) < shares))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", ["rbf", "laplacian", "poly", "sigmoid", "linear"])
@pytest.mark.parametrize("form", ["dense", "deep", "one-hot", "head", "tail"])
def test_blocks_and_sums_match_numpy(form, name, dtype, rng):
    x = matrix(form, rng)
    gram = TileGram(x, kernel_named(name, 0.02, 3, 0.5), ONE)
    if form in ("head", "tail") or (form == "one-hot" and name == "rbf"):
        assert isinstance(gram.space.layout, SparseLayout)
    exact = kernel_matrix(x, x, name, 0.02, 3, 0.5)
    index, weights, close = rng.permutation(x.shape[0])[:77], rng.normal(size=77), 300 * ROUNDOFF[dtype] * exact.max()
    np.testing.assert_allclose(gram.block(index, dtype, ONE)[:, :77], exact[np.ix_(index, index)], atol=close, rtol=0)
    sums = gram.sums(np.arange(x.shape[0]), index, weights, dtype, Threads(2))
    np.testing.assert_allclose(sums[:, 0], exact[:, index] @ weights, atol=9 * close, rtol=0)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", ["rbf", "laplacian", "poly", "sigmoid"])
@pytest.mark.parametrize(("size", "columns"), [(1, 7), (2, 7), (31, 7), (64, 7), (203, 7), (333, 203)])
def test_a_mirrored_block_has_the_bits_of_whole_dense_rows(size, columns, name, dtype, rng):
    gram = TileGram(rng.normal(size=(400, columns)), kernel_named(name, 0.3 / columns, 3, 0.7), ONE)
    index = rng.permutation(400)[:size]
    gram.block(np.arange(400), dtype, ONE).fill(np.nan)  # whatever is not written again will show
    block = gram.block(index, dtype, Threads(3))
    rows = np.empty_like(block)
    gram.row_writer(index, dtype, ONE)(index, rows, np.arange(size), ONE)
    assert np.array_equal(block, rows)


@pytest.mark.parametrize("far_weight", [1.0, 1e6])
def test_the_rounding_bound_does_not_grow_as_an_outlier_moves_away(far_weight, rng):
    x = rng.normal(size=(2000, 10))
    weights, targets = np.append(np.ones(1999), far_weight), np.arange(50)

    def bounds(outlier):
        x[-1] = outlier
        gram = TileGram(x, kernel_named("rbf", 0.1), ONE)
        sums = gram.sums(targets, np.arange(2000), weights, np.float32, ONE)
        bounds = gram.rounding(targets, sums[:, 1], weights.sum())
        assert (abs(sums[:, 0] - kernel_matrix(x[targets], x, "rbf", 0.1) @ weights) <= bounds).all()
        return bounds

    np.testing.assert_allclose(bounds(30.0), bounds(6.0), rtol=1e-3)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_exp_is_within_five_roundings(dtype):
    x = np.append(np.arange(0, 59, 1 / 512), np.zeros(60_000))[:, None]  # exact in float32, and so is the centre 0
    gram = TileGram(x, kernel_named("laplacian", np.log(2)), ONE)
    gram.space.rows.centre[:] = 0
    gram.space.formula = gram.space.formula._replace(scale=-1.0)
    values = gram.sums(np.arange(len(x)), np.array([0]), np.ones(1), dtype, ONE)[:, 0]
    assert np.abs(values / np.exp2(-x[:, 0].astype(np.longdouble)) - 1).max() < 5 * ROUNDOFF[dtype]


@seeded
@given(st.integers(0, 2**32), st.sampled_from(["rbf", "laplacian"]), st.sampled_from([1, 3, 60, 500]), st.booleans())
def test_the_rounding_bound_holds(seed, name, columns, is_sparse):
    """Repeated rows and weights of one sign make the errors add up instead of cancelling."""
    rng = np.random.default_rng(seed)
    x = rng.standard_t(rng.choice([2, 30]), (rng.choice([3, 300]), columns)) + rng.choice([0, 3])
    x = (x * (rng.random(x.shape) < (0.1 if is_sparse else 1)))[rng.integers(len(x), size=1500)]
    gamma, weights = (
        10 ** rng.uniform(-2, 2) / columns,
        rng.choice([0.1, 1000]) * rng.uniform(rng.choice([-1, 1]), 1, 1500),
    )
    gram, targets = TileGram(sparse.csr_array(x) if is_sparse else x, kernel_named(name, gamma), ONE), np.arange(100)
    sums = gram.sums(targets, np.arange(1500), weights, np.float32, ONE)
    errors = np.abs(sums[:, 0] - kernel_matrix(x[:100], x, name, gamma) @ weights)
    assert (errors <= gram.rounding(targets, sums[:, 1], np.abs(weights).sum())).all()


@pytest.mark.parametrize("name", ["rbf", "laplacian"])
@pytest.mark.parametrize("form", ["dense", "tail"])
def test_far_clusters_take_direct_differences(form, name, rng):
    x = matrix(form, rng) if form == "dense" else sparse.hstack([matrix(form, rng), sparse.csr_array((300, 20_000))])
    x = x.toarray() if form == "tail" else x
    x[::2, 0] += 1e8
    gram = TileGram(sparse.csr_array(x) if form == "tail" else x, kernel_named(name, 0.05), ONE)
    assert gram.float32_error() == np.inf and isinstance(gram.space.layout, SparseLayout) == (form == "tail")
    block = gram.block(np.arange(100), np.float64, ONE)[:, :100]
    np.testing.assert_allclose(block, kernel_matrix(x[:100], x[:100], name, 0.05), atol=1e-8, rtol=0)


@pytest.mark.parametrize("form", ["dense", "tail"])
def test_linear_sums_go_through_w(form, rng):
    x, weights = matrix(form, rng), rng.normal(size=40)
    sums = LinearGram(x, ONE, centred=False).sums(np.arange(100), np.arange(40), weights, np.float64, ONE)
    np.testing.assert_allclose(sums[:, 0], kernel_matrix(x[:100], x[:40], "linear") @ weights, atol=1e-12)


@pytest.mark.parametrize("megabytes", [0.001, 0.02, 1e6])
def test_the_cache_gives_the_same_sums_within_its_budget(megabytes, rng):
    x, members = matrix("deep", rng, 200), np.arange(0, 200, 2)
    exact, cached = (
        kernel_matrix(x, x, "rbf", 0.01),
        CachedGram(TileGram(x, kernel_named("rbf", 0.01), ONE), members, megabytes),
    )
    cached.work_in(np.float64, ONE)
    for _ in range(20):
        sources, weights = rng.choice(members, 30), rng.normal(size=30)
        sums = cached.sums(members, sources, weights, np.float64, ONE)
        np.testing.assert_allclose(sums[:, 0], exact[np.ix_(members, sources)] @ weights, atol=1e-12)
    assert cached.store.memory.nbytes <= megabytes * 2**20 and len(cached.store.rows) <= members.size


@pytest.mark.parametrize("noise", [0, 1e-4])
def test_a_callable_kernel_sums_its_symmetric_part(noise, rng):
    x = matrix("dense", rng)
    values = kernel_matrix(x, x, "rbf", 0.1) + noise * rng.uniform(-1, 1, (150, 150))
    kernel = UserKernel(function=lambda a, b: values[np.ix_(a[:, 0].astype(int), b[:, 0].astype(int))])
    weights = rng.normal(size=40)
    sums = CallableGram(np.arange(150.0)[:, None], kernel).sums(np.arange(150), np.arange(40), weights, np.float64, ONE)
    np.testing.assert_allclose(sums[:, 0], (values + values.T)[:, :40] @ weights / 2, atol=1e-12)


def test_row_keys_depend_on_values_alone():
    x = np.array([[1.0, 0, 2], [2, 0, 1], [1, -0.0, 2], [0, 1, 2], [-1, 0, -2]])
    keys = row_keys(x)
    assert keys.tolist() == row_keys(sparse.csr_array(x)).tolist() == row_keys(x.astype(np.float32)).tolist()
    assert keys[0] == keys[2] and len(set(keys.tolist())) == 4


@pytest.mark.parametrize("name", ["rbf", "poly"])
def test_a_proof_that_uses_each_value_twice_has_the_plain_sums(name, rng):
    x, targets = rng.normal(size=(2600, 5)), np.delete(np.arange(2600), [3, 2000])
    sources, weights = rng.choice(targets, 3000), rng.normal(size=3000)  # some twice, as in a regression
    gram, exact = (
        TileGram(x, kernel_named(name, 0.1, 2, 1), ONE),
        kernel_matrix(x[targets], x[sources], name, 0.1, 2, 1),
    )
    sums = gram.sums(targets, sources, weights, np.float64, ONE)
    np.testing.assert_allclose(sums[:, 0], exact @ weights, atol=1e-11, rtol=0)
    assert np.array_equal(sums, gram.sums(targets, sources, weights, np.float64, Threads(3)))
    if name == "rbf":
        merged = np.abs(np.bincount(sources, weights, 2600))
        np.testing.assert_allclose(sums[:, 1], kernel_matrix(x[targets], x, name, 0.1) @ merged * ROUNDOFF[np.float64])


@pytest.mark.parametrize("merging", [False, True], ids=["inverted index", "merging"])
def test_sparse_rows_use_each_value_twice_too(merging, rng, monkeypatch):
    monkeypatch.setattr("fastsvm.kernels.costs.MIN_SYMMETRIC_SLAB", 32)
    monkeypatch.setattr("fastsvm.kernels.tile.layout._max_dense_cells", lambda *_: 0)
    x = matrix("tail", rng).toarray()
    x[::2, 0] += 1e8 if merging else 0
    gram = TileGram(sparse.csr_array(x), kernel_named("rbf", 0.02), ONE)
    assert gram.space.layout.has_tail and gram.space.layout.merging == merging
    targets = np.arange(300)
    sources = rng.permutation(300)[:120]
    weights = rng.normal(size=120)
    sums = gram.sums(targets, sources, weights, np.float64, ONE)
    np.testing.assert_allclose(sums[:, 0], kernel_matrix(x, x[sources], "rbf", 0.02) @ weights, atol=1e-12, rtol=0)
    assert np.array_equal(sums, gram.sums(targets, sources, weights, np.float64, Threads(3)))
    assert gram.packed_targets.targets is None


@pytest.mark.parametrize("name", ["rbf", "laplacian"])
def test_few_sparse_rows_swept_past_many_keep_the_rounding_bound(name, rng, monkeypatch):
    monkeypatch.setattr("fastsvm.kernels.costs.TARGET_SLAB", 400)
    x = sparse.vstack([matrix("tail", rng) for _ in range(3)], format="csr")
    gram, threads, targets = TileGram(x, kernel_named(name, 0.02), ONE), Threads(3), rng.permutation(900)[:850]
    exact = kernel_matrix(x[targets], x, name, 0.02)
    for dtype in (np.float32, np.float32, np.float64):  # the second finds the targets packed
        sources, weights = rng.permutation(900)[:200], rng.uniform(-0.2, 1, 200)
        sums = gram.sums(targets, sources, weights, dtype, threads)
        assert gram.packed_targets.targets is targets
        assert (abs(sums[:, 0] - exact[:, sources] @ weights) <= gram.rounding(targets, sums[:, 1], 200.0)).all()
        assert np.array_equal(sums, gram.sums(targets, sources, weights, dtype, Threads()))


@pytest.mark.parametrize("form", ["dense", "one-hot", "head", "tail", "precomputed"])
def test_paired_sums_match_numpy(form, rng):
    x = matrix("dense" if form == "precomputed" else form, rng)
    exact = kernel_matrix(x, x, "rbf", 0.02)
    gram = PrecomputedGram(exact, ONE) if form == "precomputed" else TileGram(x, kernel_named("rbf", 0.02), ONE)
    target_edges, source_edges = np.cumsum([0, 70, 0, 3, 33, 140]), np.cumsum([0, 1, 5, 90, 0, 32])
    targets, sources = rng.integers(150, size=246), rng.integers(150, size=128)
    weights = rng.normal(size=128)
    sums = paired_sums(gram, targets, target_edges, sources, source_edges, weights, Threads(2))
    for own, theirs in zip(np.split(np.arange(246), target_edges), np.split(np.arange(128), source_edges), strict=True):
        np.testing.assert_allclose(
            sums[own], exact[np.ix_(targets[own], sources[theirs])] @ weights[theirs], atol=1e-12
        )


def test_packed_targets_are_not_kept_past_their_budget(rng, monkeypatch):
    monkeypatch.setattr("fastsvm.kernels.tile.sums.MAX_PACKED_BYTES", 10_000)
    gram, threads = (
        TileGram(sparse.vstack([matrix("tail", rng)] * 3, format="csr"), kernel_named("rbf", 0.02), ONE),
        Threads(),
    )
    gram.sums(np.arange(900), np.arange(200), np.ones(200), np.float32, threads)
    assert not gram.packed_targets.slabs


def test_row_keys_are_the_same_in_blocks_on_threads(rng, monkeypatch):
    monkeypatch.setattr("fastsvm.preprocess.fingerprint.BLOCK_VALUES", 70)
    x = rng.normal(size=(103, 6))
    assert row_keys(x, Threads(3)).tolist() == row_keys(x).tolist()


def test_rows_without_features_are_all_alike():
    gram = TileGram(np.zeros((5, 0)), kernel_named("rbf", 1.0), ONE)
    assert (gram.block(np.arange(5), np.float64, ONE)[:, :5] == 1).all()
