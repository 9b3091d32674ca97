"""How a fit ended, in figures that were recomputed in float64."""

import math
from dataclasses import asdict, dataclass
from typing import Any

FIT_STATUSES = ("converged", "time_limit", "max_iter", "stalled")
# A model that the solver did not make claims no proof, and the solver's figures in its report are NaN.
UNPROVED_STATUSES = ("imported", "compressed")

_ADVICE = {
    "time_limit": "The time limit was reached. Allow more time, or continue from this model with a warm start.",
    "max_iter": "The limit on iterations was reached. Raise it, or scale the features.",
    "stalled": "The solver has stopped making progress, or float64 is too coarse here to prove the tolerance. "
    "Scale the features, lower C, or raise tol.",
}


def finite_json(value: Any) -> Any:
    """JSON has no NaN or infinity, so those become null."""
    if isinstance(value, dict):
        return {key: finite_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [finite_json(item) for item in value]
    if type(value).__module__ == "numpy":
        value = value.item()
    return None if isinstance(value, float) and not math.isfinite(value) else value


@dataclass(frozen=True)
class Report:
    """How a fit ended. `status` is "converged" only if `kkt_bound` is within `tolerance`, and any folds finished."""

    status: str
    n_samples: int
    n_features: int
    n_support: int
    dual_objective: float = math.nan  # maximised, summed over the machines
    kkt_violation: float = math.nan  # the largest of any machine
    duality_gap: float = math.nan  # summed over the machines
    seconds: float = math.nan
    kkt_bound: float = math.nan  # the violation, with all that float64 rounding could hide
    tolerance: float = math.nan  # tol, times the size of the scores where that is below 1

    @property
    def is_from_solver(self) -> bool:
        return self.status in FIT_STATUSES

    def to_json(self) -> dict[str, Any]:
        """The keys of `train --json`."""
        return finite_json(asdict(self))

    def warning(self) -> str | None:
        """Why the fit is not proved optimal, and what to do about it."""
        if self.status not in _ADVICE:
            return None
        if self.status == "stalled" and not math.isfinite(self.kkt_violation):
            return (
                "Not converged: no margin lies between two classes, so the larger one wins everywhere. They overlap by "
                "more than nu allows, or the kernel is indefinite. Raise nu, change the kernel, or use C instead."
            )
        return f"Not converged: {self._failure()}. {_ADVICE[self.status]}"

    def _failure(self) -> str:
        violation = f"the KKT violation is {self.kkt_violation:.3g}"
        if self.kkt_bound <= self.tolerance:
            return "the scores are optimal, but the folds behind the probabilities did not finish, so those are rough"
        if self.kkt_violation <= self.tolerance < self.kkt_bound:
            violation += f", but with float64 rounding it may be as much as {self.kkt_bound:.3g}"
        failure = f"{violation}, and the tolerance is {self.tolerance:.3g}"
        if not self.dual_objective or not math.isfinite(self.duality_gap):
            return failure
        return f"{failure}. The duality gap is {self.duality_gap / abs(self.dual_objective):.2g} times the objective"
