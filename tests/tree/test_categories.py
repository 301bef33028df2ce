"""Splits on sets of categories."""

import itertools

import numpy as np
import pandas as pd
import pytest
import xgboost
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from tests.generated import forest, same_trees, trees
from tests.tree.naive_tree import gain
from xgb_numba import XGBRegressor
from xgb_numba.model.nodes import unpack_set


def categorical(n_levels, n_rows, missing=0.0, noise=1.0, seed=0):
    rng = np.random.default_rng(seed)
    codes = rng.integers(n_levels, size=n_rows)
    y = rng.normal(size=n_levels)[codes] + noise * rng.normal(size=n_rows)
    codes[rng.random(n_rows) < missing] = -1
    return pd.DataFrame({"c": pd.Categorical.from_codes(codes, range(n_levels))}), codes, y


def stump(frame, y, weights=None, **params):
    params = {"n_estimators": 1, "max_depth": 1, "reg_lambda": 0, "base_score": 0} | params
    return XGBRegressor(**params).fit(frame, y, weights)


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.integers(2, 7), st.sampled_from([0, 0.2]), st.booleans(), st.integers(0, 99))
def test_a_split_of_few_categories_is_the_best_of_all_sets(n_levels, missing, weighted, seed):
    frame, codes, y = categorical(n_levels, 120, missing, seed=seed)
    h = np.random.default_rng(seed).uniform(1, 3, len(y)) if weighted else np.ones(len(y))
    groups = np.unique(codes)
    sets = (s for size in range(1, len(groups)) for s in itertools.combinations(groups, size))
    best = max(gain(y * h, h, np.isin(codes, members), reg_lambda=0) for members in sets)
    model = stump(frame, y, h)
    assert forest(model).nodes["gain"][0] == pytest.approx(best, rel=1e-7)
    assert gain(y * h, h, model.apply(frame) == 1, reg_lambda=0) == pytest.approx(best, rel=1e-7)


@pytest.mark.parametrize(
    ("params", "most"), [({"max_cat_to_onehot": 13}, 1), ({"max_cat_threshold": 4}, 3)]
)
def test_limits_on_the_smaller_side(params, most):
    frame, _, y = categorical(12, 2000)
    fitted = XGBRegressor(n_estimators=10, max_depth=1, **params).fit(frame, y)
    sizes = [len(unpack_set(tree.nodes[0], tree.sets)) for tree in trees(fitted)]
    assert max(min(size, 12 - size) for size in sizes) == most


@pytest.mark.parametrize("n_levels", [3, 40, 300, 70_000])
@pytest.mark.parametrize("method", ["hist", "approx"])
def test_training_margins_follow_the_stored_sets(n_levels, method):
    frame, _, y = categorical(n_levels, 4000 + 3 * n_levels, missing=0.05, noise=0.1)
    frame["x"] = np.random.default_rng(0).normal(size=len(y))
    seen = []

    def objective(labels, margins):
        seen.append(margins)
        return margins - labels, np.ones(len(labels))

    model = XGBRegressor(objective=objective, n_estimators=5, subsample=0.9, tree_method=method)
    model.fit(frame, y + frame["x"])
    assert forest(model).nodes["set_words"].any()
    np.testing.assert_array_equal(seen[-1], model.predict(frame, iteration_range=(0, 4)))


def test_many_small_categories_generalise_better_than_in_xgboost():
    frame, _, y = categorical(500, 20_000, noise=2)
    frame["x"] = np.random.default_rng(0).normal(size=len(y))
    y += frame["x"]
    ours, theirs = (
        np.std(
            model(learning_rate=0.1, enable_categorical=True)
            .fit(frame[:10_000], y[:10_000])
            .predict(frame[10_000:])
            - y[10_000:]
        )
        for model in (XGBRegressor, xgboost.XGBRegressor)
    )
    assert ours < 0.99 * theirs


def test_threads_and_the_order_of_rows_do_not_matter():
    frame, _, y = categorical(300, 30_000, missing=0.1)
    frame["d"] = categorical(40, len(y), seed=1)[0]["c"]
    order = np.random.default_rng(0).permutation(len(y))
    first = XGBRegressor(n_estimators=6, n_jobs=1).fit(frame, y)
    second = XGBRegressor(n_estimators=6, n_jobs=2).fit(frame.iloc[order], y[order])
    assert same_trees(first, second)
    np.testing.assert_array_equal(forest(first).sets, forest(second).sets)


def test_sparse_columns_of_codes():
    rng = np.random.default_rng(0)
    X = rng.integers(1, 25, size=(3000, 35)) * (rng.random((3000, 35)) < 0.08)
    y = (X[:, 3] % 2) * 5.0 + (X[:, 7] == 0)
    model = XGBRegressor(feature_types=["c"] * 35).fit(sparse.csr_array(X), y)
    assert model.score(X, y) > 0.999


def test_exact_refuses_categories_by_name():
    frame, _, y = categorical(5, 50)
    with pytest.raises(ValueError, match=r"exact.*'c'"):
        XGBRegressor(tree_method="exact").fit(frame, y)
