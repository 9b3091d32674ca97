"""preprocess/scaling.py in ONNX, and the check that float32 can tell a model's rows apart."""

import numpy as np

from fastsvm.arrays import Array, dense
from fastsvm.convert.onnx_graph import Graph
from fastsvm.errors import ModelError
from fastsvm.model.model import Model
from fastsvm.preprocess.scaling import feature_name

MOST_ROUNDING = 1e-3  # of a value, as a share of the values' spread
_FARTHEST = MOST_ROUNDING / float(np.finfo(np.float32).eps)  # that values may lie from 0, in their spreads


def scaled(graph: Graph, model: Model, features: str) -> str:
    scaling = model.scaling
    if scaling is None:
        return features
    if scaling.row_method == "tfidf":
        features = _damped(graph, features)
    offset, factor = scaling.at(np.arange(model.encoding.width))
    rows = graph.apply("Mul", graph.apply("Sub", features, graph.reals(offset)), graph.reals(factor))
    return rows if scaling.row_method is None else _of_unit_length(graph, rows)


def _damped(graph: Graph, counts: str) -> str:
    one = graph.reals(1)
    damped = graph.apply("Add", graph.apply("Log", counts), one)
    return graph.apply("Where", graph.apply("Greater", counts, one), damped, counts)


def _of_unit_length(graph: Graph, rows: str) -> str:
    """The first division keeps the squares from overflowing or vanishing."""
    rows = _divided(graph, rows, graph.sum(graph.apply("Abs", rows), axis=1, keepdims=True))
    squares = graph.sum(graph.apply("Mul", rows, rows), axis=1, keepdims=True)
    return _divided(graph, rows, graph.apply("Sqrt", squares))


def _divided(graph: Graph, rows: str, sizes: str) -> str:
    """A row of zeros stays, and so does NaN."""
    has_size = graph.apply("Greater", sizes, graph.reals(0))
    return graph.apply("Div", rows, graph.apply("Where", has_size, sizes, graph.reals(1)))


def refuse_coarse_rounding(model: Model) -> None:
    """Float32 has 7 digits, so values that lie close together and far from 0, such as Unix times, become one."""
    distances = _distances_from_zero(model)
    offset, spread = model.target_scaling
    is_linear_rule = model.kernel.has_hyperplane and not model.is_regression
    if distances.max(initial=0) > _FARTHEST:
        what = feature_name(model.encoding, int(distances.argmax()))
    elif abs(offset) > _FARTHEST * spread:
        what = "the target"
    elif is_linear_rule and np.abs(model.machines.intercepts).max() > _FARTHEST:  # w does not show which feature
        what = "a feature"
    else:
        return
    raise ModelError(
        f"Float32 cannot tell the values of {what} apart, since they lie close together and far from 0. "
        "Leave out --float32, or subtract a typical value and train again."
    )


def _distances_from_zero(model: Model) -> Array:
    """Of each feature's values, in spreads. The vectors show what the scaling has not taken off."""
    distances = np.zeros(model.encoding.width)
    if model.scaling is not None:
        offset, factor = model.scaling.at(np.arange(model.encoding.width))
        distances += np.abs(offset * factor)
    if model.machines.vector_count and not model.kernel.has_hyperplane and not model.kernel.is_precomputed:
        vectors = dense(model.machines.vectors)
        if spread := np.ptp(vectors, axis=0).max():
            distances += np.abs(vectors).max(axis=0) / spread
    return distances
