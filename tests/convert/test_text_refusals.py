"""Neither ONNX nor LIBSVM's files can hold a text column, or a scaling that brings rows to length 1."""

import os

import pytest

import fastsvm
from tests.texts import reviews

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.mark.parametrize("output", ["m.model", "m.onnx"])
@pytest.mark.parametrize(
    ("options", "named"),
    [({"text": "review"}, "'review'"), ({"scale": "tfidf"}, "--scale tfidf"), ({"scale": "unit"}, "--scale unit")],
)
def test_the_refusal_names_the_cause(cli, options, named, output):
    if output.endswith("onnx"):
        pytest.importorskip("onnx")
    table = reviews(40).assign(mood=[0, 1] * 20)
    fastsvm.train(table, target="mood", ignore="shop", **options).save("m.npz")
    assert named in cli("convert", "m.npz", output, code=1).stderr
    assert os.listdir() == ["m.npz"]
