"""A model as the text that svm-predict reads."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastsvm.arrays import Array, Matrix, csr
from fastsvm.convert.class_layout import with_own_classes
from fastsvm.convert.libsvm_format import KERNEL_TYPES, LABEL_LIMIT, SVM_TYPES
from fastsvm.convert.libsvm_range import range_text
from fastsvm.errors import ModelError, SettingsError
from fastsvm.files import PathLike, atomic_write, is_onnx
from fastsvm.model.model import Model
from fastsvm.tables import arrow
from fastsvm.wording import listed

_KERNEL_WORDS = {ours: word for word, (ours, _) in KERNEL_TYPES.items()}
_SVM_WORDS = {form: word for word, form in SVM_TYPES.items()}
_BLOCK_NUMBERS = 1 << 18  # turned into text at a time


def export_model(model: Model, path: PathLike, range_path: PathLike) -> list[str]:
    """Write the model, and its scaling to `range_path` if it has any. Returns notes on what is left behind."""
    if is_onnx(path) or is_onnx(range_path):
        raise SettingsError("A name that ends in .onnx is for an ONNX model. Give LIBSVM's files other names.")
    _refuse_what_does_not_fit(model)
    notes = _notes(model)
    machines = with_own_classes(model.machines)
    if machines is not model.machines:
        notes.append(f"In LIBSVM a vector has one class, so vectors are repeated: it has {machines.vector_count:,}.")
    model = _without_threshold(replace(model, machines=machines))
    order = model.machines.vector_classes.argsort(kind="stable")
    coefficients, rho = _expansion(model)
    with ExitStack() as stack:  # neither file is replaced until both are written
        stream = stack.enter_context(atomic_write(path))
        stream.write(_header(model, rho).encode())
        stream.writelines(_vector_lines(model, coefficients, order))
        stream.flush()
        if model.scaling is not None:
            stack.enter_context(atomic_write(range_path)).write(
                range_text(model.scaling, model.encoding.width).encode()
            )
    return notes


def _refuse_what_does_not_fit(model: Model) -> None:
    if model.kernel.name not in _KERNEL_WORDS:
        raise ModelError(f"LIBSVM has no {model.kernel.name} kernel. Train with another, such as rbf.")
    if names := [column.name for column in model.encoding.columns or () if column.categories is not None]:
        raise ModelError(
            f"LIBSVM's files cannot hold categories, as in {listed(names, 5)}. "
            "Turn each into 0/1 columns, or pass it to --ignore, and train again."
        )
    if names := [column.name for column in model.encoding.columns or () if column.is_text]:
        raise ModelError(
            f"LIBSVM's files cannot hold text, as in {listed(names, 5)}. Pass it to --ignore, and train again."
        )
    is_against_rest = model.classes is not None and not model.machines.are_pairs
    if model.scaling is not None and model.scaling.row_method:
        options = "--scale none --multiclass ovo" if is_against_rest else "--scale none"
        raise ModelError(
            f"The model has --scale {model.scaling.row_method}, and svm-scale has nothing like it. "
            f"Convert to a name that ends in .onnx, or train with {options}."
        )
    if is_against_rest:
        raise ModelError(
            "LIBSVM has a machine for each pair of classes, but this model has each against the rest. "
            "Convert to a name that ends in .onnx, or train with --multiclass ovo."
        )
    if model.classes is not None and not _are_c_ints(model.classes):
        raise ModelError(
            f"LIBSVM's labels are whole numbers of 32 bits, but the classes are {listed(model.labels, 6)}. "
            "Number the classes, and train again."
        )
    if model.scaling is not None and model.encoding.index_base == 0:
        raise ModelError(
            "The model's features are numbered from 0, and svm-scale cannot scale a feature 0. "
            "Number them from 1, or train with --scale none."
        )


def _are_c_ints(classes: Array) -> bool:
    return classes.dtype.kind in "biuf" and all(
        -LABEL_LIMIT <= label < LABEL_LIMIT and label == int(label) for label in classes.tolist()
    )


def _without_threshold(model: Model) -> Model:
    """LIBSVM decides at a score of 0. So the scores move by the threshold, and the sigmoid moves with them."""
    machines = replace(model.machines, intercepts=model.machines.intercepts - model.threshold)
    calibration = model.calibration
    if calibration is not None:
        slopes, shifts = calibration.T
        calibration = np.column_stack([slopes, shifts + slopes * model.threshold])
    return replace(model, machines=machines, calibration=calibration, threshold=0.0)


def _expansion(model: Model) -> tuple[Array, Array]:
    """LIBSVM's coefficients, with a row for each vector, and rho. A regression's are in the target's units."""
    coefficients = model.machines.coefficients_by_class()
    intercepts = model.machines.intercepts
    if model.classes is not None:
        return -coefficients, intercepts
    if model.is_regression:
        offset, spread = model.target_scaling
        return spread * coefficients, -(offset + spread * intercepts)
    return coefficients, -np.nextafter(intercepts, np.inf)  # a score of exactly 0 is an inlier here, and not there


def _header(model: Model, rho: Array) -> str:
    settings = model.settings
    machines = model.machines
    kernel = _KERNEL_WORDS[model.kernel.name]
    lines = {
        "svm_type": [_SVM_WORDS[settings.task, settings.nu is not None]],
        "kernel_type": [kernel],
        **{name: [getattr(model.kernel, name)] for name in KERNEL_TYPES[kernel][1]},
        "nr_class": [max(2, machines.class_count)],
        "total_sv": [machines.vector_count],
        "rho": rho.tolist(),
    }
    if model.classes is not None:
        lines["label"] = list(map(int, model.classes.tolist()))
        if model.calibration is not None:
            lines |= {"probA": (-model.calibration[:, 0]).tolist(), "probB": model.calibration[:, 1].tolist()}
        lines["nr_sv"] = machines.counts.tolist()
    return "".join(f"{key} {' '.join(map(str, values))}\n" for key, values in lines.items()) + "SV\n"


def _vector_lines(model: Model, coefficients: Array, order: Array) -> Iterator[bytes]:
    vectors = model.machines.vectors
    base = model.encoding.index_base
    if model.kernel.is_precomputed:  # a vector is 0:n, where feature n of a row is its kernel value
        vectors = vectors + base
        base = 0
    step = max(1, _BLOCK_NUMBERS * order.size // max(1, vectors.size + coefficients.size))
    for start in range(0, order.size, step):
        block = order[start : start + step]
        yield _lines(coefficients[block], vectors[block], base)


def _lines(coefficients: Array, vectors: Matrix, base: int) -> bytes:
    """Arrow writes the fewest digits that read back as the same float, several times faster than Python."""
    rows = csr(vectors)
    entries = pc.binary_join_element_wise(_texts(rows.indices + base), _texts(rows.data), arrow.text(":"))
    leads = _joined(_texts(coefficients.ravel()), np.arange(len(coefficients) + 1) * coefficients.shape[1])
    lines = pc.binary_join_element_wise(leads, _joined(entries, rows.indptr), arrow.text(" "))
    return "".join(f"{line.rstrip()}\n" for line in lines.to_pylist()).encode()


def _texts(values: Array) -> pa.Array:
    return arrow.as_text(arrow.from_numpy(values))


def _joined(words: pa.Array, starts: Array) -> pa.Array:
    groups = pa.LargeListArray.from_arrays(arrow.from_numpy(starts.astype(np.int64)), words)
    return pc.binary_join(groups, arrow.text(" "))


def _notes(model: Model) -> list[str]:
    encoding = model.encoding
    classes = model.classes
    notes = []
    if encoding.columns is not None:
        names = listed(encoding.feature_names(), 50)
        notes.append(f"Left behind the column names. Features 1 to {encoding.width:,} are, in order, {names}.")
    if any(column.fills is not None for column in encoding.columns or ()):
        notes.append("Left behind the medians that fill missing cells. LIBSVM takes an absent feature for 0.")
    if classes is not None and classes.dtype.kind == "b":
        notes.append("The labels false and true became 0 and 1.")
    if classes is not None and classes.size > 2 and model.settings.break_ties and model.settings.decide == "scores":
        notes.append("Left behind the breaking of tied votes by score. LIBSVM gives them to the first class.")
    if model.threshold:
        notes.append(f"The threshold went into rho, so scores are measured from {model.threshold:g}.")
    if model.errors is not None:
        notes.append("Left behind the errors that intervals are made from.")
    if model.settings.probability and model.settings.decide == "scores":
        notes.append("svm-predict -b 1 gives the probabilities, but then picks the most probable class.")
    return notes
