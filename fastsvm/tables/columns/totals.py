"""Rows of totals, found by their values in any language. There are three rules:

1. At either end of the table, rows that hold the sums or means of the data are left out.
2. A table with subtotals is refused.
3. A first or last row that is as large as a total, but agrees with no sum, is refused or pointed out.

Each rule is written for totals below their data. It finds those above when it is given the rows in reverse.
"""

from collections.abc import Sequence

import numpy as np

from fastsvm.arrays import Array
from fastsvm.tables.columns import agreement, subtotals
from fastsvm.tables.columns.agreement import ACCIDENT, SAMPLE
from fastsvm.tables.columns.cells import Origin
from fastsvm.tables.columns.evidence import LEAST_LABEL_CHANCE, Column, Label, Rows

_END_ROWS = 12  # at each end, which may be totals
_END_COLUMNS = 8  # at each side, which are examined with the target
_LEAST_DATA_ROWS = 3
_SUSPECT = 1e-3  # the chance below which a row is too unlike data to be kept unasked


def examined_positions(width: int, target: int | None) -> list[int]:
    return [at for at in range(width) if at < _END_COLUMNS or at >= width - _END_COLUMNS or at == target]


@np.errstate(all="ignore")
def find_totals(columns: Sequence[Column], origin: Origin) -> tuple[Array, list[str]]:
    """The rows to leave out, and the notes."""
    count = len(origin.numbers)
    if count <= _LEAST_DATA_ROWS or not any(column.holds_numbers for column in columns):
        return np.arange(0), []
    closing = _totals_at_end(Rows(columns, origin, range(count)))
    opening = _totals_at_end(Rows(columns, origin, range(count - len(closing))[::-1]))[::-1]
    notes = _notes(origin, opening, "below") + _notes(origin, closing, "above")

    downwards = Rows(columns, origin, range(len(opening), count - len(closing)))
    upwards = Rows(columns, origin, downwards.order[::-1])
    largest = subtotals.largest_rows(downwards)
    subtotals.refuse_subtotals(downwards, largest)
    subtotals.refuse_subtotals(upwards, [len(upwards) - 1 - row for row in largest])

    notes += _check_last_row(upwards) + _check_last_row(downwards)
    return np.array([*opening, *closing], np.int64), notes


def _totals_at_end(rows: Rows) -> range:
    """Each of the last rows is tried against each place above it at which the data may stop, the best pair first."""
    tail = min(_END_ROWS, len(rows) // 2, len(rows) - _LEAST_DATA_ROWS)
    if tail < 1:
        return range(0)
    start = len(rows) - tail
    values = rows.matrix(start, len(rows))
    as_sums, as_means = _compare_with_data(rows, start)
    chances = agreement.row_chance(np.minimum(as_sums, as_means), values[:, None])
    chances *= np.where(np.eye(tail), 1, 10)  # totals seldom stand apart from their data
    pairs = np.argwhere(np.tri(tail, dtype=bool) & (chances * LEAST_LABEL_CHANCE < ACCIDENT))
    for row, stop in sorted(pairs.tolist(), key=lambda pair: chances[pair[0], pair[1]]):
        label = rows.label(start + row)
        if chances[row, stop] * label.chance >= ACCIDENT:
            continue
        holds_sums = as_sums[row, stop].prod() < min(as_means[row, stop].prod(), _SUSPECT)
        if not holds_sums and not _is_summary(as_sums[row, stop] * as_means[row, stop], values[row], label):
            continue
        neighbours = [start + at for at in range(stop, tail) if at != row and chances[at, stop] >= ACCIDENT]
        if not any(_may_be_data(rows.label(neighbour), holds_sums) for neighbour in neighbours):
            return rows.order[_before_empty_rows(rows, start + stop) :]
        if holds_sums:
            rows.refuse(start + row, "holds totals, among rows of data")
    return range(0)


def _compare_with_data(rows: Rows, start: int) -> tuple[Array, Array]:
    """The chances of the cells from `start` on as sums and as means, by row, place where the data stops, and column."""
    usual = rows.matrix(start - SAMPLE, start)
    last = rows.matrix(start, len(rows))
    sums, counts = rows.sums_and_counts(start)
    sums = np.cumsum([sums, *np.nan_to_num(last[:-1])], axis=0)
    counts = np.cumsum([counts, *np.isfinite(last[:-1])], axis=0)
    largest = np.fmax.accumulate(np.abs([agreement.largest_sizes(usual), *last[:-1]]))[:, None]
    spread = np.std(usual, axis=0, where=np.isfinite(usual) | np.isnan(usual).all(axis=0))
    values = last[:, None]
    recurs = (values == usual).any(axis=1, keepdims=True)  # as a value that fills the gaps does
    as_sums = np.where(recurs, 1, agreement.sum_chances(values, sums, largest))
    is_next = np.eye(len(last), dtype=bool)[..., None]  # a rough sum fits several places, so it is given the nearest
    as_sums *= np.where(is_next | (as_sums < 1), agreement.rough_sum_chances(values, sums, largest), 1)
    return as_sums, agreement.mean_chances(values, sums / counts, spread)


def _is_summary(chances: Array, values: Array, label: Label) -> bool:
    """Means take more proof than sums: the centre of a designed experiment, or a filled-in row, has them too."""
    agreeing = np.count_nonzero(chances < 0.5)
    others = np.count_nonzero(np.isfinite(values)) - agreeing
    if label.is_marked:
        return bool(agreeing > others)
    return bool(agreeing > 1 and others == 0 and not label.has_category)


def _may_be_data(label: Label, is_beside_sums: bool) -> bool:
    """Names that all differ mark no row. Beside means, which cannot refuse a table, they pass for minima and counts."""
    if label.is_marked:
        return False
    return is_beside_sums or label.has_category or not label.has_name


def _before_empty_rows(rows: Rows, stop: int) -> int:
    while stop > _LEAST_DATA_ROWS and np.isnan(rows.values(stop - 1)).all():
        label = rows.label(stop - 1)
        if label.has_name or label.has_category:
            break
        stop -= 1
    return stop


def _check_last_row(rows: Rows) -> list[str]:
    """One that is far beyond the others may be a total that is out of date, or a giant that is data."""
    row = len(rows) - 1
    values = rows.values(row)
    largest = agreement.largest_sizes(rows.matrix(row - SAMPLE, row))
    if not (np.abs(values) > largest).any():
        return []
    sums = rows.sums_and_counts(row)[0]
    subtotals.refuse_grand_total(rows, row, sums, largest)
    total_would_be_far = np.isfinite(values) & (agreement.far_chances(sums, largest) < 1)
    chances = agreement.far_chances(values, largest)
    is_far = total_would_be_far & (chances < 1)
    if not is_far.any() or 2 * is_far.sum() < total_would_be_far.sum():
        return []
    label = rows.label(row)
    is_as_large = (values / sums)[is_far].min() > 0.5
    if is_as_large and label.is_marked and chances[is_far].prod() * label.chance < _SUSPECT:
        rows.refuse(row, "looks like a row of totals, though they are not those of the other rows")
    return [f"Kept {rows.line(row)}, which is far larger than the other rows. If it holds totals, remove it."]


def _notes(origin: Origin, rows: range, side: str) -> list[str]:
    numbers = ", ".join(str(origin.numbers[row]) for row in rows)
    if len(rows) > 1:
        return [f"Left out {origin.unit}s {numbers}, which hold totals or means of the rows {side}."]
    return [f"Left out {origin.unit} {numbers}, which holds totals or means of the rows {side}."] if rows else []
