"""Float64 scores on a device. Their last bits may depend on the batch, unlike the CPU's."""

import numpy as np

from fastsvm.arrays import Array, Matrix
from fastsvm.kernels.device import choice
from fastsvm.kernels.device.card import Device
from fastsvm.kernels.device.space import DeviceSpace, rows_per_tile, spans
from fastsvm.model.machines import Machines
from fastsvm.model.scoring import Scorer
from fastsvm.model.tile_scoring import TileScorer
from fastsvm.runtime.threads import Threads


class DeviceScorer(Scorer):
    """Gives large batches to the device, and all else to `host`, which is also the one to ask for `of_machines`."""

    def __init__(self, device: Device, machines: Machines, host: Scorer) -> None:
        super().__init__(machines, host.kernel)
        self.host = host
        self.keeps_sparse = host.keeps_sparse
        self.least_rows = np.inf  # in a batch that repays the device
        self.reason = _obstacle(machines, host)  # why no batch has gone to the device so far
        if self.reason is not None:
            return
        assert isinstance(host, TileScorer)
        self.space = DeviceSpace(machines.vectors, host.space, device)
        self.max_norm = host.space.max_norm
        self.least_rows = choice.LEAST_BATCH_WORK / (machines.vector_count * host.space.layout.cost)
        self.reason = f"a batch needs about {self.least_rows:,.0f} rows to gain from the card"
        self.weights = np.zeros((machines.vector_count, machines.count))
        np.add.at(self.weights, (self.terms.positions, self.terms.owners()), self.terms.coefficients)

    @property
    def notes(self) -> list[str]:
        return [choice.cpu_note("Scoring", self.reason)] if self.reason else []

    def scores(self, matrix: Matrix, threads: Threads) -> Array:
        if not self._suits_device(matrix):
            return self.host.scores(matrix, threads)
        space = self.space
        vectors = np.arange(space.count)
        scores = np.empty((matrix.shape[0], self.intercepts.size))
        height = min(space.tile_shape(space.count, np.float64)[0], rows_per_tile(self.intercepts.size))
        with space.explaining_memory():
            for part in spans(len(scores), height):
                rows = space.adopt(matrix[part])
                if float(space.device.xp.max(space.norms(rows))) < self.max_norm:
                    scores[part] = space.sums(rows, vectors, self.weights, np.float64, threads) + self.intercepts
                else:  # the host has the message for rows that are too large, or not finite
                    scores[part] = self.host.scores(matrix[part], threads)
        self.reason = None
        return scores

    def signs(self, matrix: Matrix, threads: Threads) -> Array:
        return super().signs(matrix, threads) if self._suits_device(matrix) else self.host.signs(matrix, threads)

    def outright_winner(self, row: Matrix, classes: int, threads: Threads) -> int:
        return self.host.outright_winner(row, classes, threads)

    def _suits_device(self, matrix: Matrix) -> bool:
        return matrix.shape[0] >= self.least_rows and matrix.shape[1] == self.space.width


def _obstacle(machines: Machines, host: Scorer) -> str | None:
    if reason := choice.obstacle(host.kernel, host.space if isinstance(host, TileScorer) else None):
        return reason
    if not isinstance(host, TileScorer) or machines.vector_count < choice.LEAST_VECTORS:
        return "the model has too few vectors to gain from the card"
    if host.space.direct:
        return choice.CANCELLATION
    if machines.vector_count > rows_per_tile(machines.count):  # the coefficients, held dense, would outgrow a tile
        return "the model has too many machines"
    return None
