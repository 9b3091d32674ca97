"""nu-SVC: the nearest points of the two classes' reduced convex hulls, scaled to margin 1."""

import warnings

import numpy as np

from fastsvm.arrays import Array
from fastsvm.errors import DataError
from fastsvm.fit.examples import Examples, Fitted, Support
from fastsvm.fit.formulations.base import Formulation, as_solved, at_margin_one, between_zero_and, start_from
from fastsvm.fit.formulations.conditions import Figures, Scored, violation_apart
from fastsvm.fit.preparation import Prepared
from fastsvm.kernels.gram import Gram
from fastsvm.solver.problem import Problem, margin_normalisation
from fastsvm.solver.solution import NO_MARGIN, STALLED, Solution
from fastsvm.wording import quoted


class NuSvc(Formulation):
    parameters = ("nu",)
    has_fixed_mass = True

    @property
    def nu(self) -> float:
        assert self.settings.nu is not None
        return self.settings.nu

    def check(self, data: Prepared) -> None:
        """Each class must be able to carry half of nu times a pair's weight.

        Where only the class weights prevent that, they are obeyed: the pair is fitted at the largest nu that it allows.
        """
        assert data.classes is not None and data.class_weights is not None
        totals = np.bincount(data.target, data.weights)
        if self.settings.multiclass == "ovr" and totals.size > 2:
            self._check_against_rest(data, totals)
            return
        largest = _largest_nu(totals)
        if self.nu <= largest * (1 + 1e-12):
            return
        light, heavy = map(quoted, data.classes[[totals.argmin(), totals.argmax()]].tolist())
        digits = 10.0 ** (3 - np.floor(np.log10(largest)))
        cause = (
            f"class {light} weighs {totals.min():g} and class {heavy} {totals.max():g}, "
            f"so the largest feasible nu is {np.floor(largest * digits + 1e-9) / digits:g}"
        )
        if self.nu > _largest_nu(totals / data.class_weights):
            raise DataError(f"The specified nu is infeasible: {cause}. Lower nu, or balance the class weights.")
        warnings.warn(f"With the class weights, {cause}. That is used for them.", stacklevel=2)

    def _check_against_rest(self, data: Prepared, totals: Array) -> None:
        assert data.classes is not None and data.class_weights is not None
        unweighted = totals / data.class_weights
        rest = unweighted.sum() - unweighted
        largest = 2 * np.minimum(totals, rest) / (totals + rest)
        if self.nu > largest.min() * (1 + 1e-12):
            name = quoted(data.classes.tolist()[largest.argmin()])
            raise DataError(
                f"The specified nu is infeasible: for class {name} against the rest, "
                f"it can be at most {largest.min():.4g}. Lower nu, or use pairs of classes."
            )

    def bounds(self, weights: Array) -> Array:
        return weights

    def pose(self, examples: Examples, gram: Gram, guess: Array | None) -> Problem:
        segments, rows, y, weights = examples
        lower, upper = between_zero_and(y * weights)
        mass = self._mass(segments.totals(upper), -segments.totals(lower))
        normalisation = margin_normalisation(segments.count, mass, 0.0)
        start = start_from(guess, weights)
        problem = Problem(segments, rows, np.zeros(rows.size), lower, upper, start, y < 0, normalisation)
        return problem.make_feasible(mass / 2, mass / -2)

    def _mass(self, positive: Array, negative: Array) -> Array:
        """The sum of alpha, for classes of these weights. Class weights can leave less than nu asks."""
        return np.minimum(self.nu * (positive + negative), 2 * np.minimum(positive, negative))

    def read(self, examples: Examples, solution: Solution, tolerance: float) -> Fitted:
        has_no_margin = solution.statuses == NO_MARGIN
        margin = np.where(has_no_margin, 1.0, solution.margin)
        rho, margin = self._widened(examples, solution.rho, margin)
        fitted = at_margin_one(as_solved(examples, solution, tolerance, solution.beta, rho), margin)
        return _by_majority(examples, fitted, has_no_margin) if has_no_margin.any() else fitted

    def _widened(self, examples: Examples, rho: Array, margin: Array) -> tuple[Array, Array]:
        """The boundary's error and the margin, where class weights may ask for more than the largest feasible nu.

        The light class is then wholly at its bound, so any wider margin on its side is optimal too. It widens by the
        factor that was asked for in excess, so that heavier weights keep moving the boundary.
        """
        segments, _, y, weights = examples
        positive = segments.totals(weights * (y > 0))
        negative = segments.totals(weights * (y < 0))
        wider = margin * self.nu * (positive + negative) / (2 * np.minimum(positive, negative))
        from_heavy_side = np.where(positive < negative, rho[:, 1] + wider, rho[:, 0] - wider)
        middle = (rho[:, 0] + rho[:, 1]) / 2
        return np.where(wider > margin, from_heavy_side, middle), np.maximum(wider, margin)

    def figures(self, scored: Scored) -> Figures:
        room = scored.y * scored.f - 1
        half_norm = scored.half_norm()
        mass = self._mass(scored.total(scored.bound * (scored.y > 0)), scored.total(scored.bound * (scored.y < 0)))
        return Figures(
            room=room,
            wrong_sign=-scored.y * scored.beta,
            violation=violation_apart(*scored.extremes_by_class()),
            primal=half_norm + scored.loss(room) - mass,
            dual=-half_norm,
            residual=np.maximum(np.abs(scored.total(scored.beta)), np.abs(scored.alpha_sum() - mass)),
        )


def _largest_nu(class_totals: Array) -> float:
    return 2 * class_totals.min() / (class_totals.min() + class_totals.max())


def _by_majority(examples: Examples, fitted: Fitted, has_no_margin: Array) -> Fitted:
    """Where the reduced hulls overlap, w is 0, which no factor brings to margin 1. The heavier class then wins."""
    heavier = np.where(examples.segments.totals(examples.weights * examples.target) >= 0, 1.0, -1.0)
    is_kept = ~has_no_margin[fitted.support.owners]
    return fitted._replace(
        support=Support._make(array[is_kept] for array in fitted.support),
        intercepts=np.where(has_no_margin, heavier, fitted.intercepts),
        divisors=np.where(has_no_margin, 1.0, fitted.divisors),
        statuses=np.where(has_no_margin, STALLED, fitted.statuses),
        dual_objectives=np.where(has_no_margin, 0.0, fitted.dual_objectives),
        violations=np.where(has_no_margin, np.inf, fitted.violations),
        violation_bounds=np.where(has_no_margin, np.inf, fitted.violation_bounds),
        gaps=np.where(has_no_margin, np.inf, fitted.gaps),
    )


FORMULATION = NuSvc
