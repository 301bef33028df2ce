"""What a fit starts from: offsets on top of base margins, and the scale of weights and labels."""

import numpy as np
import pytest
import xgboost

from tests.regression_cases import OBJECTIVES, problem
from xgb_numba import XGBRegressor

X, y = problem()
YEARS = np.random.default_rng(1).uniform(0.1, 1, len(y))
LOG_LINKS = [("count:poisson", 1), ("reg:tweedie", 1.5), ("reg:gamma", 2)]


@pytest.mark.parametrize(("objective", "power"), LOG_LINKS)
@pytest.mark.parametrize("n_parallel", [1, 3])
def test_a_log_link_starts_from_the_best_constant_on_the_margins(objective, power, n_parallel):
    labels, weights = np.c_[y / 20, 50 * y] * YEARS[:, None], 1 + X[:, 3]
    margins = np.log(np.c_[YEARS, YEARS])
    model = XGBRegressor(
        objective=objective, n_estimators=2, learning_rate=0, num_parallel_tree=n_parallel
    )
    predicted = model.fit(X, labels, weights, base_margin=margins).predict(X, base_margin=margins)
    slopes = weights @ ((predicted - labels) * predicted ** (1 - power))
    np.testing.assert_allclose(slopes / (weights @ predicted ** (2 - power)), 0, atol=1e-12)


@pytest.mark.parametrize("objective", dict(LOG_LINKS))
def test_the_constant_is_in_the_trees_for_evaluation_sets_and_for_xgboost(objective):
    labels, margins = y * YEARS / 20, np.log(YEARS)
    model = XGBRegressor(objective=objective, n_estimators=3, eval_metric="mae")
    watched = {"eval_set": [(X.copy(), labels)], "base_margin_eval_set": [margins]}
    model.fit(X, labels, base_margin=margins, verbose=False, **watched)
    predicted = model.predict(X, base_margin=margins)
    assert model.evals_result()["validation_0"]["mae"][-1] == pytest.approx(
        np.abs(predicted - labels).mean()
    )
    theirs = xgboost.Booster(model_file=model.get_booster().save_raw())
    np.testing.assert_allclose(theirs.inplace_predict(X, base_margin=margins), predicted, 1e-5)


def test_one_heavy_row_does_not_silence_the_rest():
    weights = np.where(np.arange(len(y)) == 0, 1, 1e-3)
    assert XGBRegressor().fit(X, y, weights).score(*problem(seed=1)) > 0.7


def test_the_model_is_continuous_in_the_scale_of_the_weights():
    below, above = (
        XGBRegressor(n_estimators=3, max_depth=2).fit(X, y, np.full(len(y), weight)).predict(X)
        for weight in (1 - 1e-9, 1 + 1e-9)
    )
    np.testing.assert_allclose(below, above, rtol=1e-6)


@pytest.mark.parametrize("name", OBJECTIVES)
@pytest.mark.parametrize("weight", [1e-310, 5e-324])
def test_the_smallest_weights_are_like_any_equal_ones(name, weight):
    rows, labels = problem(objective=OBJECTIVES[name]["objective"])
    model = XGBRegressor(n_estimators=2, max_depth=2, **OBJECTIVES[name])
    expected = model.fit(rows, labels, np.ones(len(y))).predict(rows)
    found = model.fit(rows, labels, np.full(len(y), weight)).predict(rows)
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("name", OBJECTIVES)
def test_labels_too_small_to_learn_from_are_refused(name):
    with pytest.raises(ValueError, match="too small to learn from"):
        XGBRegressor(**OBJECTIVES[name]).fit(X, y * 1e-160)


@pytest.mark.parametrize("unit", [1e-99, 1e-30, 1e30, 1e98])
@pytest.mark.parametrize("name", ["squared", "absolute", "quantile", "expectile", "gamma"])
def test_labels_of_any_allowed_scale_are_learnt(name, unit):
    model = XGBRegressor(n_estimators=5, max_depth=2, **OBJECTIVES[name])
    expected = model.fit(X, y).predict(X)
    np.testing.assert_allclose(model.fit(X, y * unit).predict(X) / unit, expected, rtol=0.01)


def test_labels_and_weights_too_large_together_are_refused():
    with pytest.raises(ValueError, match="too large to learn from"):
        XGBRegressor().fit(X, y * 1e90, np.full(len(y), 1e90))


@pytest.mark.parametrize("hessian", [0, -1])
def test_an_objective_with_no_curvature_is_refused(hessian):
    def objective(labels, margins):
        return np.sign(margins - labels), np.full(len(labels), hessian)

    with pytest.raises(ValueError, match="hessians are nowhere positive"):
        XGBRegressor(objective=objective).fit(X, y)
