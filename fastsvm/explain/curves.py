"""The points of the ROC, precision-recall and calibration curves."""

from typing import NamedTuple

import numpy as np

from fastsvm.arrays import Array

BINS = 10
Z = 1.959964  # the normal quantile of a 95% interval


class Ranking(NamedTuple):
    """What each threshold gives, from the highest score down."""

    false_positive_rate: Array
    recall: Array
    precision: Array

    @property
    def average_precision(self) -> float:
        return float((np.diff(self.recall, prepend=0) * self.precision).sum())


def ranking(is_positive: Array, scores: Array, weights: Array) -> Ranking | None:
    """None unless there are both positive and negative rows."""
    counts = weights > 0
    ranks = np.unique(-scores[counts], return_inverse=True)[1]
    hits = np.bincount(ranks, (weights * is_positive)[counts]).cumsum()
    false_alarms = np.bincount(ranks, (weights * ~is_positive)[counts]).cumsum()
    if not hits[-1] or not false_alarms[-1]:
        return None
    return Ranking(false_alarms / false_alarms[-1], hits / hits[-1], hits / (hits + false_alarms))


class Calibration(NamedTuple):
    """For each tenth of the range of probabilities that has rows."""

    predicted: Array  # the mean probability
    observed: Array  # the share of the rows where the event happened
    low: Array  # Wilson's 95% interval for that share
    high: Array


def calibration_bins(happened: Array, probabilities: Array, weights: Array) -> Calibration:
    weights = weights / weights.max()
    bins = np.minimum((probabilities * BINS).astype(np.intp), BINS - 1)
    is_filled = np.bincount(bins, weights**2) > 0

    def totals(values: Array) -> Array:
        return np.bincount(bins, values)[is_filled]

    sizes = totals(weights)
    observed = totals(weights * happened) / sizes
    rows = sizes**2 / totals(weights**2)  # as many rows of equal weight would be as precise
    centre = (rows * observed + Z**2 / 2) / (rows + Z**2)
    reach = Z * np.sqrt(rows * observed * (1 - observed) + Z**2 / 4) / (rows + Z**2)
    return Calibration(totals(weights * probabilities) / sizes, observed, centre - reach, centre + reach)
