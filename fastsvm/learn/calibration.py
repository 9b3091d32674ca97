"""Platt scaling: a sigmoid from a machine's score to a probability, fitted on scores of held-out examples."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastsvm.jit import jit
from fastsvm.learn.formulations import Examples
from fastsvm.matrices import Array

FOLDS = 3
LEAST_PER_CLASS = 2 * FOLDS  # with fewer, a fold's machine says little about the whole one
# Held-out scores this clearly reversed are an artefact, as when a row that stands for many is held out while the same
# row with the other label stays in. Noise gives a slope near 0.
INVERTED = -0.5


class Copies(NamedTuple):
    """The user's rows behind a machine's examples. Several share an example where equal rows were merged."""

    examples: Array
    weights: Array


def calibrate(
    examples: Examples, copies: Copies, own: Array, refit: Callable[[int, Array, Array], Array], seed: int
) -> tuple[float, float]:
    """Slope and offset. `own` are the whole machine's scores.

    refit(fold, weights, scored) fits the examples with those weights, and returns the scores of those in `scored`.
    The slope is kept above 0: a higher score never lowers the probability, even where the scores are noise.
    """
    positive, count = examples.target[copies.examples] > 0, copies.examples.size
    scores = own = own[copies.examples]
    if LEAST_PER_CLASS <= np.count_nonzero(positive) <= count - LEAST_PER_CLASS:
        folds, scores = np.empty(count, np.int64), np.empty(count)
        folds[np.argsort(np.random.default_rng(seed).random(count) + positive)] = np.arange(count) % FOLDS
        for fold in range(FOLDS):
            held_out = folds == fold
            weights = np.bincount(copies.examples, copies.weights * ~held_out, examples.rows.size)
            scores[held_out] = refit(fold, weights, copies.examples[held_out])
    slope, offset = fit_sigmoid(scores, positive, copies.weights)
    if slope * np.abs(scores).mean() < INVERTED:
        slope, offset = fit_sigmoid(own, positive, copies.weights)
    return (slope, offset) if slope > 0 else (1e-9, fit_sigmoid(np.zeros(count), positive, copies.weights)[1])


def fit_sigmoid(scores: Array, positive: Array, weights: Array) -> tuple[float, float]:
    """Weighted maximum likelihood by damped Newton steps, with Platt's targets just inside 0 and 1."""
    positives = np.count_nonzero(positive)
    targets = np.where(positive, (positives + 1) / (positives + 2), 1 / (positive.size - positives + 2))
    weights, size = weights / weights.sum(), float(np.abs(scores).mean()) or 1.0
    slope, offset = _newton(scores / size, targets, weights)
    return slope / size, offset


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
