"""Saving and loading a model."""

from fastsvm.errors import ModelError
from fastsvm.files import PathLike, is_onnx
from fastsvm.model import schema
from fastsvm.model.archive import read_archive, write_archive
from fastsvm.model.migrations import upgrade
from fastsvm.model.model import Model
from fastsvm.model.validation import check_model


def save(model: Model, path: PathLike) -> None:
    """A name that ends in .onnx gets ONNX, and any other our own archive."""
    if is_onnx(path):
        from fastsvm.convert.onnx_export import export_onnx

        export_onnx(model, path)
        return
    if model.kernel.function is not None:
        raise ModelError("A model file cannot hold a callable kernel. Pickle the estimator instead.")
    write_archive(path, "model", schema.header_of(model), schema.arrays_of(model))


def load(path: PathLike) -> Model:
    """Read a model that this or any earlier release has saved. No code from the file is run.

    Raises ModelError if the file is damaged, or is from a later release.
    """
    if is_onnx(path):
        raise ModelError(f"{path} is named as an ONNX model, which is for onnxruntime. fastsvm reads its own .npz.")
    with read_archive(path, "model") as (header, arrays):
        model = schema.read_model(*upgrade(header, arrays))
        check_model(model)
    return model
