"""A second proof of a saved model, from its training file. It shares no code and no state with the solver.

Everything follows from the multipliers and the float64 scores f. Each formulation's `figures` has its formulas.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from fastsvm.arrays import Array
from fastsvm.explain.rows import Rows
from fastsvm.fit.formulations import Formulation, formulation_of
from fastsvm.fit.formulations.conditions import AT_BOUND, ROUNDING, Scored
from fastsvm.model.machines import Dual, rest_shares
from fastsvm.model.model import Model
from fastsvm.preprocess.fingerprint import fingerprint, row_keys
from fastsvm.segments import Segments

CONDITIONS = ("zero", "free", "at_bound")  # alpha is 0, between 0 and its bound, or at the bound
BATCH_SCORES = 1 << 18  # checked at a time


class Optimality(NamedTuple):
    """Each has an entry for every machine."""

    satisfied: Array
    kkt_violation: Array
    primal_objective: Array
    dual_objective: Array
    equality_residual: Array
    bound_excess: Array
    rows: Array  # a column for each of CONDITIONS: how many rows it applies to
    worst: Array  # and the worst miss among them

    def to_json(self, machines: slice = slice(None)) -> dict[str, Any]:
        """As in a report: objectives and rows are summed over the machines, and of each miss the largest counts."""
        part = Optimality._make(column[machines] for column in self)
        conditions = zip(CONDITIONS, part.rows.sum(axis=0).tolist(), part.worst.max(axis=0).tolist(), strict=True)
        return {
            "satisfied": bool(part.satisfied.all()),
            "kkt_violation": float(part.kkt_violation.max()),
            "primal_objective": float(part.primal_objective.sum()),
            "dual_objective": float(part.dual_objective.sum()),
            "duality_gap": float(np.maximum(0.0, part.primal_objective - part.dual_objective).sum()),
            "equality_residual": float(part.equality_residual.max()),
            "bound_excess": float(part.bound_excess.max()),
            "conditions": {name: {"rows": rows, "worst": worst} for name, rows, worst in conditions},
        }


class Audit(NamedTuple):
    vectors: Array  # the positions of the model's vectors among the rows
    optimality: Optimality


def audit(model: Model, rows: Rows, drift: Callable[[], Array] | None = None) -> Audit | None:
    """None unless these are the training rows, under the numbers that they had then.

    A model that stores w needs `drift`, which gives its `stationarity.score_drift`.
    """
    dual = model.machines.solved.dual
    if dual is None or rows.numbers.size != model.report.n_samples:
        return None
    vectors = np.searchsorted(rows.numbers, dual.rows).clip(max=rows.numbers.size - 1)
    if (rows.numbers[vectors] != dual.rows).any() or (rows.codes[vectors] != dual.classes).any():
        return None
    offset, spread = model.target_scaling
    target = (rows.target - offset) / spread
    if model.fingerprint and not _is_same_data(model, rows, target, vectors):
        return None
    formulation = formulation_of(model.settings, spread)
    batches = _scored_machines(model, dual, formulation, rows, target, vectors)
    parts = [_check(formulation, scored, model.tolerance) for scored in batches]
    optimality = Optimality._make(map(np.concatenate, zip(*parts, strict=True)))
    if model.machines.expansion is not None:
        assert drift is not None
        violation = optimality.kkt_violation + drift()
        is_satisfied = optimality.satisfied & (violation <= model.tolerance * (1 + ROUNDING))
        optimality = optimality._replace(kkt_violation=violation, satisfied=is_satisfied)
    # A precomputed kernel has no fingerprint, but another matrix would give another objective.
    objective = optimality.dual_objective.sum()
    if not model.fingerprint and not math.isclose(objective, model.report.dual_objective, rel_tol=1e-6):
        return None
    return Audit(vectors, optimality)


def _is_same_data(model: Model, rows: Rows, target: Array, vectors: Array) -> bool:
    """The fingerprint leaves out the row numbers, which the multipliers are stored by."""
    is_same = fingerprint(rows.keys, target, rows.weights) == model.fingerprint
    if model.machines.expansion is not None:  # which has no vectors to compare; its drift shows a wrong number
        return is_same
    return is_same and np.array_equal(rows.keys[vectors], row_keys(model.machines.vectors))


def _scored_machines(
    model: Model, dual: Dual, formulation: Formulation, rows: Rows, target: Array, vectors: Array
) -> Iterator[Scored]:
    """A few machines at a time, each over the rows that take part in it."""
    machines = model.machines
    beta = np.zeros(rows.scores.shape)
    beta[vectors] = machines.solved.coefficients_by_class()
    owners = machines.by_class[rows.codes].ravel()
    by_machine = owners.argsort(kind="stable")
    everyone = Segments(np.bincount(owners, minlength=machines.count))
    step = max(1, BATCH_SCORES // int(everyone.sizes.max()))
    for first in range(0, machines.count, step):
        batch = slice(first, min(first + step, machines.count))
        cells = by_machine[everyone.edges[batch.start] : everyone.edges[batch.stop]]
        row, column = np.divmod(cells, rows.scores.shape[1])
        weights = rows.weights[row] * rest_shares(machines.sides, model.class_weights, owners[cells], rows.codes[row])
        yield Scored(
            segments=Segments(everyone.sizes[batch]),
            y=target[row] if model.classes is None else machines.signs_by_class[rows.codes[row], column],
            f=rows.scores[row, column],
            beta=beta[row, column],
            bound=formulation.bounds(weights) / dual.divisors[owners[cells]],
            weight=weights,
            b=machines.intercepts[batch],
        )


def _check(formulation: Formulation, scored: Scored, tolerance: float) -> Optimality:
    figures = formulation.figures(scored)
    alpha = np.abs(scored.beta)
    is_zero = alpha == 0
    is_at_bound = alpha >= AT_BOUND * scored.bound
    cases = is_zero, ~is_zero & ~is_at_bound, is_at_bound
    misses = -figures.room, np.abs(figures.room), figures.room
    worst = np.transpose([scored.largest(miss, case) for miss, case in zip(misses, cases, strict=True)])
    worst = np.maximum(worst, 0.0) + 0.0
    beyond = np.maximum(alpha - scored.bound, figures.wrong_sign)
    excess = np.maximum(scored.largest(beyond, beyond > 0), 0.0)
    is_feasible = np.maximum(figures.residual, excess) <= ROUNDING * scored.alpha_sum()
    is_within_tolerance = np.maximum(figures.violation, worst.max(axis=1)) <= tolerance * (1 + ROUNDING)
    return Optimality(
        satisfied=is_feasible & is_within_tolerance,
        kkt_violation=figures.violation,
        primal_objective=figures.primal,
        dual_objective=figures.dual,
        equality_residual=figures.residual,
        bound_excess=excess,
        rows=np.transpose([scored.total(case) for case in cases]).astype(np.int64),
        worst=worst,
    )
