"""The inputs of an ONNX model, and the way from them to a matrix of unscaled features.

To export a new kind of column, give it a branch in `_column_features`, or else refuse it as text is.
"""

import unicodedata
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fastsvm.convert.onnx_graph import ML_DOMAIN, Graph, declare
from fastsvm.errors import ModelError
from fastsvm.preprocess.encoding import Column, Encoding
from fastsvm.tables import arrow
from fastsvm.tables.columns.cells import Cells, Origin
from fastsvm.tables.columns.notation import MISSING_TEXT, Notation
from fastsvm.wording import quoted

ROWS = "rows"  # the name of the first dimension
MATRIX_NAME = "X"


class Inputs(NamedTuple):
    declared: list[Any]
    features: str
    notes: list[str]


def add_inputs(graph: Graph, encoding: Encoding) -> Inputs:
    """One input for each column or, where the columns are numbers without names, one matrix."""
    columns = encoding.columns or ()
    for column in columns:
        _refuse_text(column)
    notation = Notation(missing=encoding.missing)
    if not columns or (encoding.is_numeric and not encoding.header):
        graph.taken.add(MATRIX_NAME)
        features = _filled(graph, MATRIX_NAME, columns, notation)
        return Inputs([declare(MATRIX_NAME, graph.dtype, [ROWS, encoding.width])], features, [])
    names = _input_names(columns, graph.taken)
    graph.taken.update(names)
    declared = []
    parts = []
    notes = []
    for name, column in zip(names, columns, strict=True):
        dtype = graph.dtype if column.categories is None else object
        declared.append(declare(name, dtype, [ROWS] if column.size is None else [ROWS, column.size]))
        parts.append(_column_features(graph, name, column, notation))
        if name != column.name:
            notes.append(f"The input for the column {quoted(column.name)} is named {quoted(name)}.")
    return Inputs(declared, graph.apply("Concat", *parts, axis=1), notes)


def _refuse_text(column: Column) -> None:
    if column.is_text:
        raise ModelError(
            f"{quoted(column.name)} is a text column, and ONNX cannot split text into words as fastsvm does. "
            "Train with the column in --ignore or --categorical, or serve the model with fastsvm."
        )


def _input_names(columns: Sequence[Column], outputs: set[str]) -> list[str]:
    """An input cannot have an output's name, or none."""
    taken = outputs | {column.name for column in columns}
    names = []
    for column in columns:
        name = column.name
        if not name or name in outputs:
            while name in taken:
                name += "_"
            taken.add(name)
        names.append(name)
    return names


def _column_features(graph: Graph, name: str, column: Column, notation: Notation) -> str:
    if column.categories is None:
        return _filled(graph, graph.reshape(name, -1, column.width), [column], notation)
    slots = _slots_by_spelling(column.categories, notation)
    codes = graph.apply(
        "LabelEncoder", name, domain=ML_DOMAIN, keys_strings=list(slots), values_int64s=list(slots.values())
    )  # -1 for any other text
    is_category = graph.apply("Equal", graph.reshape(codes, -1, 1), graph.integers(np.arange(column.width)))
    return graph.cast(is_category, graph.dtype)


def _filled(graph: Graph, numbers: str, columns: Sequence[Column], notation: Notation) -> str:
    """Without a fill value, a missing number stays NaN, and the run fails at the check of the scores."""
    if not any(column.fills for column in columns):
        return numbers
    fills = np.concatenate([column.fills or np.full(column.width, np.nan) for column in columns])
    is_missing = graph.apply("IsNaN", numbers)
    for marker in notation.missing_numbers:
        with np.errstate(over="ignore"):
            is_marker = graph.apply("Equal", numbers, graph.constant(np.array(marker).astype(graph.dtype)))
        is_missing = graph.apply("Or", is_missing, is_marker)
    return graph.apply("Where", is_missing, graph.constant(fills.astype(graph.dtype)), numbers)


def _slots_by_spelling(categories: Sequence[str], notation: Notation) -> dict[str, int]:
    """ONNX compares text exactly. So the usual spellings are listed, each with the category that we read it as."""
    spellings = {*MISSING_TEXT, *notation.missing}
    for word in (*categories, *notation.missing):
        spellings |= {word, word.upper(), word.title(), f"{word}.0", unicodedata.normalize("NFD", word)}
    listed = sorted(spellings)
    coded = Cells("", arrow.texts(listed), Origin("", "", ()), notation).categories()
    slots = {category: slot for slot, category in enumerate(categories)}
    read_as = {spelling: coded.keys[code] for spelling, code in zip(listed, coded.codes, strict=True)}
    table = {spelling: slots[category] for spelling, category in read_as.items() if category in slots}
    if "" in slots:
        table.setdefault("None", slots[""])  # what onnxruntime makes of Python's None
    return table | slots
