"""The automatic search: many points on few rows, then the best few and their neighbours on ever more rows.

The best C and gamma drift as rows are added, so each rung climbs on from its survivors. That is also how a range
widens. A costly point is only ever tried next to a good one, and a step that gains little ends the climb.
"""

import math

from fastsvm.search.cross_validation import Validation
from fastsvm.search.plan import Point
from fastsvm.search.ranges import Axis
from fastsvm.search.running import Meter

GROWTH = 4  # of the rows, from rung to rung
LEAST_ROWS = 600  # in the first rung
LEAST_PER_CLASS = 100  # likewise
SURVIVORS = 3
COARSE = 2  # a step, in powers of 2
FINE = 1
# Good points lie along a ridge on which C rises as gamma falls, so those two diagonals count as neighbours.
MOVES = ((-1, 0), (0, -1), (0, 1), (1, 0), (-1, 1), (1, -1))
WORTHWHILE = 0.25  # of the score's standard error
# A fit that needs more steps is given up. Steps, unlike seconds, are repeatable.
STEPS_PER_ROW = 300
LEAST_STEPS = 300_000
USUAL_POINTS = 11  # in a later rung, for the estimate of the time left


def explore(validation: Validation, Cs: Axis, gammas: Axis) -> None:
    points = [Point(C, gamma) for C in Cs.values for gamma in gammas.values]
    shares = _shares(validation)
    points += [Point(Cs.values[0], gamma) for gamma in gammas.scouts]
    for rung, share in enumerate(shares):
        fits = USUAL_POINTS * len(validation.study.folds)
        patience = max(LEAST_STEPS, round(STEPS_PER_ROW * share * validation.rows))
        later = fits * sum(map(Meter.work, shares[rung + 1 :]))
        validation.meter.later = later + fits * Meter.work(share) * 0.7
        validation.evaluate(points, share, patience)
        validation.meter.later = later + fits * Meter.work(share) * 0.2
        for step in [COARSE] * (rung == 0) + [FINE] * (rung > 0 or share == 1):
            _climb(validation, Cs, gammas, step, share, patience)
        # Where a sample has failed everywhere, more rows may yet succeed.
        points = [trial.point for trial in validation.ranking(share)[:SURVIVORS]] or points


def _shares(validation: Validation) -> list[float]:
    classes = validation.study.source.classes
    least = max(LEAST_ROWS, 0 if classes is None else LEAST_PER_CLASS * classes.size)
    rungs = max(0, math.floor(math.log(validation.rows / least, GROWTH)))
    return [float(GROWTH) ** -rung for rung in range(rungs, -1, -1)]


def _climb(validation: Validation, Cs: Axis, gammas: Axis, step: int, share: float, patience: int) -> None:
    while ranking := validation.ranking(share):
        best = ranking[0]
        C, gamma = best.point
        neighbours = [Point(Cs.step(C, step * up), gammas.step(gamma, step * right)) for up, right in MOVES]
        validation.evaluate(neighbours, share, patience)
        new = validation.ranking(share)[0]
        noise = WORTHWHILE * best.deviation / math.sqrt(len(best.fold_scores))
        if new.status == best.status and validation.sign * (new.score - best.score) <= noise:
            return
