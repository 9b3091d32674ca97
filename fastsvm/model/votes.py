"""From kernel values to the scores of the class pairs, and from those to classes and probabilities."""

import numpy as np

from fastsvm.jit import jit, jit_sums
from fastsvm.matrices import Array

LEAST_PROBABILITY = 1e-7  # of a pair, which keeps the coupling's system regular


@jit_sums
def add_pair_sums(values: Array, coefficients: Array, starts: Array, scores: Array) -> None:
    """Add to each row's pair scores its kernel values times the coefficients. Each value serves every pair."""
    classes = starts.size - 1
    for own in range(classes):
        first, last = starts[own], starts[own + 1]
        for line in range(coefficients.shape[0]):
            i, j = (line, own) if line < own else (own, line + 1)
            pair, weights = i * (2 * classes - i - 1) // 2 + j - i - 1, coefficients[line, first:last]
            for row in range(scores.shape[0]):
                total, kernel = 0.0, values[row, first:last]
                for at in range(weights.size):
                    total += weights[at] * kernel[at]
                scores[row, pair] += total


def class_scores(scores: Array, classes: int, break_ties: bool) -> Array:
    """Each class's votes. To break ties, plus its summed scores squeezed to within 1/3, as in scikit-learn."""
    votes, sums = np.zeros((len(scores), classes)), np.zeros((len(scores), classes))
    _count(scores, votes, sums)
    return votes + sums / (3 * (np.abs(sums) + 1)) if break_ties else votes


@jit
def _count(scores: Array, votes: Array, sums: Array) -> None:
    for row in range(scores.shape[0]):
        pair = 0
        for i in range(votes.shape[1]):
            for j in range(i + 1, votes.shape[1]):
                score = scores[row, pair]
                votes[row, j if score >= 0 else i] += 1
                sums[row, i] -= score
                sums[row, j] += score
                pair += 1


def sigmoid(x: Array) -> Array:
    return np.exp(-np.logaddexp(0, -x))


def probabilities(scores: Array, calibration: Array, classes: int) -> Array:
    """Platt's sigmoid for each pair, joined by the second method of Wu, Lin and Weng (2004).

    With r[i, j] the chance of i against j, p minimises the sum of (r[j, i] p[i] - r[i, j] p[j])^2, and sums to 1.
    """
    later = sigmoid(scores * calibration[:, 0] + calibration[:, 1]).clip(LEAST_PROBABILITY, 1 - LEAST_PROBABILITY)
    if classes == 2:
        return np.hstack([1 - later, later])
    i, j = np.triu_indices(classes, 1)
    chances = np.zeros((len(scores), classes, classes))
    chances[:, i, j], chances[:, j, i] = 1 - later, later
    system = 1 - chances * chances.transpose(0, 2, 1)  # adding 1 everywhere changes the solution only by a factor
    system[:, range(classes), range(classes)] += np.square(chances).sum(axis=1)
    solution = np.linalg.solve(system, np.ones((len(scores), classes, 1)))[..., 0].clip(min=0)
    return solution / solution.sum(axis=1, keepdims=True)
