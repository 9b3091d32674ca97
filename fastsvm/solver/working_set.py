"""How many variables a round takes, and which of them stay for the next."""

import numpy as np

from fastsvm.matrices import Array
from fastsvm.solver.backend import Backend
from fastsvm.solver.block import SMALL_BLOCK
from fastsvm.solver.problem import BETA, LOWER, UPPER
from fastsvm.solver.selection import Ranking
from fastsvm.solver.tally import Tally

LARGE_BLOCK = 1984  # not a power of two, whose rows would compete for the same cache sets
FIRST_BLOCK, LAST_BLOCK = 1400, 3072  # this many active variables make one block: always; where many are free
COSTLY_VALUE = 1.5  # nanoseconds; above it, blocks are worth keeping small
D1,D2=32,8
CAP = 0.1  # of the violation; see Ranking


class WorkingSet:
    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self.size = SMALL_BLOCK
        self.kept: Array = np.empty(0, np.int64)
        self.many_free = False
        self.ranking = Ranking()

    def offer(self) -> tuple[Array, Array]:
        active, cost = self.backend.active_count, self.backend.value_cost
        whole = max(self.size, LAST_BLOCK if self.many_free else FIRST_BLOCK if cost else 0)
        count = active if active <= whole else self.size - self.kept.size
        return self.backend.offer(self.kept, count, self.ranking)

    def advance(self, variables: Array, table: Array, solved: Tally, violation: float) -> None:
        """Learn from a solved block. Free variables must move together, so many of them call for a large block."""
        is_free = (table[BETA] > table[LOWER]) & (table[BETA] < table[UPPER])
        active, cost = self.backend.active_count, self.backend.value_cost
        # A block costs size**2 values and its update about size * active, which should stay the larger part.
        least = min(max(SMALL_BLOCK, active // D1), LARGE_BLOCK) if cost else SMALL_BLOCK
        most = min(max(SMALL_BLOCK, active // D2), LARGE_BLOCK) if cost > COSTLY_VALUE else LARGE_BLOCK
        free = int(np.count_nonzero(is_free))
        self.size, self.many_free = max(least, min(3 * free, most)) // 64 * 64, free > 300
        is_old = np.zeros(variables.size, np.bool_)
        is_old[np.searchsorted(variables, self.kept)] = True
        newest_first = np.concatenate([variables[is_free & ~is_old], variables[is_free & is_old]])
        self.kept = newest_first[: self.size // 2]
        self.ranking = Ranking(*solved.levels, CAP * violation, self.ranking.seed + 1)
