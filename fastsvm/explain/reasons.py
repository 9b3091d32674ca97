"""Why a row got its score: each column's exact Shapley value, measured from a typical training row."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fastsvm.arrays import Matrix
from fastsvm.errors import ModelError, SettingsError
from fastsvm.explain.columns import UserColumns
from fastsvm.explain.contributions import Contributions, nonzero_entries
from fastsvm.explain.explainer import Explainer
from fastsvm.explain.reference import Reference
from fastsvm.explain.shapley import distance_of
from fastsvm.kernels.function import KERNEL_KINDS, Kernel
from fastsvm.model.model import Model
from fastsvm.preprocess.scaling import WIDE
from fastsvm.runtime.resources import usable_cores
from fastsvm.runtime.threads import Threads
from fastsvm.settings import check_number

BATCH_ENTRIES = 1 << 19  # of the rows that are worked on at once; each entry takes about 100 bytes


def check_reasons(model: Model, count: int | str = 1) -> None:
    """Refuse a model that has no exact reasons, or a `count` that `reason_columns` would not take."""
    if not _has_reasons(model.kernel):
        names = [name for name, kind in KERNEL_KINDS.items() if _has_reasons(kind())]
        advice = "" if model.kernel.is_given else ", or see which columns matter overall with `explain --importance`"
        raise ModelError(
            f"Exact reasons need a kernel that is a sum or a product over the columns, and the {model.kernel.name} "
            f"kernel is neither. Train with --kernel {'|'.join(names)}{advice}."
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
    explainer = Explainer(model, Threads(usable_cores(n_jobs)))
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


def _largest(found: Contributions, count: int) -> dict[str, Any]:
    """A row that has fewer reasons gets empty names, with effects of 0. Of equal effects, the earlier column leads."""
    from fastsvm.tables import arrow

    rows, columns, effects = nonzero_entries(found.effects)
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
