"""The model file: an .npz of plain arrays and one JSON text. docs/model-file.md describes it."""

import json
import math
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields
from typing import Any, BinaryIO

import numpy as np

from fastsvm import __version__
from fastsvm.arrays import Array, Matrix, csr
from fastsvm.errors import ModelError
from fastsvm.files import PathLike, atomic_write
from fastsvm.model.machines import Machines
from fastsvm.model.model import Model
from fastsvm.model.report import Report
from fastsvm.model.validation import check_model, require
from fastsvm.preprocess.encoding import Encoding
from fastsvm.preprocess.scaling import Scaling
from fastsvm.runtime.interrupts import signals_deferred
from fastsvm.settings import Settings

FORMAT = 1
MACHINE_ARRAYS = [field.name for field in fields(Machines) if field.name != "vectors"]
OPTIONAL_ARRAYS = ["classes", "class_weights", "calibration"]
MOST_INFLATION = 1100  # Deflate reaches 1,032 to 1


def write_archive(path: PathLike, kind: str, header: Mapping[str, Any], arrays: Mapping[str, Any]) -> None:
    text = json.dumps({"kind": kind, "format": FORMAT, "fastsvm": __version__, **header}, default=_plain)
    with atomic_write(path) as stream, signals_deferred():  # an interrupted zipfile raises another error
        np.savez(stream, allow_pickle=False, header=np.frombuffer(text.encode(), np.uint8), **arrays)


@contextmanager
def read_archive(path: PathLike, kind: str) -> Iterator[tuple[dict[str, Any], dict[str, Array]]]:
    """The header and the arrays. Whatever goes wrong, in the caller's block too, is reported as damage."""
    try:
        with open(path, "rb") as stream:
            if stream.read(2) != b"PK":
                hint = " MODEL comes before DATA, and a LIBSVM model needs `fastsvm convert` first." * (kind == "model")
                raise ModelError(f"{path} is not a fastsvm {kind}, or is damaged.{hint}")
            arrays = _read_arrays(stream)
        header = json.loads(arrays.pop("header").tobytes())
        require(header["kind"] == kind and type(header["format"]) is int and header["format"] > 0, "header")
        if header["format"] > FORMAT:
            raise ModelError(
                f"{path} has format {header['format']}, but this fastsvm reads up to {FORMAT}. Upgrade fastsvm."
            )
        yield header, arrays
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise ModelError(f"Cannot read {path}: {error.strerror}.") from error
    except ModelError:
        raise
    except Exception as error:  # zipfile, NumPy and json each raise several kinds
        cause = ascii(str(error))[1:-1][:200]
        raise ModelError(
            f"{path} is damaged, or is not a fastsvm {kind} ({cause}). Restore it or train again."
        ) from error


def _read_arrays(stream: BinaryIO) -> dict[str, Array]:
    size = stream.seek(0, 2)
    with zipfile.ZipFile(stream) as archive:
        require(sum(entry.file_size for entry in archive.infolist()) <= MOST_INFLATION * size, "declared sizes")
        return {entry.filename.removesuffix(".npy"): _read_array(archive, entry) for entry in archive.infolist()}


def _read_array(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> Array:
    """Like numpy.load, but memory is taken for the bytes that are there, not for the shape that is declared."""
    with archive.open(entry) as member:
        npy = np.lib.format
        is_first = npy.read_magic(member) == (1, 0)
        shape, fortran, dtype = (npy.read_array_header_1_0 if is_first else npy.read_array_header_2_0)(member)
        array = np.frombuffer(member.read(), dtype).reshape(shape, order="F" if fortran else "C")
    return array.astype(dtype.newbyteorder("="), order="C")


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else float(value)


def save(model: Model, path: PathLike) -> None:
    if callable(model.settings.kernel):
        raise ModelError("A model file cannot hold a callable kernel. Pickle the estimator instead.")
    arrays = {name: getattr(model.machines, name) for name in MACHINE_ARRAYS}
    arrays |= {name: getattr(model, name) for name in OPTIONAL_ARRAYS if getattr(model, name) is not None}
    if model.classes is not None and model.classes.dtype == object:
        arrays["classes"] = _typed_labels(model.classes)
    vectors = model.machines.vectors
    if isinstance(vectors, np.ndarray):
        arrays["vectors"] = vectors
    else:
        arrays |= {"vector_values": vectors.data, "vector_columns": vectors.indices, "vector_starts": vectors.indptr}
    if model.scaling is not None:
        arrays |= {"scale_offset": model.scaling.offset, "scale_factor": model.scaling.factor}
    header = {
        "settings": vars(model.settings) | {"C": None if model.settings.hard_margin else model.settings.C},
        "encoding": model.encoding.to_json(),
        "report": model.report.to_json(),
        "target_scaling": model.target_scaling,
        "fingerprint": model.fingerprint,
    }
    write_archive(path, "model", header, arrays)


def _typed_labels(classes: Array) -> Array:
    typed = np.array(classes.tolist())
    if typed.dtype == object or typed.tolist() != classes.tolist():
        raise ModelError("A model file holds labels that are text, numbers or booleans. Pickle the estimator instead.")
    return typed


def load(path: PathLike) -> Model:
    """Read a model, and check it whole before compiled code may index into it."""
    with read_archive(path, "model") as (header, arrays):
        settings, encoding = header["settings"], Encoding.from_json(header["encoding"])
        report: Any = {key: math.nan if value is None else value for key, value in header["report"].items()}
        offset, spread = header["target_scaling"]
        model = Model(
            settings=Settings(**settings | {"C": math.inf if settings["C"] is None else settings["C"]}),
            machines=Machines(_vectors(arrays, encoding.width), **{name: arrays[name] for name in MACHINE_ARRAYS}),
            report=Report(**report),
            encoding=encoding,
            scaling=Scaling(arrays["scale_offset"], arrays["scale_factor"]) if "scale_factor" in arrays else None,
            target_scaling=(float(offset), float(spread)),
            fingerprint=header["fingerprint"],
            **{name: arrays.get(name) for name in OPTIONAL_ARRAYS},
        )
        check_model(model)
    return model


def _vectors(arrays: Mapping[str, Array], width: int) -> Matrix:
    if "vectors" in arrays:
        return arrays["vectors"]
    values, columns, starts = (arrays[f"vector_{part}"] for part in ("values", "columns", "starts"))
    require(
        columns.dtype.kind == starts.dtype.kind == "i" and values.shape == columns.shape == (starts[-1],), "vectors"
    )
    require(starts[0] == 0 and (starts[1:] >= starts[:-1]).all(), "vector_starts")
    require(((columns >= 0) & (columns < width)).all(), "vector_columns")
    return csr((values, columns, starts), (starts.size - 1, width))
