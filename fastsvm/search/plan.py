"""What a search tries, and how it judges. Checked once, here, and without NumPy, so before any data is read."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from fastsvm.errors import SettingsError
from fastsvm.settings import METRICS, Settings, check_number

FOLDS = 5

# A metric's name, or a picklable function of a model and the held-out matrix, target and weights.
Metric = str | Callable[[Any, Any, Any, Any], float]


class Point(NamedTuple):
    C: float
    gamma: float | str  # a rule is applied to each fold's own rows


class ThresholdRule(NamedTuple):
    """How the least score that means the second of two classes is chosen."""

    name: str  # f1, balanced_accuracy, recall, precision, cost, or score for a threshold that is given
    values: tuple[float, ...] = ()

    @classmethod
    def parse(cls, given: str | float) -> "ThresholdRule":
        name, _, rest = str(given).strip().partition("=")
        try:
            if name in ("f1", "balanced_accuracy") and not rest:
                return cls(name)
            if name in ("recall", "precision") and 0 < float(rest) <= 1:
                return cls(name, (float(rest),))
            if name == "cost":
                false_positive, false_negative = map(float, rest.split(":"))
                if 0 < false_positive < math.inf and 0 < false_negative < math.inf:
                    return cls(name, (false_positive, false_negative))
            if not rest and math.isfinite(float(name)):
                return cls("score", (float(name),))
        except ValueError:
            pass
        raise SettingsError(
            "--threshold takes f1, balanced_accuracy, recall=SHARE, precision=SHARE (above 0 and at most 1), "
            f"cost=FP:FN (both above 0) or a score, not {given!r}."
        )

    @property
    def needs_folds(self) -> bool:
        return self.name != "score"


@dataclass(frozen=True, eq=False)
class Plan:
    """An empty `Cs` or `gammas` leaves that range to the search."""

    Cs: Sequence[float] = ()
    gammas: Sequence[float | str] = ()
    folds: int | Sequence[tuple[Any, Any]] = FOLDS  # a count, or each fold's training and held-out rows
    groups: Any = None  # a code per row
    metric: Metric | None = None  # None for the task's first
    ordered: bool = False  # whether the rows are in time order, so that folds run forward
    threshold: ThresholdRule | None = None
    positive: int | None = None  # of two classes; None for the rarer

    def __post_init__(self) -> None:
        for value in self.Cs:
            check_number("C", value, "above 0 and below 1e100", 0, 1e100)
        for gamma in self.gammas:
            Settings(gamma=gamma)
        if not isinstance(self.folds, Sequence):
            check_number("The number of folds", self.folds, "a whole number of 2 or more", 1, 2**31, whole=True)

    def metric_for(self, task: str) -> Metric:
        if task not in METRICS:
            raise SettingsError(
                "Outlier detection has no target to score rows by. Use train with --nu, without --cv or --holdout."
            )
        if isinstance(self.metric, str) and self.metric not in METRICS[task]:
            raise SettingsError(f"To {task}, the metric must be one of {', '.join(METRICS[task])}, not {self.metric}.")
        return self.metric or METRICS[task][0]
