"""Permutation importance: how much worse a model does when one column's values are shuffled among the rows."""

import math
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from fastsvm.arrays import Array, Matrix, csr
from fastsvm.errors import DataError, ModelError, SettingsError
from fastsvm.explain.columns import UserColumns
from fastsvm.explain.sample import Sample, draw_sample
from fastsvm.model.answers import Answers
from fastsvm.model.metrics import MEASURES, Comparison, is_rare, rarer_class
from fastsvm.model.model import Model
from fastsvm.preprocess.scaling import WIDE
from fastsvm.settings import METRICS, check_number
from fastsvm.tables.batches import read_batches
from fastsvm.tables.counts import Counts
from fastsvm.tables.options import ReadOptions
from fastsvm.wording import counted, quoted

REPEATS = 5
MOST_ROWS = 10_000
RARE_CLASS_METRIC = "auc"  # a model that never predicts the rare class still ranks the rows


@dataclass(frozen=True, eq=False)
class Importance:
    """What the metric loses when each column is shuffled. The columns are in the order of that loss, largest first."""

    columns: list[str]
    losses: Array  # columns x repeats; above 0 where shuffling does harm, also for a metric such as RMSE
    metric: str
    score: float  # before any shuffling
    rows: int  # that were measured
    seed: int
    notes: list[str]

    @property
    def means(self) -> Array:
        return self.losses.mean(axis=1)

    @property
    def spreads(self) -> Array:
        """The standard deviation over the repeats."""
        return self.losses.std(axis=1, ddof=1)

    def to_json(self) -> dict[str, Any]:
        return {
            "metric": self.metric,
            "score": self.score,
            "n_samples": self.rows,
            "repeats": self.losses.shape[1],
            "seed": self.seed,
            "importance": dict(zip(self.columns, self.means.tolist(), strict=True)),
            "importance_std": dict(zip(self.columns, self.spreads.tolist(), strict=True)),
            "notes": self.notes,
        }


def importance(
    model: Model,
    data: Any,
    reading: ReadOptions,
    metric: str | None = None,
    repeats: int = REPEATS,
    most_rows: int = MOST_ROWS,
    seed: int = 0,
    n_jobs: int | None = None,
) -> Importance:
    """`data` is a path or a table, with the target. An outlier model has none, and is held to its own verdicts."""
    _check(model, metric, repeats, most_rows, seed)
    rng = np.random.default_rng(seed)
    counts = Counts()
    batches = read_batches(
        data, reading, model.encoding, counts, with_target=model.has_target, classes=model.classes, skip_totals=True
    )
    sample = draw_sample(model, batches, most_rows, rng)
    notes = counts.notes() + _sample_notes(sample)
    actual = sample.actual
    if not model.has_target:
        actual = model.answers(sample.matrix, n_jobs=n_jobs).predicted
        notes.append(
            "An outlier model has no target, so it is measured against its own verdicts on the unshuffled rows."
        )
    metric = metric or _default_metric(model, actual, sample.weights, notes)
    measure = MEASURES[metric]

    def answers(matrix: Matrix) -> Answers:
        return model.answers(matrix, measure.needs_scores, _needs_probabilities(model, metric), n_jobs)

    intact = _comparison(model, actual, answers(sample.matrix), sample.weights)
    score = measure.of(intact)
    if math.isnan(score):
        raise DataError(f"The metric {metric} is undefined on these rows, which need more than one class or value.")
    columns = UserColumns(model.encoding)
    chosen = _columns_to_measure(model, columns, sample.matrix, notes)
    measured = [*columns.texts.items(), *((columns.names[column], columns.features(column)) for column in chosen)]
    shuffles = [_shuffle(sample, rng) for _ in range(repeats)]
    scores = np.empty((len(measured), repeats))
    for at, (_, features) in enumerate(measured):
        block = sample.matrix[:, features]
        for repeat, donors in enumerate(shuffles):
            changed, matrix = _changed_rows(sample.matrix, features, block, donors)
            shuffled = _patched(intact.answers, changed, answers(matrix)) if changed.size else intact.answers
            scores[at, repeat] = measure.of(replace(intact, answers=shuffled))
    losses = scores - score if measure.is_loss else score - scores
    order = np.argsort(-losses.mean(axis=1), kind="stable")
    names = [measured[at][0] for at in order]
    return Importance(names, losses[order], metric, score, actual.size, seed, notes + sample.warnings)


def _check(model: Model, metric: str | None, repeats: int, most_rows: int, seed: int) -> None:
    if model.kernel.is_precomputed:
        raise ModelError("The columns of a precomputed kernel are training rows, so they have no importance.")
    check_number("--repeats", repeats, "a whole number from 2 to 1000", 2, 1000, "[]", whole=True)
    check_number("--rows", most_rows, "a whole number of 2 or more", 2, math.inf, "[)", whole=True)
    check_number("--seed", seed, "a whole number of 0 or more", 0, math.inf, "[)", whole=True)
    if metric is None:
        return
    names = METRICS["regress" if model.is_regression else "classify"]
    if metric not in names:
        raise SettingsError(f"For this model, --metric takes {', '.join(names)}; not {quoted(metric)}.")
    if MEASURES[metric].needs_probabilities and model.calibration is None:
        raise SettingsError(f"--metric {metric} needs a model that was trained with --probability.")


def _needs_probabilities(model: Model, metric: str) -> bool:
    """Among more than two classes, rows are ranked by their probabilities where there are any."""
    measure = MEASURES[metric]
    ranks_by_them = measure.needs_scores and model.calibration is not None and model.machines.count > 1
    return measure.needs_probabilities or ranks_by_them


def _default_metric(model: Model, actual: Array, weights: Array, notes: list[str]) -> str:
    if not model.has_target:
        return RARE_CLASS_METRIC
    usual = METRICS[model.settings.task][0]
    if model.is_regression:
        return usual
    share = np.bincount(actual, weights).max() / weights.sum()
    if not is_rare(1 - share):
        return usual
    notes.append(
        f"Measured {RARE_CLASS_METRIC}, since one class has {share:.1%} of the rows and {usual} could hardly tell "
        "the columns apart. --metric chooses another."
    )
    return RARE_CLASS_METRIC


def _comparison(model: Model, actual: Array, answers: Answers, weights: Array) -> Comparison:
    if model.is_regression:
        return Comparison(actual, answers, weights)
    if model.classes is None:
        return Comparison(actual, answers, weights, 2, positive=0)
    positive = model.positive
    if positive is None and model.classes.size == 2:
        positive = rarer_class(actual, weights)
    return Comparison(actual, answers, weights, model.classes.size, positive)


def _sample_notes(sample: Sample) -> list[str]:
    notes = []
    if sample.unusable_rows:
        rows = counted(sample.unusable_rows, "row")
        notes.append(f"Left out {rows} without a target that the model knows, or of weight 0.")
    if sample.actual.size < sample.usable_rows:
        notes.append(f"Measured on a sample of {sample.actual.size:,} of {sample.usable_rows:,} rows; see --rows.")
    return notes


def _columns_to_measure(model: Model, columns: UserColumns, matrix: Any, notes: list[str]) -> list[int]:
    """Of wide sparse data, the columns that are filled most often. Shuffling a rare one changes few rows."""
    if not columns.are_wide:
        return list(range(columns.count))
    features = csr(matrix).indices
    filled, counts = np.unique(columns.of_features(features[features < model.encoding.width]), return_counts=True)
    kept = np.argsort(-counts, kind="stable")[:WIDE]
    if kept.size < filled.size:
        most = counted(int(counts[kept[-1]]), "row")
        notes.append(
            f"Measured the {WIDE:,} commonest of {columns.count:,} columns. No other has values in over {most}."
        )
    elif kept.size < columns.count:
        notes.append(f"Left out {counted(columns.count - kept.size, 'column')} without a value in these rows.")
    return np.sort(filled[kept]).tolist()


def _shuffle(sample: Sample, rng: np.random.Generator) -> Array:
    """The row from which each row gets its value. Rows added for a rare class give none, or it would seem common."""
    donors = np.empty(sample.actual.size, np.intp)
    donors[sample.evenly_drawn] = rng.permutation(sample.evenly_drawn)
    added = np.delete(np.arange(donors.size), sample.evenly_drawn)
    donors[added] = rng.choice(sample.evenly_drawn, added.size)
    return donors


def _changed_rows(matrix: Any, features: slice, block: Any, donors: Array) -> tuple[Array, Matrix]:
    """The rows that get another value in `block`, which is matrix[:, features], and what they then hold."""
    given = block[donors]
    changed = np.flatnonzero((given != block).sum(axis=1))
    rows = matrix[changed]
    if isinstance(rows, np.ndarray):
        rows[:, features] = given[changed]
        return changed, rows
    from scipy.sparse import hstack

    return changed, hstack([rows[:, : features.start], given[changed], rows[:, features.stop :]], format="csr")


def _patched(answers: Answers, rows: Array, new: Answers) -> Answers:
    """A row's answers do not depend on its batch, so those of unchanged rows still hold."""
    patched = {}
    for field in fields(Answers):
        if (values := getattr(answers, field.name)) is not None:
            patched[field.name] = values.copy()
            patched[field.name][rows] = getattr(new, field.name)
    return Answers(**patched)
