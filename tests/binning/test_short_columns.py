"""Wide sparse tables: the same model as from their dense form, at the cost of their entries."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import xgb_numba
from tests.generated import METHODS, forest, same_trees
from xgb_numba import XGBRegressor
from xgb_numba.binning import choose
from xgb_numba.binning.layout import CONSTANT


def mixed_table(seed, n_rows=400):
    """Columns from empty to full, with repeated values, negative ones and missing ones."""
    rng = np.random.default_rng(seed)
    density = rng.choice([0, 0.003, 0.02, 0.3, 0.9, 1], 70)
    X = rng.normal(size=(n_rows, 70)).round(1) * (rng.random((n_rows, 70)) < density)
    y = X.sum(axis=1) + rng.normal(size=n_rows)
    X[rng.random(X.shape) < 0.002] = np.nan
    return X, y, rng.integers(3, size=n_rows)


@settings(derandomize=True, deadline=None, max_examples=25)
@given(
    st.integers(0, 99),
    st.sampled_from([{}, {"max_bin": 4}, {"tree_method": "exact"}, {"colsample_bynode": 0.5}]),
    st.booleans(),
    st.sampled_from([np.nan, 0.0]),
)
def test_a_sparse_table_gives_the_trees_of_its_dense_form(seed, params, is_weighted, missing):
    X, y, weights = mixed_table(seed)
    fits = [
        XGBRegressor(n_estimators=3, missing=missing, **params).fit(
            table, y, sample_weight=weights if is_weighted else None
        )
        for table in (X, sparse.csr_array(X))
    ]
    assert same_trees(*fits)


def test_short_columns_are_neither_sketched_nor_stored_when_empty(monkeypatch):
    X = sparse.random_array((2000, 100_000), density=2e-5, rng=np.random.default_rng(0)).tocsc()
    monkeypatch.delattr(choose, "sketch_bins")
    data = xgb_numba.DMatrix(X, np.arange(2000.0))
    xgb_numba.train({}, data, 1)
    is_constant = data.cache[256].features["storage"] == CONSTANT
    np.testing.assert_array_equal(is_constant, np.diff(X.indptr) == 0)


@pytest.mark.parametrize("method", METHODS)
def test_constant_columns_change_nothing_and_take_no_place_in_a_sample(method):
    X, y, _ = mixed_table(0)
    constants = np.tile([0, 7, np.nan], (len(y), 20))
    params = {
        "colsample_bytree": 0.7,
        "colsample_bylevel": 0.7,
        "objective": "reg:pseudohubererror",
    }
    fits = [
        XGBRegressor(n_estimators=4, tree_method=method, **params).fit(table, y)
        for table in (X, np.hstack([X, constants]))
    ]
    assert same_trees(*fits)


@pytest.mark.parametrize(
    "X", [sparse.csr_array((50, 40)), np.ones((50, 3)), np.full((50, 1), np.nan)]
)
def test_a_table_with_nothing_to_split(X):
    model = XGBRegressor(n_estimators=2, colsample_bynode=0.5).fit(X, np.arange(50.0))
    assert len(forest(model).nodes) == 2
