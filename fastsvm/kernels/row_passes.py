"""The compiled passes behind `LocalFeatures`, each written once for dense and sparse rows.

A vector has a place for each column of the rows, and a last one for a constant column whose value is `bias`.
A sum over rows is cut into parts that have an output each, so that its bits do not depend on the threads.
"""

from typing import Any

import numpy as np
from numba.extending import overload

from fastsvm.arrays import LINE_BYTES, Array
from fastsvm.kernels.tile.dense import DenseRows, difference
from fastsvm.kernels.tile.sparse import SparseRows
from fastsvm.kernels.tile.stacks import STACK_HEIGHT, broadcast_stack, load_stack, store_stack, zero_stack
from fastsvm.kernels.tile.vectors import fma, lanes, load, prefetch
from fastsvm.runtime.compiling import PART_OPTIONS, REORDERED_SUMS, inner
from fastsvm.runtime.parallel_loops import shared

STAGED_ROWS = 48  # whose outer products are added together, in one visit to each entry of the sum
ROWS_AHEAD = 6  # scattered rows are asked for this long before they are read, so that their waits for memory overlap
MOST_PREFETCHED = 1024  # bytes of a row; the processor itself follows a longer one


def _dense_or_sparse(for_dense: Any, for_sparse: Any) -> Any:
    """A compiled function that is one of these two, by the type of its first argument. It may reorder its sums."""

    def function(*arguments: Any) -> None:
        raise TypeError("only compiled code can call this")

    def choose(*arguments: Any) -> Any:
        return for_dense if arguments[0].instance_class is DenseRows else for_sparse

    options = PART_OPTIONS | {"fastmath": REORDERED_SUMS, "forceinline": True}
    overload(function, jit_options=options, strict=False)(choose)
    return function


def _dense_dot(rows: DenseRows, row: int, vector: Array) -> float:
    values = rows.values[row]
    total = 0.0
    for column in range(values.size):
        total += vector[column] * difference(values[column], rows.centre[column])
    return total


def _sparse_dot(rows: SparseRows, row: int, vector: Array) -> float:
    total = 0.0
    for entry in range(np.uint64(rows.starts[row]), np.uint64(rows.starts[row + 1])):
        total += vector[rows.columns[entry]] * rows.values[entry]
    return total


def _add_dense_row(rows: DenseRows, row: int, weight: float, vector: Array) -> None:
    values = rows.values[row]
    for column in range(values.size):
        vector[column] += weight * difference(values[column], rows.centre[column])


def _add_sparse_row(rows: SparseRows, row: int, weight: float, vector: Array) -> None:
    for entry in range(np.uint64(rows.starts[row]), np.uint64(rows.starts[row + 1])):
        vector[rows.columns[entry]] += weight * rows.values[entry]


def _add_dense_squares(rows: DenseRows, row: int, weight: float, vector: Array) -> None:
    values = rows.values[row]
    for column in range(values.size):
        vector[column] += weight * difference(values[column], rows.centre[column]) ** 2


def _add_sparse_squares(rows: SparseRows, row: int, weight: float, vector: Array) -> None:
    for entry in range(np.uint64(rows.starts[row]), np.uint64(rows.starts[row + 1])):
        vector[rows.columns[entry]] += weight * rows.values[entry] ** 2


@inner
def _prefetch_span(array: Array, start: int, count: int) -> None:
    stop = start + min(count, MOST_PREFETCHED // array.itemsize)
    for offset in range(start, stop, LINE_BYTES // array.itemsize):
        prefetch(array, offset)


def _prefetch_dense_row(rows: DenseRows, row: int) -> None:
    _prefetch_span(rows.values, row * rows.centre.size, rows.centre.size)


def _prefetch_sparse_row(rows: SparseRows, row: int) -> None:
    start = rows.starts[row]
    _prefetch_span(rows.columns, start, rows.starts[row + 1] - start)
    _prefetch_span(rows.values, start, rows.starts[row + 1] - start)


prefetch_row = _dense_or_sparse(_prefetch_dense_row, _prefetch_sparse_row)  # (rows, row)
dot = _dense_or_sparse(_dense_dot, _sparse_dot)  # (rows, row, vector): rows[row] @ vector
add_row = _dense_or_sparse(_add_dense_row, _add_sparse_row)  # (rows, row, weight, vector): vector += weight * row
add_squares = _dense_or_sparse(_add_dense_squares, _add_sparse_squares)  # the same with each value squared


@inner
def part_of(part: int, parts: int, count: int) -> Any:
    """The places of one of `parts` nearly equal parts."""
    return range(part * count // parts, (part + 1) * count // parts)


@inner
def ahead_of(place: int, index: Array) -> int:
    return min(place + ROWS_AHEAD, index.size - 1)


@shared
def project(start: int, stop: int, _: int, rows: Any, index: Array, bias: float, vector: Array, out: Array) -> None:
    """out = rows[index] @ vector"""
    constant = bias * vector[vector.size - 1]
    for place in range(start, stop):
        prefetch_row(rows, index[ahead_of(place, index)])
        out[place] = dot(rows, index[place], vector) + constant


@shared
def combine(
    start: int, stop: int, _: int, rows: Any, index: Array, bias: float, weights: Array, squared: bool, sums: Array
) -> None:
    """sums[part] += weights @ rows[index], over each part's places. With `squared`, each value is squared first."""
    constant = bias * bias if squared else bias
    for part in range(start, stop):
        vector = sums[part]
        total = 0.0
        for place in part_of(part, len(sums), index.size):
            if weights[ahead_of(place, index)] != 0:
                prefetch_row(rows, index[ahead_of(place, index)])
            if weights[place] == 0:
                continue
            if squared:
                add_squares(rows, index[place], weights[place], vector)
            else:
                add_row(rows, index[place], weights[place], vector)
            total += weights[place]
        vector[vector.size - 1] += constant * total


@shared
def dense_outer_products(
    start: int,
    stop: int,
    member: int,
    rows: DenseRows,
    index: Array,
    bias: float,
    weights: Array,
    work: Array,
    sums: Array,
) -> None:
    """The upper triangle of sums[part] += each row's weight times its outer product. `work` starts as zeros."""
    plain = work[member, 0]
    weighted = work[member, 1]
    width = rows.centre.size
    for part in range(start, stop):
        count = 0
        for place in part_of(part, len(sums), index.size):
            prefetch_row(rows, index[ahead_of(place, index)])
            values = rows.values[index[place]]
            weight = weights[place]
            for column in range(width):
                value = values[column] - rows.centre[column]
                plain[count, column] = value
                weighted[count, column] = weight * value
            plain[count, width] = bias
            weighted[count, width] = weight * bias
            count += 1
            if count == STAGED_ROWS:
                add_products(weighted, plain, count, 0, sums[part])
                count = 0
        add_products(weighted, plain, count, 0, sums[part])


@shared
def sparse_outer_products(
    start: int, stop: int, _: int, rows: SparseRows, index: Array, bias: float, weights: Array, last: int, sums: Array
) -> None:
    """As `dense_outer_products`, but the sum is sums[part] plus its transpose. `last` is the constant column."""
    starts, columns, values, _norms = rows
    for part in range(start, stop):
        out = sums[part]
        for place in part_of(part, len(sums), index.size):
            end = np.uint64(starts[index[place] + 1])
            for entry in range(np.uint64(starts[index[place]]), end):
                line = out[columns[entry]]
                weighted = weights[place] * values[entry]
                line[columns[entry]] += weighted * values[entry] / 2
                line[last] += weighted * bias
                for later in range(entry + np.uint64(1), end):
                    line[columns[later]] += weighted * values[later]
            out[last, last] += weights[place] * bias * bias / 2


@inner
def add_products(left: Array, right: Array, count: int, first: int, out: Array) -> None:
    """out += left[:count].T @ right[:count], on and above the diagonal from `first`. Some entries below it change too.

    All three are contiguous, with rows of the same whole number of vectors. `first` starts a vector.
    """
    size = out.shape[1]
    step = lanes(out)
    for column in range(first, size, step):
        for row in range(first, column + step, STACK_HEIGHT):
            at = row * size + column
            sums = load_stack(out, at, size, zero_stack(out))
            for term in range(0, count * size, size):
                sums = fma(broadcast_stack(left, term + row, 1, sums), load(right, term + column), sums)
            store_stack(out, at, size, sums)
