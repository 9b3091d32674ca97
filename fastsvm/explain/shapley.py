"""Exact Shapley values for a kernel that is a product over the columns.

Take one support vector, and let a[j] and b[j] be column j's factor of the kernel at the row and at the reference.
The game gives a set of columns their a and the others their b. Column j's Shapley value in it is

    (a[j] - b[j]) * integral from 0 to 1 of the product over k != j of (b[k] + t (a[k] - b[k])) dt,

and a machine's is the sum of these over its vectors, times their coefficients. Features in which the row equals the
reference give both a and b the same factor, which is taken out of the integral.

The integrand is a polynomial, so a Gauss-Legendre rule with half as many nodes as columns is exact. With many columns,
far fewer nodes leave an error below float64's rounding: see `_rules`.
"""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from fastsvm.arrays import Array, aligned, distinct, positions_in
from fastsvm.explain.contests import Contests
from fastsvm.explain.reference import Differences, Reference
from fastsvm.kernels.function import CHI_SQUARES, SQUARES, Kernel
from fastsvm.kernels.tile.dense import share
from fastsvm.kernels.tile.exponential import exp2
from fastsvm.kernels.tile.vectors import absolute, fma, largest, load, padded, splat, store, total
from fastsvm.model.model import Model
from fastsvm.model.terms import Terms
from fastsvm.runtime.compiling import inner, jit
from fastsvm.runtime.parallel_loops import shared
from fastsvm.runtime.threads import Threads

LANES = padded(1, np.float64)  # support vectors that are worked on together
MAX_NODES = 32  # of one rule. Where that is too few, the interval is cut into pieces
QUADRATURE_ERROR = 2.0**-56  # of an integral, whose value is at most 1

# Rough nanoseconds for one support vector, to size the threads' shares.
ENTRY_COST = 0.5
COLUMN_COST = 1.5


def distance_of(kernel: Kernel) -> int | None:
    """The tile's metric that is the distance in exp(-gamma * distance); None for a kernel that is no such product."""
    return kernel.formula(direct=True).metric if kernel.radial else None


@inner
def _distance(kind: int, vectors: Any, value: Any) -> Any:
    """Between some vectors' values in one feature and another row's. It is never negative."""
    difference = vectors - value
    if kind == CHI_SQUARES:
        return difference * share(difference, vectors + value)
    return difference * difference if kind == SQUARES else absolute(difference)


class _Vectors(NamedTuple):
    """The entries in which the support vectors differ from the reference, as CSR."""

    starts: Array
    places: Array  # each entry's feature, as its place in the vocabulary
    values: Array
    distances: Array  # from the reference


class _Rows(NamedTuple):
    """The same for the rows to explain. A row's entries in one of the user's columns make a cell."""

    first_cells: Array  # per row, and the end of the last
    first_entries: Array  # per cell, and the end of the last
    places: Array
    values: Array
    references: Array  # the reference's value in each entry's feature


class _Rules(NamedTuple):
    """Row n has the Gauss-Legendre rule of n nodes on [0, 1]."""

    nodes: Array
    weights: Array
    reach: Array  # the largest sum of |a - b| for which the rule is exact to rounding, whatever the degree


class _Work(NamedTuple):
    """One thread's buffers. Each has LANES numbers for each of a row's entries or cells."""

    gathered: Array  # the vectors' values
    at_reference: Array  # b
    changes: Array  # a - b
    before: Array  # the product of the factors of the cells before this one
    integrals: Array
    sums: Array


BUFFERS = len(_Work._fields)


@cache
def _rules() -> _Rules:
    """A rule of n nodes is off by at most (n!)^4 / ((2n + 1) ((2n)!)^3) times the integrand's largest 2n-th derivative.

    No factor exceeds 1, so that derivative is at most (sum of |a - b|)^2n.
    """
    nodes = np.zeros((MAX_NODES + 1, MAX_NODES))
    weights = np.zeros_like(nodes)
    reach = np.zeros(MAX_NODES + 1)
    for n in range(1, MAX_NODES + 1):
        points, masses = np.polynomial.legendre.leggauss(n)
        nodes[n, :n] = (points + 1) / 2
        weights[n, :n] = masses / 2
        constant = math.factorial(n) ** 4 / ((2 * n + 1) * math.factorial(2 * n) ** 3)
        reach[n] = (QUADRATURE_ERROR / constant) ** (1 / (2 * n))
    return _Rules(nodes, weights, reach)


class ProductShapley:
    """A model's support vectors, ready to explain any number of batches."""

    def __init__(self, model: Model, reference: Reference) -> None:
        self.reference = reference
        self.terms = model.machines.terms
        self.kind = distance_of(model.kernel)
        self.rate = -model.kernel.gamma * math.log2(math.e)
        starts, features, differences = reference.differences(model.machines.vectors)
        self.vocabulary = distinct(features)
        references = np.zeros(padded(features.size, np.float64))
        references[: features.size] = reference.at(features)
        values = references.copy()
        values[: features.size] += differences
        distances = np.empty_like(values)
        _fill_distances(self.kind, values, references, distances)
        self.vectors = _Vectors(starts, self.vocabulary.searchsorted(features), values, distances)

    def effects(self, moved: Differences, first_entries: Array, contests: Contests, threads: Threads) -> Array:
        """The Shapley value of each cell. `first_entries` says where in `moved` each cell starts, and the last ends."""
        count = moved.starts.size - 1
        references = self.reference.at(moved.features)
        places = positions_in(self.vocabulary, moved.features)
        first_cells = first_entries.searchsorted(moved.starts)
        rows = _Rows(first_cells, first_entries, places, references + moved.values, references)
        vectors_per_row = np.diff(self.terms.starts)[contests.machines].sum() / count
        entries_per_vector = self.vectors.places.size / max(1, self.vectors.starts.size - 1)
        cost = 1 + vectors_per_row * (ENTRY_COST * entries_per_vector + COLUMN_COST * (1 + places.size / count))
        members = threads.members(count, cost)
        room = LANES * (int(np.diff(moved.starts).max()) + 2)
        work = aligned(members * BUFFERS * room, np.float64).reshape(members, BUFFERS, room)
        slots = np.zeros((members, self.vocabulary.size + 1), np.int64)
        effects = np.empty(first_entries.size - 1)
        model = self.kind, self.rate, self.vectors, self.terms, _rules()
        threads.run(_explain, count, cost, *model, rows, contests.machines, contests.signs, slots, work, effects)
        return effects


@jit
def _fill_distances(kind: int, values: Array, references: Array, out: Array) -> None:
    for at in range(0, out.size, LANES):
        store(out, at, _distance(kind, load(values, at), load(references, at)))


@shared
def _explain(
    start: int,
    stop: int,
    member: int,
    kind: int,
    rate: float,
    vectors: _Vectors,
    terms: Terms,
    rules: _Rules,
    rows: _Rows,
    machines: Array,
    signs: Array,
    all_slots: Array,
    all_work: Array,
    effects: Array,
) -> None:
    """`slots` says where in `gathered` each feature's values go. It is 0, a spare slot, for all but the row's own."""
    slots = all_slots[member]
    own = all_work[member]
    work = _Work(own[0], own[1], own[2], own[3], own[4], own[5])
    for row in range(start, stop):
        first_cell = rows.first_cells[row]
        cells = rows.first_cells[row + 1] - first_cell
        edges = rows.first_entries[first_cell : first_cell + cells + 1]
        for entry in range(edges[0], edges[cells]):
            slots[rows.places[entry]] = (entry - edges[0] + 1) * LANES
        for cell in range(cells):
            store(work.sums, cell * LANES, splat(effects, 0.0))
        for side in range(machines.shape[1]):
            end = terms.starts[machines[row, side] + 1]
            for first in range(terms.starts[machines[row, side]], end, LANES):
                for entry in range(edges[0], edges[cells]):
                    store(work.gathered, (entry - edges[0] + 1) * LANES, splat(effects, rows.references[entry]))
                weights = _gather(rate, vectors, terms, first, end, slots, work) * signs[row, side]
                spread = _fill_factors(kind, rate, rows, edges, work)
                _integrate(rules, cells, spread, work)
                for at in range(0, cells * LANES, LANES):
                    values = load(work.changes, at) * load(work.integrals, at)
                    store(work.sums, at, fma(values, weights, load(work.sums, at)))
        for cell in range(cells):
            effects[first_cell + cell] = total(load(work.sums, cell * LANES))
        for entry in range(edges[0], edges[cells]):
            slots[rows.places[entry]] = 0


@inner
def _gather(rate: float, vectors: _Vectors, terms: Terms, first: int, end: int, slots: Array, work: _Work) -> Any:
    """Put the values of LANES vectors in the row's slots. Returns each coefficient times the other features' factor."""
    spare = work.before  # not yet in use
    for lane in range(LANES):
        distance = 0.0
        coefficient = 0.0
        if first + lane < end:
            coefficient = terms.coefficients[first + lane]
            vector = np.int64(terms.positions[first + lane])
            for entry in range(np.uint64(vectors.starts[vector]), np.uint64(vectors.starts[vector + 1])):
                slot = slots[np.uint64(vectors.places[entry])]
                work.gathered[np.uint64(slot + lane)] = vectors.values[entry]
                own_distance = vectors.distances[entry]
                distance += own_distance if slot == 0 else 0.0
        spare[lane] = distance
        spare[LANES + lane] = coefficient
    return exp2(load(spare, 0) * rate) * load(spare, LANES)


@inner
def _fill_factors(kind: int, rate: float, rows: _Rows, edges: Array, work: _Work) -> float:
    """Store b and a - b for each cell. Returns the largest of the vectors' sums of |a - b|."""
    zero = splat(work.sums, 0.0)
    spread = zero
    for cell in range(edges.size - 1):
        from_row = zero
        from_reference = zero
        for entry in range(edges[cell], edges[cell + 1]):
            values = load(work.gathered, (entry - edges[0] + 1) * LANES)
            from_row = from_row + _distance(kind, values, rows.values[entry])
            from_reference = from_reference + _distance(kind, values, rows.references[entry])
        at_reference = exp2(from_reference * rate)
        change = exp2(from_row * rate) - at_reference
        store(work.at_reference, cell * LANES, at_reference)
        store(work.changes, cell * LANES, change)
        spread = spread + absolute(change)
    return largest(spread)


@inner
def _integrate(rules: _Rules, cells: int, spread: float, work: _Work) -> None:
    """Store each cell's integral. The product of the other cells is that of those before it and those after it."""
    nodes = 1
    while 2 * nodes < cells and rules.reach[nodes] < spread and nodes < MAX_NODES:
        nodes += 1
    pieces = 1 if 2 * nodes >= cells else max(1, math.ceil(spread / rules.reach[nodes]))
    size = cells * LANES
    for at in range(0, size, LANES):
        store(work.integrals, at, splat(work.sums, 0.0))
    for piece in range(pieces):
        for node in range(nodes):
            t = (piece + rules.nodes[nodes, node]) / pieces
            before = splat(work.sums, rules.weights[nodes, node] / pieces)
            for at in range(0, size, LANES):
                store(work.before, at, before)
                before = before * fma(load(work.changes, at), t, load(work.at_reference, at))
            after = splat(work.sums, 1.0)
            for at in range(size - LANES, -1, -LANES):
                store(work.integrals, at, fma(load(work.before, at), after, load(work.integrals, at)))
                after = after * fma(load(work.changes, at), t, load(work.at_reference, at))
