"""fastsvm convert. The tests marked `with_libsvm` compare with svm-train, svm-predict and svm-scale."""

import gzip
import json
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

from fastsvm import SVC, load
from tests.examples import DATA, MODELS, blobs, wave, write_csv

with_libsvm = pytest.mark.skipif(
    not all(map(shutil.which, ("svm-train", "svm-predict", "svm-scale"))),
    reason="needs svm-train, svm-predict and svm-scale (Debian's libsvm-tools)",
)
LINE = """svm_type c_svc
kernel_type linear
nr_class 2
total_sv 2
rho 3
label 1 -1
nr_sv 1 1
SV
0.5 1:4
-0.5 1:2
"""  # the decision value is x - 3
REGRESSION = "svm_type epsilon_svr\nkernel_type linear\nnr_class 2\ntotal_sv 1\nrho 0\nprobA 0.3\nSV\n1 1:1\n"
# The classes (0 for a regression), our options, and svm-train's
FORMS = {
    "C-SVC": (2, "-C 2", "-s 0 -c 2"),
    "C-SVC, 4 classes": (4, "--kernel poly --degree 2 --coef0 1", "-s 0 -t 1 -d 2 -r 1"),
    "nu-SVC": (2, "--nu 0.6 --kernel linear", "-s 1 -n 0.6 -t 0"),
    "nu-SVC, 3 classes": (3, "--nu 0.5", "-s 1"),
    "one-class": (2, "--task outliers --nu 0.3", "-s 2 -n 0.3"),
    "epsilon-SVR": (0, "--kernel sigmoid --gamma 0.05 --coef0 -0.5", "-s 3 -t 3 -g 0.05 -r -0.5"),
    "nu-SVR": (0, "--nu 0.4", "-s 4 -n 0.4"),
}


def run(command):
    return subprocess.run(command.split(), check=True, capture_output=True, text=True).stdout


def write_rows(path, x, y, base=1):
    lines = (
        " ".join([str(label), *(f"{at}:{value}" for at, value in enumerate(row, base) if value)])
        for row, label in zip(x.tolist(), y.tolist(), strict=True)
    )
    Path(path).write_text("\n".join(lines) + "\n")


def write_examples(classes, base=1):
    """Writes `train` and `test`. The labels come in no order, and two columns, the last among them, are constant."""
    x, y = blobs(400, 5, classes, spread=1.5) if classes else wave(400, 5)
    y = np.array([7, -2, 30, 4])[y] if classes else 50 + 20 * y
    x = np.column_stack([x[:, :2] + 1, np.full(400, 2.0), x[:, 2:] * (x[:, 2:] > -0.5), np.full(400, 3.0)])
    write_rows("train", x[:150], y[:150], base)
    x[::2, [2, -1]] += 0.5
    write_rows("test", x[150:], y[150:], base)
    return x[150:]


def ours(cli, model, data="test", *options):
    return np.loadtxt(cli("predict", model, data, *options).stdout.splitlines(), skiprows=1, delimiter=",")


def theirs(model, ranges=None, probabilities=False):
    Path("scaled").write_text(run(f"svm-scale -r {ranges} test") if ranges else Path("test").read_text())
    run(f"svm-predict -b {int(probabilities)} scaled {model} out")
    return np.loadtxt("out", skiprows=int(probabilities))


def imported(cli, text, ranges=None):
    Path("model").write_text(text)
    Path("ranges").write_text(ranges or "")
    cli("convert", "model", "m.npz", *(["--range", "ranges"] if ranges else []))
    return load("m.npz")


@with_libsvm
@pytest.mark.parametrize("scale", ["none", "standard", "range"])
@pytest.mark.parametrize("form", FORMS)
def test_svm_predict_gives_our_predictions(cli, form, scale):
    classes, options, _ = FORMS[form]
    x = write_examples(classes)
    cli("train", "train", "-o", "m.npz", "--scale", scale, *options.split())
    cli("convert", "m.npz", "model")
    expected, found = ours(cli, "m.npz"), theirs("model", scale != "none" and "model.range")
    assert Path("model.range").exists() == (scale != "none") and np.unique(found).size >= max(2, classes)
    if classes > 2:
        votes = np.rint(load("m.npz").decision_function(x))
        clear = (votes == votes.max(axis=1, keepdims=True)).sum(axis=1) == 1
        expected, found = expected[clear], found[clear]
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-10 if scale == "none" else 1e-3)


@with_libsvm
@pytest.mark.parametrize("scaling", [None, "-l -1", "-l 0 -u 2"])
@pytest.mark.parametrize("form", FORMS)
def test_we_give_svm_predicts_predictions(cli, form, scaling):
    classes, _, options = FORMS[form]
    write_examples(classes)
    if scaling:
        Path("train").write_text(run(f"svm-scale {scaling} -s ranges train"))
    run(f"svm-train -q {options} train model")
    cli("convert", "model", "m.npz", *(["--range", "ranges"] if scaling else []))
    expected = theirs("model", scaling and "ranges")
    assert np.unique(expected).size >= max(2, classes)
    np.testing.assert_allclose(ours(cli, "m.npz"), expected, rtol=0, atol=1e-3 if scaling else 1e-10)


@with_libsvm
@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("exporting", [True, False])
def test_probabilities_agree(cli, classes, exporting):
    write_examples(classes)
    if exporting:
        cli("train", "train", "-o", "m.npz", "--scale", "none", "--probability")
        assert "svm-predict -b 1" in cli("convert", "m.npz", "model").stdout
    else:
        run("svm-train -q -b 1 train model")
        cli("convert", "model", "m.npz")
    expected, labels = theirs("model", probabilities=True)[:, 1:], Path("out").read_text().split()[1 : classes + 1]
    expected = expected[:, [labels.index(label) for label in load("m.npz").labels]]
    # For many classes LIBSVM stops its iteration early, where we solve exactly.
    found = ours(cli, "m.npz", "test", "--proba")[:, 1:]
    np.testing.assert_allclose(found, expected, atol=1e-6 if classes == 2 else 5e-3)


@with_libsvm
def test_features_from_zero_both_ways(cli):
    write_examples(2, base=0)
    run("svm-train -q train model")
    cli("convert", "model", "m.npz")
    cli("convert", "m.npz", "again")
    assert ours(cli, "m.npz").tolist() == theirs("model").tolist() == theirs("again").tolist()
    cli("train", "train", "-o", "m.npz")
    assert "cannot scale a feature 0" in cli("convert", "m.npz", "model", code=1).stderr


@with_libsvm
def test_precomputed_both_ways(cli):
    x, y = blobs(90, 4, 3)
    gram = x @ x[:50].T + 1
    for name, rows in (("train", slice(50)), ("test", slice(50, None))):
        write_rows(name, np.column_stack([np.arange(1, 91), gram])[rows], y[rows], base=0)
    run("svm-train -q -t 4 train model")
    cli("convert", "model", "m.npz")
    cli("convert", "m.npz", "again")
    assert ours(cli, "m.npz").tolist() == theirs("model").tolist() == theirs("again").tolist()
    estimator = SVC(kernel="precomputed", break_ties=False).fit(gram[:50], y[:50])
    estimator.save("m.npz")
    cli("convert", "m.npz", "model")
    assert theirs("model").tolist() == estimator.predict(gram[50:]).tolist()


@pytest.mark.parametrize("form", FORMS)
def test_there_and_back(cli, form):
    classes, options, _ = FORMS[form]
    x = write_examples(classes)
    cli("train", "train", "-o", "m.npz", *options.split())
    cli("convert", "m.npz", "model", "--range", "ranges")
    cli("convert", "model", "back.npz", "--range", "ranges")
    model, back = load("m.npz"), load("back.npz")
    assert (back.settings.formulation, back.labels) == (model.settings.formulation, model.labels)
    np.testing.assert_allclose(back.decision_function(x), model.decision_function(x), atol=1e-10)


def test_wide_sparse_model_stays_sparse(cli, rng):
    x = sparse.random_array((60, 5000), density=0.01, rng=rng, format="csr")
    write_rows("train", x.toarray(), np.arange(60) % 3)
    cli("train", "train", "-o", "m.npz", "--scale", "range")
    cli("convert", "m.npz", "model")
    cli("convert", "model", "back.npz", "--range", "model.range")
    back = load("back.npz")
    assert sparse.issparse(back.machines.vectors) and not back.scaling.offset.any()
    np.testing.assert_allclose(back.machine_scores(x), load("m.npz").machine_scores(x), atol=1e-12)


def test_stored_text_gives_svm_predicts_stored_answers(cli):
    Path("model.gz").write_bytes(gzip.compress((MODELS / "libsvm.model").read_bytes().replace(b"\n", b"\r\n")))
    cli("convert", "model.gz", "m.npz", "--range", MODELS / "libsvm.range")
    assert ours(cli, "m.npz", MODELS / "libsvm.rows").tolist() == np.loadtxt(MODELS / "libsvm.predictions").tolist()
    model = load("m.npz")
    assert model.report.status == "imported" and np.isnan(model.report.kkt_violation) and not model.settings.break_ties


def test_a_positive_score_means_the_larger_label_and_zero_goes_as_in_libsvm(cli):
    model, x = imported(cli, LINE), [[2.0], [3.0], [5.0]]
    assert model.decision_function(x) == pytest.approx([-1, 0, 2])
    assert model.predict(x).tolist() == [-1, -1, 1]
    assert imported(cli, LINE.replace("label 1 -1", "label 0 1")).predict(x).tolist() == [1, 1, 0]


def test_tied_votes_go_to_libsvms_first_label(cli):
    circle = "svm_type c_svc\nkernel_type linear\nnr_class 3\ntotal_sv 0\nrho -1 5 -2\nlabel 8 3 5\nnr_sv 0 0 0\nSV\n"
    assert imported(cli, circle).predict([[0.0]]).tolist() == [8]


def test_a_y_section_gives_predictions_in_the_targets_units(cli):
    model = imported(cli, REGRESSION, "y\n-1 1\n100 300\nx\n-1 1\n1 0 10\n")
    assert model.predict([[0.0], [7.5]]) == pytest.approx([100, 250])
    notes = json.loads(cli("convert", "model", "m.npz", "--range", "ranges", "--json").stdout)["notes"]
    assert any("own units" in note for note in notes) and any("probability figures" in note for note in notes)


def test_features_that_the_range_file_lacks_are_dropped(cli):
    text = REGRESSION.replace("linear", "rbf\ngamma 1")
    imported(cli, text, "x\n0 1\n1 0 10\n3 0 10\n")
    Path("test").write_text("0 1:10 2:99 4:99\n0 1:10 3:10\n")
    assert ours(cli, "m.npz") == pytest.approx([1, np.exp(-1)])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "ends before the line 'SV'"),
        ("1 1:0.5\n", "line 1: '1' is no word"),
        ("solver_type L2R_LR\n", "LIBLINEAR"),
        ("\udcff\udcfe", "not utf-8 text"),
        (LINE.replace("c_svc", "svdd"), "line 1: svm_type must be one of"),
        (LINE.replace("linear", "rbf"), "no line 'gamma'"),
        (LINE.replace("linear", "rbf\ngamma -1"), "gamma must be 0 or more"),
        (LINE.replace("rho 3", "rho nan"), "line 5: expected 1 finite number"),
        (LINE.replace("rho 3", "rho 3\nrho 4"), "'rho' appears twice"),
        (LINE.replace("rho 3", "rho 3\nprobA 1"), "no line 'probB'"),
        (LINE.replace("nr_class 2", "nr_class 99999999"), "from 2 to 1,000"),
        (LINE.replace("1 -1", "1 1"), "a different number for each class"),
        (LINE.replace("nr_sv 1 1", "nr_sv 3 -1"), "add up to total_sv"),
        (LINE.replace("-0.5 1:2\n", ""), "1 support vector, but total_sv is 2"),
        (LINE.replace("-0.5 1:2", "1:2"), "line 10: expected 1 finite number"),
        (LINE.replace("1:2", "1:x"), "line 10, feature 1: 'x' is not a finite number"),
        (LINE.replace("1:2", "7 1:2"), "line 10: '7' is not index:value"),
        (LINE.replace("linear", "precomputed"), "must be 0:ROW"),
    ],
)
def test_damaged_text_gets_one_message(cli, text, message):
    Path("model").write_text(text, errors="surrogateescape")
    error = cli("convert", "model", "m.npz", code=1).stderr.splitlines()[-1]
    assert message in error and error.endswith("Name a whole file that svm-train wrote.")
    assert not Path("m.npz").exists()


def test_a_cut_anywhere_is_refused_or_noted(cli):
    for size in range(len(LINE)):
        Path("model").write_text(LINE[:size])
        whole_words = LINE[:size].endswith(("\n-0", "\n-0.", "\n-0.5", "\n-0.5 ", "1:2"))
        result = cli("convert", "model", "m.npz", code=0 if whole_words else 1)
        assert not whole_words or "cut short" in result.stdout


@pytest.mark.parametrize(
    ("ranges", "message"),
    [
        (LINE, "no range file"),
        ("y\n0 1\n", "line 3: expected 2 finite numbers"),
        ("x\n1 -1\n1 0 1\n", "line 2: the first number"),
        ("x\n0 1\n2 0 1\n1 0 1\n", "line 4: expected a rising feature index"),
        ("x\n0 1\n1 -1e308 1e308\n", "too wide"),
        ("x\n0 1\n2 0 1\n", "uses feature 1, which the range file does not scale"),
    ],
)
def test_a_bad_range_file_gets_one_message(cli, ranges, message):
    Path("model").write_text(LINE)
    Path("ranges").write_text(ranges)
    assert message in cli("convert", "model", "m.npz", "--range", "ranges", code=1).stderr


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        ([0, 1], ["--kernel", "laplacian"], "no laplacian kernel"),
        (["cat", "dog"], [], "the classes are 'cat', 'dog'"),
        ([1.2, 1.7], ["--task", "classify"], "whole numbers of 32 bits"),
        ([0, 2**31], [], "whole numbers of 32 bits"),
    ],
)
def test_what_libsvm_cannot_hold_is_refused(cli, labels, options, message):
    x, y = blobs(30)
    cli("train", write_csv("t.csv", x, np.array(labels)[y]), "-o", "m.npz", *options)
    assert message in cli("convert", "m.npz", "model", code=1).stderr
    assert not list(Path().glob("model*"))


def test_categories_are_refused(cli):
    cli("train", DATA / "rents.csv", "--target", "rent", "-o", "m.npz")
    assert "categories, as in 'district'" in cli("convert", "m.npz", "model", code=1).stderr


def test_what_is_left_behind_is_named(cli):
    cli("train", write_csv("t.csv", *blobs(30, 2, 3)), "-o", "m.npz")
    summary = cli("convert", "m.npz", "model").stdout
    for words in ("in order, 'x0', 'x1'", "medians", "tied votes", "svm-scale -r model.range"):
        assert words in summary


def test_no_input_is_overwritten(cli):
    cli("train", write_csv("t.csv", *blobs(30)), "-o", "m.npz")
    for arguments in (["m.npz", "n.npz"], ["a", "b"], ["m.npz", "-"], ["m.npz", "model", "--range", "./model"]):
        cli("convert", *arguments, code=2)
    assert "would overwrite" in cli("convert", "m.npz", "model", "--range", "m.npz", code=1).stderr
    assert not Path("model").exists()


@pytest.mark.parametrize(
    ("kind", "rho", "expected"),
    [("one_class", "inf", -1), ("one_class", "-inf", 1), ("nu_svc", "-nan", 7), ("nu_svc", "-inf", 2)],
)
def test_a_rho_that_is_not_finite_gives_libsvms_constant_answer(cli, kind, rho, expected):
    classes = "label 2 7\nnr_sv 1 0\n" if kind == "nu_svc" else ""
    text = f"svm_type {kind}\nkernel_type rbf\ngamma 1\nnr_class 2\ntotal_sv 1\nrho {rho}\n{classes}SV\n1 1:2\n"
    assert imported(cli, text).predict([[2.0], [50.0]]).tolist() == [expected, expected]


def test_an_imported_model_can_decide_by_its_scores(cli):
    Path("model").write_text(LINE.replace("nr_sv", "probA -1\nprobB 5\nnr_sv"))
    cli("convert", "model", "probable.npz")
    cli("convert", "model", "scores.npz", "--decide", "scores")
    assert [load(name).predict([[5.0]])[0] for name in ("probable.npz", "scores.npz")] == [-1, 1]


@with_libsvm
def test_the_threshold_goes_into_rho_and_leaves_the_probabilities(cli):
    x = write_examples(2)
    cli("train", "train", "-o", "m.npz", "--scale", "none", "--probability")
    model = replace(load("m.npz"), threshold=0.5)
    assert (model.predict(x) != load("m.npz").predict(x)).any()
    model.save("m.npz")
    cli("convert", "m.npz", "model")
    assert theirs("model").tolist() == model.predict(x).tolist()
    np.testing.assert_allclose(theirs("model", probabilities=True)[:, 1:], model.predict_proba(x), atol=5e-3)


@with_libsvm
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("classes", [2, 4])
def test_svm_predict_gives_a_compressed_models_predictions(cli, classes, kernel):
    x = sparse.csr_array(write_examples(classes))
    cli("train", "train", "-o", "m.npz", "--scale", "none", "--kernel", kernel)
    cli("compress", "m.npz", "test", "-o", "small.npz", "--vectors", 20)
    cli("convert", "small.npz", "model")
    small = load("small.npz")
    assert small.report.status == "compressed"
    expected = replace(small, settings=replace(small.settings, break_ties=False)).predict(x)
    assert theirs("model").tolist() == expected.tolist()
    cli("convert", "model", "back.npz")
    np.testing.assert_allclose(load("back.npz").machine_scores(x), small.machine_scores(x), atol=1e-10)
