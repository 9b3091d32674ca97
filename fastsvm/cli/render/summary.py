"""A model in a few lines."""

from typing import TYPE_CHECKING

from fastsvm.cli.terminal import table
from fastsvm.wording import counted, listed, quoted

if TYPE_CHECKING:
    from fastsvm.model.model import Model


def describe(model: "Model") -> list[str]:
    report = model.report
    proof = f"KKT violation {report.kkt_violation:.3g} (tol {model.settings.tol:g})"
    rows = [
        ("Target", _target(model)),
        ("Data", f"{counted(report.n_samples, 'row')}, {counted(report.n_features, 'feature')}, {_scaling(model)}"),
        ("Model", f"{_formulation(model)}; {_kernel(model)}"),
        ("Support", counted(report.n_support, "vector")),
        ("Status", f"{report.status} in {report.seconds:.2f} s, {proof}"),
        ("Dual", f"objective {report.dual_objective:.10g}, duality gap {report.duality_gap:.3g}"),
    ]
    if report.status == "imported":
        rows = [rows[0], *rows[2:4], ("Status", "imported from LIBSVM, without a proof")]
    return table(rows, left=2)


def _target(model: "Model") -> str:
    if model.settings.task == "outliers":
        return "none: outliers"
    name = model.encoding.target_name
    column = "the label" if name is None else quoted(name) if model.encoding.header else f"column {name}"
    if model.classes is None:
        return f"{column}: regress"
    return f"{column}: classify, {model.classes.size} classes ({listed(model.labels, 6)})"


def _scaling(model: "Model") -> str:
    return "not scaled" if model.scaling is None else f"{model.settings.scale} scaling"


def _formulation(model: "Model") -> str:
    settings = model.settings
    parts = [settings.formulation]
    if model.report.status == "imported":  # LIBSVM's text holds neither C, nu nor epsilon
        return settings.formulation
    if settings.task == "regress" or (settings.nu is None and not settings.hard_margin):
        parts.append(f"C = {settings.C:g}")
    parts += [f"{name} = {value:g}" for name in ("nu", "epsilon") if (value := getattr(settings, name)) is not None]
    return ", ".join(parts + ["with probabilities"] * settings.probability)


def _kernel(model: "Model") -> str:
    names = {"linear": (), "precomputed": (), "poly": ("degree", "gamma", "coef0"), "sigmoid": ("gamma", "coef0")}
    values = [f"{name} = {getattr(model.kernel, name):g}" for name in names.get(model.kernel.name, ("gamma",))]
    return ", ".join([f"{model.kernel.name} kernel", *values])
