"""Dealing rows into folds, for calibration and for cross-validation alike."""

import numpy as np

from fastsvm.arrays import Array


def deal(strata: Array, count: int, rng: np.random.Generator) -> Array:
    """Each row's fold. The rows of a stratum are shuffled and dealt out in turn, so each fold has its share of them."""
    folds = np.empty(strata.size, np.int64)
    folds[(strata + rng.random(strata.size)).argsort()] = np.arange(strata.size) % count
    return folds
