"""fastsvm tune."""

import json
from pathlib import Path

import numpy as np
import pytest
from sklearn import svm
from sklearn.impute import SimpleImputer
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from fastsvm import load
from fastsvm.search import cross_validation
from fastsvm.search.folds import bands, make_folds
from fastsvm.search.path import PathTrainer
from fastsvm.search.running import OutOfTime
from tests.examples import DATA, blobs, wave, write_csv

MOONS = DATA / "moons.csv"
GRID = ("-C", "0.1,1", "-C", 10, "--gamma", "0.1, 1")


def tune(cli, data, *options, code=0):
    return json.loads(cli("tune", data, "-o", "model.npz", "--json", *options, code=code).stdout)


@pytest.mark.parametrize(
    ("metric", "scoring", "classes"),
    [
        ("accuracy", "accuracy", 3),
        ("balanced_accuracy", "balanced_accuracy", 2),
        ("f1", "f1_macro", 3),
        ("auc", "roc_auc", 2),
    ],
)
def test_filling_and_scaling_are_learnt_inside_each_fold(cli, metric, scoring, classes):
    x, y = blobs(101, classes=classes, spread=1.5)
    x[0, 0], x[1:30:3, 1] = 500, np.nan  # scaling by all rows would flatten the first column in every fold
    result = tune(cli, write_csv("data.csv", x, y), *GRID, "--metric", metric, "--seed", 3, "--tol", 1e-7)
    assert len(result["trials"]) == 6 and result["cv_score"] == max(trial["score"] for trial in result["trials"])
    for trial in result["trials"]:
        plain = svm.SVC(C=trial["C"], gamma=trial["gamma"], tol=1e-7, break_ties=True)
        steps = make_pipeline(SimpleImputer(strategy="median"), StandardScaler(), plain)
        expected = cross_val_score(steps, x, y, cv=make_folds(np.arange(101), y, None, 5, 3), scoring=scoring)
        np.testing.assert_allclose(trial["fold_scores"], expected, atol=1e-9)


def test_a_loss_is_minimised_and_the_model_is_that_of_train(cli):
    x, y = wave()
    options = (write_csv("data.csv", x, y), "--scale", "none", "--epsilon", 0.2)
    result = tune(cli, *options, *GRID, "--metric", "rmse")
    folds, best = make_folds(np.arange(120), bands(y), None, 5, 0), result["best"]
    expected = cross_val_score(svm.SVR(**best, epsilon=0.2), x, y, cv=folds, scoring="neg_root_mean_squared_error")
    assert result["cv_score"] == min(trial["score"] for trial in result["trials"])
    assert result["cv_score"] == pytest.approx(-expected.mean(), abs=1e-3)
    cli("train", *options, "-o", "plain.npz", "-C", best["C"], "--gamma", best["gamma"])
    assert load("model.npz").predict(x).tolist() == load("plain.npz").predict(x).tolist()


def test_groups_keep_copies_from_leaking(cli, rng):
    x, y = np.column_stack([np.arange(60), rng.normal(size=(60, 3))]), rng.integers(0, 2, 60)
    options = (write_csv("data.csv", x.repeat(4, axis=0), y.repeat(4)), "-C", 100, "--gamma", 5)
    assert tune(cli, *options, "--ignore", "x0")["cv_score"] > 0.9
    grouped = tune(cli, *options, "--group", "x0")
    assert grouped["cv_score"] < 0.7 and grouped["n_features"] == 3
    trained = json.loads(cli("train", *options, "--group", "x0", "--cv", 5, "-o", "m.npz", "--json").stdout)
    assert trained["cv_score"] == grouped["cv_score"]


@pytest.mark.parametrize(
    ("options", "names", "least"),
    [
        (("--probability", "--class-weight", "balanced"), ["C", "gamma"], 0.9),
        (("--kernel", "linear"), ["C"], 0.8),
        (("--nu", 0.3), ["gamma"], 0.9),
        (("-C", "1,10"), ["C", "gamma"], 0.9),
    ],
)
def test_the_automatic_search(cli, options, names, least):
    result = tune(cli, MOONS, "--cv", 3, *options)
    assert list(result["best"]) == names and result["cv_score"] > least and result["search_status"] == "complete"
    assert (load("model.npz").calibration is not None) == ("--probability" in options)
    assert "-C" not in options or {trial["C"] for trial in result["trials"]} == {1, 10}


@pytest.mark.parametrize("gammas", ["1", "1,variance"])
def test_the_table_and_the_plot(cli, gammas):
    pytest.importorskip("matplotlib")
    text = cli("tune", MOONS, "-o", "model.npz", "-C", "0.001,0.01,1", "--gamma", gammas, "--plot", "plot.svg").stdout
    assert text.splitlines()[1].split()[:2] == ["*", "1"] and "The best C is the largest one given" in text
    assert "Cross-validated accuracy" in Path("plot.svg").read_text()


@pytest.mark.parametrize("is_interrupt", [True, False])
def test_a_search_that_is_cut_short_reports_its_finished_trials(cli, monkeypatch, is_interrupt):
    whole, run = tune(cli, MOONS, *GRID)["trials"], cross_validation.run_here
    Path("model.npz").unlink()

    def stopping(study, tasks, record, watch, at_most):
        run(study, tasks[:7], record, watch, at_most)
        if is_interrupt:
            raise KeyboardInterrupt
        run(study, tasks[7:], record, cross_validation.until(0, watch), at_most)

    monkeypatch.setattr(cross_validation, "run_here", stopping)
    result = tune(cli, MOONS, *GRID, code=130 if is_interrupt else 0)
    assert result["search_status"] == ("interrupted" if is_interrupt else "time_limit")
    assert [trial["score"] for trial in result["trials"]] == [trial["score"] for trial in whole if trial["gamma"] == 1]
    assert Path("model.npz").exists() != is_interrupt


def test_no_time_at_all_saves_an_untuned_model(cli):
    result = tune(cli, MOONS, "--time-limit", 0, code=3)
    assert (result["best"], result["cv_score"], result["trials"]) == (None, None, []) and load("model.npz")


@pytest.mark.parametrize(
    ("options", "code", "message"),
    [
        (("-C", "1,x"), 2, "not a list of numbers"),
        (("-C", "1,inf"), 2, "C must be above 0"),
        (("--cv", 1), 2, "number of folds"),
        (("--metric", "r2"), 2, "must be one of accuracy"),
        (("--task", "outliers"), 2, "no target"),
        (("--nu", 0.5, "-C", 1), 2, "takes the place of -C"),
        (("--hard-margin", "--kernel", "linear"), 2, "neither C nor gamma"),
        (("--plot", "plot.txt"), 2, "kind of picture"),
        (("--cv", 301), 1, "need as many rows"),
    ],
)
def test_refusals(cli, options, code, message):
    assert message in cli("tune", MOONS, "-o", "model.npz", *options, code=code).stderr
    assert not Path("model.npz").exists()


def test_a_deadline_finds_the_cheap_trials_finished(cli, monkeypatch):
    """Time runs out in the first fit at the large C, with fewer threads than folds."""
    fit = PathTrainer.fit

    def fit_until_late(trainer, settings):
        if settings.C > 1:
            raise OutOfTime
        return fit(trainer, settings=settings)

    monkeypatch.setattr(PathTrainer, "fit", fit_until_late)
    result = tune(cli, DATA / "moons.csv", "-C", "1000,1", "--gamma", 1, "--time-limit", 1e6, "--threads", 1)
    assert result["search_status"] == "time_limit" and result["best"] == {"C": 1, "gamma": 1}
