"""From one value per support vector to one sum per machine. A value serves every pair that its vector takes part in."""

from typing import Any, NamedTuple

import numpy as np

from fastsvm.arrays import LINE, Array
from fastsvm.kernels.tile.vectors import load_half, padded, splat_half, store, to_next_line
from fastsvm.runtime.compiling import inner, jit_brief
from fastsvm.runtime.parallel_loops import shared
from fastsvm.runtime.threads import Threads
from fastsvm.segments import ranges

ONE = np.uint64(1)  # an unsigned index needs no test for being negative
LANES = padded(1, np.float64) // 2  # rows that are summed together: half a vector, so that their values stay in cache
FEW_ROWS = LANES // 4  # up to this many are quicker one by one than in lanes


def pair_number(i: Any, j: Any, count: int) -> Any:
    """The machine of classes i < j."""
    return i * (2 * count - i - 1) // 2 + j - i - 1


_pair_number = inner(pair_number)


class Terms(NamedTuple):
    """The non-zero coefficients, as CSR with a row for each machine and a column for each vector."""

    starts: Array  # where each machine's terms begin, and where the last one's end
    positions: Array  # of each term's vector, as uint32
    coefficients: Array

    @classmethod
    def of(cls, machines: int, owners: Array, positions: Array, coefficients: Array) -> "Terms":
        """From each term's machine, vector and coefficient, in any order."""
        order = ((owners << 32) + positions).argsort(kind="stable")
        starts = owners[order].searchsorted(np.arange(machines + 1))
        return cls(starts, positions[order].astype(np.uint32), coefficients[order])

    def owners(self) -> Array:
        """The machine of each term."""
        return np.arange(self.starts.size - 1).repeat(self.starts[1:] - self.starts[:-1])

    def of_machine(self, machine: int) -> tuple[Array, Array]:
        """The positions of one machine's vectors, and their coefficients."""
        own = slice(self.starts[machine], self.starts[machine + 1])
        return self.positions[own].astype(np.intp), self.coefficients[own]

    def take(self, machines: Array) -> "Terms":
        """Those of some machines only."""
        sizes = self.starts[machines + 1] - self.starts[machines]
        kept = ranges(self.starts[machines], sizes)
        return Terms(np.append(0, sizes.cumsum()), self.positions[kept], self.coefficients[kept])

    def add_sums(self, values: Array, scores: Array, threads: Threads) -> None:
        """scores[row, machine] += the machine's coefficients @ values[row]. Rows do not affect each other's bits."""
        cost = 0.15 * self.positions.size + 0.3 * values.shape[1]
        room = (values.shape[1] + 1) * LANES + LINE if len(scores) > FEW_ROWS else 0
        work = np.empty((threads.members(len(scores), cost), room))
        threads.run(_add_sums, len(scores), cost, *self, values, scores, work, unit=LANES)

    def outright_winner(self, values: Array, intercepts: Array, classes: int) -> int:
        """For one row of values, the class that wins all of its pairs, or -1. It scores two pairs per class."""
        return _outright_winner(*self, values, intercepts, classes)


@shared
def _add_sums(
    start: int,
    stop: int,
    member: int,
    starts: Array,
    positions: Array,
    coefficients: Array,
    values: Array,
    scores: Array,
    all_work: Array,
) -> None:
    """Odd and even terms have a sum each, so that neither waits for its last addition."""
    work = all_work[member, to_next_line(all_work[member]) :]
    spare = values.shape[1] * LANES
    while stop - start > FEW_ROWS:
        count = min(LANES, stop - start)
        _transpose(values, start, count, work)
        for machine in range(starts.size - 1):
            even = odd = splat_half(work, 0.0)
            first, last, is_odd = _span(starts, machine)
            for term in range(first, last, ONE + ONE):
                even = even + load_half(work, positions[term] * LANES) * coefficients[term]
                odd = odd + load_half(work, positions[term + ONE] * LANES) * coefficients[term + ONE]
            if is_odd:
                even = even + load_half(work, positions[last] * LANES) * coefficients[last]
            store(work, spare, even + odd)
            for lane in range(count):
                scores[start + lane, machine] += work[spare + lane]
        start += count
    for row in range(start, stop):
        for machine in range(starts.size - 1):
            scores[row, machine] += _lone_sum(starts, positions, coefficients, machine, values[row])


@jit_brief
def _outright_winner(
    starts: Array, positions: Array, coefficients: Array, values: Array, intercepts: Array, classes: int
) -> int:
    best = 0
    for turn in range(1, 2 * classes):  # the winner so far meets each later class, and then those before it
        other = turn % classes
        if turn >= classes and other == best:
            break
        machine = _pair_number(min(best, other), max(best, other), classes)
        score = intercepts[machine] + _lone_sum(starts, positions, coefficients, machine, values[0])
        if not abs(score) < np.inf or (turn >= classes and score < 0):
            return -1
        if turn < classes and score >= 0:
            best = other
    return best


@inner
def _lone_sum(starts: Array, positions: Array, coefficients: Array, machine: int, values: Array) -> float:
    even = odd = 0.0
    first, last, is_odd = _span(starts, machine)
    for term in range(first, last, ONE + ONE):
        even += values[positions[term]] * coefficients[term]
        odd += values[positions[term + ONE]] * coefficients[term + ONE]
    if is_odd:
        even += values[positions[last]] * coefficients[last]
    return even + odd


@inner
def _span(starts: Array, machine: int) -> tuple[np.uint64, np.uint64, bool]:
    """The terms that can be taken in twos, and whether one is left over at their end."""
    count = starts[machine + 1] - starts[machine]
    return np.uint64(starts[machine]), np.uint64(starts[machine + 1] - count % 2), count % 2 == 1


@inner
def _transpose(values: Array, first: int, count: int, out: Array) -> None:
    """Into LANES values for each column. Spare lanes repeat the last row."""
    for left in range(0, values.shape[1], 64):
        for lane in range(LANES):
            row = values[first + min(lane, count - 1), left : left + 64]
            for column in range(row.size):
                out[np.uint64((left + column) * LANES + lane)] = row[column]
