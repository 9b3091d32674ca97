"""The points of a calibration curve: how often an event happens, against the probability that it was given."""

from typing import NamedTuple

import numpy as np

from fastsvm.arrays import Array

BINS = 10
Z = 1.959964  # the normal quantile of a 95% interval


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
