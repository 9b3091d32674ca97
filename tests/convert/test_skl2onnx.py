"""Pipelines that end in our estimators, converted by skl2onnx with no import or registration of ours."""

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from skl2onnx import to_onnx
from sklearn import svm
from sklearn.compose import make_column_transformer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import fastsvm
from tests.examples import blobs, for_estimator


def converted(pipeline, x, **options):
    session = onnxruntime.InferenceSession(to_onnx(pipeline, x[:1], **options).SerializeToString())
    feed = {name: x[[name]].to_numpy() for name in x} if isinstance(x, pd.DataFrame) else {"X": x}
    return dict(zip([put.name for put in session.get_outputs()], session.run(None, feed), strict=True))


@pytest.mark.parametrize("name", ["SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM"])
def test_outputs_are_those_of_scikit_learns_estimator(name):
    x, y = for_estimator(name)
    rows = (x + 0.3).astype(np.float32)
    ours = converted(make_pipeline(StandardScaler(), getattr(fastsvm, name)(tol=1e-6)).fit(x, y), rows)
    pipeline = make_pipeline(StandardScaler(), getattr(svm, name)(tol=1e-6)).fit(x, y)
    # skl2onnx takes scikit-learn's probability="deprecated" for True, and would put the scores in a ZipMap.
    theirs = converted(pipeline, rows, options={"zipmap": False} if name.endswith("SVC") else None)
    assert list(ours) == list(theirs)
    for output in ours:
        np.testing.assert_allclose(ours[output], theirs[output], atol=1e-3, strict=True)


@pytest.mark.parametrize("name", ["LinearSVC", "LinearSVR"])
def test_the_linear_estimators(name):
    x, y = blobs(classes=3)
    pipeline = make_pipeline(StandardScaler(), getattr(fastsvm, name)()).fit(x, y)
    first_output, *_ = converted(pipeline, x).values()
    np.testing.assert_allclose(first_output.ravel(), pipeline.predict(x), atol=1e-8)


@pytest.mark.parametrize("opset", [13, 17, None])
@pytest.mark.parametrize("shape", ["ovr", "ovo"])
def test_scores_in_float64(shape, opset):
    x, y = blobs(240, classes=6)
    pipeline = make_pipeline(StandardScaler(), fastsvm.SVC(decision_function_shape=shape)).fit(x, y)
    found = converted(pipeline, x, target_opset=opset)
    assert found["label"].tolist() == pipeline.predict(x).tolist()
    np.testing.assert_allclose(found["probabilities"], pipeline.decision_function(x), rtol=0, atol=1e-8)


def test_probabilities_of_a_table_with_each_option():
    x, y = blobs(classes=3)
    table = pd.DataFrame({"a": x[:, 0], "b": x[:, 1], "c": np.where(x[:, 2] > 0, "up", "down").astype(object)})
    table["c"] = table["c"].astype(object)
    columns = make_column_transformer((StandardScaler(), ["a", "b"]), (OneHotEncoder(), ["c"]))
    table = table.astype({"a": np.float32, "b": np.float32})
    pipeline = make_pipeline(columns, fastsvm.SVC(probability=True)).fit(table, np.array(["u", "v", "w"])[y])
    expected = pipeline.predict_proba(table)
    found = converted(pipeline, table)
    assert found["output_label"].tolist() == pipeline.predict(table).tolist()
    np.testing.assert_allclose(pd.DataFrame(found["output_probability"])[["u", "v", "w"]], expected, atol=1e-5)
    for options in ({"zipmap": False}, {id(pipeline[-1]): {"zipmap": False, "float32": True}}):
        np.testing.assert_allclose(converted(pipeline, table, options=options)["probabilities"], expected, atol=1e-4)
    scores = converted(pipeline, table, options={id(pipeline[-1]): {"raw_scores": True}})["probabilities"]
    np.testing.assert_allclose(scores, pipeline.decision_function(table), atol=1e-5)


def test_a_search_and_a_lone_estimator():
    x, y = blobs()
    for estimator in (fastsvm.SVCCV(Cs=[1, 2], gammas=[0.1], cv=2), GridSearchCV(fastsvm.NuSVC(), {"nu": [0.4]})):
        labels, _ = converted(estimator.fit(x, y), x).values()
        assert labels.tolist() == estimator.predict(x).tolist()


def test_an_old_operator_set_is_refused():
    x, y = blobs()
    with pytest.raises(fastsvm.SettingsError, match="13 or more"):
        to_onnx(fastsvm.SVC().fit(x, y), x, target_opset=12)
