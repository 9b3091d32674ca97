"""Which machines are fitted together. A large one is alone; small ones of like size share one compiled call."""

from typing import TypeAlias

import numpy as np

from fastsvm.arrays import Array
from fastsvm.fit.examples import Fitted, Support
from fastsvm.model.machines import REST
from fastsvm.segments import Segments, ranges

Batch: TypeAlias = Array  # the numbers of its machines

MOST_MACHINES = 512  # in a batch
MOST_ROWS = 20_000  # of all its machines together


class Members:
    """The rows that take part in each machine: those of its two sides whose weight is above 0."""

    def __init__(self, sides: Array, codes: Array, weights: Array) -> None:
        self.sides = sides
        self._rows = weights.nonzero()[0]
        self._row_count = weights.size
        self.sizes = np.full(len(sides), self._rows.size)
        self.are_all_rows = len(sides) == 1 or bool(sides[0, 0] == REST)
        if not self.are_all_rows:
            own = codes[self._rows].astype(np.uint16)  # which NumPy sorts by counting
            self._by_class = self._rows[own.argsort(kind="stable")]
            self._class_sizes = np.bincount(own, minlength=sides[-1, 1] + 1)
            self._class_starts = self._class_sizes.cumsum() - self._class_sizes
            self.sizes = self._class_sizes[sides[:, 0]] + self._class_sizes[sides[:, 1]]

    def of(self, batch: Batch) -> tuple[Segments, Array]:
        """Each machine's rows, rising."""
        segments = Segments(self.sizes[batch])
        if self.are_all_rows:
            return segments, self._rows if batch.size == 1 else np.tile(self._rows, batch.size)
        classes = self.sides[batch].ravel()
        rows = self._by_class[ranges(self._class_starts[classes], self._class_sizes[classes])]
        apart = segments.owners * self._row_count  # so that one sort orders each machine's rows
        return segments, np.sort(rows + apart) - apart

    def batches(self, max_batched_rows: int) -> list[Batch]:
        """The largest machines first. One of more than `max_batched_rows` is alone."""
        order = (-self.sizes).argsort(kind="stable")
        if order.size == 1:
            return [order]
        sizes = self.sizes[order]
        batches = []
        first = 0
        while first < order.size:
            most = 1 if sizes[first] > max_batched_rows else min(MOST_MACHINES, MOST_ROWS // sizes[first])
            # Each costs as much as the first, so one that is much smaller waits for the next batch.
            count = int(np.count_nonzero(sizes[first : first + most] + 32 > 0.7 * sizes[first]))
            batches.append(order[first : first + count])
            first += count
        return batches


def join(batches: list[Batch], parts: list[Fitted]) -> Fitted:
    """As one batch, with the machines in the model's order. The support vectors stay in theirs."""
    if len(parts) == 1 and batches[0].size == 1:
        return parts[0]
    supports, *figures = zip(*parts, strict=True)
    owners = np.concatenate([batch[support.owners] for batch, support in zip(batches, supports, strict=True)])
    rows = np.concatenate([support.rows for support in supports])
    coefficients = np.concatenate([support.coefficients for support in supports])
    order = np.concatenate(batches).argsort()
    return Fitted(Support(owners, rows, coefficients), *(np.concatenate(figure)[order] for figure in figures))
