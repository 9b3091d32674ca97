"""What a model's machines are made of: multipliers, intercept, margin and, for a linear kernel, the hyperplane."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastsvm.arrays import Array, Matrix, dense
from fastsvm.fit.formulations.conditions import AT_BOUND
from fastsvm.model.machines import rest_shares
from fastsvm.model.model import Model
from fastsvm.preprocess.scaling import WIDE
from fastsvm.runtime.threads import Threads

BATCH_ROWS = 8192  # scored at a time


class Hyperplane(NamedTuple):
    """In the units that `hyperplane_units` names. Of wide sparse data, only the features whose weight is not 0."""

    features: list[str]
    w: Array
    influence: Array  # |w| over the scaled features, where weights can be compared


@dataclass(frozen=True, eq=False)
class Explanation:
    """One machine. Its vectors are in the order of their row numbers."""

    sides: list[str]  # the labels of a negative and of a positive score; none where there are no classes
    support: Array
    alpha: Array  # as in the dual, so over a scaled target
    coefficients: Array  # of the kernel values in the score, in the target's units
    at_bound: Array | None  # None where the bounds are not known
    b: float
    norm: float
    margin_width: float
    hyperplane: Hyperplane | None


class Explanations:
    """The figures of all machines as arrays. One machine's detail is made when it is asked for by number."""

    def __init__(self, model: Model, vector_scores: Array | None, threads: Threads) -> None:
        """`vector_scores`, from `Model.own_scores`, spare a pass over the kernel."""
        self.model = model
        self.side_names = side_names(model)
        self.planes = model.machines.hyperplanes() if model.kernel.has_hyperplane else None
        if self.planes is not None:
            squares = (self.planes * self.planes).sum(axis=1)
        else:
            squares = _squared_norms(model, _vector_scores(model, threads) if vector_scores is None else vector_scores)
        # |w| in the space where the machine was fitted; NaN if it is unknown or the kernel gives it none.
        self.norms = np.sqrt(np.where(squares >= 0, squares, np.nan))
        self.margin_widths = _margin_widths(model, self.norms)

    def __len__(self) -> int:
        return self.model.machines.count

    def __getitem__(self, machine: int) -> Explanation:
        machines = self.model.machines
        dual = machines.solved.dual
        mean, spread = self.model.target_scaling
        positions, beta = machines.solved.terms.of_machine(machine)
        support = positions if dual is None else dual.rows[positions]
        order = support.argsort()
        alpha = np.abs(beta[order])
        at_bound = None
        if dual is not None:
            shares = rest_shares(machines.sides, self.model.class_weights, machine, dual.classes[positions[order]])
            at_bound = alpha >= AT_BOUND * dual.bounds[positions[order]] * shares / dual.divisors[machine]
        hyperplane = None
        shift = 0.0
        if self.planes is not None:
            hyperplane, shift = _hyperplane(self.model, self.planes[machine : machine + 1])
        return Explanation(
            sides=[self.side_names[code] for code in machines.sides[machine].tolist()] if self.side_names else [],
            support=support[order],
            alpha=alpha,
            coefficients=spread * beta[order],
            at_bound=at_bound,
            b=mean + spread * float(machines.intercepts[machine]) - shift,
            norm=float(self.norms[machine]),
            margin_width=float(self.margin_widths[machine]),
            hyperplane=hyperplane,
        )


def side_names(model: Model) -> list[str]:
    """Indexed by the codes in `Machines.sides`, where REST is the last."""
    return [*model.labels, "(the rest)"] if model.labels else []


def tube(model: Model) -> float:
    """A regression's epsilon in the target's units; NaN where the model does not know it."""
    return math.nan if model.settings.epsilon is None else model.settings.epsilon


def margin_space(model: Model) -> str:
    """Where the margin's width is measured."""
    if model.is_regression:
        return "target"
    if not model.kernel.has_hyperplane:
        return "kernel"
    return "input" if model.scaling is None else "scaled"


def hyperplane_units(model: Model) -> str:
    """Once rows are brought to length 1, the score is no longer linear in the user's own values."""
    if model.scaling is not None and model.scaling.row_method:
        return f"over the rows after --scale {model.scaling.row_method}"
    if model.encoding.has_text:
        return "over the words' tf-idf and any other columns' own units"
    return "in the columns' own units"


def _vector_scores(model: Model, threads: Threads) -> Array:
    machines = model.machines
    scores = np.full((machines.vector_count, machines.by_class.shape[1]), np.nan)
    if not model.kernel.is_precomputed:  # whose values a model does not hold
        for start in range(0, len(scores), BATCH_ROWS):
            rows = slice(start, start + BATCH_ROWS)
            scores[rows] = model.own_scores(machines.vectors[rows], machines.vector_classes[rows], threads)
    return scores


def _squared_norms(model: Model, vector_scores: Array) -> Array:
    """|w|^2 = beta' K beta for each machine."""
    machines = model.machines
    own = machines.by_class[machines.vector_classes]
    products = machines.coefficients_by_class() * (vector_scores - machines.intercepts[own])
    return np.bincount(own.ravel(), products.ravel(), machines.count)


def _margin_widths(model: Model, norms: Array) -> Array:
    """Between the two margins, across the tube, or from the origin to the boundary of the one class."""
    if model.is_regression:
        return np.array([2 * tube(model)])
    in_scores = -model.machines.intercepts if model.classes is None else 2.0
    return np.divide(in_scores, norms, np.full(norms.size, np.inf), where=norms != 0)


def _hyperplane(model: Model, plane: Matrix) -> tuple[Hyperplane, float]:
    """w . (x - offset) * factor is the user's w . x less a shift, which goes into b."""
    encoding = model.encoding
    if isinstance(plane, np.ndarray) or encoding.width <= WIDE:
        columns = np.arange(encoding.width)
        scaled = dense(plane)[0]
    else:
        order = plane.indices.argsort()
        columns = plane.indices[order]
        scaled = plane.data[order]
    if encoding.columns is None:  # there may be a hundred million of them
        features = list(map(str, (columns + encoding.index_base).tolist()))
    else:
        names = encoding.feature_names()
        features = [names[column] for column in columns.tolist()]
    scaling = model.scaling
    offset, factor = (0.0, 1.0) if scaling is None or scaling.row_method else scaling.at(columns)
    w = model.target_scaling[1] * scaled * factor + 0.0
    return Hyperplane(features, w, np.abs(scaled)), float((w * offset).sum())
