"""Platt's sigmoid, from a score to a probability, by weighted maximum likelihood."""

import math

import numpy as np

from fastsvm.arrays import Array
from fastsvm.runtime.compiling import inner, jit
from fastsvm.segments import Segments

# Held-out scores this clearly reversed are an artefact, as when a row that stands for many is held out while the same
# row with the other label stays in. Noise gives a slope near 0.
INVERTED = -0.5


def fit_sigmoids(segments: Segments, scores: Array, fallback: Array, is_positive: Array, weights: Array) -> Array:
    """Each machine's slope and offset. It takes the `fallback` scores where its `scores` come out reversed."""
    owners = segments.owners
    positives = segments.totals(is_positive)
    negatives = segments.sizes - positives
    # Platt's targets lie just inside 0 and 1, by Laplace's rule of succession.
    targets = np.where(is_positive, ((positives + 1) / (positives + 2))[owners], (1 / (negatives + 2))[owners])
    sigmoids = np.empty((segments.count, 2))
    _fit_each(segments.edges, scores, fallback, targets, weights / segments.totals(weights)[owners], sigmoids)
    return sigmoids


@jit
def _fit_each(edges: Array, scores: Array, fallback: Array, targets: Array, weights: Array, out: Array) -> None:
    """The slope is kept above 0: a higher score never lowers the probability, even where the scores are noise."""
    for machine in range(out.shape[0]):
        own = slice(edges[machine], edges[machine + 1])
        slope, offset, size = _newton(scores[own], targets[own], weights[own])
        if slope < INVERTED:
            slope, offset, size = _newton(fallback[own], targets[own], weights[own])
        if not slope > 0:
            chance = 0.0
            for at in range(edges[machine], edges[machine + 1]):
                chance += weights[at] * targets[at]
            slope, offset, size = 1e-9, math.log(chance / (1 - chance)), 1.0
        out[machine, 0] = slope / size
        out[machine, 1] = offset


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
