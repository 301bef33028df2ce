"""ONNX Runtime predicts from raw columns what we do."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from tests.io.test_model_files import CODES, NUMERIC
from tests.random_models import random_model, random_rows
from xgb_numba import Booster, XGBRegressor
from xgb_numba.objectives import OBJECTIVES
from xgb_numba.tables.schema import Schema

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")


def run(booster, inputs, **options):
    """The outputs by name. `inputs` is a matrix, or a mapping of columns."""
    graph = booster.to_onnx(**options)
    onnx.checker.check_model(graph, full_check=True)
    threads = onnxruntime.SessionOptions()
    threads.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(graph.SerializeToString(), threads)
    if isinstance(inputs, np.ndarray):
        feed = {"X": inputs}
    else:
        feed = {each.name: np.asarray(inputs[each.name])[:, None] for each in session.get_inputs()}
    names = [each.name for each in session.get_outputs()]
    return dict(zip(names, session.run(None, feed), strict=True))


@settings(derandomize=True, deadline=None, max_examples=40)
@given(
    seed=st.integers(0, 999),
    n_rounds=st.integers(0, 3),
    n_splits=st.sampled_from([0, 1, 12]),
    missing=st.sampled_from([np.nan, 0.0, 3.0]),
    dtype=st.sampled_from([np.float32, np.float64]),
)
def test_a_matrix_with_any_values(seed, n_rounds, n_splits, missing, dtype):
    model = random_model(seed, CODES, n_rounds, n_outputs=2, n_splits=n_splits)
    booster, X = Booster(model_file=replace(model, missing=missing)), random_rows(CODES, 99, seed)
    odd_values = np.random.default_rng(seed).choice([-1, 0, 0.5, 3, 70, np.inf, -np.inf], X.shape)
    X = np.where(np.random.default_rng(seed).random(X.shape) < 0.3, odd_values, X).astype(dtype)
    assert_allclose(run(booster, X, dtype=dtype)["prediction"], booster.predict(X), atol=1e-12)


@pytest.mark.parametrize("name", OBJECTIVES)
def test_every_link(name):
    model = random_model(schema=NUMERIC, n_outputs=3, params={"objective": name})
    booster, X = Booster(model_file=model), random_rows(NUMERIC)
    margins = booster.predict(X, output_margin=True)
    objective, outputs = OBJECTIVES[name], run(booster, X)
    if objective.kind in ("binary", "multiclass"):
        assert_allclose(outputs["probabilities"], objective.link.for_metrics(margins), 1e-9)
        labels = margins > 0 if objective.kind == "binary" else margins.argmax(axis=1)
        assert_array_equal(outputs["label"], labels)
    else:
        assert_allclose(outputs["prediction"], booster.predict(X), 1e-9)


@pytest.mark.parametrize(
    "classes", [np.array(["no", "sí"], object), np.array([False, True]), np.array([-1, 7]), None]
)
def test_class_labels(classes):
    model = random_model(schema=NUMERIC, params={"objective": "binary:logistic"})
    model = replace(model, classes=classes, intercept=np.zeros(1))
    booster, X = Booster(model_file=model), random_rows(NUMERIC)
    outputs, chances = run(booster, X), booster.predict(X)
    assert_allclose(outputs["probabilities"], np.c_[1 - chances, chances])
    labels = np.arange(2) if classes is None else classes
    assert_array_equal(outputs["label"], labels[(chances > 0.5).astype(int)], strict=True)


@pytest.mark.filterwarnings("ignore:.*'shop'")
def test_a_frame_has_an_input_for_each_column_in_use():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "prediction": rng.choice([-999.9, 1, 2, np.nan], 400).astype(np.float32),
            "shop": rng.choice(["é", "b", "c", None], 400),
            "size": pd.Categorical(rng.choice([0.5, -999.9, 30], 400)),
            "id": pd.Categorical(2**60 + rng.integers(3, size=400)),
            "sold": pd.date_range("2024", periods=400, freq="s"),
            "unused": 1.0,
        }
    )
    y = sum(rng.normal(size=400)[pd.factorize(frame[name])[0]] for name in frame)
    booster = XGBRegressor(n_estimators=9, missing=-999.9).fit(frame, y).get_booster()
    frame.loc[:9, "shop"] = "unseen"
    columns = {
        "prediction": frame["prediction"].astype(float),
        "shop": frame["shop"].to_numpy(object, na_value=""),
        "size": frame["size"].astype(float),
        "id": frame["id"].astype(np.int64),
        "sold": (frame["sold"] - pd.Timestamp(0)).dt.total_seconds(),
    }
    assert [each.name for each in booster.to_onnx().graph.input] == list(columns)
    assert_allclose(run(booster, columns)["prediction_"][:, 0], booster.predict(frame), atol=1e-12)


def test_few_large_codes_make_a_small_graph():
    X = np.random.default_rng(0).choice([5, 10_000, 50_000, 90_000, np.nan], (200, 1))
    booster = XGBRegressor(n_estimators=3, feature_types=["c"]).fit(X, X[:, 0] != 5).get_booster()
    assert booster.to_onnx().ByteSize() < 10_000
    X[:9] = 77
    assert_allclose(run(booster, X)["prediction"][:, 0], booster.predict(X))


def test_refusals():
    with pytest.raises(ValueError, match="float32 or float64"):
        Booster(model_file=random_model()).to_onnx(np.int64)
    with pytest.raises(ValueError, match="name for each column"):
        Booster(model_file=random_model(schema=Schema(("float",), ("",)))).to_onnx()
