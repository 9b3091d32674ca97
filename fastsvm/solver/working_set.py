"""How many variables a round takes, how they are ranked, and which of them stay for the next."""

import numpy as np

from fastsvm.arrays import Array
from fastsvm.kernels.costs import WORTH_CACHING
from fastsvm.solver.backend import Backend
from fastsvm.solver.costs import LARGE_BLOCK, ONE_BLOCK_UP_TO, SMALL_BLOCK, SMALL_CACHED_BLOCK
from fastsvm.solver.kkt import Rho
from fastsvm.solver.problem import BETA, is_free
from fastsvm.solver.selection import Ranking

LEAST_CAP_SHARE = 0.1  # the lowest `Ranking.cap`, as a share of the violation
SIZE_STEP = 64  # block sizes are multiples of this


class WorkingSet:
    """Steers `Backend.offer` from round to round."""

    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self.rows_are_cached = backend.value_cost > WORTH_CACHING
        self.updates_are_cheap = backend.value_cost == 0  # as with a linear kernel, which keeps w
        self.size = SMALL_CACHED_BLOCK if self.rows_are_cached else SMALL_BLOCK
        if self.rows_are_cached:
            self.take_all_up_to = SMALL_CACHED_BLOCK  # active variables
        elif self.updates_are_cheap:
            self.take_all_up_to = SMALL_BLOCK
        else:
            self.take_all_up_to = ONE_BLOCK_UP_TO
        self.kept: Array = np.empty(0, np.int64)
        self.cap_share = LEAST_CAP_SHARE
        self.ranking = Ranking()

    def offer(self) -> tuple[Array, Array]:
        """The next round's variables, and their table."""
        active = self.backend.active_count
        count = active if active <= self.take_all_up_to else self.size - self.kept.size
        return self.backend.offer(self.kept, count, self.ranking)

    def advance(self, variables: Array, table: Array, changed: int, rho: Rho, violation: float) -> None:
        """Learn from a solved block, which began at this violation and in which `changed` variables moved."""
        newcomers = variables.size - self.kept.size
        self._adapt_cap(moved_share=(changed - self.kept.size) / max(1, newcomers))
        self.ranking = Ranking(rho, self.cap_share * violation, self.ranking.seed + 1)
        free = is_free(table)
        self._resize(int(np.count_nonzero(free)), changed, zeros=int(np.count_nonzero(table[BETA] == 0)))
        self._keep(variables, free)

    def _adapt_cap(self, moved_share: float) -> None:
        """Where most newcomers stay put they were redundant, and a wider draw helps. Otherwise the worst are best."""
        if moved_share > 0.4:
            self.cap_share = min(1.0, 2 * self.cap_share)
        elif moved_share < 0.25:
            self.cap_share = max(LEAST_CAP_SHARE, self.cap_share / 2)

    def _resize(self, free: int, changed: int, zeros: int) -> None:
        """Free variables must move together, so many of them call for a large block."""
        active = self.backend.active_count
        most = LARGE_BLOCK
        if self.rows_are_cached:  # the rows of support vectors come from the cache, so the zero betas are what costs
            least = min(max(SMALL_CACHED_BLOCK, active // 8), LARGE_BLOCK)
            most = min(max(least, least * self.size // (4 * zeros + 1)), LARGE_BLOCK)
        elif self.updates_are_cheap:
            least = SMALL_BLOCK
        else:  # a block costs size**2 values and its update about size * active, which should stay the larger part
            least = min(max(SMALL_BLOCK, active // 16), LARGE_BLOCK)
        if self.size < SMALL_BLOCK:  # a first block grows only as far as its variables move
            least = min(least, max(self.size, 2 * changed))
        self.size = max(least, min(3 * free, most)) // SIZE_STEP * SIZE_STEP
        self.take_all_up_to = 3 * self.size // 2

    def _keep(self, variables: Array, free: Array) -> None:
        """The newest free variables fill half a block, or a little less while the worst violators nearly all move."""
        was_kept = np.zeros(variables.size, np.bool_)
        was_kept[np.searchsorted(variables, self.kept)] = True
        newest_first = np.concatenate([variables[free & ~was_kept], variables[free & was_kept]])
        tenths = 4 if self.cap_share == 1 else 5
        self.kept = newest_first[: self.size * tenths // 10]
