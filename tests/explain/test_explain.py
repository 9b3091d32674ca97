"""`fastsvm explain`: its figures against the NumPy reference, its verdict on a file, and its pictures."""

import json
import math
import sys
import tracemalloc
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

import fastsvm
from fastsvm.explain.machines import Explanations
from fastsvm.model.report import Report
from fastsvm.model.terms import Terms
from tests import reference
from tests.examples import DATA, blobs, for_estimator, wave, write_csv

KINDS = ["SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM"]


@pytest.fixture
def explain(cli):
    """The JSON for m.npz. The text must come out too."""

    def run(*arguments, code=0):
        assert "Support" in cli("explain", "m.npz", *arguments, code=code).stdout
        return json.loads(cli("explain", "m.npz", *arguments, "--json", code=code).stdout)

    return run


def fitted(kind, x, y, **parameters):
    estimator = getattr(fastsvm, kind)(gamma=0.4, **parameters).fit(x, y)
    estimator.save("m.npz")
    write_csv("d.csv", x, None if kind == "OneClassSVM" else y)
    return estimator


def assert_proved(result):
    proof = result["recomputed"]
    assert result["is_training_data"] and proof["satisfied"]
    assert proof["dual_objective"] == pytest.approx(result["dual_objective"], rel=1e-8)
    assert proof["kkt_violation"] == pytest.approx(result["kkt_violation"], abs=1e-8)
    assert -1e-9 <= proof["primal_objective"] - proof["dual_objective"] <= 0.02 * abs(proof["dual_objective"])


def test_textbook_example(cli, explain):
    cli("train", DATA / "textbook.csv", "-o", "m.npz", "--kernel", "linear", "--hard-margin")
    result = explain(DATA / "textbook.csv")
    exact = {"b": -2, "w": [0.5, 0.5], "alpha": [0.25, 0.25], "dual_objective": 0.25, "margin_width": 2 * math.sqrt(2)}
    for key, value in exact.items():
        assert result[key] == pytest.approx(value, abs=1e-9)
    assert (result["support"], result["features"], result["margin_space"]) == ([0, 2], ["x1", "x2"], "input")
    assert result["rows"]["alpha"] == pytest.approx([0.25, 0, 0.25], abs=1e-9)
    assert result["rows"]["geometric_margin"] == pytest.approx(np.sqrt(2) * np.array([1, 1.5, 1]))
    assert result["rows"]["role"] == ["on", "outside", "on"]
    assert result["recomputed"]["primal_objective"] == pytest.approx(0.25, abs=1e-9)
    assert "f(x) = 0.5 x1 + 0.5 x2 - 2" in cli("explain", "m.npz").stdout


def test_other_data_gets_margins_only_and_zero_goes_to_the_later_class(cli, explain):
    cli("train", DATA / "textbook.csv", "-o", "m.npz", "--kernel", "linear", "--hard-margin")
    Path("new.csv").write_text("x1,x2,label\n4,3,+1\n4,1,+1\n3,1,+1\n3,1,-1\n0,0,7\n")
    result = explain("new.csv")
    assert result["rows"]["score"] == pytest.approx([1.5, 0.5, 0, 0], abs=1e-9)
    assert result["rows"]["role"] == ["outside", "inside", "inside", "misclassified"]
    assert not result["is_training_data"] and "recomputed" not in result and "alpha" not in result["rows"]
    assert "Left out 1 row" in result["notes"][0] and "not the training data" in result["notes"][1]


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("kind", KINDS)
def test_figures_match_the_reference(explain, kind, kernel):
    x, y = for_estimator(kind)
    x = x + 2  # or the one class would surround the origin
    estimator = fitted(kind, x, y, kernel=kernel)
    result, (violation, dual) = explain("d.csv"), reference.check(estimator, x, y)
    assert_proved(result)
    assert result["recomputed"]["kkt_violation"] == pytest.approx(violation, abs=1e-9)
    assert result["recomputed"]["dual_objective"] == pytest.approx(dual, rel=1e-9)
    [(_, _, beta)] = reference.machines(estimator, y)
    assert result["support"] == np.flatnonzero(beta).tolist() and result["rows"]["alpha"] == np.abs(beta).tolist()
    norm = math.sqrt(beta @ reference.kernel_matrix(x, x, kernel, 0.4) @ beta)
    assert explain()["w_norm"] == pytest.approx(norm) == result["w_norm"]
    if kind.endswith("SVC"):
        assert result["margin_width"] == pytest.approx(2 / norm)


@pytest.mark.parametrize("kind", KINDS)
def test_the_primal_meets_the_dual_at_the_optimum(explain, kind):
    fitted(kind, *for_estimator(kind, 60), tol=1e-9)
    proof = explain("d.csv")["recomputed"]
    assert proof["primal_objective"] == pytest.approx(proof["dual_objective"], rel=1e-7)


def test_margins_and_primal_of_a_soft_margin(explain):
    x, y = blobs()
    estimator = fitted("SVC", x, y, C=3)
    [(_, signs, beta)] = reference.machines(estimator, y)
    sums = reference.kernel_matrix(x, x, "rbf", 0.4) @ beta
    margins, result = signs * (sums + estimator.intercept_), explain("d.csv")
    assert result["rows"]["functional_margin"] == pytest.approx(margins)
    assert result["roles"]["misclassified"] == (margins < 0).sum() > 0
    assert result["at_bound"] == (np.abs(beta[beta != 0]) == 3).tolist()
    primal = beta @ sums / 2 + 3 * np.maximum(1 - margins, 0).sum()
    assert result["recomputed"]["primal_objective"] == pytest.approx(primal)


@pytest.mark.parametrize(("kind", "parameters"), [("SVC", {}), ("NuSVC", {"nu": 0.3}), ("SVC", {"C": math.inf})])
def test_many_classes(explain, kind, parameters):
    x, y = blobs(classes=4)
    estimator = fitted(kind, x, y, **parameters)
    result, gram, closest = explain("d.csv"), reference.kernel_matrix(x, x, "rbf", 0.4), np.full(len(y), np.inf)
    assert_proved(result)
    assert [pair["classes"] for pair in result["pairs"]][2:4] == [["0", "3"], ["1", "2"]]
    pairs = zip(result["pairs"], explain()["pairs"], reference.machines(estimator, y), strict=True)
    for pair, alone, (rows, signs, beta) in pairs:
        sums = gram[np.ix_(rows, rows)] @ beta
        assert pair["support"] == rows[beta != 0].tolist() and pair["coefficient"] == beta[beta != 0].tolist()
        assert pair["margin_width"] == pytest.approx(2 / math.sqrt(beta @ sums)) == alone["margin_width"]
        closest[rows] = np.minimum(closest[rows], signs * (sums + pair["b"]))
    assert result["rows"]["functional_margin"] == pytest.approx(closest)
    assert all(label != rival for label, rival in zip(result["rows"]["label"], result["rows"]["rival"], strict=True))


@pytest.mark.parametrize("options", [[], ["--scale", "range"], ["--nu", 0.4]])
def test_the_equation_is_in_the_users_units(cli, explain, options):
    cli("train", DATA / "rents.csv", "-o", "m.npz", "--target", "rent", "--kernel", "linear", *options)
    result = explain(DATA / "rents.csv")
    assert_proved(result)
    w = dict(zip(result["features"], result["w"], strict=True))
    first = 92 * w["area"] + 72 * w["age"] + w["district=harbour"] + result["b"]
    assert first == pytest.approx(float(cli("predict", "m.npz", DATA / "rents.csv").stdout.split()[1]))


@pytest.mark.parametrize(
    "options",
    [
        ["--class-weight", "balanced", "--probability"],
        ["--class-weight", "1=0"],
        ["--nu", 0.3, "--class-weight", "2=1.5"],
        ["--task", "regress"],
        ["--task", "outliers"],
        ["--kernel", "poly", "--categorical", "x2"],
    ],
)
def test_weights_and_rows_that_take_no_part(cli, explain, rng, options):
    x, y = blobs(classes=3)
    x[:, 3], x[:, 2], labels = rng.integers(0, 3, len(y)), x[:, 2] > 0, y.astype(object)
    labels[5] = ""
    write_csv("d.csv", x, labels)
    cli("train", "d.csv", "-o", "m.npz", "--weight", "x3", *options)
    result = explain("d.csv")
    assert_proved(result)
    assert len(result["rows"]["row"]) == result["n_samples"] and x[result["rows"]["row"], 3].all()


def test_a_weighted_one_class_model_takes_rows_without_weights(cli, explain):
    x = np.abs(blobs()[0])
    cli("train", write_csv("d.csv", x), "-o", "m.npz", "--weight", "x3", "--task", "outliers")
    assert not explain(write_csv("new.csv", x[:, :3]))["is_training_data"]


def test_empty_rows_among_outliers(cli, explain):
    Path("d.csv").write_text("a,b,c\n1,2,u\n2,1,v\n,,\n3,3,u\n0,1,v\n,,\n")
    cli("train", "d.csv", "-o", "m.npz", "--task", "outliers")
    result = explain("d.csv")
    assert result["recomputed"]["satisfied"] and result["rows"]["row"] == [0, 1, 3, 4]


def test_repeated_rows_and_a_line_of_totals(cli, explain):
    x, y = wave(1600, 2)
    lines = write_csv(Path("d.csv"), x.round(), y.round() / 2).read_text().splitlines()
    Path("d.csv").write_text("".join(f"r{at},{line}\n" for at, line in enumerate(lines)) + "Total,9,9,9\n")
    cli("train", "d.csv", "-o", "m.npz", "--ignore", "r0")
    assert_proved(explain("d.csv"))


def test_totals_that_training_kept(cli, explain):
    x, y = wave(40, 2)
    x = np.abs(x).round(3)
    y = np.abs(y).round(3)
    write_csv(Path("d.csv"), np.vstack([x, x.sum(axis=0)]), np.append(y, y.sum()))
    assert "which holds totals" in cli("train", "d.csv", "-o", "m.npz").output
    assert "which holds totals" not in cli("train", "d.csv", "-o", "m.npz", "--keep-totals").output
    assert_proved(explain("d.csv"))


def test_wide_sparse_data(cli, explain, rng):
    x, y = sparse.random_array((40, 30), density=0.3, rng=rng).toarray(), np.arange(40) % 2
    names = [str(1 + 100_000 * column) for column in range(30)]
    cells = [" ".join(f"{name}:{value}" for name, value in zip(names, row, strict=True) if value) for row in x]
    Path("d.libsvm").write_text("".join(f"{label} {line}\n" for label, line in zip(y, cells, strict=True)))
    cli("train", "d.libsvm", "-o", "m.npz", "--kernel", "linear")
    result = explain("d.libsvm")
    assert_proved(result)
    assert result["features"] == names and result["w"] == pytest.approx(result["coefficient"] @ x[result["support"]])


def test_precomputed_kernel(explain):
    x, y = blobs(40)
    gram = reference.kernel_matrix(x, x, "rbf", 0.4)
    beta = next(reference.machines(fitted("SVC", gram, y, kernel="precomputed"), y))[2]
    result = explain("d.csv")
    assert_proved(result)
    assert result["w_norm"] == pytest.approx(math.sqrt(beta @ gram @ beta)) and explain()["margin_width"] is None
    assert not explain(write_csv("other.csv", gram**2, y))["is_training_data"]


@pytest.mark.parametrize("kind", ["SVC", "SVR", "OneClassSVM"])
def test_imported_model(explain, kind):
    model = fitted(kind, *for_estimator(kind)).model_
    report = Report("imported", 0, 4, model.report.n_support, math.nan, math.nan, math.nan, 0.0)
    machines = replace(model.machines, dual=None)
    replace(model, report=report, machines=machines, fingerprint="").save("m.npz")
    result = explain("d.csv", "--plot", "p.png")
    assert result["at_bound"] is result["dual_objective"] is None and "recomputed" not in result
    assert result["w_norm"] > 0 and len(result["rows"]["row"]) == 120


def test_a_changed_file_is_not_the_training_data(explain):
    x, y = blobs()
    spare = np.setdiff1d(np.arange(len(y)), fitted("SVC", x, y).support_)[0]
    moved = x.copy()
    moved[spare, 0] += 1e-9
    for changed in (moved, y), (x, np.where(np.arange(len(y)) == spare, 1 - y, y)), (x[::-1], y[::-1]), (x[:1], y[:1]):
        assert not explain(write_csv("other.csv", *changed))["is_training_data"]


@pytest.mark.parametrize("kind", KINDS)
def test_the_proof_does_not_trust_the_report(cli, explain, kind):
    model = fitted(kind, *for_estimator(kind)).model_
    terms = model.machines.terms._replace(coefficients=model.machines.terms.coefficients * 1.1)
    for change in {"intercepts": model.machines.intercepts + 0.1}, {"terms": terms}:
        replace(model, machines=replace(model.machines, **change)).save("m.npz")
        result = explain("d.csv", code=3)
        assert result["status"] == "converged" and not result["recomputed"]["satisfied"]
    assert "DO NOT hold" in cli("explain", "m.npz", "d.csv", code=3).stdout


def test_a_model_without_vectors(explain):
    x, y = wave(columns=2)
    fitted("SVR", x, y, epsilon=10)
    assert explain("--plot", "p.png")["support"] == [] and explain("d.csv")["roles"]["inside"] == 120


def test_long_tables_are_cut_short(cli):
    count = fitted("SVC", *blobs()).report_.n_support
    text = cli("explain", "m.npz", "d.csv", "--top", 3).stdout
    assert f"and {count - 3} more" in text and "and 117 more" in text


@pytest.mark.parametrize(
    ("kind", "columns", "classes", "word"),
    [
        ("SVC", 2, 2, "support vector"),
        ("SVC", 2, 3, "support vector"),
        ("SVC", 3, 2, "functional margin"),
        ("SVC", 3, 5, "quartiles"),
        ("OneClassSVM", 2, 2, "boundary"),
        ("SVR", 1, 9, "tube"),
        ("SVR", 2, 9, "predicted"),
    ],
)
def test_plots(cli, kind, columns, classes, word):
    fitted(kind, *blobs(45, columns, classes))
    cli("explain", "m.npz", "d.csv", "--plot", "p.svg")
    assert word in Path("p.svg").read_text()


def test_names_stay_text_in_a_plot(cli):
    Path("d.csv").write_text("$\\nope$,b\x1b[2J,label\n0,0,_a\n1,1,$^$\n")
    cli("train", "d.csv", "-o", "m.npz", "--kernel", "linear")
    assert "\x1b" not in cli("explain", "m.npz", "--plot", "p.svg").output
    assert all(text in Path("p.svg").read_text() for text in ("$\\nope$", "b\\x1b[2J", "_a", "$^$"))


def test_a_plot_is_refused_before_the_work(cli, monkeypatch):
    assert ".png" in cli("explain", "absent.npz", "--plot", "p.txt", code=2).stderr
    assert "Cannot write" in cli("explain", "absent.npz", "--plot", "no/p.png", code=1).stderr
    fitted("SVC", *blobs())
    assert "Give DATA" in cli("explain", "m.npz", "--plot", "p.png", code=2).stderr
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert "`plot` extra" in cli("explain", "absent.npz", "--plot", "p.png", code=1).stderr


def test_many_classes_are_scored_by_their_own_machines_alone(cli, monkeypatch):
    x, y = blobs(120, classes=60)
    fitted("SVC", x, y)
    widths, add_sums = [], Terms.add_sums
    monkeypatch.setattr(Terms, "add_sums", lambda *given: widths.append(given[2].shape[1]) or add_sums(*given))
    details, one_machine = [], Explanations.__getitem__
    monkeypatch.setattr(Explanations, "__getitem__", lambda *given: details.append(given[1]) or one_machine(*given))
    monkeypatch.setattr("fastsvm.explain.optimality.BATCH_SCORES", 1000)
    assert "conditions hold" in cli("explain", "m.npz", "d.csv").stdout
    assert set(widths) == {59} and len(details) == 10


@pytest.mark.parametrize("options", [[], ["--kernel", "linear"], ["--scale", "standard"]])
def test_a_huge_feature_index_costs_nothing(cli, options):
    Path("d.txt").write_text("1 1:1 90000000:2\n-1 2:1\n1 1:2 90000000:3\n-1 2:3 3:1\n")
    cli("train", "d.txt", "-o", "m.npz", *options)
    cli("explain", "m.npz", "d.txt")  # compiles
    tracemalloc.start()
    cli("train", "d.txt", "-o", "m.npz", *options)
    assert "conditions hold" in cli("explain", "m.npz", "d.txt").stdout
    assert cli("predict", "m.npz", "d.txt").stdout.split() == ["prediction", "1", "-1", "1", "-1"]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6 and Path("m.npz").stat().st_size < 20_000
