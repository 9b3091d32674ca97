"""No export can hold a text column, and LIBSVM's files cannot hold a scaling that brings rows to length 1."""

import os
from pathlib import Path

import pytest

import fastsvm
from tests.texts import reviews

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.mark.parametrize(
    ("options", "named", "output"),
    [
        ({"text": "review"}, "'review'", "m.model"),
        ({"text": "review"}, "'review' is a text column", "m.onnx"),
        ({"scale": "tfidf"}, "--scale tfidf", "m.model"),
        ({"scale": "unit"}, "--scale unit", "m.model"),
    ],
)
def test_the_refusal_names_the_cause(cli, options, named, output):
    if output.endswith("onnx"):
        pytest.importorskip("onnx")
    table = reviews(40).assign(mood=[0, 1] * 20)
    fastsvm.train(table, target="mood", ignore="shop", **options).save("m.npz")
    assert named in cli("convert", "m.npz", output, code=1).stderr
    assert os.listdir() == ["m.npz"]


def test_the_options_that_a_refusal_names_give_a_model_to_export(cli):
    Path("counts.txt").write_text(
        "".join(
            f"{row % 3} {row + 5}:1 {row + 40}:1 {row + 100}:1 {row + 2000}:{1 + (row % 5 == 0)}\n" for row in range(30)
        )
    )
    cli("train", "counts.txt", "-o", "m.npz")
    options = cli("convert", "m.npz", "m.model", code=1).stderr.split("train with ")[1].rstrip(".\n").split()
    cli("train", "counts.txt", "-o", "m.npz", *options)
    cli("convert", "m.npz", "m.model")
