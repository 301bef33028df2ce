import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from tests.regression_cases import problem, xgboost_3_4
from xgb_numba import DMatrix, XGBRegressor, train
from xgb_numba.export.to_xgboost import xgboost_estimator

X, y = problem()


def test_a_booster_keeps_its_best_rounds_and_an_intercept_for_each_output():
    xgboost, labels = xgboost_3_4(), np.c_[y, 9 - y]
    booster = train({}, DMatrix(X, labels), 4)
    booster.best_iteration = 1
    theirs = booster.to_xgboost()
    for margin in (None, labels):
        expected = booster.predict(DMatrix(X, base_margin=margin))
        assert_allclose(theirs.predict(xgboost.DMatrix(X, base_margin=margin)), expected, atol=1e-5)


def test_an_estimator_keeps_missing_categories_and_parameters():
    xgboost = xgboost_3_4()
    frame = pd.DataFrame({"kind": pd.Categorical(X[:, 0].astype(int)), "a": X[:, 1], "b": X[:, 2]})
    constraints = {"monotone_constraints": [0, 1], "interaction_constraints": [[0, "a"], [2]]}
    ours = XGBRegressor(n_estimators=3, missing=2, min_child_samples=2, **constraints).fit(frame, y)
    theirs = xgboost_estimator(ours.get_booster().model, "XGBRegressor", ours.get_params())
    assert type(theirs) is xgboost.XGBRegressor
    assert (theirs.n_estimators, theirs.monotone_constraints) == (3, "(0,1,0)")
    frame = frame[frame["kind"] != 2]
    assert_allclose(theirs.predict(frame), ours.predict(frame), atol=1e-5)


def test_constraints_may_name_columns_whose_names_are_integers():
    xgboost_3_4()
    frame = pd.DataFrame(X[:, :3], columns=[10, 20, 30])
    constraints = {"monotone_constraints": {20: 1}, "interaction_constraints": [[10, 30], [20]]}
    theirs = XGBRegressor(n_estimators=1, **constraints).fit(frame, y).to_xgboost()
    assert theirs.monotone_constraints == "(0,1,0)"
    assert theirs.interaction_constraints == "[[0, 2], [1]]"


def test_dates_and_an_absent_xgboost_are_named(monkeypatch):
    booster = train({}, DMatrix(pd.DataFrame({"sold": pd.date_range("2020", periods=9)}), y[:9]), 1)
    with pytest.warns(UserWarning, match="dates in column 'sold'"):
        booster.to_xgboost()
    monkeypatch.setitem(sys.modules, "xgboost", None)
    with pytest.raises(ImportError, match="pip install xgboost"):
        booster.to_xgboost()
