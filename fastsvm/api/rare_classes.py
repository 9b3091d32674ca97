"""Defaults for a rare class, which an SVM without class weights mostly ignores.

Such a model scores the common class close to -1. The order of those scores says little and their spread is an accident.
So a threshold among them does not carry over from the folds to the saved model, and only an overfitted model ever
names the rare class.
"""

from typing import Any, NamedTuple

from fastsvm.arrays import Array
from fastsvm.fit.formulations import formulation_of
from fastsvm.kernels.function import Kernel
from fastsvm.model.metrics import is_rare
from fastsvm.search.plan import Plan
from fastsvm.settings import Settings


class Choice(NamedTuple):
    value: Any
    note: str


def metric(plan: Plan, shares: Array, tunes: bool) -> Choice | None:
    """In place of accuracy, where that would mislead. `shares` are those of the classes."""
    if not shares.size or not is_rare(1 - shares.max()):
        return None
    if plan.threshold is not None:
        name = "average_precision"  # with a threshold of its own, only the order of the scores matters
    elif tunes:
        name = "balanced_accuracy"
    else:
        return None
    return Choice(
        name,
        f"{'Tuned for' if tunes else 'Scored by'} {name}, since one class has {shares.max():.0%} of the rows and "
        "accuracy would favour a model that always names it. --metric chooses another.",
    )


def class_weights(plan: Plan, settings: Settings, classes: Array, shares: Array, has_own_metric: bool) -> Choice | None:
    """Weights that move the boundary to about where the threshold or the default metric wants it."""
    rule = plan.threshold
    if not formulation_of(settings).is_penalised:
        return None
    if rule is None:
        suits = not has_own_metric and plan.metric == "balanced_accuracy"
        return _weights("balanced", "balanced", "that metric") if suits else None
    if plan.positive is None or not is_rare(shares[plan.positive]):
        return None
    if rule.name == "cost" and rule.values[1] > rule.values[0]:
        label = classes[plan.positive].item()
        ratio = rule.values[1] / rule.values[0]
        return _weights({label: ratio}, f"{label}={ratio:g}", "this threshold")
    # A high precision lies where weights do not help, unless the kernel is linear: its w would otherwise often be 0.
    may_vanish = rule.name == "precision" and Kernel.of(settings).has_hyperplane
    if rule.name in ("recall", "balanced_accuracy", "f1") or may_vanish:
        return _weights("balanced", "balanced", "this threshold")
    return None


def _weights(weights: Any, option: str, purpose: str) -> Choice:
    return Choice(weights, f"Used --class-weight {option}, which suits {purpose} on a rare class.")
