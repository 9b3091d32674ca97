"""Rows on a device, and their kernel values a tile at a time.

For a formula whose metric is the dot product, two more columns make one matrix product give the curve's argument:

    [x, norm(x), 1] . [scale * y, norm_weight, norm_weight * norm(y) + constant]

Only the left form is stored. The right one is made for each tile's few columns. Rows are measured from the same centre
as in the host's `Space`, so its limits on cancellation hold here too.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property

import numpy as np

from fastsvm.arrays import Array, Matrix, dense
from fastsvm.errors import DeviceError
from fastsvm.kernels.device.card import Device, DeviceArray
from fastsvm.kernels.function import EXP2, POWER, RATIO, TANH
from fastsvm.kernels.tile.space import Space
from fastsvm.runtime.threads import Threads

CURVES = (EXP2, POWER, TANH, RATIO)  # those that `values` knows

TILE_BYTES = 1 << 28  # of any work array. On an H200, tiles of 16 MB were slower than those of 128 MB or more
TILES_AT_ONCE = 6  # the most work arrays that exist together
MAX_COLUMNS = 4096  # of a tile; also the most terms in a float32 sum
ALIGNMENT = 4  # a row is padded to a multiple of this many values, which is 16 bytes of float32


def spans(count: int, step: int) -> list[slice]:
    """The array API does not allow a slice to pass the end."""
    return [slice(start, min(start + step, count)) for start in range(0, count, step)]


def rows_per_tile(width: int, dtype: type = np.float64) -> int:
    return max(1, TILE_BYTES // (width * np.dtype(dtype).itemsize))


class DeviceSpace:
    """The rows of `matrix`, which `host` has checked. They are copied to the device when they are first needed."""

    def __init__(self, matrix: Matrix, host: Space, device: Device) -> None:
        self.matrix = matrix
        self.device = device
        self.formula = host.formula
        self.count, self.width = matrix.shape
        self.depth = ALIGNMENT * math.ceil((self.width + 2) / ALIGNMENT)
        self.centre = np.zeros(self.width) if host.layout.centre is None else host.layout.centre

    @contextmanager
    def explaining_memory(self) -> Iterator[None]:
        """All work on the device runs inside this. CuPy's OutOfMemoryError is a MemoryError."""
        try:
            yield
        except MemoryError as error:
            megabytes = (12 * self.count * self.depth + TILES_AT_ONCE * TILE_BYTES) / 2**20
            raise DeviceError(
                f"The card has too little free memory: {self.count:,} rows of {self.width:,} features need up to "
                f"{megabytes:,.0f} MB. Free some, use fewer rows or columns, or use the cpu device."
            ) from error

    def adopt(self, matrix: Matrix) -> DeviceArray:
        """Up to a tile of rows, in the left form and in float64."""
        xp = self.device.xp
        put = self.device.put
        rows = xp.astype(put(np.ascontiguousarray(dense(matrix))), xp.float64) - put(self.centre)
        norms = xp.sum(rows * rows, axis=1, keepdims=True)
        return self._joined(rows, norms, xp.ones_like(norms))

    def norms(self, rows: DeviceArray) -> DeviceArray:
        """Of rows in the left form, as a column."""
        return rows[:, self.width : self.width + 1]

    def rows(self, index: Array, dtype: type) -> DeviceArray:
        """Up to a tile of the stored rows."""
        stored = self._in_float32 if dtype is np.float32 else self._in_float64
        return self.device.xp.take(stored, self.device.put(np.ascontiguousarray(index)), axis=0)

    def columns(self, index: Array, dtype: type) -> DeviceArray:
        """The same in the right form."""
        _, curve, scale, norm_weight, constant, _ = self.formula
        unit = math.log(2) if curve == EXP2 else 1.0  # the array API has exp, but no exp2
        rows = self.rows(index, dtype)
        norms = self.norms(rows)
        return self._joined(
            rows[:, : self.width] * (unit * scale),
            self.device.xp.full_like(norms, unit * norm_weight),
            norms * (unit * norm_weight) + unit * constant,
        )

    def values(self, rows: DeviceArray, columns: DeviceArray) -> DeviceArray:
        """One tile of kernel values."""
        xp = self.device.xp
        if self.formula.curve == RATIO:
            return self._ratios(rows, columns)
        arguments = rows @ columns.T
        if self.formula.curve == EXP2:
            return xp.exp(arguments)
        if self.formula.curve == POWER:
            return arguments**self.formula.degree
        if self.formula.curve == TANH:
            return xp.tanh(arguments)
        raise NotImplementedError("The device does not know this curve.")

    def tile_shape(self, sources: int, dtype: type) -> tuple[int, int]:
        """The most rows and columns for which both sides and their values each fit a tile."""
        columns = max(1, min(sources, MAX_COLUMNS, rows_per_tile(self.depth, dtype)))
        return rows_per_tile(max(columns, self.depth), dtype), columns

    def sums(self, rows: DeviceArray, sources: Array, weights: Array, dtype: type, threads: Threads) -> Array:
        """K[rows, sources] @ weights, for a tile of rows and a matrix of weights. The next such sum overwrites it."""
        xp = self.device.xp
        total = self.device.put(np.zeros(1))
        for part in spans(sources.size, self.tile_shape(sources.size, dtype)[1]):
            threads.check()
            own_weights = self.device.put(np.ascontiguousarray(weights[part], dtype))
            total = total + xp.astype(self.values(rows, self.columns(sources[part], dtype)) @ own_weights, xp.float64)
        return self.device.get(total, "sums")

    def _ratios(self, rows: DeviceArray, columns: DeviceArray) -> DeviceArray:
        """This curve needs the metric as well as the argument, so the product is taken in two parts."""
        metrics = rows[:, : self.width] @ columns[:, : self.width].T
        arguments = rows[:, self.width :] @ columns[:, self.width :].T
        arguments += metrics
        metrics /= self.formula.scale
        is_zero = self.device.xp.astype(arguments == 0, arguments.dtype)  # 0 / 0 becomes 1 / 1
        metrics += is_zero
        arguments += is_zero
        metrics /= arguments
        return metrics

    def _joined(self, features: DeviceArray, first: DeviceArray, second: DeviceArray) -> DeviceArray:
        xp = self.device.xp
        padding = [xp.zeros_like(first) for _ in range(self.depth - self.width - 2)]
        return xp.concat([features, first, second, *padding], axis=1)

    @cached_property
    def _in_float64(self) -> DeviceArray:
        stored = self.device.empty((self.count, self.depth))
        for part in spans(self.count, rows_per_tile(self.depth)):
            stored[part, :] = self.adopt(self.matrix[part])
        return stored

    @cached_property
    def _in_float32(self) -> DeviceArray:
        return self.device.xp.astype(self._in_float64, self.device.xp.float32)
