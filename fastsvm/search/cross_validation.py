"""Cross-validation of any points on fixed folds. The trials that have finished can be read at any time."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from fastsvm.arrays import Array
from fastsvm.errors import DataError
from fastsvm.fit.formulations import formulation_of
from fastsvm.fit.job import Job
from fastsvm.fit.preparation import Prepared, TrainingData, prepare
from fastsvm.fit.trainer import Trainer
from fastsvm.kernels.cache import is_worth_caching
from fastsvm.model.answers import Answers
from fastsvm.model.evaluation import no_better
from fastsvm.model.metrics import MEASURES, Comparison, rarer_class
from fastsvm.search.folds import Fold, advice_on_empty_folds, bands, forward_folds, make_folds
from fastsvm.search.held_out import Source
from fastsvm.search.out_of_fold import OutOfFold
from fastsvm.search.plan import Plan, Point
from fastsvm.search.running import Meter, Workers, run_elsewhere, run_here, until
from fastsvm.search.trials import Outcome, Study, Task, Trial
from fastsvm.settings import Settings
from fastsvm.wording import counted

BYTES_PER_CELL = 24  # that a running task holds: its rows, their packed copy and its support vectors


def whole(source: Source) -> TrainingData:
    return source if isinstance(source, TrainingData) else TrainingData.of(source)


class Validation:
    """Data or settings that no fit could use are refused on construction.

    With `keeps_answers`, `out_of_fold` has the scores and any probabilities of the last trial to finish.
    """

    def __init__(
        self,
        source: Source,
        settings: Settings,
        plan: Plan,
        job: Job,
        workers: Workers | None = None,
        keeps_answers: bool = False,
    ) -> None:
        self.metric = plan.metric_for(settings.task)
        self.measure = MEASURES[self.metric] if isinstance(self.metric, str) else None
        self.sign = -1 if self.measure and self.measure.is_loss else 1
        self.plan = plan
        self.job = job
        self.workers = workers
        self.keeps_answers = keeps_answers
        self.deadline = job.deadline
        self.meter = Meter()
        self.notes: list[str] = []
        self.out_of_fold: OutOfFold | None = None
        self._outcomes: dict[tuple[Point, float], list[Outcome | None]] = {}
        self._trials: dict[tuple[Point, float], Trial] = {}

        data = prepare(whole(source), settings)
        formulation_of(settings).check(data)
        strata = bands(data.target) if data.classes is None else data.target
        folds = self._folds(data, strata)
        self.rows = round(sum(fold.training.size for fold in folds) / len(folds))  # that a fold trains on
        trainer = Trainer(data, job)
        memory, self._at_most = _budget(trainer)
        # On this share of the rows or more, a task uses the device. Such tasks take turns, to bound its memory.
        self._device_share = trainer.placement.least_rows / trainer.members.sizes.max()
        needs_scores = keeps_answers or plan.threshold is not None or bool(self.measure and self.measure.needs_scores)
        probability = settings.probability and self._uses_probabilities(settings, source.classes)
        settings = replace(settings, scale=data.settings.scale, probability=probability)
        self.study = Study(source, settings, folds, strata, self.metric, memory, needs_scores, job.device)

    def _uses_probabilities(self, settings: Settings, classes: Array | None) -> bool:
        """The folds answer as the saved model will, but fit no probabilities that nothing would read."""
        if settings.decide == "probable" or self.keeps_answers:
            return True
        has_many_classes = classes is not None and classes.size > 2
        return bool(
            self.measure and (self.measure.needs_probabilities or (self.measure.needs_scores and has_many_classes))
        )

    def _folds(self, data: Prepared, strata: Array) -> list[Fold]:
        """A row of weight 0 is in no fold."""
        plan = self.plan
        used = data.weights > 0
        if isinstance(plan.folds, Sequence):
            folds = [Fold(training[used[training]], held_out[used[held_out]]) for training, held_out in plan.folds]
        elif plan.ordered:
            folds = forward_folds(np.flatnonzero(used), plan.groups, plan.folds)
        else:
            folds = make_folds(np.flatnonzero(used), strata, plan.groups, plan.folds, data.settings.seed)
        kept = [fold for fold in folds if fold.training.size and fold.held_out.size]
        if data.classes is not None:
            kept = [fold for fold in kept if np.ptp(strata[fold.training])]
        if not kept:
            advice = advice_on_empty_folds(plan.ordered, plan.groups)
            raise DataError(f"No fold has rows to score and enough classes to train on. {advice}")
        if len(kept) < len(folds):
            self.notes.append(f"Left out {counted(len(folds) - len(kept), 'fold')} with one class or no rows.")
        return kept

    @cached_property
    def baseline(self) -> float:
        """The score of the best constant guess in each fold, averaged as a trial's is."""
        if self.measure is None:
            return math.nan
        no_answers = Answers(np.zeros(0))
        scores = [self.measure.baseline(self._comparison(fold, no_answers)) for fold in self.study.folds]
        defined = [score for score in scores if math.isfinite(score)]
        return float(np.mean(defined)) if defined else math.nan

    @cached_property
    def _positive(self) -> int | None:
        source = self.study.source
        if source.classes is None or source.target is None or source.classes.size != 2:
            return None
        return rarer_class(source.target, source.weights) if self.plan.positive is None else self.plan.positive

    def _comparison(self, fold: Fold, answers: Answers) -> Comparison:
        source = self.study.source
        rows = fold.held_out
        assert source.target is not None
        weights = np.ones(rows.size) if source.weights is None else source.weights[rows]
        classes = 0 if source.classes is None else source.classes.size
        return Comparison(source.target[rows], answers, weights, classes, self._positive)

    @property
    def trials(self) -> list[Trial]:
        """In the order in which they were asked for."""
        return [self._trials[key] for key in list(self._outcomes) if key in self._trials]

    def ranking(self, share: float | None = None) -> list[Trial]:
        """The trials with a score: on more rows first, then the converged, then the better, then the earlier."""
        scored = [trial for trial in self.trials if not math.isnan(trial.score) and share in (None, trial.share)]
        return sorted(scored, key=self.rank_of)

    def rank_of(self, trial: Trial) -> tuple[float, bool, float]:
        return -trial.share, trial.status != "converged", -self.sign * trial.score

    def baseline_warnings(self) -> list[str]:
        best = self.best
        is_tilted = self.plan.threshold is not None or self.study.settings.class_weight is not None
        gives_up_accuracy = self.metric == "accuracy" and is_tilted  # on purpose
        if best is None or self.measure is None or gives_up_accuracy or self.measure.beats(best.score, self.baseline):
            return []
        return [no_better(f"cross-validated {self.metric}", best.score, self.baseline)]

    @property
    def best(self) -> Trial | None:
        return next(iter(self.ranking()), None)

    def rows_of(self, trial: Trial) -> int:
        """About how many rows each of its folds trained on."""
        return round(trial.share * self.rows)

    def evaluate(self, points: Iterable[Point], share: float = 1.0, patience: int | None = None) -> None:
        """Add a trial for each point that has none on this share of the rows. Raises OutOfTime at the deadline."""
        paths = defaultdict(list)
        folds = range(len(self.study.folds))
        for point in points:
            if (point, share) not in self._outcomes:
                self._outcomes[point, share] = [None for _ in folds]
                self.meter.planned += len(folds) * Meter.work(share)
                paths[point.gamma].append(point.C)
        tasks = [
            Task(fold, gamma, tuple(sorted(paths[gamma])), share, patience)
            for gamma in _middle_out(list(paths))
            for fold in folds
        ]
        if self.deadline < math.inf and patience is None:
            # A large C could hold up the first folds until time is up, with no trial finished. So the small go first.
            tasks = sorted((replace(task, Cs=(C,)) for task in tasks for C in task.Cs), key=lambda task: task.Cs)
        threads = until(self.deadline, self.job.threads.also_checking(self._report))
        if self.workers is None:
            at_most = 1 if share >= self._device_share else self._at_most
            run_here(self.study, tasks, self._record, threads, at_most)
        else:
            run_elsewhere(self._handle, tasks, self._record, threads, self.deadline, self.workers)

    def reject(self, point: Point, error: str) -> None:
        """Mark a point's trials as failed."""
        for key, trial in self._trials.items():
            if trial.point == point:
                self._trials[key] = replace(trial, status="failed", score=math.nan, deviation=math.nan, error=error)

    @cached_property
    def _handle(self) -> Any:
        return self.workers.share(self.study) if self.workers and self.workers.share else self.study

    def _record(self, task: Task, C: float, outcome: Outcome) -> None:
        key = Point(C, task.gamma), task.share
        with self.meter.lock:
            self._outcomes[key][task.fold] = outcome
            self.meter.done += Meter.work(task.share)
            outcomes = [outcome for outcome in self._outcomes[key] if outcome is not None]
            if len(outcomes) < len(self.study.folds):
                return
            self._outcomes[key] = []  # frees the answers
        self._trials[key] = Trial.of(*key, self._scored(outcomes))

    def _scored(self, outcomes: list[Outcome]) -> list[Outcome]:
        """A finished trial's outcomes, each with its fold's score."""
        answers = [outcome.answers for outcome in outcomes if outcome.answers is not None]
        if self.measure is None or len(answers) < len(outcomes):
            return outcomes
        folds = self.study.folds
        out_of_fold = OutOfFold([fold.held_out for fold in folds], list(map(self._comparison, folds, answers)))
        out_of_fold = out_of_fold.decided_by(self.plan.threshold)
        if self.keeps_answers:
            self.out_of_fold = out_of_fold
        scores = map(self.measure.of, out_of_fold.folds)
        return [outcome._replace(score=score) for outcome, score in zip(outcomes, scores, strict=True)]

    def _report(self) -> None:
        if self.job.tracker and self.meter.is_due():
            best = self.best.score if self.best else None
            progress: Any = self.meter.progress(len(self._trials), best, self.deadline)
            self.job.tracker.listener(progress)


def _middle_out(gammas: list[float | str]) -> list[float | str]:
    """A search that is cut short has then tried the likeliest, and the cheap smallest leaves no thread idle long."""
    ordered = sorted(gammas, key=lambda gamma: math.inf if isinstance(gamma, str) else gamma)
    return sorted(ordered, key=lambda gamma: abs(ordered.index(gamma) - len(ordered) / 2 + 0.25))


def _budget(trainer: Trainer) -> tuple[float, int]:
    """One task's cache, and how many tasks may run at once."""
    data = trainer.data
    job = trainer.job
    if trainer.kernel.function is not None:  # the user's function may not be safe in threads
        return job.memory, 1
    task_bytes = BYTES_PER_CELL * max(1, data.matrix.size)
    if is_worth_caching(trainer.gram, int(trainer.members.sizes.max())):
        # Fewer tasks with the whole Gram matrix are quicker than more without.
        task_bytes = max(task_bytes, 4 * data.weights.size**2)
    at_once = int(np.clip(job.memory * 2**20 / task_bytes, 1, job.threads.count))
    return job.memory / at_once, at_once
