"""From kernel values to the scores of the class pairs, and from those to classes and probabilities."""

import numpy as np

from fastsvm.jit import jit
from fastsvm.kernels.vectors import aligned, fma, lanes, load, padded, splat, total
from fastsvm.matrices import Array
from fastsvm.model.machines import Machines
from fastsvm.team import shared
from fastsvm.threads import Threads

LEAST_PROBABILITY = 1e-7  # of a pair, which keeps the coupling's system regular


class PairSums:
    """Turns kernel values into pair scores. Each value serves every pair that its vector takes part in."""

    def __init__(self, machines: Machines) -> None:
        self.starts = machines.starts
        # Each class's coefficients are padded with zeros to whole vectors, and their lines to a multiple of four.
        self.places = np.cumsum([0, *(padded(count, np.float64) for count in machines.counts.tolist())])
        lines = len(machines.coefficients)
        shape = -(-lines // 4) * 4, int(self.places[-1])
        self.coefficients = aligned(shape[0] * shape[1], np.float64).reshape(shape)
        self.coefficients.fill(0)
        shifts = np.repeat((self.places - self.starts)[:-1], machines.counts)
        self.coefficients[:lines, np.arange(shifts.size) + shifts] = machines.coefficients

    def buffer(self, rows: int, width: int) -> Array:
        """For rows of kernel values. The padding reads on into the next row, so a spare one ends it."""
        return np.zeros((rows + 1, max(width, padded(1, np.float64))))

    def add(self, values: Array, scores: Array, threads: Threads) -> None:
        tables = self.coefficients, self.starts, self.places
        threads.run(_add_pair_sums, len(scores), 0.1 * self.coefficients.size, values, *tables, scores, unit=16)


@shared
def _add_pair_sums(
    start: int, stop: int, _: int, values: Array, coefficients: Array, starts: Array, places: Array, scores: Array
) -> None:
    """Four lines of coefficients at a time share each load of the values."""
    classes, step = starts.size - 1, coefficients.shape[1]
    for own in range(classes):
        for first in range(0, coefficients.shape[0], 4):
            for row in range(start, stop):
                a = b = c = d = splat(values, 0.0)
                for at in range(0, places[own + 1] - places[own], lanes(values)):
                    kernel, weights = (
                        load(values, row * values.shape[1] + starts[own] + at),
                        first * step + places[own] + at,
                    )
                    a = fma(load(coefficients, weights), kernel, a)
                    b = fma(load(coefficients, weights + step), kernel, b)
                    c = fma(load(coefficients, weights + 2 * step), kernel, c)
                    d = fma(load(coefficients, weights + 3 * step), kernel, d)
                sums = total(a), total(b), total(c), total(d)
                for line in range(first, min(first + 4, max(1, classes - 1))):
                    i, j = (line, own) if line < own else (own, line + 1)
                    scores[row, i * (2 * classes - i - 1) // 2 + j - i - 1] += sums[line - first]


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
            own_votes, own_sum = votes[row, i], sums[row, i]
            for j in range(i + 1, votes.shape[1]):
                score = scores[row, pair]
                votes[row, j] += score >= 0
                own_votes += score < 0
                own_sum -= score
                sums[row, j] += score
                pair += 1
            votes[row, i], sums[row, i] = own_votes, own_sum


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
