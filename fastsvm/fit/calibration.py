"""Platt scaling: a sigmoid from a machine's score to a probability, fitted on scores of held-out examples."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastsvm.arrays import Array
from fastsvm.fit.formulations import Examples
from fastsvm.runtime.compiling import inner, jit
from fastsvm.segments import Segments

FOLDS = 3
LEAST_PER_CLASS = 2 * FOLDS  # with fewer, a fold's machine says little about the whole one
# Held-out scores this clearly reversed are an artefact, as when a row that stands for many is held out while the same
# row with the other label stays in. Noise gives a slope near 0.
INVERTED = -0.5


class Copies(NamedTuple):
    """The user's rows behind a batch's examples. Several share an example where equal rows were merged."""

    segments: Segments
    examples: Array
    weights: Array


def calibrate(
    examples: Examples, copies: Copies, own: Array, refit: Callable[[Array, Array, Array], Array], seed: int
) -> Array:
    """Each machine's slope and offset. `own` are the whole machines' scores.

    refit(weights, folds, scored) fits the examples with each fold's row of weights, and returns the scores of those
    in `scored`, each from its fold. They come fold by fold.
    """
    runs, size, positive = copies.segments, examples.rows.size, examples.target[copies.examples] > 0
    own, positives = own[copies.examples], runs.totals(positive)
    scores, folds = own.copy(), np.empty(positive.size, np.int64)
    is_split = (np.minimum(positives, runs.sizes - positives) >= LEAST_PER_CLASS)[runs.owners]
    if is_split.any():
        draw = np.random.default_rng(seed).random(positive.size) + positive + 2 * runs.owners
        folds[draw.argsort()] = np.arange(positive.size) % FOLDS
        kept = copies.weights * is_split
        weights = np.array([np.bincount(copies.examples, kept * (folds != fold), size) for fold in range(FOLDS)])
        held_out = np.concatenate([(is_split & (folds == fold)).nonzero()[0] for fold in range(FOLDS)])
        scores[held_out] = refit(weights, folds[held_out], copies.examples[held_out])
    # Platt's targets lie just inside 0 and 1.
    high, low = (positives + 1) / (positives + 2), 1 / (runs.sizes - positives + 2)
    targets, sigmoids = np.where(positive, high[runs.owners], low[runs.owners]), np.empty((runs.count, 2))
    _fit_sigmoids(runs.edges, scores, own, targets, copies.weights / runs.totals(copies.weights)[runs.owners], sigmoids)
    return sigmoids


@jit
def _fit_sigmoids(edges: Array, held_out: Array, own: Array, targets: Array, weights: Array, out: Array) -> None:
    """The slope is kept above 0: a higher score never lowers the probability, even where the scores are noise."""
    for machine in range(out.shape[0]):
        run = slice(edges[machine], edges[machine + 1])
        slope, offset, size = _newton(held_out[run], targets[run], weights[run])
        if slope < INVERTED:
            slope, offset, size = _newton(own[run], targets[run], weights[run])
        if not slope > 0:
            chance = 0.0
            for at in range(edges[machine], edges[machine + 1]):
                chance += weights[at] * targets[at]
            slope, offset, size = 1e-9, math.log(chance / (1 - chance)), 1.0
        out[machine, 0], out[machine, 1] = slope / size, offset


@inner
def _newton(scores: Array, targets: Array, weights: Array) -> tuple[float, float, float]:
    """Weighted maximum likelihood by damped Newton steps. The slope is for scores over their mean size, given last."""
    size = 0.0
    for at in range(scores.size):
        size += abs(scores[at]) / scores.size
    size = size if size > 0 else 1.0
    slope, offset, slope_step, offset_step, best = 1.0, 0.0, 0.0, 0.0, math.inf
    for _ in range(200):
        loss = by_slope = by_offset = cross = 0.0
        slopes = offsets = 1e-12  # second derivatives, as is `cross`
        for at in range(scores.size):
            score = scores[at] / size
            logit = (slope - slope_step) * score + offset - offset_step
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
    return slope, offset, size
