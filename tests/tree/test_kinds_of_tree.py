"""Symmetric trees and random cuts, against naive twins that look at rows."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from tests.generated import forest, paths, regression, same_trees, trees
from tests.tree.naive_tree import gain
from xgb_numba import XGBRegressor
from xgb_numba.boosting import tree_builder
from xgb_numba.model.nodes import unpack_set
from xgb_numba.tree import buffer_sizes

SYMMETRIC, EXTRA = {"grow_policy": "symmetric"}, {"extra_trees": True}
each_kind = pytest.mark.parametrize("kind", [SYMMETRIC, EXTRA, SYMMETRIC | EXTRA], ids=str)


def naive_symmetric_leaves(X, g, h, max_depth, min_child_weight, gamma):
    """The rows of each leaf, when every level takes the split of the highest summed gain."""

    def gain_in(rows, goes_left):
        left = goes_left[rows]
        if min(h[rows][left].sum(), h[rows][~left].sum()) < max(min_child_weight, 1e-9):
            return 0
        found = gain(g[rows], h[rows], left)
        return found if found >= max(gamma, 1e-9) else 0

    splits = [
        (column < value) | (np.isnan(column) & missing_left)
        for column in X.T
        for missing_left in (False, True)
        for value in np.unique(column[~np.isnan(column)])
    ]
    leaves = [np.arange(len(g))]
    for _ in range(max_depth):
        best = max(splits, key=lambda split: sum(gain_in(rows, split) for rows in leaves))
        leaves = [
            child
            for rows in leaves
            for child in ([rows[best[rows]], rows[~best[rows]]] if gain_in(rows, best) else [rows])
        ]
    return leaves


@settings(derandomize=True, deadline=None, max_examples=20)
@given(
    st.integers(0, 99),
    st.integers(1, 4),
    st.sampled_from([0, 0.15]),
    st.sampled_from([0, 12]),
    st.sampled_from([0, 2]),
    st.booleans(),
)
def test_each_level_takes_the_split_of_the_highest_summed_gain(
    seed, max_depth, missing, min_child_weight, gamma, is_weighted
):
    X, y = regression(150, 3, levels=12, missing=missing, seed=seed)
    h = np.random.default_rng(seed).uniform(1, 2, len(y)) if is_weighted else np.ones(len(y))
    limits = {"max_depth": max_depth, "min_child_weight": min_child_weight, "gamma": gamma}
    model = XGBRegressor(n_estimators=1, base_score=0, learning_rate=1, **SYMMETRIC, **limits)
    expected = np.empty(len(y))
    for rows in naive_symmetric_leaves(X, -y * h, h, **limits):
        expected[rows] = (y * h)[rows].sum() / (h[rows].sum() + 1)
    np.testing.assert_allclose(model.fit(X, y, h).predict(X), expected, atol=1e-8)


def mixed_frame(n_rows=3000):
    X, y = regression(n_rows, 4, missing=0.1)
    frame, rng = pd.DataFrame(X, columns=list("abcd")), np.random.default_rng(0)
    for name, count in (("few", 3), ("some", 12), ("many", 200)):
        codes = rng.integers(-1, count, n_rows)
        frame[name] = pd.Categorical.from_codes(codes, range(count), ordered=True)
        y += rng.normal(size=count)[codes]
    return frame, y


def distinct_splits(tree):
    return {
        (*node[["feature", "threshold", "default_left"]].item(), *unpack_set(node, tree.sets))
        for node in tree.nodes[tree.nodes["feature"] >= 0]
    }


@pytest.mark.parametrize("params", [{}, EXTRA, {"colsample_bynode": 0.4, "subsample": 0.6}])
def test_a_symmetric_tree_has_one_split_for_each_level(params):
    frame, y = mixed_frame()
    model = XGBRegressor(n_estimators=30, max_depth=5, **SYMMETRIC, **params).fit(frame, y)
    assert max(len(distinct_splits(tree)) for tree in trees(model)) == 5
    assert max(len(tree.nodes) for tree in trees(model)) > 50
    assert set(forest(model).nodes["feature"]) >= {0, 1, 4, 5, 6}
    assert model.score(frame, y) > 0.7


def test_a_node_that_cannot_take_its_levels_split_takes_a_later_one():
    x = np.repeat([0.0, 1, 2, 3], 10)[:, None]
    params = {"n_estimators": 1, "max_depth": 3, "learning_rate": 1, "reg_lambda": 0}
    model = XGBRegressor(**params, **SYMMETRIC).fit(x, x[:, 0])
    np.testing.assert_allclose(model.predict(x), x[:, 0], atol=1e-9)


@pytest.mark.parametrize("kind", [EXTRA, SYMMETRIC | EXTRA], ids=str)
def test_a_random_cut_lies_at_an_even_quantile_of_the_nodes_weight(kind):
    x = np.random.default_rng(0).lognormal(size=(2000, 1))
    weights, params = 1 + 9 * (x[:, 0] > 1), {"max_depth": 1, "learning_rate": 1e-6}
    model = XGBRegressor(n_estimators=600, **params, **kind).fit(x, np.log(x[:, 0]), weights)
    shares = np.sort([tree.nodes["cover"][1] / weights.sum() for tree in trees(model)])
    assert np.abs(shares - np.linspace(0, 1, 600)).max() < 0.07


@pytest.mark.parametrize("missing", [0, 0.2])
def test_the_best_of_the_random_cuts_wins(missing):
    """A feature with two values has one cut, so the tree must be the ordinary one."""
    rng = np.random.default_rng(0)
    X = (rng.random((3000, 6)) < np.linspace(0.2, 0.8, 6)) * 1.0
    y = X @ rng.normal(size=6) + X[:, 0] * X[:, 1] + rng.normal(size=len(X))
    X[rng.random(len(X)) < missing, 2] = np.nan
    fits = [XGBRegressor(n_estimators=1, max_depth=2, **kind).fit(X, y) for kind in ({}, EXTRA)]
    assert same_trees(*fits)


def test_random_cuts_of_categories_vary_and_keep_the_limit_on_the_smaller_side():
    frame, y = mixed_frame()
    params = {"n_estimators": 60, "max_depth": 1, "learning_rate": 1e-6, "max_cat_threshold": 4}
    for kind in (EXTRA, SYMMETRIC | EXTRA):
        model = XGBRegressor(**params, **kind).fit(frame[["some"]], y)
        sizes = {len(unpack_set(tree.nodes[0], tree.sets)) for tree in trees(model)}
        assert sizes == {1, 2, 3, 9, 10, 11}


@each_kind
@pytest.mark.parametrize("method", ["hist", "approx"])
def test_training_margins_are_the_predictions(kind, method):
    frame, y = mixed_frame()
    frame.loc[:99, "a"], frame.loc[100:199, ["a", "b"]] = np.inf, -np.inf
    seen = []

    def objective(labels, margins):
        seen.append(margins)
        return margins - labels, 1 + np.abs(margins) / 3

    params = {"n_estimators": 12, "tree_method": method, "subsample": 0.7, "colsample_bytree": 0.7}
    model = XGBRegressor(objective=objective, **params, **kind).fit(frame, y)
    np.testing.assert_array_equal(seen[-1], model.predict(frame, iteration_range=(0, 11)))
    assert np.isfinite(forest(model).nodes["threshold"]).all()


@each_kind
def test_threads_row_order_and_scarce_memory_do_not_matter(kind, monkeypatch):
    frame, y = mixed_frame(12_000)
    params = {"n_estimators": 3, "max_depth": 9, "colsample_bylevel": 0.8, **kind}
    first = XGBRegressor(n_jobs=1, **params).fit(frame, y)
    order = np.random.default_rng(0).permutation(len(y))
    assert same_trees(first, XGBRegressor(n_jobs=2, **params).fit(frame.iloc[order], y[order]))
    monkeypatch.setattr(buffer_sizes, "HISTOGRAM_BYTES_PER_THREAD", 1)
    monkeypatch.setattr(tree_builder, "_FIRST_NODE_LIMIT", 4)
    assert same_trees(first, XGBRegressor(**params).fit(frame, y))


@each_kind
def test_sparse_storage_gives_the_same_trees(kind, monkeypatch):
    rng = np.random.default_rng(0)
    X = sparse.csr_array(rng.integers(1, 4, (900, 50)) * (rng.random((900, 50)) < 0.07))
    y = X @ rng.normal(size=50)
    model = XGBRegressor(n_estimators=4, colsample_bytree=0.8, **kind)
    expected = forest(model.fit(X, y)).nodes.tobytes()
    monkeypatch.setattr("xgb_numba.binning.layout._MAX_SPARSE_DENSITY", 0)
    assert forest(model.fit(X, y)).nodes.tobytes() == expected


@pytest.mark.parametrize("kind", [{}, SYMMETRIC, EXTRA, SYMMETRIC | EXTRA], ids=str)
@pytest.mark.parametrize("sign", [1, -1])
def test_constraints_hold_on_numbers_and_on_ordered_categories(kind, sign):
    frame, y = mixed_frame()
    groups = [["a", "some"], ["b", "many"]]
    constraints = {"monotone_constraints": {"a": sign, "some": sign}}
    model = XGBRegressor(n_estimators=40, interaction_constraints=groups, **constraints, **kind)
    model.fit(frame, y + sign * frame["some"].cat.codes / 4)
    for name, line in (("a", np.linspace(-3, 3, 12)), ("some", np.arange(12))):
        probes = frame.iloc[np.repeat(np.arange(50), 12)].copy()
        probes[name] = pd.Series(np.tile(line, 50), probes.index, frame[name].dtype)
        steps = sign * np.diff(model.predict(probes).reshape(50, 12))
        assert steps.min() >= -1e-12
        assert steps.max() > 0
    together = {frozenset(path) for tree in trees(model) for path in paths(tree)}
    assert {tuple(sorted(path)) for path in together if len(path) > 1} == {(0, 5), (1, 6)}


@pytest.mark.parametrize(
    ("params", "named"),
    [
        (SYMMETRIC | {"tree_method": "exact"}, "symmetric.*tree_method"),
        (SYMMETRIC | {"max_leaves": 8}, "symmetric.*max_leaves"),
        (SYMMETRIC | {"max_depth": 0}, "symmetric.*max_depth"),
        (SYMMETRIC | {"max_depth": 17}, "symmetric.*max_depth"),
        (EXTRA | {"tree_method": "exact"}, "extra_trees.*exact"),
    ],
)
def test_what_cannot_work_is_refused_by_name(params, named):
    with pytest.raises(ValueError, match=named):
        XGBRegressor(**params).fit(*regression())


def test_a_level_that_would_not_fit_in_memory_is_refused(monkeypatch):
    monkeypatch.setattr(buffer_sizes, "MAX_LEVEL_BYTES", 2**16)
    with pytest.raises(ValueError, match="Lower max_depth or max_bin"):
        XGBRegressor(**SYMMETRIC).fit(*regression())
