"""Plain float64 NumPy answers to test against. Nothing here imports fastsvm."""

from functools import partial
from itertools import combinations

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import chi2_kernel

ROUNDING = 1e-13  # a beta this close to a bound, relatively, counts as on it


def dense(x):
    return np.asarray(x.toarray() if sparse.issparse(x) else x, float)


def kernel_matrix(x, y, kernel="rbf", gamma=1.0, degree=3, coef0=0.0):
    """Distances come from direct differences."""
    x, y = dense(x), dense(y)
    if kernel in ("rbf", "laplacian"):
        return np.exp(-gamma * cdist(x, y, "sqeuclidean" if kernel == "rbf" else "cityblock"))
    if kernel == "chi2":
        return chi2_kernel(np.array(x), np.array(y), gamma=gamma)
    products = x @ y.T
    if kernel == "linear":
        return products
    if kernel == "tanimoto":
        either = np.square(x).sum(axis=1)[:, None] + np.square(y).sum(axis=1) - products
        return np.divide(products, either, out=np.ones_like(products), where=either > 0)
    return (gamma * products + coef0) ** degree if kernel == "poly" else np.tanh(gamma * products + coef0)


def _violation(errors, beta, lower, upper, rounding):
    """LIBSVM's stopping measure."""
    slack = rounding * np.minimum(upper - lower, np.abs(beta).max(initial=0))
    assert (beta >= lower - slack).all() and (beta <= upper + slack).all()
    return max(
        0.0, errors[beta > lower + slack].max(initial=-np.inf) - errors[beta < upper - slack].min(initial=np.inf)
    )


def certify(kind, sums, beta, y, weights, C=1.0, nu=0.5, epsilon=0.1, rounding=ROUNDING):
    """The KKT violation and LIBSVM's objective, negated, of one machine with coefficients beta and sums K @ beta."""
    violation = partial(_violation, rounding=rounding)
    quadratic, mass, bound = beta @ sums, np.abs(beta).sum(), C * weights
    if kind == "OneClassSVM":
        assert np.isclose(mass, nu * weights.sum(), rtol=1e4 * rounding, atol=0)
        return violation(sums, beta, 0 * weights, weights), -quadratic / 2
    assert abs(beta.sum()) <= 1e4 * rounding * mass
    if kind in ("SVC", "NuSVC"):
        bound = bound if kind == "SVC" else weights * mass / (nu * weights.sum())
        lower, upper = np.where(y > 0, 0, -bound), np.where(y > 0, bound, 0)
        if kind == "SVC" and np.isfinite(C):
            return violation(sums - y, beta, lower, upper), mass - quadratic / 2
        worst = max(violation(sums[side], beta[side], lower[side], upper[side]) for side in (y > 0, y < 0))
        return worst, (mass if kind == "SVC" else 0) - quadratic / 2
    up = (sums - y, np.maximum(beta, 0), 0 * bound, bound)
    down = (sums - y, np.minimum(beta, 0), -bound, 0 * bound)
    if kind == "NuSVR" and mass >= C * nu * weights.sum() * (1 - 1e4 * rounding):
        return max(violation(*up), violation(*down)), y @ beta - quadratic / 2
    epsilon = 0.0 if kind == "NuSVR" else epsilon  # nu-SVR that does not use up its mass has no tube
    both = [
        np.concatenate(pair) for pair in zip((up[0] + epsilon, *up[1:]), (down[0] - epsilon, *down[1:]), strict=True)
    ]
    return violation(*both), y @ beta - epsilon * mass - quadratic / 2


def machines(estimator, y):
    """For each machine of a fitted estimator with scikit-learn's attributes: its rows, their targets, their betas."""
    coefficients = np.zeros((estimator.dual_coef_.shape[0], len(y)))
    coefficients[:, estimator.support_] = dense(estimator.dual_coef_)
    if not hasattr(estimator, "classes_"):
        yield np.arange(len(y)), np.asarray(y, float), coefficients[0]
        return
    classes = estimator.classes_
    for i, j in combinations(range(len(classes)), 2):
        rows = np.flatnonzero((y == classes[i]) | (y == classes[j]))
        later = y[rows] == classes[j]
        beta = np.where(later, coefficients[i, rows], coefficients[j - 1, rows])
        yield rows, np.where(later, 1.0, -1.0), beta if len(classes) == 2 else -beta


def score(estimator, y, sums, weights=None, rounding=ROUNDING):
    """The largest violation and the total objective over the machines. sums(rows, support, beta) is K @ beta."""
    weights = np.ones(len(y)) if weights is None else weights
    given = {name: value for name, value in estimator.get_params().items() if name in ("C", "nu", "epsilon")}
    results = []
    for rows, target, beta in machines(estimator, y):
        rows, target, beta = (column[weights[rows] > 0] for column in (rows, target, beta))
        values = sums(rows, rows[beta != 0], beta[beta != 0])
        results.append(
            certify(type(estimator).__name__, values, beta, target, weights[rows], rounding=rounding, **given)
        )
    return max(violation for violation, _ in results), sum(objective for _, objective in results)


def check(estimator, x, y, weights=None, gram=None):
    """`score` with the whole kernel matrix. The estimator's gamma must be a number."""
    if gram is None:
        gram = kernel_matrix(x, x, estimator.kernel, estimator.gamma, estimator.degree, estimator.coef0)
    return score(estimator, y, lambda rows, support, beta: gram[np.ix_(rows, support)] @ beta, weights)


def solve_qp(quadratic, linear, equalities, totals, inequalities, limits):
    """Minimise x'Qx / 2 + p'x with Ax = b and Gx <= h by a general interior-point solver. Returns x and the minimum."""
    import clarabel

    settings = clarabel.DefaultSettings()
    settings.verbose, settings.tol_gap_abs, settings.tol_gap_rel, settings.tol_feas = False, 1e-11, 1e-11, 1e-11
    rows = sparse.csc_matrix(np.vstack([np.reshape(equalities, (-1, len(linear))), inequalities]))
    cones = [clarabel.ZeroConeT(len(totals)), clarabel.NonnegativeConeT(len(limits))]
    upper = sparse.triu(quadratic, format="csc")
    solution = clarabel.DefaultSolver(upper, linear, rows, np.concatenate([totals, limits]), cones, settings).solve()
    assert "Solved" in str(solution.status)
    return np.array(solution.x), solution.obj_val


def exact_gram(estimator, x):
    """In extended precision where the platform has it, so that the check's own rounding does not decide."""
    if estimator.kernel in ("rbf", "laplacian", "chi2", "tanimoto"):
        return kernel_matrix(x, x, estimator.kernel, estimator.gamma).astype(np.longdouble)
    x = dense(x).astype(np.longdouble)
    if estimator.kernel == "linear":
        x = x if type(estimator).__name__ == "OneClassSVM" else x - x.mean(axis=0)
        return x @ x.T
    products = estimator.gamma * (x @ x.T) + estimator.coef0
    return products**estimator.degree if estimator.kernel == "poly" else np.tanh(products)
