"""How far a beta is from the KKT conditions. One pass over the variables gives all that is needed to judge it."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from fastsvm.arrays import Array
from fastsvm.runtime.compiling import inner, jit_brief
from fastsvm.solver.problem import BETA, ERROR, GROUP, LINEAR, LOWER, MAGNITUDE, UPPER

Rho: TypeAlias = tuple[float, float]  # one for each group
Intervals: TypeAlias = Sequence[tuple[float, float]]  # one (low, high) for each group

ZERO_RHO: Rho = 0.0, 0.0
NOISE = 2.0  # an error's float64 noise is taken as this many times its magnitude

_EACH_GROUP = np.dtype((np.float64, 2))
KKT_RECORD = np.dtype(
    [
        ("highest_falling", _EACH_GROUP),  # the highest error whose beta can fall
        ("lowest_rising", _EACH_GROUP),  # the lowest error whose beta can rise
        ("noisy_highest_falling", _EACH_GROUP),  # the same two, with each error moved outwards by its noise
        ("noisy_lowest_rising", _EACH_GROUP),
        ("free_count", _EACH_GROUP),
        ("free_error_sum", _EACH_GROUP),
        ("objective", np.float64),
        ("quadratic", np.float64),  # beta' K beta
        ("quadratic_noise", np.float64),
        ("gap", np.float64),  # no feasible point's objective is lower by more
        ("zero_violators", np.float64),  # how many zero betas have their error on the wrong side of rho
        # The rest follow from those above.
        ("rho", _EACH_GROUP),  # the mean error of the free variables or, with none, the middle of the extremes
        ("violation", np.float64),  # highest_falling - lowest_rising in the worse group, and at least 0
        ("noisy_violation", np.float64),
    ],
    align=True,
)
# How the fields of disjoint sets of variables combine.
_MERGED_BY: dict[Callable[..., Array], tuple[str, ...]] = {
    np.max: ("highest_falling", "noisy_highest_falling"),
    np.min: ("lowest_rising", "noisy_lowest_rising"),
    np.sum: ("free_count", "free_error_sum", "objective", "quadratic", "quadratic_noise", "gap", "zero_violators"),
}


class KktStats:
    """One KKT_RECORD, with its fields as Python numbers. `records` is an array of just that record."""

    def __init__(self, records: Array) -> None:
        self.records = records
        self.violation: float = records["violation"].item()

    @classmethod
    def of(cls, table: Array, rho: Rho = ZERO_RHO) -> "KktStats":
        """Of a table's variables. `gap` and `zero_violators` are measured against the given rho."""
        records = np.empty(1, KKT_RECORD)
        measure(table, rho, records, 0)
        return cls(records)

    @classmethod
    def merge(cls, parts: Sequence["KktStats"]) -> "KktStats":
        """Of the union of disjoint sets of variables, such as a cluster's shards."""
        all_records = np.concatenate([part.records for part in parts])
        merged = np.empty(1, KKT_RECORD)
        for combine, fields in _MERGED_BY.items():
            for field in fields:
                merged[field] = combine(all_records[field], axis=0)
        _derive_merged(merged)
        return cls(merged)

    @property
    def rho(self) -> Rho:
        return tuple(self.records["rho"].tolist()[0])

    @property
    def extremes(self) -> Intervals:
        """For each group: the lowest error that can rise, and the highest that can fall."""
        lows = self.records["lowest_rising"].tolist()[0]
        highs = self.records["highest_falling"].tolist()[0]
        return list(zip(lows, highs, strict=True))

    @property
    def noisy_violation(self) -> float:
        return self.records["noisy_violation"].item()

    @property
    def objective(self) -> float:
        return self.records["objective"].item()

    @property
    def gap(self) -> float:
        return self.records["gap"].item()

    @property
    def zero_violators(self) -> int:
        return int(self.records["zero_violators"].item())


@jit_brief
def measure(table: Array, rho: Rho, records: Array, place: int) -> None:
    """Fill in records[place]. `gap` and `zero_violators` are measured against the given rho."""
    stats = records[place]
    stats.objective = stats.quadratic = stats.quadratic_noise = stats.gap = stats.zero_violators = 0.0
    for group in range(2):
        _add_group(table, group, rho[group], stats)
    _derive(stats)


@inner
def _add_group(table: Array, group: int, rho: float, stats: Any) -> None:
    """The running figures are local, so that they stay in registers."""
    highest = noisy_highest = -np.inf
    lowest = noisy_lowest = np.inf
    free_count = free_error_sum = objective = quadratic = quadratic_noise = gap = zero_violators = 0.0
    for at in range(table.shape[1]):
        if table[GROUP, at] != group:
            continue
        error = table[ERROR, at]
        beta = table[BETA, at]
        noise = NOISE * table[MAGNITUDE, at]
        room_down = beta - table[LOWER, at]
        room_up = table[UPPER, at] - beta

        falling = error if room_down > 0 else -np.inf
        rising = error if room_up > 0 else np.inf
        highest = max(highest, falling)
        lowest = min(lowest, rising)
        noisy_highest = max(noisy_highest, falling + noise)
        noisy_lowest = min(noisy_lowest, rising - noise)

        own_gap = max((error - rho) * room_down, -(error - rho) * room_up)
        gap += own_gap
        if beta == 0:
            zero_violators += own_gap > 0
            continue
        is_free = (room_down > 0) & (room_up > 0)
        free_count += is_free
        free_error_sum += is_free * error  # a branch here would be hard to predict
        objective += beta * (error + table[LINEAR, at]) / 2
        quadratic += beta * (error - table[LINEAR, at])
        quadratic_noise += abs(beta) * noise
    stats.highest_falling[group] = highest
    stats.lowest_rising[group] = lowest
    stats.noisy_highest_falling[group] = noisy_highest
    stats.noisy_lowest_rising[group] = noisy_lowest
    stats.free_count[group] = free_count
    stats.free_error_sum[group] = free_error_sum
    stats.objective += objective
    stats.quadratic += quadratic
    stats.quadratic_noise += quadratic_noise
    stats.gap += gap
    stats.zero_violators += zero_violators


@inner
def _derive(stats: Any) -> None:
    """Fill in rho and the violations."""
    stats.violation = stats.noisy_violation = 0.0
    for group in range(2):
        low = stats.lowest_rising[group]
        high = stats.highest_falling[group]
        noisy_spread = stats.noisy_highest_falling[group] - stats.noisy_lowest_rising[group]
        stats.violation = max(stats.violation, high - low)
        stats.noisy_violation = max(stats.noisy_violation, noisy_spread)
        free_count = stats.free_count[group]
        if free_count:
            rho = stats.free_error_sum[group] / free_count
        elif low == np.inf:
            rho = 0.0 if high == -np.inf else high
        else:
            rho = low if high == -np.inf else (low + high) / 2
        stats.rho[group] = rho


@jit_brief
def _derive_merged(records: Array) -> None:
    _derive(records[0])
