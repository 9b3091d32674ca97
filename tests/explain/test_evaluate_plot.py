"""The pictures of `evaluate --plot`: what is drawn, against scikit-learn's curves."""

from dataclasses import replace

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy.stats import binomtest
from sklearn import metrics
from sklearn.calibration import calibration_curve

import fastsvm
from fastsvm.cli.render.evaluate_plot import draw
from fastsvm.explain.reliability import calibration_bins
from fastsvm.model.metrics import Comparison
from tests.examples import blobs, wave


@pytest.fixture
def axes_of(tmp_path, monkeypatch):
    """Draws an estimator's answers for some rows, and returns the axes and the comparison."""
    saved = []
    save = Figure.savefig

    def record(picture, *arguments, **options):
        saved.append(picture)
        save(picture, *arguments, **options)

    monkeypatch.setattr(Figure, "savefig", record)

    def run(estimator, x, actual, classes=0, positive=None, weights=None, **changes):
        estimator.save(tmp_path / "m.npz")
        model = replace(fastsvm.load(tmp_path / "m.npz"), **changes)
        weights = np.ones(len(x)) if weights is None else weights
        rows = Comparison(actual, model.answers(x, True, model.settings.probability), weights, classes, positive)
        draw(model, rows, str(tmp_path / "p.png"))
        assert (tmp_path / "p.png").read_bytes().startswith(b"\x89PNG")
        return saved[-1].axes, rows

    return run


@pytest.mark.parametrize("positive", [0, 1])
def test_two_classes_with_weights_and_a_threshold(axes_of, rng, positive):
    x, y = blobs(200, spread=2)
    weights = rng.integers(0, 4, 200).astype(float)
    estimator = fastsvm.SVC(probability=True).fit(x, np.array(["$no$", "_yes"])[y])
    (confusion, roc, precision_recall, calibration), rows = axes_of(
        estimator, x, y, 3, positive, weights, threshold=0.4
    )
    truth = y == positive
    chosen = rows.answers.predicted == positive
    scores = rows.answers.scores if positive else -rows.answers.scores
    cells = metrics.confusion_matrix(y, rows.answers.predicted, sample_weight=weights)
    assert [int(text.get_text().split()[0]) for text in confusion.texts] == cells.ravel().tolist()
    assert metrics.auc(*roc.lines[0].get_data()) == pytest.approx(
        metrics.roc_auc_score(truth, scores, sample_weight=weights)
    )
    recalls, precisions = precision_recall.lines[0].get_data()
    area = np.diff(recalls) @ np.nan_to_num(precisions[1:])
    assert area == pytest.approx(metrics.average_precision_score(truth, scores, sample_weight=weights))
    recall = metrics.recall_score(truth, chosen, sample_weight=weights)
    precision = metrics.precision_score(truth, chosen, sample_weight=weights)
    false_alarms = metrics.recall_score(~truth, chosen, sample_weight=weights)
    assert precision_recall.lines[1].get_xydata()[0] == pytest.approx([recall, precision])
    assert roc.lines[1].get_xydata()[0] == pytest.approx([false_alarms, recall])
    copies = weights.astype(int)
    chances = rows.answers.probabilities[:, positive]
    observed, predicted = calibration_curve(truth.repeat(copies), chances.repeat(copies), n_bins=10)
    np.testing.assert_allclose(calibration.lines[1].get_data(), [predicted, observed])


def test_calibration_intervals_are_wilsons():
    bins = calibration_bins(np.arange(40) < 7, np.full(40, 1.0), np.full(40, 2.5))
    assert [*bins.low, *bins.high] == pytest.approx(binomtest(7, 40).proportion_ci(method="wilson"))


@pytest.mark.parametrize("classes", [3, 14])
def test_many_classes_with_one_absent_and_an_unknown_label(axes_of, classes):
    x, y = blobs(140, classes=classes)
    (confusion, roc, _), _ = axes_of(fastsvm.SVC().fit(x, y), x, np.where(y == 0, classes, y), classes + 1)
    assert confusion.get_yticklabels()[-1].get_text() == "(other)"
    assert sum(len(line.get_xdata()) > 2 for line in roc.lines) == classes - 1


def test_outliers_are_the_positive_class_and_one_class_has_no_curve(axes_of):
    x, _ = blobs()
    estimator = fastsvm.OneClassSVM(nu=0.1).fit(x)
    is_inlier = np.arange(len(x)) >= 10
    x[~is_inlier] += 20
    (_, roc, _), _ = axes_of(estimator, x, is_inlier.astype(int), 2, 0)
    assert roc.get_title("left") == "ROC: AUC 1.000" and roc.lines[0].get_label().endswith("class: outlier")
    (_, roc, _), _ = axes_of(estimator, x, np.ones(len(x), int), 2, 0)
    assert not roc.lines and "two classes" in roc.texts[0].get_text()


def test_regression(axes_of):
    x, y = wave()
    estimator = fastsvm.SVR().fit(x, y)
    predicted = estimator.predict(x)
    (against_true, residuals, _), _ = axes_of(estimator, x, y)
    np.testing.assert_allclose(against_true.collections[0].get_offsets().T, [y, predicted])
    np.testing.assert_allclose(residuals.collections[0].get_offsets().T, [predicted, y - predicted])
    (against_true, _, _), _ = axes_of(estimator, x[:1], y[:1])
    assert "R2" not in against_true.get_title("left")
