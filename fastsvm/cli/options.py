"""Options that several commands share, and the library's objects made from them."""

from collections.abc import Callable
from dataclasses import fields
from typing import TYPE_CHECKING, Any

import click

from fastsvm.errors import DataError, SettingsError
from fastsvm.kernels.function import KERNEL_KINDS, kernel_named
from fastsvm.settings import DECISIONS, GAMMA_RULES, KERNELS, SCALINGS, Settings
from fastsvm.wording import listed, quoted

if TYPE_CHECKING:
    from fastsvm.tables.dataset import Dataset

Decorator = Callable[[Any], Any]
OUTLIER_SHARE = 0.05


def together(*decorators: Decorator) -> Decorator:
    def apply(command: Any) -> Any:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


def gamma_value(text: str) -> float | str:
    return text if text in GAMMA_RULES else float(text)


def decide_option(default: str) -> Decorator:
    return click.option("--decide", type=click.Choice(DECISIONS), help=f"What picks the class. {default}")


json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object in place of the summary.")
threads_option = click.option(
    "--threads", type=click.IntRange(1, 1024), metavar="N", help="Default: the cores that this process may use."
)
# tune takes several values of these, and so declares its own.
point_options = together(
    click.option("-C", "C", type=float, metavar="X", help="The cost of a margin error. Default: 1."),
    click.option("--gamma", type=gamma_value, metavar="X", help="Default: 1 / the sum of the column variances."),
)
model_options = together(
    click.option("--kernel", type=click.Choice(KERNELS), help="Default: rbf."),
    click.option("--degree", type=int, metavar="N", help="Of the poly kernel. Default: 3."),
    click.option("--coef0", type=float, metavar="X", help="The constant in poly and sigmoid. Default: 0."),
    click.option(
        "--nu", type=float, metavar="X", help=f"Use the nu form. For outliers the default is {OUTLIER_SHARE}."
    ),
    click.option("--hard-margin", is_flag=True, help="Allow no margin errors, or show why that cannot be done."),
    click.option("--loss", type=click.Choice(["hinge", "squared-hinge"]), help="Squared is for --kernel linear."),
    click.option(
        "--multiclass", type=click.Choice(["ovo", "ovr"]), help="Pairs of classes (default), or each against the rest."
    ),
    click.option("--epsilon", type=float, metavar="X", help="Free error in the target's units. Default: 0.1 s.d."),
    click.option("--class-weight", multiple=True, metavar="balanced|LABEL=W", help="Repeatable."),
    click.option("--scale", type=click.Choice(SCALINGS), help="Default: standard; none for text and --hard-margin."),
    click.option("--probability", is_flag=True, help="Also fit calibrated probabilities."),
    decide_option("The default is the scores, with or without --probability."),
    click.option("--tol", type=float, metavar="X", help="The largest KKT violation to accept. Default: 0.001."),
    click.option("--seed", type=int, metavar="N", help="For folds. Default: 0."),
)
running_options = together(
    threads_option,
    click.option("--memory", type=float, default=1024, metavar="MB", help="For the Gram cache. Default: 1024."),
    click.option("--time-limit", type=float, metavar="S", help="Stop after this many seconds, and save what there is."),
    click.option("-q", "--quiet", is_flag=True, help="Show no progress."),
    json_option,
)


def given_fields(kind: Any, options: dict[str, Any]) -> dict[str, Any]:
    return {field.name: options[field.name] for field in fields(kind) if options.get(field.name) is not None}


def settings(options: dict[str, Any], dataset: "Dataset | None" = None) -> Settings:
    """Without the dataset this only checks the options, as far as that can be done before a long read."""
    given: dict[str, Any] = {"scale": None, **given_fields(Settings, options)}
    given["class_weight"] = _class_weight(options["class_weight"], dataset)
    if dataset is not None:
        given["task"] = dataset.task
    _refuse_conflicts(options, given.get("task"))
    if options["decide"] == "probable":
        given["probability"] = True
    if options["hard_margin"]:
        given["C"] = float("inf")
    if given.get("task") == "outliers":
        given.setdefault("nu", OUTLIER_SHARE)
    return Settings(**given)


def _refuse_conflicts(options: dict[str, Any], task: Any) -> None:
    has_c, has_nu, has_epsilon = (options.get(name) is not None for name in ("C", "nu", "epsilon"))
    conflicts = {
        "--hard-margin takes neither -C nor --nu.": options["hard_margin"] and (has_c or has_nu),
        "--hard-margin is for classification only.": options["hard_margin"] and task not in (None, "classify"),
        "--nu takes the place of -C in classification. Give one of them.": task == "classify" and has_c and has_nu,
        "--task outliers takes --nu, not -C.": task == "outliers" and has_c,
        "--nu takes the place of --epsilon. Give one of them.": has_nu and has_epsilon,
        "--epsilon is for regression; add --task regress.": task not in (None, "regress") and has_epsilon,
    }
    for message, applies in conflicts.items():
        if applies:
            raise SettingsError(message)
    kernel = kernel_named(options["kernel"] or KERNELS[0])
    for name in ("gamma", "degree", "coef0"):
        if options.get(name) is not None and name not in kernel.parameters:
            takers = " or ".join(other for other in KERNELS if name in KERNEL_KINDS[other].parameters)
            raise SettingsError(f"--kernel {kernel.name} takes no --{name}. --{name} is for --kernel {takers}.")


def _class_weight(texts: tuple[str, ...], dataset: "Dataset | None") -> dict[Any, float] | str | None:
    if texts in ((), ("balanced",)):
        return texts[0] if texts else None
    weights = {}
    for text in texts:
        label, _, number = text.rpartition("=")
        try:
            weight = float(number if label else "")
        except ValueError:
            raise SettingsError(f"--class-weight takes balanced alone, or LABEL=WEIGHT, not {text!r}.") from None
        weights[label if dataset is None or dataset.classes is None else _find_class(label, dataset.classes)] = weight
    return weights


def _find_class(label: str, classes: Any) -> Any:
    """Matched as a cell of the target column would be, so that 1 finds +1."""
    from fastsvm.tables.columns.labels import label_codes
    from fastsvm.tables.columns.notation import Notation

    [code] = label_codes([label.strip()], classes, Notation())
    if code < 0:
        raise DataError(f"--class-weight names {quoted(label)}, but the classes are {listed(classes.tolist())}.")
    return classes[code].item()
