"""How many variables a round takes, how they are ranked, and which of them stay for the next."""

import numpy as np

from fastsvm.arrays import Array
from fastsvm.kernels.cache import WORTH_CACHING
from fastsvm.solver.backend import Backend
from fastsvm.solver.block import SMALL_BLOCK
from fastsvm.solver.problem import BETA, LOWER, UPPER
from fastsvm.solver.selection import Ranking
from fastsvm.solver.tally import Tally

FIRST_BLOCK = 192
LARGE_BLOCK = 1984  # not a power of two, whose rows would compete for the same cache sets
WHOLE_BLOCK = 2500  # up to this size, one block beats many rounds, however few of its rows are used
CAP = 0.1  # of the violation, at least; see Ranking


class WorkingSet:
    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self.size = FIRST_BLOCK if backend.size < 20 * SMALL_BLOCK else SMALL_BLOCK
        # Up to this many active variables are taken all at once. A linear kernel's rounds are too cheap for more.
        cost = backend.value_cost
        self.whole = FIRST_BLOCK if cost > WORTH_CACHING else WHOLE_BLOCK if cost else SMALL_BLOCK
        self.kept: Array = np.empty(0, np.int64)
        self.cap, self.ranking = CAP, Ranking()

    def offer(self) -> tuple[Array, Array]:
        active = self.backend.active_count
        count = active if active <= self.whole else self.size - self.kept.size
        return self.backend.offer(self.kept, count, self.ranking)

    def advance(self, variables: Array, table: Array, changed: int, solved: Tally, violation: float) -> None:
        """Learn from a solved block, in which `changed` variables moved."""
        is_free = (table[BETA] > table[LOWER]) & (table[BETA] < table[UPPER])
        is_old = np.zeros(variables.size, np.bool_)
        is_old[np.searchsorted(variables, self.kept)] = True
        useful = (changed - self.kept.size) / max(1, variables.size - self.kept.size)
        # Where most newcomers stay put they were redundant, and a wider draw helps. Otherwise the worst are best.
        self.cap = min(1.0, 2 * self.cap) if useful > 0.4 else max(CAP, self.cap / 2) if useful < 0.25 else self.cap
        self.ranking = Ranking(*solved.levels, self.cap * violation, self.ranking.seed + 1)
        self._resize(int(np.count_nonzero(is_free)), changed, int(np.count_nonzero(table[BETA] == 0)))
        newest_first = np.concatenate([variables[is_free & ~is_old], variables[is_free & is_old]])
        # Keep half a block, or a little less while the worst violators are all worth their place.
        self.kept = newest_first[: self.size * (4 if self.cap == 1 else 5) // 10]

    def _resize(self, free: int, changed: int, idle: int) -> None:
        """Free variables must move together, so many of them call for a large block."""
        active, cost = self.backend.active_count, self.backend.value_cost
        # A block costs size**2 values and its update about size * active, which should stay the larger part.
        least = min(max(SMALL_BLOCK, active // 32), LARGE_BLOCK) if cost else SMALL_BLOCK
        most = LARGE_BLOCK
        if cost > WORTH_CACHING:  # the rows of support vectors come from the cache, so the idle ones are what costs
            least = min(max(FIRST_BLOCK, active // 8), LARGE_BLOCK)
            most = min(max(least, least * self.size // (4 * idle + 1)), LARGE_BLOCK)
        least = min(least, max(self.size, 2 * changed)) if self.size < SMALL_BLOCK else least
        self.size = max(least, min(3 * free, most)) // 64 * 64
        self.whole = 3 * self.size // 2
