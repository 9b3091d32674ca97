"""The device's kernel values against NumPy's, and its memory."""

import tracemalloc

import numpy as np
import pytest
from scipy import sparse

from fastsvm import DeviceError
from fastsvm.kernels.device import space
from fastsvm.kernels.device.gram import DeviceGram
from fastsvm.kernels.function import kernel_named
from fastsvm.kernels.gram import TileGram
from fastsvm.runtime.threads import Threads
from tests.reference import kernel_matrix

KERNELS = [
    ("rbf", 0.2),
    ("poly", 0.1, 3, -0.5),
    ("poly", 0.1, 0, 0.0),
    ("sigmoid", 0.1, 3, -0.3),
    ("tanimoto",),
]
ONE_THREAD = Threads()


def gram_of(x, kernel, device):
    return DeviceGram(x, TileGram(x, kernel_named(*kernel), ONE_THREAD), device)


@pytest.mark.parametrize("kernel", KERNELS, ids=str)
@pytest.mark.parametrize(("dtype", "error"), [(np.float32, 1e-5), (np.float64, 1e-13)])
@pytest.mark.parametrize("form", [np.asarray, np.float32, sparse.csr_array])
def test_blocks_and_sums_over_many_ragged_tiles(device, monkeypatch, rng, kernel, dtype, error, form):
    monkeypatch.setattr(space, "TILE_BYTES", 4000)
    monkeypatch.setattr(space, "MAX_COLUMNS", 29)
    x = rng.normal(size=(90, 7)) * (rng.random((90, 7)) < 0.6)
    x[:20:4] = 0
    x = form(x)
    exact = kernel_matrix(x, x, *kernel)
    gram = gram_of(x, kernel, device)

    index = rng.integers(90, size=45)
    block = gram.block(index, dtype, ONE_THREAD)
    assert block.dtype == dtype and block.flags.c_contiguous and np.isfinite(block).all()
    np.testing.assert_allclose(block[:, :45], exact[np.ix_(index, index)], rtol=error, atol=error)

    targets = np.arange(90)[::-1]
    weights = rng.normal(size=45)
    sums = gram.sums(targets, index, weights, dtype, ONE_THREAD)
    assert not gram.sums(targets, index[:0], weights[:0], dtype, ONE_THREAD).any()
    values = exact[np.ix_(targets, index)]
    np.testing.assert_allclose(sums[:, 0], values @ weights, rtol=10 * error, atol=10 * error)
    if dtype is np.float64:
        assert (sums[:, 1] >= (1 - 1e-9) * 2.0**-53 * (abs(values) @ abs(weights))).all()


@pytest.mark.parametrize(("dtype", "error"), [(np.float32, 1e-5), (np.float64, 1e-13)])
def test_rows_far_from_the_origin_lose_no_digits(device, rng, dtype, error):
    x = rng.normal(size=(64, 5)) + 1e9
    block = gram_of(x, ("rbf", 0.2), device).block(np.arange(64), dtype, ONE_THREAD)
    np.testing.assert_allclose(block, kernel_matrix(x, x, gamma=0.2), atol=error, rtol=0)


def test_rows_sorted_by_class_round_no_worse_than_on_the_cpu(device, rng):
    x = rng.normal(size=(3000, 4))
    gram = gram_of(x, ("rbf", 0.3), device)
    weights = np.repeat([1.0, -1.0], 1500)
    exact = kernel_matrix(x[:200], x, gamma=0.3) @ weights
    on_device, on_cpu = (
        np.std(each.sums(np.arange(200), np.arange(3000), weights, np.float32, ONE_THREAD)[:, 0] - exact)
        for each in (gram, gram.host)
    )
    assert on_device < 2 * on_cpu


@pytest.mark.parametrize("kernel", [("rbf", 0.01), ("tanimoto",)], ids=str)
@pytest.mark.parametrize("shape", [(6000, 62), (400, 1022), (6000, 2)])
def test_memory_is_the_data_in_both_precisions_and_a_few_tiles(strict, monkeypatch, rng, kernel, shape):
    """This device's arrays are NumPy's, so tracemalloc counts them. The host's few are counted with them."""
    monkeypatch.setattr(space, "TILE_BYTES", 1 << 18)
    x = rng.normal(size=shape)
    gram = gram_of(x, kernel, strict)
    everyone = np.arange(len(x))
    tracemalloc.start()
    try:
        for dtype in (np.float32, np.float64):
            gram.block(everyone[:64], dtype, ONE_THREAD)
            gram.sums(everyone, everyone[:300], np.ones(300), dtype, ONE_THREAD)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    data = 12 * len(x) * (x.shape[1] + 2)
    result = 16 * len(x)
    assert data < peak < data + result + space.TILES_AT_ONCE * space.TILE_BYTES


def test_too_little_memory_is_one_message_with_the_need(device, monkeypatch, rng):
    def full(shape):
        raise MemoryError

    monkeypatch.setattr(device, "empty", full)
    gram = gram_of(rng.normal(size=(1000, 30)), ("rbf", 0.1), device)
    index = np.arange(10)
    message = "too little free memory: 1,000 rows of 30 features need up to 1,536 MB"
    with pytest.raises(DeviceError, match=message):
        gram.block(index, np.float32, ONE_THREAD)
    with pytest.raises(DeviceError, match=message):
        gram.sums(index, index, np.ones(10), np.float64, ONE_THREAD)


def test_a_long_sum_can_be_interrupted(device, monkeypatch, rng, tiles):
    def check():
        if len(tiles) == 2:
            raise KeyboardInterrupt

    monkeypatch.setattr(space, "MAX_COLUMNS", 10)
    gram = gram_of(rng.normal(size=(100, 3)), ("rbf", 0.1), device)
    with pytest.raises(KeyboardInterrupt):
        gram.sums(np.arange(100), np.arange(100), np.ones(100), np.float64, Threads(1, check))
    assert len(tiles) == 2
