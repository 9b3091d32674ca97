"""From the scores of several machines to a score and a probability for each class."""

import math

import numpy as np

from fastsvm.arrays import Array
from fastsvm.model.machines import Machines
from fastsvm.runtime.compiling import inner, jit
from fastsvm.runtime.parallel_loops import shared
from fastsvm.runtime.threads import Threads

LEAST_PROBABILITY = 1e-7  # of a pair, which keeps the coupling's system regular


def class_scores(scores: Array, machines: Machines, break_ties: bool) -> Array:
    """Each class's own score against the rest or, from pairs, its votes.

    To break ties, a class's summed scores are squeezed to within 1/3 and added to its votes, as in scikit-learn.
    """
    if not machines.are_pairs:
        return scores
    votes = np.zeros((len(scores), machines.class_count))
    _count_votes(scores, machines.sides, break_ties, votes, np.empty(machines.class_count))
    return votes


@jit
def _count_votes(scores: Array, sides: Array, break_ties: bool, votes: Array, sums: Array) -> None:
    for row in range(scores.shape[0]):
        for code in range(sums.size):
            sums[code] = 0.0
        for machine in range(sides.shape[0]):
            negative = np.uint64(sides[machine, 0])
            positive = np.uint64(sides[machine, 1])
            score = scores[row, machine]
            votes[row, positive] += score >= 0
            votes[row, negative] += score < 0
            sums[positive] += score
            sums[negative] -= score
        if break_ties:
            for code in range(sums.size):
                votes[row, code] += sums[code] / (3 * (abs(sums[code]) + 1))


def probabilities(scores: Array, calibration: Array, machines: Machines, threads: Threads) -> Array:
    """Platt's sigmoid for each machine. Those against the rest are scaled to sum to 1.

    Those of pairs are joined by the second method of Wu, Lin and Weng (2004). With r[i, j] the chance of i against j,
    p minimises the sum of (r[j, i] p[i] - r[i, j] p[j])^2, and sums to 1.
    """
    if not machines.are_pairs:
        chances = (1 + np.tanh((scores * calibration[:, 0] + calibration[:, 1]) / 2)) / 2
        chances = chances.clip(LEAST_PROBABILITY, 1 - LEAST_PROBABILITY)
        return chances / chances.sum(axis=1, keepdims=True)
    classes = machines.class_count
    result = np.empty((len(scores), classes))
    cost = classes**2 * (8 + 0.03 * classes)
    systems = np.empty((threads.members(len(scores), cost), classes + 8, classes))  # spare rows keep threads apart
    threads.run(_couple, len(scores), cost, scores, machines.sides, calibration, systems, result)
    return result


@shared
def _couple(
    start: int, stop: int, member: int, scores: Array, sides: Array, calibration: Array, systems: Array, out: Array
) -> None:
    system = systems[member]
    classes = out.shape[1]
    for row in range(start, stop):
        p = out[row]
        for i in range(classes):
            system[i, i] = p[i] = 1.0  # adding 1 everywhere in the system changes the solution only by a factor
        for machine in range(sides.shape[0]):
            earlier = np.uint64(sides[machine, 0])
            later = np.uint64(sides[machine, 1])
            chance = 1 / (1 + math.exp(-scores[row, machine] * calibration[machine, 0] - calibration[machine, 1]))
            chance = min(max(chance, LEAST_PROBABILITY), 1 - LEAST_PROBABILITY)
            system[earlier, later] = 1 - chance * (1 - chance)
            system[earlier, earlier] += chance * chance
            system[later, later] += (1 - chance) * (1 - chance)
        if classes == 2:
            p[0] = 1 - chance
            p[1] = chance
        else:
            _solve_to_shares(system, p)


@inner
def _solve_to_shares(system: Array, p: Array) -> None:
    """Gaussian elimination on the upper triangle, since the system is positive definite."""
    size = p.size
    total = 0.0
    for i in range(size):
        for j in range(i + 1, size):
            factor = system[i, j] / system[i, i]
            pivots = system[i, j:]
            entries = system[j, j:]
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
