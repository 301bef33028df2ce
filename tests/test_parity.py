"""Whole models against XGBoost, on features with fewer distinct values than bins."""

import numpy as np
import pytest
import xgboost

from tests.generated import METHODS, regression
from xgb_numba import XGBRegressor

REGULARISERS = [
    {},
    {"reg_lambda": 20},
    {"reg_lambda": 0, "min_child_weight": 8},
    {"reg_alpha": 2},
    {"gamma": 3},
    {"max_delta_step": 0.8, "min_child_weight": 10},
    {"base_score": -2, "learning_rate": 1, "max_depth": 3},
]


def assert_same(X, y, weights=None, **params):
    params = {"n_estimators": 12, "n_jobs": 1} | params
    ours = XGBRegressor(**params).fit(X, y, sample_weight=weights)
    theirs = xgboost.XGBRegressor(**params).fit(X, y, sample_weight=weights)
    np.testing.assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-4, rtol=0)
    return ours, theirs


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("params", REGULARISERS, ids=str)
@pytest.mark.parametrize("messy", [False, True])
def test_training_predictions(method, params, messy):
    X, y = regression(1500, levels=100, missing=0.1 * messy)
    weights = np.random.default_rng(1).uniform(0.2, 3, len(y)) if messy else None
    assert_same(X, y, weights, tree_method=method, **params)


def test_exact_on_continuous_features_predicts_new_rows_alike():
    X, y = regression(3000, 4)
    X = X.astype(np.float32)
    ours, theirs = assert_same(X[:2000], y[:2000], tree_method="exact", min_child_weight=20)
    np.testing.assert_allclose(ours.predict(X[2000:]), theirs.predict(X[2000:]), atol=1e-4)


@pytest.mark.parametrize(
    "params",
    [
        {"grow_policy": "lossguide", "max_leaves": 20, "max_depth": 0},
        {"grow_policy": "lossguide", "max_leaves": 12, "max_depth": 4},
        {"max_leaves": 11},
        {"monotone_constraints": (0, 1, -1)},
        {"interaction_constraints": "[[0, 2], [1, 2, 5]]"},
    ],
    ids=str,
)
@pytest.mark.parametrize("method", ["hist", "approx"])
def test_growth_options(method, params):
    X, y = regression(1500, levels=100)
    assert_same(X, y, tree_method=method, min_child_weight=5, **params)


@pytest.mark.parametrize("kind", ["gain", "weight", "cover", "total_gain", "total_cover"])
def test_leaf_ids_and_importances(kind):
    X, y = regression(1500, levels=100)
    ours, theirs = assert_same(X, y, min_child_weight=20, importance_type=kind)
    np.testing.assert_array_equal(ours.apply(X), theirs.apply(X))
    np.testing.assert_allclose(ours.feature_importances_, theirs.feature_importances_, rtol=1e-4)


@pytest.mark.parametrize("method", METHODS)
def test_error_on_continuous_features(method):
    X, y = regression(9000, missing=0.05)
    errors = [
        np.std(
            model(n_estimators=40, tree_method=method).fit(X[:4000], y[:4000]).predict(X[4000:])
            - y[4000:]
        )
        for model in (XGBRegressor, xgboost.XGBRegressor)
    ]
    assert errors[0] < 1.03 * errors[1]
