"""Platt scaling: a sigmoid from a machine's score to a probability, fitted on scores of held-out examples."""

import math
from collections.abc import Callable

import numpy as np

from fastsvm.jit import jit
from fastsvm.learn.formulations import Examples
from fastsvm.matrices import Array

FOLDS = 3
LEAST_PER_CLASS = 2 * FOLDS  # with fewer, a fold's machine says little about the whole one


def calibrate(examples: Examples, own: Array, refit: Callable[[int, Array], Array], seed: int) -> tuple[float, float]:
    """Slope and offset. refit(fold, held_out) scores those examples without them; `own` are the whole machine's."""
    positive, count, scores = examples.target > 0, own.size, own
    if LEAST_PER_CLASS <= np.count_nonzero(positive) <= count - LEAST_PER_CLASS:
        folds, scores = np.empty(count, np.int64), np.empty(count)
        folds[np.argsort(np.random.default_rng(seed).random(count) + positive)] = np.arange(count) % FOLDS
        for fold in range(FOLDS):
            scores[folds == fold] = refit(fold, folds == fold)
    return fit_sigmoid(scores, positive, examples.weights)


def fit_sigmoid(scores: Array, positive: Array, weights: Array) -> tuple[float, float]:
    """Weighted maximum likelihood by damped Newton steps, with Platt's targets just inside 0 and 1.

    The slope is kept above 0: a higher score never lowers the probability, even where the scores are noise.
    """
    positives = np.count_nonzero(positive)
    targets = np.where(positive, (positives + 1) / (positives + 2), 1 / (positive.size - positives + 2))
    weights, size = weights / weights.sum(), float(np.abs(scores).mean()) or 1.0
    slope, offset = _newton(scores / size, targets, weights)
    if slope > 0:
        return slope / size, offset
    prior = float((weights * targets).sum())
    return 1e-6 / size, math.log(prior / (1 - prior))


@jit
def _newton(scores: Array, targets: Array, weights: Array) -> tuple[float, float]:
    slope, offset, slope_step, offset_step, best = 1.0, 0.0, 0.0, 0.0, math.inf
    for _ in range(200):
        loss = by_slope = by_offset = cross = 0.0
        slopes = offsets = 1e-12  # second derivatives, as is `cross`
        for at in range(scores.size):
            score, logit = scores[at], (slope - slope_step) * scores[at] + offset - offset_step
            small = math.exp(-abs(logit))
            chance = (1.0 if logit > 0 else small) / (1 + small)
            loss += weights[at] * (max(logit, 0.0) + math.log(1 + small) - targets[at] * logit)
            residual, curvature = weights[at] * (chance - targets[at]), weights[at] * chance * (1 - chance)
            by_slope, by_offset = by_slope + residual * score, by_offset + residual
            slopes, cross, offsets = slopes + curvature * score * score, cross + curvature * score, offsets + curvature
        if not loss <= best:
            slope_step, offset_step = slope_step / 2, offset_step / 2
            continue
        slope, offset, best = slope - slope_step, offset - offset_step, loss
        determinant = slopes * offsets - cross * cross
        slope_step = (offsets * by_slope - cross * by_offset) / determinant
        offset_step = (slopes * by_offset - cross * by_slope) / determinant
        if not slope_step * by_slope + offset_step * by_offset > 1e-10:
            break
    return slope, offset
