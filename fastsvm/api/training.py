"""One run of train or tune: read, search, choose the operating point, fit, and judge."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from fastsvm.api.flat_scores import flat_score_warnings, sample_of
from fastsvm.api.request import Request
from fastsvm.fit.checkpoint import Checkpoint
from fastsvm.fit.job import Job
from fastsvm.fit.preparation import TrainingData
from fastsvm.fit.trainer import fit
from fastsvm.model.model import Model
from fastsvm.model.model_file import load
from fastsvm.model.report import finite_json
from fastsvm.tables.arrow import release_freed_memory
from fastsvm.tables.counts import Counts
from fastsvm.tables.dataset import Dataset, read_dataset

if TYPE_CHECKING:
    from fastsvm.api.judging import Judge
    from fastsvm.api.tuning import Tuning
    from fastsvm.search.running import Workers


class Training:
    """After a failure or an interrupt in `run`, `tuning` still has the trials that finished."""

    def __init__(self, request: Request, listener: Callable[[Any], None] | None = None) -> None:
        self.request = request
        self.notes: list[str] = []
        self._fit_warnings: list[str] = []
        self.judge: Judge | None = None
        self.tuning: Tuning | None = None
        warm = request.get("warm_start")
        self._warm = warm if warm is None or isinstance(warm, Model) else load(warm)
        path = request.get("checkpoint")
        checkpoint = Checkpoint(path, request.get("checkpoint_every", 30)) if path else None
        self.job = Job(
            request.get("threads"),
            request.get("memory"),
            request.get("time_limit"),
            listener,
            checkpoint,
            request.device,
        )

    @property
    def warnings(self) -> list[str]:
        """Reasons to doubt the choice or the scores."""
        judged = [message for part in (self.tuning, self.judge) if part for message in part.warnings()]
        return self._fit_warnings + judged

    def run(self, data: Any, client: Any = None, save: Callable[[Model], None] = lambda model: None) -> Model:
        """`save` gets the model as soon as it is whole, before any work that only judges it."""
        request = self.request
        if client is not None:
            self.job = self.job.for_workers()
        is_judged = bool(request.cross_validates or request.holdout)
        dataset = self._read(data, client, needs_rows=is_judged)
        settings = request.settings(dataset.task, dataset)
        self.notes += dataset.notes
        fit_rows: Callable[..., Model] = partial(_fitter(client), job=self.job, warm=self._warm)
        with _workers(client if is_judged else None) as workers:
            if is_judged or request.plan.threshold or request.get("positive") is not None:
                from fastsvm.api.judging import Judge

                self.judge = Judge(request, dataset, settings[0], self.job, workers)
                settings = [self.judge.with_class_weights(candidate) for candidate in settings]
            if request.tunes and self.judge:
                from fastsvm.api.tuning import Tuning

                self.tuning = Tuning(self.judge, settings)
                self.tuning.run()
            if self.judge:
                self.judge.before_fit(self.tuning.best.chosen_settings if self.tuning else settings[0])
            counts = Counts()
            release_freed_memory()
            rows = TrainingData.of(dataset, counts=counts)
            del dataset  # without a judge, the matrix is all that a long fit needs
            release_freed_memory()
            sample = sample_of(rows.matrix, settings)
            model = self.tuning.best.refit(rows) if self.tuning else fit_rows(rows, settings[0])
            self._fit_warnings = flat_score_warnings(model, sample)
            if self.judge:
                model = self.judge.with_operating_point(model)
            save(model)
            self.notes += [*counts.notes(), *self.job.device_use.notes, *self._end_checkpoint(model)]
            if self.judge:
                self.judge.after_fit(self.tuning.best.chosen_settings if self.tuning else settings[0])
        return replace(model, results=self._results(model))

    def _read(self, data: Any, client: Any, needs_rows: bool) -> Dataset:
        """On a cluster the features stay in their files, unless this process needs the rows."""
        if client is None or needs_rows:
            return read_dataset(data, self.request.reading, self.request.roles)
        from fastsvm.cluster.dataset import survey

        return survey(data, self.request.reading, self.request.roles)

    def _end_checkpoint(self, model: Model) -> list[str]:
        checkpoint = self.job.checkpoint
        if not checkpoint:
            return []
        notes = [f"Resumed from {checkpoint.path}."] if checkpoint.resumed else []
        if model.report.status == "converged":
            checkpoint.remove()
        elif checkpoint.save():
            notes.append(f"The same command resumes from {checkpoint.path}.")
        return notes

    def _results(self, model: Model) -> dict[str, Any]:
        """The keys of --json."""
        results = model.report.to_json() | {"target": model.encoding.target_name, "task": model.settings.task}
        results["device"] = self.job.device_use.name
        for part in (self.judge, self.tuning):
            if part:
                results |= part.results()
                self.notes += part.notes()
        return finite_json(results | {"notes": self.notes, "warnings": self.warnings})


def _fitter(client: Any) -> Callable[..., Model]:
    if client is None:
        return fit
    from fastsvm.cluster import training

    return partial(training.fit, client)


@contextmanager
def _workers(client: Any) -> Iterator["Workers | None"]:
    """Where trials and folds run: None for this process."""
    if client is None:
        yield None
        return
    from fastsvm.cluster.trials import trial_workers

    with trial_workers(client) as workers:
        yield workers
