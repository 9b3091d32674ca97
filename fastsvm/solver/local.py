"""The back end for a table of variables in this process's memory: a whole problem, or a shard of one."""

import threading
from typing import NamedTuple

import numpy as np

from fastsvm.arrays import Array
from fastsvm.kernels.gram import Gram
from fastsvm.runtime.parallel_loops import shared
from fastsvm.runtime.threads import Threads
from fastsvm.solver.costs import SCAN_NS
from fastsvm.solver.error_sums import ErrorSum, ErrorSums, Targets
from fastsvm.solver.kkt import ZERO_RHO, Intervals, KktStats, Rho
from fastsvm.solver.problem import BETA, ERROR, GROUP, LINEAR, LOWER, MAGNITUDE, UPPER, Problem
from fastsvm.solver.selection import Ranking, select

LEAST_SHRINK = 0.1  # of the active variables; so the snapshots stay few


class Snapshot(NamedTuple):
    """Variables whose errors are those of an earlier beta, which is kept as its non-zero entries."""

    variables: Array
    support: Array
    betas: Array


class ProvedErrors(NamedTuple):
    """The float64 errors and magnitudes that a proof found for a snapshot's variables."""

    snapshot: Snapshot
    errors: Array
    magnitudes: Array


class LocalBackend:
    """See Backend for what each method promises. `sums` holds the table, and computes the sums that update it."""

    def __init__(self, gram: Gram, problem: Problem, sums: ErrorSums, threads: Threads) -> None:
        self.gram = gram
        self.sums = sums
        self.threads = threads
        self.table = sums.table
        self.samples = problem.samples
        self.size = problem.samples.size
        self.groups = problem.groups
        self.value_cost = gram.cost
        self.rank = gram.rank
        self._lock = threading.Lock()  # a checkpoint reads beta from another thread
        self._shares_rows = bool((self.samples[1:] <= self.samples[:-1]).any())

    @property
    def active_count(self) -> int:
        return self._active.variables.size

    @property
    def support_count(self) -> int:
        return int(np.count_nonzero(self.sums.beta))

    @property
    def float32_noise(self) -> float:
        ranges = self.table[UPPER] - self.table[LOWER]
        if not 1e-20 < ranges.max() < 1e20:  # float32 sums with such weights could underflow or overflow
            return np.inf
        typical_weight = float(np.square(ranges).mean()) ** 0.5  # independent errors add up in squares
        return self.gram.float32_error() * typical_weight

    def start(self, dtype: type) -> None:
        self._dtype = dtype
        self.gram.work_in(dtype, self.threads)
        self._all = self._targets(np.arange(self.size))
        self._activate(self._all)
        self._shrunk: list[Snapshot] = []
        self._proved: ProvedErrors | None = None
        self._mass = 0.0  # the total |weight| of the sums that made the errors
        self._errors_are_proved = dtype is np.float64  # they are one float64 sum, as a proof would compute them
        self.table[ERROR] = self.table[LINEAR]
        self.table[MAGNITUDE] = 0.0
        self._add(self._all, *self._changes(), dtype)

    def work_in(self, dtype: type) -> None:
        """Keep the errors, but compute later blocks and updates in this precision."""
        if dtype is not self._dtype:
            self._dtype = dtype
            self.gram.work_in(dtype, self.threads)
            self._errors_are_proved = False

    def offer(self, kept: Array, count: int, ranking: Ranking) -> tuple[Array, Array]:
        variables = select(self.table, self._active.variables, kept, count, self.groups, ranking, self.threads)
        return variables, self.table.take(variables, axis=1)

    def block(self, variables: Array) -> Array:
        return self.gram.block(self.samples[variables], self._dtype, self.threads)

    def apply(self, variables: Array, betas: Array) -> None:
        changes = betas - self.sums.beta[variables]
        with self._lock:
            self.sums.set_betas(variables, betas)
        if self._mass:  # this is not the first sum
            self._errors_are_proved = False
        self._add(self._active, variables, changes, self._dtype)

    def shrink(self, extremes: Intervals) -> None:
        variables = self._active.variables
        resting = np.empty(variables.size, np.bool_)
        self.threads.run(_find_resting, variables.size, SCAN_NS, self.table, variables, np.array(extremes), resting)
        if np.count_nonzero(resting) > LEAST_SHRINK * resting.size:
            self._shrunk.append(self._snapshot(variables[resting]))
            self._activate(self._targets(variables[~resting]))

    def restore(self) -> None:
        self._activate(self._all)
        while self._shrunk:
            snapshot = self._shrunk.pop()
            self._add(self._targets(snapshot.variables), *self._changes(snapshot), self._dtype)

    def verify(self, windows: Intervals) -> None:
        if self._errors_are_proved:
            return
        support, betas = self._changes()
        is_doubtful = self._doubtful(windows)
        is_carried = np.zeros(self.size, np.bool_)
        is_carried[self._carry_proof_forward(support.size)] = True
        afresh = (is_doubtful & ~is_carried).nonzero()[0]
        self.table[ERROR, afresh] = self.table[LINEAR, afresh]
        self.table[MAGNITUDE, afresh] = 0.0
        self._add(self._targets(afresh), support, betas, np.float64)
        proved = Snapshot((is_doubtful | is_carried).nonzero()[0], support, betas)
        self.sums.when_added(lambda: self._keep_proof(proved))

    def kkt_stats(self, rho: Rho = ZERO_RHO) -> KktStats:
        return KktStats.of(self.table, rho)

    def solution(self) -> Array:
        with self._lock:
            return self.table[BETA].copy()

    def _activate(self, targets: Targets) -> None:
        self._active = targets
        self.gram.focus_on(targets.rows)

    def _doubtful(self, windows: Intervals) -> Array:
        """All variables but the zero betas whose error lies outside their window by more than it can be off."""
        table = self.table
        errors = table[ERROR]
        rounding = self.gram.rounding(self.samples, table[MAGNITUDE], self._mass) + np.abs(errors) * 1e-12
        low, high = windows[0] if self.groups == 1 else np.transpose(windows)[:, table[GROUP].astype(np.intp)]
        stays_at_lower = (table[LOWER] == 0) & (errors - rounding > high)
        stays_at_upper = (table[UPPER] == 0) & (errors + rounding < low)
        return ~(stays_at_lower | stays_at_upper) | (table[BETA] != 0)

    def _carry_proof_forward(self, support_count: int) -> Array:
        """If few betas have changed since the last proof, update its errors. Returns the variables so proved."""
        if self._proved is None:
            return np.arange(0)
        snapshot, errors, magnitudes = self._proved
        changed, changes = self._changes(snapshot)
        if 2 * changed.size >= support_count:
            return np.arange(0)
        self.table[ERROR, snapshot.variables] = errors
        self.table[MAGNITUDE, snapshot.variables] = magnitudes
        self._add(self._targets(snapshot.variables), changed, changes, np.float64)
        return snapshot.variables

    def _keep_proof(self, snapshot: Snapshot) -> None:
        variables = snapshot.variables
        self._proved = ProvedErrors(snapshot, self.table[ERROR, variables], self.table[MAGNITUDE, variables])

    def _targets(self, variables: Array) -> Targets:
        rows = self.samples[variables]
        if not self._shares_rows:
            return Targets(variables, rows, places=variables[:0])
        is_used = np.bincount(rows) > 0
        return Targets(variables, is_used.nonzero()[0], places=is_used.cumsum()[rows] - 1)

    def _snapshot(self, variables: Array) -> Snapshot:
        return Snapshot(variables, *self._changes())

    def _changes(self, since: Snapshot | None = None) -> tuple[Array, Array]:
        """The sources whose beta differs from the snapshot's, or from zero, and by how much."""
        changes = self.sums.beta
        if since is not None:
            changes = changes.copy()
            changes[since.support] -= since.betas
        sources = (changes != 0).nonzero()[0]
        return sources, changes[sources]

    def _add(self, targets: Targets, sources: Array, weights: Array, dtype: type) -> None:
        if sources.size and targets.variables.size:
            self._mass += float(np.abs(weights).sum())
            self.sums.add(ErrorSum(targets, sources, weights, dtype))


@shared
def _find_resting(start: int, stop: int, _: int, table: Array, variables: Array, extremes: Array, out: Array) -> None:
    """A variable rests if it is on a bound, and no variable of its group could form a violating pair with it."""
    for place in range(start, stop):
        at = np.uint64(variables[place])
        group = np.uint64(table[GROUP, at])
        lowest_rising = extremes[group, 0]
        highest_falling = extremes[group, 1]
        rests_at_lower = (table[BETA, at] == table[LOWER, at]) & (table[ERROR, at] > highest_falling)
        rests_at_upper = (table[BETA, at] == table[UPPER, at]) & (table[ERROR, at] < lowest_rising)
        out[place] = rests_at_lower | rests_at_upper
