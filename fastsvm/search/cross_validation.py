"""Cross-validation of any points on fixed folds. The trials that have finished can be read at any time."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from fastsvm.errors import DataError
from fastsvm.fit.formulations import formulation_of
from fastsvm.fit.job import Job
from fastsvm.fit.preparation import Prepared, TrainingData, prepare
from fastsvm.fit.trainer import CACHES, Trainer
from fastsvm.kernels.cache import is_worth_caching
from fastsvm.model.metrics import MEASURES
from fastsvm.search.folds import Fold, bands, make_folds
from fastsvm.search.held_out import Source
from fastsvm.search.plan import Plan, Point
from fastsvm.search.running import Meter, Workers, run_elsewhere, run_here, until
from fastsvm.search.trials import Outcome, Study, Task, Trial
from fastsvm.settings import Settings
from fastsvm.wording import counted

BYTES_PER_CELL = 24  # that a running task holds: its rows, their packed copy and its support vectors


def whole(source: Source) -> TrainingData:
    return source if isinstance(source, TrainingData) else TrainingData.of(source)


class Validation:
    """Data or settings that no fit could use are refused on construction."""

    def __init__(self, source: Source, settings: Settings, plan: Plan, job: Job, workers: Workers | None) -> None:
        self.metric, self.job, self.workers = plan.metric_for(settings.task), job, workers
        self.sign = -1 if isinstance(self.metric, str) and MEASURES[self.metric].is_loss else 1
        self.deadline = job.deadline
        self.meter = Meter()
        self.notes: list[str] = []
        data = prepare(whole(source), settings)
        formulation_of(settings).check(data)
        strata = bands(data.target) if data.classes is None else data.target
        folds = self._folds(plan, data, strata)
        memory, self._at_most = _budget(data, job)
        # The folds decide as the saved model will, and have probabilities only where those affect the score.
        ranks_by_probability = self.metric == "auc" and data.classes is not None and data.classes.size > 2
        probability = settings.probability and (settings.decide == "probable" or ranks_by_probability)
        settings = replace(settings, scale=data.settings.scale, probability=probability)
        self.study = Study(source, settings, folds, strata, self.metric, memory)
        self.rows = round(sum(fold.training.size for fold in folds) / len(folds))  # that a fold trains on
        self._outcomes: dict[tuple[Point, float], list[Outcome | None]] = {}
        self._trials: dict[tuple[Point, float], Trial] = {}

    def _folds(self, plan: Plan, data: Prepared, strata: Any) -> list[Fold]:
        """A row of weight 0 is in no fold."""
        used = data.weights > 0
        if isinstance(plan.folds, Sequence):
            folds = [Fold(training[used[training]], held_out[used[held_out]]) for training, held_out in plan.folds]
        else:
            folds = make_folds(np.flatnonzero(used), strata, plan.groups, plan.folds, data.settings.seed)
        kept = [fold for fold in folds if fold.training.size and fold.held_out.size]
        if data.classes is not None:
            kept = [fold for fold in kept if np.ptp(strata[fold.training])]
        if not kept:
            raise DataError("No fold has rows to score and enough classes to train on. Use more rows or groups.")
        if len(kept) < len(folds):
            self.notes.append(f"Left out {counted(len(folds) - len(kept), 'fold')} with one class or no rows.")
        return kept

    @property
    def trials(self) -> list[Trial]:
        """In the order in which they were asked for."""
        return [self._trials[key] for key in list(self._outcomes) if key in self._trials]

    def ranking(self, share: float | None = None) -> list[Trial]:
        """The trials with a score: on more rows first, then the converged, then the better, then the earlier."""
        scored = [trial for trial in self.trials if not math.isnan(trial.score) and share in (None, trial.share)]
        return sorted(scored, key=lambda trial: (-trial.share, trial.status != "converged", -self.sign * trial.score))

    @property
    def best(self) -> Trial | None:
        return next(iter(self.ranking()), None)

    def rows_of(self, trial: Trial) -> int:
        """About how many rows each of its folds trained on."""
        return round(trial.share * self.rows)

    def evaluate(self, points: Iterable[Point], share: float = 1.0, patience: int | None = None) -> None:
        """Add a trial for each point that has none on this share of the rows. Raises OutOfTime at the deadline."""
        paths, folds = defaultdict(list), range(len(self.study.folds))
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
            run_here(self.study, tasks, self._record, threads, self._at_most)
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
            if None not in self._outcomes[key]:
                self._trials[key] = Trial.of(*key, list(filter(None, self._outcomes[key])))

    def _report(self) -> None:
        if self.job.tracker and self.meter.is_due():
            best = self.best.score if self.best else None
            progress: Any = self.meter.progress(len(self._trials), best, self.deadline)
            self.job.tracker.listener(progress)


def _middle_out(gammas: list[float | str]) -> list[float | str]:
    """A search that is cut short has then tried the likeliest, and the cheap smallest leaves no thread idle long."""
    ordered = sorted(gammas, key=lambda gamma: math.inf if isinstance(gamma, str) else gamma)
    return sorted(ordered, key=lambda gamma: abs(ordered.index(gamma) - len(ordered) / 2 + 0.25))


def _budget(data: Prepared, job: Job) -> tuple[float, int]:
    """One task's cache, and how many tasks may run at once. Results depend on the first, so it ignores the threads."""
    trainer, budget = Trainer(data, job), job.memory * 2**20
    if trainer.kernel.function is not None:  # the user's function may not be safe in threads
        return job.memory, 1
    copies = int(np.clip(budget / (BYTES_PER_CELL * max(1, data.matrix.size)), 1, 1024))
    caches = int(np.clip(budget / (4 * data.weights.size**2), 1, CACHES))  # of whole Gram matrices in float32
    return job.memory / caches, min(copies, caches) if is_worth_caching(trainer.gram) else copies
