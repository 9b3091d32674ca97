"""The back end for samples in this process's memory."""

import threading
from typing import NamedTuple

import numpy as np

from fastsvm.arrays import Array
from fastsvm.kernels.gram import Gram
from fastsvm.runtime.parallel_loops import shared
from fastsvm.runtime.threads import Threads
from fastsvm.solver.backend import Intervals
from fastsvm.solver.problem import BETA, ERROR, GROUP, LINEAR, LOWER, MAGNITUDE, SCAN_COST, UPPER, Problem
from fastsvm.solver.selection import Ranking, select
from fastsvm.solver.tally import Tally

LEAST_SHRINK = 0.1  # of the active variables; so the snapshots stay few


class Snapshot(NamedTuple):
    """Variables whose errors are those of an earlier beta, which is kept as its non-zero entries."""

    variables: Array
    support: Array
    betas: Array


class Targets(NamedTuple):
    """Variables whose errors are to be updated. Those of a regression share their rows in twos."""

    variables: Array
    rows: Array  # of the Gram matrix, each once
    places: Array  # of the variables among the rows; empty where those are in the variables' order


class LocalBackend:
    """See Backend for what each method promises."""

    def __init__(self, gram: Gram, problem: Problem, threads: Threads) -> None:
        self.gram, self.samples, self.table, self.threads = gram, problem.samples, problem.table(), threads
        self.beta = self.table[BETA]
        self.lock = threading.Lock()  # a checkpoint reads beta from another thread
        self.size, self.groups = self.samples.size, problem.groups
        self.value_cost, self.rank = gram.cost, gram.rank
        self.shares_rows = bool((self.samples[1:] <= self.samples[:-1]).any())

    @property
    def active_count(self) -> int:
        return self.active.variables.size

    @property
    def support_count(self) -> int:
        return int(np.count_nonzero(self.beta))

    @property
    def float32_noise(self) -> float:
        reaches = self.table[UPPER] - self.table[LOWER]
        if not 1e-20 < reaches.max() < 1e20:
            return np.inf
        return self.gram.float32_error() * float(np.square(reaches).mean()) ** 0.5  # the terms' errors are independent

    def start(self, dtype: type) -> None:
        self.dtype = dtype
        self.everyone = self.active = self._targets(np.arange(self.size))
        self.shrunk: list[Snapshot] = []
        self.proved: tuple[Snapshot, Array] | None = None  # with the errors and magnitudes of the last proof
        self.mass = 0.0  # the total |weight| of the sums that made the errors
        self.table[ERROR], self.table[MAGNITUDE] = self.table[LINEAR], 0.0
        self._add(self.everyone, *self._changes(), dtype)
        self.exact = dtype is np.float64  # the errors are one float64 sum, as a proof would compute them

    def offer(self, kept: Array, count: int, ranking: Ranking) -> tuple[Array, Array]:
        variables = select(self.table, self.active.variables, kept, count, self.groups, ranking, self.threads)
        return variables, self.table.take(variables, axis=1)

    def block(self, variables: Array) -> Array:
        return self.gram.block(self.samples[variables], self.dtype, self.threads)

    def apply(self, variables: Array, betas: Array) -> None:
        changes = betas - self.beta[variables]
        with self.lock:
            self.beta[variables] = betas
        self.exact &= not self.mass
        self._add(self.active, variables, changes, self.dtype)

    def shrink(self, extremes: Intervals) -> None:
        variables = self.active.variables
        resting = np.empty(variables.size, np.bool_)
        self.threads.run(_find_resting, variables.size, SCAN_COST, self.table, variables, np.array(extremes), resting)
        if np.count_nonzero(resting) > LEAST_SHRINK * resting.size:
            self.shrunk.append(self._snapshot(variables[resting]))
            self.active = self._targets(variables[~resting])

    def restore(self) -> None:
        while self.shrunk:
            snapshot = self.shrunk.pop()
            self._add(self._targets(snapshot.variables), *self._changes(snapshot), self.dtype)
        self.active = self.everyone

    def verify(self, windows: Intervals) -> None:
        if self.exact:
            return
        table, (support, betas) = self.table, self._changes()
        fresh = self._doubtful(windows)
        checked = fresh.copy()
        if self.proved is not None:  # few betas have changed since: carry that proof forward
            snapshot, results = self.proved
            changed, changes = self._changes(snapshot)
            if 2 * changed.size < support.size:
                table[ERROR, snapshot.variables], table[MAGNITUDE, snapshot.variables] = results
                self._add(self._targets(snapshot.variables), changed, changes, np.float64)
                fresh[snapshot.variables], checked[snapshot.variables] = False, True
        variables = fresh.nonzero()[0]
        table[ERROR, variables], table[MAGNITUDE, variables] = table[LINEAR, variables], 0.0
        self._add(self._targets(variables), support, betas, np.float64)
        variables = checked.nonzero()[0]
        self.proved = self._snapshot(variables), table[ERROR::MAGNITUDE, variables]

    def tally(self, levels: tuple[float, float] = (0.0, 0.0)) -> Tally:
        return Tally.of(self.table, levels)

    def solution(self) -> Array:
        with self.lock:
            return self.table[BETA].copy()

    def _doubtful(self, windows: Intervals) -> Array:
        errors, betas, lower, upper = self.table[:GROUP]
        bounds = self.gram.rounding(self.samples, self.table[MAGNITUDE], self.mass) + np.abs(errors) * 1e-12
        low, high = windows[0] if self.groups == 1 else np.transpose(windows)[:, self.table[GROUP].astype(np.intp)]
        clear = ((lower == 0) & (errors - bounds > high)) | ((upper == 0) & (errors + bounds < low))
        return ~clear | (betas != 0)

    def _targets(self, variables: Array) -> Targets:
        rows = self.samples[variables]
        if not self.shares_rows:
            return Targets(variables, rows, variables[:0])
        is_used = np.bincount(rows) > 0
        return Targets(variables, is_used.nonzero()[0], is_used.cumsum()[rows] - 1)

    def _snapshot(self, variables: Array) -> Snapshot:
        return Snapshot(variables, *self._changes())

    def _changes(self, since: Snapshot | None = None) -> tuple[Array, Array]:
        """The variables whose beta differs from the snapshot's, or from zero, and by how much."""
        changes = self.beta
        if since is not None:
            changes = changes.copy()
            changes[since.support] -= since.betas
        variables = (changes != 0).nonzero()[0]
        return variables, changes[variables]

    def _add(self, targets: Targets, sources: Array, weights: Array, dtype: type) -> None:
        variables, rows, places = targets
        if sources.size and variables.size:
            self.mass += float(np.abs(weights).sum())
            sums = self._sums(rows, sources, weights, dtype)
            self.threads.run(_add_sums, variables.size, SCAN_COST, self.table, variables, places, sums)

    def _sums(self, rows: Array, sources: Array, weights: Array, dtype: type) -> Array:
        return self.gram.sums(rows, self.samples[sources], weights, dtype, self.threads)


@shared
def _add_sums(start: int, stop: int, _: int, table: Array, variables: Array, places: Array, sums: Array) -> None:
    for place in range(start, stop):
        at, row = np.uint64(variables[place]), np.uint64(places[place] if places.size else place)
        table[ERROR, at] += sums[row, 0]
        table[MAGNITUDE, at] += sums[row, 1]


@shared
def _find_resting(start: int, stop: int, _: int, table: Array, variables: Array, extremes: Array, out: Array) -> None:
    for place in range(start, stop):
        at = np.uint64(variables[place])
        group, error, beta = np.uint64(table[GROUP, at]), table[ERROR, at], table[BETA, at]
        is_low = (beta == table[LOWER, at]) & (error > extremes[group, 1])
        out[place] = is_low | ((beta == table[UPPER, at]) & (error < extremes[group, 0]))
