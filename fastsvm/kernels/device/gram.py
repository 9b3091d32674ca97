"""The Gram matrix on a device. It serves the rounds and their float64 proof."""

import numpy as np

from fastsvm.arrays import Array, Matrix
from fastsvm.kernels.device.card import Device
from fastsvm.kernels.device.space import DeviceSpace, spans
from fastsvm.kernels.gram import Gram, RowWriter, TileGram
from fastsvm.kernels.tile.vectors import ROUNDOFF, padded
from fastsvm.runtime.threads import Threads


class DeviceGram(Gram):
    """The values of `host`, which also settles their bounds and whether float32 will do.

    There is no bound on `rounding`, since the order of a device's additions is unknown. So the proof skips no row.
    """

    cost = 0.02  # so low that no row is cached

    def __init__(self, matrix: Matrix, host: TileGram, device: Device) -> None:
        self.host = host
        self.space = DeviceSpace(matrix, host.space, device)
        self.largest_value = host.largest_value

    def block(self, index: Array, dtype: type, threads: Threads) -> Array:
        space = self.space
        xp = space.device.xp
        columns = np.resize(index, padded(index.size, dtype))
        height, width = space.tile_shape(columns.size, dtype)
        strips = []
        with space.explaining_memory():
            for across in spans(columns.size, width):
                right = space.columns(columns[across], dtype)
                tiles = [space.values(space.rows(index[down], dtype), right) for down in spans(index.size, height)]
                strips.append(xp.concat(tiles))
            return space.device.get(xp.concat(strips, axis=1), "block")

    def sums(self, targets: Array, sources: Array, weights: Array, dtype: type, threads: Threads) -> Array:
        sums = np.zeros((targets.size, 2))
        if not sources.size:
            return sums
        space = self.space
        # A tile's sum is taken in `dtype`. Rows sorted by class would give large partial sums, which round badly.
        order = np.random.default_rng(0).permutation(sources.size)
        sources = sources[order]
        weights = weights[order]
        both_weights = np.column_stack([weights, ROUNDOFF[dtype] * np.abs(weights)])
        with space.explaining_memory():
            for part in spans(targets.size, space.tile_shape(sources.size, dtype)[0]):
                sums[part] = space.sums(space.rows(targets[part], dtype), sources, both_weights, dtype, threads)
        if not self.host.space.kernel.radial:  # K @ |weights| is a magnitude only where K >= 0
            sums[:, 1] = self.host.magnitudes(targets, sources, weights) if dtype is np.float64 else 0.0
        return sums

    def row_writer(self, columns: Array, dtype: type, threads: Threads) -> RowWriter:
        return self.host.row_writer(columns, dtype, threads)  # its rows go to the host's memory anyway

    def sizes(self, rows: Array) -> Array:
        return self.host.sizes(rows)

    def largest_among(self, rows: Array) -> float:
        return self.host.largest_among(rows)

    def float32_error(self) -> float:
        return self.host.float32_error()
