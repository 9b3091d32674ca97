"""Matching the columns of a table to those that a model was trained on: by name, or without names by count."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastsvm.arrays import Array
from fastsvm.errors import DataError
from fastsvm.preprocess.encoding import Column, Encoding
from fastsvm.tables.columns.cells import Cells
from fastsvm.tables.columns.identifiers import counting_kind
from fastsvm.tables.columns.labels import MISSING, target_codes
from fastsvm.tables.columns.names import Names
from fastsvm.tables.columns.whole_numbers import rises_by_one
from fastsvm.tables.table import Chunk, Table
from fastsvm.wording import counted, listed, quoted

_BY_COUNT = "Without names on both sides the model matches by count"
_REMEDY = "Give it the columns of the training data, in their order."


class Match(NamedTuple):
    columns: Sequence[Column]
    positions: list[int]  # of `columns` in the table
    target: int | None
    weight: int | None


def match_columns(table: Table, first: Chunk, encoding: Encoding, classes: Array | None, with_target: bool) -> Match:
    """A match by count is checked against the values in the `first` chunk, and against the model's `classes`."""
    names = Names(table.source, table.names)
    by_name = table.header and encoding.header
    if by_name:
        match = _by_name(names, encoding, with_target)
    else:
        if classes is None and encoding.spellings is not None:
            classes = np.array(encoding.spellings)
        match = _by_count(table, first, encoding, classes, with_target)
    if with_target and match.target is None:
        if by_name and encoding.target_name is not None:
            names.require(encoding.target_name, "with the true values")
        place = "named label, target or class" if table.header else "in the place that it had in training, or last"
        raise DataError(f"{table.source} has no column with the true values. Add one, {place}.")
    return match


def _by_name(names: Names, encoding: Encoding, with_target: bool) -> Match:
    columns = encoding.columns or ()
    found = [names.find(column.name) for column in columns]
    positions = [position for position in found if position is not None]
    # Trained on both T and t, a model must not read the one that is left for both.
    owners = {at: column for column, at in zip(columns, found, strict=True) if at is not None}
    absent = [column.name for column, at in zip(columns, found, strict=True) if at is None or owners[at] is not column]
    if absent:
        raise DataError(f"{names.source} lacks {listed(absent)}, which the model needs. {names.listing()}")
    if not with_target:
        return Match(columns, positions, None, None)
    if encoding.target_name is None:
        targets = names.default_targets(set(positions))
        target = targets[0] if len(targets) == 1 else None
    else:
        target = names.find(encoding.target_name)
    weight = None if encoding.weight_name is None else names.find(encoding.weight_name)
    return Match(columns, positions, target, weight)


def _by_count(table: Table, first: Chunk, encoding: Encoding, classes: Array | None, with_target: bool) -> Match:
    columns = encoding.columns or [Column(str(at + 1)) for at in range(encoding.width)]
    places = list(encoding.places) or [column.name for column in columns]
    present = [at for at, name in enumerate(table.names) if name.strip() and at not in table.index]  # no row labels
    target_place = places.index(encoding.target_name) if encoding.target_name in places else len(places)
    del places[target_place : target_place + 1]
    left_out = set(encoding.counters) - {column.name for column in columns}
    if left_out and len(present) == len(places) - len(left_out.intersection(places)):
        places = [name for name in places if name not in left_out]  # the features alone
    named = Names(table.source, table.names).default_targets(or_y=len(present) > len(places))
    count = _count_columns(table, len(present), len(places), target_place, bool(named))
    target = None
    if count > len(places):
        target = named[0] if len(named) == 1 else present[target_place]
    at = dict(zip(places, (position for position in present[:count] if position != target), strict=True))
    for name in at:
        if name in left_out:
            cells = table.cells(first, at[name])
            cells.refuse(cells.parsed[0] % 1 > 0, f"stands where training had an id. {_BY_COUNT}. {_REMEDY}")
    if target is not None and target not in named:
        _check_spare_column(table.cells(first, target), table.cells(first, present[0]), encoding, classes, with_target)
    if target is not None and not with_target:
        table.notes.append(f"Matched the columns by count, and left out {quoted(table.names[target])} as the target.")
    weight = None if encoding.weight_name is None else at.get(encoding.weight_name)
    return Match(columns, [at[column.name] for column in columns], target, weight)


def _count_columns(table: Table, present: int, needed: int, target_place: int, names_target: bool) -> int:
    """Empty columns at the right may be gaps in the data, or a delimiter that ends each line."""
    least = present if table.header else present - table.spare
    allowed = [needed + 1] if names_target else [needed, needed + 1]
    counts = [count for count in allowed if least <= count <= present]
    if not counts:
        raise DataError(
            f"{table.source} has {counted(least, 'column')}{', with the target' if names_target else ''}. "
            f"{_BY_COUNT}, and takes {needed}, or {needed + 1} with the target. {_REMEDY}"
        )
    if len(counts) > 1 and target_place < needed:
        raise DataError(
            f"{table.source} ends each line with an empty cell, so it is unclear whether it holds the target. "
            "Remove the last delimiter, or fill the last column."
        )
    return counts[0]


def _check_spare_column(
    spare: Cells, leading: Cells, encoding: Encoding, classes: Array | None, with_target: bool
) -> None:
    """The one column more than the features is the target only if it can be, and no other is likelier to be spare."""
    start = f"{spare.origin.source} has one column more than the features. {_BY_COUNT}, but"
    remedy = "Remove the column that is no feature, or name the target label."
    if not _can_be_target(spare, encoding, classes):
        usual = "" if classes is None else f", and the classes are {listed(classes.tolist(), 8)}"
        found = listed(spare.distinct[1][:8].to_pylist())
        raise DataError(f"{start} {quoted(spare.name)} cannot be the target: it holds {found}{usual}. {remedy}")
    if leading is spare or _may_have_counted(encoding) or (with_target and encoding.width == 1) or len(leading) == 0:
        return
    values = leading.parsed[0]
    least_rows = 2 if classes is None else 5  # where the labels fit, a short run is more likely to be chance
    if counting_kind(leading.name, values) in ("id", "numbering") or (
        len(values) >= least_rows and rises_by_one(values)
    ):
        raise DataError(f"{start} the spare one may be {quoted(leading.name)}, which numbers the rows. {remedy}")


def _may_have_counted(encoding: Encoding) -> bool:
    """Whether the first column of training may have numbered its rows, so that this file's may as well."""
    if not encoding.places or not encoding.columns:
        return False
    if encoding.places[0] in encoding.counters:
        return True
    if encoding.counters or encoding.delimiter is not None or encoding.target_range is not None:
        return False
    # Format 1 recorded none of these three. Its median still shows whether a column held whole numbers.
    first = encoding.columns[0]
    return first.name != encoding.places[0] or (first.fills is not None and first.fills[0] % 0.5 == 0)


def _can_be_target(cells: Cells, encoding: Encoding, classes: Array | None) -> bool:
    if classes is not None:
        codes = target_codes(cells, _as_numbers(classes))
        return bool(2 * np.count_nonzero(codes >= 0) >= np.count_nonzero(codes != MISSING))
    if encoding.target_range is None:
        return True
    low, high = encoding.target_range
    values, is_word = cells.parsed
    is_beyond = np.abs(values - (low + high) / 2) > 5 * (high - low)
    return bool(2 * np.count_nonzero(is_word | is_beyond) <= len(values))


def _as_numbers(classes: Array) -> Array:
    """So that 1.0 matches a class that was spelt +1."""
    try:
        return classes.astype(np.float64) if classes.dtype.kind == "U" else classes
    except ValueError:
        return classes
