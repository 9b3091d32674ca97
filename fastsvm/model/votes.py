"""From the scores of the class pairs to classes and probabilities."""

import math

import numpy as np

from fastsvm.arrays import Array
from fastsvm.runtime.compiling import inner, jit
from fastsvm.runtime.parallel_loops import shared
from fastsvm.runtime.threads import Threads

LEAST_PROBABILITY = 1e-7  # of a pair, which keeps the coupling's system regular


def class_scores(scores: Array, classes: int, break_ties: bool) -> Array:
    """Each class's votes. To break ties, plus its summed scores squeezed to within 1/3, as in scikit-learn."""
    votes = np.zeros((len(scores), classes))
    _count(scores, break_ties, votes, np.empty(classes))
    return votes


@jit
def _count(scores: Array, break_ties: bool, votes: Array, sums: Array) -> None:
    for row in range(scores.shape[0]):
        pair = 0
        for i in range(sums.size):
            sums[i] = 0.0
        for i in range(sums.size):
            own_votes, own_sum = votes[row, i], sums[i]
            for j in range(i + 1, sums.size):
                score = scores[row, pair]
                votes[row, j] += score >= 0
                own_votes += score < 0
                own_sum -= score
                sums[j] += score
                pair += 1
            votes[row, i] = own_votes + own_sum / (3 * (abs(own_sum) + 1)) if break_ties else own_votes


def probabilities(scores: Array, calibration: Array, classes: int, threads: Threads) -> Array:
    """Platt's sigmoid for each pair, joined by the second method of Wu, Lin and Weng (2004).

    With r[i, j] the chance of i against j, p minimises the sum of (r[j, i] p[i] - r[i, j] p[j])^2, and sums to 1.
    """
    result, cost = np.empty((len(scores), classes)), classes**2 * (8 + 0.03 * classes)
    systems = np.empty((threads.members(len(scores), cost), classes + 8, classes))  # spare rows keep threads apart
    threads.run(_couple, len(scores), cost, scores, calibration, systems, result)
    return result


@shared
def _couple(start: int, stop: int, member: int, scores: Array, calibration: Array, systems: Array, out: Array) -> None:
    system, classes = systems[member], out.shape[1]
    for row in range(start, stop):
        pair, p = 0, out[row]
        for i in range(classes):
            system[i, i] = p[i] = 1.0  # adding 1 everywhere in the system changes the solution only by a factor
        for i in range(classes):
            for j in range(i + 1, classes):
                later = 1 / (1 + math.exp(-scores[row, pair] * calibration[pair, 0] - calibration[pair, 1]))
                later = min(max(later, LEAST_PROBABILITY), 1 - LEAST_PROBABILITY)
                system[i, j] = 1 - later * (1 - later)
                system[i, i] += later * later
                system[j, j] += (1 - later) * (1 - later)
                pair += 1
        if classes == 2:
            p[0], p[1] = 1 - later, later
        else:
            _solve_to_shares(system, p)


@inner
def _solve_to_shares(system: Array, p: Array) -> None:
    """Gaussian elimination on the upper triangle, since the system is positive definite."""
    size, total = p.size, 0.0
    for i in range(size):
        for j in range(i + 1, size):
            factor, pivots, entries = system[i, j] / system[i, i], system[i, j:], system[j, j:]
            p[j] -= factor * p[i]
            for at in range(entries.size):
                entries[at] -= factor * pivots[at]
    for i in range(size - 1, -1, -1):
        for j in range(i + 1, size):
            p[i] -= system[i, j] * p[j]
        p[i] /= system[i, i]
        total += max(p[i], 0.0)
    for i in range(size):
        p[i] = max(p[i], 0.0) / total
