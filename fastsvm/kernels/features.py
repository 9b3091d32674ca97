"""A linear kernel's rows as a matrix Z, with the products that a solver in w needs. All are float64."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from fastsvm.arrays import Array
from fastsvm.kernels import row_passes
from fastsvm.kernels.tile.dense import DenseRows
from fastsvm.kernels.tile.layout import Rows
from fastsvm.kernels.tile.vectors import padded
from fastsvm.runtime.threads import Threads

# Nanoseconds, roughly. They only decide how the work is shared out.
ROW_NS = 4.0
ENTRY_NS = 0.5  # for each stored value of a row
DENSE_PRODUCT_NS = 0.04  # for each entry of a row's outer product
SPARSE_PRODUCT_NS = 0.5

CLASHING_WIDTH = 256  # rows of a multiple of this compete for a few cache sets: a fit took 1.7 times as long at 512

MOST_PARTS = 128
LEAST_PART_NS = 100e3
PART_NS_PER_OUTPUT = 40.0  # a part must be this much work for each number in its output, which is zeroed and added


class Features(Protocol):
    """Z has a row for each variable. Its last column is a constant, which stands for the intercept."""

    @property
    def width(self) -> int:
        """The columns of Z."""

    @property
    def entries(self) -> float:
        """The stored values in an average row."""

    def project(self, vector: Array) -> Array:
        """Z @ vector"""

    def combine(self, weights: Array) -> Array:
        """weights @ Z. A row of weight 0 is not read."""

    def combine_squares(self, weights: Array) -> Array:
        """weights @ Z**2, which is the diagonal of `outer_products`."""

    def outer_products(self, weights: Array) -> Array:
        """Z' diag(weights) Z, padded with zeros to whole vectors. Only the upper triangle counts."""

    def norms(self) -> Array:
        """The squared length of each row, without the constant."""

    def take(self, variables: Array) -> "Features":
        """Some of the rows."""


class HasFeatures(ABC):
    """A Gram matrix that is Z Z' for rows that can be read."""

    @abstractmethod
    def features(self, samples: Array, bias: float, threads: Threads) -> Features:
        """These rows, with `bias` in the constant column."""


@dataclass(frozen=True)
class LocalFeatures:
    """The Features of rows in this process. They are never copied."""

    rows: Rows
    width: int
    samples: Array
    bias: float
    threads: Threads

    @property
    def entries(self) -> float:
        return self.rows.values.size / max(1, self.rows.norms.size)

    @property
    def _row_ns(self) -> float:
        return ROW_NS + ENTRY_NS * self.entries

    def project(self, vector: Array) -> Array:
        out = np.empty(self.samples.size)
        self.threads.run(row_passes.project, out.size, self._row_ns, self.rows, self.samples, self.bias, vector, out)
        return out

    def combine(self, weights: Array) -> Array:
        return self._combined(weights, squared=False)

    def combine_squares(self, weights: Array) -> Array:
        return self._combined(weights, squared=True)

    def _combined(self, weights: Array, squared: bool) -> Array:
        parts, part_ns = split_work(self.samples.size * self._row_ns, self.width)
        sums = np.zeros((parts, self.width))
        self.threads.run(row_passes.combine, parts, part_ns, self.rows, self.samples, self.bias, weights, squared, sums)
        return _total(sums)

    def outer_products(self, weights: Array) -> Array:
        is_dense = isinstance(self.rows, DenseRows)
        row_ns = self._row_ns + self.entries**2 * (DENSE_PRODUCT_NS if is_dense else SPARSE_PRODUCT_NS)
        size = padded(self.width, np.float64)
        if size % CLASHING_WIDTH == 0:
            size = padded(size + 1, np.float64)
        parts, part_ns = split_work(self.samples.size * row_ns, size * size)
        sums = np.zeros((parts, size, size))
        given = self.rows, self.samples, self.bias, weights
        if is_dense:
            work = np.zeros((self.threads.members(parts, part_ns), 2, row_passes.STAGED_ROWS, size))
            self.threads.run(row_passes.dense_outer_products, parts, part_ns, *given, work, sums)
            return _total(sums)
        self.threads.run(row_passes.sparse_outer_products, parts, part_ns, *given, self.width - 1, sums)
        half = _total(sums)
        return half + half.T

    def norms(self) -> Array:
        return self.rows.norms.take(self.samples)

    def take(self, variables: Array) -> "LocalFeatures":
        return replace(self, samples=self.samples[variables])


def split_work(nanoseconds: float, outputs: int) -> tuple[int, float]:
    """How many parts a sum is cut into, and the nanoseconds of each. A power of two suits most thread counts."""
    affordable = int(nanoseconds / max(LEAST_PART_NS, PART_NS_PER_OUTPUT * outputs))
    parts = min(MOST_PARTS, 1 << max(0, affordable.bit_length() - 1))
    return parts, max(1.0, nanoseconds / parts)


def _total(sums: Array) -> Array:
    return sums[0] if len(sums) == 1 else sums.sum(axis=0)
