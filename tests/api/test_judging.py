"""Scores, thresholds and intervals that come from rows which a model has not seen."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.model_selection import TimeSeriesSplit, cross_val_score

import fastsvm
from fastsvm import SVC, SVR, load
from fastsvm.api import judging
from fastsvm.search.folds import hold_out
from tests.examples import DATA, blobs, wave, write_csv

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def rare(rows, seed=0, share=0.08, labels=("no", "yes")):
    rng = np.random.default_rng(seed)
    y = (rng.random(rows) < share).astype(int)
    return rng.normal(size=(rows, 4)) + 0.7 * y[:, None], np.array(labels)[y]


def frame(x, y):
    return pd.DataFrame(x).add_prefix("x").assign(label=y)


@pytest.fixture
def run(cli):
    def command(*arguments):
        cli(*arguments)  # the text must come out too
        return json.loads(cli(*arguments, "--json").stdout)

    return command


@pytest.mark.parametrize("labels", [("no", "yes"), ("ok", "fraud")])
@pytest.mark.parametrize(("rate", "wanted"), [("recall", 0.8), ("precision", 0.3)])
def test_a_threshold_keeps_its_promise_on_new_rows(run, cli, labels, rate, wanted):
    write_csv("d.csv", *rare(3000, labels=labels))
    x, y = rare(8000, 1, labels=labels)
    result = run("train", "d.csv", "-o", "m.npz", "--class-weight", "balanced", "--threshold", f"{rate}={wanted}")
    assert result["positive"] == labels[1] and result[f"cv_{rate}"] == pytest.approx(wanted, abs=0.03)
    found = run("evaluate", "m.npz", write_csv("new.csv", x, y))
    assert found[rate][found["classes"].index(labels[1])] == pytest.approx(wanted, abs=0.06)

    model, output = load("m.npz"), pd.read_csv(io.StringIO(cli("predict", "m.npz", "new.csv", "--scores").stdout))
    assert model.threshold == result["threshold"] == found["threshold"]
    expected = np.sort(labels)[(output["score"] >= model.threshold).to_numpy(int)]
    assert (output["prediction"] == expected).all() and (model.predict(x) == expected).all()
    assert cli("predict", "m.npz", "new.csv", "--threshold", 99).stdout.split()[1:] == [min(labels)] * 8000
    assert run("evaluate", "m.npz", "new.csv", "--threshold", -99)["recall"] == [0, 1]


def test_a_score_needs_no_folds_and_the_positive_class_can_be_named():
    data = frame(*rare(300))
    assert "cv_score" not in (model := fastsvm.train(data, threshold=-0.5)).results and model.threshold == -0.5
    results = fastsvm.train(data, threshold="recall=0.5", positive="no").results
    assert results["positive"] == "no" and results["cv_recall"] == pytest.approx(0.5, abs=0.05)


def test_out_of_fold_rows_line_up_with_the_file(run):
    x, y = blobs(90, classes=3, spread=2)
    data = frame(x, y.astype(str).astype(object))
    data.loc[[4, 89], "label"] = None
    data.to_csv("d.csv", index=False)
    given = "--gamma", 0.3, "--scale", "none", "--probability", "--tol", 1e-7
    result = run("train", "d.csv", "-o", "m.npz", "--cv", 3, "--cv-output", "o.csv", *given)
    output = pd.read_csv("o.csv")
    assert output["row"].tolist() == list(range(90)) and output["fold"].isna().to_numpy().nonzero()[0].tolist() == [
        4,
        89,
    ]
    for fold, rows in output.groupby("fold"):
        rest = output.index[output["fold"].notna() & (output["fold"] != fold)]
        same = SVC(gamma=0.3, probability=True, tol=1e-7).fit(x[rest], y[rest])
        assert (rows["actual"] == y[rows.index]).all() and (rows["prediction"] == same.predict(x[rows.index])).all()
        np.testing.assert_allclose(rows.filter(like="score_"), same.decision_function(x[rows.index]), atol=1e-6)
        np.testing.assert_allclose(rows.filter(like="proba_"), same.predict_proba(x[rows.index]), atol=1e-6)
        assert result["cv_scores"][int(fold)] == np.mean(rows["actual"] == rows["prediction"])


def test_intervals_cover_their_share(run, cli):
    (x, y), (new_x, new_y) = wave(1500), wave(5000, seed=1)
    result = run("train", write_csv("d.csv", x, 100 * y), "-o", "m.npz", "--intervals", "--holdout", 0.3)
    assert result["holdout"]["coverage"] == pytest.approx(0.9, abs=0.04)
    write_csv("new.csv", new_x, 100 * new_y)
    for level in 0.5, 0.9:
        output = pd.read_csv(io.StringIO(cli("predict", "m.npz", "new.csv", "--interval", level).stdout))
        covered = np.mean((output["lower"] <= 100 * new_y) & (100 * new_y <= output["upper"]))
        standard_error = np.sqrt(level * (1 - level) * (1 / 1500 + 1 / 5000))
        assert covered == pytest.approx(level, abs=3 * standard_error)
        assert run("evaluate", "m.npz", "new.csv", "--interval", level)["coverage"] == pytest.approx(covered)
    np.testing.assert_allclose(load("m.npz").predict_interval(new_x), [output["lower"], output["upper"]])


def test_ordered_folds_agree_with_scikit_learn_and_are_suggested(run):
    x, y = wave(200)
    days = pd.date_range("2020-01-20", periods=200)
    for form in "%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d %b %Y":
        data = frame(x, y).assign(day=days.strftime(form))
        assert "add --ordered" in fastsvm.train(data, cv=3).results["notes"][-1]
    assert "reverse the rows" in fastsvm.train(frame(x, y).assign(day=days[::-1]), cv=3).results["notes"][-1]
    assert "--ordered" not in str(fastsvm.train(data.sample(frac=1, random_state=0), cv=3).results["notes"])
    data.to_csv("d.csv", index=False)
    given = "--gamma", 0.3, "--scale", "none", "--epsilon", 0.1, "--tol", 1e-7
    result = run("train", "d.csv", "-o", "m.npz", "--cv", 4, "--ordered", "--holdout", 0.25, *given)
    same = SVR(gamma=0.3, tol=1e-7)
    assert result["cv_scores"] == pytest.approx(cross_val_score(same, x, y, cv=TimeSeriesSplit(4)), abs=1e-6)
    assert result["holdout"]["r2"] == pytest.approx(same.fit(x[:150], y[:150]).score(x[150:], y[150:]), abs=1e-6)
    assert result["n_samples"] == 200 and "--ordered" not in str(result["notes"])


def test_held_out_rows_take_no_part_in_tuning_or_the_threshold(monkeypatch):
    """Whatever those rows hold, the model that they score is the same."""
    scored, summarise = [], judging.summarise
    monkeypatch.setattr(judging, "summarise", lambda model, *rest: scored.append(model) or summarise(model, *rest))
    x, y = rare(300, share=0.3)
    changed = np.vstack([x[:240], 50 * x[240:] + 7])
    for rows in x, changed:
        fastsvm.tune(frame(rows, y), holdout=0.2, ordered=True, threshold="f1", C=[0.1, 10])
    first, second = scored
    assert (first.settings, first.threshold, first.report.n_samples) == (second.settings, second.threshold, 240)
    assert (first.decision_function(x) == second.decision_function(x)).all()


def test_on_noise_a_hold_out_averages_chance_where_the_search_does_not():
    runs = []
    for seed in range(40):
        data = frame(np.random.default_rng(seed).normal(size=(40, 5)), np.arange(40) % 2)
        runs.append(fastsvm.tune(data, holdout=0.25, C=[1, 30], gamma=[0.03, 0.3, 3], seed=seed, threads=1).results)
    assert np.mean([results["holdout"]["accuracy"] for results in runs]) == pytest.approx(0.5, abs=0.05)
    assert np.mean([results["cv_score"] for results in runs]) > 0.55


def test_groups_stay_apart_in_the_hold_out(rng):
    x, y = rng.normal(size=(60, 20)).repeat(5, axis=0), (np.arange(60) % 2).repeat(5)
    data = frame(x, y).assign(patient=np.arange(60).repeat(5))
    assert fastsvm.train(data, holdout=0.5, ignore="patient", C=10).results["holdout"]["accuracy"] > 0.9
    assert fastsvm.train(data, holdout=0.5, group="patient", C=10).results["holdout"]["accuracy"] < 0.7


def test_on_rare_classes_tune_picks_a_model_that_finds_some(run):
    write_csv("d.csv", *rare(500, share=0.05))
    grid = "tune", "d.csv", "-o", "m.npz", "-C", "0.01,100", "--gamma", 0.25
    by_accuracy = run(*grid, "--metric", "accuracy")
    assert by_accuracy["best"]["C"] == 0.01 and by_accuracy["cv_score"] == pytest.approx(by_accuracy["baseline"])
    assert "no better than" in by_accuracy["warnings"][0]
    result = run(*grid)
    assert (result["metric"], result["warnings"]) == ("balanced_accuracy", [])
    assert result["cv_score"] > 0.7 and "Used --class-weight balanced" in str(result["notes"])
    assert "Tuned for balanced_accuracy" in str(result["notes"])
    assert run(*grid, "--threshold", "f1")["metric"] == "average_precision"


@pytest.mark.parametrize("metric", ["mcc", "average_precision", "log_loss", "brier", "f1"])
def test_a_further_metric_scores_the_out_of_fold_rows(run, metric):
    write_csv("d.csv", *rare(300, share=0.3, labels=("b", "a")))
    result = run(
        "tune", "d.csv", "-o", "m.npz", "-C", "0.3,3", "--gamma", 0.2, "--metric", metric, "--cv-output", "o.csv"
    )
    judges = {
        "mcc": lambda rows: metrics.matthews_corrcoef(rows.actual, rows.prediction),
        "f1": lambda rows: metrics.f1_score(rows.actual, rows.prediction, pos_label="a"),
        "average_precision": lambda rows: metrics.average_precision_score(rows.actual == "a", -rows.score),
        "log_loss": lambda rows: metrics.log_loss(rows.actual, rows.proba_b),
        "brier": lambda rows: metrics.brier_score_loss(rows.actual == "a", rows.proba_a),
    }
    expected = [judges[metric](rows) for _, rows in pd.read_csv("o.csv").groupby("fold")]
    assert result["cv_scores"] == pytest.approx(expected, abs=1e-9)
    best = (min if metric in ("log_loss", "brier") else max)(trial["score"] for trial in result["trials"])
    assert result["cv_score"] == best


def test_kernels_are_compared_on_the_same_folds(run, cli):
    grid = "tune", DATA / "moons.csv", "-o", "m.npz", "-C", "1,10"
    linear, rbf = run(*grid, "--kernel", "linear"), run(*grid, "--gamma", 1)
    both = run(*grid, "--gamma", 1, "--kernel", "linear,rbf", "--plot", "p.svg")
    assert [trial["fold_scores"] for trial in both["trials"]] == [
        trial["fold_scores"] for trial in linear["trials"] + rbf["trials"]
    ]
    assert both["best"] == {"kernel": "rbf", **rbf["best"]} and load("m.npz").kernel.name == "rbf"
    assert "cubic" in cli(*grid, "--kernel", "linear,cubic", code=2).stderr


@pytest.mark.parametrize("regress", [False, True])
def test_evaluate_knows_the_training_file(run, regress):
    x, y = wave() if regress else blobs()
    run("train", write_csv("d.csv", x, y), "-o", "m.npz", *([] if regress else ["--class-weight", "1=3"]))
    result = run("evaluate", "m.npz", "d.csv")
    assert result["is_training_data"] and "This is the training data" in result["warnings"][0]
    assert "every support vector" in run("evaluate", "m.npz", write_csv("e.csv", x[::-1], y[::-1]))["warnings"][0]
    result = run("evaluate", "m.npz", write_csv("e.csv", x + 0.01, y))
    assert (result["is_training_data"], result["warnings"]) == (False, [])
    assert "no better than" in run("evaluate", "m.npz", write_csv("e.csv", x + 0.01, 1 - y))["warnings"][0]


@pytest.mark.parametrize("labels", [("ok", "odd"), (0, 1.0), (1, -1)])
def test_outliers_are_judged_against_labels(run, cli, labels):
    x, y = rare(400, labels=labels)
    x[y == labels[1]] *= 2
    frame(x, y).rename(columns={"label": "kind"}).to_csv("d.csv", index=False)
    run("train", "d.csv", "-o", "m.npz", "--task", "outliers", "--ignore", "kind", "--nu", 0.1)
    result = run("evaluate", "m.npz", "d.csv", "--target", "kind", "--positive", labels[1], "--plot", "p.png")
    scores, is_odd = load("m.npz").decision_function(x), y == labels[1]
    expected = {
        "auc": metrics.roc_auc_score(is_odd, -scores),
        "average_precision": metrics.average_precision_score(is_odd, -scores),
        "precision": metrics.precision_score(is_odd, scores < 0),
        "recall": metrics.recall_score(is_odd, scores < 0),
    }
    assert {key: result[key] for key in expected} == pytest.approx(expected) and Path("p.png").exists()
    assert run("evaluate", "m.npz", "d.csv", "--target", "kind") == result
    assert "--target" in cli("evaluate", "m.npz", "d.csv", "--positive", "odd", code=2).stderr


@pytest.mark.parametrize(
    ("data", "options", "code", "words"),
    [
        ("three", "--threshold f1", 1, "for two classes, but there are 3"),
        ("two", "--threshold f1 --positive maybe", 1, "the classes are '0', '1'"),
        ("two", "--threshold f1 --decide probable", 2, "does not go with"),
        ("two", "--intervals", 2, "for regression"),
        ("values", "--threshold 0.5", 2, "for two classes"),
        ("noise", "--threshold precision=1 --scale none", 1, "the highest is"),
        ("two", "--holdout 20", 2, "such as 0.2"),
        ("two", "--holdout 0.001", 1, "no row to score"),
        ("two", "--holdout 0.2 --task outliers", 2, "no target"),
        ("two", "--ordered", 2, "Add --cv"),
        ("two", "--cv-output d.csv", 1, "would overwrite"),
        ("two", "--threshold f1 --time-limit 0", 1, "The time limit ended"),
    ],
)
def test_what_cannot_be_done_is_refused_and_saves_nothing(cli, data, options, code, words):
    kinds = {
        "two": blobs(),
        "three": blobs(classes=3),
        "values": wave(),
        "noise": (np.eye(2)[[0, 1] * 20], np.arange(40) // 20),
    }
    assert words in cli("train", write_csv("d.csv", *kinds[data]), "-o", "m.npz", *options.split(), code=code).stderr
    assert not Path("m.npz").exists()


@pytest.mark.parametrize("rule", ["recall=0.8", "balanced_accuracy", "cost=1:20"])
def test_a_threshold_carries_over_where_a_plain_fit_would_always_say_no(rule):
    given = {"target": "left", "ordered": True, "holdout": 0.25, "C": 32, "gamma": 2**-7}
    assert fastsvm.train(DATA / "churn.csv", **given).results["holdout"]["recall"][1] == 0
    results = fastsvm.train(DATA / "churn.csv", threshold=rule, **given).results
    assert min(results["holdout"]["recall"]) > 0.6 and "Used --class-weight" in str(results["notes"])


def churn():
    return pd.read_csv(DATA / "churn.csv")


def test_tune_on_a_rare_class_ranks_new_rows_well():
    rows = churn().sample(frac=1, random_state=1)
    model = fastsvm.tune(rows[:1500], target="left")
    assert model.evaluate(rows[1500:])["auc"] > 0.83
    assert not model.evaluate(rows[1500:])["warnings"]  # though the weights cost it accuracy


@pytest.mark.parametrize("rule", ["f1", "precision=0.3"])
def test_a_linear_model_with_a_threshold_names_the_rare_class(rule):
    rows = churn().sample(frac=1, random_state=0)
    model = fastsvm.train(rows[:1500], target="left", kernel="linear", threshold=rule)
    assert model.evaluate(rows[1500:])["f1"] > 0.25


def test_scores_within_the_tolerance_get_no_threshold():
    with pytest.raises(fastsvm.DataError, match="all rows the same score"):
        fastsvm.train(churn()[:1500], target="left", kernel="linear", threshold="f1", class_weight={"yes": 1})


def test_a_threshold_on_a_rare_class_is_scored_by_the_ranking():
    results = fastsvm.train(churn()[:1500], target="left", threshold="recall=0.8").results
    assert results["metric"] == "average_precision" and results["cv_score"] > 2 * results["baseline"]


def test_the_hold_outs_labels_choose_no_default():
    rows = churn()[:1200]
    changed = rows.assign(left=rows["left"].where(rows.index < 900, "yes"))
    options = {"target": "left", "ordered": True, "holdout": 0.25, "threshold": "recall=0.8", "gamma": 0.1}
    first, second = (fastsvm.tune(table, C=[1, 4], **options).results for table in (rows, changed))
    assert first["cv_score"] == second["cv_score"]
    assert first["holdout"]["threshold"] == second["holdout"]["threshold"]
    assert any("of one class" in warning for warning in second["warnings"])


def test_newest_rows_first_are_refused_as_ordered():
    rows = churn()[:600][::-1]
    with pytest.raises(fastsvm.DataError, match="'joined' falls"):
        fastsvm.train(rows, target="left", ordered=True, cv=3)
    assert fastsvm.train(rows, target="left", ordered=True, cv=3, ignore="joined").results["cv_score"] > 0.9


def test_intervals_that_fail_after_a_drift_are_reported():
    x, y = wave(600)
    table = frame(x, y + 3 * (np.arange(600) >= 480))
    results = fastsvm.train(table, intervals=True, ordered=True, holdout=0.2).results
    assert any("intervals hold only" in warning for warning in results["warnings"])


@pytest.mark.parametrize("seed", range(6))
def test_a_hold_out_of_uneven_groups_has_about_its_share_of_the_rows(seed):
    groups = np.repeat(np.arange(10), 340 // np.arange(1, 11))
    fold = hold_out(np.arange(groups.size), np.arange(groups.size) % 2, groups, 0.2, False, seed)
    assert fold.held_out.size / groups.size == pytest.approx(0.2, abs=0.03)


def test_evaluate_says_when_a_file_lacks_the_weights_of_training():
    table = pd.read_csv(DATA / "moons.csv").assign(w=np.tile([1.0, 2.5], 150))
    model = fastsvm.train(table[:200], weight="w")
    assert model.evaluate(table[200:])["notes"] == []
    with pytest.warns(UserWarning, match="the weights 'w' are not here"):
        model.evaluate(table[200:].drop(columns="w"))
