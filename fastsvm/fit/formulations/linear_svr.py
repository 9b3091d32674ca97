"""Linear SVR: epsilon-SVR with a squared loss, or an intercept that is not free, or both."""

import numpy as np

from fastsvm.fit.formulations.conditions import Figures, Scored
from fastsvm.fit.formulations.epsilon_svr import EpsilonSvr
from fastsvm.fit.formulations.in_w import InW


class LinearSvr(InW, EpsilonSvr):
    def figures(self, scored: Scored) -> Figures:
        slack = self.with_slack(scored)
        with np.errstate(invalid="ignore"):  # the hinge's own loss, which is not used, has infinite bounds
            hinge = super().figures(slack)._replace(violation=self.violation(*self.extremes_by_side(slack)))
        return self.figures_from(scored, hinge, np.maximum(np.abs(scored.f - scored.y) - self.epsilon, 0))


FORMULATION = LinearSvr
