"""From a batch of scaled rows to their contributions."""

import numpy as np

from fastsvm.arrays import Array, Matrix, csr, positions_in
from fastsvm.explain.columns import UserColumns
from fastsvm.explain.contests import Contests
from fastsvm.explain.contributions import Contributions, nonzero_entries
from fastsvm.explain.reference import Differences, Reference
from fastsvm.explain.shapley import ProductShapley
from fastsvm.kernels.domain import unseen_norms
from fastsvm.model.model import Model
from fastsvm.model.scoring import scores_of_any_width
from fastsvm.runtime.threads import Threads


class Explainer:
    """What all batches share."""

    def __init__(self, model: Model, threads: Threads) -> None:
        self.model = model
        self.threads = threads
        self.columns = UserColumns(model.encoding)
        self.reference = Reference(model)
        self.reference_scores = self._scores(self.reference.as_matrix())
        kind = _LinearShapley if model.kernel.has_hyperplane else ProductShapley
        self.shapley = kind(model, self.reference)

    def _scores(self, matrix: Matrix) -> Array:
        return scores_of_any_width(self.model.scorer, matrix, self.model.encoding.width, self.threads)

    def explain(self, scaled: Matrix) -> Contributions:
        model = self.model
        count = scaled.shape[0]
        scores = self._scores(scaled)
        contests = Contests.of(model, scores, self.threads)
        scaled, damping = self._without_unseen(scaled)
        moved = self.reference.differences(scaled)

        # A cell is a run of entries with the same row and column.
        rows = moved.rows()
        columns = self.columns.of_features(moved.features)
        firsts = np.flatnonzero(np.diff(rows, prepend=-1) | np.diff(columns, prepend=-1))
        rows = rows[firsts]
        columns = columns[firsts]
        effects = np.empty(0)
        if firsts.size:
            effects = self.shapley.effects(moved, np.append(firsts, moved.features.size), contests, self.threads)

        offset, spread = model.target_scaling
        intercepts = contests.combine(model.machines.intercepts[None])
        base = contests.combine(self.reference_scores)
        base = np.where(damping < 1, intercepts + damping * (base - intercepts), base)
        found = Contributions(
            self.columns.names,
            offset + spread * base,
            self._table(count, rows, columns, spread * damping[rows] * effects),
            offset + spread * contests.combine(scores),
            notes=self.reference.notes,
        )
        if contests.winners is None or model.classes is None:
            return found
        return found._replace(predicted=model.classes[contests.winners], runner_up=model.classes[contests.runners_up])

    def _without_unseen(self, scaled: Matrix) -> tuple[Matrix, Array]:
        """The features of training, and the factor by which any later ones shrink all of a row's kernel values.

        Those are no columns of the model, so the reference is given them too, and they count in the base.
        """
        kernel = self.model.kernel
        width = self.model.encoding.width
        damping = np.ones(scaled.shape[0])
        if isinstance(scaled, np.ndarray) or scaled.shape[1] == width:
            return scaled, damping
        if kernel.radial:
            damping = np.exp(-kernel.gamma * unseen_norms(kernel, scaled, width))
        return scaled[:, :width], damping

    def _table(self, count: int, rows: Array, columns: Array, effects: Array) -> Matrix:
        shape = count, self.columns.count
        if self.columns.are_wide:
            return csr((effects, columns, rows.searchsorted(np.arange(count + 1))), shape)
        table = np.zeros(shape)
        table[rows, columns] = effects
        return table


class _LinearShapley:
    """A linear score is a sum over the features, so each one's effect is its weight times its difference."""

    def __init__(self, model: Model, _: Reference) -> None:
        self.width = model.encoding.width
        w = model.machines.hyperplanes()
        machines, features, weights = nonzero_entries(w if isinstance(w, np.ndarray) else csr(w))
        self.keys = machines * self.width + features
        self.weights = np.append(weights, 0.0)

    def effects(self, moved: Differences, first_entries: Array, contests: Contests, _: Threads) -> Array:
        """As `ProductShapley.effects`."""
        rows = moved.rows()
        keys = contests.machines[rows] * self.width + moved.features[:, None]
        weights = (contests.signs[rows] * self.weights[positions_in(self.keys, keys)]).sum(axis=1)
        return np.add.reduceat(weights * moved.values, first_entries[:-1])
