"""What goes to a device, and what stays on the CPU.

Work is in the nanoseconds of kernels/costs.py: the number of kernel values, times the cost of one on one core. No rule
looks at the thread count or the clock, so that the same call always gives the same model.
"""

import numpy as np

from fastsvm.arrays import Array, Matrix
from fastsvm.kernels import costs
from fastsvm.kernels.device.card import open_device
from fastsvm.kernels.device.gram import DeviceGram
from fastsvm.kernels.device.names import DeviceUse
from fastsvm.kernels.device.space import CURVES
from fastsvm.kernels.function import DOT, Kernel
from fastsvm.kernels.gram import Gram, TileGram
from fastsvm.kernels.tile.space import Space

# For a machine's whole Gram matrix. Against 16 cores, an H200 lost on machines of 1e8, and won on those of 2.4e9.
LEAST_MACHINE_WORK = 1e9

# These are estimates, which no card has confirmed.
LEAST_BATCH_WORK = 2e7  # about a millisecond on 16 cores, against a few dozen calls to the card
LEAST_VECTORS = 1000  # with fewer, 16 cores score a row in the time that it takes to send it

# A device multiplies every column, where the CPU skips zeros. So many times the CPU's work may it take on. On dense
# rows, an H200 did the work of 16 cores 28 times as fast.
MAX_EXTRA_WORK = 16

# The obstacle where `Space.direct` holds: norms and a product would lose too many digits even in float64.
CANCELLATION = "some rows lie so far out that distances must come from differences"


def obstacle(kernel: Kernel, space: Space | None) -> str | None:
    """Why a device is not for this kernel and these rows, whatever gamma is. `space` is the CPU's, if it has one."""
    if kernel.is_given:
        return "the kernel's values are given"
    if kernel.has_hyperplane:
        return "the linear kernel needs no kernel values"
    formula = kernel.formula(direct=False)
    if formula.metric != DOT:
        return f"the {kernel.name} kernel is no matrix product"
    if formula.curve not in CURVES:
        return f"the device lacks the {kernel.name} kernel"
    if space is not None and costs.DENSE_TERM_COST * space.width > MAX_EXTRA_WORK * space.layout.cost:
        return "the data is wide and sparse"
    return None


def cpu_note(task: str, reason: str) -> str:
    return f"{task} stayed on the CPU, since {reason}."


class Placement:
    """Where the machines of one fit get their kernel values. `sizes` has the number of rows of each."""

    def __init__(self, name: str, matrix: Matrix, kernel: Kernel, host: Gram, sizes: Array) -> None:
        self.gram: DeviceGram | None = None  # if any machine is on the device
        self.least_rows = np.inf  # of a machine that repays the device
        self.use = DeviceUse()
        device = open_device(name)
        if device is None:
            return
        if reason := obstacle(kernel, host.space if isinstance(host, TileGram) else None):
            self._stay_on_cpu(reason)
            return
        assert isinstance(host, TileGram)
        self.least_rows = (LEAST_MACHINE_WORK / host.cost) ** 0.5
        small = np.count_nonzero(sizes < self.least_rows)
        too_few = f"at this width a machine needs about {self.least_rows:,.0f} rows to gain from the card"
        if small == sizes.size:
            self._stay_on_cpu(too_few)
        elif host.space.direct:
            self._stay_on_cpu(CANCELLATION)
        else:
            self.gram = DeviceGram(matrix, host, device)
            notes = (cpu_note(f"{small} of {sizes.size} machines", too_few),) if small else ()
            self.use = DeviceUse(name, notes)

    def gram_for(self, rows: int) -> Gram | None:
        """The device's Gram matrix, if a machine of this many rows belongs there."""
        return self.gram if rows >= self.least_rows else None

    def _stay_on_cpu(self, reason: str) -> None:
        self.use = DeviceUse("cpu", (cpu_note("The fit", reason),))
