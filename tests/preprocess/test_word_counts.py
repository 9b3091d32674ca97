"""--scale tfidf and unit, and the defaults for word counts."""

import json
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import dump_svmlight_file
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.preprocessing import normalize

import fastsvm
from fastsvm import DataError, load
from fastsvm.arrays import csr, dense
from fastsvm.preprocess.scaling import Scaling

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture
def counts(rng):
    x = rng.poisson(0.7, (40, 9)).astype(float)
    x[5] = 0
    return x


@pytest.fixture
def documents(rng):
    """Counts of 3,000 words in documents of very unequal length. Each of three topics has 20 words of its own."""
    topics = rng.integers(3, size=240)
    x = np.zeros((240, 3000))
    for row, topic in zip(x, topics, strict=True):
        length = int(20 * rng.lognormal(1))
        np.add.at(row, rng.zipf(1.2, length) % 3000, 1)
        np.add.at(row, 500 + 20 * topic + rng.integers(20, size=3 + length // 10), 1)
    return x, topics


def write(path, x, y):
    dump_svmlight_file(x, y, str(path), zero_based=False)
    return path


@pytest.mark.parametrize("method", ["tfidf", "unit"])
def test_dense_and_sparse_rows_match_scikit_learn_and_each_other(counts, method):
    original = counts.copy()
    transform = TfidfTransformer(sublinear_tf=True).fit(counts[:30]).transform if method == "tfidf" else normalize
    for form in (np.asarray, csr):
        scaling = Scaling.learn(form(counts[:30]), method)
        np.testing.assert_allclose(scaling.apply(counts), dense(transform(csr(counts))), atol=1e-14)
        np.testing.assert_array_equal(scaling.apply(csr(counts)).toarray(), scaling.apply(counts))
    np.testing.assert_array_equal(counts, original)


def test_weights_are_repeats(counts, rng):
    weights = rng.integers(3, size=40)
    weighted = Scaling.learn(csr(counts), "tfidf", weights)
    np.testing.assert_allclose(weighted.factor, Scaling.learn(counts.repeat(weights, axis=0), "tfidf").factor)


@pytest.mark.parametrize("form", [np.asarray, csr])
def test_unit_rows_of_any_size_and_sign(form):
    x = form(np.array([[3e200, -4e200], [3e-200, 4e-200], [0, -2], [0, 0]]))
    np.testing.assert_allclose(dense(Scaling.learn(x, "unit").apply(x)), [[0.6, -0.8], [0.6, 0.8], [0, -1], [0, 0]])


def test_negative_counts_are_refused():
    with pytest.raises(DataError, match="for counts, but the features hold -2"):
        Scaling.learn(np.array([[1.0, -2.0]]), "tfidf")


def test_the_column_of_a_negative_count_is_named(cli):
    Path("counts.csv").write_text("cats,dogs,y\n1,4,a\n2,-3,b\n0,1,a\n5,2,b\n")
    assert "-3 in 'dogs'" in cli("train", "counts.csv", "--scale", "tfidf", "-o", "m.npz", code=1).stderr


@pytest.mark.parametrize("method", ["tfidf", "unit"])
def test_the_saved_model_scales_rows_and_is_proved(cli, tmp_path, documents, method):
    x, y = documents
    write(tmp_path / "d.txt", x, y)
    cli("train", "d.txt", "--scale", method, "--kernel", "linear", "-o", "m.npz")
    model = load("m.npz")
    rows = sparse.csr_array(x[:, : model.encoding.width])
    np.testing.assert_allclose(np.linalg.norm(model.scaled(rows).toarray(), axis=1), 1)
    assert json.loads(cli("explain", "m.npz", "d.txt", "--json").stdout)["recomputed"]["kkt_violation"] <= 1e-3
    assert f"after --scale {method}" in cli("explain", "m.npz").stdout


def test_word_counts_do_well_by_default(tmp_path, documents):
    path = write(tmp_path / "d.txt", *documents)
    model = fastsvm.train(path, cv=3)
    assert (model.settings.scale, model.settings.kernel, model.settings.multiclass) == ("tfidf", "linear", "ovr")
    assert model.results["cv_score"] > 0.95
    assert fastsvm.train(path, cv=3, scale="none").results["cv_score"] < 0.8
    assert fastsvm.train(path, gamma=0.5).settings.kernel == "rbf"


@pytest.mark.parametrize(("change", "hint"), [(np.sign, "--scale tfidf"), (normalize, "--kernel linear")])
def test_flags_and_fractions_get_only_a_hint(tmp_path, documents, change, hint):
    model = fastsvm.train(write(tmp_path / "d.txt", change(documents[0]), documents[1]))
    assert (model.settings.scale, model.settings.kernel) == ("none", "rbf")
    assert any(f"try {hint}" in note for note in model.results["notes"])
