"""The kernel functions, and the one formula that the tile evaluates them all by."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from fastsvm.settings import Settings

# What the tile sums over the features of two rows x and y.
DOT = 0  # x y
OVERLAP = 1  # min(|x|, |y|) where the signs agree, so that |x - y| = |x| + |y| - 2 overlap
SQUARES = 2  # (x - y)^2
ABSOLUTE = 3  # |x - y|

# What it then applies.
EXP2, POWER, TANH = 0, 1, 2


class Formula(NamedTuple):
    """K(x, y) = curve(scale * metric(x, y) + norm_weight * (norm(x) + norm(y)) + constant)"""

    metric: int
    curve: int
    scale: float
    norm_weight: float = 0.0
    constant: float = 0.0
    degree: int = 1


@dataclass(frozen=True)
class Kernel:
    """A kernel with its parameters settled. `name` is "callable" where `function` gives the values."""

    name: str
    gamma: float = 1.0
    degree: int = 3
    coef0: float = 0.0
    function: Callable[[Any, Any], Any] | None = None

    @classmethod
    def of(cls, settings: Settings) -> "Kernel":
        if callable(settings.kernel):
            return cls("callable", function=settings.kernel)
        return cls(settings.kernel, float(settings.gamma), int(settings.degree), float(settings.coef0))

    @property
    def radial(self) -> bool:
        """Whether it is exp(-gamma * distance), and so the same wherever the origin is."""
        return self.name in ("rbf", "laplacian")

    @property
    def norm_power(self) -> int:
        """A row's norm is the sum of |x| to this power."""
        return 1 if self.name == "laplacian" else 2

    def formula(self, direct: bool) -> Formula:
        """`direct` takes a distance from differences: slower than from norms and a product, but it never cancels."""
        if self.radial:
            rate = self.gamma * math.log2(math.e)
            if direct:
                return Formula(SQUARES if self.name == "rbf" else ABSOLUTE, EXP2, -rate)
            return Formula(DOT if self.name == "rbf" else OVERLAP, EXP2, 2 * rate, -rate)
        if self.name == "linear":
            return Formula(DOT, POWER, 1.0)
        return Formula(DOT, POWER if self.name == "poly" else TANH, self.gamma, 0.0, self.coef0, self.degree)
