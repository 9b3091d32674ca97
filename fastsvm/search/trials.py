"""The unit of a search's work, which can run in any process, and the trials that its results add up to."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fastsvm.arrays import Array
from fastsvm.errors import DataError
from fastsvm.fit.job import Job
from fastsvm.fit.preparation import prepare
from fastsvm.kernels.function import Kernel
from fastsvm.model.answers import Answers
from fastsvm.runtime.compiling import work_clock
from fastsvm.runtime.threads import Threads
from fastsvm.search.folds import Fold, subsample
from fastsvm.search.held_out import Source, split
from fastsvm.search.path import PathTrainer
from fastsvm.search.plan import Metric, Point
from fastsvm.settings import Settings

STATUSES = ("converged", "stalled", "max_iter", "skipped", "failed")  # a trial has the last that any fold has


@dataclass(frozen=True, eq=False)
class Study:
    """All that the tasks have in common. It travels to a worker once."""

    source: Source
    settings: Settings
    folds: list[Fold]
    strata: Array
    metric: Metric
    memory: float  # for one task's Gram cache
    needs_scores: bool  # beside the predictions
    device: str


@dataclass(frozen=True)
class Task:
    """One fold at one gamma, for rising values of C. No task depends on another."""

    fold: int
    gamma: float | str
    Cs: tuple[float, ...]
    share: float  # of the fold's training rows
    patience: int | None  # solver steps per machine, after which this C and the larger ones are given up


class Outcome(NamedTuple):
    """Of one fit. A metric of the user's gives its score at once; any other is taken from the answers."""

    status: str
    score: float = math.nan
    answers: Answers | None = None
    n_support: int = 0
    seconds: float = 0.0
    error: str | None = None


def outcomes(study: Study, task: Task, threads: Threads) -> Iterator[Outcome]:
    """One for each C, as it is ready."""
    began = work_clock()
    training, held_out = study.folds[task.fold]
    settings = replace(study.settings, C=task.Cs[0], gamma=task.gamma)
    if task.patience and not 0 <= settings.max_iter < task.patience:
        settings = replace(settings, max_iter=task.patience)
    training = subsample(training, study.strata, task.share, settings.seed)
    data, rest = split(study.source, training, held_out, Kernel.of(settings).is_precomputed)
    try:
        trainer = PathTrainer(prepare(data, settings), Job(threads, study.memory, device=study.device))
    except DataError as error:
        yield from [Outcome("failed", error=str(error))] * len(task.Cs)
        return
    outcome = Outcome("converged")
    for C in task.Cs:
        if task.patience and outcome.status != "converged":
            outcome = Outcome("skipped")
        elif not trainer.is_final(C):
            try:
                model = trainer.fit(settings=replace(trainer.data.settings, C=C))
                outcome = Outcome(model.report.status, n_support=model.report.n_support)
                if isinstance(study.metric, str):
                    outcome = outcome._replace(answers=rest.answers(model, study.needs_scores, threads, study.device))
                else:
                    outcome = outcome._replace(score=rest.score_by(study.metric, model))
            except DataError as error:
                outcome = Outcome("failed", error=str(error))
        yield outcome._replace(seconds=work_clock() - began)
        began = work_clock()


@dataclass(frozen=True)
class Trial:
    """One point on all folds. `score` and `deviation` are over the folds in which the metric is defined."""

    point: Point
    share: float  # of the training rows
    status: str
    score: float
    deviation: float
    fold_scores: tuple[float, ...]
    n_support: float  # the mean
    seconds: float  # the sum
    error: str | None

    @classmethod
    def of(cls, point: Point, share: float, folds: Sequence[Outcome]) -> "Trial":
        statuses, scores, _, supports, seconds, errors = zip(*folds, strict=True)
        status = max(statuses, key=STATUSES.index)
        error = next(filter(None, errors), None)
        defined = [score for score in scores if math.isfinite(score) and status not in ("skipped", "failed")]
        if not defined and status not in ("skipped", "failed"):
            status = "failed"
            error = "The metric is undefined in every fold. Use fewer folds, or another metric."
        score, deviation = (float(np.mean(defined)), float(np.std(defined))) if defined else (math.nan, math.nan)
        return cls(point, share, status, score, deviation, scores, sum(supports) / len(folds), sum(seconds), error)
