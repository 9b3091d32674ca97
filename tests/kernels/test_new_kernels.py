"""A kernel that fits `Formula` needs nothing but its record and its name."""

import math
import re
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

import fastsvm.kernels
from fastsvm import SVC, DataError
from fastsvm.kernels.function import ABSOLUTE, DOT, EXP2, KERNEL_KINDS, OVERLAP, POWER, SQUARES, TANH, Formula, Kernel
from fastsvm.kernels.gram import TileGram
from fastsvm.runtime.threads import Threads
from fastsvm.settings import KERNELS
from tests.checks import assert_optimal
from tests.reference import dense


class Exponential(Kernel):
    name = "exponential"

    def formula(self, direct):
        return Formula(DOT, EXP2, self.gamma * math.log2(math.e))

    def reference(self, x, y):
        return np.exp(self.gamma * x @ y.T)


class Gaussian(Kernel):
    """A radial kernel whose rate is not gamma."""

    name = "gaussian"
    radial = True

    def formula(self, direct):
        return (
            Formula(SQUARES, EXP2, -3 * self.gamma) if direct else Formula(DOT, EXP2, 6 * self.gamma, -3 * self.gamma)
        )

    def reference(self, x, y):
        return 8.0 ** (-self.gamma * cdist(x, y, "sqeuclidean"))


class NegativeDistance(Kernel):
    """Conditionally positive definite, with a zero diagonal, and with a direct form only."""

    name = "distance"
    norm_power = 1

    def formula(self, direct):
        return Formula(ABSOLUTE, POWER, -self.gamma)

    def reference(self, x, y):
        return -self.gamma * cdist(x, y, "cityblock")


def register(kind, monkeypatch):
    """What the class's place in function.py and its name in the settings would do."""
    monkeypatch.setitem(KERNEL_KINDS, kind.name, kind)
    monkeypatch.setattr("fastsvm.settings.KERNELS", (*KERNELS, kind.name))


def features(form, rows, rng):
    if form == "dense":
        return rng.normal(size=(rows, 6))
    shares = 0.5 / np.arange(1, 901) ** 0.7
    values = rng.normal(size=(rows, 900)) * (rng.random((rows, 900)) < shares)
    return sparse.csr_array(values)


@pytest.mark.parametrize(("form", "rows"), [("dense", 100), ("dense", 1200), ("sparse", 500)])
@pytest.mark.parametrize("kind", [Exponential, Gaussian, NegativeDistance])
def test_a_new_record_is_enough_to_fit_prove_save_and_predict(kind, form, rows, rng, monkeypatch, tmp_path):
    register(kind, monkeypatch)
    x = features(form, rows, rng)
    y = dense(x)[:, :3].sum(axis=1) + rng.normal(size=rows) > 0
    gram = kind(gamma=0.1).reference(dense(x), dense(x))
    svc = SVC(kernel=kind.name, gamma=0.1).fit(x, y)
    assert_optimal(svc, x, y, gram=gram)
    scores = gram[:, svc.support_] @ dense(svc.dual_coef_)[0] + svc.intercept_
    np.testing.assert_allclose(svc.decision_function(x), scores, atol=1e-9)
    svc.save(tmp_path / "model.npz")
    assert np.array_equal(fastsvm.load(tmp_path / "model.npz").predict(x), scores > 0)


@pytest.mark.parametrize("kind", [Exponential, Gaussian, NegativeDistance])
def test_the_bounds_follow_from_the_formula(kind, rng):
    x = sparse.hstack([features("sparse", 200, rng), sparse.csr_array((200, 20_000))], format="csr")
    gram = TileGram(x, kind(gamma=0.1), Threads())
    exact = kind(gamma=0.1).reference(dense(x[:, :900]), dense(x[:, :900]))
    rows = np.arange(200)
    np.testing.assert_allclose(gram.block(rows, np.float64, Threads())[:, :200], exact, rtol=1e-12, atol=1e-12)
    bound = 1.0 if kind.radial else np.outer(gram.sizes(rows), gram.sizes(rows))
    assert (np.abs(exact) <= np.minimum(bound, gram.largest_value) * (1 + 1e-12)).all()


def test_rows_that_would_overflow_the_exponential_are_refused(rng, monkeypatch):
    register(Exponential, monkeypatch)
    x = features("dense", 50, rng)
    svc = SVC(kernel="exponential", gamma=0.1).fit(x, x[:, 0] > 0)
    with pytest.raises(DataError, match="overflows"):
        svc.predict(1e4 * x)


@pytest.mark.parametrize(
    ("formula", "attributes", "message"),
    [
        (Formula(9, TANH, 1.0), {}, "no metric 9"),
        (Formula(DOT, 9, 1.0), {}, "no curve 9"),
        (Formula(ABSOLUTE, TANH, 1.0), {}, "norm_power = 1"),
        (Formula(DOT, POWER, 1.0, degree=-1), {}, "whole number"),
        (Formula(SQUARES, TANH, -1.0), {"radial": True}, "radial"),
        (Formula(OVERLAP, POWER, 1.0), {"norm_power": 1}, "direct form"),
    ],
)
def test_a_formula_that_the_tile_cannot_compute_is_refused(formula, attributes, message, rng):
    kind = type("Odd", (Kernel,), {"name": "odd", "formula": lambda self, direct: formula, **attributes})
    with pytest.raises(NotImplementedError, match=f"odd kernel: .*{message}"):
        TileGram(features("dense", 20, rng), kind(), Threads())


@pytest.mark.parametrize("form", ["dense", "sparse"])
@pytest.mark.parametrize("field", ["metric", "curve"])
def test_the_compiled_tile_takes_no_unknown_code_for_another(field, form, rng):
    gram = TileGram(features(form, 300, rng), Gaussian(), Threads())
    gram.space.formula = gram.space.formula._replace(**{field: 9})
    with pytest.raises(NotImplementedError, match=field):
        gram.block(np.arange(300), np.float64, Threads())


def test_only_the_records_name_a_kernel():
    quoted = re.compile("[\"'](" + "|".join(KERNEL_KINDS) + ")[\"']")
    sources = Path(fastsvm.kernels.__file__).parent.rglob("*.py")
    assert [path.name for path in sources if quoted.search(path.read_text())] == ["function.py"]
