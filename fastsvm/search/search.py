"""From a table to a tuned model, and the cross-validated score of a single setting."""

from dataclasses import replace
from typing import Any

from fastsvm.errors import DataError, NotSeparableError
from fastsvm.fit.formulations import formulation_of
from fastsvm.fit.job import Job
from fastsvm.fit.preparation import TrainingData
from fastsvm.fit.trainer import fit
from fastsvm.model.model import Model
from fastsvm.search.cross_validation import Validation
from fastsvm.search.halving import explore
from fastsvm.search.held_out import Source
from fastsvm.search.plan import Plan, Point
from fastsvm.search.ranges import axes, tuned_parameters
from fastsvm.search.running import OutOfTime, Workers
from fastsvm.settings import Settings
from fastsvm.wording import counted

SEARCH_SHARE = 0.8  # of a time limit; the rest is kept for the refit
FOLDS_SHARE = 0.9  # by when the folds behind a threshold or intervals must have ended


class Search(Validation):
    """Call `run`, then `refit`. After a KeyboardInterrupt in either, the finished trials are still here."""

    def __init__(
        self, source: Source, settings: Settings, plan: Plan, job: Job, workers: Workers | None = None
    ) -> None:
        plan.metric_for(settings.task)
        self.settings = settings
        self.parameters = tuned_parameters(settings, plan)
        super().__init__(source, settings, plan, job, workers)
        self.Cs, self.gammas = axes(source, settings, plan)
        self.status = "interrupted"  # until `run` says complete or time_limit

    def run(self, time_share: float = 1.0) -> None:
        """Where several searches share a job, this one may go on until that share of their time is up."""
        self.deadline = self.job.began + time_share * SEARCH_SHARE * (self.job.deadline - self.job.began)
        try:
            if self.Cs.centre is None and self.gammas.centre is None:
                self.evaluate(Point(C, gamma) for C in self.Cs.values for gamma in self.gammas.values)
            else:
                explore(self, self.Cs, self.gammas)
        except OutOfTime:
            self.status = "time_limit"
        else:
            self.status = "complete"
            if self.best is None or self.best.share < 1:
                error = next((trial.error for trial in reversed(self.trials) if trial.error), "Lower C.")
                raise DataError(f"No trial succeeded. {error}")

    @property
    def choice(self) -> Point:
        """The best point or, if time ran out before any had a score, a cheap one."""
        return self.best.point if self.best else Point(min(self.Cs.values), self.gammas.values[0])

    def named(self, point: Point) -> dict[str, float | str]:
        """Without a parameter that the model lacks."""
        return {name: getattr(point, name) for name in self.parameters}

    @property
    def chosen_settings(self) -> Settings:
        point: dict[str, Any] = self.named(self.choice)
        return replace(self.settings, **point)

    def refit(self, data: TrainingData) -> Model:
        """From a cold start, so that a plain fit with these parameters gives the same model."""
        if not formulation_of(self.settings).has_bounds:  # such a fit can be refused, and the rows needed again
            data = replace(data, owned=False)
        fitter = (self.workers and self.workers.fit) or fit
        while True:
            try:
                return fitter(data, self.chosen_settings, self.job)
            except NotSeparableError:  # every fold can have a margin that all the rows lack
                if len(self.ranking()) < 2:
                    raise
                self.reject(self.choice, f"With gamma = {self.choice.gamma}, the rows as a whole have no hard margin.")

    def warnings(self) -> list[str]:
        """Why the choice may not be the best one."""
        best = self.best
        messages = []
        if self.status == "time_limit":
            outcome = f"after {counted(len(self.trials), 'trial')}" if best else "before any score, so nothing is tuned"
            messages.append(f"The time limit ended the search {outcome}.")
        if best and best.share < 1:
            messages.append(f"The best score is from {best.share:.2%} of the training rows.")
        if best and best.status != "converged":
            messages.append("No trial converged in every fold. Scale the features, lower C, or raise tol.")
        if errors := [trial.error for trial in self.trials if trial.error and trial.share == 1]:
            messages.append(f"{counted(len(errors), 'trial')} failed. {errors[0].splitlines()[0]}")
        return messages

    def edges(self) -> list[str]:
        """Advice for each given range that has the best point at one end."""
        advice = []
        for name, axis, value in zip(Point._fields, (self.Cs, self.gammas), self.choice, strict=True):
            numbers = [number for number in axis.values if not isinstance(number, str)]
            if self.status == "complete" and axis.centre is None and len(numbers) > 2:
                ends = {min(numbers): "smallest", max(numbers): "largest"}
                if value in ends:
                    advice.append(f"The best {name} is the {ends[value]} one given. A wider range may do better.")
        return advice


def cross_validate(validation: Validation, settings: Settings) -> None:
    """Add the one trial for the C and gamma of the settings, unless the job's time runs out."""
    try:
        validation.evaluate([Point(settings.C, settings.gamma)])
    except OutOfTime:
        validation.notes.append("The time limit ended the cross-validation before it had a score.")
    for trial in validation.trials:
        if trial.error:
            validation.notes.append(f"The cross-validation failed. {trial.error.splitlines()[0]}")
        elif trial.status != "converged":
            validation.notes.append(f"Not every fold converged ({trial.status}).")
