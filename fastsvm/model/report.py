"""How a fit ended, in figures that were recomputed in float64."""

import math
from dataclasses import asdict, dataclass
from typing import Any

# "imported" is a model converted from LIBSVM, which comes with no proof: its three solver figures are NaN.
STATUSES = ("converged", "time_limit", "max_iter", "stalled", "imported")


def finite_json(value: Any) -> Any:
    """JSON has no NaN or infinity, so those become null."""
    if isinstance(value, dict):
        return {key: finite_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [finite_json(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


@dataclass(frozen=True)
class Report:
    status: str
    n_samples: int
    n_features: int
    n_support: int
    dual_objective: float  # maximised, summed over class pairs
    kkt_violation: float  # the largest of any class pair
    duality_gap: float  # summed over class pairs
    seconds: float

    def to_json(self) -> dict[str, Any]:
        return finite_json(asdict(self))

    def warning(self) -> str | None:
        """Why the fit is not proved optimal, and what to do about it."""
        advice = {
            "time_limit": "The time limit was reached. Allow more time, or continue from this model with a warm start.",
            "max_iter": "The limit on iterations was reached. Raise it, or scale the features.",
            "stalled": "The solver has stopped making progress, or float64 is too coarse here to prove the tolerance. "
            "Scale the features, lower C, or raise tol.",
        }.get(self.status)
        if self.status == "stalled" and not math.isfinite(self.kkt_violation):
            return (
                "Not converged: no margin lies between two classes, so the larger one wins everywhere. They overlap by "
                "more than nu allows, or the kernel is indefinite. Raise nu, change the kernel, or use C instead."
            )
        return advice and f"Not converged: the KKT violation is {self.kkt_violation:.3g}. {advice}"
