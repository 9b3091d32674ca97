import numpy as np
import pytest

import fastsvm
from fastsvm import SVC, DataError
from fastsvm.kernels.symmetry import check_symmetry
from fastsvm.runtime.threads import Threads
from tests.checks import NAMES, assert_optimal
from tests.examples import blobs
from tests.reference import kernel_matrix


def symmetric_part(gram):
    return (gram.astype(float) + gram.T) / 2


def rounded_kernel(x, rng):
    return (kernel_matrix(x, x, "rbf", 0.3) + rng.uniform(-1e-4, 1e-4, (len(x), len(x)))).astype(np.float32)


@pytest.mark.parametrize("rows", [120, 1500])  # for plain SMO, and for rounds
@pytest.mark.parametrize("name", NAMES)
def test_a_kernel_that_is_asymmetric_by_rounding_is_proved_on_its_symmetric_part(name, rows, rng):
    """The tolerance is far below what the asymmetry adds to a gradient."""
    x, y = blobs(rows, spread=2)
    y = np.sin(x[:, 0]) + 0.2 * rng.normal(size=rows) if name.endswith("SVR") else y
    gram = rounded_kernel(x, rng)
    given = gram.copy()
    estimator = getattr(fastsvm, name)(kernel="precomputed", tol=1e-7).fit(given, y)
    assert_optimal(estimator, x, y, gram=symmetric_part(gram))
    assert np.array_equal(given, gram)


@pytest.mark.parametrize("C", [1, 300])  # mostly from rows alone, and from both sides throughout
def test_a_float32_rbf_kernel_from_norms_and_products_is_fitted(C):
    x, y = blobs(1200, spread=2)
    x = (x + 20).astype(np.float32)
    norms = np.square(x).sum(axis=1)
    gram = np.exp(-np.maximum((norms[:, None] - 2 * x @ x.T) + norms, 0))
    assert gram.dtype == np.float32 and np.abs(gram - gram.T).max() > 2e-5
    estimator = SVC(kernel="precomputed", C=C, n_jobs=1).fit(gram, y)
    assert_optimal(estimator, x, y, gram=symmetric_part(gram))
    assert np.array_equal(estimator.dual_coef_, SVC(kernel="precomputed", C=C, n_jobs=3).fit(gram, y).dual_coef_)


@pytest.mark.parametrize("rows", [200, 1100])  # in one call, and in blocks
def test_a_callable_kernel_follows_the_same_rule(rows, rng):
    x, y = blobs(rows, spread=2)
    gram = rounded_kernel(x, rng)
    numbers = np.arange(rows, dtype=float)[:, None]

    def look_up(a, b):
        return gram[np.ix_(a[:, 0].astype(int), b[:, 0].astype(int))]

    assert_optimal(SVC(kernel=look_up, tol=1e-7).fit(numbers, y), x, y, gram=symmetric_part(gram))
    gram[22, 11] += 0.25
    with pytest.raises(DataError, match=r"K\[22, 11\] .* differ by 0\.25,"):
        SVC(kernel=look_up).fit(numbers, y)


@pytest.mark.parametrize(("row", "column"), [(1, 0), (63, 64), (499, 498), (3, 499), (301, 77)])
def test_one_asymmetric_entry_is_refused_with_its_place_and_size(row, column, rng):
    x, y = blobs(500)
    gram = rounded_kernel(x, rng)
    gram[row, column] += 0.05
    gram[200, 100] += 0.01
    with pytest.raises(DataError, match=rf"not symmetric: .*K\[{row}, {column}\].* differ by 0\.05,"):
        SVC(kernel="precomputed").fit(gram, y)


def test_a_huge_row_excuses_no_asymmetry_among_the_others(rng):
    x = rng.normal(size=(100, 4))
    x[7] *= 1e4
    gram = x @ x.T
    gram[50, 20] += 0.5
    with pytest.raises(DataError, match=r"differ by 0\.5,"):
        check_symmetry(gram, Threads())


@pytest.mark.parametrize("scale", [0, 1e-30, 1, 1e30])
def test_the_asymmetry_is_measured_at_any_scale_and_with_a_zero_diagonal(scale, rng):
    x = rng.normal(size=(333, 4))
    gram = scale * kernel_matrix(x, x, "rbf", 5.0) * (1 + rng.uniform(-1e-4, 1e-4, (333, 333)))
    np.fill_diagonal(gram, 0)
    assert check_symmetry(gram, Threads(2)) == np.abs(gram - gram.T).max()


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("places", [([0], [0]), ([5], [90]), ([90], [5]), ([5, 90], [90, 5])])
def test_a_value_that_is_not_finite_is_refused_wherever_it_is(places, value):
    gram = np.eye(100)
    gram[90, 6] = 0.5
    gram[places] = value
    with pytest.raises(DataError, match="NaN or infinity"):
        check_symmetry(gram, Threads())
