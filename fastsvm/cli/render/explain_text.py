"""What `explain` puts on the screen."""

import math
from collections.abc import Sequence

import numpy as np

from fastsvm.arrays import Array
from fastsvm.cli.render.summary import describe
from fastsvm.cli.terminal import table
from fastsvm.explain.findings import Findings
from fastsvm.explain.machines import Explanation, Hyperplane, hyperplane_units, margin_space
from fastsvm.explain.optimality import CONDITIONS, Optimality
from fastsvm.fit.formulations import formulation_of
from fastsvm.model.model import Model
from fastsvm.wording import counted, quoted

SPACES = {
    "input": "in the columns' own units",
    "scaled": "in the scaled features",
    "kernel": "in the kernel's feature space",
    "target": "in the target's units",
}
ROLE_PHRASES = {
    "classify": {"outside": "outside the margin", "on": "on it", "inside": "inside it"},
    "regress": {"inside": "inside the tube", "on": "on its edge", "outside": "outside it"},
    "outliers": {"inlier": "inside the boundary", "on": "on it", "outlier": "outside it"},
}
WIDTHS = {"classify": ("Margin", "2/|w|"), "regress": ("Tube", "2 epsilon"), "outliers": ("Margin", "-b/|w|")}
DEMANDS = {
    "classify": ("y f >= 1", "y f = 1", "y f <= 1"),
    "regress": ("|y - f| <= epsilon", "|y - f| = epsilon", "|y - f| >= epsilon"),
    "outliers": ("f >= 0", "f = 0", "f <= 0"),
}


def explanation_lines(findings: Findings, top: int) -> list[str]:
    model = findings.model
    machines = findings.machines
    sections = [describe(model)]
    sections += _one_machine(model, machines[0], top) if len(machines) == 1 else _many_machines(findings, top)
    if findings.table is not None:
        sections.append(_rows(findings, findings.table, top))
    if findings.audit is not None:
        sections.append(_proof(model, findings.audit.optimality))
    sections.append(findings.notes)
    return [line for section in sections if section for line in ("", *section)][1:]


def _kind(model: Model) -> str:
    return "pairs" if model.machines.are_pairs else "machines"


def _figure(value: object) -> str:
    if not isinstance(value, float):
        return str(value)
    return "-" if math.isnan(value) else f"{value:.6g}"


def _shown(order: Array, top: int) -> Array:
    """The first lines of a table. A short one keeps its own order."""
    return order[:top] if order.size > top else np.sort(order)


def _listing(
    title: str, ordering: str, columns: dict[str, Sequence[object] | Array], order: Array, top: int
) -> list[str]:
    """`ordering` joins the title where the list is cut, since only then is it sorted."""
    if order.size > top:
        title += ordering
    lines = [[column[at] for column in columns.values()] for at in _shown(order, top)]
    return _cut_table(title, list(columns), lines, order.size)


def _cut_table(title: str, names: list[str], lines: list[list[object]], count: int) -> list[str]:
    """`lines` are the first of `count`."""
    texts = table([names, *([_figure(cell) for cell in line] for line in lines)])
    if count > len(lines):
        texts.append(f"and {count - len(lines):,} more; see --top and --json")
    return [title, *(f"  {text}" for text in texts)]


def _one_machine(model: Model, machine: Explanation, top: int) -> list[list[str]]:
    task = model.settings.task
    plane = machine.hyperplane
    score = f"sum of coefficient * K(vector, x) {_term(machine.b)}" if plane is None else _equation(machine, plane, top)
    facts = [("Prediction" if model.is_regression else "Score", f"f(x) = {score}")]
    if not model.is_regression:
        sides = [quoted(label) for label in machine.sides] or ["an outlier", "an inlier"]
        facts.append(("Boundary", f"f(x) = 0; {sides[1]} where f(x) >= 0, otherwise {sides[0]}"))
    name, formula = WIDTHS[task]
    width = f"width {formula} = {_figure(machine.margin_width)} {SPACES[margin_space(model)]}"
    facts += [("b", _figure(machine.b)), (name, "unknown" if math.isnan(machine.margin_width) else width)]
    sections = [table(facts, left=2)]
    if plane is not None:
        title = f"w, {hyperplane_units(model)}"
        columns: dict[str, Sequence[object] | Array] = {"column": plane.features, "w": plane.w}
        sections.append(_listing(title, ", most influential first", columns, _by_size(plane.influence), top))
    return [*sections, _vectors(model, machine, top)]


def _by_size(values: Array) -> Array:
    return np.argsort(-values, kind="stable")


def _term(value: float) -> str:
    return f"{'-' if value < 0 else '+'} {abs(value):.6g}"


def _equation(machine: Explanation, plane: Hyperplane, top: int) -> str:
    shown = np.sort(_by_size(plane.influence)[:top])
    names = [name if name.isidentifier() else f"[{name}]" for name in (plane.features[at] for at in shown)]
    terms = [f"{_term(weight)} {name}" for weight, name in zip(plane.w[shown], names, strict=True)]
    terms += [f"+ ({counted(plane.w.size - top, 'more term')})"] * (plane.w.size > top)
    text = " ".join([*terms, _term(machine.b)])
    return text[2:] if text[0] == "+" else "-" + text[2:]


def _vectors(model: Model, machine: Explanation, top: int) -> list[str]:
    if not machine.support.size:
        return ["No support vectors: the model is a constant."]
    columns: dict[str, Sequence[object] | Array] = {"row": machine.support}
    if machine.sides:
        columns["label"] = [machine.sides[sign > 0] for sign in machine.coefficients.tolist()]
    columns |= {"alpha": machine.alpha, "coefficient": machine.coefficients}
    title = counted(machine.support.size, "support vector")
    if machine.at_bound is not None and formulation_of(model.settings).has_bounds:
        columns["at bound"] = np.where(machine.at_bound, "yes", "no")
        title += f", {machine.at_bound.sum():,} at the bound"
    return _listing(title, "; largest alpha first", columns, _by_size(machine.alpha), top)


def _many_machines(findings: Findings, top: int) -> list[list[str]]:
    model = findings.model
    count = len(findings.machines)
    numbers = _shown(_by_size(-findings.machines.margin_widths), top).tolist()
    machines = [findings.machines[number] for number in numbers]
    names = ["classes", "vectors", "b", "margin width"]
    lines: list[list[object]] = [[" / ".join(one.sides), one.support.size, one.b, one.margin_width] for one in machines]
    if findings.audit is not None:
        names.append("KKT violation")
        for line, violation in zip(lines, findings.audit.optimality.kkt_violation[numbers], strict=True):
            line.append(f"{violation:.3g}")
    title = f"{count:,} {_kind(model)}, each positive for its second class; margins {SPACES[margin_space(model)]}"
    if count > top:
        title += ", narrowest first"
    sections = [_cut_table(title, names, lines, count)]
    terms = max(2, top // 2)  # or the lines would wrap
    equations = [
        (" / ".join(one.sides), f"{_equation(one, one.hyperplane, terms)} = 0") for one in machines if one.hyperplane
    ]
    if equations:
        texts = table(equations, left=2)
        sections.append([f"Their hyperplanes, {hyperplane_units(model)}", *(f"  {text}" for text in texts)])
    return [*sections, _shared_vectors(model, top)]


def _shared_vectors(model: Model, top: int) -> list[str]:
    machines = model.machines.solved
    order = machines.vector_numbers.argsort()
    alpha = np.abs(machines.coefficients_by_class()[order])
    columns: dict[str, Sequence[object] | Array] = {
        "row": machines.vector_numbers[order],
        "label": np.array(model.labels, object)[machines.vector_classes[order]],
        _kind(model): np.count_nonzero(alpha, axis=1),
        "largest alpha": alpha.max(axis=1),
    }
    title = counted(order.size, "support vector")
    return _listing(title, "; largest total alpha first", columns, _by_size(alpha.sum(axis=1)), top)


def _rows(findings: Findings, columns: dict[str, Array], top: int) -> list[str]:
    task = findings.model.settings.task
    count = columns["row"].size
    roles = ", ".join(f"{n:,} {ROLE_PHRASES[task].get(role, role)}" for role, n in findings.role_counts.items())
    title = counted(count, "row" if findings.audit is None else "training row") + (roles and f": {roles}")
    order = _by_size(np.abs(columns["residual"]) if "residual" in columns else -columns["functional_margin"])
    shown = {name.replace("_", " "): column for name, column in columns.items() if name != "score"}
    return _listing(title, "; worst first", dict(shown), order, top)


def _proof(model: Model, optimality: Optimality) -> list[str]:
    proof = optimality.to_json()
    has_bounds = formulation_of(model.settings).has_bounds
    cases = ["alpha = 0", "alpha free", "alpha at bound"] if has_bounds else ["alpha = 0", "alpha > 0"]
    demands = DEMANDS[model.settings.task]
    if model.settings.loss != "hinge":
        demands = (demands[0], demands[1] + (" + alpha/2C" if model.is_regression else " - alpha/2C"), "")
    conditions = [
        (case, demand, f"{proof['conditions'][name]['rows']:,}", f"{proof['conditions'][name]['worst']:.3g}")
        for case, demand, name in zip(cases, demands, CONDITIONS, strict=False)
    ]
    figures = [
        ("Constraints", f"equality off by {proof['equality_residual']:.3g}, bounds by {proof['bound_excess']:.3g}"),
        ("KKT violation", f"{proof['kkt_violation']:.3g}"),
        ("Primal objective", f"{proof['primal_objective']:.10g}"),
        ("Dual objective", f"{proof['dual_objective']:.10g}"),
        ("Duality gap", f"{proof['duality_gap']:.3g}"),
    ]
    lines = [*table([("where", "needs", "rows", "worst miss"), *conditions], left=2), *table(figures, left=2)]
    scope = f", over all {_kind(model)}" if model.machines.count > 1 else ""
    verdict = "hold" if proof["satisfied"] else "DO NOT hold"
    title = f"Recomputed from the file{scope}: the KKT conditions {verdict} within tol {model.tolerance:.3g}"
    return [title, *(f"  {line}" for line in lines)]
