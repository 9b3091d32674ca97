"""The fewest vectors that keep a model's answers. docs/serving.md is the user's view."""

import math
from bisect import bisect_right
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from fastsvm.arrays import Array, Matrix
from fastsvm.compress.agreement import LEAST_CLASS_ROWS, Comparison, Measure
from fastsvm.compress.basis import Basis, bytes_needed
from fastsvm.errors import DataError, ModelError, SettingsError
from fastsvm.model.inputs import Inputs
from fastsvm.model.machines import Machines
from fastsvm.model.model import Model
from fastsvm.model.report import Report
from fastsvm.model.terms import Terms
from fastsvm.runtime.resources import usable_cores
from fastsvm.runtime.threads import Threads
from fastsvm.settings import check_number
from fastsvm.wording import counted

DEFAULT_AGREEMENT = 0.995
MOST_WORK = 0.75  # of the full model's, in a prediction. A model that needs more is not worth the loss of the proof
LITTLE_SAVED = 0.5  # a model that keeps more than this share of the vectors gets a note
# Rough nanoseconds in a float64 score: for a kernel value, for each of its columns, and for a coefficient.
VALUE_COST = 0.9
COLUMN_COST = 0.045
TERM_COST = 0.15
BASIS_SHARE = 0.8  # of the memory; the rest is for the rows and the models that are compared
CANDIDATES_EACH = 4  # for each vector that may be chosen, where the memory does not hold them all
GROWTH_NEAR = 1.02  # from one size that is tried to the next, within twice the allowed loss
GROWTH_FAR = 1.15
LEAST_AGREEMENT_FOR_INTERVALS = 0.98  # which lets a regression's error grow by about 1%


class Compression(NamedTuple):
    model: Model  # the same object that was given, where nothing is gained
    agreement: float
    notes: list[str]


def compress(
    model: Model,
    matrix: Matrix,
    agreement: float | None = None,
    vectors: int | None = None,
    memory: float = 1024,
    n_jobs: int | None = None,
    target: Array | None = None,
) -> Compression:
    """A model of the fewest vectors that keep the `agreement`, by default 0.995, or else of that many `vectors`.

    The vectors are chosen from the model alone. `matrix` has encoded, unscaled rows to measure the agreement on, and
    `target` a regression's true values for them. `memory` is in megabytes.
    """
    check_request(agreement, vectors, memory)
    _refuse_unfit_kernel(model)
    if model.kernel.has_hyperplane:
        return _as_hyperplanes(model)
    least_size = 1 if vectors is None else vectors
    if model.machines.vector_count <= least_size:
        return Compression(model, 1.0, [f"The model has only {_vector_count(model)}, and is unchanged."])
    matrix = Inputs(model.encoding, model.classes).matrix(matrix)
    if not matrix.shape[0]:
        raise DataError("There are no rows to measure the agreement on.")
    if target is not None and np.shape(target) != matrix.shape[:1]:
        raise DataError(f"The target has shape {np.shape(target)}, but there are {matrix.shape[0]} rows.")

    wanted = agreement or DEFAULT_AGREEMENT
    comparison = Comparison(model, matrix, target, None if vectors else wanted, n_jobs)
    with threadpool_limits(1, "blas"):  # our own threads share the products, in pieces of a fixed size
        if vectors:
            result = _with_size(model, vectors, comparison, memory, n_jobs)
        else:
            result = _with_agreement(model, wanted, comparison, memory, n_jobs)
    small, reached, notes = result
    if small is model:
        return result
    if small.errors is not None and reached < LEAST_AGREEMENT_FOR_INTERVALS:
        small = replace(small, errors=None)
        notes.append("Left behind the intervals, which would be too narrow for this model.")
    return Compression(small, reached, [*notes, *comparison.notes])


def check_request(agreement: float | None, vectors: int | None, memory: float) -> None:
    if agreement is not None and vectors is not None:
        raise SettingsError("Ask for an agreement or for a number of vectors, not for both.")
    if agreement is not None:
        check_number("The agreement", agreement, "above 0 and at most 1, such as 0.995", 0, 1, "(]")
    if vectors is not None:
        check_number("The number of vectors", vectors, "a whole number above 0", 0, math.inf, whole=True)
    check_number("The memory", memory, "above 0", 0, math.inf, "(]")


def _refuse_unfit_kernel(model: Model) -> None:
    kernel = model.kernel
    if kernel.is_given:
        raise ModelError(f"A model with a {kernel.name} kernel cannot be compressed. Train with a built-in kernel.")
    if not kernel.is_semidefinite:
        raise ModelError(
            f"This {kernel.name} kernel is indefinite, so the model cannot be compressed. "
            "Train with another, such as rbf, or poly with a coef0 of 0 or more."
        )


def _as_hyperplanes(model: Model) -> Compression:
    machines = model.machines
    if machines.vector_count <= machines.count:
        return Compression(model, 1.0, [f"The model has only {_vector_count(model)}, and is unchanged."])
    each = np.arange(machines.count)
    terms = Terms.of(machines.count, each, each, np.ones(machines.count))
    small = _with_vectors(model, machines.hyperplanes(), terms)
    return Compression(small, 1.0, ["A linear model becomes its w, which gives the same scores."])


def _with_size(model: Model, size: int, comparison: Comparison, memory: float, n_jobs: int | None) -> Compression:
    count = model.machines.vector_count
    if _capacity(model, size, memory) < size:
        needed = bytes_needed(min(count, CANDIDATES_EACH * size), size, model.machines.count) / BASIS_SHARE / 1e6
        raise SettingsError(f"Choosing {size:,} vectors takes {math.ceil(needed):,} MB. Raise --memory.")
    candidates, basis = _new_basis(model, size, memory, n_jobs)
    basis.grow_to(size)
    if not basis.chosen:
        return Compression(model, 1.0, ["No vector adds to the scores, so the model is unchanged."])
    small = _from_basis(model, candidates, basis)
    notes = []
    if len(basis.chosen) < size:
        notes.append(f"More than {_vector_count(small)} would add nothing.")
    measure = comparison.measure(small)
    return Compression(small, measure.agreement, [*notes, *comparison.class_notes(measure)])


def _with_agreement(
    model: Model, wanted: float, comparison: Comparison, memory: float, n_jobs: int | None
) -> Compression:
    """Sizes are tried from below, since the agreement does not rise steadily with them."""
    if scarce := comparison.scarce_class():
        note = f"{scarce}, which is too few to tell whether a smaller model would. It takes {LEAST_CLASS_ROWS}."
        return Compression(model, 1.0, [note, "The model is unchanged. Give more such rows, or --vectors."])
    worthwhile = _largest_worthwhile(model)
    capacity = _capacity(model, worthwhile, memory)
    if not capacity:
        raise SettingsError(f"{memory:g} MB is too little to compress this model in. Raise --memory.")
    candidates, basis = _new_basis(model, capacity, memory, n_jobs)
    size = 0
    measure = Measure(0.0, 0.0, {}, {})
    while shortfall := comparison.shortfall(measure, wanted):
        is_near = 1 - measure.cautious < 2 * (1 - wanted)
        basis.grow_to(int(size * (GROWTH_NEAR if is_near else GROWTH_FAR)) + 1)
        if len(basis.chosen) == size:
            cause = "Raise --memory" if size == capacity < worthwhile else "Little can be saved"
            note = f"{cause}: with {counted(size, 'vector')} {shortfall}."
            return Compression(model, 1.0, [note, "The model is unchanged. A lower agreement may do."])
        size = len(basis.chosen)
        small = _from_basis(model, candidates, basis)
        measure = comparison.measure(small)
    notes = comparison.class_notes(measure)
    if size > LITTLE_SAVED * model.machines.vector_count:
        notes.append("Little can be saved: this agreement needs most of the vectors.")
    return Compression(small, measure.agreement, notes)


def _largest_worthwhile(model: Model) -> int:
    """Each chosen vector serves every machine. With many classes, that can cost more than the kernel values save."""
    machines = model.machines
    value_cost = VALUE_COST + COLUMN_COST * machines.vectors.size / machines.vector_count
    full_cost = machines.vector_count * value_cost + machines.terms.positions.size * TERM_COST
    return max(1, int(MOST_WORK * full_cost / (value_cost + machines.count * TERM_COST)))


def _largest_fitting(sizes: range, memory: float, bytes_for: Callable[[int], int]) -> int:
    """`sizes` starts one above what is returned if none fits."""
    return sizes.start - 1 + bisect_right(sizes, BASIS_SHARE * memory * 1e6, key=bytes_for)


def _capacity(model: Model, most: int, memory: float) -> int:
    """How many vectors, up to `most`, can be chosen within the memory."""
    machines = model.machines

    def bytes_for(size: int) -> int:
        return bytes_needed(min(machines.vector_count, CANDIDATES_EACH * size), size, machines.count)

    return _largest_fitting(range(1, most + 1), memory, bytes_for)


def _new_basis(model: Model, capacity: int, memory: float, n_jobs: int | None) -> tuple[Matrix, Basis]:
    """The candidates are as many of the vectors as the memory holds. Their scores are still those of all."""
    machines = model.machines
    counts = range(1, machines.vector_count + 1)
    count = _largest_fitting(counts, memory, lambda count: bytes_needed(count, capacity, machines.count))
    candidates = machines.vectors
    if count < machines.vector_count:
        candidates = candidates[np.random.default_rng(0).permutation(machines.vector_count)[:count]]
    threads = Threads(usable_cores(n_jobs))
    sums = model.scorer.scores(candidates, threads) - machines.intercepts
    return candidates, Basis(candidates, sums, model.kernel, capacity, threads)


def _from_basis(model: Model, candidates: Matrix, basis: Basis) -> Model:
    by_machine = basis.coefficients().T
    owners, positions = by_machine.nonzero()
    terms = Terms.of(model.machines.count, owners, positions, by_machine[owners, positions])
    return _with_vectors(model, candidates[np.array(basis.chosen)], terms)


def _with_vectors(model: Model, vectors: Matrix, terms: Terms) -> Model:
    machines = Machines(vectors, terms, model.machines.intercepts, model.machines.sides)
    report = Report("compressed", model.report.n_samples, model.report.n_features, machines.vector_count)
    return replace(model, machines=machines, report=report, fingerprint="", results={})


def _vector_count(model: Model) -> str:
    return counted(model.machines.vector_count, "vector")
