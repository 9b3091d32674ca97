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
    """The state between steps, and the buffers of one."""

    members: Array  # the variables in the factor's order
    references: Array  # per group; -1 for none
    size: Array  # one element: how many members
    factor: Array  # upper triangular R, with R' R the Hessian
    solved: Array  # per member: the right side of a triangular solve, and then its result
    direction: Array  # per variable
    error_change: Array  # per variable, along the direction

    @classmethod
    def empty(cls, count: int) -> "Basis":
        """For a block of `count` variables."""
        return cls(
            members=np.zeros(count, np.int64),
            references=np.full(2, -1),
            size=np.zeros(1, np.int64),
            factor=np.empty((count, count)),
            solved=np.zeros(count),
            direction=np.zeros(count),
            error_change=np.zeros(count),
        )


@jit
def newton_steps(gram: Array, table: Array, basis: Basis, target: float, limit: int) -> int:
    """Take up to `limit` Newton steps, fewer once the violation is within `target`. Can be called again."""
    blocked = -1
    idle_steps = 0
    for steps in range(limit):
        if blocked < 0:  # the last step reached the optimum over the basis
            if basis.size[0] == 0:
                _choose_references(gram, table, basis)
            entering, violation = _worst_violator(table, basis)
            if not violation > target or idle_steps > basis.size[0] + 10:
                return steps
            if entering >= 0:
                _append(gram, table, basis, entering)
        blocked, has_moved = _descend(gram, table, basis)
        idle_steps = 0 if has_moved else idle_steps + 1
        if blocked >= 0:
            _release(gram, table, basis, blocked)
    return limit


@inner
def _reference(table: Array, basis: Basis, at: int) -> int:
    return basis.references[int(table[GROUP, at])]


@inner
def _worst_violator(table: Array, basis: Basis) -> tuple[int, float]:
    """The variable outside the basis whose error is furthest on the wrong side of its reference's; the violation."""
    entering = -1
    widest = violation = 0.0
    for group in range(2):
        high = low = 0.0
        for at in range(table.shape[1]):
            if table[GROUP, at] != group:
                continue
            excess = table[ERROR, at] - table[ERROR, basis.references[group]]
            if table[BETA, at] != table[LOWER if excess > 0 else UPPER, at]:
                high = max(high, excess)
                low = min(low, excess)
                if abs(excess) > widest:
                    entering = at
                    widest = abs(excess)
        violation = max(violation, high - low)
    for place in range(basis.size[0]):
        if basis.members[place] == entering:  # rounding has let the basis drift: step again without a newcomer
            entering = -1
    return entering, violation


@jit
def _choose_references(gram: Array, table: Array, basis: Basis) -> None:
    """Per group, the variable with most room or, with none free, the highest that can fall. Then factor afresh."""
    for group in range(2):
        best = -1
        best_room = -1.0
        best_error = -np.inf
        for at in range(table.shape[1]):
            room_down = table[BETA, at] - table[LOWER, at]
            room = min(room_down, table[UPPER, at] - table[BETA, at])
            error = table[ERROR, at] if room_down > 0 else -1e300  # one that cannot fall is the last resort
            if table[GROUP, at] == group and (room > best_room or (room == best_room and error > best_error)):
                best = at
                best_room = room
                best_error = error
        basis.references[group] = best
    old_size = basis.size[0]
    basis.size[0] = 0
    for place in range(old_size):
        member = basis.members[place]
        if member != _reference(table, basis, member):
            _append(gram, table, basis, member)


@jit_sums
def _solve_transposed(factor: Array, size: int, vector: Array) -> None:
    """vector = R'^-1 vector"""
    for row in range(size):
        vector[row] /= factor[row, row]
        value = vector[row]
        rest = vector[row + 1 : size]
        entries = factor[row, row + 1 : size]
        for at in range(rest.size):
            rest[at] -= value * entries[at]


@jit_sums
def _solve(factor: Array, size: int, vector: Array) -> None:
    """vector = R^-1 vector"""
    for row in range(size - 1, -1, -1):
        rest = vector[row + 1 : size]
        entries = factor[row, row + 1 : size]
        total = 0.0
        for at in range(rest.size):
            total += rest[at] * entries[at]
        vector[row] = (vector[row] - total) / factor[row, row]


@jit
def _append(gram: Array, table: Array, basis: Basis, new: int) -> None:
    """Add a variable to the basis, and its column to the factor."""
    size = basis.size[0]
    column = basis.solved
    reference = _reference(table, basis, new)
    basis.members[size] = new
    for place in range(size + 1):
        other = basis.members[place]
        other_reference = _reference(table, basis, other)
        along_other = gram[new, other] - gram[reference, other]
        column[place] = along_other - (gram[new, other_reference] - gram[reference, other_reference])
    _solve_transposed(basis.factor, size, column)
    remainder = column[size]
    for place in range(size):
        basis.factor[place, size] = column[place]
        remainder -= column[place] * column[place]
    ridge = RIDGE * (abs(gram[new, new]) + abs(gram[reference, reference]))
    basis.factor[size, size] = np.sqrt(max(remainder, 0.0) + ridge + 1e-100)
    basis.size[0] += 1


@jit
def _release(gram: Array, table: Array, basis: Basis, blocked: int) -> None:
    """Take a variable that met its bound out of the basis."""
    if blocked == _reference(table, basis, blocked):
        _choose_references(gram, table, basis)
        return
    size = basis.size[0] - 1
    gone = 0
    while basis.members[gone] != blocked:
        gone += 1
    for row in range(size + 1):  # drop its column, which leaves one entry under the diagonal in each later column
        entries = basis.factor[row, max(gone, row - 1) : size + 1]
        for at in range(entries.size - 1):
            entries[at] = entries[at + 1]
    for row in range(gone, size):  # Givens rotations clear those
        basis.members[row] = basis.members[row + 1]
        upper = basis.factor[row, row:size]
        lower = basis.factor[row + 1, row:size]
        length = np.sqrt(upper[0] * upper[0] + lower[0] * lower[0])
        cosine = upper[0] / length
        sine = lower[0] / length
        for at in range(upper.size):
            upper[at], lower[at] = cosine * upper[at] + sine * lower[at], cosine * lower[at] - sine * upper[at]
    basis.size[0] = size


@inner
def _find_direction(table: Array, basis: Basis) -> float:
    """Fill in the Newton direction. Returns the objective's slope along it."""
    size = basis.size[0]
    step = basis.solved
    for place in range(size):
        member = basis.members[place]
        step[place] = table[ERROR, _reference(table, basis, member)] - table[ERROR, member]
    _solve_transposed(basis.factor, size, step)
    slope = 0.0
    for place in range(size):
        slope -= step[place] * step[place]
    _solve(basis.factor, size, step)
    for at in range(table.shape[1]):
        basis.direction[at] = 0.0
    for place in range(size):
        member = basis.members[place]
        basis.direction[member] = step[place]
        basis.direction[_reference(table, basis, member)] -= step[place]
    return slope


@inner
def _find_error_change(gram: Array, direction: Array, error_change: Array) -> float:
    """error_change = K direction. Returns the objective's curvature along the direction."""
    for at in range(direction.size):
        error_change[at] = 0.0
    for source in range(direction.size):
        rate = direction[source]
        if rate != 0.0:
            for at in range(direction.size):
                error_change[at] += rate * gram[source, at]
    curvature = 0.0
    for at in range(direction.size):
        curvature += direction[at] * error_change[at]
    return curvature


@inner
def _first_bound(table: Array, direction: Array) -> tuple[int, float]:
    """The variable that first meets a bound along the direction, and at what step length."""
    blocked = -1
    length = np.inf
    for at in range(direction.size):
        rate = direction[at]
        if rate != 0.0:
            room = (table[UPPER if rate > 0 else LOWER, at] - table[BETA, at]) / rate
            if room < length:
                blocked = at
                length = room
    return blocked, length


@jit
def _descend(gram: Array, table: Array, basis: Basis) -> tuple[int, bool]:
    """An exact line search along the Newton direction.

    Returns the variable whose bound cut the step short, or -1; and whether any beta moved.
    """
    direction = basis.direction
    slope = _find_direction(table, basis)
    curvature = _find_error_change(gram, direction, basis.error_change)
    blocked, length = _first_bound(table, direction)
    if not (slope < 0 and abs(curvature) < np.inf and length < np.inf):
        return -1, False
    if curvature * length > -slope:  # the minimum comes before the bound
        blocked = -1
        length = -slope / curvature
    has_moved = False
    for at in range(direction.size):
        beta = min(max(table[BETA, at] + length * direction[at], table[LOWER, at]), table[UPPER, at])
        if at == blocked:
            beta = table[UPPER if direction[at] > 0 else LOWER, at]
        has_moved |= beta != table[BETA, at]
        table[BETA, at] = beta
        table[ERROR, at] += length * basis.error_change[at]
    return blocked, has_moved
