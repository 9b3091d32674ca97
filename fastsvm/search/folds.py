"""Folds, hold-outs and subsamples: seeded, with every class in its share; or forward in time."""

from typing import NamedTuple

import numpy as np

from fastsvm.arrays import Array
from fastsvm.errors import DataError
from fastsvm.fit.folds import deal
from fastsvm.wording import counted

BANDS = 10  # that a regression target is cut into, to stand in for classes
MOST_PARTS = 100  # that groups are spread over, of which a hold-out takes its share
GROUP_DRAWS = 30
LEAST_PER_STRATUM = 10  # rows that a subsample keeps of a rare class


class Fold(NamedTuple):
    training: Array
    held_out: Array


def bands(values: Array) -> Array:
    """Strata of equal size, from the lowest values to the highest."""
    return values.argsort(kind="stable").argsort() * BANDS // values.size


def make_folds(rows: Array, strata: Array, groups: Array | None, count: int, seed: int) -> list[Fold]:
    """Split `rows`, which index `strata` and `groups`. Rows of one group share a fold."""
    rng = np.random.default_rng(seed)
    strata = strata[rows]
    groups = None if groups is None else np.unique(groups[rows], return_inverse=True)[1]
    units, unit = (rows.size, "row") if groups is None else (int(groups.max()) + 1, "group")
    if units < count:
        raise DataError(f"{count:,} folds need as many {unit}s, but the data has {counted(units, unit)}. Use fewer.")
    if groups is None:
        fold_of = deal(strata, count, rng)
    else:
        fold_of_group = _place_groups(groups, strata, count, rng)
        fold_of = fold_of_group[groups]
    return [Fold(rows[fold_of != fold], rows[fold_of == fold]) for fold in range(count)]


def forward_folds(rows: Array, groups: Array | None, count: int) -> list[Fold]:
    """The rows are cut into `count` + 1 stretches. Each but the first is scored by a model of the rows before it."""
    size = rows.size // (count + 1)
    if not size:
        raise DataError(f"{count:,} folds in time order need more rows than the {rows.size:,} here. Use fewer.")
    starts = range(rows.size - count * size, rows.size, size)
    return [_apart_by_group(rows[:start], rows[start : start + size], groups) for start in starts]


def hold_out(rows: Array, strata: Array, groups: Array | None, share: float, ordered: bool, seed: int) -> Fold:
    """About that share of the rows is held out: the last ones, or whole groups, or as many of each stratum."""
    if ordered:
        first = rows.size - round(share * rows.size)
        return _apart_by_group(rows[:first], rows[first:], groups)
    rng = np.random.default_rng(seed)
    if groups is None:
        is_held_out = _evenly_spaced(deal(strata[rows], rows.size, rng), rows.size, share)
    else:
        groups = np.unique(groups[rows], return_inverse=True)[1]
        count = min(int(groups.max()) + 1, MOST_PARTS)
        parts = _place_groups(groups, strata[rows], count, rng)[groups]
        # Parts differ in size where groups are few. Of some random choices, the closest to that share of the rows wins.
        sizes = np.bincount(parts, minlength=count)
        choices = [_evenly_spaced(rng.permutation(count), count, share) for _ in range(GROUP_DRAWS)]
        is_held_out = min(choices, key=lambda chosen: abs(sizes[chosen].sum() - share * rows.size))[parts]
    return Fold(rows[~is_held_out], rows[is_held_out])


def _evenly_spaced(places: Array, count: int, share: float) -> Array:
    """Marks that share of the places from 0 to `count`. Rows that were dealt in turn then give each stratum its share.

    A place is marked where the running total of chosen / count for each place passes a whole number and a half.
    """
    chosen = round(share * count)
    return (places * chosen + count // 2) % count >= count - chosen


def advice_on_empty_folds(ordered: bool, groups: Array | None) -> str:
    if ordered and groups is not None:
        return "With --ordered, a scored group's earlier rows are not trained on. If groups recur, leave out --group."
    return "Use more rows or groups."


def _apart_by_group(earlier: Array, held_out: Array, groups: Array | None) -> Fold:
    """A group that has rows on both sides loses those that would be trained on."""
    return Fold(earlier if groups is None else earlier[~np.isin(groups[earlier], groups[held_out])], held_out)


def _place_groups(groups: Array, strata: Array, count: int, rng: np.random.Generator) -> Array:
    """Largest first, each group joins the fold that has the least of its strata, or else the fewest rows."""
    sizes = np.bincount(groups)
    totals = np.bincount(strata)
    members = np.split(strata[groups.argsort(kind="stable")], sizes.cumsum()[:-1])
    loads = np.zeros((totals.size, count))  # a load is rows / the stratum's total squared
    filled = np.zeros(count)
    fold_of = np.empty(sizes.size, np.int64)
    for group in np.lexsort((rng.random(sizes.size), -sizes)):
        own = members[group]
        fold_of[group] = fold = np.lexsort((filled, loads[own].sum(axis=0)))[0]
        np.add.at(loads[:, fold], own, totals[own] ** -2.0)
        filled[fold] += own.size
    return fold_of


def subsample(rows: Array, strata: Array, share: float, seed: int) -> Array:
    """About that share of each stratum's rows. A smaller sample lies within a larger one."""
    if share >= 1:
        return rows
    strata = strata[rows]
    order = np.lexsort((np.random.default_rng(seed).random(rows.size), strata))
    sizes = np.bincount(strata)
    places = np.arange(rows.size) - (sizes.cumsum() - sizes)[strata[order]]
    return np.sort(rows[order[places < np.maximum(share * sizes, LEAST_PER_STRATUM)[strata[order]]]])
