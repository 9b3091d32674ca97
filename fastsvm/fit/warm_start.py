"""A starting point from an earlier model. It only saves time: any start leads to the same optimum."""

from typing import Protocol

import numpy as np

from fastsvm.arrays import Array
from fastsvm.fit.batches import Batch
from fastsvm.fit.examples import Examples
from fastsvm.fit.formulations import Formulation
from fastsvm.fit.preparation import Prepared
from fastsvm.fit.solving import Solver
from fastsvm.model.machines import REST
from fastsvm.model.model import Model
from fastsvm.preprocess.duplicates import Duplicates


class Start(Protocol):
    def guess(self, batch: Batch, examples: Examples, formulation: Formulation, solver: Solver) -> Array | None:
        """Each example's coefficient as a signed share of its bound; None for a cold start."""


class WarmStart:
    """Support vectors are matched by row number, so new rows belong at the end. Classes are matched by label."""

    def __init__(self, model: Model, data: Prepared, sides: Array, duplicates: Duplicates | None) -> None:
        self.model = model
        self.data = data
        self.duplicates = duplicates
        numbers = model.machines.solved.vector_numbers
        self.rows = np.searchsorted(data.rows, numbers).clip(max=data.rows.size - 1)
        self.is_found = data.rows[self.rows] == numbers
        old_machines = {labels: at for at, labels in enumerate(_labelled(model.machines.sides, model.classes))}
        self.old_machines = [old_machines.get(labels) for labels in _labelled(sides, data.classes)]

    def guess(self, batch: Batch, examples: Examples, formulation: Formulation, solver: Solver) -> Array | None:
        if self.model.machines.solved.dual is None or self.model.settings.task != formulation.settings.task:
            return None
        has_new_c = formulation.is_penalised and formulation.settings.C != self.model.settings.C
        guesses = []
        for machine, segment in zip(batch.tolist(), examples.segments, strict=True):
            own = examples.take(segment)
            guess = self._old_shares(self.old_machines[machine], own)
            guesses.append(guess * _best_length(guess, own, formulation, solver) if has_new_c else guess)
        return np.concatenate(guesses)

    def _old_shares(self, old_machine: int | None, examples: Examples) -> Array:
        dual = self.model.machines.solved.dual
        if old_machine is None or dual is None:
            return np.zeros(examples.rows.size)
        positions, coefficients = self.model.machines.solved.terms.of_machine(old_machine)
        coefficients = coefficients[self.is_found[positions]]
        positions = positions[self.is_found[positions]]
        bounds = dual.bounds[positions] / dual.divisors[old_machine]
        shares = coefficients / np.where(np.isinf(bounds), np.abs(coefficients).max(initial=0), bounds)
        rows = self.rows[positions]
        amounts = shares * self.data.weights[rows]
        if self.duplicates is not None:
            rows = self.duplicates.first[rows]
        places = np.searchsorted(examples.rows, rows).clip(max=examples.rows.size - 1)
        return np.bincount(places, amounts * (examples.rows[places] == rows), examples.rows.size) / examples.weights


def _labelled(sides: Array, classes: Array | None) -> list[tuple[object, ...]]:
    """Each machine's sides as labels, with None for the rest."""
    labels = [None] if classes is None else classes.tolist()
    return [tuple(None if code == REST else labels[code] for code in pair) for pair in sides.tolist()]


def _best_length(guess: Array, examples: Examples, formulation: Formulation, solver: Solver) -> float:
    """Growing with C suits alphas that sit on their bound, but overshoots free ones. Take the best point on the ray."""
    support = np.flatnonzero(guess)
    if not support.size:
        return 1.0
    _, rows, target, weights = examples.take(support)
    beta = guess[support] * formulation.bounds(weights)
    dtype = np.float32 if solver.gram.float32_error() * np.abs(beta).max() < 1e-3 else np.float64
    curvature = (beta * solver.gram.sums(rows, rows, beta, dtype, solver.threads)[:, 0]).sum()
    slope = (beta * target).sum() - formulation.epsilon * np.abs(beta).sum()
    return float(np.clip(slope / curvature, 0, 1)) if curvature > 0 else 1.0
