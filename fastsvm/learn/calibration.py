"""Platt scaling: a sigmoid from a machine's score to a probability, fitted on scores of held-out examples."""

from collections.abc import Callable

import numpy as np

from fastsvm.errors import DataError
from fastsvm.learn.formulations import Examples
from fastsvm.matrices import Array
from fastsvm.model.votes import sigmoid

FOLDS = 3
LEAST_PER_CLASS = 2 * FOLDS  # with fewer, a fold's machine says little about the whole one


def calibrate(examples: Examples, score: Callable[[int | None, Array], Array], seed: int) -> tuple[float, float]:
    """Slope and offset. score(fold, held_out) scores those examples, after a refit without them if given a fold."""
    positive, count = examples.target > 0, examples.rows.size
    if LEAST_PER_CLASS <= np.count_nonzero(positive) <= count - LEAST_PER_CLASS:
        folds, scores = np.empty(count, np.int64), np.empty(count)
        folds[np.lexsort((np.random.default_rng(seed).random(count), positive))] = np.arange(count) % FOLDS
        try:
            for fold in range(FOLDS):
                scores[folds == fold] = score(fold, folds == fold)
        except DataError:  # a fold can lack the margin that the whole has
            pass
        else:
            return fit_sigmoid(scores, positive, examples.weights)
    return fit_sigmoid(score(None, np.ones(count, np.bool_)), positive, examples.weights)


def fit_sigmoid(scores: Array, positive: Array, weights: Array) -> tuple[float, float]:
    """Weighted maximum likelihood by damped Newton steps, with Platt's targets just inside 0 and 1.

    The slope is kept above 0: a higher score never lowers the probability, even where the scores are noise.
    """
    positives = np.count_nonzero(positive)
    targets = np.where(positive, (positives + 1) / (positives + 2), 1 / (positive.size - positives + 2))
    weights, size = weights / weights.sum(), float(np.abs(scores).mean()) or 1.0
    scores, prior = scores / size, float((weights * targets).sum())
    flat = 1e-6, float(np.log(prior / (1 - prior)))

    def loss(slope: float, offset: float) -> float:
        logits = slope * scores + offset
        return float((weights * (np.logaddexp(0, logits) - targets * logits)).sum())

    point = np.array([1.0, 0.0])
    current = loss(*point)
    for _ in range(100):
        chances = sigmoid(point[0] * scores + point[1])
        residuals, curvatures = weights * (chances - targets), weights * chances * (1 - chances)
        gradient, cross = np.array([(residuals * scores).sum(), residuals.sum()]), (curvatures * scores).sum()
        hessian = [[(curvatures * scores * scores).sum() + 1e-12, cross], [cross, curvatures.sum() + 1e-12]]
        step = np.linalg.solve(hessian, gradient)
        if step @ gradient < 1e-10:
            break
        while (trial := loss(*(point - step))) > current and np.abs(step).max() > 1e-12:
            step /= 2
        point, current = point - step, trial
    slope, offset = point.tolist() if point[0] > 0 else flat
    return slope / size, offset
