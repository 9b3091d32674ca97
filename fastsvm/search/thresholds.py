"""Meeting a threshold's rule on scores of rows that the model has not seen."""

from dataclasses import replace

import numpy as np

from fastsvm.arrays import Array
from fastsvm.errors import DataError
from fastsvm.model.metrics import Comparison, Curve
from fastsvm.search.plan import ThresholdRule

LEAST_SPREAD = 5  # of the scores, in tolerances


def choose_threshold(rule: ThresholdRule, rows: Comparison) -> float:
    """Halfway between two neighbouring scores. Where a precision cannot be had, it gives the highest that can."""
    if not rule.needs_folds:
        return rule.values[0]
    curve = _curve(rows)
    if not curve.true_positives[-1] or not curve.false_positives[-1]:
        return 0.0
    # Place 0 calls no row positive, and place i the rows with the i highest scores.
    padded = np.concatenate([[curve.scores[0] + 1], curve.scores, [curve.scores[-1] - 1]])
    place = int(_merits(rule, curve).argmax())
    between = float(padded[place] + padded[place + 1]) / 2
    return -between if rows.positive == 0 else between


def check_attainable(rule: ThresholdRule, rows: Comparison, tolerance: float) -> None:
    """`tolerance` is how far a score may be from its exact value."""
    assert rows.answers.scores is not None
    if np.ptp(rows.answers.scores) <= LEAST_SPREAD * tolerance:
        raise DataError(
            "The model gives all rows the same score, to within its tolerance, so no threshold can tell them apart. "
            "Try --class-weight balanced, a larger -C or another kernel."
        )
    if rule.name == "precision" and (highest := np.nanmax(_curve(rows).precisions())) < rule.values[0]:
        raise DataError(
            f"No threshold gives a precision of {rule.values[0]:g} on the out-of-fold scores; the highest is "
            f"{highest:.3g}. Ask for less, or find a better model with tune."
        )


def at_threshold(rows: Comparison, threshold: float) -> Comparison:
    assert rows.answers.scores is not None
    predicted = (rows.answers.scores >= threshold).astype(np.intp)
    return replace(rows, answers=replace(rows.answers, predicted=predicted))


def _curve(rows: Comparison) -> Curve:
    [(is_positive, scores)] = rows.rankings()
    return Curve.of(is_positive, scores, rows.weights)


def _merits(rule: ThresholdRule, curve: Curve) -> Array:
    """For each place. Of equal merits the first counts, which calls the fewest rows positive."""
    hits = np.append(0.0, curve.true_positives)
    false_alarms = np.append(0.0, curve.false_positives)
    misses = hits[-1] - hits
    if rule.name == "f1":
        return 2 * hits / (2 * hits + false_alarms + misses)
    if rule.name == "balanced_accuracy":
        return hits / hits[-1] - false_alarms / false_alarms[-1]
    if rule.name == "cost":
        return -(rule.values[0] * false_alarms + rule.values[1] * misses)
    wanted = rule.values[0] * (1 - 1e-12)
    if rule.name == "recall":
        return hits >= wanted * hits[-1]
    precisions = np.append(0.0, np.nan_to_num(curve.precisions()))
    return np.where(precisions >= wanted, 1 + hits, precisions)
