"""The searches of one run of tune: one for each kernel, on the same folds."""

from dataclasses import replace
from typing import Any

from fastsvm.api.judging import Judge, score_results
from fastsvm.kernels.function import Kernel
from fastsvm.search.search import Search
from fastsvm.settings import Settings


class Tuning:
    """The hold-out's rows take no part."""

    def __init__(self, judge: Judge, candidates: list[Settings]) -> None:
        dataset, plan = judge.without_holdout()
        self.searches: list[Search] = []
        for settings in candidates:
            has_gamma = "gamma" in Kernel.of(settings).parameters
            own_plan = plan if has_gamma else replace(plan, gammas=())
            self.searches.append(Search(dataset, settings, own_plan, judge.job, judge.workers))

    def run(self) -> None:
        for done, search in enumerate(self.searches, 1):
            search.run(time_share=done / len(self.searches))

    @property
    def best(self) -> Search:
        """The search with the best trial; of equals, the first."""
        scored = [(search.rank_of(search.best), at) for at, search in enumerate(self.searches) if search.best]
        return self.searches[min(scored)[1] if scored else 0]

    def named(self, search: Search, point: Any) -> dict[str, Any]:
        """The parameters that were tuned."""
        kernel = {"kernel": Kernel.of(search.settings).name} if len(self.searches) > 1 else {}
        return kernel | search.named(point)

    def results(self) -> dict[str, Any]:
        trials = [
            self.named(search, trial.point)
            | {"score": trial.score, "std": trial.deviation, "fold_scores": trial.fold_scores}
            | {"rows": search.rows_of(trial), "n_support": trial.n_support, "seconds": trial.seconds}
            | {"status": trial.status, "error": trial.error}
            for search in self.searches
            for trial in search.trials
        ]
        best = self.best
        status = next((search.status for search in self.searches if search.status != "complete"), "complete")
        point = best.best and self.named(best, best.best.point)
        return {"best": point, **score_results(best), "search_status": status, "trials": trials}

    def notes(self) -> list[str]:
        return [*self.best.notes, *self.best.edges()]

    def warnings(self) -> list[str]:
        messages = [message for search in self.searches for message in search.warnings()]
        return [*dict.fromkeys(messages), *self.best.baseline_warnings()]
