"""Each row's margin, and the role that this gives it."""

from typing import TypeAlias

import numpy as np

from fastsvm.arrays import Array
from fastsvm.explain.machines import side_names, tube
from fastsvm.explain.rows import Rows
from fastsvm.model.answers import decision_values
from fastsvm.model.model import Model

Columns: TypeAlias = dict[str, Array]

ROLES = {
    "classify": ("outside", "on", "inside", "misclassified"),
    "regress": ("inside", "on", "outside"),
    "outliers": ("inlier", "on", "outlier"),
}


def functional_margins(model: Model, own_scores: Array, codes: Array) -> Array:
    """y f(x) in each machine of a row's own class."""
    return own_scores * model.machines.signs_by_class[codes] + 0.0


def margin_table(model: Model, rows: Rows, norms: Array, vectors: Array | None) -> Columns:
    """Columns with an entry per row. Among many machines, a row is shown in the one where its margin is smallest.

    `vectors` are the positions of the model's vectors among the rows, if these are the training rows.
    """
    closest = functional_margins(model, rows.scores, rows.codes).argmin(axis=1)
    if model.classes is not None:
        columns, roles = _against_rivals(model, rows, norms, closest)
    elif model.is_regression:
        columns, roles = _against_tube(model, rows)
    else:
        columns, roles = _against_boundary(model, rows, norms)
    if roles is not None:
        columns["role"] = np.array(ROLES[model.settings.task], object)[roles]
    if vectors is not None:
        coefficients = model.machines.solved.coefficients_by_class()[np.arange(vectors.size), closest[vectors]]
        columns["alpha"] = np.zeros(closest.size)
        columns["alpha"][vectors] = np.abs(coefficients)
    return {"row": rows.numbers} | columns


def _against_rivals(model: Model, rows: Rows, norms: Array, closest: Array) -> tuple[Columns, Array | None]:
    names = np.array(side_names(model), object)
    machines = model.machines.by_class[rows.codes, closest]
    is_positive = model.machines.signs_by_class[rows.codes, closest] > 0
    scores = rows.scores[np.arange(closest.size), closest]
    margins = np.where(is_positive, scores, -scores) + 0.0
    columns = {"label": names[rows.codes]}
    if model.machines.count > 1:
        columns["rival"] = names[model.machines.sides[machines, np.where(is_positive, 0, 1)]]
    columns |= {"score": scores} | _both_margins(margins, norms[machines])
    is_wrong = (scores >= 0) != is_positive
    return columns, np.select([is_wrong, margins < 1 - model.tolerance, margins <= 1 + model.tolerance], [3, 2, 1])


def _against_boundary(model: Model, rows: Rows, norms: Array) -> tuple[Columns, Array | None]:
    scores = rows.scores[:, 0]
    roles = np.select([scores < 0, scores <= model.tolerance], [2, 1])
    return {"score": scores} | _both_margins(scores, norms), roles


def _against_tube(model: Model, rows: Rows) -> tuple[Columns, Array | None]:
    predictions = decision_values(model, rows.scores)
    residuals = rows.target - predictions
    room = tube(model) - np.abs(residuals)
    tolerance = model.tolerance * model.target_scaling[1]
    roles = None if np.isnan(tube(model)) else np.select([room < -tolerance, room <= tolerance], [2, 1])
    return {"target": rows.target, "prediction": predictions, "residual": residuals}, roles


def _both_margins(functional: Array, norms: Array) -> Columns:
    return {"functional_margin": functional, "geometric_margin": functional / np.where(norms > 0, norms, np.nan)}
