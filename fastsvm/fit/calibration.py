"""Probabilities: each machine's scores for rows that it was not trained on, and a sigmoid fitted to those.

The folds are fitted as the model is, class weights included. The sigmoid sees only the rows' own weights, so that it
describes the real frequencies of the classes.
"""

import numpy as np

from fastsvm.arrays import Array
from fastsvm.fit.examples import Examples, Fitted
from fastsvm.fit.folds import deal
from fastsvm.fit.formulations import Formulation
from fastsvm.fit.sigmoid import fit_sigmoids
from fastsvm.fit.solving import Solver
from fastsvm.kernels.features import HasFeatures
from fastsvm.kernels.lazy import paired_sums
from fastsvm.segments import Segments
from fastsvm.solver.solution import CONVERGED, NO_MARGIN, Stopping

FOLDS = 3
LEAST_PER_CLASS = 2  # a lone row cannot be both held out and trained on
FOLD_TOL = 0.1  # scores this close are plenty to fit a sigmoid's two parameters
# A fold leaves out the examples whose margin in the whole solution is beyond the first of these limits that still
# leaves it enough. With few examples, the boundary moves far when some are held out. Starting at 1.3 costs 5% in loss.
FOLD_MARGINS = (2.0, 4.0, 8.0, np.inf)
ENOUGH_EXAMPLES = 200
# Where no fold has scored a row, its training score stands in, less some of what its own multiplier adds to it.
# These gave a log loss mostly within 10% of that from folds, on the cases of bench/probabilities.py.
OWN_PULL = 0.25  # per unit of alpha
MOST_OWN_PULL = 1.5
# The plain training scores serve where the others give a slope, per standard deviation, below one of these.
WEAKEST_STAND_INS = 0.25  # the multipliers of a fit that stopped early can be so large that the pull hides the signal
REVERSED = -0.5  # as when a row that stands for many is held out while the same row with the other label stays in


def calibrate(
    formulation: Formulation,
    solver: Solver,
    examples: Examples,
    whole: Fitted,
    copies: Examples,
    places: Array,
    row_weights: Array,
) -> Fitted:
    """`whole` with its sigmoids, and with the status of any fold that did not converge.

    `copies` are the examples before equal rows were merged. Each has its place among `examples`, and its own weight.
    """
    segments = copies.segments
    is_positive = copies.target > 0
    beta = whole.by_example(examples)
    own_scores = _scores(solver, whole, examples.segments.owners, examples.rows)
    own_pull = (OWN_PULL * beta / whole.divisors[examples.segments.owners]).clip(-MOST_OWN_PULL, MOST_OWN_PULL)
    scores = (own_scores - own_pull)[places]
    is_held_out = np.zeros(places.size, np.bool_)
    statuses = whole.statuses.copy()

    positives = segments.totals(is_positive)
    has_folds = np.minimum(positives, segments.sizes - positives) >= LEAST_PER_CLASS
    has_folds &= np.isfinite(whole.violations)  # a machine without a margin has none in a fold either
    if has_folds.any():
        folds = deal(2 * segments.owners + is_positive, FOLDS, np.random.default_rng(formulation.settings.seed))
        kept = copies.weights * has_folds[segments.owners]
        weights = np.array([np.bincount(places, kept * (folds != fold), beta.size) for fold in range(FOLDS)])
        if not formulation.has_fixed_mass:  # examples far outside the margin stay outside it in a fold
            weights *= _are_near(own_scores * examples.target, examples.segments)
        fold_fits = _FoldFits(formulation, solver, examples, beta, weights)
        scored, fold_scores = fold_fits.scores(examples.rows[places], segments.owners, folds)
        scores[scored] = fold_scores
        is_held_out[scored] = True
        np.maximum.at(statuses, fold_fits.numbers % segments.count, fold_fits.statuses)

    stand_for_many = (segments.sizes > examples.segments.sizes) | (row_weights.max() > row_weights.min())
    least_slopes = np.where(stand_for_many, REVERSED, -np.inf)
    least_slopes[segments.totals(~is_held_out) > 0] = WEAKEST_STAND_INS
    sigmoids = fit_sigmoids(segments, scores, own_scores[places], least_slopes, is_positive, row_weights)
    return whole._replace(statuses=statuses, sigmoids=sigmoids)


def _are_near(margins: Array, segments: Segments) -> Array:
    """Which examples the folds keep; see FOLD_MARGINS."""
    is_near = np.zeros(margins.size, np.bool_)
    for limit in FOLD_MARGINS:
        needs_more = segments.totals(is_near) < ENOUGH_EXAMPLES
        is_near |= needs_more[segments.owners] & (margins < limit)
    return is_near


class _FoldFits:
    """All folds of all machines as one batch, less those that have lost a class.

    Machine m's fold f has the number f * machines + m. Each starts from the whole solution, and has no proof.
    """

    def __init__(
        self, formulation: Formulation, solver: Solver, examples: Examples, beta: Array, weights: Array
    ) -> None:
        """`weights` has a row for each fold."""
        self.solver = solver
        self.machines = examples.segments.count
        folds, kept = np.nonzero(weights)
        numbers = folds * self.machines + examples.segments.owners[kept]
        sides = 2 * numbers + (examples.target[kept] > 0)
        class_sizes = np.bincount(sides, minlength=2 * FOLDS * self.machines).reshape(-1, 2)
        has_both = class_sizes.min(axis=1) > 0
        self.numbers = has_both.nonzero()[0]
        self.statuses = np.zeros(0, np.int64)
        if not self.numbers.size:
            return

        folds = folds[has_both[numbers]]
        kept = kept[has_both[numbers]]
        segments = Segments(class_sizes[has_both].sum(axis=1))
        rest = Examples(segments, examples.rows[kept], examples.target[kept], weights[folds, kept])
        guess = beta / formulation.bounds(examples.weights) if formulation.has_bounds else beta
        stopping = Stopping(max(formulation.settings.tol, FOLD_TOL), formulation.settings.max_iter, proof=False)
        solution = solver.solve(formulation.pose(rest, solver.gram, guess[kept]), stopping)
        self.is_usable = solution.statuses == CONVERGED
        self.statuses = np.where(solution.statuses == NO_MARGIN, CONVERGED, solution.statuses)  # that is its answer
        self.fitted = formulation.read(rest, solution, stopping.tol)

    def scores(self, rows: Array, machines: Array, folds: Array) -> tuple[Array, Array]:
        """The places of the rows whose fold has converged, and their scores in that fold of their machine."""
        if not self.numbers.size or not self.is_usable.any():
            return np.empty(0, np.int64), np.empty(0)
        place_of = np.full(FOLDS * self.machines, -1)
        place_of[self.numbers[self.is_usable]] = self.is_usable.nonzero()[0]
        owners = place_of[folds * self.machines + machines]
        scored = np.concatenate([((folds == fold) & (owners >= 0)).nonzero()[0] for fold in range(FOLDS)])
        return scored, _scores(self.solver, self.fitted, owners[scored], rows[scored])


def _scores(solver: Solver, fitted: Fitted, owners: Array, rows: Array) -> Array:
    """Of each row by the machine that owns it. The owners rise."""
    gram = solver.gram
    threads = solver.threads
    _, sources, weights = fitted.support
    machines = np.arange(fitted.intercepts.size + 1)
    edges = owners.searchsorted(machines)
    source_edges = fitted.support.owners.searchsorted(machines)
    scores = fitted.intercepts[owners]
    if solver.is_gram_shared:
        return scores + paired_sums(gram, rows, edges, sources, source_edges, weights, threads)
    for machine in np.flatnonzero(np.diff(edges)):
        own = slice(edges[machine], edges[machine + 1])
        if fitted.primal_w[machine] is not None:
            assert isinstance(gram, HasFeatures)
            scores[own] += gram.features(rows[own], 0.0, threads).project(fitted.primal_w[machine])
            continue
        support = slice(source_edges[machine], source_edges[machine + 1])
        float32_will_do = gram.float32_error() * max(1.0, np.abs(weights[support]).sum()) < 10
        dtype = np.float32 if float32_will_do else np.float64
        scores[own] += gram.sums(rows[own], sources[support], weights[support], dtype, threads)[:, 0]
    return scores
