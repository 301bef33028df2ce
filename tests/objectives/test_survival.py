"""The survival objectives and metrics, against XGBoost's and against their likelihoods."""

import numpy as np
import pytest
from scipy import stats

import xgb_numba
from tests.objectives.test_gradients import derivative, differentiate
from tests.regression_cases import problem, weights, xgboost_3_4
from xgb_numba import XGBRegressor

X, TIMES = problem()
KIND = np.arange(len(X)) % 4  # seen, left-censored, right-censored, and in an interval
LOWER = np.where(KIND == 1, 0, TIMES)
UPPER = np.select([KIND == 2, KIND == 3], [np.inf, 1.5 * TIMES], TIMES)
BOUNDS, SIGNED = np.c_[LOWER, UPPER], np.where(KIND == 2, -TIMES, TIMES)
LAWS = {"normal": stats.norm, "logistic": stats.logistic, "extreme": stats.gumbel_l}


def assert_as_xgboost(params, **fields):
    results = []
    for library in (xgb_numba, xgboost_3_4()):
        data, history = library.DMatrix(X, **fields), {}
        booster = library.train(
            {"max_depth": 2, "base_score": 2, "nthread": 1} | params,
            data,
            3,
            evals=[(data, "train")],
            evals_result=history,
            verbose_eval=False,
        )
        results.append(np.concatenate([booster.predict(data), *history["train"].values()]))
    np.testing.assert_allclose(*results, rtol=1e-5)


@pytest.mark.parametrize("weight", [None, weights()])
@pytest.mark.parametrize("law", LAWS)
def test_aft_is_xgboosts(law, weight):
    params = {"objective": "survival:aft", "aft_loss_distribution": law}
    params |= {"aft_loss_distribution_scale": 0.7}
    params["eval_metric"] = ["aft-nloglik", "interval-regression-accuracy"]
    assert_as_xgboost(params, label_lower_bound=LOWER, label_upper_bound=UPPER, weight=weight)


def test_cox_is_xgboosts_where_no_times_are_equal():
    assert_as_xgboost({"objective": "survival:cox"}, label=SIGNED)


@pytest.mark.parametrize("law", LAWS)
def test_aft_derivatives(law):
    sigma, margins = 0.8, np.log(TIMES) + np.random.default_rng(0).uniform(-1, 3, len(X))

    def loss(at):
        with np.errstate(divide="ignore"):
            low, high = (np.log(BOUNDS.T) - at) / sigma
        censored = LAWS[law].cdf(high) - LAWS[law].cdf(low)
        return -np.log(np.where(KIND == 0, LAWS[law].pdf(low), censored))

    def ours(at):
        return differentiate(
            "survival:aft", at, sigma, labels=BOUNDS, settings={"aft_loss_distribution": law}
        )

    gradients, hessians = ours(margins)
    np.testing.assert_allclose(gradients, derivative(loss, margins), atol=1e-6)
    curvatures = derivative(lambda m: ours(m)[0], margins)
    floor = np.abs(gradients) / sigma / 100
    np.testing.assert_allclose(hessians, np.maximum(curvatures, floor), atol=1e-5)


@pytest.mark.parametrize("law", LAWS)
@pytest.mark.parametrize("sigma", [0.3, 2])
def test_aft_reaches_groups_a_million_times_apart(law, sigma):
    rng, group = np.random.default_rng(0), np.arange(4000) % 2
    times = np.where(group, 1e7, 10) * np.exp(sigma * LAWS[law].rvs(size=4000, random_state=rng))
    ends = np.where(group, 1e7, 10) * rng.lognormal(0, 1, 4000)
    bounds = np.c_[np.minimum(times, ends), np.where(times < ends, times, np.inf)]
    model = XGBRegressor(
        objective="survival:aft", aft_loss_distribution=law, aft_loss_distribution_scale=sigma
    )
    found = model.fit(group[:, None], bounds).predict([[0], [1]])
    np.testing.assert_allclose(np.log(found), np.log([10, 1e7]), atol=0.1 * sigma)


def test_aft_takes_one_column_of_times_that_were_all_seen():
    model = XGBRegressor(objective="survival:aft", n_estimators=2)
    expected = model.fit(X, np.c_[TIMES, TIMES]).predict(X)
    np.testing.assert_array_equal(model.fit(X, TIMES).predict(X), expected)


def test_cox_gradients_are_breslows_with_ties():
    labels, margins = np.ceil(TIMES[:40]) * np.sign(SIGNED[:40]), X[:40, 3] / 10

    def loss(at):
        at_risk = np.abs(labels) >= labels[labels > 0, None]
        return np.sum(np.log(at_risk @ np.exp(at)) - at[labels > 0])

    expected = [derivative(loss, margins, 1e-6 * unit) for unit in np.eye(40)]
    gradients, _ = differentiate("survival:cox", margins, labels=labels)
    np.testing.assert_allclose(gradients, expected, atol=1e-6)


def test_cox_weights_are_repeated_rows_in_any_order():
    counts, labels = np.arange(len(X)) % 3, np.ceil(TIMES) * np.sign(SIGNED)
    model = XGBRegressor(objective="survival:cox", n_estimators=3, max_depth=2)
    watched = {"eval_set": [(X, labels)], "sample_weight_eval_set": [counts], "verbose": False}
    model.fit(X, labels, counts, **watched)
    expected, scores = model.predict(X), model.evals_result()["validation_0"]["cox-nloglik"]
    repeated = np.repeat(X, counts, axis=0)[::-1], np.repeat(labels, counts)[::-1]
    model.fit(*repeated, eval_set=[repeated], verbose=False)
    np.testing.assert_allclose(model.predict(X), expected, rtol=1e-7)
    np.testing.assert_allclose(model.evals_result()["validation_0"]["cox-nloglik"], scores)


@pytest.mark.parametrize(
    ("labels", "params", "message"),
    [
        (BOUNDS[:, ::-1], {}, "above label_upper_bound"),
        (BOUNDS - 1, {}, "times above 0"),
        (np.c_[TIMES, TIMES, TIMES], {}, "two columns"),
        (BOUNDS, {"eval_metric": "rmse"}, "does not suit survival:aft"),
        (TIMES, {"objective": "reg:gamma", "eval_metric": "aft-nloglik"}, "does not suit"),
    ],
)
def test_bad_bounds_are_named(labels, params, message):
    with pytest.raises(ValueError, match=message):
        XGBRegressor(**{"objective": "survival:aft"} | params).fit(
            X, labels, eval_set=[(X, labels)]
        )
