"""What a search tries, and how it judges. Checked once, here, and without NumPy, so before any data is read."""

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


@dataclass(frozen=True, eq=False)
class Plan:
    """An empty `Cs` or `gammas` leaves that range to the search. The first metric of the task is the default."""

    Cs: Sequence[float] = ()
    gammas: Sequence[float | str] = ()
    folds: int | Sequence[tuple[Any, Any]] = FOLDS  # a count, or each fold's training and held-out rows
    groups: Any = None  # a code per row
    metric: Metric | None = None

    def __post_init__(self) -> None:
        for value in self.Cs:
            check_number("C", value, "above 0 and below 1e100", 0, 1e100)
        for gamma in self.gammas:
            Settings(gamma=gamma)
        if not isinstance(self.folds, Sequence):
            check_number("The number of folds", self.folds, "a whole number of 2 or more", 1, 2**31, whole=True)

    def metric_for(self, task: str) -> Metric:
        if task not in METRICS:
            raise SettingsError("Outlier detection has no target to score folds by. Use train with --nu, without --cv.")
        if isinstance(self.metric, str) and self.metric not in METRICS[task]:
            raise SettingsError(f"To {task}, the metric must be one of {', '.join(METRICS[task])}, not {self.metric}.")
        return self.metric or METRICS[task][0]
