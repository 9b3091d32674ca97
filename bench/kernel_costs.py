"""Measures the constants of fastsvm/kernels/costs.py on one core: python -m bench.kernel_costs

A cost is a time in nanoseconds, or the slope of one. A threshold gets a table of times on either side of it.
"""

import timeit
from unittest.mock import patch

import numpy as np
from scipy import sparse

from bench.cases import synthetic
from fastsvm import SVC
from fastsvm.kernels import costs
from fastsvm.kernels.cache import CachedGram
from fastsvm.kernels.function import Rbf, UserKernel
from fastsvm.kernels.given import CallableGram, PrecomputedGram
from fastsvm.kernels.gram import TileGram
from fastsvm.kernels.lazy import paired_sums
from fastsvm.kernels.linear import LinearGram
from fastsvm.kernels.symmetry import check_symmetry
from fastsvm.runtime.threads import Threads

ONE = Threads()
RNG = np.random.default_rng(0)
SOURCES = 512


def nanoseconds(work, *arguments):
    """The best of three calls, after one that compiles."""
    work(*arguments)
    return 1e9 * min(timeit.repeat(lambda: work(*arguments), number=1, repeat=3))


def normal(rows, columns):
    return RNG.normal(size=(rows, columns))


def scattered(rows, columns, share):
    return sparse.random_array((rows, columns), density=share, format="csr", rng=RNG)


def rbf(x, **constants):
    with patch.multiple(costs, **{"VALUE_COST": costs.VALUE_COST} | constants):
        return TileGram(x, Rbf(0.01), ONE)


def per_value(gram, targets=4096, sources=SOURCES, dtype=np.float32, **constants):
    """Of a weighted sum, with these constants changed."""
    with patch.multiple(costs, **{"VALUE_COST": costs.VALUE_COST} | constants):
        arguments = np.arange(targets), np.arange(sources), np.ones(sources), dtype, ONE
        return nanoseconds(gram.sums, *arguments) / targets / sources


def line(name, sizes, measure):
    slope, intercept = np.polyfit(sizes, [measure(size) for size in sizes], 1)
    print(f"{name}: {intercept:.3g} + {slope:.3g} each")


def table(name, settings, measure):
    print(f"{name}: " + ", ".join(f"{setting} -> {measure(setting):.3g}" for setting in settings))


def tile_costs():
    line("dense value, by columns", [4, 32, 128], lambda columns: per_value(rbf(normal(4096, columns))))
    line("head value, by entries", [8, 24, 48], lambda entries: per_value(rbf(scattered(4096, 256, entries / 256))))

    def tail_value(common):
        return per_value(rbf(scattered(4096, 2000, (common / 2000) ** 0.5)), MIN_SWEPT_SOURCES=10**9)

    def merged_value(entries):
        x = sparse.hstack([scattered(512, 100_000, (entries - 1) / 100_000), 1e8 * normal(512, 1)], format="csr")
        return per_value(rbf(x), 512, 128, np.float64)

    line("tail value, by common columns", [0.1, 1, 3], tail_value)
    line("merged value, by entries", [5, 20, 50], merged_value)


def row_costs():
    index = RNG.permutation(20_000)

    def by_columns(name, work):
        def per_row(columns):
            x = normal(20_000, columns)
            return work(x, rbf(x)) / 20_000

        line(name, [16, 64, 256], per_row)

    def one_panel(x, gram):
        panels = gram.space.pack(index[:1], np.float32, ONE)
        return nanoseconds(gram.space.sums, gram.space.rows, np.arange(20_000), panels, np.ones(1), ONE)

    def sparse_norm(entries):
        x = scattered(20_000, 256, entries / 256)
        return nanoseconds(rbf(x).space.adopt, x, ONE) / 20_000

    by_columns("dense norm, by columns", lambda x, gram: nanoseconds(gram.space.adopt, x, ONE))
    by_columns("row against one panel, by columns", one_panel)
    by_columns(
        "packed row, by columns", lambda x, gram: 40 * nanoseconds(gram.space.pack, index[:500], np.float32, ONE)
    )
    by_columns("linear row, by columns", lambda x, gram: 20_000 * per_value(LinearGram(x, ONE, True), 20_000, 1))
    line("sparse row adopted, by entries", [4, 16, 32], sparse_norm)


def lazy_costs():
    def paired(gram, segments, targets, sources):
        edges = np.arange(segments + 1)
        rows = np.arange(segments * targets) % 400
        others = np.arange(segments * sources) % 400
        weights = np.ones(others.size)
        return nanoseconds(paired_sums, gram, rows, edges * targets, others, edges * sources, weights, ONE) / segments

    line("lazy value, by columns", [4, 32, 128], lambda columns: paired(rbf(normal(400, columns)), 20, 400, 100) / 4e4)
    table("paired sum, by targets and sources", [1, 16], lambda size: paired(rbf(normal(400, 8)), 1000, size, size))


def stored_costs():
    x = normal(4096, 20)
    cached = CachedGram(rbf(x), np.arange(4096), 1024)
    cached.work_in(np.float32, ONE)
    print(f"cached value: {per_value(cached, sources=4096):.3g}")
    matrix = x @ x.T
    given = PrecomputedGram(matrix, ONE)
    block_rows = np.sort(RNG.permutation(4096)[:1024])
    print(f"precomputed value, in a sum: {per_value(given, sources=4096, dtype=np.float64):.3g}")
    print(f"precomputed value, in a block: {nanoseconds(given.block, block_rows, np.float64, ONE) / 1024**2:.3g}")
    print(f"symmetry check: {nanoseconds(check_symmetry, matrix, ONE) / matrix.size:.3g}")
    called = CallableGram(x, UserKernel(function=lambda a, b: np.exp(np.einsum("ik,jk", a, b) / 50)))
    print(f"callable value: {per_value(called, 1024):.3g}")


def thresholds():
    x = scattered(4096, 4000, 0.004)
    frequencies = np.minimum(0.5, 5 / np.arange(1, 4001))
    words = sparse.csr_array((RNG.random((4096, 4000)) < frequencies).astype(float))
    table("HEAD_SHARE", [0.02, 0.04, 0.08, 0.16, 0.32], lambda share: per_value(rbf(words, HEAD_SHARE=share)))
    for columns in (256, 512, 1024, 4096):
        rare = scattered(4096, columns, 12 / columns)
        limits = [0, 10**6]
        table(
            f"MAX_COLUMNS_WITHOUT_TAIL, {columns} columns",
            limits,
            lambda limit, rare=rare: per_value(rbf(rare, MAX_COLUMNS_WITHOUT_TAIL=limit)),
        )
    for columns in (32, 192, 784):
        gram = rbf(normal(2048, columns))
        table(
            f"chunk, {columns} columns",
            [8, 32, 128],
            lambda rows, gram=gram: per_value(gram, 2048, SHALLOW_CHUNK=rows, DEEP_CHUNK=rows),
        )
    gram = rbf(normal(8192, 20))
    table(
        "symmetric slab",
        [128, 512, 2048, 10**6],
        lambda size: per_value(gram, 8192, 8192, np.float64, MIN_SYMMETRIC_SLAB=size, MAX_SYMMETRIC_SLAB=size),
    )
    gram = rbf(sparse.vstack([x] * 8, format="csr"))
    table("TARGET_SLAB", [1024, 4096, 16_384, 32_768], lambda size: per_value(gram, 32_768, TARGET_SLAB=size))
    for sources in (32, 128, 3000, 8000):
        table(
            f"MAX_SWEPT_SOURCES, {sources} sources",
            [0, 10**6],
            lambda most, count=sources: per_value(gram, 24_000, count, MIN_SWEPT_SOURCES=0, MAX_SWEPT_SOURCES=most),
        )
    for rows, columns, share in [(500, 64, 0.1), (1000, 64, 0.1), (4000, 64, 0.1), (4000, 16, 0.1), (4000, 64, 0.35)]:
        flags = (RNG.random((rows, columns)) < share).astype(float)

        def lay_out_and_sum(min_rows, flags=flags):
            gram = rbf(flags, MIN_ROWS_TO_SPARSIFY=min_rows, MIN_COLUMNS_TO_SPARSIFY=0, MAX_SPARSIFIED_COST=10)
            gram.sums(np.arange(len(flags)), np.arange(len(flags)), np.ones(len(flags)), np.float32, ONE)

        table(
            f"MIN_ROWS_TO_SPARSIFY, {rows} x {columns} with {share:.0%} filled",
            [0, 10**6],
            lambda min_rows, work=lay_out_and_sum, rows=rows: nanoseconds(work, min_rows) / rows**2,
        )


def cache_thresholds():
    """Seconds for whole fits."""

    def fit(columns, **constants):
        x, y = synthetic(5000, columns)
        with patch.multiple(costs, **constants):
            return nanoseconds(SVC(C=10, n_jobs=1).fit, x, y) / 1e9

    for columns in (40, 64, 128):
        name = f"WORTH_CACHING, {columns} columns"
        table(name, [0, 100], lambda cost, n=columns: fit(n, WORTH_CACHING=cost))
    table("ROW_REUSES", [1.01, 4, 16], lambda reuses: fit(200, ROW_REUSES=reuses))


if __name__ == "__main__":
    tile_costs()
    row_costs()
    lazy_costs()
    stored_costs()
    thresholds()
    cache_thresholds()
