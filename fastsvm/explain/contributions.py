"""What `Model.contributions` returns."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fastsvm.arrays import Array, Matrix
from fastsvm.errors import SettingsError


class Contributions(NamedTuple):
    """How far each column moved each row's score: `base + effects.sum(axis=1)` is `score`, up to rounding.

    `base` is the score of a typical training row, which has the median of each number and the commonest of each
    category. An effect is the column's exact Shapley value: what changing it from the typical value to the row's adds
    to the score, averaged over all orders of making those changes. A column of categories or of lists is one column.

    The score is that of `decision_function`: a regression's prediction in the target's units, or a number that rises
    towards the second of two classes, or towards an inlier. With more classes, it is the lead of the `predicted`
    class over the `runner_up`: their pair's score or, with machines against the rest, the difference of their scores.

        why = model.contributions(table)
        why.of_row(0)     # {"area": 212.4, "district": -80.1, ...}
        why.to_pandas()   # base, effect_area, effect_district, ...
    """

    columns: Sequence[str]  # the user's names
    base: Array  # per row
    effects: Matrix  # rows x columns. A SciPy CSR array for sparse data of more than 1,000 columns
    score: Array
    predicted: Array | None = None  # labels, where there are more than two classes
    runner_up: Array | None = None
    notes: Sequence[str] = ()

    def of_row(self, row: int) -> dict[str, float]:
        """One row's effects by column, the largest in size first. Columns without an effect are left out."""
        own = self.effects[[row]]
        _, columns, effects = nonzero_entries(own)
        return {self.columns[columns[at]]: float(effects[at]) for at in np.argsort(-np.abs(effects), kind="stable")}

    def to_dict(self) -> dict[str, Array]:
        """The arrays `base` and `effect_COL` for each column, after `runner_up` where there is one."""
        if not isinstance(self.effects, np.ndarray):
            raise SettingsError(
                f"A table of all {len(self.columns):,} columns would be nearly all zeros. "
                "Use of_row(), or the sparse matrix `effects`."
            )
        table = {} if self.runner_up is None else {"runner_up": self.runner_up}
        table["base"] = self.base
        for name, effects in zip(self.columns, self.effects.T.copy(), strict=True):
            table[f"effect_{name}"] = effects
        return table

    def to_pandas(self) -> Any:
        """`to_dict` as a DataFrame. It needs pandas."""
        import pandas

        return pandas.DataFrame(self.to_dict())


def nonzero_entries(matrix: Matrix) -> tuple[Array, Array, Array]:
    """The rows, columns and values of the entries that are not 0, row by row."""
    rows, columns = matrix.nonzero()
    values = matrix[rows, columns] if isinstance(matrix, np.ndarray) else matrix.data[matrix.data != 0]
    return rows.astype(np.int64), columns.astype(np.int64), values
