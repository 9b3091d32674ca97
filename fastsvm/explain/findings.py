"""All that `explain` has to say about a model and a file, and its form as JSON."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from fastsvm.explain.machines import Explanations, margin_space
from fastsvm.explain.margins import ROLES, Columns, margin_table
from fastsvm.explain.optimality import Audit, audit
from fastsvm.explain.rows import Rows, read_rows, without_padding
from fastsvm.explain.stationarity import score_drift
from fastsvm.fit.formulations import known_parameters
from fastsvm.model.model import Model
from fastsvm.runtime.resources import usable_cores
from fastsvm.runtime.threads import Threads
from fastsvm.tables.counts import Counts
from fastsvm.tables.options import ReadOptions
from fastsvm.wording import counted


@dataclass(frozen=True, eq=False)
class Findings:
    model: Model
    machines: Explanations
    notes: list[str]
    rows: Rows | None = None
    table: Columns | None = None  # margins and roles, by row
    audit: Audit | None = None  # only for the training rows

    @property
    def role_counts(self) -> dict[str, int]:
        if self.table is None or "role" not in self.table:
            return {}
        return {role: int((self.table["role"] == role).sum()) for role in ROLES[self.model.settings.task]}

    @property
    def is_disproved(self) -> bool:
        """Whether the KKT conditions were checked, and failed."""
        return self.audit is not None and not self.audit.optimality.satisfied.all()

    def to_json(self) -> dict[str, Any]:
        model = self.model
        result = model.report.to_json() | {"target": model.encoding.target_name, "task": model.settings.task}
        result |= {"settings": _settings_json(model), "margin_space": margin_space(model)}
        if self.audit is not None:
            result["recomputed"] = self.audit.optimality.to_json()
        machines = [self._machine_json(number) for number in range(len(self.machines))]
        result |= machines[0] if len(machines) == 1 else {"classes": model.labels, "pairs": machines}
        if self.table is not None:
            result |= {"is_training_data": self.audit is not None, "roles": self.role_counts}
            result["rows"] = {name: column.tolist() for name, column in self.table.items()}
        return result | {"notes": self.notes}

    def _machine_json(self, number: int) -> dict[str, Any]:
        machine = self.machines[number]
        result: dict[str, Any] = {"classes": machine.sides} if machine.sides else {}
        result |= {"b": machine.b, "margin_width": machine.margin_width, "w_norm": machine.norm}
        if machine.hyperplane is not None:
            result |= {"features": machine.hyperplane.features, "w": machine.hyperplane.w.tolist()}
        result |= {
            "support": machine.support.tolist(),
            "alpha": machine.alpha.tolist(),
            "coefficient": machine.coefficients.tolist(),
            "at_bound": None if machine.at_bound is None else machine.at_bound.tolist(),
        }
        if self.audit is not None:
            result["recomputed"] = self.audit.optimality.to_json(slice(number, number + 1))
        return result


def investigate(model: Model, path: str | None, options: ReadOptions, n_jobs: int | None = None) -> Findings:
    threads = Threads(usable_cores(n_jobs))
    if path is None:
        return Findings(model, Explanations(model, None, threads), _caveats(model, is_audited=False))
    counts = Counts()
    rows, left_out = read_rows(model, path, options, counts, threads)
    drift = partial(score_drift, model, path, options)
    proof = audit(model, rows, drift)
    if proof is None and model.fingerprint and counts.totals and path != "-":  # training may have kept them
        with_totals = investigate(model, path, replace(options, keep_totals=True), n_jobs)
        if with_totals.audit is not None:
            return with_totals
    notes = counts.notes()
    for fewer in without_padding(model, rows) if proof is None and model.fingerprint else ():
        if proof := audit(model, fewer, drift):
            notes.append(
                f"Left out {counted(rows.numbers.size - fewer.numbers.size, 'row')} that training did not use."
            )
            rows = fewer
            break
    if left_out:
        notes.append(f"Left out {counted(left_out, 'row')} without a target that the model knows, or of weight 0.")
    vectors = None if proof is None else proof.vectors
    machines = Explanations(model, None if vectors is None else rows.scores[vectors], threads)
    table = margin_table(model, rows, machines.norms, vectors)
    notes += _caveats(model, is_audited=proof is not None)
    if proof is None:
        notes.append(_why_unproved(model))
    return Findings(model, machines, notes, rows, table, proof)


def _why_unproved(model: Model) -> str:
    if model.machines.solved.dual is None:
        return f"This {model.report.status} model does not know its training data, so only margins are given."
    return (
        "This is not the training data (the same rows, order, targets and weights), so only margins are given "
        "and the KKT conditions are not checked."
    )


def _caveats(model: Model, is_audited: bool) -> list[str]:
    notes = []
    if model.machines.solved.dual is None:
        notes.append("The model holds no row numbers and no bounds: `row` is only a vector's place in it.")
    elif model.kernel.is_precomputed and not is_audited:
        notes.append("With a precomputed kernel, |w| needs the training matrix as DATA.")
    if not model.kernel.is_semidefinite:
        notes.append("This kernel can be indefinite: KKT shows only a stationary point, and |w| may not exist.")
    if model.settings.decide == "probable":
        notes.append("Margins and roles go by the score; `predict` goes by the probabilities.")
    if model.target_scaling != (0.0, 1.0):
        notes.append("Alpha, the KKT figures and the objectives are those of the scaled target.")
    return notes


def _settings_json(model: Model) -> dict[str, Any]:
    names = "kernel", "gamma", "degree", "coef0", "scale", "loss", "multiclass", "probability", "decide", "tol"
    return {
        "formulation": model.settings.formulation,
        **{name: getattr(model.settings, name) for name in names},
        **dict.fromkeys(("C", "nu", "epsilon")),
        **known_parameters(model),
        "class_weights": None if model.class_weights is None else model.class_weights.tolist(),
    }
