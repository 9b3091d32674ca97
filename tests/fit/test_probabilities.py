"""Probabilities describe the real frequencies of the classes, and asking for them changes no label."""

import json

import numpy as np
import pytest
from sklearn import svm
from sklearn.datasets import load_breast_cancer, load_digits
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.metrics import log_loss

from fastsvm import SVC, SVCCV, NuSVC, SettingsError, load
from fastsvm.fit import calibration
from fastsvm.fit.job import Job
from fastsvm.search.folds import make_folds
from tests.examples import blobs, write_csv

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")


def rare(rows, seed=0, share=0.04):
    rng = np.random.default_rng(seed)
    y = (rng.random(rows) < share).astype(int)
    return rng.normal(size=(rows, 4)) + 0.7 * y[:, None], y


@pytest.mark.parametrize("class_weight", [None, "balanced", {1: 60}, {0: 5}])
def test_class_weights_do_not_count_in_the_probabilities(class_weight):
    (x, y), (new_x, new_y) = rare(1500), rare(6000, seed=1)
    parameters = {"probability": True, "class_weight": class_weight, "random_state": 0}
    chances = SVC(**parameters).fit(x, y).predict_proba(new_x)
    assert chances[:, 1].mean() == pytest.approx(y.mean(), abs=0.01)
    assert log_loss(new_y, chances) < 1.05 * log_loss(new_y, svm.SVC(**parameters).fit(x, y).predict_proba(new_x))


def test_sample_weights_count_in_the_probabilities():
    (x, y), (new_x, new_y) = rare(1500, share=0.5), rare(6000, seed=1, share=0.1)
    fitted = SVC(probability=True, class_weight="balanced").fit(x, y, np.where(y, 1.0, 9.0))
    assert fitted.predict_proba(new_x)[:, 1].mean() == pytest.approx(new_y.mean(), abs=0.015)


@pytest.mark.parametrize("few", [1, 2, 3])
def test_classes_of_a_few_rows_keep_their_labels_and_get_fair_probabilities(few):
    x, y = load_digits(return_X_y=True)
    rows = np.concatenate([np.flatnonzero(y == digit)[: few if digit < 5 else 100] for digit in range(10)])
    rest = np.setdiff1d(np.arange(y.size), rows)
    fitted = SVC(probability=True).fit(x[rows], y[rows])
    assert (fitted.predict(x[rest]) == SVC().fit(x[rows], y[rows]).predict(x[rest])).all()
    # scikit-learn's folds are not stratified, so on such classes its loss varies by half from seed to seed.
    peers = [svm.SVC(probability=True, random_state=seed).fit(x[rows], y[rows]) for seed in range(4)]
    theirs = np.mean([log_loss(y[rest], peer.predict_proba(x[rest])) for peer in peers])
    assert log_loss(y[rest], fitted.predict_proba(x[rest])) < 1.05 * theirs


@pytest.mark.parametrize("kind", [SVC, NuSVC])
@pytest.mark.parametrize("classes", [2, 5])
def test_asking_for_probabilities_changes_no_score(kind, classes):
    x, y = blobs(300, classes=classes, spread=1.5)
    with_them, without = (kind(probability=wanted).fit(x, y) for wanted in (True, False))
    assert (with_them.decision_function(x + 0.3) == without.decision_function(x + 0.3)).all()
    assert (with_them.predict(x + 0.3) == without.predict(x + 0.3)).all()


@pytest.mark.parametrize("command", [["train", "--cv", 4], ["tune", "--cv", 4, "-C", 1, "--metric", "accuracy"]])
@pytest.mark.parametrize("decide", ["scores", "probable"])
def test_a_printed_score_is_that_of_the_saved_rule(cli, command, decide):
    x, y = rare(600, share=0.1)
    options = "--class-weight", "balanced", "--probability", "--decide", decide, "--gamma", 0.2, "--scale", "none"
    result = json.loads(
        cli(command[0], write_csv("d.csv", x, y), "-o", "m.npz", *command[1:], *options, "--json").stdout
    )
    same = SVC(gamma=0.2, class_weight="balanced", probability=True, decide=decide)
    folds = make_folds(np.arange(y.size), y, None, 4, 0)
    assert result["cv_scores"] == pytest.approx([same.fit(x[a], y[a]).score(x[b], y[b]) for a, b in folds])

    model, labels = load("m.npz"), same.fit(x, y).predict(x)
    by_rule = model.predict_proba(x)[:, 1] > 0.5 if decide == "probable" else model.decision_function(x) >= 0
    assert (model.predict(x) == labels).all() and (labels == by_rule).all()
    assert json.loads(cli("evaluate", "m.npz", "d.csv", "--json").stdout)["accuracy"] == np.mean(labels == y)
    for extra in [], ["--proba", "--scores"]:
        lines = cli("predict", "m.npz", "d.csv", *extra).stdout.split()[1:]
        assert [int(line[0]) for line in lines] == labels.tolist()


def test_a_search_scores_by_the_rule_that_it_refits():
    x, y = rare(400, share=0.1)
    given = {"scoring": "recall", "class_weight": "balanced", "probability": True}
    by_scores, by_chances = (SVCCV([1], [0.2], decide=rule, **given).fit(x, y) for rule in ("scores", "probable"))
    assert by_scores.best_score_ > 0.5 and by_chances.best_score_ < 0.3
    with pytest.raises(SettingsError, match="probability=True"):
        SVC(decide="probable").fit(x, y)


@pytest.mark.parametrize("C", [1, 1000])
def test_a_time_limit_in_the_folds_gives_usable_probabilities_and_a_true_status(monkeypatch, C):
    x, y = blobs(6000, spread=1.5)
    complete = SVC(C=C, probability=True).fit(x[:3000], y[:3000])
    deal = calibration.deal
    monkeypatch.setattr(calibration, "deal", lambda *given: monkeypatch.setattr(Job, "is_late", True) or deal(*given))
    with pytest.warns(ConvergenceWarning, match="folds behind the probabilities"):
        cut = SVC(C=C, probability=True, time_limit=1000).fit(x[:3000], y[:3000])
    assert cut.report_.status == "time_limit" and cut.report_.kkt_violation <= cut.tol
    losses = [log_loss(y[3000:], fitted.predict_proba(x[3000:])) for fitted in (cut, complete)]
    assert losses[0] < 1.2 * losses[1] < np.log(2)


def test_a_fit_that_stops_early_with_large_multipliers_keeps_its_signal(rng):
    x = rng.normal(size=(1600, 3))
    y = x[:, 0] + rng.normal(size=1600) > 0
    with pytest.warns(ConvergenceWarning):
        svc = SVC(C=100, max_iter=1000, probability=True).fit(x[:600], y[:600])
    probabilities = svc.predict_proba(x[600:])
    assert probabilities[:, 1].std() > 0.2
    assert log_loss(y[600:], probabilities) < np.log(2)  # that of a constant


@pytest.mark.parametrize("seed", range(5))
def test_held_out_scores_without_signal_give_the_base_rate(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(1300, 5))
    y = rng.random(1300) < 0.3
    svc = SVC(gamma=20, probability=True).fit(x[:300], y[:300])
    assert svc.predict_proba(x[300:])[:, 1].mean() == pytest.approx(y[:300].mean(), abs=0.07)


def test_folds_of_a_machine_with_few_vectors_keep_enough_rows():
    x, y = load_breast_cancer(return_X_y=True)
    losses = []
    for seed in range(6):
        train, test = np.split(np.random.default_rng(seed).permutation(y.size), [100])
        svc = SVC(kernel="linear", probability=True).fit(x[train], y[train])
        losses.append(log_loss(y[test], svc.predict_proba(x[test])))
    assert np.mean(losses) < 0.24  # scikit-learn has about 0.2


def test_scikit_learns_own_parameters_and_errors():
    x, y = blobs()
    for ours, theirs in (SVC, svm.SVC), (NuSVC, svm.NuSVC):
        fitted = ours(**theirs().get_params()).fit(x, y)
        assert not hasattr(fitted, "predict_proba")
        with pytest.raises(NotFittedError, match="probability=False"):
            fitted.set_params(probability=True).predict_proba(x)
