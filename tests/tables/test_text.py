"""Text columns, against scikit-learn's vectoriser and a plain Python splitter."""

import json
import unicodedata
from itertools import groupby, pairwise

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.svm import SVC

import fastsvm
from fastsvm import DataError, ModelError, SettingsError, load
from fastsvm.api.request import Request
from fastsvm.preprocess.encoding import Encoding
from fastsvm.tables.columns import words
from fastsvm.tables.dataset import read_dataset
from fastsvm.tables.options import ReadOptions, Roles
from tests.checks import seeded
from tests.texts import reviews

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def vectoriser(**options):
    return TfidfVectorizer(token_pattern=r"[^\W_]+", sublinear_tf=True, **options)


def encoded(texts, subset=None, weights=None):
    """The words of the subset, and the matrix of all rows."""
    table = {"t": texts, "w": weights or [1] * len(texts)}
    data = read_dataset(table, ReadOptions(), Roles(task="outliers", text=("t",), weight="w"))
    encoding = data.learn_encoding(subset)
    return list(encoding.columns[0].words), data.matrix(encoding).toarray()


def test_a_fold_learns_its_words_and_idf_from_its_own_rows():
    texts = reviews(80).review.tolist()
    reference = vectoriser().fit(texts[:30])
    found, matrix = encoded(texts, np.arange(30))
    assert found == reference.get_feature_names_out().tolist()
    assert len(found) < len(encoded(texts)[0])
    np.testing.assert_allclose(matrix, reference.transform(texts).toarray(), atol=1e-14)


def test_weights_are_repeats():
    texts = ["good good phone", "bad phone", "never seen"]
    found, matrix = encoded(texts, weights=[1, 3, 0])
    repeated, expected = encoded([texts[0], *[texts[1]] * 3])
    assert found == repeated
    np.testing.assert_allclose(matrix[:2], expected[:2])


def plain_words(text):
    def kind(character):
        if character in "電池がいカーฉัน한글😀":
            return "unspaced"
        return "word" if unicodedata.category(character)[0] in "LMN" else None

    found = []
    for run_kind, run in groupby(unicodedata.normalize("NFKC", text).casefold(), kind):
        characters = list(run)
        if run_kind == "word":
            found.append("".join(characters))
        elif run_kind == "unspaced":
            found += [*characters, *map("".join, pairwise(characters))]
    return found


@seeded
@given(st.lists(st.text("aB1 _,.'\n\xa0ßÉ\u0301İЖकि電池がいカーฉัน한글😀。\uff21", max_size=12), min_size=1, max_size=6))
def test_any_script_is_split_as_plain_python_splits_it(texts):
    texts = [f"x {text}" for text in texts]
    reference = TfidfVectorizer(analyzer=plain_words, sublinear_tf=True).fit(texts)
    found, matrix = encoded(texts)
    assert found == reference.get_feature_names_out().tolist()
    np.testing.assert_allclose(matrix, reference.transform(texts).toarray(), atol=1e-14)


@pytest.mark.parametrize("others", [[], ["É", "x=\u0338y"]], ids=["ascii", "mixed"])
def test_each_ascii_character_joins_or_splits_as_in_plain_python(others):
    texts = [
        f"{character}a{code}{character}B a{code}{character}" for code, character in enumerate(map(chr, range(128)))
    ]
    texts += ["!?", *others]
    reference = TfidfVectorizer(analyzer=plain_words, sublinear_tf=True).fit(texts)
    found, matrix = encoded(texts)
    assert found == reference.get_feature_names_out().tolist()
    np.testing.assert_allclose(matrix, reference.transform(texts).toarray(), atol=1e-14)


def test_only_the_commonest_words_are_kept_past_the_limit(monkeypatch):
    monkeypatch.setattr(words, "MAX_WORDS", 2)
    assert encoded(["a z m", "z m b", "z c"])[0] == ["m", "z"]


def test_numbers_beside_text_are_z_scores_and_words_are_not():
    table = reviews(200)
    model = fastsvm.train(table[:150], target="mood", text="review", tol=1e-7)
    text = vectoriser().fit(table.review[:150]).transform(table.review).toarray()
    year = (table.year - table.year[:150].mean()) / table.year[:150].std(ddof=0)
    x = np.column_stack([text, year, table.shop == "north", table.shop == "south"])
    scaled = model.scaled(model.inputs.matrix(table))
    np.testing.assert_allclose(scaled.toarray(), x, atol=1e-10)
    assert scaled.nnz == np.count_nonzero(x)
    reference = SVC(kernel="linear", tol=1e-7).fit(x[:150], table.mood[:150])
    exact = fastsvm.train(table[:150], target="mood", text="review", kernel="linear", loss="hinge", tol=1e-7)
    np.testing.assert_allclose(exact.decision_function(table), reference.decision_function(x), atol=1e-4)


@pytest.mark.parametrize("options", [{}, {"kernel": "rbf"}, {"scale": "tfidf"}, {"scale": "range"}, {"scale": "none"}])
def test_files_frames_and_records_agree_and_the_proof_holds(cli, options):
    table = reviews(120)
    table.loc[3, "review"] = None
    table.to_csv("reviews.csv", index=False, na_rep="NA")
    flags = [part for name, value in options.items() for part in (f"--{name}", value)]
    cli("train", "reviews.csv", "--target", "mood", "--text", "review", "-o", "m.npz", *flags)
    model = fastsvm.train(table, target="mood", text="review", **options)
    scores = model.decision_function(table)
    np.testing.assert_array_equal(load("m.npz").decision_function(table.to_dict("records")), scores)
    assert model.decision_function(table.iloc[0].to_dict()) == scores[:1]
    assert cli("predict", "m.npz", "reviews.csv").stdout.split()[1:] == model.predict(table).tolist()
    assert model.evaluate("reviews.csv")["is_training_data"]
    explained = cli("explain", "m.npz", "reviews.csv", "--json")
    assert json.loads(explained.stdout)["recomputed"]["kkt_violation"] <= 1e-3
    cli("explain", "m.npz", "reviews.csv")


@pytest.mark.parametrize("chinese", [False, True])
def test_a_file_of_text_and_labels_needs_no_option(cli, chinese):
    table = reviews(300, chinese=chinese)
    table[["review", "mood"]].to_csv("t.txt", sep="\t", header=False)  # with row numbers
    results = json.loads(cli("train", "t.txt", "--cv", 3, "--holdout", 0.2, "-o", "m.npz", "--json").stdout)
    assert min(results["cv_score"], results["holdout"]["accuracy"]) > 0.9
    assert load("m.npz").settings.kernel == "linear"


def test_a_few_sentences_or_repeated_ones_are_text_too():
    table = {"say": ["a very good day", "a very bad day", "good food is here", "bad food is here"], "y": [1, 0, 1, 0]}
    for copies in (1, 5):
        model = fastsvm.train({name: cells * copies for name, cells in table.items()})
        assert model.predict(["Good!", "so bad"]).tolist() == [1, 0]
        assert model.predict(pd.Series(["bad", None, "good"])).tolist()[::2] == [0, 1]
    assert not fastsvm.train(table, categorical="say").encoding.has_text


@pytest.mark.parametrize("chinese", [False, True])
def test_beside_other_columns_the_note_names_the_option(chinese):
    model = fastsvm.train(reviews(60, chinese=chinese), target="mood")
    assert "To learn from the words of 'review', name it with --text." in model.results["notes"]
    assert model.settings.kernel == "rbf"


@pytest.mark.parametrize("has_header", [False, True])
@pytest.mark.parametrize(
    "lines",
    [
        ["Great, really great", "awful; broken, and awful", "superb"],
        ["Great, really great", "awful, just awful"],
        ["awful phone"],
        ["this is great 5", "awful 1"],
    ],
)
def test_a_model_of_one_text_reads_a_text_to_a_line(cli, tmp_path, lines, has_header):
    reviews(100)[["review", "mood"]].to_csv("t.csv", index=False, header=has_header)
    cli("train", "t.csv", "--target", "mood" if has_header else "2", "-o", "m.npz")
    expected = load("m.npz").decision_function(lines)
    forms = ["\n".join(lines), pd.Series(lines).to_csv(index=False, header=False)]
    forms.append(pd.DataFrame({"review": lines, "mood": "good"}).to_csv(index=False, header=has_header))
    if has_header:
        forms.append("\n".join(["Review", *lines]))
    for form in forms:
        (tmp_path / "new.txt").write_text(form)
        cli("predict", "m.npz", "new.txt", "--scores", "-o", "out.csv")
        np.testing.assert_allclose(pd.read_csv("out.csv").score, expected)


def test_a_first_line_of_one_word_is_not_guessed_at(cli, tmp_path):
    fastsvm.train(reviews(100)[["review", "mood"]], target="mood").save("m.npz")
    (tmp_path / "new.txt").write_text("superb\nawful phone\n")
    assert "--no-header" in cli("predict", "m.npz", "new.txt", code=1).stderr
    assert cli("predict", "m.npz", "new.txt", "--no-header").stdout.split()[1:] == ["good", "bad"]


def test_unknown_words_are_counted():
    model = fastsvm.train(reviews(60)[["review", "mood"]], target="mood")
    with pytest.warns(UserWarning, match=r"no word that the model knows in 2 texts \('review'\)"):
        model.predict(["zzz", "great", ""])


def test_a_regression_on_text_is_in_the_targets_units():
    table = reviews(200)
    table["price"] = np.where(table.mood == "good", 90_000.5, 20_000.5)
    assert fastsvm.train(table[["review", "price"]], target="price", cv=3).results["cv_score"] > 0.7


def test_a_text_of_strange_words_is_an_outlier():
    model = fastsvm.train(reviews(200)[["review"]], task="outliers")
    assert model.predict(["lorem ipsum dolor", "great awful w0 w1 w2"]).tolist() == [-1, 1]


def test_reasons_and_importance_name_words(cli):
    table = reviews(200)
    table.to_csv("t.csv", index=False)
    cli("train", "t.csv", "--target", "mood", "--text", "review", "-o", "m.npz")
    model = load("m.npz")
    why = model.contributions({"review": "w1 awful w2", "year": 2010, "shop": "north"})
    assert next(iter(why.of_row(0))) == "review:awful"
    assert why.base + why.effects.sum() == pytest.approx(why.score)
    assert "review:" in cli("predict", "m.npz", "t.csv", "--reasons", 1).stdout
    losses = json.loads(cli("explain", "m.npz", "t.csv", "--importance", "--repeats", 2, "--json").stdout)["importance"]
    assert next(iter(losses)) == "review"
    assert list(losses)[1].removeprefix("review:") in ("great", "superb", "awful", "broken")
    assert {"year", "shop"} < set(losses)


@pytest.mark.parametrize("role", ["target", "ignore", "categorical"])
def test_text_has_no_other_role(role):
    with pytest.raises(DataError, match="'review' cannot be --text and have another role"):
        fastsvm.train(reviews(30), **{"target": "mood", role: "review"}, text="review")


@pytest.mark.parametrize("damage", [{"idf": [1.0]}, {"words": ["a", "a"]}, {"categories": ["a", "b"]}, {"idf": None}])
def test_a_damaged_vocabulary_is_refused(damage):
    stored = read_dataset({"t": ["a", "b"], "y": [0, 1]}, ReadOptions(), Roles(text=("t",))).learn_encoding().to_json()
    assert Encoding.from_json(stored).feature_names() == ["t:a", "t:b"]
    stored["columns"][0] |= damage
    with pytest.raises(ModelError, match="damaged"):
        Encoding.from_json(stored)


@pytest.mark.parametrize(
    "text", ["\u2b50\ufe0ffine", "fine\ufe0f", "fi\u00adne", "fi\u2060ne", "1\ufe0f\u20e3fine", "\u200ffi\u200ene"]
)
def test_invisible_characters_hide_no_word(text):
    assert "fine" in encoded([text, "other"])[0]


def test_the_answers_to_a_closed_question_stay_categories(rng):
    answers = np.array(["I prefer tea to coffee", "I prefer coffee to tea"])
    first, second = rng.integers(2, size=(2, 60))
    table = {"morning": answers[first], "evening": answers[second], "y": (first == second).astype(int)}
    model = fastsvm.train(table)
    assert not model.encoding.has_text and model.predict(table).tolist() == table["y"].tolist()


@pytest.mark.parametrize("options", [[], ["--text", "review"]])
def test_a_file_of_one_text_column(cli, options):
    texts = [f"{text} {'so ' * (row % 7)}I give it {row}" for row, text in enumerate(reviews(60).review)]
    pd.DataFrame({"review": [text.replace(",", "") for text in texts]}).to_csv("one.csv", index=False)
    assert "words weighted by tf-idf" in cli("train", "one.csv", "--task", "outliers", "-o", "m.npz", *options).stdout
    model = load("m.npz")
    assert model.report.n_samples == 60 and model.encoding.columns[0].name == "review"
    with pytest.raises(DataError, match="Put this one in a list"):
        model.predict("great")


def test_a_label_before_the_text_is_pointed_to(cli):
    reviews(200)[["mood", "review"]].to_csv("first.tsv", sep="\t", header=False, index=False)
    assert "--target 1" in cli("train", "first.tsv", "--no-header", "-o", "m.npz", code=1).stderr
    assert "Took column 2 as text" in cli("train", "first.tsv", "--no-header", "--target", 1, "-o", "m.npz").output


def three_moods():
    table = reviews(90)[["review", "mood"]]
    table.loc[::3, "mood"] = "mixed"
    return table


@pytest.mark.parametrize("options", [{"kernel": "linear"}, {"loss": "squared-hinge"}])
def test_naming_a_default_changes_nothing(options):
    table = three_moods()
    chosen = fastsvm.train(table, target="mood")
    named = fastsvm.train(table, target="mood", **options)
    assert named.settings == chosen.settings
    assert (named.settings.loss, named.settings.multiclass) == ("squared-hinge", "ovr")


@pytest.mark.parametrize("kernels", ["linear,rbf", "rbf,linear"])
def test_tune_gives_the_linear_defaults_to_the_linear_kernel_alone(kernels):
    table = three_moods()
    data = read_dataset(table, ReadOptions(), Roles(target="mood"))
    candidates = Request({"kernel": kernels}, tunes=True).settings("classify", data)
    found = {each.kernel: (each.loss, each.multiclass) for each in candidates}
    assert found == {"linear": ("squared-hinge", "ovr"), "rbf": ("hinge", "ovo")}
    model = fastsvm.tune(table, target="mood", kernel=kernels, C=[1, 10], gamma=[0.5], cv=3)
    assert (model.settings.loss, model.settings.multiclass) == found[model.settings.kernel]


def test_the_squared_loss_still_needs_the_linear_kernel_without_text():
    with pytest.raises(SettingsError, match="needs the linear kernel"):
        fastsvm.train(reviews(40)[["year", "mood"]], target="mood", loss="squared-hinge")


@pytest.mark.parametrize("kernels", ["linear,foo", "linear,precomputed"])
def test_tune_lists_its_kernels(kernels):
    with pytest.raises(SettingsError, match="one or more of rbf, linear"):
        Request({"kernel": kernels}, tunes=True)
