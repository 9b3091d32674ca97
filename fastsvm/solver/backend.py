"""The seam between the round loop and whatever holds the samples. Nothing of size n crosses it in a round."""

from abc import abstractmethod
from typing import Protocol

from fastsvm.arrays import Array
from fastsvm.kernels.gram import Gram
from fastsvm.runtime.threads import Threads
from fastsvm.solver.kkt import ZERO_RHO, Intervals, KktStats, Rho
from fastsvm.solver.problem import Problem
from fastsvm.solver.selection import Ranking


class Backend(Protocol):
    """Owns the variables, their errors and shrinking."""

    size: int  # variables
    groups: int
    value_cost: float  # nanoseconds per kernel value in an update; 0 where the cost does not grow with the changes
    rank: float  # a bound on the Gram matrix's

    @property
    def active_count(self) -> int:
        """Variables that are not shrunk."""

    @property
    def support_count(self) -> int:
        """Variables whose beta is not zero."""

    @property
    def float32_noise(self) -> float:
        """The error that a typical float32 term brings; infinite where float32 will not do."""

    def start(self, dtype: type) -> None:
        """Compute every error afresh, and work in this precision from now on."""

    def offer(self, kept: Array, count: int, ranking: Ranking) -> tuple[Array, Array]:
        """The variables `kept` and up to `count` of the worst active violators: their numbers and their table."""

    def block(self, variables: Array) -> Array:
        """The Gram block of the last offer, in the working precision."""

    def apply(self, variables: Array, betas: Array) -> None:
        """Set the betas of some variables of the last offer, and update the active errors. Once for each offer."""

    def shrink(self, extremes: Intervals) -> None:
        """Stop updating variables that rest on a bound with an error beyond their group's `KktStats.extremes`."""

    def restore(self) -> None:
        """Bring the shrunk variables up to date and make them active."""

    def verify(self, windows: Intervals) -> None:
        """Recompute errors in float64: all but those of zero betas that surely lie outside their group's window."""

    def kkt_stats(self, rho: Rho = ZERO_RHO) -> KktStats:
        """Over all variables. See `KktStats.of` for `rho`."""

    def solution(self) -> Array:
        """The current beta, feasible at any moment."""


class RemoteGram(Gram):
    """A Gram matrix of rows outside this process's memory, which therefore brings its own back end."""

    @abstractmethod
    def backend(self, problem: Problem, threads: Threads) -> Backend:
        """For a problem of one segment."""
