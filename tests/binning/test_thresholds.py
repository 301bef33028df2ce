"""Thresholds are finite, part the training values, and mean the same in float32 and float64."""

import numpy as np
import pytest
import xgboost
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from tests.generated import METHODS, forest
from xgb_numba import XGBRegressor
from xgb_numba.binning.thresholds import FLOAT32_MAX, FLOAT64_MAX, fill_thresholds
from xgb_numba.model.thresholds import flip_points

SIZES = [0.0, 5e-324, 1e-45, 2e-45, 2.0**-126, 0.7, 1.0, FLOAT32_MAX, 1e39, FLOAT64_MAX, np.inf]
ENDS = [*SIZES, *(-size for size in SIZES)]
values = st.floats(allow_nan=False) | st.floats(allow_nan=False, width=32) | st.sampled_from(ENDS)


def as_float32(array):
    with np.errstate(over="ignore"):
        return np.asarray(array).astype(np.float32)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.sets(values, min_size=2, max_size=12))
def test_a_threshold_is_where_float32_flips_between_its_neighbours(distinct):
    ascending = np.array(sorted(distinct - {FLOAT64_MAX} if np.inf in distinct else distinct))
    lower, upper, thresholds = ascending[:-1], ascending[1:], np.empty(len(ascending) - 1)
    fill_thresholds(ascending, ascending, thresholds)
    assert np.isfinite(thresholds).all()
    assert ((lower < thresholds) & (thresholds <= upper)).all()
    separable = thresholds[as_float32(lower) < np.minimum(as_float32(upper), FLOAT32_MAX)]
    assert (as_float32(np.nextafter(separable, -np.inf)) < as_float32(separable)).all()
    np.testing.assert_array_equal(flip_points(as_float32(separable)), separable)


@pytest.mark.parametrize("method", METHODS)
def test_both_widths_and_xgboost_take_the_same_branches(method):
    rng = np.random.default_rng(0)
    X = rng.integers(20, size=(800, 3)) * 2 / 10
    y = np.sin(5 * X).sum(axis=1)
    X[:99, 2], y[:99] = np.nan, 9
    model = XGBRegressor(n_estimators=8, tree_method=method).fit(X, y)
    between = rng.integers(-2, 42, size=(2000, 3)) / 10
    leaves = model.apply(between)
    np.testing.assert_array_equal(model.apply(as_float32(between)), leaves)
    theirs = xgboost.Booster(model_file=model.get_booster().save_raw())
    np.testing.assert_array_equal(theirs.predict(xgboost.DMatrix(between), pred_leaf=True), leaves)


def test_no_cut_of_a_crowded_column_parts_values_that_float32_cannot():
    x = 1000 + np.random.default_rng(0).normal(size=(60_000, 1))
    model = XGBRegressor(n_estimators=10).fit(x, np.sin(9 * x[:, 0]))
    assert not np.isnan(forest(model).nodes["threshold32"]).any()
    np.testing.assert_array_equal(model.predict(as_float32(x)), model.predict(x))


EXTREMES = [
    [],
    [np.inf],
    [-np.inf],
    [-np.inf, np.inf],
    [-1e300, 1e300],
    [-FLOAT32_MAX, FLOAT32_MAX],
    [-np.inf, -FLOAT64_MAX, FLOAT64_MAX, np.inf],
]


def column_with(extremes, n_ordinary, rng):
    x = rng.choice(rng.normal(size=n_ordinary), 1500)
    special = rng.random(len(x)) < 0.4
    x[special] = rng.choice([*extremes, np.nan], special.sum())
    return x


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("extremes", EXTREMES, ids=str)
@pytest.mark.parametrize(("n_ordinary", "max_bin"), [(1, 256), (900, 256), (900, 3)])
@pytest.mark.filterwarnings("ignore:max_bin has no effect")
def test_training_rows_reach_their_own_leaves_by_finite_thresholds(
    method, extremes, n_ordinary, max_bin
):
    rng = np.random.default_rng(0)
    X = np.column_stack([column_with(extremes, n_ordinary, rng) for _ in range(2)])
    y = 5 * np.isnan(X).sum(axis=1) + np.isinf(X[:, 0]) + rng.normal(size=len(X))
    seen = []

    def objective(labels, margins):
        seen.append(margins)
        return margins - labels, np.ones(len(labels))

    params = {"tree_method": method, "max_bin": max_bin, "subsample": 0.7}
    model = XGBRegressor(objective=objective, n_estimators=6, **params).fit(X, y)
    nodes = forest(model).nodes
    assert np.isfinite(nodes["threshold"]).all()
    assert not np.isinf(nodes["threshold32"]).any()
    for table in (X, sparse.csr_array(X)):
        np.testing.assert_array_equal(model.predict(table, iteration_range=(0, 5)), seen[-1])


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("extremes", EXTREMES, ids=str)
def test_missing_values_are_told_from_all_others(method, extremes):
    """One split does it, and two where a column holds both infinities."""
    x = column_with(extremes, 900, np.random.default_rng(0))
    depth = 2 if {-np.inf, np.inf} <= set(extremes) else 1
    params = {"learning_rate": 1, "reg_lambda": 0, "max_depth": depth, "tree_method": method}
    model = XGBRegressor(n_estimators=1, **params).fit(x[:, None], np.isnan(x))
    np.testing.assert_allclose(model.predict(x[:, None]), np.isnan(x), atol=1e-9)


@pytest.mark.parametrize("method", METHODS)
def test_xgboost_keeps_the_lowest_float32_apart_from_missing_values(method):
    x = column_with([-FLOAT32_MAX], 900, np.random.default_rng(0))[:, None]
    model = XGBRegressor(n_estimators=2, tree_method=method).fit(x, 9 * np.isnan(x[:, 0]))
    theirs = xgboost.Booster(model_file=model.get_booster().save_raw())
    np.testing.assert_allclose(theirs.inplace_predict(x), model.predict(x), atol=1e-5)
