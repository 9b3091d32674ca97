"""fastsvm convert"""

import os
import shlex
from typing import TYPE_CHECKING

import click

from fastsvm.cli import options as shared
from fastsvm.cli.commands.predict import open_model
from fastsvm.cli.terminal import announce_compilation, show, show_json
from fastsvm.errors import SettingsError
from fastsvm.files import check_writable, is_onnx
from fastsvm.wording import counted

if TYPE_CHECKING:
    from fastsvm.model.model import Model


@click.command()
@click.argument("source", metavar="IN")
@click.argument("output", metavar="OUT")
@click.option(
    "--range",
    "range_file",
    metavar="FILE",
    help="svm-scale's range file: read with a LIBSVM model, or written for a scaled one (default: OUT.range).",
)
@shared.decide_option("For a LIBSVM model with probabilities, the default is probable, as in svm-predict -b 1.")
@click.option("--float32", is_flag=True, help="For ONNX: faster and half the size, but with rounded scores.")
@shared.json_option
def convert(source: str, output: str, range_file: str | None, decide: str | None, float32: bool, as_json: bool) -> None:
    """Convert a model to ONNX, or to or from LIBSVM's model text.

    The name that ends in .npz is the fastsvm model. An OUT that ends in .onnx gets ONNX.
    """
    if is_onnx(source):
        raise SettingsError("An ONNX model cannot be converted back. IN is a fastsvm model, or LIBSVM's model text.")
    if float32 and not is_onnx(output):
        raise SettingsError("--float32 is for an OUT that ends in .onnx.")
    if is_onnx(output) and (range_file or decide):
        raise SettingsError("--range and --decide are for LIBSVM. An ONNX model scales and decides as IN does.")
    exporting = source.lower().endswith(".npz")
    if is_onnx(output) and not exporting:
        raise SettingsError("ONNX is made from a fastsvm model, whose name ends in .npz. Convert IN to that first.")
    if exporting == output.lower().endswith(".npz"):
        raise SettingsError("Exactly one of IN and OUT must end in .npz, which marks the fastsvm model.")
    if "-" in (output, range_file):
        raise SettingsError("OUT and --range are files. Give each a name.")
    if exporting and decide:
        raise SettingsError("--decide is for a model from LIBSVM. In svm-predict, -b 1 picks the most probable class.")
    if is_onnx(output):
        model, saved, notes = _export_onnx(source, output, float32)
    elif exporting:
        model, saved, notes = _export(source, output, range_file)
    else:
        model, saved, notes = _import(source, output, range_file, decide)
    report = model.report
    form = model.settings.formulation
    kernel = model.kernel.name
    if as_json:
        sizes = {"n_features": report.n_features, "n_support": model.machines.vector_count}
        show_json({"formulation": form, "kernel": kernel, **sizes, "saved": saved, "notes": notes})
    else:
        sizes_text = (
            f"{counted(report.n_features, 'feature')}, {counted(model.machines.vector_count, 'support vector')}"
        )
        show([f"{form}, {kernel} kernel, {sizes_text}", *notes, f"Saved {' and '.join(saved)}."])


def _import(
    source: str, output: str, range_file: str | None, decide: str | None
) -> tuple["Model", list[str], list[str]]:
    check_writable(output, [source, range_file])
    from fastsvm.convert.libsvm_import import import_model

    announce_compilation()
    model, notes = import_model(source, range_file, decide)
    model.save(output)
    return model, [output], notes


def _export_onnx(source: str, output: str, float32: bool) -> tuple["Model", list[str], list[str]]:
    check_writable(output, [source])
    from fastsvm.convert.onnx_export import export_onnx

    model = open_model(source)
    return model, [output], export_onnx(model, output, float32)


def _export(source: str, output: str, range_file: str | None) -> tuple["Model", list[str], list[str]]:
    check_writable(output, [source])
    from fastsvm.convert.libsvm_export import export_model

    model = open_model(source)
    range_path = range_file or f"{output}.range"
    predict = "svm-predict -b 1 " if model.settings.decide == "probable" else "svm-predict "
    if model.scaling is None:
        saved = [output]
        usage = f"Predict with: {predict}DATA {shlex.quote(output)} PREDICTIONS"
        extra = [] if range_file is None else ["The model is not scaled, so it needs no range file."]
        if os.path.exists(range_path):
            extra.append(f"{range_path} is from another model. Do not scale this one's data with it.")
    else:
        if os.path.realpath(range_path) == os.path.realpath(output):
            raise SettingsError("--range and OUT need different files.")
        check_writable(range_path, [source])
        saved = [output, range_path]
        usage = f"Then predict with: {predict}SCALED {shlex.quote(output)} PREDICTIONS"
        extra = [f"Scale the data first: svm-scale -r {shlex.quote(range_path)} DATA > SCALED"]
    return model, saved, [*export_model(model, output, range_path), *extra, usage]
