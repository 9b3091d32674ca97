"""Our estimators as a step of skl2onnx's conversion, with the outputs that it gives scikit-learn's own SVMs."""

from collections.abc import Callable
from typing import Any

import numpy as np
from skl2onnx import update_registered_converter
from skl2onnx._parse import _parse_sklearn_simple_model
from skl2onnx.common import data_types

from fastsvm.convert.onnx_answers import Outputs, add_model, labels_of
from fastsvm.convert.onnx_graph import LEAST_OPSET, ML_DOMAIN, Graph
from fastsvm.errors import ModelError, SettingsError
from fastsvm.model.model import Model

DEFAULT_OPTIONS = {"zipmap": True, "raw_scores": False, "float32": False}


def parser_for(estimator: Any) -> Callable[..., list[Any]]:
    """skl2onnx accepts options only for a registered class, so this registers it."""
    update_registered_converter(
        type(estimator),
        f"Fastsvm{type(estimator).__name__}",
        check_input,
        convert,
        parser=_parse_plainly,
        options={name: [True, False] for name in DEFAULT_OPTIONS},
    )

    def declare_outputs(scope: Any, inputs: list[Any]) -> list[Any]:
        options = scope.get_options(estimator, dict(DEFAULT_OPTIONS))
        types = _output_types(estimator, _real_type(inputs[0]), options)
        return [scope.declare_local_variable(name, kind) for name, kind in types.items()]

    return declare_outputs


def _parse_plainly(scope: Any, model: Any, inputs: list[Any], custom_parsers: Any = None) -> list[Any]:
    """As for a class that is not registered, so that the first conversion and later ones go the same way."""
    return _parse_sklearn_simple_model(scope, model, inputs, custom_parsers)


def _real_type(variable: Any) -> Any:
    is_double = isinstance(variable.type, data_types.DoubleTensorType)
    return data_types.DoubleTensorType if is_double else data_types.FloatTensorType


def _output_types(estimator: Any, real: Any, options: dict[str, bool]) -> dict[str, Any]:
    model = estimator._model
    if model.is_regression:
        return {"variable": real([None, 1])}
    if model.classes is None:
        return {"label": data_types.Int64TensorType([None, 1]), "scores": real([None, 1])}
    label = data_types.StringTensorType if labels_of(model).dtype == object else data_types.Int64TensorType
    if _has_zipmap(model, options):
        by_label = data_types.DictionaryType(label([None]), data_types.FloatTensorType())
        return {"output_label": label([None]), "output_probability": data_types.SequenceType(by_label)}
    width = model.machines.count if _gives_pair_scores(estimator, options) else model.classes.size
    return {"label": label([None]), "probabilities": real([None, width])}


def _gives_probabilities(model: Model, options: dict[str, bool]) -> bool:
    return model.calibration is not None and not options["raw_scores"]


def _has_zipmap(model: Model, options: dict[str, bool]) -> bool:
    return options["zipmap"] and _gives_probabilities(model, options)


def _gives_pair_scores(estimator: Any, options: dict[str, bool]) -> bool:
    machines = estimator._model.machines
    wants_pairs = getattr(estimator, "decision_function_shape", None) == "ovo"
    has_pairs = machines.count > 1 and machines.are_pairs
    return wants_pairs and has_pairs and not _gives_probabilities(estimator._model, options)


def check_input(operator: Any) -> None:
    """The outputs have their types already."""
    width = operator.raw_operator._model.encoding.width
    shapes = [list(variable.type.shape) for variable in operator.inputs]
    if len(shapes) != 1 or (len(shapes[0]) == 2 and shapes[0][1] not in (None, width)):
        raise ModelError(f"The estimator takes one matrix of {width} columns, but its inputs have the shapes {shapes}.")


def convert(scope: Any, operator: Any, container: Any) -> None:
    """The arithmetic is float64 whatever the input's type, unless the option float32 is set."""
    if container.target_opset < LEAST_OPSET:
        raise SettingsError(f"fastsvm's estimators need a target_opset of {LEAST_OPSET} or more.")
    estimator = operator.raw_operator
    model = estimator._model
    options = container.get_options(estimator, dict(DEFAULT_OPTIONS))
    graph = Graph(np.float32 if options["float32"] else np.float64, prefix=scope.get_unique_variable_name("fastsvm"))
    features = graph.reshape(graph.cast(operator.inputs[0].full_name, graph.dtype), -1, model.encoding.width)
    results = add_model(graph, model, features)
    real = data_types.guess_numpy_type(_real_type(operator.inputs[0])())
    if model.is_regression:
        values = [graph.cast(results.machine_scores, real)]
    elif model.classes is None:
        values = [graph.reshape(results.prediction, -1, 1), graph.cast(results.machine_scores, real)]
    else:
        values = _classifier_outputs(graph, estimator, results, options, real)
    for value, variable in zip(values, operator.outputs, strict=True):
        if isinstance(variable.type, data_types.SequenceType):
            graph.apply("ZipMap", value, output=variable.full_name, domain=ML_DOMAIN, **_zipmap_keys(model))
        else:
            graph.apply("Identity", value, output=variable.full_name)

    container.initializers.extend(graph.constants)
    for node in graph.nodes:
        node.name = node.name or graph.new_name("node")
        container.nodes.append(node)
        version = 1 if node.domain == ML_DOMAIN else container.target_opset
        container.node_domain_version_pair_sets.add((node.domain, version))


def _zipmap_keys(model: Model) -> dict[str, Any]:
    labels = labels_of(model)
    if labels.dtype == object:
        return {"classlabels_strings": labels.tolist()}
    return {"classlabels_int64s": labels.astype(np.int64).tolist()}


def _classifier_outputs(
    graph: Graph, estimator: Any, results: Outputs, options: dict[str, bool], real: type
) -> list[str]:
    model = estimator._model
    is_text = labels_of(model).dtype == object
    label = results.prediction if is_text else graph.cast(results.prediction, np.int64)
    if results.proba is not None and _has_zipmap(model, options):
        return [label, graph.cast(results.proba, np.float32)]
    if results.proba is not None and _gives_probabilities(model, options):
        values = results.proba
    elif model.machines.count == 1:
        columns = [graph.apply("Neg", results.machine_scores), results.machine_scores]
        if "kernel" in estimator.get_params():  # skl2onnx gives SVC's score first, and LinearSVC's second
            columns.reverse()
        values = graph.apply("Concat", *columns, axis=1)
    elif _gives_pair_scores(estimator, options):
        values = graph.apply("Neg", results.machine_scores)
    else:
        values = results.score
    return [label, graph.cast(values, real)]
