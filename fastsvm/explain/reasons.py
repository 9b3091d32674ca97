"""Why a row got its score: each column's exact Shapley value, measured from a typical training row."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastsvm.arrays import Array, Matrix, csr, positions_in
from fastsvm.errors import ModelError, SettingsError
from fastsvm.explain.columns import UserColumns
from fastsvm.explain.contests import Contests
from fastsvm.explain.reference import Differences, Reference
from fastsvm.explain.shapley import ProductShapley, distance_of
from fastsvm.kernels.function import KERNEL_KINDS, Kernel
from fastsvm.model.model import Model
from fastsvm.model.scoring import scores_of_any_width
from fastsvm.preprocess.scaling import WIDE
from fastsvm.runtime.resources import usable_cores
from fastsvm.runtime.threads import Threads
from fastsvm.settings import check_number

BATCH_ENTRIES = 1 << 19  # of the rows that are worked on at once; each entry takes about 100 bytes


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
        _, columns, effects = _entries(own)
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


def check_reasons(model: Model, count: int | str = 1) -> None:
    """Refuse a model that has no exact reasons, or a `count` that `reason_columns` would not take."""
    if not _has_reasons(model.kernel):
        names = [name for name, kind in KERNEL_KINDS.items() if _has_reasons(kind())]
        advice = "" if model.kernel.is_given else ", or see which columns matter overall with `explain --importance`"
        raise ModelError(
            f"Exact reasons need a kernel that is a sum or a product over the columns, and the {model.kernel.name} "
            f"kernel is neither. Train with --kernel {' or '.join(names)}{advice}."
        )
    if count != "all":
        check_number("--reasons", count, "a whole number of 1 or more, or 'all'", 1, np.inf, "[)", whole=True)
    columns = UserColumns(model.encoding)
    if columns.are_wide and (count == "all" or int(count) > WIDE):
        raise SettingsError(
            f"This model has {columns.count:,} sparse columns, and few of them have an effect on any one row. "
            f"Give --reasons a number up to {WIDE:,}."
        )


def reason_notes(model: Model) -> list[str]:
    """What a user should be told beside this model's reasons."""
    return Reference(model).notes


def contributions(model: Model, matrix: Matrix, n_jobs: int | None = None) -> Contributions:
    """The reasons for encoded, unscaled rows."""
    check_reasons(model)
    explainer = _Explainer(model, Threads(usable_cores(n_jobs)))
    parts = [explainer.explain(model.scaled(batch)) for batch in _batches(model, matrix)]
    if len(parts) == 1:
        return parts[0]
    joined: dict[str, Any] = {}
    for name in ("base", "effects", "score", "predicted", "runner_up"):
        pieces = [getattr(part, name) for part in parts]
        if isinstance(pieces[0], np.ndarray):
            joined[name] = np.concatenate(pieces)
        elif pieces[0] is not None:
            from scipy.sparse import vstack

            joined[name] = vstack(pieces, format="csr")
    return parts[0]._replace(**joined)


def reason_columns(model: Model, matrix: Matrix, count: int | str, n_jobs: int | None = None) -> dict[str, Any]:
    """The columns of `predict --reasons`, as NumPy and Arrow arrays. Every batch gets the same names."""
    from fastsvm.tables.io.output import label_column

    check_reasons(model, count)
    found = contributions(model, matrix, n_jobs)
    columns: dict[str, Any] = {}
    if found.runner_up is not None and model.classes is not None:
        order = model.classes.argsort()
        codes = order[model.classes.searchsorted(found.runner_up, sorter=order)]
        columns["runner_up"] = label_column(model.encoding, model.classes, codes)
    if count == "all":
        return columns | found._replace(runner_up=None).to_dict()
    return columns | _largest(found, min(int(count), len(found.columns)))


def _has_reasons(kernel: Kernel) -> bool:
    return kernel.has_hyperplane or distance_of(kernel) is not None


def _batches(model: Model, matrix: Matrix) -> Iterator[Matrix]:
    """No rows are one empty batch."""
    count, width = matrix.shape
    if isinstance(matrix, np.ndarray):
        per_row = width
    elif model.encoding.sparse:
        per_row = matrix.nnz // max(1, count)
    else:  # scaling can fill the rows
        per_row = model.encoding.width + matrix.nnz // max(1, count)
    step = min(model.batch_rows, max(16, BATCH_ENTRIES // max(1, per_row)))
    return (matrix[at : at + step] for at in range(0, max(1, count), step))


class _Explainer:
    """What all batches share."""

    def __init__(self, model: Model, threads: Threads) -> None:
        self.model = model
        self.threads = threads
        self.columns = UserColumns(model.encoding)
        self.reference = Reference(model)
        self.reference_scores = self._scores(self.reference.as_matrix())
        kind = _LinearShapley if model.kernel.has_hyperplane else ProductShapley
        self.shapley = kind(model, self.reference)

    def _scores(self, matrix: Matrix) -> Array:
        return scores_of_any_width(self.model.scorer, matrix, self.model.encoding.width, self.threads)

    def explain(self, scaled: Matrix) -> Contributions:
        model = self.model
        count = scaled.shape[0]
        scores = self._scores(scaled)
        contests = Contests.of(model, scores, self.threads)
        scaled, damping = self._without_unseen(scaled)
        moved = self.reference.differences(scaled)

        # A cell is a run of entries with the same row and column.
        rows = moved.rows()
        columns = self.columns.of_features(moved.features)
        firsts = np.flatnonzero(np.diff(rows, prepend=-1) | np.diff(columns, prepend=-1))
        rows = rows[firsts]
        columns = columns[firsts]
        effects = np.empty(0)
        if firsts.size:
            effects = self.shapley.effects(moved, np.append(firsts, moved.features.size), contests, self.threads)

        offset, spread = model.target_scaling
        intercepts = contests.combine(model.machines.intercepts[None])
        base = contests.combine(self.reference_scores)
        base = np.where(damping < 1, intercepts + damping * (base - intercepts), base)
        found = Contributions(
            self.columns.names,
            offset + spread * base,
            self._table(count, rows, columns, spread * damping[rows] * effects),
            offset + spread * contests.combine(scores),
            notes=self.reference.notes,
        )
        if contests.winners is None or model.classes is None:
            return found
        return found._replace(predicted=model.classes[contests.winners], runner_up=model.classes[contests.runners_up])

    def _without_unseen(self, scaled: Matrix) -> tuple[Matrix, Array]:
        """The features of training, and the factor by which any later ones shrink all of a row's kernel values.

        Those are no columns of the model, so the reference is given them too, and they count in the base.
        """
        kernel = self.model.kernel
        width = self.model.encoding.width
        damping = np.ones(scaled.shape[0])
        if isinstance(scaled, np.ndarray) or scaled.shape[1] == width:
            return scaled, damping
        if kernel.radial:
            damping = np.exp(-kernel.gamma * abs(scaled[:, width:]).power(kernel.norm_power).sum(axis=1))
        return scaled[:, :width], damping

    def _table(self, count: int, rows: Array, columns: Array, effects: Array) -> Matrix:
        shape = count, self.columns.count
        if self.columns.are_wide:
            return csr((effects, columns, rows.searchsorted(np.arange(count + 1))), shape)
        table = np.zeros(shape)
        table[rows, columns] = effects
        return table


class _LinearShapley:
    """A linear score is a sum over the features, so each one's effect is its weight times its difference."""

    def __init__(self, model: Model, _: Reference) -> None:
        self.width = model.encoding.width
        w = model.machines.hyperplanes()
        machines, features, weights = _entries(w if isinstance(w, np.ndarray) else csr(w))
        self.keys = machines * self.width + features
        self.weights = np.append(weights, 0.0)

    def effects(self, moved: Differences, first_entries: Array, contests: Contests, _: Threads) -> Array:
        """As `ProductShapley.effects`."""
        rows = moved.rows()
        keys = contests.machines[rows] * self.width + moved.features[:, None]
        weights = (contests.signs[rows] * self.weights[positions_in(self.keys, keys)]).sum(axis=1)
        return np.add.reduceat(weights * moved.values, first_entries[:-1])


def _entries(matrix: Matrix) -> tuple[Array, Array, Array]:
    """The rows, columns and values of the entries that are not 0, row by row."""
    rows, columns = matrix.nonzero()
    values = matrix[rows, columns] if isinstance(matrix, np.ndarray) else matrix.data[matrix.data != 0]
    return rows.astype(np.int64), columns.astype(np.int64), values


def _largest(found: Contributions, count: int) -> dict[str, Any]:
    """A row that has fewer reasons gets empty names, with effects of 0. Of equal effects, the earlier column leads."""
    from fastsvm.tables import arrow

    rows, columns, effects = _entries(found.effects)
    order = np.lexsort((-np.abs(effects), rows))
    ranks = np.arange(rows.size) - rows.searchsorted(rows)
    is_shown = ranks < count
    shown = order[is_shown]
    named, codes = np.unique(columns[shown], return_inverse=True)
    names = arrow.texts([*(found.columns[column] for column in named.tolist()), ""])
    reasons = np.full((count, found.base.size), named.size)
    sizes = np.zeros(reasons.shape)
    reasons[ranks[is_shown], rows[is_shown]] = codes
    sizes[ranks[is_shown], rows[is_shown]] = effects[shown]
    table = {}
    for rank in range(count):
        texts = names.take(arrow.from_numpy(reasons[rank]))
        table[f"reason_{rank + 1}"] = arrow.only(texts, reasons[rank] < named.size)
        table[f"effect_{rank + 1}"] = sizes[rank]
    return table
