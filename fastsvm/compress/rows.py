"""Compression on a user's data: a random sample of its rows, however many there are, compares the two models."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from fastsvm.arrays import Array, Matrix, csr, is_sparse
from fastsvm.compress.agreement import rows_worth_comparing
from fastsvm.compress.compression import check_request, compress
from fastsvm.model.model import Model
from fastsvm.tables.batches import read_batches, target_values
from fastsvm.tables.counts import Counts
from fastsvm.tables.options import ReadOptions


def compress_on(
    model: Model,
    data: Any,
    reading: ReadOptions,
    agreement: float | None,
    vectors: int | None,
    memory: float,
    n_jobs: int | None,
) -> Model:
    """`data` is a path, a table or a matrix. The result's `results` has the keys of --json."""
    check_request(agreement, vectors, memory)
    counts = Counts()
    is_matrix = isinstance(data, np.ndarray) or is_sparse(data)
    matrix, target = (data, None) if is_matrix else read_sample(model, data, reading, counts)
    small, reached, notes = compress(model, matrix, agreement, vectors, memory, n_jobs, target)
    results = {
        "status": small.report.status,
        "n_support": small.machines.vector_count,
        "n_support_before": model.machines.vector_count,
        "agreement": reached,
        "notes": [*notes, *counts.notes()],
    }
    return replace(small, results=results)


def read_sample(model: Model, data: Any, options: ReadOptions, counts: Counts) -> tuple[Matrix, Array | None]:
    """Encoded rows, and the targets of a regression that needs them. Each row draws a number, and the lowest stay."""
    with_target = model.is_regression and not model.kernel.has_hyperplane
    batches = read_batches(
        data, options, model.encoding, counts, with_target=with_target, classes=model.classes, skip_totals=True
    )
    rng = np.random.default_rng(0)
    matrix = None
    draws = np.empty(0)
    target = np.empty(0)
    for batch in batches:
        matrix = batch.matrix if matrix is None else _stacked(matrix, batch.matrix)
        draws = np.append(draws, rng.random(batch.matrix.shape[0]))
        kept = np.sort(draws.argsort()[: rows_worth_comparing(matrix)])
        matrix = matrix[kept]
        draws = draws[kept]
        if batch.target is not None:
            target = np.append(target, target_values(batch.target))[kept]
    assert matrix is not None  # even an empty file gives a batch
    return matrix, target if with_target else None


def _stacked(upper: Matrix, lower: Matrix) -> Matrix:
    """Batches of LIBSVM text can differ in width."""
    if not is_sparse(upper) and not is_sparse(lower):
        return np.vstack([upper, lower])
    width = max(upper.shape[1], lower.shape[1])
    parts = [csr(upper), csr(lower)]
    for part in parts:
        part.resize(part.shape[0], width)
    return csr(sparse.vstack(parts))
