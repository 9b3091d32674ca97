"""What a model's machines are made of: multipliers, intercept, margin and, for a linear kernel, the hyperplane."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastsvm.arrays import Array, Matrix, dense
from fastsvm.model.machines import Machines
from fastsvm.model.model import Model
from fastsvm.preprocess.scaling import WIDE
from fastsvm.runtime.resources import usable_cores
from fastsvm.runtime.threads import Threads

AT_BOUND = 1 - 1e-12  # the division by the margin rounds alpha and its bound separately


class Hyperplane(NamedTuple):
    """In the user's units. Of wide sparse data, only the features whose weight is not 0."""

    features: list[str]
    w: Array
    influence: Array  # |w| over the scaled features, where weights can be compared


@dataclass(frozen=True, eq=False)
class Explanation:
    """One machine. Its vectors are in the order of their row numbers."""

    pair: tuple[int, int]
    support: Array
    alpha: Array  # as in the dual, so over a scaled target
    coefficients: Array  # of the kernel values in the score, in the target's units
    at_bound: Array | None  # None where the bounds are not known
    b: float
    norm: float  # |w| in the space where the machine was fitted; NaN if it is unknown or the kernel gives it none
    margin_width: float
    hyperplane: Hyperplane | None


def own_machines(machines: Machines) -> Array:
    """For each class, the machines that it takes part in, in the order of the rows of `coefficients`."""
    count = machines.counts.size
    own = np.zeros((count, max(1, count - 1)), np.intp)
    first, second = np.triu_indices(count, 1)
    own[first, second - 1] = own[second, first] = np.arange(first.size)
    return own


def vector_classes(machines: Machines) -> Array:
    return np.repeat(np.arange(machines.counts.size), machines.counts)


def squared_norms(model: Model, scores: Array) -> Array:
    """|w|^2 = beta' K beta for each machine, from the scores of each vector in its class's own machines."""
    machines = model.machines
    own = own_machines(machines)[vector_classes(machines)]
    terms = machines.coefficients.T * (scores - machines.intercepts[own])
    return np.bincount(own.ravel(), terms.ravel(), machines.intercepts.size)


def tube(model: Model) -> float:
    """A regression's epsilon in the target's units. LIBSVM's files do not hold it."""
    epsilon = model.settings.epsilon
    return math.nan if epsilon is None or model.report.status == "imported" else epsilon


def margin_space(model: Model) -> str:
    """Where the margin's width is measured."""
    if model.settings.task == "regress":
        return "target"
    return "kernel" if model.kernel.name != "linear" else "input" if model.scaling is None else "scaled"


def explain_machines(model: Model, vector_scores: Array | None = None, threads: int | None = None) -> list[Explanation]:
    """`vector_scores`, as `squared_norms` takes them, spare a pass over the kernel."""
    machines = model.machines
    planes = machines.hyperplanes(model.settings.task != "outliers") if model.kernel.name == "linear" else None
    if planes is not None:
        squares = (planes * planes).sum(axis=1)
    else:
        squares = squared_norms(model, _vector_scores(model, threads) if vector_scores is None else vector_scores)
    norms = np.sqrt(np.where(squares >= 0, squares, np.nan))
    return [
        _explain(model, at, pair, float(norms[at]), None if planes is None else planes[at : at + 1])
        for at, pair in enumerate(machines.pairs)
    ]


def _vector_scores(model: Model, threads: int | None) -> Array:
    machines, step = model.machines, model.batch_rows
    own = own_machines(machines)[vector_classes(machines)]
    scores, pool = np.full(own.shape, np.nan), Threads(usable_cores(threads))
    if model.kernel.name != "precomputed":  # whose values a model does not hold
        for rows in (slice(start, start + step) for start in range(0, len(own), step)):
            scores[rows] = np.take_along_axis(model.scorer.scores(machines.vectors[rows], pool), own[rows], axis=1)
    return scores


def _explain(model: Model, at: int, pair: tuple[int, int], norm: float, plane: Matrix | None) -> Explanation:
    machines, (mean, spread) = model.machines, model.target_scaling
    positions, beta = machines.expansion(pair)
    order = machines.support[positions].argsort()
    positions, beta, b = positions[order], beta[order], float(machines.intercepts[at])
    alpha, width = np.abs(beta), _margin_width(model, b, norm)
    at_bound = alpha >= AT_BOUND * machines.bounds[positions] / machines.divisors[at]
    hyperplane, shift = (None, 0.0) if plane is None else _hyperplane(model, plane)
    return Explanation(
        pair=pair,
        support=machines.support[positions],
        alpha=alpha,
        coefficients=spread * beta,
        at_bound=None if model.report.status == "imported" else at_bound,
        b=mean + spread * b - shift,
        norm=norm,
        margin_width=width,
        hyperplane=hyperplane,
    )


def _margin_width(model: Model, b: float, norm: float) -> float:
    """Between the two margins, across the tube, or from the origin to the boundary of the one class."""
    if model.settings.task == "regress":
        return 2 * tube(model)
    return (-b if model.classes is None else 2.0) / norm if norm else math.inf


def _hyperplane(model: Model, plane: Matrix) -> tuple[Hyperplane, float]:
    """w . (x - offset) * factor is the user's w . x less a shift, which goes into b."""
    encoding, scaling = model.encoding, model.scaling
    if isinstance(plane, np.ndarray) or encoding.width <= WIDE:
        columns, scaled = np.arange(encoding.width), dense(plane)[0]
    else:
        order = plane.indices.argsort()
        columns, scaled = plane.indices[order], plane.data[order]
    if encoding.columns is None:  # there may be a hundred million of them
        features = list(map(str, (columns + encoding.index_base).tolist()))
    else:
        names = encoding.feature_names()
        features = [names[column] for column in columns.tolist()]
    w = model.target_scaling[1] * scaled * (1.0 if scaling is None else scaling.factor[columns]) + 0.0
    return Hyperplane(features, w, np.abs(scaled)), 0.0 if scaling is None else float(w @ scaling.offset[columns])
