"""A whole model as one ONNX file of standard operators. docs/serving.md is the user's view."""

import json

import numpy as np

from fastsvm import __version__
from fastsvm.convert.onnx_answers import add_model, has_codes_for_labels, labels_of
from fastsvm.convert.onnx_graph import ML_DOMAIN, ML_OPSET, Graph, declare, helper
from fastsvm.convert.onnx_inputs import ROWS, add_inputs
from fastsvm.files import PathLike, atomic_write
from fastsvm.model.model import Model
from fastsvm.wording import listed

OPSET = 17
OUTPUT_NAMES = ("prediction", "score", "proba")


def export_onnx(model: Model, path: PathLike, float32: bool = False) -> list[str]:
    """Write the model, from its input columns to its labels. Returns notes on its use, and on what is left behind.

    Raises ModelError for a model that ONNX cannot hold.
    """
    output_names = OUTPUT_NAMES if model.calibration is not None else OUTPUT_NAMES[:2]
    graph = Graph(np.float32 if float32 else np.float64, taken=output_names)
    inputs = add_inputs(graph, model.encoding)
    results = add_model(graph, model, inputs.features)

    by_class: list[int | str] = [ROWS, model.machines.class_count]
    outputs = [
        declare("prediction", graph.dtype if model.is_regression else labels_of(model).dtype, [ROWS]),
        declare("score", graph.dtype, [ROWS] if model.machines.count == 1 else by_class),
    ]
    graph.apply("Identity", results.prediction, output="prediction")
    graph.apply("Identity", results.score, output="score")
    if results.proba is not None:
        outputs.append(declare("proba", graph.dtype, by_class))
        graph.apply("Identity", results.proba, output="proba")

    opsets = [helper.make_opsetid("", OPSET)]
    if any(node.domain == ML_DOMAIN for node in graph.nodes):
        opsets.append(helper.make_opsetid(ML_DOMAIN, ML_OPSET))
    proto = helper.make_model_gen_version(  # with the oldest file version that has these operators
        graph.finish("fastsvm", inputs.declared, outputs),
        opset_imports=opsets,
        producer_name="fastsvm",
        producer_version=__version__,
    )
    if model.classes is not None:
        helper.set_model_props(proto, {"classes": json.dumps(model.labels)})
    with atomic_write(path) as stream:
        stream.write(proto.SerializeToString())

    names = f"Inputs: {listed([value.name for value in inputs.declared])}. Outputs: {listed(output_names)}."
    return [names, *inputs.notes, *_notes(model, float32)]


def _notes(model: Model, float32: bool) -> list[str]:
    notes = []
    if float32:
        notes.append("In float32 the scores are rounded, and a row on the boundary can change its class.")
    if has_codes_for_labels(model):
        notes.append(f"The labels are text, which keeps their spelling: {listed(model.labels, 6)}.")
    if model.errors is not None:
        notes.append("Left behind the errors that intervals are made from.")
    return notes
