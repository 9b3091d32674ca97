"""A model in a few lines."""

from typing import TYPE_CHECKING

from fastsvm.cli.terminal import table
from fastsvm.wording import counted, listed, quoted

if TYPE_CHECKING:
    from fastsvm.model.model import Model


def describe(model: "Model") -> list[str]:
    report = model.report
    rows = [("Target", _target(model))]
    if report.n_samples:
        sizes = f"{counted(report.n_samples, 'row')}, {counted(report.n_features, 'feature')}"
        rows.append(("Data", f"{sizes}, {_scaling(model)}"))
    rows.append(("Model", f"{_formulation(model)}; {_kernel(model)}"))
    stored = "" if model.machines.expansion is None else "; the model stores w in their place"
    rows.append(("Support", counted(report.n_support, "vector") + stored))
    if model.results.get("device") == "cuda":
        rows.append(("Device", "cuda"))
    if report.is_from_solver:
        proof = f"KKT violation {report.kkt_violation:.3g} (tol {report.tolerance:.3g})"
        rows.append(("Status", f"{report.status} in {report.seconds:.2f} s, {proof}"))
        rows.append(("Dual", f"objective {report.dual_objective:.10g}, duality gap {report.duality_gap:.3g}"))
    else:
        rows.append(("Status", f"{report.status}, without a proof"))
    return table(rows, left=2)


def _target(model: "Model") -> str:
    if not model.has_target:
        return "none: outliers"
    if model.classes is None:
        return f"{_target_column(model)}: regress"
    return f"{_target_column(model)}: classify, {model.classes.size} classes ({listed(model.labels, 6)})"


def _target_column(model: "Model") -> str:
    name = model.encoding.target_name
    if name is None:
        return "the label"
    return quoted(name) if model.encoding.header else f"column {name}"


def _scaling(model: "Model") -> str:
    columns = model.encoding.columns
    if columns and all(column.is_text for column in columns) and model.settings.scale not in ("tfidf", "unit"):
        return "words weighted by tf-idf"
    return "not scaled" if model.scaling is None else f"{model.settings.scale} scaling"


def _formulation(model: "Model") -> str:
    from fastsvm.fit.formulations import known_parameters

    parts = [model.settings.formulation]
    parts += [f"{name} = {value:g}" for name, value in known_parameters(model).items()]
    if model.settings.loss != "hinge":
        parts.append("squared loss")
    if model.settings.intercept_scaling is not None:
        parts.append("penalised intercept" if model.settings.intercept_scaling else "no intercept")
    if model.machines.count > 1 and not model.machines.are_pairs:
        parts.append("one against the rest")
    if model.settings.probability:
        parts.append("deciding by probabilities" if model.settings.decide == "probable" else "with probabilities")
    return ", ".join(parts)


def _kernel(model: "Model") -> str:
    kernel = model.kernel
    values = [f"{name} = {getattr(kernel, name):g}" for name in kernel.parameters]
    return ", ".join([f"{kernel.name} kernel", *values])
