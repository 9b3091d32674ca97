"""All that `explain` has to say about a model and a file, and its form as JSON."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastsvm.arrays import Array
from fastsvm.explain.machines import Explanation, explain_machines, margin_space, tube
from fastsvm.explain.margins import ROLES, Rows, margin_table, read_rows, without_padding
from fastsvm.explain.optimality import Audit, Optimality, audit
from fastsvm.model.model import Model
from fastsvm.tables.counts import Counts
from fastsvm.tables.options import ReadOptions
from fastsvm.wording import counted


@dataclass(frozen=True, eq=False)
class Findings:
    model: Model
    machines: list[Explanation]
    notes: list[str]
    rows: Rows | None = None
    table: dict[str, Array] | None = None  # margins and roles, by row
    audit: Audit | None = None  # only for the training rows

    @property
    def role_counts(self) -> dict[str, int]:
        if self.table is None or "role" not in self.table:
            return {}
        return {role: int((self.table["role"] == role).sum()) for role in ROLES[self.model.settings.task]}

    def to_json(self) -> dict[str, Any]:
        model = self.model
        result = model.report.to_json() | {"target": model.encoding.target_name, "task": model.settings.task}
        result |= {"settings": _settings_json(model), "margin_space": margin_space(model)}
        machines = [_machine_json(model, machine) for machine in self.machines]
        if self.audit is not None:
            for machine, optimality in zip(machines, self.audit.machines, strict=True):
                machine["recomputed"] = optimality._asdict()
            result["recomputed"] = Optimality.total(self.audit.machines)._asdict()
        result |= machines[0] if len(machines) == 1 else {"classes": model.labels, "pairs": machines}
        if self.table is not None:
            result |= {"is_training_data": self.audit is not None, "roles": self.role_counts}
            result["rows"] = {name: column.tolist() for name, column in self.table.items()}
        return result | {"notes": self.notes}


def investigate(model: Model, path: str | None, options: ReadOptions, threads: int | None = None) -> Findings:
    if path is None:
        machines = explain_machines(model, None, threads)
        return Findings(model, machines, _caveats(model, is_audited=False))
    counts = Counts()
    rows, left_out = read_rows(model, path, options, counts, threads)
    proof, notes = audit(model, rows), counts.notes()
    for fewer in without_padding(model, rows) if proof is None and model.fingerprint else ():
        if proof := audit(model, fewer):
            notes.append(
                f"Left out {counted(rows.numbers.size - fewer.numbers.size, 'row')} that training did not use."
            )
            rows = fewer
            break
    if left_out:
        notes.append(f"Left out {counted(left_out, 'row')} without a target that the model knows, or of weight 0.")
    vectors = None if proof is None else proof.vectors
    machines = explain_machines(model, None if vectors is None else rows.scores[vectors], threads)
    table = margin_table(model, rows, np.array([machine.norm for machine in machines]), vectors)
    notes += _caveats(model, is_audited=proof is not None)
    if proof is None:
        notes.append(_why_unproved(model))
    return Findings(model, machines, notes, rows, table, proof)


def _why_unproved(model: Model) -> str:
    if model.report.status == "imported":
        return "An imported model does not know its training data, so only margins are given."
    return (
        "This is not the training data (the same rows, order, targets and weights), so only margins are given "
        "and the KKT conditions are not checked."
    )


def _caveats(model: Model, is_audited: bool) -> list[str]:
    kernel, is_imported = model.kernel, model.report.status == "imported"
    lacks_norm = kernel.name == "precomputed" and not (is_audited or is_imported)
    is_indefinite = kernel.name == "sigmoid" or (kernel.name == "poly" and kernel.coef0 < 0)
    caveats = {
        "LIBSVM's file holds no row numbers and no bounds: `row` is only a vector's place in it.": is_imported,
        "With a precomputed kernel, |w| needs the training matrix as DATA.": lacks_norm,
        "This kernel can be indefinite: KKT shows only a stationary point, and |w| may not exist.": is_indefinite,
        "Margins and roles go by the score; `predict` goes by the probabilities.": model.calibration is not None,
        "Alpha, the KKT figures and the objectives are those of the scaled target.": model.target_scaling != (0.0, 1.0),
    }
    return [caveat for caveat, applies in caveats.items() if applies]


def _settings_json(model: Model) -> dict[str, Any]:
    settings = model.settings
    names = "kernel", "gamma", "degree", "coef0", "scale", "probability", "tol"
    is_known = model.report.status != "imported"  # LIBSVM's file holds neither C nor nu
    has_c = is_known and (settings.nu is None or settings.task == "regress")
    return {
        "formulation": settings.formulation,
        **{name: getattr(settings, name) for name in names},
        "C": settings.C if has_c else None,
        "nu": settings.nu if is_known else None,
        "epsilon": tube(model) if settings.task == "regress" else None,
        "class_weights": None if model.class_weights is None else model.class_weights.tolist(),
    }


def _machine_json(model: Model, machine: Explanation) -> dict[str, Any]:
    labels = model.labels
    result: dict[str, Any] = {"classes": [labels[code] for code in machine.pair]} if labels else {}
    result |= {"b": machine.b, "margin_width": machine.margin_width, "w_norm": machine.norm}
    if machine.hyperplane is not None:
        result |= {"features": machine.hyperplane.features, "w": machine.hyperplane.w.tolist()}
    return result | {
        "support": machine.support.tolist(),
        "alpha": machine.alpha.tolist(),
        "coefficient": machine.coefficients.tolist(),
        "at_bound": None if machine.at_bound is None else machine.at_bound.tolist(),
    }
