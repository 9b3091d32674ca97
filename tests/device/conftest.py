"""Every test with a `device` runs on array-api-strict's second device, and again on a card where there is one."""

import threading

import array_api_strict
import numpy as np
import pytest

from fastsvm.errors import DeviceError
from fastsvm.kernels.device import card, choice
from fastsvm.kernels.device.space import DeviceSpace


class Strict(card.Device):
    """It has only the standard's calls, and refuses to mix with host arrays, as a card does."""

    def __init__(self):
        self.xp = array_api_strict
        self.place = self.xp.Device("device1")
        self.results = threading.local()

    def put(self, array):
        return self.xp.asarray(array, device=self.place, copy=True)

    def empty(self, shape):
        return self.xp.full(shape, np.nan, device=self.place)

    def get(self, array, name):
        result = np.array(np.from_dlpack(array.to_device(self.xp.Device("CPU_DEVICE"))), order="C")
        if hasattr(self.results, name):
            getattr(self.results, name).fill(np.nan)  # as a card's next result overwrites the last
        setattr(self.results, name, result)
        return result


@pytest.fixture
def strict(monkeypatch):
    """What "cuda" means in this test."""
    device = Strict()
    monkeypatch.setattr(card, "open_cuda", lambda: device)
    return device


@pytest.fixture(params=["strict", "cupy"])
def device(request, monkeypatch):
    """With no work too small for it."""
    for name in ("LEAST_MACHINE_WORK", "LEAST_BATCH_WORK", "LEAST_VECTORS"):
        monkeypatch.setattr(choice, name, 0)
    if request.param == "strict":
        return request.getfixturevalue("strict")
    try:
        return card.open_cuda()
    except DeviceError as error:
        pytest.skip(f"No card: {error}")


@pytest.fixture
def tiles(monkeypatch):
    """The rows, columns and precision in bits of each tile of kernel values that a device computes."""
    seen = []
    values = DeviceSpace.values

    def watched(self, rows, columns):
        seen.append((rows.shape[0], columns.shape[0], self.device.xp.finfo(rows.dtype).bits))
        return values(self, rows, columns)

    monkeypatch.setattr(DeviceSpace, "values", watched)
    return seen
