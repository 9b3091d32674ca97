"""Linear SVC: C-SVC with a squared hinge, or an intercept that is not free, or both."""

import numpy as np

from fastsvm.fit.formulations.c_svc import CSvc
from fastsvm.fit.formulations.conditions import Figures, Scored
from fastsvm.fit.formulations.in_w import InW


class LinearSvc(InW, CSvc):
    def figures(self, scored: Scored) -> Figures:
        slack = self.with_slack(scored)
        with np.errstate(invalid="ignore"):  # the hinge's own loss, which is not used, has infinite bounds
            hinge = super().figures(slack)._replace(violation=self.violation(*slack.extremes_by_class()))
        return self.figures_from(scored, hinge, np.maximum(1 - scored.y * scored.f, 0))


FORMULATION = LinearSvc
