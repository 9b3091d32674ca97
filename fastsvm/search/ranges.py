"""Where to look for C and gamma: the values given, or powers of 2 around a centre that suits the data's scale."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastsvm.errors import SettingsError
from fastsvm.fit.formulations import formulation_of
from fastsvm.fit.preparation import Prepared, prepare
from fastsvm.kernels.function import ABSOLUTE, Kernel
from fastsvm.preprocess.moments import column_moments, target_moments
from fastsvm.search.cross_validation import whole
from fastsvm.search.held_out import Source
from fastsvm.search.plan import Plan
from fastsvm.settings import Settings

# The first values, as powers of 2 times the centre. Dot-product kernels grow without bound, and are slow at large C.
RADIAL_CS = (-2, 0, 2, 4, 6)
RADIAL_GAMMAS = (-4, -2, 0, 2, 4)
PRODUCT_CS = (-4, -2, 0, 2, 4)
PRODUCT_GAMMAS = (-4, -2, 0)
SCOUTS = (6, 8)  # a pattern finer than all the first gammas leaves no slope to climb; these find it
REACH = 16  # the furthest from the centre that a range widens, in powers of 2
SAMPLE = 1000  # rows that typical distances and norms are measured on


@dataclass(frozen=True)
class Axis:
    values: Sequence[Any]
    centre: float | None = None  # None for given values, which are never added to
    scouts: Sequence[float] = ()  # far values, to be tried at one value of the other parameter

    @classmethod
    def around(cls, centre: float, powers: Sequence[int], scouts: Sequence[int] = ()) -> "Axis":
        """Nearest to the centre first, so that a tie goes to the most ordinary value."""
        centre = 2.0 ** round(math.log2(min(max(centre, 1e-80), 1e80)))
        return cls(
            [centre * 2.0**power for power in sorted(powers, key=abs)],
            centre,
            [centre * 2.0**power for power in scouts],
        )

    def step(self, value: Any, powers: int) -> Any:
        """The value that many powers of 2 away, or the next given one. At the end of the range, the value itself."""
        if self.centre is None:
            return self.values[min(max(self.values.index(value) + int(np.sign(powers)), 0), len(self.values) - 1)]
        return value * 2.0**powers if abs(math.log2(value / self.centre) + powers) <= REACH else value


def tuned_parameters(settings: Settings, plan: Plan) -> tuple[str, ...]:
    """Which of C and gamma a model with these settings has."""
    own = (*formulation_of(settings).parameters, *Kernel.of(settings).parameters)
    if plan.Cs and "C" not in own:
        raise SettingsError(f"The {settings.formulation} has no C. Leave its values out.")
    if plan.gammas and "gamma" not in own:
        raise SettingsError("This kernel has no gamma. Leave its values out, or choose another kernel.")
    names = tuple(name for name in ("C", "gamma") if name in own)
    if not names:
        raise SettingsError(
            f"With this kernel the {settings.formulation} has neither C nor gamma to tune. "
            "For its score, use train --cv."
        )
    return names


def axes(source: Source, settings: Settings, plan: Plan) -> tuple[Axis, Axis]:
    """Of C and of gamma. A parameter that the model lacks keeps its one value from the settings."""
    names = tuned_parameters(settings, plan)
    Cs = Axis(list(dict.fromkeys(plan.Cs)) or [settings.C])
    gammas = Axis(list(dict.fromkeys(plan.gammas)) or [1.0])
    finds_c = "C" in names and not plan.Cs
    finds_gamma = "gamma" in names and not plan.gammas
    if not finds_c and not finds_gamma:
        return Cs, gammas
    data = prepare(whole(source), replace(settings, gamma="variance"))
    kernel = Kernel.of(data.settings)
    rows = np.random.default_rng(settings.seed).choice(np.flatnonzero(data.weights), SAMPLE)
    if finds_gamma and kernel.radial:
        gammas = Axis.around(_usual_gamma(data, kernel, rows), RADIAL_GAMMAS, SCOUTS)
    elif finds_gamma:
        gammas = Axis.around(kernel.gamma, PRODUCT_GAMMAS)
        if kernel.is_homogeneous and finds_c:
            gammas = Axis(gammas.values[:1])
    if finds_c:
        if not isinstance(gammas.values[0], str):
            kernel = replace(kernel, gamma=gammas.values[0])
        Cs = Axis.around(_usual_c(data, kernel, rows), RADIAL_CS if kernel.radial else PRODUCT_CS)
    return Cs, gammas


def _usual_gamma(data: Prepared, kernel: Kernel, rows: Any) -> float:
    """Two typical rows then have a radial kernel value of about exp(-2)."""
    if kernel.formula(direct=True).metric != ABSOLUTE:
        return kernel.gamma  # the rule for gamma estimates the other distances from the columns' moments
    distance = abs(data.matrix[rows[1:]] - data.matrix[rows[:-1]]).sum() / (rows.size - 1)
    return 2 / float(distance) if distance else 1.0


def _usual_c(data: Prepared, kernel: Kernel, rows: Any) -> float:
    """One alpha on its bound then moves its own row's score by about the target's spread."""
    is_in_own_units = data.classes is None and data.target_scaling == (0.0, 1.0)
    spread = target_moments(data.target, data.weights)[1] if is_in_own_units else 1.0
    return (spread or 1.0) / (_kernel_size(data, kernel, rows) or 1.0) / float(data.weights[data.weights > 0].mean())


def _kernel_size(data: Prepared, kernel: Kernel, rows: Any) -> float:
    """A typical K(x, x)."""
    if kernel.has_hyperplane:  # the intercept takes up the mean
        return float(column_moments(data.matrix, data.weights)[1].sum())
    if kernel.is_precomputed:
        return float(np.abs(data.matrix.diagonal()).mean())
    if kernel.is_given:
        return 1.0
    with np.errstate(over="ignore"):
        return float(kernel.size(np.median((data.matrix[rows] ** 2).sum(axis=1))))
