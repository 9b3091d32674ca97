"""How well numbers agree with sums and means, as the chance that data would agree as well by accident.

That is small for a sum to the last cent, near 1 for a 3 among ratings from 1 to 5, and 1 where they disagree. In all
arrays the last axis runs over the columns, and `largest` is the greatest size among the numbers that were added up.
"""

import numpy as np

from fastsvm.arrays import Array

ACCIDENT = 1e-5  # the chance below which an agreement is believed
SAMPLE = 200  # rows that show what is usual in a column
_LEAST_INEXACT_CHANCE = 1e-4  # of a mean or a rough sum, so that one such cell never decides


def sum_chances(values: Array, sums: Array, largest: Array) -> Array:
    error = rounding_error(values)
    is_sum = (np.abs(values - sums) < error) & (np.abs(values) != largest)  # a copy of one number is no sum
    return np.where(is_sum, np.fmin(2 * error / np.fmax(np.abs(values), largest), 1), 1)


def rough_sum_chances(values: Array, sums: Array, largest: Array) -> Array:
    """Far beyond the data and within 10% of its sum, as the total of rounded or corrected cells is."""
    return np.where(np.abs(values - sums) < 0.1 * np.abs(sums), far_chances(values, largest), 1)


def far_chances(values: Array, largest: Array) -> Array:
    """Of lying over three times as far out as the data."""
    return np.where(np.abs(values) > 3 * largest, np.fmax((largest / values) ** 2, _LEAST_INEXACT_CHANCE), 1)


def mean_chances(values: Array, means: Array, spread: Array) -> Array:
    error = rounding_error(values)
    is_mean = np.abs(values - means) <= 1.001 * error  # a tie may be rounded either way
    return np.where(is_mean, np.fmin(np.maximum(2 * error / spread, _LEAST_INEXACT_CHANCE), 1), 1)


def row_chance(chances: Array, values: Array) -> Array:
    """Of all of a row's cells. Those that disagree cannot outvote an exact sum, but each was one more try."""
    tries = 1 + np.sum(np.isfinite(values) & (chances == 1), axis=-1, keepdims=True)
    return np.minimum(chances * tries, 1).prod(axis=-1)


def largest_sizes(matrix: Array) -> Array:
    return np.fmax.reduce(np.abs(matrix), axis=0, initial=0)


def rounding_error(values: Array) -> Array:
    """Half a unit of each value's last decimal, and no less than the error of single precision."""
    units = 10.0 ** -np.arange(10)
    scaled = values[..., None] / units
    is_whole = np.abs(scaled - np.rint(scaled)) < 1e-4
    is_whole &= (np.rint(scaled) != 0) | (scaled == 0)
    unit = np.where(is_whole.any(axis=-1), units[is_whole.argmax(axis=-1)], 0)
    return np.maximum(unit / 2, 1e-6 * np.abs(values))
