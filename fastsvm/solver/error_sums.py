"""How a change in beta reaches the errors: error[targets] += K[targets, sources] @ weights.

The local back end decides which sums are needed, and an ErrorSums decides when they are computed. In one process that
is at once. A cluster's shard must wait until the sources' rows arrive.
"""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from fastsvm.arrays import Array
from fastsvm.kernels.gram import Gram
from fastsvm.runtime.parallel_loops import shared
from fastsvm.runtime.threads import Threads
from fastsvm.solver.costs import SCAN_NS
from fastsvm.solver.problem import BETA, ERROR, MAGNITUDE, Problem


class Targets(NamedTuple):
    """Variables whose errors are to be updated. Those of a regression share their rows in twos."""

    variables: Array  # columns of the table
    rows: Array  # of the Gram matrix, each once
    places: Array  # of the variables among the rows; empty where those are in the variables' order


class ErrorSum(NamedTuple):
    """One weighted kernel sum for each target."""

    targets: Targets
    sources: Array  # places in `ErrorSums.beta`, rising
    weights: Array
    dtype: type  # the precision of the kernel values


class ErrorSums(Protocol):
    """Holds a table of variables, and the beta that their errors depend on."""

    table: Array
    beta: Array  # of the whole problem, of which the table may have only a part

    def set_betas(self, sources: Array, betas: Array) -> None:
        """In `beta`, and in the table for those variables that it has."""

    def add(self, error_sum: ErrorSum) -> None:
        """Add this to the table's errors and magnitudes, now or later."""

    def when_added(self, action: Callable[[], None]) -> None:
        """Call `action` as soon as every sum so far is in the table."""


class ImmediateSums:
    """The ErrorSums of a whole problem whose rows are all at hand."""

    def __init__(self, gram: Gram, problem: Problem, threads: Threads) -> None:
        self.gram = gram
        self.samples = problem.samples
        self.threads = threads
        self.table = problem.table()
        self.beta = self.table[BETA]

    def set_betas(self, sources: Array, betas: Array) -> None:
        self.beta[sources] = betas

    def add(self, error_sum: ErrorSum) -> None:
        targets, sources, weights, dtype = error_sum
        sums = self.gram.sums(targets.rows, self.samples[sources], weights, dtype, self.threads)
        add_to_errors(self.table, targets, sums, self.threads)

    def when_added(self, action: Callable[[], None]) -> None:
        action()


def add_to_errors(table: Array, targets: Targets, sums: Array, threads: Threads) -> None:
    """`sums` is what `Gram.sums` gave for the targets' rows."""
    threads.run(_add_sums, targets.variables.size, SCAN_NS, table, targets.variables, targets.places, sums)


@shared
def _add_sums(start: int, stop: int, _: int, table: Array, variables: Array, places: Array, sums: Array) -> None:
    for place in range(start, stop):
        at = np.uint64(variables[place])  # an unsigned index spares the test for a negative one
        row = np.uint64(places[place] if places.size else place)
        table[ERROR, at] += sums[row, 0]
        table[MAGNITUDE, at] += sums[row, 1]
