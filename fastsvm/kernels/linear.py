"""The linear kernel keeps w: a sum costs one pass over the rows, however many sources it has."""

import numpy as np

from fastsvm.arrays import Array, Matrix, csr
from fastsvm.kernels import costs
from fastsvm.kernels.features import HasFeatures, LocalFeatures
from fastsvm.kernels.function import Linear
from fastsvm.kernels.gram import TileGram
from fastsvm.kernels.tile.layout import DenseLayout
from fastsvm.runtime.threads import Threads

# A dense matrix with more values is read as it is. A sparse copy of it would cost memory, and more time than it saves.
MOST_SPARSIFIED = 1 << 21


class LinearGram(TileGram, HasFeatures):
    """Always float64. With `centred`, this is the kernel of the rows minus `centre`."""

    def __init__(self, matrix: Matrix, threads: Threads, centred: bool) -> None:
        if isinstance(matrix, np.ndarray) and matrix.size > MOST_SPARSIFIED:
            self._lay_out_densely(matrix, threads, centred)
        else:
            super().__init__(matrix, Linear(), threads, centred)
        self.centre = self.space.layout.centre
        self.rank = self.space.layout.width
        self.cost = 0.0  # no row is worth caching

    def _lay_out_densely(self, matrix: Array, threads: Threads, centred: bool) -> None:
        """The layout is chosen for a sample that is too small to be made sparse, and then takes all the rows."""
        sample = matrix[:: len(matrix) // costs.MIN_ROWS_TO_SPARSIFY + 1]
        super().__init__(sample, Linear(), threads, centred)
        space = self.space
        space.rows = space.adopt(matrix, threads)
        space.largest_norm = float(space.rows.norms.max())
        self.largest_value = space.largest_value = space.value_bound(space.largest_norm)

    def features(self, samples: Array, bias: float, threads: Threads) -> LocalFeatures:
        return LocalFeatures(self.space.rows, self.space.layout.width + 1, samples, bias, threads)

    def sums(self, targets: Array, sources: Array, weights: Array, dtype: type, threads: Threads) -> Array:
        w = self.features(sources, 0.0, threads).combine(np.ascontiguousarray(weights))
        sums = np.empty((targets.size, 2))
        sums[:, 0] = self.features(targets, 0.0, threads).project(w)
        sums[:, 1] = self.magnitudes(targets, sources, weights)
        return sums

    def float32_error(self) -> float:
        return np.inf

    def in_matrix_columns(self, vector: Array, width: int) -> Matrix:
        """A vector over the columns of `features`, as a sparse or dense row over the matrix's own `width` columns."""
        layout = self.space.layout
        if isinstance(layout, DenseLayout):
            return vector[None, :width]
        values = vector.take(layout.numbers[:-1])
        places = (values != 0).nonzero()[0]
        columns = places if layout.vocabulary is None else layout.vocabulary[places]
        return csr((values[places], columns, np.array([0, places.size])), (1, width))
