"""The machines' scores in ONNX: the kernel's `Formula`, and the sums over the vectors.

To export a new kernel, add its metric to `_PRODUCT_METRICS` or `_DIFFERENCE_METRICS`, and its curve to `_CURVES`.
Until then it is refused by name.

Factors are folded into constant matrices. onnxruntime merges a lone factor into a neighbouring product, as a float32.
"""

import math
from collections.abc import Callable

import numpy as np

from fastsvm.arrays import Array, dense
from fastsvm.convert.class_layout import has_own_classes
from fastsvm.convert.onnx_graph import Graph
from fastsvm.convert.onnx_scaling import refuse_coarse_rounding, scaled
from fastsvm.errors import ModelError
from fastsvm.kernels.function import ABSOLUTE, CHI_SQUARES, DOT, EXP2, POWER, RATIO, SQUARES, TANH, Formula, Kernel
from fastsvm.kernels.tile.space import FLOAT32_MAX_MEAN, FLOAT64_MAX
from fastsvm.model.machines import Machines
from fastsvm.model.model import Model

BLOCK_CELLS = 1 << 19  # of the largest temporary, for one block of rows
LEAST_BLOCK_ROWS = 128  # for a matrix product, which reads all the vectors once for each block
MOST_MACHINES_UNGROUPED = 10  # with more, one product for each class is less work than one for all the machines

_PRODUCT_METRICS = (DOT,)
# From x - y, x and y, the terms to add up.
_DIFFERENCE_METRICS: dict[int, Callable[[Graph, str, str, str], str]] = {
    SQUARES: lambda graph, gap, x, y: graph.apply("Mul", gap, gap),
    ABSOLUTE: lambda graph, gap, x, y: graph.apply("Abs", gap),
    CHI_SQUARES: lambda graph, gap, x, y: graph.apply("Mul", gap, _ratio(graph, gap, graph.apply("Add", x, y), 0)),
}
# The factor that the argument needs, and the curve.
_CURVES: dict[int, tuple[float, Callable[[Graph, str, Formula], str]]] = {
    EXP2: (math.log(2), lambda graph, argument, _: graph.apply("Exp", argument)),
    POWER: (1.0, lambda graph, argument, formula: graph.apply("Pow", argument, graph.reals(formula.degree))),
    TANH: (1.0, lambda graph, argument, _: graph.apply("Tanh", argument)),
}


def machine_scores(graph: Graph, model: Model, features: str) -> str:
    """From unscaled features, a column for each machine. A regression's is in the target's units."""
    machines = model.machines
    kernel = model.kernel
    width = model.encoding.width
    if kernel.function is not None:
        raise ModelError("ONNX cannot hold a callable kernel. Use a built-in kernel, or a precomputed one.")
    graph.require_room(_number_count(model))
    if graph.dtype is np.float32:
        refuse_coarse_rounding(model)
    rows = scaled(graph, model, features)
    offset, spread = model.target_scaling
    if not machines.vector_count:
        sums = graph.apply("MatMul", rows, graph.reals(np.zeros((width, machines.count))))
    elif kernel.has_hyperplane:
        sums = graph.apply("MatMul", rows, graph.reals(spread * dense(machines.hyperplanes()).T))
    else:
        sums = _kernel_sums(graph, model, rows)
    scores = graph.apply("Add", sums, graph.reals(offset + spread * machines.intercepts))
    # An infinite feature can have a finite score, since its kernel values are 0. This makes that score NaN.
    if kernel.takes_amounts:  # and so does the root of a negative one
        rows = graph.apply("Sqrt", rows)
    return graph.apply("Add", scores, graph.sum(graph.apply("Sub", rows, rows), axis=1, keepdims=True))


def _number_count(model: Model) -> int:
    """About how many constants the scores need."""
    machines = model.machines
    width = model.encoding.width
    if model.kernel.has_hyperplane or not machines.vector_count:
        return (machines.count + 2) * width
    coefficients_each = machines.class_count if _is_grouped(machines) else machines.count
    copies = 2 if model.kernel.is_ratio else 1  # of the vectors
    return (machines.vector_count + 3) * (copies * machines.vectors.shape[1] + 2 + coefficients_each)


def _is_grouped(machines: Machines) -> bool:
    return machines.count > MOST_MACHINES_UNGROUPED and machines.are_pairs and has_own_classes(machines)


def _kernel_sums(graph: Graph, model: Model, rows: str) -> str:
    machines = model.machines
    kernel = model.kernel
    _, spread = model.target_scaling
    is_grouped = _is_grouped(machines)
    order = machines.vector_classes.argsort(kind="stable") if is_grouped else np.arange(machines.vector_count)
    vectors = dense(machines.vectors[order])
    formula = None if kernel.is_precomputed else _choose_formula(kernel, vectors, graph.dtype)
    takes_differences = formula is not None and formula.metric in _DIFFERENCE_METRICS

    def work(body: Graph, block: str) -> str:
        if formula is None:
            values = body.take(block, vectors[:, 0], axis=1)
        else:
            values = _kernel_values(body, kernel, formula, vectors, block)
        if is_grouped:
            return _sums_by_class(body, machines, order, values)
        table = np.zeros((machines.vector_count, machines.count))
        np.add.at(table, (machines.terms.positions, machines.terms.owners()), machines.terms.coefficients)
        return body.apply("MatMul", values, body.reals(spread * table))

    if takes_differences:
        most_rows = max(1, BLOCK_CELLS // vectors.size)
    else:
        most_rows = max(LEAST_BLOCK_ROWS, BLOCK_CELLS // len(vectors))
    return graph.in_blocks(rows, model.encoding.width, most_rows, work, machines.count)


def _choose_formula(kernel: Kernel, vectors: Array, dtype: type) -> Formula:
    """As in the tile, a distance comes from norms and a product, unless too much of that would cancel."""
    formula = kernel.formula(direct=False)
    if formula.metric not in _PRODUCT_METRICS:
        formula = kernel.formula(direct=True)
    elif kernel.radial:
        largest_norm = np.square(vectors - vectors.mean(axis=0)).sum(axis=1).max()
        if kernel.gamma * largest_norm > (FLOAT64_MAX if dtype is np.float64 else FLOAT32_MAX_MEAN):
            formula = kernel.formula(direct=True)
    is_known_difference = formula.metric in _DIFFERENCE_METRICS and not formula.norm_weight
    if not (formula.metric in _PRODUCT_METRICS or is_known_difference) or formula.curve not in (*_CURVES, RATIO):
        raise ModelError(f"The {kernel.name} kernel cannot be written as ONNX. Train with another, such as rbf.")
    return formula


def _kernel_values(graph: Graph, kernel: Kernel, formula: Formula, vectors: Array, rows: str) -> str:
    if formula.curve == RATIO:
        products = graph.apply("MatMul", rows, graph.reals(vectors.T))
        return _ratio(graph, products, _argument_from_products(graph, formula, 1.0, vectors, rows), 1)
    factor, curve = _CURVES[formula.curve]
    if formula.metric in _DIFFERENCE_METRICS:
        argument = _argument_from_differences(graph, formula, factor, vectors, rows)
    elif kernel.radial:  # the origin is free, and the mean gives the smallest norms
        centre = vectors.mean(axis=0).astype(graph.dtype)
        centred = graph.apply("Sub", rows, graph.reals(centre))
        argument = _argument_from_products(graph, formula, factor, vectors - centre, centred)
    else:
        argument = _argument_from_products(graph, formula, factor, vectors, rows)
    return curve(graph, argument, formula)


def _ratio(graph: Graph, part: str, whole: str, of_nothing: float) -> str:
    """part / whole, or `of_nothing` where the whole is 0."""
    has_whole = graph.apply("Greater", whole, graph.reals(0))
    return graph.apply("Where", has_whole, graph.apply("Div", part, whole), graph.reals(of_nothing))


def _argument_from_products(graph: Graph, formula: Formula, factor: float, vectors: Array, rows: str) -> str:
    """One matrix product does it all, once each row has its norm and a 1 appended."""
    norms = graph.sum(graph.apply("Mul", rows, rows), axis=1, keepdims=True)
    with_norms = graph.apply("Concat", rows, norms, axis=1)
    extended = graph.apply("Pad", with_norms, graph.integers([0, 0, 0, 1]), graph.reals(1))
    for_norm = np.full(len(vectors), formula.norm_weight)
    for_one = formula.norm_weight * np.square(vectors).sum(axis=1) + formula.constant
    weights = np.vstack([formula.scale * vectors.T, for_norm, for_one])
    return graph.apply("MatMul", extended, graph.reals(factor * weights))


def _argument_from_differences(graph: Graph, formula: Formula, factor: float, vectors: Array, rows: str) -> str:
    x = graph.reshape(rows, -1, vectors.shape[1], 1)
    y = graph.reals(vectors.T)
    distances = graph.sum(_DIFFERENCE_METRICS[formula.metric](graph, graph.apply("Sub", x, y), x, y), axis=1)
    argument = graph.apply("Mul", distances, graph.reals(factor * formula.scale))
    return graph.apply("Add", argument, graph.reals(factor * formula.constant)) if formula.constant else argument


def _sums_by_class(graph: Graph, machines: Machines, order: Array, values: str) -> str:
    """Each class's share of each of its pairs. A pair's sum is the shares of its two classes."""
    counts = machines.counts
    present = counts.nonzero()[0]
    tables = np.split(machines.coefficients_by_class()[order], counts[present].cumsum()[:-1])
    parts = graph.split(values, counts[present], axis=1)
    shares = [graph.apply("MatMul", part, graph.reals(table)) for part, table in zip(parts, tables, strict=True)]
    # A last column of zeros stands for the share of a class without vectors.
    joined = graph.apply("Pad", graph.apply("Concat", *shares, axis=1), graph.integers([0, 0, 0, 1]))
    pairs_each = machines.by_class.shape[1]
    places = np.full(machines.by_class.shape, present.size * pairs_each)
    places[present] = np.arange(present.size * pairs_each).reshape(present.size, pairs_each)
    by_machine = places.ravel()[machines.by_class.ravel().argsort(kind="stable")].reshape(machines.count, 2)
    first = graph.take(joined, by_machine[:, 0], axis=1)
    second = graph.take(joined, by_machine[:, 1], axis=1)
    return graph.apply("Add", first, second)
