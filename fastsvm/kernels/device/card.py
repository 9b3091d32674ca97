"""Opening a device, and moving arrays to it and back. No other file names CuPy."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cache
from typing import Any, TypeAlias

import numpy as np

from fastsvm.arrays import Array
from fastsvm.errors import DeviceError
from fastsvm.kernels.device.names import check_device

DeviceArray: TypeAlias = Any

INSTALL = "pip install 'cupy-cuda12x[ctk]', or 'cupy-cuda13x[ctk]' for CUDA 13"


class Device(ABC):
    """An array-API namespace, `xp`, whose arrays cannot be mixed with the host's. `put` copies an array to it."""

    xp: Any
    put: Callable[[Array], DeviceArray]

    @abstractmethod
    def get(self, array: DeviceArray, name: str) -> Array:
        """A C-ordered copy on the host, which this thread's next one of that name may overwrite."""

    def empty(self, shape: tuple[int, int]) -> DeviceArray:
        """An uninitialised float64 array."""
        return self.xp.empty(shape, dtype=self.xp.float64)


class Cuda(Device):
    """CuPy's current card. Results come through pinned memory, which the card can write to directly."""

    def __init__(self) -> None:
        import cupy

        self.xp = cupy
        self.put = cupy.asarray
        self.pinned = threading.local()

    def get(self, array: DeviceArray, name: str) -> Array:
        import cupyx

        memory = getattr(self.pinned, name, None)
        if memory is None or memory.size < array.nbytes:
            memory = cupyx.empty_pinned(2 * array.nbytes, np.uint8)
            setattr(self.pinned, name, memory)
        return array.get(out=memory[: array.nbytes].view(array.dtype).reshape(array.shape))


def open_device(name: str) -> Device | None:
    """The device of this name, or None for the CPU. Raises DeviceError if it cannot be used."""
    check_device(name)
    return None if name == "cpu" else open_cuda()


@cache
def open_cuda() -> Device:
    """A small computation comes first, since CuPy finds the driver, cuBLAS and its compiler only when it needs them."""
    try:
        device = Cuda()
    except ImportError as error:
        fault = "is not installed" if error.name == "cupy" else f"cannot be imported ({_last_words(error)})"
        raise DeviceError(f"The cuda device needs CuPy 14 or later, which {fault}. Run {INSTALL}.") from error
    try:
        ones = device.xp.astype(device.put(np.ones((2, 2))), device.xp.float32)
        device.get(device.xp.concat([ones @ ones]), "sums")
    except Exception as error:  # each of CUDA's libraries has exceptions of its own
        raise DeviceError(
            f"CuPy cannot use an NVIDIA card here ({_last_words(error)}). Check that nvidia-smi lists one with free "
            f"memory, and that CuPy is 14 or later and suits the driver: {INSTALL}. Or use the cpu device."
        ) from error
    return device


def _last_words(error: Exception) -> str:
    """CuPy's longer messages end with the original error, and then a rule."""
    return str(error).strip("=\n .").rpartition("\n")[2].strip() or type(error).__name__
