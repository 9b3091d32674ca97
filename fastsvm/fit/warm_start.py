"""A starting point from an earlier model. It only saves time: any start leads to the same optimum."""

import numpy as np

from fastsvm.arrays import Array
from fastsvm.fit.batches import Batch
from fastsvm.fit.formulations import Examples, bounds
from fastsvm.fit.preparation import Prepared
from fastsvm.kernels.gram import Gram
from fastsvm.model.model import Model
from fastsvm.preprocess.duplicates import Duplicates
from fastsvm.runtime.threads import Threads
from fastsvm.settings import Settings


class WarmStart:
    """Support vectors are matched by row number, so new rows belong at the end. Classes are matched by label."""

    def __init__(self, model: Model, data: Prepared, duplicates: Duplicates | None) -> None:
        self.model, self.data, self.duplicates = model, data, duplicates
        self.rows = np.searchsorted(data.rows, model.machines.support).clip(max=data.rows.size - 1)
        self.found = data.rows[self.rows] == model.machines.support
        old, new = ([None] if classes is None else classes.tolist() for classes in (model.classes, data.classes))
        codes = {label: code for code, label in enumerate(old)}
        self.old_codes = [codes.get(label, -1) for label in new]
        self.divisors = dict(zip(model.machines.pairs, model.machines.divisors, strict=True))

    def guess(self, batch: Batch, examples: Examples, settings: Settings, gram: Gram, threads: Threads) -> Array | None:
        """Each example's coefficient as a signed share of its bound."""
        if self.model.settings.task != settings.task:
            return None
        parts = zip(batch.tolist(), map(examples.take, examples.segments), strict=True)
        return np.concatenate([self._guess_one(pair, own, settings, gram, threads) for pair, own in parts])

    def _guess_one(
        self, pair: list[int], examples: Examples, settings: Settings, gram: Gram, threads: Threads
    ) -> Array:
        old = self.old_codes[pair[0]], self.old_codes[pair[1]]
        if old not in self.divisors:
            return np.zeros(examples.rows.size)
        positions, coefficients = self.model.machines.expansion(old)
        positions, coefficients = positions[self.found[positions]], coefficients[self.found[positions]]
        rows, limits = self.rows[positions], self.model.machines.bounds[positions] / self.divisors[old]
        shares = coefficients / np.where(np.isinf(limits), np.abs(coefficients).max(initial=0), limits)
        weights = self.data.weights[rows]
        rows = rows if self.duplicates is None else self.duplicates.first[rows]
        places = np.searchsorted(examples.rows, rows).clip(max=examples.rows.size - 1)
        amounts = shares * weights * (examples.rows[places] == rows)
        guess = np.bincount(places, amounts, examples.rows.size) / examples.weights
        if settings.nu is None and not settings.hard_margin and settings.C != self.model.settings.C:
            guess *= _best_length(guess, examples, settings, gram, threads)
        return guess


def _best_length(guess: Array, examples: Examples, settings: Settings, gram: Gram, threads: Threads) -> float:
    """Growing with C suits alphas that sit on their bound, but overshoots free ones. Take the best point on the ray."""
    support = np.flatnonzero(guess)
    if not support.size:
        return 1.0
    _, rows, target, weights = examples.take(support)
    beta = guess[support] * bounds(settings, weights)
    dtype = np.float32 if gram.float32_error() * np.abs(beta).max() < 1e-3 else np.float64
    curvature = (beta * gram.sums(rows, rows, beta, dtype, threads)[:, 0]).sum()
    slope = (beta * target).sum() - (settings.epsilon or 0.0) * np.abs(beta).sum()
    return float(np.clip(slope / curvature, 0, 1)) if curvature > 0 else 1.0
