"""Censored times and dropout, through the estimator, `train` and `cv`."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.regression_cases import problem
from xgb_numba import DMatrix, XGBRegressor, cv, train
from xgb_numba.callback import EarlyStopping

X, y = problem()
VALID = problem(seed=1)
LOWER, UPPER = np.where(X[:, 3] == 0, 0, y), np.where(y > np.median(y), np.inf, y + X[:, 2] % 2)
AFT = {"objective": "survival:aft", "max_depth": 2}
DART = {"booster": "dart", "rate_drop": 0.4, "learning_rate": 0.9}


def test_bounds_are_two_columns_of_y_or_fields_of_a_dmatrix():
    bounds = pd.DataFrame({"from": LOWER, "to": UPPER})
    model = XGBRegressor(n_estimators=4, **AFT)
    model.fit(X, bounds, eval_set=[(X, bounds)], verbose=False)
    data = DMatrix(X, label_lower_bound=LOWER, label_upper_bound=UPPER)
    assert_array_equal(train(AFT, data, 4).predict(X), model.predict(X))
    assert cv(AFT, data, 4)["test-aft-nloglik-mean"].is_monotonic_decreasing


@pytest.mark.parametrize(
    ("objective", "labels"),
    [("survival:aft", np.c_[LOWER, UPPER]), ("survival:cox", np.where(X[:, 3] == 0, -y, y))],
)
def test_a_survival_models_score_is_its_log_likelihood(objective, labels):
    model = XGBRegressor(n_estimators=3, objective=objective, validation_fraction=0.2)
    model.fit(X, labels, eval_set=[(X, labels)], verbose=False)
    [losses] = model.evals_result()["validation_0"].values()
    assert model.score(X, labels) == pytest.approx(-losses[-1])


def rmse(model):
    return np.sqrt(np.mean((model.predict(VALID[0]) - VALID[1]) ** 2))


def test_a_dart_model_is_the_one_that_was_scored():
    model = XGBRegressor(n_estimators=8, **DART).fit(X, y, eval_set=[VALID], verbose=False)
    assert_allclose(rmse(model), model.evals_result()["validation_0"]["rmse"][-1])


@pytest.mark.parametrize("save_best", [False, True])
def test_early_stopping_under_dart_gives_the_model_that_was_best(save_best):
    model = XGBRegressor(callbacks=[EarlyStopping(4, save_best=save_best)], **DART)
    model.fit(X, y, eval_set=[VALID], verbose=False)
    assert model.best_iteration + 1 < len(model.evals_result()["validation_0"]["rmse"])
    assert_allclose(rmse(model), model.best_score)
    shorter = XGBRegressor(n_estimators=model.best_iteration + 1, **DART).fit(X, y)
    assert_array_equal(model.predict(X), shorter.predict(X))
