"""A second proof of a saved model, from its training file. It shares no code and no state with the solver.

Everything follows from the multipliers and the float64 scores f. docs/mathematics.md has the formulas.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastsvm.arrays import Array
from fastsvm.explain.machines import AT_BOUND, tube, vector_classes
from fastsvm.explain.margins import Rows
from fastsvm.fit.formulations import bounds
from fastsvm.model.model import Model
from fastsvm.preprocess.fingerprint import fingerprint, row_keys
from fastsvm.settings import Settings

CONDITIONS = ("zero", "free", "at_bound")  # alpha is 0, between 0 and its bound, or at the bound
ROUNDING = 1e-9  # relative, for what holds exactly in exact arithmetic


class Optimality(NamedTuple):
    satisfied: bool
    kkt_violation: float
    primal_objective: float
    dual_objective: float
    duality_gap: float
    equality_residual: float
    bound_excess: float
    conditions: dict[str, dict[str, float]]  # for each of CONDITIONS: its `rows`, and the `worst` miss among them

    @classmethod
    def total(cls, parts: list["Optimality"]) -> "Optimality":
        """As in a report: objectives are summed over the machines, and of each miss the largest counts."""
        satisfied, violation, primal, dual, gap, residual, excess, conditions = zip(*parts, strict=True)
        merged = {
            name: {"rows": sum(c[name]["rows"] for c in conditions), "worst": max(c[name]["worst"] for c in conditions)}
            for name in CONDITIONS
        }
        return cls(all(satisfied), max(violation), sum(primal), sum(dual), sum(gap), max(residual), max(excess), merged)


class Audit(NamedTuple):
    vectors: Array  # the positions of the model's vectors among the rows
    machines: list[Optimality]


@dataclass(frozen=True)
class _Machine:
    """One machine over its own rows, in the units of the dual."""

    y: Array
    f: Array
    beta: Array
    bound: Array
    b: float
    epsilon: float


def audit(model: Model, rows: Rows) -> Audit | None:
    """None unless these are the training rows, under the numbers that they had then."""
    machines, report = model.machines, model.report
    if rows.numbers.size != report.n_samples or not (model.fingerprint or model.kernel.name == "precomputed"):
        return None
    vectors = np.searchsorted(rows.numbers, machines.support).clip(max=rows.numbers.size - 1)
    codes = np.zeros(rows.numbers.size, np.intp) if model.classes is None else rows.target
    if (rows.numbers[vectors] != machines.support).any() or (codes[vectors] != vector_classes(machines)).any():
        return None
    target = (rows.target - model.target_scaling[0]) / model.target_scaling[1]
    if model.fingerprint and not _is_same_data(model, rows, target, vectors):
        return None
    results = [_check(model.settings, machine) for machine in _machines(model, rows, target, codes, vectors)]
    # A precomputed kernel has no fingerprint, but another matrix would give another objective.
    dual = sum(result.dual_objective for result in results)
    if not model.fingerprint and not math.isclose(dual, report.dual_objective, rel_tol=1e-6):
        return None
    return Audit(vectors, results)


def _is_same_data(model: Model, rows: Rows, target: Array, vectors: Array) -> bool:
    """The fingerprint leaves out the row numbers, which the multipliers are stored by."""
    is_same = fingerprint(rows.keys, target, rows.weights) == model.fingerprint
    return is_same and np.array_equal(rows.keys[vectors], row_keys(model.machines.vectors))


def _machines(model: Model, rows: Rows, target: Array, codes: Array, vectors: Array) -> Iterator[_Machine]:
    machines, limits = model.machines, bounds(model.settings, rows.weights)
    members = [np.flatnonzero(codes == code) for code in range(machines.counts.size)]
    epsilon, beta = tube(model) / model.target_scaling[1], np.zeros(codes.size)
    for at, (i, j) in enumerate(machines.pairs):
        if i == j:
            own, y, f = members[0], target, rows.scores[:, 0]
        else:
            own = np.concatenate([members[i], members[j]])
            y = np.repeat([-1.0, 1.0], [members[i].size, members[j].size])
            f = np.concatenate([rows.scores[members[i], j - 1], rows.scores[members[j], i]])
        positions, coefficients = machines.expansion((i, j))
        beta[own] = 0.0
        beta[vectors[positions]] = coefficients
        yield _Machine(y, f, beta[own], limits[own] / machines.divisors[at], float(machines.intercepts[at]), epsilon)


class _Figures(NamedTuple):
    """What differs between the formulations."""

    room: Array  # how far each row is on the safe side of its constraint
    violation: float
    primal: float
    dual: float
    residual: float


def _check(settings: Settings, machine: _Machine) -> Optimality:
    half_norm = float(machine.beta @ (machine.f - machine.b)) / 2
    formulation = {"classify": _classification, "regress": _regression, "outliers": _one_class}[settings.task]
    room, violation, primal, dual, residual = formulation(settings, machine, half_norm)
    alpha = np.abs(machine.beta)
    at_bound = alpha >= AT_BOUND * machine.bound
    misses = -room[alpha == 0], np.abs(room[(alpha > 0) & ~at_bound]), room[at_bound]
    worst = [float(miss.max(initial=0.0)) + 0.0 for miss in misses]
    conditions = {name: {"rows": m.size, "worst": w} for name, m, w in zip(CONDITIONS, misses, worst, strict=True)}
    negative = (
        -machine.beta * machine.y if settings.task == "classify" else -machine.beta * (settings.task != "regress")
    )
    excess = float(np.maximum(alpha - machine.bound, negative).max(initial=0.0)) + 0.0
    is_feasible = max(residual, excess) <= ROUNDING * alpha.sum()
    satisfied = bool(is_feasible and max(violation, *worst) <= settings.tol * (1 + ROUNDING))
    return Optimality(satisfied, violation, primal, dual, max(0.0, primal - dual), residual, excess, conditions)


def _classification(settings: Settings, machine: _Machine, half_norm: float) -> _Figures:
    y, f, beta, bound = machine.y, machine.f, machine.beta, machine.bound
    room, total, residual = y * f - 1, float(np.abs(beta).sum()), abs(float(beta.sum()))
    sides = [_extremes(f[side] - sign, beta[side], bound[side], sign) for sign, side in ((1, y > 0), (-1, y < 0))]
    if settings.hard_margin:
        # Only a w that separates the classes is feasible: this one, stretched until the closest rows have margin 1.
        closest = float(f[y > 0].min() - f[y < 0].max()) / 2
        primal = half_norm / closest**2 if closest > 0 else math.inf
        return _Figures(room, max(map(_violation, sides)), primal, total - half_norm, residual)
    primal = half_norm + _loss(room, bound)
    if settings.nu is None:
        return _Figures(room, _violation(*sides), primal, total - half_norm, residual)
    mass = float(min(settings.nu * bound.sum(), 2 * bound[y > 0].sum(), 2 * bound[y < 0].sum()))
    return _Figures(room, max(map(_violation, sides)), primal - mass, -half_norm, max(residual, abs(total - mass)))


def _regression(settings: Settings, machine: _Machine, half_norm: float) -> _Figures:
    beta, bound, epsilon, errors = machine.beta, machine.bound, machine.epsilon, machine.f - machine.y
    total, residual = float(np.abs(beta).sum()), abs(float(beta.sum()))
    room = epsilon - np.where(beta == 0, np.abs(errors), -np.sign(beta) * errors)
    sides = [_extremes(errors + sign * epsilon, beta * (sign * beta > 0), bound, sign) for sign in (1, -1)]
    primal, dual = half_norm + _loss(epsilon - np.abs(errors), bound), float(machine.y @ beta) - half_norm
    if settings.nu is None:
        return _Figures(room, _violation(*sides), primal, dual - epsilon * total, residual)
    mass = settings.nu * float(bound.sum())
    # Where the multipliers do not use up their mass, the tube has no width and its two sides are one group.
    violation = max(map(_violation, sides)) if total >= mass * (1 - ROUNDING) else _violation(*sides)
    return _Figures(room, violation, primal + epsilon * mass, dual, max(residual, total - mass))


def _one_class(settings: Settings, machine: _Machine, half_norm: float) -> _Figures:
    f, beta, bound = machine.f, machine.beta, machine.bound
    mass = (settings.nu or 0.0) * float(bound.sum())
    primal = half_norm + machine.b * mass + _loss(f, bound)
    return _Figures(f, _violation(_extremes(f, beta, bound, 1)), primal, -half_norm, abs(float(beta.sum()) - mass))


def _loss(room: Array, bound: Array) -> float:
    return float(bound @ np.maximum(-room, 0))


def _extremes(errors: Array, beta: Array, bound: Array, sign: int) -> tuple[float, float]:
    """The highest error that can fall and the lowest that can rise, of betas between 0 and sign * bound."""
    can_shrink, can_grow = beta != 0, np.abs(beta) < AT_BOUND * bound
    falls, rises = (can_shrink, can_grow) if sign > 0 else (can_grow, can_shrink)
    return float(errors[falls].max(initial=-np.inf)), float(errors[rises].min(initial=np.inf))


def _violation(*group: tuple[float, float]) -> float:
    return max(0.0, max(high for high, _ in group) - min(low for _, low in group))
