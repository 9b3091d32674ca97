"""The decision rule of model/answers.py and model/votes.py, in ONNX."""

import re
from typing import NamedTuple

import numpy as np

from fastsvm.arrays import Array
from fastsvm.convert.onnx_graph import Graph
from fastsvm.convert.onnx_scores import BLOCK_CELLS, machine_scores
from fastsvm.errors import ModelError
from fastsvm.model.machines import Machines
from fastsvm.model.model import Model
from fastsvm.model.votes import LEAST_PROBABILITY

# ONNX has no operator that raises an error. An index out of range does, and the message has the name of its node.
NOT_FINITE = "A score is not finite: the features hold NaN or infinity, or overflow the kernel"
_PLAIN_NUMBER = re.compile(r"[+-]?(0|[1-9]\d*)([.,]0|[.,]\d*[1-9])?")


class Outputs(NamedTuple):
    """Names in the graph."""

    prediction: str  # one for each row
    score: str  # one for each row or, with several machines, for each row and class
    proba: str | None
    machine_scores: str


def add_model(graph: Graph, model: Model, features: str) -> Outputs:
    """All that the model says about a matrix of unscaled features."""
    machines = model.machines
    raw = _checked(graph, machine_scores(graph, model, features))
    proba = None if model.calibration is None else _probabilities(graph, machines, model.calibration, raw)
    if machines.count == 1:
        score = graph.reshape(raw, -1)
        merit = None
    elif machines.are_pairs:
        votes, score = _votes(graph, machines, raw)
        merit = score if model.settings.break_ties else votes
    else:
        score = merit = raw
    if model.is_regression:
        return Outputs(score, score, None, raw)
    if model.settings.decide == "probable":
        merit = proba
    if merit is None:
        codes = graph.cast(graph.apply("GreaterOrEqual", score, graph.reals(model.threshold)), np.int64)
    else:
        codes = graph.apply("ArgMax", merit, axis=1, keepdims=0)
    return Outputs(graph.apply("Gather", graph.constant(labels_of(model)), codes), score, proba, raw)


def labels_of(model: Model) -> Array:
    """The classes, or an outlier's -1 and an inlier's 1, as text, int64, float64 or booleans."""
    if model.classes is None:
        return np.array([-1, 1], np.int64)
    if has_codes_for_labels(model):
        return np.array(model.labels, object)
    classes = model.classes
    if classes.dtype == object and np.array(classes.tolist()).tolist() == classes.tolist():
        classes = np.array(classes.tolist())
    if classes.dtype.kind in "US":
        return classes.astype(object)
    if classes.dtype.kind == "f":
        return classes.astype(np.float64)
    if classes.dtype.kind in "iu" and classes.max() <= np.iinfo(np.int64).max:
        return classes.astype(np.int64)
    if classes.dtype.kind in "bu":
        return classes
    raise ModelError(f"ONNX's labels are text, numbers or booleans, but this model's are {classes.dtype}.")


def has_codes_for_labels(model: Model) -> bool:
    """Whether the classes are numbers that would lose their spelling, as 007 and 1.10 would."""
    if model.classes is None or model.classes.dtype.kind not in "iuf":
        return False
    return not all(map(_PLAIN_NUMBER.fullmatch, model.encoding.spellings or ()))


def _checked(graph: Graph, scores: str) -> str:
    """The same scores. Where one is not finite, the run fails and gives no label at random."""
    zeros = graph.apply("Sub", scores, scores)
    is_bad = graph.apply("IsNaN", graph.apply("ReduceSum", zeros, keepdims=0))
    name = f"{NOT_FINITE} ({graph.new_name('check')})"
    zero = graph.apply("Gather", graph.reals([0]), graph.cast(is_bad, np.int64), name=name)
    return graph.apply("Add", scores, zero)


def _votes(graph: Graph, machines: Machines, raw: str) -> tuple[str, str]:
    """Each class's votes: alone, and with its summed scores squeezed to within 1/3."""
    own = graph.take(raw, machines.by_class, axis=1)
    is_positive = graph.apply("GreaterOrEqual", own, graph.reals(0))
    has_won = graph.apply("Equal", is_positive, graph.constant(machines.signs_by_class > 0))
    votes = graph.sum(graph.cast(has_won, graph.dtype), axis=2)
    sums = graph.sum(graph.apply("Mul", own, graph.reals(machines.signs_by_class)), axis=2)
    divisors = graph.apply("Mul", graph.apply("Add", graph.apply("Abs", sums), graph.reals(1)), graph.reals(3))
    return votes, graph.apply("Add", votes, graph.apply("Div", sums, divisors))


def _probabilities(graph: Graph, machines: Machines, calibration: Array, raw: str) -> str:
    slopes, shifts = calibration.T
    logits = graph.apply("Add", graph.apply("Mul", raw, graph.reals(slopes)), graph.reals(shifts))
    limits = graph.reals(LEAST_PROBABILITY), graph.reals(1 - LEAST_PROBABILITY)
    chances = graph.apply("Clip", graph.apply("Sigmoid", logits), *limits)
    classes = machines.class_count
    if not machines.are_pairs:
        return _shares(graph, chances)
    if classes == 2:
        return graph.apply("Concat", graph.apply("Sub", graph.reals(1), chances), chances, axis=1)
    most_rows = max(1, BLOCK_CELLS // classes**2)
    return graph.in_blocks(
        chances, machines.count, most_rows, lambda body, block: _couple(body, machines, block), classes
    )


def _couple(graph: Graph, machines: Machines, chances: str) -> str:
    """The system of `votes._couple`, where r[i, j] is the chance of class i against class j, and r[i, i] is 0."""
    count = machines.count
    classes = machines.class_count
    both = graph.apply("Concat", chances, graph.apply("Sub", graph.reals(1), chances), axis=1)
    earlier, later = machines.sides.T
    places = np.full((classes, classes), 2 * count)
    places[later, earlier] = np.arange(count)
    places[earlier, later] = count + np.arange(count)
    r = graph.take(graph.apply("Pad", both, graph.integers([0, 0, 0, 1])), places, axis=1)
    products = graph.apply("Mul", r, graph.apply("Transpose", r, perm=[0, 2, 1]))
    squares = graph.sum(graph.apply("Mul", r, r), axis=1, keepdims=True)
    diagonal = graph.apply("Mul", squares, graph.reals(np.eye(classes)))
    system = graph.apply("Add", graph.apply("Sub", graph.reals(1), products), diagonal)
    solution = _solve_for_ones(graph, system, classes)
    return _shares(graph, graph.apply("Max", solution, graph.reals(0)))


def _solve_for_ones(graph: Graph, system: str, size: int) -> str:
    """Gauss-Jordan elimination, which needs no pivoting since each row's system is positive definite."""
    table = graph.apply("Pad", system, graph.integers([0, 0, 0, 0, 0, 1]), graph.reals(1))
    for at, unit in enumerate(np.eye(size)):
        row = graph.take(table, [at], axis=1)
        row = graph.apply("Div", row, graph.take(row, [at], axis=2))
        # With 1 less in its own place, the step leaves the divided row there.
        factors = graph.apply("Sub", graph.take(table, [at], axis=2), graph.reals(unit[:, None]))
        table = graph.apply("Sub", table, graph.apply("Mul", factors, row))
    return graph.take(table, size, axis=2)


def _shares(graph: Graph, values: str) -> str:
    return graph.apply("Div", values, graph.sum(values, axis=1, keepdims=True))
