"""Inputs on which XGBoost gives a wrong answer without warning, or a needless error."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xgboost
from scipy import sparse

from tests.generated import METHODS, forest, regression, same_trees
from xgb_numba import XGBRegressor

every_method = pytest.mark.parametrize("method", METHODS)


def fit(X, y, weights=None, method="hist", **params):
    return XGBRegressor(**{"n_estimators": 30, "tree_method": method} | params).fit(X, y, weights)


@every_method
@pytest.mark.parametrize(
    "values", [1_700_000_000 + np.arange(60), np.repeat([20240114, 20240115], 30)]
)
@pytest.mark.parametrize("dtype", [np.int64, np.float64])
def test_features_keep_float64_precision(method, values, dtype):
    X, y = values[:, None].astype(dtype), np.repeat([0.0, 1.0], 30)
    assert fit(X, y, method=method).score(X, y) > 0.9999


@every_method
def test_an_offset_in_y_changes_nothing(method):
    X, y = regression()
    shifted = fit(X, y + 1e8, method=method, min_child_weight=10).predict(X) - 1e8
    np.testing.assert_allclose(
        shifted, fit(X, y, method=method, min_child_weight=10).predict(X), atol=1e-5
    )


@every_method
@pytest.mark.parametrize("scale", [1e-5, 1e20, 1e-60, 1e90])
def test_predictions_scale_with_y(method, scale):
    X, y = regression()
    scaled = fit(X, y * scale, method=method).predict(X) / scale
    np.testing.assert_allclose(scaled, fit(X, y, method=method).predict(X), atol=1e-7)


@every_method
@pytest.mark.parametrize("size", [1e6, 1e12])
def test_huge_labels_do_not_blur_the_other_rows(method, size):
    X, y = regression(20_000, levels=100)
    X[:5, 2], y[:5] = 50, size
    params = {"n_estimators": 60, "base_score": 0, "reg_lambda": 0}
    error = np.std((fit(X, y, method=method, **params).predict(X) - y)[5:])
    # Setting the huge labels aside takes one level of each tree.
    alone = fit(X[5:], y[5:], method=method, max_depth=5, **params)
    assert error < 1.01 * np.std(alone.predict(X[5:]) - y[5:])
    if size == 1e6:
        theirs = xgboost.XGBRegressor(n_estimators=60, tree_method=method).fit(X, y)
        ours = fit(X, y, method=method, n_estimators=60)
        assert np.std((ours.predict(X) - y)[5:]) < 1.02 * np.std((theirs.predict(X) - y)[5:])


@every_method
@pytest.mark.parametrize("total", [1e-300, 1.0, 1.99, 2.01, 300.0])
def test_small_weights_are_scaled_until_the_largest_is_one(method, total):
    X, y = regression()
    weights = np.random.default_rng(0).uniform(1, 2, len(y)) * (np.arange(len(y)) > 9)
    expected = fit(X, y, weights / weights.max(), method).predict(X)
    np.testing.assert_allclose(
        fit(X, y, total * weights / weights.sum(), method).predict(X), expected, atol=1e-8
    )


@every_method
@pytest.mark.parametrize("objective", ["reg:squarederror", "count:poisson"])
def test_a_weight_is_a_number_of_repeats(method, objective):
    X, y = regression(12_000, 4, missing=0.05)
    y, weights = np.abs(y), np.random.default_rng(0).integers(4, size=len(y))
    X[weights > 0, 3] = np.nan_to_num(X[weights > 0, 3])  # missing only where nothing counts
    params = {"method": method, "objective": objective, "n_estimators": 5}
    repeated = fit(X.repeat(weights, axis=0), y.repeat(weights), **params)
    np.testing.assert_allclose(
        fit(X, y, weights, **params).predict(X), repeated.predict(X), atol=1e-7
    )


@every_method
@pytest.mark.parametrize(
    "params", [{}, {"objective": "reg:absoluteerror", "subsample": 0.7, "colsample_bynode": 0.7}]
)
def test_threads_do_not_change_a_bit(method, params, monkeypatch):
    monkeypatch.setattr("xgb_numba.jit.threads._cores", 8)
    X, y = regression(30_000, 12, missing=0.05)
    one, *others = (fit(X, y, method=method, n_estimators=4, n_jobs=n, **params) for n in (1, 2, 5))
    assert all(same_trees(one, other) for other in others)


@every_method
@pytest.mark.parametrize("objective", ["reg:squarederror", "reg:absoluteerror"])
def test_the_order_of_rows_does_not_matter(method, objective):
    X, y = regression(30_000, missing=0.05)
    rng = np.random.default_rng(0)
    weights, order = rng.uniform(0.5, 2, len(y)), rng.permutation(len(y))
    params = {"method": method, "objective": objective, "n_estimators": 15}
    shuffled = fit(X[order], y[order], weights[order], **params).predict(X)
    np.testing.assert_allclose(
        shuffled, fit(X, y, weights, **params).predict(X), atol=1e-6 * y.std()
    )


@every_method
@pytest.mark.parametrize("sign", [1, -1])
def test_a_first_nan_follows_most_rows_and_thresholds_lie_midway(method, sign):
    x = np.arange(100.0)
    model = fit(sign * x[:, None], 100.0 * (x >= 95), method=method)
    assert model.predict([[np.nan]])[0] == pytest.approx(0, abs=0.01)
    assert forest(model).nodes["threshold32"][0] == sign * 94.5


@every_method
def test_infinities_are_the_extreme_values(method):
    X = np.repeat([-np.inf, 0, 1, np.inf, np.nan], 20)[:, None]
    y = np.repeat([7.0, 1, 2, -5, 30], 20)
    model = fit(X, y, method=method, n_estimators=60)
    np.testing.assert_allclose(model.predict(X), y, atol=1e-3)
    assert np.isfinite(forest(model).nodes["threshold"]).all()


@pytest.mark.parametrize("objective", ["reg:squarederror", "reg:absoluteerror"])
@pytest.mark.parametrize("method", ["hist", "approx"])
def test_a_rare_far_code_gets_its_own_bin(method, objective):
    x = np.random.default_rng(0).uniform(0, 100, 10_000)
    x[:8] = 1e6
    y = 50.0 * (x == 1e6) + np.sin(x) / 9
    nodes = forest(fit(x[:, None], y, method=method, objective=objective, min_child_weight=0)).nodes
    assert ((nodes["threshold"] > 100) & (nodes["threshold"] < 1e6)).any()


def _masked(X):
    return np.ma.array(np.nan_to_num(X, nan=123.0), mask=np.isnan(X))


def _read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


@pytest.mark.parametrize(
    "form",
    [
        lambda X: X.astype(">f8"),
        lambda X: X.repeat(2, axis=1)[:, ::2],
        np.asfortranarray,
        _read_only,
        _masked,
        np.ndarray.tolist,
    ],
)
def test_any_array_is_as_the_plain_one(form):
    X, y = regression(missing=0.1)
    model = fit(form(X), y)
    assert same_trees(model, fit(X, y))
    np.testing.assert_array_equal(model.predict(form(X)), model.predict(X))


@every_method
@pytest.mark.parametrize(
    "form", [sparse.csr_array, sparse.csc_matrix, sparse.coo_array, sparse.lil_matrix]
)
@pytest.mark.parametrize("missing", [np.nan, 0])
def test_sparse_is_as_dense(method, form, missing):
    X, y = regression(3000, 40)
    X[:, 2:] *= np.random.default_rng(0).random((3000, 38)) < 0.05
    params = {"method": method, "missing": missing, "max_bin": None if method == "exact" else 16}
    params |= {"objective": "reg:absoluteerror", "n_estimators": 6}
    dense = fit(X, y + X[:, 5], **params)
    assert same_trees(fit(form(X), y + X[:, 5], **params), dense)
    np.testing.assert_array_equal(dense.predict(form(X)), dense.predict(X))


def test_an_unseen_category_is_missing():
    labels = pd.Categorical(np.repeat(["a", "b", None], 40), categories=["a", "declared", "b"])
    model = fit(pd.DataFrame({"c": labels}), np.repeat([0.0, 5, 20], 40))
    new = pd.DataFrame({"c": ["b", "new", "declared", None]})
    np.testing.assert_allclose(model.predict(new), [5, 20, 20, 20], atol=0.01)


def test_a_column_of_noise_categories_costs_little():
    X, y = regression(6000, 3)
    frame = pd.DataFrame(X, columns=list("abc"))
    noisy = frame.assign(noise=pd.Categorical(np.random.default_rng(1).integers(300, size=len(y))))
    plain, with_noise = (
        XGBRegressor().fit(table[:1000], y[:1000]).score(table[1000:], y[1000:])
        for table in (frame, noisy)
    )
    assert with_noise > plain - 0.03


def test_integer_labels_in_a_bare_array_are_ambiguous():
    frame = pd.DataFrame({"zip": pd.Categorical([10, 20, 30] * 9), "x": np.arange(27.0)})
    with pytest.raises(ValueError, match="zip"):
        fit(frame, np.arange(27.0)).predict(np.array([[10, 1.0]]))


def test_columns_are_matched_by_name_whatever_they_hold():
    rng = np.random.default_rng(0)
    days, towns = rng.integers(100, size=300), rng.choice(["x", "y", "z"], 300)
    columns = {
        "size[m<2]": rng.normal(size=300),
        "town": towns,
        "day": np.datetime64("2024-01-01") + days,
    }
    y = columns["size[m<2]"] + 3 * (towns == "y") + 2 * (days > 40)
    model = pickle.loads(pickle.dumps(fit(pd.DataFrame(columns), y)))
    assert model.score(pd.DataFrame(columns), y) > 0.999
    other = pl.DataFrame(columns).cast({"town": pl.Categorical}).select("day", "town", "size[m<2]")
    np.testing.assert_array_equal(model.predict(other), model.predict(pd.DataFrame(columns)))
    with pytest.raises(ValueError, match="town"):
        model.predict(other.drop("town"))
