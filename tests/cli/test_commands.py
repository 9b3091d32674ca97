import csv
import io
import json
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics, svm
from sklearn.preprocessing import StandardScaler

import fastsvm
from fastsvm.cli.main import COMMANDS, program
from tests.examples import DATA, blobs, wave, write_csv

MOONS, ROOT = DATA / "moons.csv", DATA.parent
REPORT = {"status", "n_samples", "n_features", "n_support", "dual_objective", "kkt_violation", "duality_gap", "seconds"}


def columns(result):
    return pd.read_csv(io.StringIO(result.stdout))


def test_train_and_predict_equal_a_scikit_learn_pipeline(cli):
    x, y = blobs(200, classes=3)
    x = x * [1, 10, 100, 1000]
    pd.DataFrame(x, columns=["x0", "x1", "x2", "x3"]).assign(label=y).to_parquet("train.parquet")
    report = json.loads(cli("train", "train.parquet", "-o", "m.npz", "--tol", "1e-8", "--json").stdout)
    scaled = StandardScaler().fit_transform(x)
    peer = svm.SVC(gamma=0.25, tol=1e-8, break_ties=True).fit(scaled, y)
    assert report.keys() >= REPORT and (report["status"], report["n_support"]) == ("converged", len(peer.support_))
    output = columns(cli("predict", "m.npz", write_csv("new.csv", x), "--scores"))
    assert (output["prediction"] == peer.predict(scaled)).all()
    np.testing.assert_allclose(output[["score_0", "score_1", "score_2"]], peer.decision_function(scaled), atol=1e-5)
    cli("predict", "m.npz", "train.parquet", "-o", "out.parquet", "--keep", "label")
    assert pd.read_parquet("out.parquet").to_dict("list") == {
        "label": y.tolist(),
        "prediction": peer.predict(scaled).tolist(),
    }


def test_regression_is_in_the_users_units(cli):
    x, y = wave(200)
    write_csv("a.csv", x, 5000 + 1000 * y)
    cli("train", "a.csv", "-o", "m.npz", "--epsilon", 50, "--tol", "1e-8")
    scaled, spread = StandardScaler().fit_transform(x), 1000 * y.std()
    peer = svm.SVR(gamma=0.25, epsilon=50 / spread, tol=1e-8).fit(scaled, (y - y.mean()) / y.std())
    actual, expected = 5000 + 1000 * y, 5000 + 1000 * y.mean() + spread * peer.predict(scaled)
    np.testing.assert_allclose(columns(cli("predict", "m.npz", "a.csv"))["prediction"], expected, atol=0.01)
    result = json.loads(cli("evaluate", "m.npz", "a.csv", "--json").stdout)
    measures = metrics.r2_score, metrics.root_mean_squared_error, metrics.mean_absolute_error
    assert [result[key] for key in ("r2", "rmse", "mae")] == pytest.approx(
        [f(actual, expected) for f in measures], rel=1e-5
    )


@pytest.mark.parametrize("classes", [2, 3])
def test_evaluate_equals_scikit_learns_metrics(cli, classes):
    x, y = blobs(300, classes=classes, spread=2)
    cli("train", write_csv("a.csv", x[:150], y[:150]), "-o", "m.npz", "--probability")
    result, y = json.loads(cli("evaluate", "m.npz", write_csv("b.csv", x[150:], y[150:]), "--json").stdout), y[150:]
    output = columns(cli("predict", "m.npz", "b.csv", "--proba"))
    predicted, chances = output["prediction"], output.filter(like="proba_").to_numpy()
    assert result["confusion_matrix"] == metrics.confusion_matrix(y, predicted).tolist()
    assert result["accuracy"] == pytest.approx(metrics.accuracy_score(y, predicted))
    assert result["balanced_accuracy"] == pytest.approx(metrics.balanced_accuracy_score(y, predicted))
    assert result["precision"] == pytest.approx(metrics.precision_score(y, predicted, average=None).tolist())
    assert result["recall"] == pytest.approx(metrics.recall_score(y, predicted, average=None).tolist())
    assert result["auc"] == pytest.approx(
        metrics.roc_auc_score(y, chances if classes > 2 else chances[:, 1], multi_class="ovr")
    )
    assert f"{result['accuracy']:.6g}" in cli("evaluate", "m.npz", "b.csv").stdout


def test_outliers_are_at_most_nu_of_the_training_rows(cli):
    assert "outliers" in cli("train", MOONS, "-o", "m.npz", "--task", "outliers").stdout.splitlines()[0]
    assert 0.02 < (columns(cli("predict", "m.npz", MOONS))["prediction"] == -1).mean() <= 0.05


def test_labels_keep_their_spelling_and_take_class_weights(cli):
    cli("train", "-", "-o", "m.npz", "--class-weight", "1=5", stdin=(DATA / "textbook.csv").read_text())
    assert fastsvm.load("m.npz").class_weights.tolist() == [1, 5]
    assert cli("predict", "m.npz", DATA / "textbook.csv").stdout.split() == ["prediction", "+1", "+1", "-1"]


def test_a_table_with_categories_and_gaps_predicts_alike_from_python(cli):
    assert "median" in cli("train", DATA / "rents.csv", "--target", "rent", "-o", "m.npz").stdout
    expected = [
        float(row[0]) for row in list(csv.reader(io.StringIO(cli("predict", "m.npz", DATA / "rents.csv").stdout)))[1:]
    ]
    assert fastsvm.load("m.npz").predict(pd.read_csv(DATA / "rents.csv")).tolist() == expected


@pytest.mark.parametrize("kernel", ["rbf", "laplacian", "poly"])
def test_libsvm_text_wider_or_narrower_than_training(cli, kernel):
    Path("a.txt").write_text("1 1:1 2:1\n1 1:2\n-1 2:-1\n-1\n")
    Path("b.txt").write_text("1 1:1 5:2\n1 1:1\n")
    cli("train", "a.txt", "-o", "m.npz", "--scale", "none", "--gamma", 0.5, "--kernel", kernel)
    x = np.array([[1.0, 1, 0], [2, 0, 0], [0, -1, 0], [0, 0, 0]])
    expected = fastsvm.SVC(kernel=kernel, gamma=0.5).fit(x, [1, 1, -1, -1]).decision_function([[1, 0, 2], [1, 0, 0]])
    np.testing.assert_allclose(columns(cli("predict", "m.npz", "b.txt", "--scores"))["score"], expected, atol=1e-12)


def test_an_empty_table_predicts_nothing(cli):
    cli("train", write_csv("a.csv", *blobs(classes=3)), "-o", "m.npz", "--probability")
    assert (
        cli("predict", "m.npz", "-", "--proba", stdin="x0,x1,x2,x3\n").stdout == "prediction,proba_0,proba_1,proba_2\n"
    )


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        (["absent.csv"], 1, "absent.csv"),
        ([MOONS, "--target", "colour"], 1, "'colour'"),
        (["one.csv"], 1, "1 class"),
        (["infinite.csv"], 1, "line 3"),
        ([MOONS, "--class-weight", "uper=2"], 1, "'uper'"),
        ([MOONS, "--nu", "1"], 1, "largest feasible nu"),
        ([MOONS, "-C", "-1"], 2, "C must be"),
        ([MOONS, "--gamma", "nan"], 2, "gamma must be"),
        ([MOONS, "--kernel", "cubic"], 2, "cubic"),
        ([MOONS, "--hard-margin", "-C", "2"], 2, "--hard-margin"),
        ([MOONS, "--epsilon", "1"], 2, "--epsilon"),
        ([MOONS, "--memory", "0"], 2, "above 0"),
        ([MOONS, "--warm-start", "one.csv"], 1, "not a fastsvm model"),
    ],
)
def test_bad_input_gets_one_message_and_the_output_stays(cli, arguments, code, words):
    Path("m.npz").write_text("before")
    Path("one.csv").write_text("x,label\n1,a\n2,a\n")
    Path("infinite.csv").write_text("x,label\n1,a\ninf,b\n")
    result = cli("train", "-o", "m.npz", *arguments, code=code)
    assert words in result.stderr and result.stderr.count("Error:") == 1 and not result.stdout
    assert Path("m.npz").read_text() == "before" and len(list(Path().iterdir())) == 3


def test_outputs_are_checked_before_the_work(cli):
    Path("a.csv").write_text("not even a table")
    Path("link.npz").symlink_to("a.csv")
    assert "Cannot write" in cli("train", "a.csv", "-o", "absent/m.npz", code=1).stderr
    assert "overwrite" in cli("train", "a.csv", "-o", "link.npz", code=1).stderr
    assert "data file" in cli("train", MOONS, "-o", "a.csv", code=2).stderr
    cli("train", MOONS, "-o", "m.npz")
    assert "compressor" in cli("predict", "m.npz", MOONS, "-o", "out.csv.gz", code=2).stderr
    assert "MODEL comes before DATA" in cli("predict", MOONS, "m.npz", code=1).stderr
    assert "overwrite" in cli("predict", "m.npz", "a.csv", "-o", "m.npz", code=1).stderr


def test_a_failed_prediction_leaves_the_output(cli):
    cli("train", MOONS, "-o", "m.npz")
    Path("out.csv").write_text("before")
    cli("predict", "m.npz", "-", "-o", "out.csv", stdin="x1,x2\n" + "1,2\n" * 300_000 + "1,oops\n", code=1)
    assert "--probability" in cli("predict", "m.npz", MOONS, "-o", "out.csv", "--proba", code=1).stderr
    assert Path("out.csv").read_text() == "before"


def test_damaged_newer_and_oversized_models(cli):
    cli("train", MOONS, "-o", "m.npz")
    arrays = dict(np.load("m.npz"))
    Path("cut.npz").write_bytes(Path("m.npz").read_bytes()[:-100])
    np.savez("terms.npz", **arrays | {"term_vectors": arrays["term_vectors"] + 1000})
    np.savez("pickled.npz", **arrays | {"classes": arrays["classes"].astype(object)})
    with zipfile.ZipFile("huge.npz", "w") as archive, archive.open("vectors.npy", "w") as member:
        np.lib.format.write_array_header_1_0(member, {"descr": "<f8", "fortran_order": False, "shape": (10**12,)})
    for name in ("cut", "terms", "pickled", "huge"):
        assert "damaged" in cli("predict", f"{name}.npz", MOONS, code=1).stderr
    header = json.dumps(json.loads(arrays["header"].tobytes()) | {"format": 99})
    np.savez("newer.npz", **arrays | {"header": np.frombuffer(header.encode(), np.uint8)})
    assert "Upgrade" in cli("predict", "newer.npz", MOONS, code=1).stderr


def test_a_stopped_fit_is_saved_marked_and_resumed(cli):
    write_csv("a.csv", *blobs(3000, classes=3))
    whole = json.loads(cli("train", "a.csv", "-o", "whole.npz", "--json").stdout)
    stopped = cli("train", "a.csv", "-o", "m.npz", "--time-limit", 0, "--checkpoint", "c", "--json", code=3)
    assert json.loads(stopped.stdout)["status"] == "time_limit"
    assert "before it converged" in cli("predict", "m.npz", "a.csv").stderr
    assert "other settings" in cli("train", "a.csv", "-o", "x.npz", "--checkpoint", "c", "-C", 2, code=1).stderr
    assert "other data" in cli("train", MOONS, "-o", "x.npz", "--checkpoint", "c", code=1).stderr
    assert "not a fastsvm checkpoint" in cli("train", "a.csv", "-o", "x.npz", "--checkpoint", "m.npz", code=1).stderr
    for start in (["--checkpoint", "c"], ["--warm-start", "m.npz"]):
        resumed = json.loads(cli("train", "a.csv", "-o", "done.npz", "--json", *start).stdout)
        assert resumed["dual_objective"] == pytest.approx(whole["dual_objective"], rel=1e-6)
    assert not Path("c").exists()


def test_folds_are_checked_before_the_fit_and_run_after_the_save(cli, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    cli("train", MOONS, "-o", "m.npz", "--cv", 500, "--group", "x1", code=1)
    assert not Path("m.npz").exists()
    monkeypatch.setattr("fastsvm.search.search.cross_validate", interrupt)
    cli("train", MOONS, "-o", "m.npz", "--cv", 2, code=130)
    assert fastsvm.load("m.npz").report.status == "converged"


def test_tune_passes_over_a_hard_margin_that_only_the_folds_have(cli):
    result = json.loads(cli("tune", MOONS, "-o", "m.npz", "--hard-margin", "--gamma", "0.25,16", "--json").stdout)
    assert result["best"] == {"gamma": 16} and result["trials"][0]["status"] == "failed"


def test_users_text_cannot_steer_the_terminal(cli):
    Path("a.csv").write_text("x,label\n1,\x1b[2Jup\n2,\x1b[2Jup\n8,=down\n9,=down\n")
    assert "\x1b" not in cli("train", "a.csv", "-o", "m.npz").output + cli("evaluate", "m.npz", "a.csv").output


@pytest.mark.parametrize("command", COMMANDS)
def test_every_option_is_in_the_docs(command):
    docs = "".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))
    options = [option for parameter in program.get_command(None, command).params for option in parameter.opts]
    assert [option for option in options if option.startswith("-") and option not in docs] == []


def test_a_stopped_fit_with_probabilities_is_resumed(cli):
    command = "train", write_csv("a.csv", *blobs(900, spread=2)), "-o", "m.npz", "--json", "--probability"
    cli(*command, "--checkpoint", "c", "--max-iter", 40, code=3)
    resumed, fresh = (json.loads(cli(*command, *more).stdout) for more in (("--checkpoint", "c"), ()))
    assert "Resumed from c." in resumed["notes"]
    assert resumed["dual_objective"] == pytest.approx(fresh["dual_objective"], rel=1e-5)


def test_a_checkpoint_allows_for_rounding_in_gamma_and_for_no_more(cli):
    command = "train", MOONS, "-o", "m.npz", "--checkpoint", "c", "--max-iter", 5, "--gamma"
    cli(*command, 0.06249999999999947, code=3)
    assert "Resumed from c." in cli(*command, 0.06250000000000039, code=3).output
    assert "other settings" in cli(*command, 0.062501, code=1).stderr


def test_help_loads_no_numpy():
    code = (
        "import sys; from fastsvm.cli.main import program; "
        "[program([*verb, '--help'], standalone_mode=False) for verb in ([], ['train'], ['tune'], ['predict'])]; "
        "sys.exit('numpy' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, check=False).returncode == 0
