"""Which pairs of classes are fitted together. A large pair is alone; small ones of like size share one call."""

from typing import TypeAlias

import numpy as np

from fastsvm.arrays import Array
from fastsvm.fit.formulations import Fitted, Support
from fastsvm.model.machines import class_pairs
from fastsvm.model.terms import pair_number
from fastsvm.segments import Segments, ranges

Batch: TypeAlias = Array  # a row for each pair, with its earlier class first

MOST_PAIRS, MOST_ROWS = 512, 20_000  # in a batch


class Members:
    """The rows of each class that take part. A task without classes has one."""

    def __init__(self, weights: Array, codes: Array, classes: int) -> None:
        self._all, self._apart = weights.nonzero()[0], weights.size
        own = codes[self._all].astype(np.uint16)  # which NumPy sorts by counting
        self.sizes = np.bincount(own, minlength=classes)
        if classes > 2:
            self._by_class, self._firsts = self._all[own.argsort(kind="stable")], self.sizes.cumsum() - self.sizes

    def of(self, batch: Batch) -> tuple[Segments, Array]:
        """Each pair's rows, rising."""
        if self.sizes.size <= 2:
            return Segments([self._all.size]), self._all
        sizes = self.sizes[batch]
        runs, places = Segments(sizes[:, 0] + sizes[:, 1]), ranges(self._firsts[batch].ravel(), sizes.ravel())
        apart = runs.owners * self._apart
        return runs, np.sort(self._by_class[places] + apart) - apart

    def batches(self, small: int) -> list[Batch]:
        """The largest pairs first. One of more than `small` rows is alone."""
        pairs = class_pairs(self.sizes.size)
        if len(pairs) == 1:
            return [pairs]
        rows = self.sizes[pairs[:, 0]] + self.sizes[pairs[:, 1]]
        order = (-rows).argsort(kind="stable")
        pairs, rows, batches, first = pairs[order], rows[order], [], 0
        while first < len(pairs):
            most = 1 if rows[first] > small else min(MOST_PAIRS, MOST_ROWS // rows[first])
            count = np.count_nonzero(rows[first : first + most] + 32 > 0.7 * rows[first])  # each costs as the first
            batches.append(pairs[first : first + count])
            first += int(count)
        return batches


def join(batches: list[Batch], parts: list[Fitted], classes: int) -> Fitted:
    """As one batch, with the machines in a model's order. The support vectors stay in theirs."""
    if classes <= 2:
        return parts[0]
    pairs, (supports, *figures) = np.concatenate(batches), zip(*parts, strict=True)
    numbers = pair_number(pairs[:, 0], pairs[:, 1], classes)
    owners, rows, coefficients = map(np.concatenate, zip(*supports, strict=True))
    owners += np.cumsum([0, *map(len, batches[:-1])]).repeat([support.rows.size for support in supports])
    order = numbers.argsort()
    return Fitted(Support(numbers[owners], rows, coefficients), *(np.concatenate(each)[order] for each in figures))
