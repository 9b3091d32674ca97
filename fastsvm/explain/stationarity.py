"""For a model that stores w: whether w is the sum of its multipliers times the training rows."""

import numpy as np

from fastsvm.arrays import Array
from fastsvm.errors import DataError
from fastsvm.explain.machines import BATCH_ROWS
from fastsvm.model.model import Model
from fastsvm.tables.batches import read_batches
from fastsvm.tables.counts import Counts
from fastsvm.tables.options import ReadOptions


def score_drift(model: Model, path: str, options: ReadOptions) -> Array:
    """For each machine, the most that two training rows' scores could move apart if that sum took the place of w."""
    from scipy.sparse import csr_array

    if path == "-":
        raise DataError("This model stores w, and its proof reads the data twice. Give a file, not standard input.")
    solved = model.machines.solved
    width = model.encoding.width
    starts, positions, coefficients = solved.terms
    by_row = csr_array((coefficients, solved.vector_numbers[positions], starts)).tocsc() if positions.size else None
    difference = -model.machines.vectors
    origin = None
    radius = 0.0
    first = 0
    for batch in read_batches(path, options, model.encoding, Counts(), with_target=False, most_rows=BATCH_ROWS):
        rows = model.scaled(batch.matrix)[:, :width].astype(np.float64)
        if isinstance(rows, np.ndarray) and model.settings.intercept_scaling is None:
            origin = rows[0] if origin is None else origin  # the multipliers sum to 0, and an offset would cancel
            rows = rows - origin
        radius = max(radius, float((rows * rows).sum(axis=1).max()) ** 0.5)
        if by_row is not None and first < by_row.shape[1]:
            own = by_row[:, first : first + rows.shape[0]]
            difference = difference + own @ rows[: own.shape[1]]
        first += rows.shape[0]
    return 2 * radius * np.sqrt((difference * difference).sum(axis=1))
