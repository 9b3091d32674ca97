"""What to fit. Checked once, here, for the command line, the estimators and model files alike."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, Literal, TypeAlias

from fastsvm.errors import SettingsError

Task: TypeAlias = Literal["classify", "regress", "outliers"]

TASKS = ("classify", "regress", "outliers")
KERNELS = ("rbf", "linear", "poly", "sigmoid", "laplacian", "chi2", "tanimoto")
DECISIONS = ("scores", "probable")
LOSSES = ("hinge", "squared-hinge")
MULTICLASS = ("ovo", "ovr")
SCALINGS = ("standard", "range", "tfidf", "unit", "none")
METRICS = {
    "classify": (
        *("accuracy", "balanced_accuracy", "f1", "macro_f1", "mcc"),
        *("auc", "average_precision", "log_loss", "brier"),
    ),
    "regress": ("r2", "rmse", "mae"),
}
# 1 / (sum of the column variances); 1 / (columns * variance of all values); 1 / columns
GAMMA_RULES = ("variance", "scale", "auto")


@dataclass(frozen=True)
class Settings:
    """None leaves a value to be settled from the data. A model's settings have every value settled."""

    task: Task = "classify"
    kernel: str | Callable[[Any, Any], Any] = "rbf"
    gamma: float | str = "variance"
    degree: int = 3
    coef0: float = 0.0
    C: float = 1.0  # infinite for the hard margin; nu-SVC and outliers have none
    nu: float | None = None  # selects the nu form
    epsilon: float | None = None  # in the target's units
    loss: str = "hinge"  # in a regression, of the distance from the tube
    intercept_scaling: float | None = None  # a constant column, whose weight is penalised; None for a free intercept
    multiclass: str = "ovo"  # a machine for each pair of classes, or for each class against the rest
    class_weight: Mapping[Any, float] | str | None = None
    scale: str | None = "none"
    probability: bool = False
    decide: str = "scores"  # what picks the class: the scores, or the probabilities
    break_ties: bool = True  # by the pairs' scores; otherwise tied votes go to the first class, as in LIBSVM
    tol: float = 1e-3
    max_iter: int = -1
    shrinking: bool = True
    seed: int = 0

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if type(value).__module__ == "numpy" and not value.shape:  # a float32 would make later arithmetic narrow
                object.__setattr__(self, name, value.item())
        _choice("task", self.task, TASKS)
        if not callable(self.kernel):
            _choice("kernel", self.kernel, (*KERNELS, "precomputed"))
        if self.gamma not in GAMMA_RULES:
            check_number("gamma", self.gamma, "0 or more, or one of " + ", ".join(GAMMA_RULES), 0, math.inf, "[)")
        check_number("degree", self.degree, "a whole number from 0 to 1000", 0, 1000, "[]", whole=True)
        check_number("coef0", self.coef0, "a finite number", -math.inf, math.inf)
        if math.inf == self.C and self.task == "regress":
            raise SettingsError("C must be finite in a regression. Where an exact tube exists, a large C finds it.")
        if math.inf != self.C or self.task != "classify" or self.nu is not None:
            check_number("C", self.C, "above 0 and below 1e100, or infinite for a classifier's hard margin", 0, 1e100)
        if self.nu is not None or self.task == "outliers":
            check_number("nu", self.nu, "above 0 and at most 1", 0, 1, "(]")
        if self.epsilon is not None:
            check_number("epsilon", self.epsilon, "0 or more", 0, math.inf, "[)")
        if self.scale is not None:
            _choice("scale", self.scale, SCALINGS)
        check_number("tol", self.tol, "above 0", 0, math.inf)
        check_number("max_iter", self.max_iter, "a whole number, or -1 for no limit", -1, 2**63, "[)", whole=True)
        check_number("seed", self.seed, "a whole number of 0 or more", 0, math.inf, "[)", whole=True)
        for name in ("probability", "break_ties", "shrinking"):
            _choice(name, getattr(self, name), (True, False))
        _choice("decide", self.decide, DECISIONS)
        self._check_classes()
        self._check_linear()

    def _check_linear(self) -> None:
        _choice("loss", self.loss, LOSSES)
        if self.intercept_scaling is not None:
            check_number("intercept_scaling", self.intercept_scaling, "0 or more, and below 1e50", 0, 1e50, "[)")
        has_soft_margin = self.task != "outliers" and self.nu is None and not self.hard_margin
        if self.is_linear_only and not (self.kernel == "linear" and has_soft_margin):
            what = "A penalised intercept" if self.loss == "hinge" else "The squared loss"
            raise SettingsError(f"{what} needs the linear kernel and a finite C, with neither nu nor outliers.")

    def _check_classes(self) -> None:
        _choice("multiclass", self.multiclass, MULTICLASS)
        if self.task != "classify" and self.multiclass != "ovo":
            raise SettingsError("One against the rest is for classification only.")
        if self.task != "classify" and (self.probability or self.class_weight is not None):
            raise SettingsError("Probabilities and class weights are for classification only.")
        if self.decide == "probable" and not self.probability:
            raise SettingsError("decide='probable' picks the most probable class, and so needs probability=True.")
        if isinstance(self.class_weight, Mapping):
            for weight in self.class_weight.values():
                check_number("A class weight", weight, "0 or more", 0, math.inf, "[)")
        elif self.class_weight is not None and not (
            isinstance(self.class_weight, str) and self.class_weight == "balanced"
        ):
            raise SettingsError(f"class_weight must be 'balanced' or a weight per label, not {self.class_weight!r}.")

    @property
    def hard_margin(self) -> bool:
        return math.inf == self.C

    @property
    def is_linear_only(self) -> bool:
        """Whether the loss or the intercept is one that only the linear kernel has."""
        return self.loss != "hinge" or self.intercept_scaling is not None

    @property
    def formulation(self) -> str:
        """The name of the record in fit/formulations that these settings select."""
        if self.is_linear_only:
            return "linear SVC" if self.task == "classify" else "linear SVR"
        if self.task == "outliers":
            return "one-class SVM"
        if self.hard_margin:
            return "hard-margin SVC"
        if self.task == "classify":
            return "C-SVC" if self.nu is None else "nu-SVC"
        return "epsilon-SVR" if self.nu is None else "nu-SVR"


def check_number(
    name: str, value: Any, wanted: str, low: float, high: float, ends: str = "()", whole: bool = False
) -> None:
    """Refuse anything but a number between `low` and `high`. A square bracket in `ends` admits that end."""
    kind = type(value)
    is_number = kind is int or (kind is float and not whole) or isinstance(value, Integral if whole else Real)
    if is_number and (low < value < high or (value == low and ends[0] == "[") or (value == high and ends[1] == "]")):
        return
    raise SettingsError(f"{name} must be {wanted}, not {value!r}.")


def _choice(name: str, value: object, choices: tuple[object, ...]) -> None:
    if value not in choices:
        raise SettingsError(f"{name} must be one of {', '.join(map(str, choices))}, not {value!r}.")
