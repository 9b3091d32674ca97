"""Options that several commands share."""

from collections.abc import Callable
from typing import Any

import click

from fastsvm.api.request import OUTLIER_SHARE
from fastsvm.kernels.device.names import DEVICES
from fastsvm.search.plan import FOLDS
from fastsvm.settings import DECISIONS, GAMMA_RULES, KERNELS, METRICS, SCALINGS

Decorator = Callable[[Any], Any]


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
device_option = click.option(
    "--device", type=click.Choice(DEVICES), default="cpu", help="cuda is an NVIDIA GPU, through CuPy. Default: cpu."
)
# tune takes several values of these, and so declares its own.
point_options = together(
    click.option("--kernel", type=click.Choice(KERNELS), help="Default: rbf; linear for text and word counts."),
    click.option("-C", "C", type=float, metavar="X", help="The cost of a margin error. Default: 1."),
    click.option("--gamma", type=gamma_value, metavar="X", help="Default: 1 / the sum of the column variances."),
)
model_options = together(
    click.option("--degree", type=int, metavar="N", help="Of the poly kernel. Default: 3."),
    click.option("--coef0", type=float, metavar="X", help="The constant in poly and sigmoid. Default: 0."),
    click.option(
        "--nu", type=float, metavar="X", help=f"Use the nu form. For outliers the default is {OUTLIER_SHARE}."
    ),
    click.option("--hard-margin", is_flag=True, help="Allow no margin errors, or show why that cannot be done."),
    click.option(
        "--loss",
        type=click.Choice(["hinge", "squared-hinge"]),
        help="Squared is for --kernel linear, and its default with text or ovr.",
    ),
    click.option(
        "--multiclass",
        type=click.Choice(["ovo", "ovr"]),
        help="Pairs of classes, or each against the rest. Default: ovo; ovr for text.",
    ),
    click.option("--epsilon", type=float, metavar="X", help="Free error in the target's units. Default: 0.1 s.d."),
    click.option("--class-weight", multiple=True, metavar="balanced|LABEL=W", help="Repeatable."),
    click.option(
        "--scale",
        type=click.Choice(SCALINGS),
        help="Default: standard; tfidf for word counts; none for wide sparse data, tanimoto, chi2, --hard-margin.",
    ),
    click.option("--probability", is_flag=True, help="Also fit calibrated probabilities."),
    decide_option("The default is the scores, with or without --probability."),
    click.option("--tol", type=float, metavar="X", help="The largest KKT violation to accept. Default: 0.001."),
    click.option("--seed", type=int, metavar="N", help="For folds. Default: 0."),
)
positive_option = click.option("--positive", metavar="LABEL", help="The class that is looked for. Default: the rarer.")
judging_options = together(
    click.option("--cv", type=int, metavar="K", help=f"Cross-validate on K folds. Where folds are needed: {FOLDS}."),
    click.option("--holdout", type=float, metavar="SHARE", help="Also score a model on rows that had no part in it."),
    click.option("--ordered", is_flag=True, help="The rows are in time order, so score only on later rows."),
    click.option("--group", metavar="COL", help="Rows with the same value here stay together. It is not a feature."),
    click.option(
        "--metric",
        type=click.Choice([name for names in METRICS.values() for name in names]),
        metavar="NAME",
        help=f"What scores a fold: {'; '.join(map(', '.join, METRICS.values()))}.",
    ),
    click.option("--cv-output", metavar="FILE", help="Write each row's out-of-fold prediction, as CSV or Parquet."),
    click.option(
        "--threshold",
        metavar="RULE",
        help="For two classes: f1, balanced_accuracy, recall=0.9, precision=0.9, cost=FP:FN, or a score.",
    ),
    positive_option,
    click.option("--intervals", is_flag=True, help="For a regression: store what predict --interval needs."),
)
threshold_option = click.option(
    "--threshold", type=float, metavar="SCORE", help="The least score that means the second class, over the stored one."
)
running_options = together(
    threads_option,
    device_option,
    click.option("--memory", type=float, metavar="MB", help="For the Gram cache. Default: a share of the machine's."),
    click.option("--time-limit", type=float, metavar="S", help="Stop after this many seconds, and save what there is."),
    click.option("-q", "--quiet", is_flag=True, help="Show no progress."),
    json_option,
)
