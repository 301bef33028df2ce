"""Whole fits under each objective."""

import numpy as np
import pytest
from sklearn.metrics import r2_score

from tests.regression_cases import AS_IN_XGBOOST, OBJECTIVES, problem, weights, xgboost_3_4
from xgb_numba import XGBRegressor

X, y = problem()


def assert_as_xgboost(params, X, y, **arguments):
    params = {"n_estimators": 5, "max_depth": 3, "n_jobs": 1} | params
    theirs = xgboost_3_4().XGBRegressor(**params).fit(X, y, **arguments)
    ours = XGBRegressor(**params).fit(X, y, **arguments)
    for margin in (False, True):
        np.testing.assert_allclose(
            *(model.predict(X, output_margin=margin) for model in (ours, theirs)), atol=1e-4
        )
    np.testing.assert_allclose(ours.intercept_, theirs.intercept_, rtol=1e-5)
    np.testing.assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-4)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("name", AS_IN_XGBOOST)
def test_predictions_are_xgboosts(name, weighted):
    params = OBJECTIVES[name]
    data = problem(objective=params["objective"])
    assert_as_xgboost(params, *data, sample_weight=weights() if weighted else None)


@pytest.mark.parametrize(
    "params",
    [
        {"objective": "count:poisson", "max_delta_step": 0.2},
        {"objective": "count:poisson", "max_delta_step": 0},
        {"objective": "reg:tweedie", "base_score": 3},
        {"num_parallel_tree": 3},
    ],
)
def test_options_act_as_in_xgboost(params):
    assert_as_xgboost(params, X, y)


@pytest.mark.parametrize("objective", ["reg:squarederror", "reg:absoluteerror", "reg:tweedie"])
def test_each_column_of_y_is_fitted_as_if_alone(objective):
    targets = np.c_[y, 100 * y[::-1]]
    model = XGBRegressor(n_estimators=5, objective=objective)
    alone = np.column_stack([model.fit(X, column).predict(X) for column in targets.T])
    np.testing.assert_allclose(model.fit(X, targets).predict(X), alone, rtol=1e-9)
    assert model.fit(X, y[:, None]).predict(X).shape == (600,)


@pytest.mark.parametrize("objective", ["reg:squarederror", "reg:logistic"])
def test_scale_pos_weight_weighs_the_ones(objective):
    labels, params = 1.0 * (y > 2), {"objective": objective, "n_estimators": 5}
    weighted = XGBRegressor(**params).fit(X, labels, 1 + 2 * labels)
    scaled = XGBRegressor(scale_pos_weight=3, **params).fit(X, labels)
    np.testing.assert_allclose(scaled.predict(X), weighted.predict(X), atol=1e-9)
    assert_as_xgboost(
        params | {"scale_pos_weight": 3, "base_score": 0.5, "max_depth": 1}, X, labels
    )


@pytest.mark.parametrize("fraction", [None, 0.5])
@pytest.mark.parametrize(
    ("objective", "label"),
    [
        ("reg:squaredlogerror", -1),
        ("reg:logistic", 1.5),
        ("count:poisson", -0.5),
        ("reg:gamma", 0),
        ("reg:tweedie", -2),
    ],
)
def test_the_first_label_out_of_range_is_named(objective, label, fraction):
    labels = np.full(600, 0.5)
    labels[[417, 500]] = label
    model = XGBRegressor(objective=objective, validation_fraction=fraction)
    with pytest.raises(ValueError, match=f"{objective} needs .* {label} in row 417"):
        model.fit(X, labels)
    with pytest.raises(ValueError, match=r"evaluation set's y holds .* in row 417"):
        model.fit(X, np.full(600, 0.5), eval_set=[(X, labels)])


@pytest.mark.parametrize("name", OBJECTIVES)
def test_constant_labels_are_predicted(name):
    model = XGBRegressor(n_estimators=5, **OBJECTIVES[name]).fit(X, np.full(600, 0.25))
    np.testing.assert_allclose(model.predict(X), 0.25, atol=1e-4)


@pytest.mark.parametrize("objective", ["count:poisson", "reg:tweedie", "reg:logistic"])
def test_labels_that_are_all_zero(objective):
    model = XGBRegressor(n_estimators=5, objective=objective).fit(X, 0 * y)
    np.testing.assert_allclose(model.predict(X), 0, atol=1e-5)


@pytest.mark.parametrize("rate", [0.3, 1])
@pytest.mark.parametrize(
    ("objective", "offset", "unit"),
    [
        ("reg:pseudohubererror", 10, 1),
        ("reg:pseudohubererror", 1e6, 1e5),
        ("reg:squaredlogerror", 0, 1e5),
    ],
)
def test_labels_far_from_zero_converge(objective, offset, unit, rate):
    labels = offset + unit * (1 + X[:, 0] + X[:, 1] ** 2 / 10)
    model = XGBRegressor(objective=objective, learning_rate=rate).fit(X, labels)
    assert r2_score(labels, model.predict(X)) > 0.99


@pytest.mark.parametrize("rate", [0.1, 0.3])
def test_squared_log_fits_labels_of_very_different_sizes(rate):
    logs = 5 + 0.5 * X[:, 0] + 0.2 * X[:, 1]
    model = XGBRegressor(objective="reg:squaredlogerror", learning_rate=rate).fit(X, np.expm1(logs))
    assert r2_score(logs, np.log1p(model.predict(X))) > 0.9


@pytest.mark.parametrize("kind", ["quantile", "expectile"])
def test_levels_never_cross(kind):
    params = {"objective": f"reg:{kind}error", f"{kind}_alpha": [0.48, 0.5, 0.52]}
    model = XGBRegressor(n_estimators=30, learning_rate=1, **params).fit(X, y)
    assert (np.diff(model.predict(problem(seed=1)[0])) >= 0).all()
    with pytest.raises(ValueError, match="y of one column"):
        model.fit(X, np.c_[y, y])


def log_cosh(y, margins, sample_weight=1.0):
    slope = np.tanh(margins - y).T
    return (slope * sample_weight).T, ((1.1 - slope**2) * sample_weight).T


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("labels", [y, np.c_[y, np.sqrt(y)]], ids=["one output", "two"])
def test_a_custom_objective_acts_as_in_xgboost(labels, weighted):
    def objective(y, margins, sample_weight=1.0):
        return log_cosh(y.reshape(margins.shape), margins, sample_weight)

    assert_as_xgboost(
        {"objective": objective}, X, labels, sample_weight=weights() if weighted else None
    )


def test_a_custom_objective_may_write_to_its_arguments():
    def squared(y, margins):
        margins -= y
        y[:] = 1
        return margins, y

    custom, built_in = (
        XGBRegressor(objective=objective, base_score=1, n_estimators=5).fit(X, y).predict(X)
        for objective in (squared, None)
    )
    np.testing.assert_allclose(custom, built_in, atol=1e-6)


@pytest.mark.parametrize(
    ("objective", "sample_weight", "message"),
    [
        (lambda y, m: (m - y, np.ones(600)), weights(), "must take sample_weight"),
        (lambda y, m: (m - y, np.ones(3)), None, "hessians of shape"),
        (lambda y, m: (m * np.nan, np.ones(600)), None, "not finite"),
    ],
)
def test_a_faulty_custom_objective_is_refused(objective, sample_weight, message):
    with pytest.raises(ValueError, match=message):
        XGBRegressor(objective=objective).fit(X, y, sample_weight)
