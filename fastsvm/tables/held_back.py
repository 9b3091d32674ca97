"""Leaving rows of totals out of a table that is streamed, by holding its rows back until its end is known."""

from collections import deque
from collections.abc import Iterator
from itertools import chain

import numpy as np

from fastsvm.tables.columns.agreement import SAMPLE
from fastsvm.tables.columns.evidence import Column, Rows, sum_and_count
from fastsvm.tables.columns.totals import examined_positions, find_totals
from fastsvm.tables.counts import Counts
from fastsvm.tables.table import Chunk, Table, joined_origin

_HELD_CELLS = 1 << 22


def without_totals(table: Table, target: int | None, counts: Counts) -> Iterator[Chunk]:
    """Of a table too large to hold, the first chunk and the last are examined, with the sums of those between."""
    first = next(table.chunks)
    positions = [at for at in examined_positions(len(table.names), target) if table.cells(first, at).is_text_or_number]
    most_rows = max(_HELD_CELLS // len(table.names), 2 * SAMPLE)
    unseen = np.zeros((len(positions), 2))
    passed_on: list[Chunk] = []  # the first chunk, once it is no longer held
    held: deque[Chunk] = deque()
    held_rows = 0
    for chunk in chain([first], table.chunks):
        held.append(chunk)
        held_rows += len(chunk)
        while held_rows - len(held[0]) >= most_rows:
            oldest = held.popleft()
            held_rows -= len(oldest)
            if passed_on:
                for sums, at in zip(unseen, positions, strict=True):
                    sums += sum_and_count(table.cells(oldest, at).parsed[0])
            else:
                passed_on.append(oldest)
            yield oldest
    examined = [*passed_on, *held]
    origin = joined_origin(examined)
    columns = [
        Column([table.cells(chunk, at) for chunk in examined], sums) for at, sums in zip(positions, unseen, strict=True)
    ]
    rows, notes = find_totals(columns, origin)
    if passed_on and len(rows) and rows[0] < len(passed_on[0]):
        Rows(columns, origin, range(1)).refuse(0, "holds totals of the rows below")
    table.notes.extend(notes)
    counts.totals += len(rows)
    while held:
        chunk = held.popleft()
        is_data = ~np.isin(chunk.origin.numbers, origin.numbers[rows])
        if is_data.all():
            yield chunk
        elif is_data.any():
            yield chunk.take(np.flatnonzero(is_data))
