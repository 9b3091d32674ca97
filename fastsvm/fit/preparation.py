"""From the user's examples and settings to the solver's: weights, classes, scaling, gamma and epsilon settled."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import compress
from typing import TYPE_CHECKING, Any

import numpy as np

from fastsvm.arrays import Array, Matrix
from fastsvm.errors import DataError, SettingsError
from fastsvm.fit.formulations import formulation_of
from fastsvm.kernels.function import Kernel
from fastsvm.limits import MAX_CLASSES, MAX_FEATURE_INDEX
from fastsvm.preprocess.encoding import Encoding
from fastsvm.preprocess.moments import column_moments, target_moments
from fastsvm.preprocess.scaling import Scaling, default_method, scale_training_rows
from fastsvm.settings import Settings
from fastsvm.tables.counts import Counts
from fastsvm.wording import quoted

if TYPE_CHECKING:
    from fastsvm.tables.dataset import Dataset


@dataclass(frozen=True, eq=False)
class TrainingData:
    """Rows as a file or an estimator gives them."""

    matrix: Matrix  # unscaled
    encoding: Encoding
    target: Array | None = None  # codes into `classes`, or values
    classes: Array | None = None
    weights: Array | None = None
    rows: Array | None = None  # the user's row numbers, where they are not 0, 1, ...
    owned: bool = False  # whether the matrix may be scaled in place

    @classmethod
    def of(cls, dataset: "Dataset", subset: Array | None = None, counts: Counts | None = None) -> "TrainingData":
        """The rows `subset` of a file, encoded by what those rows alone show."""
        encoding = dataset.learn_encoding(subset)
        columns = dataset.target, dataset.weights, dataset.rows
        target, weights, rows = (column if column is None or subset is None else column[subset] for column in columns)
        return cls(dataset.matrix(encoding, subset, counts), encoding, target, dataset.classes, weights, rows, True)


@dataclass(frozen=True, eq=False)
class Prepared:
    """The same rows as the solver is to see them, with every setting settled."""

    settings: Settings
    matrix: Matrix  # scaled
    encoding: Encoding
    scaling: Scaling | None
    target: Array  # class codes, scaled values, or zeros
    target_scaling: tuple[float, float]
    weights: Array  # the rows' own times their class's; a row of weight 0 takes no part
    classes: Array | None
    class_weights: Array | None
    rows: Array  # the user's row numbers

    @property
    def row_weights(self) -> Array:
        """Without the classes' weights."""
        return self.weights if self.class_weights is None else self.weights / self.class_weights[self.target]


def prepare(data: TrainingData, settings: Settings) -> Prepared:
    count = data.matrix.shape[0]
    if data.encoding.width > MAX_FEATURE_INDEX + 1:
        raise DataError(f"The data has {data.encoding.width:,} columns; the limit is {MAX_FEATURE_INDEX:,}.")
    row_weights = _row_weights(data.weights, count)
    target = np.zeros(count, np.int64) if data.target is None else data.target
    encoding = data.encoding
    classes = data.classes
    class_weights = None
    weights = row_weights
    if classes is not None:
        class_weights = _class_weights(settings.class_weight, classes, target, row_weights)
        weights = row_weights * class_weights[target]
        is_present = np.bincount(target, weights, classes.size) > 0
        _check_classes(classes[is_present])
        if not is_present.all():  # a class without weight is left out
            row_weights = np.where(weights > 0, row_weights, 0.0)
            target = np.maximum(is_present.cumsum() - 1, 0)[target]
            classes = classes[is_present]
            class_weights = class_weights[is_present]
            encoding = replace(
                encoding, spellings=encoding.spellings and tuple(compress(encoding.spellings, is_present))
            )
    if not weights.max() * min(settings.C, 1e100) < 1e150:
        raise DataError("The weights times C are so large that they overflow. Scale the weights down.")

    method = _chosen_scale(settings) or default_method(data.matrix, encoding)
    scaling = Scaling.learn(data.matrix, method, row_weights, encoding)
    matrix = data.matrix if scaling is None else scale_training_rows(data.matrix, scaling, data.owned)
    epsilon = settings.epsilon
    target_scaling = (0.0, 1.0)
    if settings.task == "regress":
        standardise = method not in ("range", "none")
        target, target_scaling, epsilon = _regression_target(target, row_weights, standardise, epsilon)
    gamma = _gamma(settings, matrix, row_weights)
    return Prepared(
        settings=replace(settings, gamma=gamma, epsilon=epsilon, scale=method, class_weight=None),
        matrix=matrix,
        encoding=encoding,
        scaling=scaling,
        target=target,
        target_scaling=target_scaling,
        weights=weights,
        classes=classes,
        class_weights=class_weights,
        rows=np.arange(count) if data.rows is None else data.rows,
    )


def _chosen_scale(settings: Settings) -> str | None:
    """The scaling that the user, the formulation or the kernel asks for. None leaves it to the data."""
    kernel = Kernel.of(settings)
    if kernel.takes_amounts and settings.scale in ("standard", "range"):
        raise SettingsError(
            f"--scale {settings.scale} makes features negative, which the {kernel.name} kernel cannot take. "
            "Leave --scale out."
        )
    return settings.scale or formulation_of(settings).default_scale or kernel.default_scale


def _row_weights(weights: Array | None, count: int) -> Array:
    if not count:
        raise DataError("There are no rows to train on.")
    if weights is None:
        return np.ones(count)
    if not ((weights >= 0) & (weights < np.inf)).all():
        raise DataError("Negative, NaN or infinite weights are not allowed.")
    if not weights.any():
        raise DataError("Every weight is zero. At least one row needs a weight above zero.")
    return weights


def _class_weights(given: Mapping[Any, float] | str | None, classes: Array, codes: Array, weights: Array) -> Array:
    if given is None:
        return np.ones(classes.size)
    if isinstance(given, str):  # balanced
        totals = np.bincount(codes, weights, classes.size)
        return totals.sum() / np.count_nonzero(totals) / np.where(totals > 0, totals, np.inf)
    labels = classes.tolist()
    unknown = [label for label in given if label not in labels]
    if unknown and len(given) - len(unknown) < len(labels):  # a fold may lack a class, but a slip leaves one unnamed
        raise DataError(f"class_weight names {unknown[:20]}, but the classes are {labels[:20]}.")
    return np.array([float(given.get(label, 1.0)) for label in labels])


def _check_classes(classes: Array) -> None:
    if classes.size < 2:
        found = f"1 class, {quoted(classes.tolist()[0])}" if classes.size else "no class"
        raise DataError(
            f"Classification needs two classes or more, but the rows with a weight above zero have {found}. "
            "Check the target; to learn one class, use --task outliers or OneClassSVM."
        )
    if classes.size > MAX_CLASSES:
        raise DataError(f"The target has {classes.size:,} classes; the limit is {MAX_CLASSES:,}. Is it a regression?")


def _regression_target(
    target: Array, weights: Array, standardise: bool, epsilon: float | None
) -> tuple[Array, tuple[float, float], float]:
    if not np.abs(target).max() < 1e100:
        raise DataError("The target's values are so large that they overflow. Scale them down.")
    if not standardise and epsilon is not None:
        return target, (0.0, 1.0), epsilon
    mean, deviation = target_moments(target, weights)
    scaling = (mean, deviation or 1.0) if standardise else (0.0, 1.0)
    return (target - scaling[0]) / scaling[1], scaling, 0.1 * deviation if epsilon is None else epsilon


def _gamma(settings: Settings, matrix: Matrix, weights: Array) -> float:
    if not isinstance(settings.gamma, str):
        return float(settings.gamma)
    kernel = Kernel.of(settings)
    if "gamma" not in kernel.parameters:
        return 1.0
    width = matrix.shape[1]
    if settings.gamma == "auto":
        return 1 / width
    with np.errstate(over="ignore", invalid="ignore"):  # such data is refused when the kernel is set up
        means, variances = column_moments(matrix, weights)
        total = float(variances.sum())
        if (spread := kernel.spread(means, variances)) is not None:
            total = spread
        elif settings.gamma == "scale" and means.size:  # the means' own spread counts too, with that of empty columns
            shifted = means - means[0]
            empty = width - means.size
            centre = (shifted.sum() - empty * means[0]) / width
            total += float(np.square(shifted - centre).sum() + empty * (means[0] + centre) ** 2)
    return 1 / total if 1e-300 < total < np.inf else 1.0
