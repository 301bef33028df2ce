"""Dart: dropped trees, their rescaling, and the model that comes out."""

import numpy as np
import pytest
import xgboost

from tests.regression_cases import problem, xgboost_3_4
from xgb_numba import XGBRegressor

X, y = problem()
X_test, y_test = problem(seed=1)


@pytest.mark.parametrize("normalize_type", ["tree", "forest"])
def test_dropping_every_tree_is_xgboosts(normalize_type):
    params = {"booster": "dart", "rate_drop": 1, "normalize_type": normalize_type}
    ours, theirs = (
        make(n_estimators=5, max_depth=2, n_jobs=1, **params).fit(X, y).predict(X)
        for make in (XGBRegressor, xgboost_3_4().XGBRegressor)
    )
    np.testing.assert_allclose(ours, theirs, rtol=1e-5)


@pytest.mark.parametrize("params", [{"rate_drop": 0}, {"rate_drop": 0.5, "skip_drop": 1}])
def test_dropping_nothing_is_plain_boosting(params):
    dart = XGBRegressor(booster="dart", n_estimators=5, **params).fit(X, y)
    np.testing.assert_array_equal(
        dart.predict(X), XGBRegressor(n_estimators=5).fit(X, y).predict(X)
    )


@pytest.mark.parametrize(
    "params",
    [
        {"rate_drop": 0.3},
        {"one_drop": True, "sample_type": "weighted", "num_parallel_tree": 2},
        {"rate_drop": 0.3, "objective": "reg:quantileerror", "quantile_alpha": [0.2, 0.8]},
    ],
)
def test_scores_files_and_shap_values_agree_with_the_predictions(params):
    model = XGBRegressor(n_estimators=12, eval_metric="mae", **params)
    model.fit(X, y, eval_set=[(X, y), (X_test, y_test)], verbose=False)
    for rows, labels, name in ((X, y, "validation_0"), (X_test, y_test, "validation_1")):
        error = np.abs(model.predict(rows).T - labels).mean()
        assert model.evals_result()[name]["mae"][-1] == pytest.approx(error)
    theirs = xgboost.Booster(model_file=model.get_booster().save_raw())
    np.testing.assert_allclose(theirs.inplace_predict(X), model.predict(X), atol=1e-5)
    values = model.get_booster().predict(X, pred_contribs=True)
    np.testing.assert_allclose(values.sum(axis=-1), model.predict(X, output_margin=True))


def test_early_stopping_gives_the_model_as_it_stood_in_the_best_round():
    params = {"rate_drop": 0.2, "learning_rate": 0.9}
    stopped = XGBRegressor(n_estimators=200, early_stopping_rounds=6, **params)
    stopped.fit(X, y, eval_set=[(X_test, y_test)], verbose=False)
    short = XGBRegressor(n_estimators=stopped.best_iteration + 1, **params).fit(X, y)
    assert stopped.best_iteration < 190
    np.testing.assert_array_equal(stopped.predict(X_test), short.predict(X_test))


def test_the_seed_chooses_the_dropped_trees():
    first, again, other = (
        XGBRegressor(n_estimators=8, rate_drop=0.5, random_state=seed).fit(X, y).predict(X)
        for seed in (1, 1, 2)
    )
    np.testing.assert_array_equal(first, again)
    assert (first != other).any()
