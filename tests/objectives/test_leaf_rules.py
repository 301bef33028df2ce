"""The values that each leaf rule gives, against the slow and obvious way to find them."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.generated import METHODS, forest
from tests.regression_cases import OBJECTIVES, problem
from xgb_numba import XGBRegressor

X, y = problem()


def one_full_step(**params):
    return XGBRegressor(n_estimators=1, learning_rate=1, **params)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 999),
    level=st.sampled_from([0, 0.25, 0.5, 0.875, 1]),
    labels=st.sampled_from(["smooth", "tied", "wild"]),
    weighted=st.booleans(),
    params=st.sampled_from([{}, {"subsample": 0.5}, {"tree_method": "exact", "gamma": 0.5}]),
)
def test_a_leaf_is_the_weighted_quantile_of_its_rows(seed, level, labels, weighted, params):
    rng = np.random.default_rng(seed)
    wild = rng.choice([-1, 1], len(y)) * 10.0 ** rng.uniform(-200, 50, len(y))
    values = {"smooth": y, "tied": np.round(y), "wild": wild}[labels]
    counts = rng.integers(4, size=len(y)) if weighted else np.ones(len(y), int)
    model = one_full_step(
        objective="reg:quantileerror", quantile_alpha=level, base_score=0, random_state=seed
    )
    model.set_params(**params).fit(X, values - 2 * (labels != "wild"), counts if weighted else None)
    leaves, predicted = model.apply(X), model.predict(X)
    for leaf in np.unique(leaves[counts > 0]):
        own = np.repeat(values - 2 * (labels != "wild"), counts * (leaves == leaf))
        expected = np.quantile(own, level, method="averaged_inverted_cdf")
        np.testing.assert_allclose(predicted[leaves == leaf], expected, rtol=1e-12)


def test_a_gamma_leaf_is_the_mean_of_its_rows():
    labels = y * 1000.0 ** (X[:, 3] % 2)
    model = one_full_step(objective="reg:gamma", reg_lambda=0, max_depth=2).fit(X, labels)
    leaves = model.apply(X)
    means = np.bincount(leaves, labels)[leaves] / np.bincount(leaves)[leaves]
    np.testing.assert_allclose(model.predict(X), means, rtol=1e-6)


def test_pseudo_huber_is_squared_error_where_residuals_are_small():
    huber, squared = (
        XGBRegressor(n_estimators=5, max_depth=3, base_score=2, **params).fit(X, y).predict(X)
        for params in ({"objective": "reg:pseudohubererror", "huber_slope": 1e5}, {})
    )
    np.testing.assert_allclose(huber, squared, rtol=1e-6)


def test_parallel_trees_all_start_from_the_rounds_residuals():
    one, three = (
        XGBRegressor(objective="reg:absoluteerror", n_estimators=2, num_parallel_tree=count)
        for count in (1, 3)
    )
    np.testing.assert_allclose(one.fit(X, y).predict(X), three.fit(X, y).predict(X), rtol=1e-9)


@pytest.mark.parametrize("name", OBJECTIVES)
@pytest.mark.parametrize("method", METHODS)
def test_monotone_constraints_hold(name, method):
    rows, labels = problem(objective=OBJECTIVES[name]["objective"])
    model = XGBRegressor(n_estimators=20, monotone_constraints=(1, 1, 0, -1), tree_method=method)
    model.set_params(**OBJECTIVES[name]).fit(rows, labels)
    for feature, direction in ((0, 1), (1, 1), (3, -1)):
        lines = [model.predict(np.where(np.arange(4) == feature, at, rows)) for at in range(12)]
        assert (direction * np.diff(lines, axis=0) >= -1e-12).all()
    assert np.corrcoef(model.predict(rows).reshape(len(rows), -1)[:, 0], labels)[0, 1] > 0.5


@pytest.mark.parametrize("name", OBJECTIVES)
def test_max_delta_step_limits_every_leaf(name):
    rows, labels = problem(objective=OBJECTIVES[name]["objective"])
    labels = labels * np.where(rows[:, 3] < 6, 1e-4, 1)
    model = XGBRegressor(n_estimators=3, learning_rate=1, max_delta_step=0.05, **OBJECTIVES[name])
    assert np.abs(forest(model.fit(rows, labels)).nodes["value"]).max() == pytest.approx(0.05)


@pytest.mark.parametrize("name", ["absolute", "quantiles", "pseudo-huber", "gamma", "expectiles"])
def test_threads_and_the_order_of_rows_change_no_bit(name, monkeypatch):
    monkeypatch.setattr("xgb_numba.boosting.local._CELLS_PER_THREAD", 50)
    rows, labels = problem(5000)
    order, weights = np.argsort(labels), np.random.default_rng(0).uniform(1, 2, 5000)
    model = XGBRegressor(n_estimators=6, n_jobs=1, **OBJECTIVES[name])
    expected = model.fit(rows, labels, weights).predict(rows)
    model.set_params(n_jobs=2).fit(rows[order], labels[order], weights[order])
    np.testing.assert_array_equal(model.predict(rows), expected)


@pytest.mark.parametrize("name", OBJECTIVES)
def test_continuing_gives_the_model_of_one_long_fit(name):
    rows, labels = problem(objective=OBJECTIVES[name]["objective"])
    whole = XGBRegressor(n_estimators=6, **OBJECTIVES[name]).fit(rows, labels)
    half = XGBRegressor(n_estimators=3, **OBJECTIVES[name])
    half.fit(rows, labels, xgb_model=half.fit(rows, labels).get_booster())
    np.testing.assert_array_equal(half.predict(rows), whole.predict(rows))


@pytest.mark.parametrize("rate", [0.3, 1])
@pytest.mark.parametrize(
    "params",
    [
        {"objective": "reg:logistic"},
        {"objective": "count:poisson", "max_delta_step": 0},
        {"objective": "reg:tweedie", "tweedie_variance_power": 1},
    ],
)
def test_a_rare_group_is_not_overshot_beyond_return(params, rate):
    group = np.arange(50_000) < 100
    labels = np.where(group, 0.2, 1e-3)
    model = XGBRegressor(learning_rate=rate, min_child_weight=0, reg_lambda=0, **params)
    found = model.fit(group[:, None], labels).predict([[0], [1]])
    np.testing.assert_allclose(found, [1e-3, 0.2], rtol=0.01)


def test_squared_log_predictions_stay_above_minus_one():
    model = XGBRegressor(objective="reg:squaredlogerror", n_estimators=1).fit(X, y)
    predictions = model.predict(X, base_margin=np.linspace(-5, 5, len(X)))
    assert predictions.min() > -1
    assert np.ptp(predictions) > 5
