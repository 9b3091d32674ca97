"""Matching the columns of a table to those that a model was trained on: by name, or without names by count."""

from collections.abc import Sequence
from typing import NamedTuple

from fastsvm.errors import DataError
from fastsvm.preprocess.encoding import Column, Encoding
from fastsvm.tables.columns.names import Names
from fastsvm.tables.table import Table
from fastsvm.wording import counted, listed


class Match(NamedTuple):
    columns: Sequence[Column]
    positions: list[int]  # of `columns` in the table
    target: int | None
    weight: int | None


def match_columns(table: Table, encoding: Encoding, with_target: bool) -> Match:
    names = Names(table.source, table.names)
    by_name = table.header and encoding.header
    match = _by_name(names, encoding, with_target) if by_name else _by_count(table, names, encoding)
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
    return Match(columns, positions, target, None if encoding.weight_name is None else names.find(encoding.weight_name))


def _by_count(table: Table, names: Names, encoding: Encoding) -> Match:
    has_target = encoding.target_name in encoding.places
    without = (len(encoding.places) or encoding.width) - has_target
    # Row labels have no name. Empty columns at the right may be gaps in the data, or a delimiter that ends each line.
    present = [at for at, name in enumerate(table.names) if name.strip() and not name.startswith("__index_level_")]
    counts = range(len(present) - (0 if table.header else table.spare), len(present) + 1)
    named = names.default_targets(or_y=len(present) > without)
    matches = [
        _placed(present[:count], count > without, named[0] if len(named) == 1 else None, encoding)
        for count in counts
        if count == without + 1 or (count == without and not named)
    ]
    if not matches:
        raise DataError(
            f"{table.source} has {counted(counts[0], 'column')}{', with the target' if named else ''}. Without names "
            f"on both sides the model matches by count, and takes {without}, or {without + 1} with the target. "
            "Give it the columns of the training data, in their order."
        )
    if matches[0].positions != matches[-1].positions:
        raise DataError(
            f"{table.source} ends each line with an empty cell, so it is unclear whether it holds the target. "
            "Remove the last delimiter, or fill the last column."
        )
    return matches[0]


def _placed(positions: list[int], with_target: bool, named_target: int | None, encoding: Encoding) -> Match:
    columns = encoding.columns or [Column(str(at + 1)) for at in range(encoding.width)]
    places = list(encoding.places) or [column.name for column in columns]
    trained_at = places.index(encoding.target_name) if encoding.target_name in places else len(places)
    del places[trained_at : trained_at + 1]
    target = None if not with_target else positions[trained_at] if named_target is None else named_target
    at = dict(zip(places, (position for position in positions if position != target), strict=True))
    weight = None if encoding.weight_name is None else at.get(encoding.weight_name)
    return Match(columns, [at[column.name] for column in columns], target, weight)
