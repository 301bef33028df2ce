"""XGBoost's fields are changed so that it predicts as we do, or saving says that they cannot be."""

import json
from dataclasses import replace

import numpy as np
import pytest
import xgboost
from scipy import sparse

from tests.io.test_model_files import (
    CODES,
    NUMERIC,
    assert_close,
    assert_same,
    both_encodings,
    in_xgboost,
    predictions,
)
from tests.random_models import random_model, random_rows
from xgb_numba import XGBRegressor
from xgb_numba.io import decode, encode

pytestmark = pytest.mark.filterwarnings("error")


def stated_intercept(model):
    return json.loads(encode(model, "json"))["learner"]["learner_model_param"]["base_score"]


@pytest.mark.parametrize("objective", ["reg:squarederror", "count:poisson", "reg:logistic"])
@pytest.mark.parametrize("n_outputs", [1, 3])
def test_the_intercept_is_one_plain_number(objective, n_outputs):
    """XGBoost 1.7 to 3.0 take anything else for 0.5."""
    model = random_model(schema=NUMERIC, n_outputs=n_outputs, params={"objective": objective})
    assert np.isfinite(float(stated_intercept(model)))
    X = random_rows(NUMERIC)
    assert_close(in_xgboost(model, "ubj").inplace_predict(X), predictions(model, X))
    assert_same(decode(encode(model, "ubj")), model)


def test_a_large_intercept_does_not_drown_a_small_one():
    model = replace(random_model(schema=NUMERIC, n_outputs=2), intercept=np.array([1e9, 0.01]))
    X = random_rows(NUMERIC)
    assert_close(in_xgboost(model, "ubj").inplace_predict(X), predictions(model, X))


@pytest.mark.parametrize("objective", ["reg:squarederror", "count:poisson", "reg:logistic"])
def test_a_model_with_no_trees(objective):
    model = random_model(schema=NUMERIC, n_rounds=0, params={"objective": objective})
    X = random_rows(NUMERIC)
    assert_close(in_xgboost(model, "ubj").predict(xgboost.DMatrix(X)), predictions(model, X))
    with pytest.warns(UserWarning, match="Before 3.1.*intercept for each output"):
        encode(replace(model, intercept=np.array([0.1, 0.2])), "ubj")


@both_encodings
def test_absent_entries_go_the_way_of_zero(encoding):
    model = replace(random_model(schema=CODES, n_splits=30), fitted_on_sparse=True)
    X = np.nan_to_num(random_rows(CODES, 300))
    found = in_xgboost(model, encoding).inplace_predict(sparse.csr_matrix(X))
    assert_close(found, predictions(model, X))
    assert_same(decode(encode(model, encoding)), model)
    with pytest.warns(UserWarning, match="tells NaN from 0"):
        encode(replace(model, fitted_with_missing=True), encoding)


def test_thresholds_are_finite():
    model = random_model(n_splits=40)
    assert np.isneginf(model.forest.nodes["threshold"]).any()
    json.loads(encode(model, "json"), parse_constant=pytest.fail)


def test_few_large_codes_make_a_small_file():
    rng = np.random.default_rng(0)
    which = rng.integers(100, size=1000)
    X = np.c_[rng.choice(np.arange(10_000, 99_999), 100, replace=False)[which], rng.random(1000)]
    y = rng.normal(size=100)[which] * (1 + X[:, 1])
    X[::9, 0] = np.nan
    estimator = XGBRegressor(n_estimators=5, feature_types=["c", "q"]).fit(X, y)
    model = estimator.get_booster().model
    assert len(encode(model, "ubj")) < 300_000
    assert_same(decode(encode(model, "ubj")), model)
    X[::7, 0] = 12_345
    assert_close(in_xgboost(model, "ubj").inplace_predict(X), estimator.predict(X))
