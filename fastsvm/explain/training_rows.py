"""Telling whether rows that a model is judged on are those that it was trained on."""

import numpy as np

from fastsvm.arrays import Array, Matrix
from fastsvm.model.model import Model
from fastsvm.preprocess.fingerprint import fingerprint, row_keys

MOST_ROWS = 4  # times the training rows; of a longer file, those would be a small part
LEAST_VECTORS = 5
LEAST_DISTINCT = 0.8  # of the rows. With few different rows, any file holds all the support vectors


class TrainingRowsCheck:
    """Takes a file's rows a batch at a time."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self._parts: list[tuple[Array, Array, Array]] = []
        self._count = 0

    def add(self, matrix: Matrix, actual: Array, weights: Array) -> None:
        """`matrix` is unscaled."""
        self._count += matrix.shape[0]
        if self.model.fingerprint and self._count <= MOST_ROWS * self.model.report.n_samples:
            self._parts.append((row_keys(self.model.scaled(matrix)), actual, weights))
        else:
            self._parts.clear()

    def is_training_data(self) -> bool:
        """The same rows in the same order, with the same targets and weights."""
        model = self.model
        if not self._parts:
            return False
        keys, actual, weights = map(np.concatenate, zip(*self._parts, strict=True))
        if model.class_weights is not None:
            weights = weights * np.append(model.class_weights, 0.0)[actual]
        offset, spread = model.target_scaling
        target = (actual - offset) / spread if model.has_target else np.zeros(keys.size)
        return fingerprint(keys, target, weights) == model.fingerprint

    def warnings(self) -> list[str]:
        advice = "so these scores flatter the model. Use other rows, or train with --holdout or --cv."
        if self.is_training_data():
            return [f"This is the training data, {advice}"]
        if self._holds_every_vector():
            return [f"This data holds every support vector, as the training data does, {advice}"]
        return []

    def _holds_every_vector(self) -> bool:
        """As a shuffled or longer copy of the training file does."""
        machines = self.model.machines
        if not self._parts or machines.dual is None or machines.vector_count < LEAST_VECTORS:
            return False
        keys = np.concatenate([part[0] for part in self._parts])
        distinct = np.unique(keys)
        return distinct.size >= LEAST_DISTINCT * keys.size and bool(np.isin(row_keys(machines.vectors), distinct).all())
