"""Models that an earlier release saved still open and predict the same.

Never regenerate a file in tests/models: a failure here means that users' files would break too. For a new format or
kind of model, add NAME.npz and NAME.json beside them.
"""

import json
import re

import numpy as np
import pyarrow as pa
import pytest

from fastsvm import load
from fastsvm.model.archive import FORMAT
from tests.examples import MODELS, ROOT

PAGE = (ROOT / "docs" / "model-file.md").read_text(encoding="utf-8")
NAMES = sorted(path.stem for path in MODELS.glob("*.json"))


def stored(name):
    return MODELS / f"{name}.npz", json.loads((MODELS / f"{name}.json").read_text())


def header_of(path):
    with np.load(path) as arrays:
        return json.loads(arrays["header"].tobytes())


def assert_predictions(found, expected):
    assert found.dtype.kind == np.array(expected).dtype.kind
    assert found.tolist() == (pytest.approx(expected, rel=1e-10) if found.dtype.kind == "f" else expected)


@pytest.mark.parametrize("resaved", [False, True])
@pytest.mark.parametrize("name", NAMES)
def test_stored_model_predicts_as_it_did(name, resaved, tmp_path):
    path, expected = stored(name)
    if resaved:
        load(path).save(path := tmp_path / "again.npz")
    model, data = load(path), pa.table(expected["table"]) if "table" in expected else expected["rows"]
    assert_predictions(model.predict(data), expected["predictions"])
    np.testing.assert_allclose(model.decision_function(data), expected["scores"], rtol=1e-10, atol=1e-10)
    if "probabilities" in expected:
        np.testing.assert_allclose(model.predict_proba(data), expected["probabilities"], atol=1e-10)


def test_every_format_and_formulation_is_stored():
    paths = sorted(MODELS.glob("*.npz"))
    assert sorted(path.stem for path in paths) == NAMES
    assert {header_of(path)["format"] for path in paths} == set(range(1, FORMAT + 1))
    assert len({load(path).settings.formulation for path in paths}) == 8


@pytest.mark.parametrize("name", NAMES)
def test_the_pages_numpy_function_agrees_with_the_model(name, rng, tmp_path):
    [code] = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)
    assert re.findall(r"^\s*(?:import|from) (\w+)", code, re.MULTILINE) == ["json", "numpy"]
    exec(code, page := {})
    path, expected = stored(name)
    model = load(path)
    model.save(path := tmp_path / "current.npz")
    x = page["encode"](path, expected["table"]) if "table" in expected else np.array(expected["rows"])
    assert_predictions(page["predict"](path, x), expected["predictions"])
    x = x.mean(axis=0) + 2 * x.std(axis=0) * rng.normal(size=(500, x.shape[1]))  # enough to meet tied votes
    assert_predictions(page["predict"](path, x), model.predict(x).tolist())


@pytest.mark.parametrize("name", NAMES)
def test_the_page_names_all_that_is_saved(name, tmp_path):
    load(stored(name)[0]).save(path := tmp_path / "model.npz")
    header = header_of(path)
    parts = [header, header["settings"], header["encoding"], header["report"], *(header["encoding"]["columns"] or ())]
    with np.load(path) as arrays:
        keys = {*arrays, *(key for part in parts for key in part)}
    assert {key for key in keys if f"`{key}`" not in PAGE} == set()
