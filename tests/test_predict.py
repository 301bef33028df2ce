"""Every route of prediction against the naive walk, to the bit."""

from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from tests.naive_predict import naive_leaves, naive_margins
from tests.random_models import random_model, random_rows
from tests.tables import regression
from xgb_numba import XGBRegressor
from xgb_numba.booster import predict, sweep_plan
from xgb_numba.booster.predict import Predictor
from xgb_numba.data.read import read_like
from xgb_numba.data.schema import Schema
from xgb_numba.runtime.team import Team

SCHEMA = Schema(("float", "category", "float", "category"), n_categories={1: 5, 3: 200})


def margins_by(route, model, X, n_levels=6):
    predictor, table = Predictor(model.forest, model.schema), read_like(X, model.schema)
    margins = np.tile(model.intercept[:, None], table.n_rows)
    with Team(2) as team:
        if route == "sweep":
            with mock.patch.object(sweep_plan, "_choose_levels", return_value=n_levels):
                predictor._sweep(predictor._plan, table, margins, team)
        else:
            predictor._walk(table, margins, team)
    return margins.T


@settings(derandomize=True, deadline=None, max_examples=25)
@given(
    st.integers(0, 999),
    st.sampled_from([1, 5, 63, 100, 150]),
    st.integers(1, 2),
    st.integers(1, 70),
)
def test_random_forests(seed, n_splits, n_outputs, n_rows):
    model = random_model(seed, SCHEMA, n_rounds=6, n_outputs=n_outputs, n_splits=n_splits)
    X = random_rows(SCHEMA, n_rows, seed)
    numeric = model.forest.nodes[model.forest.nodes["feature"] == 0]["threshold"]
    X[:, 0] = np.random.default_rng(seed).choice([*numeric, *X[:, 0], np.inf, -np.inf], n_rows)
    expected = naive_margins(model, X)
    for route, rows in [
        ("walk", X),
        ("walk", sparse.csr_array(X)),
        ("sweep", X),
        ("sweep", np.asfortranarray(X)),
    ]:
        np.testing.assert_array_equal(margins_by(route, model, rows, 3 + seed % 2 * 3), expected)
    predictor, one = Predictor(model.forest, model.schema), model.intercept.copy()
    predictor.add_to_row(read_like(X[:1], SCHEMA), one)
    np.testing.assert_array_equal(one, expected[0])
    for rows in (X, sparse.csr_array(X)):
        leaves = predictor.leaves(read_like(rows, SCHEMA), n_outputs, Team(1))
        np.testing.assert_array_equal(leaves, naive_leaves(model, X))


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int16])
def test_many_thresholds_many_blocks_and_many_chunks(dtype, monkeypatch):
    monkeypatch.setattr(predict, "_CHUNK_WALKS", 20_000)
    X, y = regression(2500, 2)
    X = (1000 * X).astype(dtype)
    model = (
        XGBRegressor(n_estimators=20, max_depth=10, tree_method="exact")
        .fit(X, y)
        .get_booster()
        .model
    )
    assert len(np.unique(model.forest.nodes["threshold"])) > 1000
    swept = margins_by("sweep", model, X)
    np.testing.assert_array_equal(swept, margins_by("walk", model, X))
    np.testing.assert_array_equal(swept[::25], naive_margins(model, X[::25]))


def test_no_rows_no_trees_and_no_splits():
    X, y = regression(3000)
    assert XGBRegressor(n_estimators=2).fit(X, y).predict(X[:0]).shape == (0,)
    np.testing.assert_allclose(XGBRegressor(n_estimators=0).fit(X, y).predict(X), y.mean())
    np.testing.assert_array_equal(XGBRegressor().fit(X, np.full(len(y), 0.1)).predict(X), 0.1)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("route", ["walk", "sweep"])
def test_rows_wide_enough_to_be_transposed_in_squares(dtype, route):
    schema = Schema(("float",) * 21)
    model, X = random_model(0, schema, n_splits=90), random_rows(schema, 45).astype(dtype)
    np.testing.assert_array_equal(margins_by(route, model, X), naive_margins(model, X))
