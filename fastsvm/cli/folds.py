"""Cross-validation on the command line: the options of tune and train --cv, and a score in words and in JSON."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import click

from fastsvm.cli.options import together
from fastsvm.errors import SettingsError
from fastsvm.search.plan import FOLDS, Plan
from fastsvm.settings import METRICS, Settings

if TYPE_CHECKING:
    from fastsvm.fit.job import Job
    from fastsvm.search.cross_validation import Validation
    from fastsvm.search.running import Workers
    from fastsvm.tables.dataset import Dataset

fold_options = together(
    click.option("--cv", type=int, metavar="K", help=f"Cross-validate on K folds. Default for tune: {FOLDS}."),
    click.option("--group", metavar="COL", help="Rows with the same value here share a fold. It is not a feature."),
    click.option(
        "--metric",
        type=click.Choice([name for names in METRICS.values() for name in names]),
        help="What scores a fold. Default: accuracy, or r2.",
    ),
)


def plan(options: dict[str, Any]) -> Plan:
    """Without the groups, so that the options are checked before a long read."""
    folds = FOLDS if options["cv"] is None else options["cv"]
    result = Plan(options.get("Cs", ()), options.get("gammas", ()), folds, None, options["metric"])
    if options["task"]:
        result.metric_for(options["task"])
    return result


def optional_plan(options: dict[str, Any]) -> Plan | None:
    """For train, which cross-validates only when asked to."""
    if options["cv"] is None and (options["group"] or options["metric"]):
        raise SettingsError("--group and --metric are for cross-validation. Add --cv 5, or use tune.")
    return None if options["cv"] is None else plan(options)


def validation(
    dataset: "Dataset", settings: Settings, wanted: Plan, job: "Job", workers: "Workers | None"
) -> "Validation":
    from fastsvm.search.cross_validation import Validation

    return Validation(dataset, settings, replace(wanted, groups=dataset.groups), job, workers)


def cross_validated(validation: "Validation", settings: Settings) -> tuple[list[str], dict[str, Any]]:
    """The notes and the JSON keys that --cv adds to train's."""
    from fastsvm.search.search import cross_validate

    cross_validate(validation, settings)
    return [*score_lines(validation), *validation.notes], score_json(validation)


def score_lines(validation: "Validation") -> list[str]:
    best, folds = validation.best, len(validation.study.folds)
    if best is None:
        return []
    return [f"Cross-validated {validation.metric}: {best.score:.6g} (s.d. {best.deviation:.2g} over {folds} folds)."]


def score_json(validation: "Validation") -> dict[str, Any]:
    best = validation.best
    scores = {"cv_score": best and best.score, "cv_std": best and best.deviation}
    return scores | {"cv_scores": best and best.fold_scores, "metric": validation.metric}
