"""What a run learns from rows that its models have not seen: scores, a threshold, intervals and the hold-out."""

from dataclasses import replace
from typing import Any

import numpy as np

from fastsvm.api import rare_classes
from fastsvm.api.labels import find_class, require_two_classes
from fastsvm.api.request import Request
from fastsvm.arrays import Array
from fastsvm.errors import DataError
from fastsvm.fit.job import Job
from fastsvm.fit.trainer import fit
from fastsvm.model.evaluation import doubts, summarise
from fastsvm.model.intervals import USUAL_LEVEL, error_quantiles, half_width, supports
from fastsvm.model.metrics import Comparison, precisions, rarer_class, recalls
from fastsvm.model.model import Model
from fastsvm.runtime.compiling import work_clock
from fastsvm.search import search
from fastsvm.search.cross_validation import Validation
from fastsvm.search.folds import Fold, advice_on_empty_folds, bands, hold_out
from fastsvm.search.held_out import split
from fastsvm.search.plan import Plan
from fastsvm.search.running import Workers
from fastsvm.search.thresholds import check_attainable, choose_threshold
from fastsvm.settings import Settings
from fastsvm.tables.dataset import Dataset
from fastsvm.wording import quoted


class Judge:
    """A run calls `with_class_weights`, `before_fit`, `with_operating_point` and `after_fit`, in that order.

    Options that the data cannot serve are refused before the fit. Work that the model does not need comes after.
    """

    def __init__(
        self, request: Request, dataset: Dataset, settings: Settings, job: Job, workers: Workers | None
    ) -> None:
        self.request = request
        self.dataset = dataset
        self.job = job
        self.workers = workers
        self._refuse_newest_first()
        self.holdout = self._hold_out(request.holdout, settings.seed) if request.holdout else None
        # Defaults follow the classes' shares. The hold-out's rows have no say in those.
        self._shares = _class_shares(dataset, slice(None) if self.holdout is None else self.holdout.training)
        self.validation: Validation | None = None  # of the saved model's settings, on all rows
        self._results: dict[str, Any] = {}
        self._notes: list[str] = []
        self._holdout_warnings: list[str] = []
        self.plan = replace(request.plan, groups=dataset.groups, positive=self._positive())
        if self.plan.metric is None and (choice := rare_classes.metric(self.plan, self._shares, request.tunes)):
            self.plan = replace(self.plan, metric=choice.value)
            self._notes.append(choice.note)

    def with_class_weights(self, settings: Settings) -> Settings:
        """With those that a threshold or the default metric calls for, unless the user has given any."""
        if settings.class_weight is not None or self.dataset.classes is None:
            return settings
        has_own_metric = self.request.plan.metric is not None
        choice = rare_classes.class_weights(self.plan, settings, self.dataset.classes, self._shares, has_own_metric)
        if choice is None:
            return settings
        if choice.note not in self._notes:
            self._notes.append(choice.note)
        return replace(settings, class_weight=choice.value)

    def without_holdout(self) -> tuple[Dataset, Plan]:
        """The rows that may take part in choosing anything that the hold-out judges."""
        if self.holdout is None:
            return self.dataset, self.plan
        dataset = self.dataset.take(self.holdout.training)
        return dataset, replace(self.plan, groups=dataset.groups)

    def before_fit(self, settings: Settings) -> None:
        request = self.request
        keeps_answers = request.model_needs_folds or request.get("cv_output") is not None
        if keeps_answers or (request.cross_validates and not request.tunes):
            needs_answers = keeps_answers or self.plan.threshold is not None
            self.validation = Validation(self.dataset, settings, self.plan, self.job, self.workers, needs_answers)
        if self.validation and request.model_needs_folds:
            self.validation.deadline = self.job.began + search.FOLDS_SHARE * (self.job.deadline - self.job.began)
            search.cross_validate(self.validation, settings)
            self._operating_point(self.validation)  # for its refusals

    def with_operating_point(self, model: Model) -> Model:
        model = replace(model, positive=self.plan.positive, **self._operating_point(self.validation))
        self._results |= _operating_results(model, has_threshold=self.plan.threshold is not None)
        return model

    def after_fit(self, settings: Settings) -> None:
        if self.validation and not self.request.model_needs_folds:
            search.cross_validate(self.validation, settings)
        if self.validation and self.request.get("cv_output") is not None:
            self._write_out_of_fold(self.validation, self.request.get("cv_output"))
        if self.holdout is not None:
            self._judge_holdout(self.holdout, settings)

    def results(self) -> dict[str, Any]:
        results = dict(self._results)
        if self.validation and not self.request.tunes:
            results |= score_results(self.validation)
        if self.validation and self.validation.out_of_fold and self.plan.threshold:
            rows = self.validation.out_of_fold.pooled()
            results |= {"cv_precision": precisions(rows)[rows.positive], "cv_recall": recalls(rows)[rows.positive]}
        return results

    def notes(self) -> list[str]:
        notes = [*(self.validation.notes if self.validation else ()), *self._notes]
        order = self.dataset.time_order
        if order and not self.plan.ordered and (self.request.cross_validates or self.holdout):
            remedy = "add --ordered" if order.is_rising else "reverse the rows and add --ordered"
            notes.append(
                f"The rows are in the order of {quoted(order.column)}, and random folds let a model see the future. "
                f"To score it on later rows only, {remedy}."
            )
        return notes

    def warnings(self) -> list[str]:
        messages = [] if self.request.tunes or not self.validation else self.validation.baseline_warnings()
        return messages + self._holdout_warnings

    def _positive(self) -> int | None:
        dataset = self.dataset
        label = self.request.get("positive")
        if label is not None:
            return find_class(label, require_two_classes(dataset.classes, "--positive"), "--positive")
        if self.request.plan.threshold is not None:
            require_two_classes(dataset.classes, "--threshold")
        return rarer_class(np.arange(2), self._shares) if self._shares.size == 2 else None

    def _refuse_newest_first(self) -> None:
        order = self.dataset.time_order
        if self.request.plan.ordered and order and not order.is_rising:
            raise DataError(
                f"--ordered takes the oldest rows first, but {quoted(order.column)} falls. Reverse the rows or, if "
                "that column is not their time, pass it to --ignore."
            )

    def _hold_out(self, share: float, seed: int) -> Fold:
        dataset = self.dataset
        assert dataset.target is not None
        rows = np.arange(len(dataset)) if dataset.weights is None else np.flatnonzero(dataset.weights)
        strata = bands(dataset.target) if dataset.classes is None else dataset.target
        fold = hold_out(rows, strata, dataset.groups, share, self.request.plan.ordered, seed)
        if not fold.held_out.size or not fold.training.size:
            side = "to train on" if fold.held_out.size else "to score"
            advice = advice_on_empty_folds(self.request.plan.ordered, dataset.groups)
            raise DataError(f"--holdout {share:g} leaves no row {side}. Change the share. {advice}")
        if dataset.classes is not None and not np.ptp(strata[fold.training]):
            raise DataError(f"--holdout {share:g} leaves only one class to train on. Lower the share.")
        return fold

    def _operating_point(self, validation: Validation | None) -> dict[str, Any]:
        """The model's fields that a threshold or intervals set."""
        rule = self.plan.threshold
        if not self.request.model_needs_folds:
            return {} if rule is None else {"threshold": rule.values[0]}
        assert validation is not None
        if validation.out_of_fold is None:
            raise DataError(f"--threshold and --intervals need out-of-fold scores. {validation.notes[-1]}")
        rows = validation.out_of_fold.pooled()
        if rule is None:
            return {"errors": error_quantiles(rows.actual - rows.answers.predicted, rows.weights)}
        check_attainable(rule, rows, validation.study.settings.tol)
        return {"threshold": choose_threshold(rule, rows)}

    def _judge_holdout(self, fold: Fold, settings: Settings) -> None:
        """All that made the saved model is done again without the held-out rows."""
        time_left = max(0.0, self.job.deadline - work_clock())
        job = Job(self.job.threads, self.job.memory, time_left, device=self.job.device)  # and no checkpoint
        validation = None
        if self.request.model_needs_folds:
            dataset, plan = self.without_holdout()
            validation = Validation(dataset, settings, plan, job, self.workers, keeps_answers=True)
            search.cross_validate(validation, settings)
        data, rest = split(self.dataset, fold.training, fold.held_out, precomputed=False)
        fitter = (self.workers and self.workers.fit) or fit
        try:
            model = fitter(data, settings, job)
            model = replace(model, positive=self.plan.positive, **self._operating_point(validation))
        except DataError as error:
            self._notes.append(f"The hold-out has no score. {str(error).splitlines()[0]}")
            return
        if model.report.status != "converged":
            self._notes.append(f"The model that the hold-out scores did not converge ({model.report.status}).")
        weights = np.ones(rest.target.size) if rest.weights is None else rest.weights
        labels = [] if rest.classes is None else list(data.encoding.spellings or map(str, rest.classes.tolist()))
        answers = rest.answers(model, True, job.threads, job.device)
        rows = Comparison(rest.target, answers, weights, len(labels), self.plan.positive)
        self._results["holdout"] = summarise(model, rows, labels, USUAL_LEVEL)
        self._holdout_warnings = doubts(model, self._results["holdout"], "hold-out ")

    def _write_out_of_fold(self, validation: Validation, path: str) -> None:
        from fastsvm.api.predictions import write_out_of_fold

        if validation.out_of_fold is None:
            self._notes.append(f"Did not write {path}, as there are no out-of-fold predictions.")
        else:
            write_out_of_fold(path, self.dataset, validation.out_of_fold)


def _class_shares(dataset: Dataset, rows: Array | slice) -> Array:
    """Empty without classes."""
    if dataset.classes is None or dataset.target is None:
        return np.empty(0)
    weights = None if dataset.weights is None else dataset.weights[rows]
    totals = np.bincount(dataset.target[rows], weights, dataset.classes.size)
    return totals / (totals.sum() or 1)


def score_results(validation: Validation) -> dict[str, Any]:
    best = validation.best
    return {
        "metric": validation.metric,
        "cv_score": best and best.score,
        "cv_std": best and best.deviation,
        "cv_scores": best and best.fold_scores,
        "baseline": validation.baseline,
    }


def _operating_results(model: Model, has_threshold: bool) -> dict[str, Any]:
    results: dict[str, Any] = {}
    if model.positive is not None:
        results["positive"] = model.labels[model.positive]
    if has_threshold:
        results["threshold"] = model.threshold
    if supports(model.errors, USUAL_LEVEL):
        results["interval"] = USUAL_LEVEL
        results["interval_half_width"] = half_width(model.errors, USUAL_LEVEL)
    return results
