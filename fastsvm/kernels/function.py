"""One record for each kernel, and the one formula that the tile evaluates them all by.

Other code reads a record's attributes, and never asks for its name. To add a kernel that fits `Formula`, add its
class here, as a direct subclass of Kernel, and its name to `settings.KERNELS`. Its bounds, layouts and precision
follow from its formula.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from fastsvm.errors import SettingsError
from fastsvm.settings import Settings

# What the tile sums over the features of two rows x and y.
DOT = 0  # x y
OVERLAP = 1  # min(|x|, |y|) where the signs agree, so that |x - y| = |x| + |y| - 2 overlap
SQUARES = 2  # (x - y)^2
ABSOLUTE = 3  # |x - y|

PRODUCTS = (DOT, OVERLAP)  # a feature adds nothing unless both rows have it
DIFFERENCES = (SQUARES, ABSOLUTE)
NORM_POWERS = {DOT: 2, SQUARES: 2, OVERLAP: 1, ABSOLUTE: 1}  # of the norm that bounds each metric

# The curve that it then applies.
EXP2 = 0  # 2 to the power of the argument
POWER = 1  # the argument to the power of `degree`
TANH = 2
CURVES = (EXP2, POWER, TANH)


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
    """A kernel with its parameters settled. Each kind is a subclass."""

    gamma: float = 1.0
    degree: int = 3
    coef0: float = 0.0
    function: Callable[[Any, Any], Any] | None = None  # the user's own

    name: ClassVar[str]
    parameters: ClassVar[tuple[str, ...]] = ()  # those of degree, gamma and coef0 that it has
    radial: ClassVar[bool] = False  # exp(-rate * distance), and so the same wherever the origin is
    norm_power: ClassVar[int] = 2  # a row's norm is the sum of |x| to this power; see NORM_POWERS
    has_hyperplane: ClassVar[bool] = False  # w lies in the space of the features, where it can be kept
    is_given: ClassVar[bool] = False  # the user supplies the values, so there is no formula
    is_precomputed: ClassVar[bool] = False  # a row holds its own values against the training rows

    @staticmethod
    def of(settings: Settings) -> "Kernel":
        """A rule for gamma, which only the data can settle, stands as 1."""
        if callable(settings.kernel):
            return UserKernel(function=settings.kernel)
        gamma = 1.0 if isinstance(settings.gamma, str) else float(settings.gamma)
        return kernel_named(settings.kernel, gamma, int(settings.degree), float(settings.coef0))

    def formula(self, direct: bool) -> Formula:
        """How the tile computes this kernel.

        A distance has two forms. With `direct` it comes from differences, and never cancels. Otherwise it may come
        from norms and a product, which is faster. A kernel that has only one form ignores `direct`.
        """
        raise NotImplementedError(f"The tile cannot compute the {self.name} kernel.")

    @property
    def is_semidefinite(self) -> bool:
        """Whether every Gram matrix is, so that the KKT conditions prove a global optimum."""
        return True

    @property
    def is_homogeneous(self) -> bool:
        """Whether gamma only multiplies the kernel by a constant, which C can do as well."""
        return False

    def size(self, norm: float) -> float:
        """About how large K(x, x) is for a row of this norm."""
        return 1.0


class Rbf(Kernel):
    """exp(-gamma |x - y|^2)"""

    name = "rbf"
    parameters = ("gamma",)
    radial = True

    def formula(self, direct: bool) -> Formula:
        rate = self.gamma * math.log2(math.e)
        return Formula(SQUARES, EXP2, -rate) if direct else Formula(DOT, EXP2, 2 * rate, -rate)


class Linear(Kernel):
    """x . y"""

    name = "linear"
    has_hyperplane = True

    def formula(self, direct: bool) -> Formula:
        return Formula(DOT, POWER, 1.0)


class Polynomial(Kernel):
    """(gamma x . y + coef0)^degree"""

    name = "poly"
    parameters = ("degree", "gamma", "coef0")

    def formula(self, direct: bool) -> Formula:
        return Formula(DOT, POWER, self.gamma, constant=self.coef0, degree=self.degree)

    @property
    def is_semidefinite(self) -> bool:
        return self.coef0 >= 0

    @property
    def is_homogeneous(self) -> bool:
        return self.coef0 == 0

    def size(self, norm: float) -> float:
        return (self.gamma * norm + abs(self.coef0)) ** self.degree


class Sigmoid(Kernel):
    """tanh(gamma x . y + coef0)"""

    name = "sigmoid"
    parameters = ("gamma", "coef0")

    def formula(self, direct: bool) -> Formula:
        return Formula(DOT, TANH, self.gamma, constant=self.coef0)

    @property
    def is_semidefinite(self) -> bool:
        return False


class Laplacian(Kernel):
    """exp(-gamma times the L1 distance)"""

    name = "laplacian"
    parameters = ("gamma",)
    radial = True
    norm_power = 1

    def formula(self, direct: bool) -> Formula:
        rate = self.gamma * math.log2(math.e)
        return Formula(ABSOLUTE, EXP2, -rate) if direct else Formula(OVERLAP, EXP2, 2 * rate, -rate)


class Precomputed(Kernel):
    """The feature matrix is the Gram matrix itself."""

    name = "precomputed"
    is_given = True
    is_precomputed = True


class UserKernel(Kernel):
    """`function` takes two matrices, and returns the values between their rows."""

    name = "callable"
    is_given = True


KERNEL_KINDS = {kind.name: kind for kind in Kernel.__subclasses__()}


def kernel_named(name: str, gamma: float = 1.0, degree: int = 3, coef0: float = 0.0) -> Kernel:
    """The record of the kernel with this name."""
    if name not in KERNEL_KINDS:
        raise SettingsError(f"There is no kernel named {name!r}.")
    return KERNEL_KINDS[name](gamma, degree, coef0)
