"""Platt's sigmoid, from a score to a probability, by weighted maximum likelihood."""

import math

import numpy as np

from fastsvm.arrays import Array
from fastsvm.runtime.compiling import inner, jit
from fastsvm.segments import Segments

MAX_STEPS = 200


def fit_sigmoids(
    segments: Segments, scores: Array, fallback: Array, least_slopes: Array, is_positive: Array, weights: Array
) -> Array:
    """Each machine's slope and offset.

    It takes the `fallback` scores where its `scores` give less than its least slope, per standard deviation.
    """
    owners = segments.owners
    positives = segments.totals(is_positive)
    negatives = segments.sizes - positives
    # Platt's targets lie just inside 0 and 1, by Laplace's rule of succession.
    targets = np.where(is_positive, ((positives + 1) / (positives + 2))[owners], (1 / (negatives + 2))[owners])
    shares = weights / segments.totals(weights)[owners]
    sigmoids = np.empty((segments.count, 2))
    _fit_each(segments.edges, scores, fallback, least_slopes, targets, shares, sigmoids)
    return sigmoids


@jit
def _fit_each(
    edges: Array, scores: Array, fallback: Array, least_slopes: Array, targets: Array, shares: Array, out: Array
) -> None:
    """The slope is kept above 0: a higher score never lowers the probability, even where the scores are noise."""
    for machine in range(out.shape[0]):
        own = slice(edges[machine], edges[machine + 1])
        mean, deviation = _moments(scores[own], shares[own])
        slope, offset = _newton(scores[own], mean, deviation, targets[own], shares[own])
        if slope < least_slopes[machine]:
            mean, deviation = _moments(fallback[own], shares[own])
            slope, offset = _newton(fallback[own], mean, deviation, targets[own], shares[own])
        if slope > 0:
            out[machine, 0] = slope / deviation
            out[machine, 1] = offset - slope * mean / deviation
        else:
            base_rate = _moments(targets[own], shares[own])[0]
            out[machine, 0] = 1e-9
            out[machine, 1] = math.log(base_rate / (1 - base_rate))


@inner
def _moments(values: Array, shares: Array) -> tuple[float, float]:
    """The mean and the standard deviation. Values that differ by no more than rounding get a deviation of 1."""
    mean = 0.0
    for at in range(values.size):
        mean += shares[at] * values[at]
    variance = 0.0
    for at in range(values.size):
        variance += shares[at] * (values[at] - mean) ** 2
    deviation = math.sqrt(variance)
    return mean, deviation if deviation > 1e-9 * abs(mean) else 1.0


@inner
def _newton(scores: Array, mean: float, deviation: float, targets: Array, shares: Array) -> tuple[float, float]:
    """The slope and the offset for standardised scores. A Newton step that raises the loss is halved."""
    slope = 0.0
    offset = 0.0
    slope_step = offset_step = 0.0
    least_loss = math.inf
    for _ in range(MAX_STEPS):
        loss = by_slope = by_offset = 0.0  # and its first derivatives
        by_slope_twice = by_offset_twice = 1e-12
        by_both = 0.0
        for at in range(scores.size):
            score = (scores[at] - mean) / deviation
            logit = (slope - slope_step) * score + offset - offset_step
            small = math.exp(-abs(logit))
            chance = (1.0 if logit > 0 else small) / (1 + small)
            loss += shares[at] * (max(logit, 0.0) + math.log(1 + small) - targets[at] * logit)
            residual = shares[at] * (chance - targets[at])
            by_slope += residual * score
            by_offset += residual
            curvature = shares[at] * chance * (1 - chance)
            by_slope_twice += curvature * score * score
            by_both += curvature * score
            by_offset_twice += curvature
        if not loss <= least_loss:
            slope_step /= 2
            offset_step /= 2
            continue
        least_loss = loss
        slope -= slope_step
        offset -= offset_step
        determinant = by_slope_twice * by_offset_twice - by_both * by_both
        slope_step = (by_offset_twice * by_slope - by_both * by_offset) / determinant
        offset_step = (by_slope_twice * by_offset - by_both * by_slope) / determinant
        if not slope_step * by_slope + offset_step * by_offset > 1e-10:
            break
    return slope, offset
