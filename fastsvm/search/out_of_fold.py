"""Each row's answers from a model that did not see it.

Scores, thresholds, intervals and the output of --cv-output all come from these.
"""

from dataclasses import dataclass, replace

import numpy as np

from fastsvm.arrays import Array
from fastsvm.model.answers import Answers
from fastsvm.model.metrics import Comparison
from fastsvm.search.plan import ThresholdRule
from fastsvm.search.thresholds import at_threshold, choose_threshold


@dataclass(frozen=True, eq=False)
class OutOfFold:
    rows: list[Array]  # for each fold: its held-out rows
    folds: list[Comparison]

    def pooled(self, without: int | None = None) -> Comparison:
        """All folds as one, or all but one."""
        parts = [fold for number, fold in enumerate(self.folds) if number != without] or self.folds
        return replace(
            parts[0],
            actual=np.concatenate([part.actual for part in parts]),
            answers=Answers.join([part.answers for part in parts]),
            weights=np.concatenate([part.weights for part in parts]),
        )

    def decided_by(self, rule: ThresholdRule | None) -> "OutOfFold":
        """Each fold is decided by the threshold that the other folds give, so that no row chooses its own."""
        if rule is None:
            return self
        thresholds = [choose_threshold(rule, self.pooled(without=number)) for number in range(len(self.folds))]
        return OutOfFold(self.rows, list(map(at_threshold, self.folds, thresholds)))
