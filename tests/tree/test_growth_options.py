"""Sampling and constraints do what they say, in every tree method."""

import numpy as np
import pandas as pd
import pytest

from tests.generated import METHODS, forest, paths, regression, same_trees, trees
from xgb_numba import XGBRegressor

pytestmark = pytest.mark.parametrize("method", METHODS)


def additive(n_features=10):
    X = np.random.default_rng(0).normal(size=(1500, n_features))
    return X, X.sum(axis=1)


def test_subsample_flips_a_coin_for_each_row_and_tree(method):
    X, y = regression(4000)
    fits = [
        XGBRegressor(n_estimators=30, subsample=0.3, tree_method=method, random_state=seed).fit(
            X, y
        )
        for seed in (1, 1, 2)
    ]
    sizes = [tree.nodes["cover"][0] for tree in trees(fits[0])]
    assert np.mean(sizes) == pytest.approx(1200, rel=0.02)
    assert np.std(sizes) == pytest.approx(np.sqrt(4000 * 0.3 * 0.7), rel=0.4)
    assert same_trees(fits[0], fits[1])
    assert not same_trees(fits[0], fits[2])


def test_gradient_based_sampling_is_unbiased_and_keeps_large_gradients(method):
    X, y = regression(4000)
    y[:5] += 300
    params = {"n_estimators": 1, "num_parallel_tree": 60, "base_score": 0, "subsample": 0.2}
    roots = {}
    for sampling in ("uniform", "gradient_based"):
        model = XGBRegressor(sampling_method=sampling, tree_method=method, **params).fit(X, y)
        roots[sampling] = np.array([tree.nodes[0] for tree in trees(model)])
    sampled = roots["gradient_based"]
    assert sampled["cover"].mean() == pytest.approx(4000, rel=0.03)
    assert sampled["weight"].mean() == pytest.approx(y.mean(), abs=0.03)
    assert sampled["weight"].std() < roots["uniform"]["weight"].std() / 3


@pytest.mark.parametrize(("rate", "kept"), [(0.29, 2), (0.7, 7), (0.01, 1)])
def test_colsample_bytree(method, rate, kept):
    model = XGBRegressor(
        n_estimators=40, learning_rate=0.01, colsample_bytree=rate, tree_method=method
    )
    used = [{f for path in paths(tree) for f in path} for tree in trees(model.fit(*additive()))]
    assert max(map(len, used)) == kept
    assert len(set().union(*used)) >= 9


def test_colsample_bylevel_is_shared_by_a_level_and_bynode_is_not(method):
    widest = {}
    for name in ("colsample_bylevel", "colsample_bynode"):
        model = XGBRegressor(n_estimators=5, tree_method=method, **{name: 0.2}).fit(*additive())
        widest[name] = max(len({p[4] for p in paths(tree) if len(p) > 4}) for tree in trees(model))
    assert widest["colsample_bylevel"] == 2
    assert widest["colsample_bynode"] > 5


def test_feature_weights_bias_the_sample(method):
    params = {"n_estimators": 400, "max_depth": 1, "learning_rate": 0.001, "colsample_bynode": 0.34}
    model = XGBRegressor(feature_weights=[3, 1, 0], tree_method=method, **params).fit(*additive(3))
    counts = np.bincount([tree.nodes["feature"][0] for tree in trees(model)], minlength=3)
    np.testing.assert_allclose(counts / 400, [0.75, 0.25, 0], atol=0.06)
    assert counts[2] == 0


@pytest.mark.parametrize("sign", [1, -1])
def test_monotone_constraints_hold_everywhere(method, sign):
    X, y = regression(2000, 3, missing=0.15)
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    model = XGBRegressor(n_estimators=25, monotone_constraints={"a": sign}, tree_method=method)
    model.fit(frame, y)
    probes = np.repeat(X[:60], 80, axis=0)
    probes[:, 0] = np.tile(np.linspace(-4, 4, 80), 60)
    steps = sign * np.diff(model.predict(probes).reshape(60, 80))
    assert steps.min() >= -1e-12
    assert steps.max() > 0


def test_interaction_constraints(method):
    X, y = additive(5)
    groups = [["a", "b"], ["b", "c"]]
    model = XGBRegressor(n_estimators=30, interaction_constraints=groups, tree_method=method)
    model.fit(pd.DataFrame(X, columns=list("abcde")), y)
    seen = {frozenset(path) for tree in trees(model) for path in paths(tree)}
    assert {tuple(sorted(path)) for path in seen if len(path) > 1} == {(0, 1), (1, 2)}
    assert frozenset([4]) in seen


def test_min_child_samples_counts_rows_not_weight(method):
    X, y = regression(1000)
    weights = np.random.default_rng(0).uniform(5, 50, len(y))
    model = XGBRegressor(n_estimators=5, min_child_samples=17, tree_method=method).fit(
        X, y, weights
    )
    assert min(np.unique(leaves, return_counts=True)[1].min() for leaves in model.apply(X).T) == 17


@pytest.mark.parametrize("policy", ["depthwise", "lossguide"])
def test_max_leaves(method, policy):
    model = XGBRegressor(
        n_estimators=3, max_depth=0, max_leaves=37, grow_policy=policy, tree_method=method
    )
    assert np.diff(forest(model.fit(*regression(1000))).starts).tolist() == [2 * 37 - 1] * 3
