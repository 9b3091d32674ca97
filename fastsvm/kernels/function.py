"""One record for each kernel, and the one formula that the tile evaluates them all by.

Other code reads a record's attributes, and never asks for its name. To add a kernel that fits `Formula`, add its
class here, as a direct subclass of Kernel, and its name to `settings.KERNELS`. Its bounds, layouts and precision
follow from its formula.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from fastsvm.errors import SettingsError
from fastsvm.settings import Settings

if TYPE_CHECKING:  # the options are checked against these records before NumPy is loaded
    from fastsvm.arrays import Array

# What the tile sums over the features of two rows x and y.
DOT = 0  # x y
OVERLAP = 1  # min(|x|, |y|) where the signs agree, so that |x - y| = |x| + |y| - 2 overlap
SQUARES = 2  # (x - y)^2
ABSOLUTE = 3  # |x - y|
HARMONIC = 4  # x y / (x + y), so that the next is x + y - 4 harmonic. Both need x, y >= 0, and take 0 / 0 as 0
CHI_SQUARES = 5  # (x - y)^2 / (x + y)

PRODUCTS = (DOT, OVERLAP, HARMONIC)  # a feature adds nothing unless both rows have it
DIFFERENCES = (SQUARES, ABSOLUTE, CHI_SQUARES)
# Of the norm that bounds each metric.
NORM_POWERS = {DOT: 2, SQUARES: 2, OVERLAP: 1, ABSOLUTE: 1, HARMONIC: 1, CHI_SQUARES: 1}

# The curve that it then applies.
EXP2 = 0  # 2 to the power of the argument
POWER = 1  # the argument to the power of `degree`
TANH = 2
RATIO = 3  # the metric over the argument, which must be no smaller; 0 / 0 is 1
CURVES = (EXP2, POWER, TANH, RATIO)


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
    radial: ClassVar[bool] = False  # exp(-rate * distance), where the distance is a sum over the features
    is_ratio: ClassVar[bool] = False  # a product over the rows' norms, in which every feature of a row counts
    takes_amounts: ClassVar[bool] = False  # negative features are refused, and the origin may not move
    default_scale: ClassVar[str | None] = None  # where the usual scaling would spoil the features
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
    def ignores_origin(self) -> bool:
        """Whether the values stay the same when all rows are shifted alike."""
        return self.radial and not self.takes_amounts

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

    def spread(self, means: "Array", variances: "Array") -> float | None:
        """Half the mean distance between two rows, from each column's moments, where the variance cannot stand for it.

        The rules for gamma that look at the data take 1 over this.
        """
        return None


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


class ChiSquared(Kernel):
    """exp(-gamma times the sum of (x - y)^2 / (x + y)), for histograms"""

    name = "chi2"
    parameters = ("gamma",)
    radial = True
    norm_power = 1
    takes_amounts = True
    default_scale = "none"

    def formula(self, direct: bool) -> Formula:
        rate = self.gamma * math.log2(math.e)
        return Formula(CHI_SQUARES, EXP2, -rate) if direct else Formula(HARMONIC, EXP2, 4 * rate, -rate)

    def spread(self, means: "Array", variances: "Array") -> float:
        """Exact for a column with a gamma distribution, and for one that is seldom above zero."""
        varies = variances > 0
        means = means[varies]
        variances = variances[varies]
        return float((means / (1 + 2 * means * (means / variances))).sum())


class Tanimoto(Kernel):
    """x . y / (x . x + y . y - x . y), for fingerprints: of the bits that either has, the share that both have"""

    name = "tanimoto"
    is_ratio = True
    default_scale = "none"

    def formula(self, direct: bool) -> Formula:
        return Formula(DOT, RATIO, -1.0, norm_weight=1.0)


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
