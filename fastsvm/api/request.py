"""The options of train and tune, checked before any data is read and without NumPy."""

from collections.abc import Mapping
from dataclasses import fields
from numbers import Integral
from typing import TYPE_CHECKING, Any

from fastsvm.errors import SettingsError
from fastsvm.kernels.device.names import check_device
from fastsvm.kernels.function import KERNEL_KINDS, kernel_named
from fastsvm.search.plan import FOLDS, Plan, ThresholdRule
from fastsvm.settings import KERNELS, Settings, check_number
from fastsvm.tables.options import ReadOptions, Roles
from fastsvm.wording import listed

if TYPE_CHECKING:
    from fastsvm.tables.dataset import Dataset

OUTLIER_SHARE = 0.05
METRICS_OF_PROBABILITIES = ("log_loss", "brier")

# Beside the fields of ReadOptions, Roles and Settings:
_JUDGING = ("cv", "metric", "ordered", "holdout", "threshold", "positive", "intervals", "cv_output")
_RUNNING = ("threads", "memory", "time_limit", "device", "client", "verbose")
_TRAIN_ONLY = ("warm_start", "checkpoint", "checkpoint_every")
_KERNEL_CHOICES = ("kernel", "gamma", "degree", "coef0")  # any of these says which kernel the user has in mind
_LISTS = ("missing", "ignore", "categorical", "feature", "text")


def given_fields(kind: Any, options: Mapping[str, Any]) -> dict[str, Any]:
    """Those of the options that are fields of a dataclass, and were given. A lone text may stand for a list of one."""
    given = {field.name: options[field.name] for field in fields(kind) if options.get(field.name) is not None}
    return {name: _as_list(value, str) if name in _LISTS else value for name, value in given.items()}


def reading_options(options: Mapping[str, Any]) -> ReadOptions:
    """From keywords that must all be for reading."""
    _refuse_unknown(options, {field.name for field in fields(ReadOptions)})
    return ReadOptions(**given_fields(ReadOptions, options))


def _refuse_unknown(options: Mapping[str, Any], known: set[str]) -> None:
    if unknown := sorted(options.keys() - known):
        raise SettingsError(f"There is no option {listed(unknown)}. The options are {', '.join(sorted(known))}.")


def _as_list(value: Any, kind: Any = lambda item: item) -> tuple[Any, ...]:
    is_one = isinstance(value, str) or not hasattr(value, "__iter__")
    return tuple(map(kind, [value] if is_one else value))


class Request:
    """`options` has the command line's names, with underscores. One that is None, or absent, has its default."""

    def __init__(self, options: Mapping[str, Any], tunes: bool) -> None:
        self.tunes = tunes
        self._options = {name: value for name, value in options.items() if value is not None}
        known = {field.name for kind in (ReadOptions, Roles, Settings) for field in fields(kind)}
        _refuse_unknown(self._options, known | {"hard_margin", *_JUDGING, *_RUNNING, *(() if tunes else _TRAIN_ONLY)})
        self.reading = ReadOptions(**given_fields(ReadOptions, self._options))
        self.roles = Roles(**given_fields(Roles, self._options) | self._single_columns())
        self.kernels = self._kernels()
        self.plan = self._plan()
        self.holdout: float | None = self.get("holdout")
        if self.holdout is not None:
            check_number("--holdout", self.holdout, "a share above 0 and below 1, such as 0.2", 0, 1)
        self.device: str = self.get("device", "cpu")
        check_device(self.device, on_cluster="client" in self._options)
        self._refuse_idle_options()
        self.settings(self.roles.task)

    def get(self, name: str, default: Any = None) -> Any:
        return self._options.get(name, default)

    @property
    def model_needs_folds(self) -> bool:
        """Whether something in the saved model comes from out-of-fold scores."""
        return bool(self.get("intervals")) or (self.plan.threshold is not None and self.plan.threshold.needs_folds)

    @property
    def cross_validates(self) -> bool:
        return self.tunes or self.model_needs_folds or "cv" in self._options or "cv_output" in self._options

    def settings(self, task: Any, dataset: "Dataset | None" = None) -> list[Settings]:
        """For each kernel. Without the task and the data this only checks, as far as it can before a long read.

        Defaults that are settled from the data are added to its notes.
        """
        self._refuse_conflicts(task)
        given: dict[str, Any] = {"scale": None, **given_fields(Settings, self._options)}
        given["class_weight"] = _class_weight(self.get("class_weight"), dataset)
        if self.tunes:
            given.pop("C", None)
            given.pop("gamma", None)
        if task is not None:
            given["task"] = task
        if self.get("decide") == "probable" or self.get("metric") in METRICS_OF_PROBABILITIES:
            given["probability"] = True
        if self.get("hard_margin"):
            given["C"] = float("inf")
        if task == "outliers":
            given.setdefault("nu", OUTLIER_SHARE)
        if task is not None and (self.cross_validates or self.holdout):
            self.plan.metric_for(task)
        if dataset is None:  # the data may yet choose the linear kernel, which takes every loss
            kernels = ("linear",) if self._leaves_kernel else self.kernels
            return [Settings(**given | {"kernel": kernel}) for kernel in kernels]
        from fastsvm.api.word_defaults import word_defaults

        defaults = word_defaults(dataset, self._options, self.kernels, self._leaves_kernel)
        dataset.notes.extend(defaults.notes)
        return [Settings(**given | defaults.for_kernel(kernel)) for kernel in self.kernels]

    @property
    def _leaves_kernel(self) -> bool:
        return all(self.get(name) in (None, ()) for name in _KERNEL_CHOICES)

    def _single_columns(self) -> dict[str, Any]:
        """A DataFrame's columns may be named by numbers."""
        names = {role: self._options[role] for role in ("target", "weight", "group") if role in self._options}
        for role, name in names.items():
            if not isinstance(name, str | Integral):
                raise SettingsError(f"{role} takes a column's name, not its values. Add them to the table first.")
        return {role: str(name) for role, name in names.items()}

    def _kernels(self) -> tuple[Any, ...]:
        given = self.get("kernel", KERNELS[0])
        if not self.tunes:
            return (given,)
        names = [name.strip() for name in given.split(",")] if isinstance(given, str) else _as_list(given)
        for name in names:
            is_lone_precomputed = name == "precomputed" and len(names) == 1
            if isinstance(name, str) and name not in KERNELS and not is_lone_precomputed:
                raise SettingsError(f"--kernel takes one or more of {', '.join(KERNELS)}, not {name!r}.")
        return tuple(dict.fromkeys(names)) or KERNELS[:1]

    def _plan(self) -> Plan:
        threshold = self.get("threshold")
        if not isinstance(self.get("cv", FOLDS), Integral) or not isinstance(self.get("metric", ""), str):
            raise SettingsError("cv takes a number, and metric a name. SVCCV and SVRCV take splitters and scorers.")
        return Plan(
            Cs=_as_list(self.get("C", ())) if self.tunes else (),
            gammas=_as_list(self.get("gamma", ())) if self.tunes else (),
            folds=self.get("cv", FOLDS),
            metric=self.get("metric"),
            ordered=bool(self.get("ordered")),
            threshold=None if threshold is None else ThresholdRule.parse(threshold),
        )

    def _refuse_idle_options(self) -> None:
        if self.cross_validates:
            return
        if self.get("metric") or (not self.holdout and (self.get("group") or self.get("ordered"))):
            raise SettingsError("--group, --ordered and --metric are for cross-validation. Add --cv 5, or use tune.")

    def _refuse_conflicts(self, task: Any) -> None:
        has_c = bool(self.plan.Cs) if self.tunes else "C" in self._options
        has_nu = "nu" in self._options
        has_epsilon = "epsilon" in self._options
        is_hard = self.get("hard_margin")
        has_threshold = self.plan.threshold is not None
        conflicts = {
            "--hard-margin takes neither -C nor --nu.": is_hard and (has_c or has_nu),
            "--hard-margin is for classification only.": is_hard and task not in (None, "classify"),
            "--nu takes the place of -C in classification. Give one of them.": task == "classify" and has_c and has_nu,
            "--task outliers takes --nu, not -C.": task == "outliers" and has_c,
            "--nu takes the place of --epsilon. Give one of them.": has_nu and has_epsilon,
            "--epsilon is for regression; add --task regress.": task not in (None, "regress") and has_epsilon,
            "--intervals is for regression; add --task regress.": task not in (None, "regress")
            and self.get("intervals"),
            "--threshold and --positive are for two classes.": task not in (None, "classify")
            and (has_threshold or "positive" in self._options),
            "--threshold applies to the scores, so it does not go with --decide probable.": has_threshold
            and self.get("decide") == "probable",
        }
        for message, applies in conflicts.items():
            if applies:
                raise SettingsError(message)
        self._refuse_idle_parameters()

    def _refuse_idle_parameters(self) -> None:
        names = [kernel for kernel in self.kernels if isinstance(kernel, str)]
        taken = {parameter for name in names for parameter in kernel_named(name).parameters}
        for parameter in ("gamma", "degree", "coef0"):
            is_given = bool(self.plan.gammas) if self.tunes and parameter == "gamma" else parameter in self._options
            if names and is_given and parameter not in taken:
                takers = " or ".join(name for name in KERNELS if parameter in KERNEL_KINDS[name].parameters)
                raise SettingsError(
                    f"--kernel {','.join(names)} takes no --{parameter}. --{parameter} is for --kernel {takers}."
                )


def _class_weight(given: Any, dataset: "Dataset | None") -> dict[Any, float] | str | None:
    """`given` is "balanced", a weight by label, or the command line's texts."""
    if not isinstance(given, Mapping):
        texts = () if given is None else _as_list(given, str)
        if texts in ((), ("balanced",)):
            return texts[0] if texts else None
        given = dict(map(_label_and_weight, texts))
    if dataset is None or dataset.classes is None:
        return dict(given)
    from fastsvm.api.labels import find_class

    classes = dataset.classes
    return {classes[find_class(label, classes, "--class-weight")].item(): weight for label, weight in given.items()}


def _label_and_weight(text: str) -> tuple[str, float]:
    label, _, number = text.rpartition("=")
    try:
        return label, float(number if label else "")
    except ValueError:
        raise SettingsError(f"--class-weight takes balanced alone, or LABEL=WEIGHT, not {text!r}.") from None
