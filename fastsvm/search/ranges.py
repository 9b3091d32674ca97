"""Where to look for C and gamma: the values given, or powers of 2 around a centre that suits the data's scale."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastsvm.fit.preparation import Prepared, prepare
from fastsvm.preprocess.moments import column_moments
from fastsvm.search.cross_validation import whole
from fastsvm.search.held_out import Source
from fastsvm.search.plan import Plan
from fastsvm.settings import Settings

# The first values, as powers of 2 times the centre. Dot-product kernels grow without bound, and are slow at large C.
RADIAL_CS, RADIAL_GAMMAS = (-2, 0, 2, 4, 6), (-4, -2, 0, 2, 4)
PRODUCT_CS, PRODUCT_GAMMAS = (-4, -2, 0, 2, 4), (-4, -2, 0)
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


def axes(source: Source, settings: Settings, plan: Plan) -> tuple[Axis, Axis]:
    """Of C and of gamma. A parameter that the model lacks keeps its one value from the settings."""
    names = plan.parameters(settings)
    Cs, gammas = Axis(list(dict.fromkeys(plan.Cs)) or [settings.C]), Axis(list(dict.fromkeys(plan.gammas)) or [1.0])
    finds_c, finds_gamma = "C" in names and not plan.Cs, "gamma" in names and not plan.gammas
    if not finds_c and not finds_gamma:
        return Cs, gammas
    data, radial = prepare(whole(source), replace(settings, gamma="variance")), settings.kernel in ("rbf", "laplacian")
    rows = np.random.default_rng(settings.seed).choice(np.flatnonzero(data.weights), SAMPLE)
    if finds_gamma:
        # Without its constant, the poly kernel is a multiple of itself at any gamma, and C alone covers that.
        is_redundant = settings.kernel == "poly" and settings.coef0 == 0 and finds_c
        gammas = Axis.around(_usual_gamma(data, rows), RADIAL_GAMMAS if radial else PRODUCT_GAMMAS, SCOUTS * radial)
        gammas = Axis(gammas.values[:1]) if is_redundant else gammas
    if finds_c:
        gamma = data.settings.gamma if isinstance(gammas.values[0], str) else gammas.values[0]
        Cs = Axis.around(_usual_c(data, rows, gamma), RADIAL_CS if radial else PRODUCT_CS)
    return Cs, gammas


def _usual_gamma(data: Prepared, rows: Any) -> float:
    """Two typical rows then have a radial kernel value of about exp(-2)."""
    if data.settings.kernel != "laplacian":
        return float(data.settings.gamma)
    distance = abs(data.matrix[rows[1:]] - data.matrix[rows[:-1]]).sum() / (rows.size - 1)
    return 2 / float(distance) if distance else 1.0


def _usual_c(data: Prepared, rows: Any, gamma: Any) -> float:
    """One alpha on its bound then moves its own row's score by about the target's spread."""
    settings, size, spread = data.settings, 1.0, 1.0
    if settings.kernel == "linear":
        size = column_moments(data.matrix, data.weights)[1].sum()
    elif settings.kernel == "precomputed":
        size = np.abs(data.matrix.diagonal()).mean()
    elif settings.kernel == "poly":
        with np.errstate(over="ignore"):
            size = (gamma * np.median((data.matrix[rows] ** 2).sum(axis=1)) + abs(settings.coef0)) ** settings.degree
    if settings.task == "regress":
        spread = math.sqrt(column_moments(data.target[:, None], data.weights)[1][0])
    return (spread or 1.0) / (float(size) or 1.0) / float(data.weights[data.weights > 0].mean())
