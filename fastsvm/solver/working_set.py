"""How many variables a round takes, how they are ranked, and which of them stay for the next."""

import numpy as np

from fastsvm.arrays import Array
from fastsvm.kernels.costs import DEAR_VALUE
from fastsvm.solver.backend import Backend
from fastsvm.solver.costs import LARGE_BLOCK, ONE_BLOCK_UP_TO, SMALL_BLOCK, SMALL_CACHED_BLOCK
from fastsvm.solver.kkt import Rho
from fastsvm.solver.problem import BETA, is_free
from fastsvm.solver.selection import Ranking

LEAST_CAP_SHARE = 0.001  # the lowest `Ranking.cap`, as a share of the violation
SIZE_STEP = 64  # block sizes are multiples of this


class WorkingSet:
    """Steers `Backend.offer` from round to round."""

    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self.values_are_dear = backend.value_cost > DEAR_VALUE  # and so are cached
        self.updates_are_cheap = backend.value_cost == 0  # as with a linear kernel, which keeps w
        self.size = SMALL_CACHED_BLOCK if self.values_are_dear else SMALL_BLOCK
        if self.values_are_dear:
            self.take_all_up_to = SMALL_CACHED_BLOCK  # active variables
        elif self.updates_are_cheap:
            self.take_all_up_to = SMALL_BLOCK
        else:
            self.take_all_up_to = ONE_BLOCK_UP_TO
        self.kept: Array = np.empty(0, np.int64)
        self.ranking = Ranking()

    def offer(self) -> tuple[Array, Array]:
        """The next round's variables, and their table."""
        active = self.backend.active_count
        count = active if active <= self.take_all_up_to else self.size - self.kept.size
        return self.backend.offer(self.kept, count, self.ranking)

    def advance(self, variables: Array, table: Array, changed: int, rho: Rho, violation: float) -> None:
        """Learn from a solved block, which began at this violation and in which `changed` variables moved."""
        free = is_free(table)
        is_new = np.ones(variables.size, np.bool_)
        is_new[variables.searchsorted(self.kept)] = False
        newly_free = variables[free & is_new]
        free_share = newly_free.size / max(1, variables.size - self.kept.size)
        self.ranking = Ranking(rho, _cap_share(free_share) * violation, self.ranking.seed + 1)
        self._resize(int(np.count_nonzero(free)), changed, zeros=int(np.count_nonzero(table[BETA] == 0)))
        newest_first = np.concatenate([newly_free, variables[free & ~is_new]])
        self.kept = newest_first[: self.size // 2]

    def _resize(self, free: int, changed: int, zeros: int) -> None:
        """Free variables must move together, so many of them call for a large block."""
        active = self.backend.active_count
        most = LARGE_BLOCK
        if self.values_are_dear:  # the rows of support vectors come from the cache, so the zero betas are what costs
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


def _cap_share(free_share: float) -> float:
    """`Ranking.cap` over the violation, from the share of a block's newcomers that it left free.

    Where nearly all are free, each error is a variable's own, and the worst violators are the best choice. Where most
    end on a bound, the worst only show where the last block bent the function. An even draw from all violators then
    holds it in place everywhere, and halves the rounds. Powers of 2 to 4 do alike.
    """
    return max(LEAST_CAP_SHARE, free_share**4)
