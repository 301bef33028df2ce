"""`process_type="update"`: refreshing and pruning an earlier model's trees."""

import numpy as np
import pandas as pd
import pytest

import xgb_numba
from tests.regression_cases import OBJECTIVES, problem, weights, xgboost_3_4
from xgb_numba import Booster, DMatrix, XGBRegressor, train

X, y = problem()
X_new, y_new = problem(seed=1)
REFRESH = {"process_type": "update", "updater": "refresh"}


@pytest.mark.parametrize(
    "params",
    [
        {"updater": "refresh"},
        {"updater": "refresh", "refresh_leaf": False},
        {"updater": "refresh,prune", "gamma": 5},
        {"updater": "prune", "gamma": 20},
        {"updater": "prune", "max_depth": 2},
    ],
)
@pytest.mark.parametrize("shared", [{}, {"num_parallel_tree": 2}, {"objective": "count:poisson"}])
def test_updating_is_xgboosts(params, shared):
    results, shared = [], {"max_depth": 3, "nthread": 1} | shared
    for library in (xgb_numba, xgboost_3_4()):
        old = library.train(shared, library.DMatrix(X, y), 4)
        rows = library.DMatrix(X_new, y_new + 1, weight=weights())
        new = library.train(shared | params | {"process_type": "update"}, rows, 4, xgb_model=old)
        contributions = new.predict(rows, pred_contribs=True)
        results.append(np.c_[new.predict(rows), contributions])
    np.testing.assert_allclose(*results, atol=1e-4)


@pytest.mark.parametrize("name", OBJECTIVES)
def test_refreshing_on_the_same_rows_changes_nothing(name):
    rows, labels = problem(objective=OBJECTIVES[name]["objective"])
    data = DMatrix(rows, labels, weight=np.arange(len(y)) % 3)
    old = train(OBJECTIVES[name], data, 4)
    new = train(REFRESH, data, 4, xgb_model=old)
    np.testing.assert_allclose(new.predict(data), old.predict(data), rtol=1e-7)


@pytest.mark.parametrize("name", OBJECTIVES)
def test_leaves_that_no_row_reaches_are_zero_and_constraints_hold(name):
    rows, labels = problem(objective=OBJECTIVES[name]["objective"])
    old = train(OBJECTIVES[name] | {"monotone_constraints": (1,)}, DMatrix(rows, labels), 4)
    few = DMatrix(rows[:30], labels[30:60])
    new = Booster(model_file=train(REFRESH, few, 4, xgb_model=old).save_raw())
    lines = [new.predict(np.where(np.arange(4) == 0, at, rows)) for at in range(12)]
    assert (np.diff(lines, axis=0) >= -1e-12).all()
    free = train(REFRESH | {"monotone_constraints": ()}, few, 4, xgb_model=old).model.forest.nodes
    assert set(free["value"][free["cover"] == 0]) == {0}


def test_the_constant_on_top_of_margins_is_found_again():
    margins, params = np.log(weights()), {"objective": "count:poisson", "eta": 0.01}
    old = train(params, DMatrix(X, y, base_margin=margins), 3)
    rows = DMatrix(X, 10 * y, base_margin=margins)
    refreshed = train(REFRESH, rows, 3, xgb_model=old)
    assert refreshed.predict(rows).mean() == pytest.approx(10 * y.mean(), rel=0.01)


def test_a_pruned_model_with_categories_is_scored_saved_and_trained_further():
    frame = pd.DataFrame(X.astype(int)).astype("category")
    old = XGBRegressor(n_estimators=4).fit(frame, y)
    new = XGBRegressor(n_estimators=4, process_type="update", updater="prune", gamma=3)
    new.fit(frame, y, xgb_model=old, eval_set=[(frame.copy(), y)], verbose=False)
    booster = Booster(model_file=new.get_booster().save_raw())
    assert 4 < len(booster.model.forest.nodes) < len(old.get_booster().model.forest.nodes)
    error = np.sqrt(np.mean((booster.predict(frame) - y) ** 2))
    assert new.evals_result()["validation_0"]["rmse"][-1] == pytest.approx(error)
    assert train({}, DMatrix(frame, y), 2, xgb_model=booster).num_boosted_rounds() == 6


def test_an_updater_that_grows_is_a_tree_method():
    by_name, by_updater = (
        XGBRegressor(n_estimators=2, max_bin=4, verbosity=0, **params).fit(X, y).predict(X)
        for params in ({"tree_method": "exact"}, {"updater": "grow_colmaker,prune"})
    )
    np.testing.assert_array_equal(by_name, by_updater)


@pytest.mark.parametrize(
    ("params", "n_rounds", "message"),
    [
        (REFRESH, 3, "no more rounds to update"),
        ({"process_type": "update"}, 1, "needs updater"),
        ({"updater": "refresh"}, 1, "needs process_type"),
        (REFRESH | {"rate_drop": 0.1}, 1, "cannot drop"),
        ({"updater": "grow_colmaker", "tree_method": "hist"}, 1, "contradicts"),
    ],
)
def test_what_cannot_be_updated_is_named(params, n_rounds, message):
    data = DMatrix(X, y)
    with pytest.raises(ValueError, match=message):
        train(params, data, n_rounds, xgb_model=train({}, data, 2))
    with pytest.raises(ValueError, match="pass xgb_model"):
        train(REFRESH, data, 1)
