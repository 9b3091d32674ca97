"""Rows that add up only a part of the table. One proves that there are such rows, but not which others are."""

import numpy as np

from fastsvm.arrays import Array
from fastsvm.tables.columns.agreement import ACCIDENT, SAMPLE, largest_sizes, rounding_error, row_chance, sum_chances
from fastsvm.tables.columns.evidence import LEAST_LABEL_CHANCE, Rows


def largest_rows(rows: Rows) -> list[int]:
    """For each column, the row of its largest number. If the column has subtotals, this is one."""
    found = []
    for numbers in rows.numbers:
        sizes = np.abs(numbers)
        row = sizes.argmax()
        found.append(int(row if np.isfinite(sizes[row]) else np.nan_to_num(sizes, posinf=0).argmax()))
    return found


def refuse_subtotals(rows: Rows, largest: list[int]) -> None:
    for numbers, row in zip(rows.numbers, largest, strict=True):
        start = _start_of_run(numbers, row)
        if start is not None and _is_total_of_run(rows, start, row):
            rows.refuse(row, f"holds the totals of the {row - start} rows next to it")


def refuse_grand_total(rows: Rows, row: int, sums: Array, largest: Array) -> None:
    """Each level of subtotals adds the data once more to the `sums` of the rows above."""
    values = rows.values(row)
    for times in 2, 3:
        chance = row_chance(sum_chances(values, sums / times, largest), values)
        if chance * LEAST_LABEL_CHANCE < ACCIDENT and chance * rows.label(row).chance < ACCIDENT:
            rows.refuse(row, "is a grand total, with subtotals among the other rows")


def _start_of_run(numbers: Array, row: int) -> int | None:
    """Where two or more numbers begin that end just above `row` and add up to it."""
    value = numbers[row : row + 1].astype(np.float64)
    above = numbers[:row][::-1]
    if value[0] in (0, 1):  # as in a column of flags, where any sum would agree by accident
        return None
    if abs(np.nansum(above[:SAMPLE])) > abs(value[0]):  # which spares most long columns
        above = above[:SAMPLE]
    sums = np.nancumsum(above, dtype=np.float64)
    hits = np.flatnonzero(np.abs(sums[1:] - value) < rounding_error(value))
    return row - int(hits[0]) - 2 if len(hits) else None


def _is_total_of_run(rows: Rows, start: int, row: int) -> bool:
    values = rows.values(row)
    run = rows.matrix(start, row)
    largest = largest_sizes(run)
    chances = sum_chances(values, np.nansum(run, axis=0), largest)
    for at in np.flatnonzero(chances < 1):
        chances[at] = max(chances[at], _chance_of_a_tie(rows.numbers[at][:SAMPLE]))
    chance = row_chance(chances, values)
    if start > 0:
        chance *= len(run)  # a run of any length would have done
    if chance * LEAST_LABEL_CHANCE**2 >= ACCIDENT:
        return False
    label = rows.label(row)
    if start > 0:
        chance *= rows.label(start - 1).chance  # which would be the subtotal before
    stands_out = label.is_marked or (np.abs(values) > 2 * largest)[chances < 1].any()
    return bool(stands_out and chance * label.chance < ACCIDENT)


def _chance_of_a_tie(numbers: Array) -> float:
    """Where few values recur, as multiples of one price do, sums agree by accident however many digits they have."""
    counts = np.unique(numbers, return_counts=True, equal_nan=False)[1]
    return float(counts @ (counts - 1) / len(numbers) ** 2)
