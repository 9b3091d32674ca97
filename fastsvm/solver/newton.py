"""An active-set method on one float64 block, for when SMO crawls.

SMO's rate falls with the kernel's conditioning; Newton steps on the free variables do not care. Each group's
equality is kept by a reference variable that takes up what the others move. The other moving variables are the
basis. A Cholesky factor of their Hessian grows when the worst violator joins and shrinks when one meets a bound.
A small ridge keeps it positive definite, so a flat direction gives a long step that a bound then cuts short.
"""

from typing import NamedTuple

import numpy as np

from fastsvm.arrays import Array
from fastsvm.runtime.compiling import inner, jit, jit_sums
from fastsvm.solver.problem import BETA, ERROR, GROUP, LOWER, UPPER

RIDGE = 1e-15  # of the diagonal entries that a Hessian entry is made from


class Basis(NamedTuple):
    members: Array  # the variables in the factor's order
    references: Array  # per group; -1 for none
    size: Array  # one element: how many members
    factor: Array  # upper triangular R, with R' R the Hessian
    step: Array  # per member
    direction: Array  # per variable
    change: Array  # of the errors along the direction

    @classmethod
    def empty(cls, count: int) -> "Basis":
        vectors = np.zeros(count), np.zeros(count), np.zeros(count)
        return cls(np.zeros(count, np.int64), np.full(2, -1), np.zeros(1, np.int64), np.empty((count, count)), *vectors)


@jit
def pivot(gram: Array, table: Array, basis: Basis, target: float, limit: int) -> int:
    """Take up to `limit` Newton steps, fewer once the violation is within `target`. Can be called again."""
    blocked, idle = -1, 0
    for steps in range(limit):
        if blocked < 0:
            if basis.size[0] == 0:
                _choose_references(gram, table, basis)
            entering, violation = _worst(table, basis)
            if not violation > target or idle > basis.size[0] + 10:
                return steps
            if entering >= 0:
                _append(gram, table, basis, entering)
        blocked, moved = _descend(gram, table, basis)
        idle = 0 if moved else idle + 1
        if blocked >= 0:
            _release(gram, table, basis, blocked)
    return limit


@inner
def _reference(table: Array, basis: Basis, at: int) -> int:
    return basis.references[int(table[GROUP, at])]


@inner
def _worst(table: Array, basis: Basis) -> tuple[int, float]:
    """The variable outside the basis whose error is furthest on the wrong side of its reference's; the violation."""
    members, references, size = basis.members, basis.references, basis.size[0]
    entering, widest, violation = -1, 0.0, 0.0
    for group in range(2):
        high = low = 0.0
        for at in range(table.shape[1]):
            if table[GROUP, at] == group:
                excess = table[ERROR, at] - table[ERROR, references[group]]
                if table[BETA, at] != table[LOWER if excess > 0 else UPPER, at]:
                    high, low = max(high, excess), min(low, excess)
                    if abs(excess) > widest:
                        entering, widest = at, abs(excess)
        violation = max(violation, high - low)
    for place in range(size):
        if members[place] == entering:  # rounding has let the basis drift: step again without a newcomer
            entering = -1
    return entering, violation


@jit
def _choose_references(gram: Array, table: Array, basis: Basis) -> None:
    """Per group, the variable with most room or, with none free, the highest that can fall. Then factor afresh."""
    for group in range(2):
        best, best_room, best_error = -1, -1.0, -np.inf
        for at in range(table.shape[1]):
            down, up = table[BETA, at] - table[LOWER, at], table[UPPER, at] - table[BETA, at]
            room, error = min(down, up), table[ERROR, at] if down > 0 else -table[ERROR, at] - 1e300
            if table[GROUP, at] == group and (room > best_room or (room == best_room and error > best_error)):
                best, best_room, best_error = at, room, error
        basis.references[group] = best
    count, basis.size[0] = basis.size[0], 0
    for place in range(count):
        if basis.members[place] != _reference(table, basis, basis.members[place]):
            _append(gram, table, basis, basis.members[place])


@jit_sums
def _solve_transposed(factor: Array, size: int, vector: Array) -> None:
    for row in range(size):
        vector[row] /= factor[row, row]
        value, rest, entries = vector[row], vector[row + 1 : size], factor[row, row + 1 : size]
        for at in range(rest.size):
            rest[at] -= value * entries[at]


@jit_sums
def _solve(factor: Array, size: int, vector: Array) -> None:
    for row in range(size - 1, -1, -1):
        total, rest, entries = 0.0, vector[row + 1 : size], factor[row, row + 1 : size]
        for at in range(rest.size):
            total += rest[at] * entries[at]
        vector[row] = (vector[row] - total) / factor[row, row]


@jit
def _append(gram: Array, table: Array, basis: Basis, new: int) -> None:
    members, factor, column, size = basis.members, basis.factor, basis.step, basis.size[0]
    own = _reference(table, basis, new)
    members[size] = new
    for place in range(size + 1):
        other, its = members[place], _reference(table, basis, members[place])
        column[place] = (gram[new, other] - gram[own, other]) - (gram[new, its] - gram[own, its])
    _solve_transposed(factor, size, column)
    remainder = column[size]
    for place in range(size):
        factor[place, size] = column[place]
        remainder -= column[place] * column[place]
    factor[size, size] = np.sqrt(max(remainder, 0.0) + RIDGE * (abs(gram[new, new]) + abs(gram[own, own])) + 1e-100)
    basis.size[0] += 1


@jit
def _release(gram: Array, table: Array, basis: Basis, blocked: int) -> None:
    """Take a variable that met its bound out of the basis."""
    members, factor, size = basis.members, basis.factor, basis.size[0] - 1
    if blocked == _reference(table, basis, blocked):
        _choose_references(gram, table, basis)
        return
    gone = 0
    while members[gone] != blocked:
        gone += 1
    for row in range(size + 1):  # drop its column, which leaves one entry under the diagonal in each later column
        entries = factor[row, max(gone, row - 1) : size + 1]
        for at in range(entries.size - 1):
            entries[at] = entries[at + 1]
    for row in range(gone, size):  # Givens rotations clear those
        members[row] = members[row + 1]
        upper, lower = factor[row, row:size], factor[row + 1, row:size]
        length = np.sqrt(upper[0] * upper[0] + lower[0] * lower[0])
        cosine, sine = upper[0] / length, lower[0] / length
        for at in range(upper.size):
            upper[at], lower[at] = cosine * upper[at] + sine * lower[at], cosine * lower[at] - sine * upper[at]
    basis.size[0] = size


@jit
def _descend(gram: Array, table: Array, basis: Basis) -> tuple[int, bool]:
    """An exact line search along the Newton direction. Returns the variable that blocked it or -1; if it moved."""
    members, _, sizes, factor, step, direction, change = basis
    size, count = sizes[0], table.shape[1]
    for place in range(size):
        step[place] = table[ERROR, _reference(table, basis, members[place])] - table[ERROR, members[place]]
    _solve_transposed(factor, size, step)
    slope = 0.0
    for place in range(size):
        slope -= step[place] * step[place]
    _solve(factor, size, step)
    for at in range(count):
        direction[at] = change[at] = 0.0
    for place in range(size):
        direction[members[place]] = step[place]
        direction[_reference(table, basis, members[place])] -= step[place]
    blocked, length = -1, np.inf
    for at in range(count):
        rate = direction[at]
        if rate != 0.0:
            room = (table[UPPER if rate > 0 else LOWER, at] - table[BETA, at]) / rate
            if room < length:
                blocked, length = at, room
            for other in range(count):
                change[other] += rate * gram[at, other]
    curvature = 0.0
    for at in range(count):
        curvature += direction[at] * change[at]
    if not (slope < 0 and abs(curvature) < np.inf and length < np.inf):
        return -1, False
    if curvature * length > -slope:
        blocked, length = -1, -slope / curvature
    moved = False
    for at in range(count):
        beta = min(max(table[BETA, at] + length * direction[at], table[LOWER, at]), table[UPPER, at])
        if at == blocked:
            beta = table[UPPER if direction[at] > 0 else LOWER, at]
        moved |= beta != table[BETA, at]
        table[BETA, at] = beta
        table[ERROR, at] += length * change[at]
    return blocked, moved
