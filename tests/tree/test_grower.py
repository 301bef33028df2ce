"""Single trees against the naive grower, through every way of storing and searching a column."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import xgb_numba
from tests.generated import METHODS, forest, regression, same_trees, trees
from tests.tree.naive_tree import check_tree
from xgb_numba import XGBRegressor
from xgb_numba.binning import layout
from xgb_numba.boosting import tree_builder
from xgb_numba.tree import buffer_sizes


def grow(X, g, h, **params):
    """One tree, on these gradients."""
    booster = xgb_numba.train(params, xgb_numba.DMatrix(X, g), 1, obj=lambda *_: (g, h))
    return booster.model.forest.tree(0)


def storage_of(X, **params):
    data = xgb_numba.DMatrix(X, np.zeros(X.shape[0]))
    xgb_numba.train(params, data, 0)
    return next(iter(data.cache.values())).features


penalties = st.fixed_dictionaries(
    {"reg_lambda": st.sampled_from([0.0, 1.0, 30.0])},
    optional={"reg_alpha": st.just(0.7), "max_delta_step": st.just(0.3)},
)
limits = st.fixed_dictionaries(
    {"min_child_weight": st.sampled_from([0.0, 1.0, 7.3])},
    optional={"min_child_samples": st.just(5)},
)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(
    st.integers(1, 90),
    st.integers(2, 11),
    st.sampled_from(METHODS),
    st.booleans(),
    penalties,
    limits,
)
def test_every_split_is_the_best(n_rows, n_features, method, unit_hessians, penalties, limits):
    X, y = regression(n_rows, n_features, levels=60, missing=0.15 * (n_rows % 2), seed=n_rows)
    params = {"max_depth": 3, "tree_method": method, **penalties, **limits}
    if unit_hessians:
        g, h = -y, np.ones(n_rows)
        [tree] = trees(XGBRegressor(n_estimators=1, base_score=0, **params).fit(X, y))
    else:
        g, h = y, np.random.default_rng(0).lognormal(size=n_rows)
        tree = grow(X, g, h, **params)
    check_tree(tree, X, g, h, 3, limits, **penalties)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("params", "storage"),
    [({"tree_method": "exact"}, layout.PRESORTED), ({"max_bin": 5000}, layout.WIDE)],
)
def test_columns_with_many_values(params, storage, weighted):
    X, y = regression(2200, 2, missing=0.05)
    X[:, 1] = X[:, 1].round(2)  # ties
    assert (storage_of(X, **params)["storage"] == storage).all()
    h = np.random.default_rng(0).uniform(0.5, 2, len(y)) if weighted else np.ones(len(y))
    model = XGBRegressor(n_estimators=1, base_score=0, max_depth=2, **params).fit(X, y, h)
    check_tree(trees(model)[0], X, -y * h, h, 2)


@pytest.mark.parametrize("n_features", [1, 3, 9, 17, 52, 70, 130])
def test_every_shape_of_packed_row(n_features):
    rng = np.random.default_rng(n_features)
    X = rng.integers(12, size=(150, n_features)).astype(float)
    y = X[:, -1] + X[:, n_features // 2] + rng.normal(size=len(X))
    model = XGBRegressor(n_estimators=1, base_score=0, max_depth=2).fit(X, y)
    check_tree(trees(model)[0], X, -y, np.ones(len(y)), 2)


@pytest.mark.parametrize("weighted", [False, True])
def test_bundled_features(weighted, monkeypatch):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.integers(n, size=17_000) for n in (2, 2, 2, 3, 5, 7, 12, 15)]) * 1.0
    y = np.sin(X).sum(axis=1) + rng.normal(size=len(X))
    X[rng.random(len(X)) < 0.1, 3] = np.nan
    assert len(set(storage_of(X)["channel"])) <= 3
    h = rng.uniform(0.5, 2, len(y)) if weighted else np.ones(len(y))
    model = XGBRegressor(n_estimators=1, base_score=0, max_depth=4).fit(X, y, h)
    check_tree(trees(model)[0], X, -y * h, h, 4)

    # A deep tree has nodes small enough to be built without the bundles.
    bundled = XGBRegressor(n_estimators=2, max_depth=14).fit(X, y, h).predict(X)
    monkeypatch.setattr(
        layout, "_choose_channels", lambda own, _: own["channel"].put(range(8), range(8))
    )
    assert len(set(storage_of(X)["channel"])) == 8
    apart = XGBRegressor(n_estimators=2, max_depth=14).fit(X, y, h).predict(X)
    np.testing.assert_array_equal(bundled, apart)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("one_hot", [False, True])
def test_sparse_columns(method, one_hot):
    rng = np.random.default_rng(0)
    X = (1.0 if one_hot else rng.normal(size=(400, 40)).round(1)) * (rng.random((400, 40)) < 0.06)
    y = X @ rng.normal(size=40) + 0.1 * rng.normal(size=len(X))
    X[:, ::9][rng.random((400, 5)) < 0.02] = np.nan
    assert (storage_of(X)["storage"] == layout.SPARSE).sum() >= 32
    h = rng.uniform(0.5, 2, len(y))
    check_tree(grow(sparse.csr_array(X), y, h, tree_method=method, max_depth=4), X, y, h, 4)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("scale", [1e-3, 1.0, 1e9])
def test_the_bound_on_gains_never_changes_a_split(method, scale):
    """The search gives the same trees when the bound lets every feature through."""
    X, y = regression(6000, 5, missing=0.05)
    y[:3] *= scale
    params = {"n_estimators": 4, "max_depth": 9, "tree_method": method, "min_child_weight": 0}
    # The bound stands aside where λ is too small for float32 to tell from zero, under weights.
    weights = np.full(len(y), 2.0)
    bounded = XGBRegressor(reg_lambda=0, **params | {"min_child_weight": 1}).fit(X, y, weights)
    unbounded = XGBRegressor(reg_lambda=0, **params).fit(X, y, weights)
    assert same_trees(bounded, unbounded)


@pytest.mark.parametrize(
    "params", [{}, {"grow_policy": "lossguide", "max_leaves": 90}, {"tree_method": "exact"}]
)
def test_scarce_memory_gives_the_same_trees(params, monkeypatch):
    X, y = regression(3000, 5, missing=0.1)
    model = XGBRegressor(n_estimators=3, max_depth=0, colsample_bynode=0.8, subsample=0.8, **params)
    expected = forest(model.fit(X, y)).nodes.tobytes()
    monkeypatch.setattr(buffer_sizes, "HISTOGRAM_BYTES_PER_THREAD", 1)
    monkeypatch.setattr(tree_builder, "_FIRST_NODE_LIMIT", 4)
    assert forest(model.fit(X, y)).nodes.tobytes() == expected


def test_deep_trees_on_wide_tables_keep_histograms_within_the_budget():
    X, y = regression(3000, 500)
    data = xgb_numba.DMatrix(X, y)
    xgb_numba.train({}, data, 0)
    settings = xgb_numba.parameters.resolve({"max_depth": 20})
    limits = xgb_numba.boosting.constraints.make_rules(settings, data.table.schema, len(y))
    for n_words in (1, 2):
        sizes = buffer_sizes.choose_buffer_sizes(data.cache[256], limits, n_words, 2**21, threads=2)
        assert sizes.make_messages().histograms.nbytes <= 48 * 2**20


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("params", [{}, {"subsample": 0.5, "colsample_bytree": 0.5, "gamma": 2}])
def test_training_margins_are_the_predictions(method, params):
    X, y = regression(5000, 6, missing=0.1)
    seen = []

    def objective(labels, margins):
        seen.append(margins)
        return margins - labels, 1 + np.abs(margins) / 3

    model = XGBRegressor(objective=objective, n_estimators=4, tree_method=method, **params).fit(
        X, y
    )
    np.testing.assert_array_equal(seen[-1], model.predict(X, iteration_range=(0, 3)))


@pytest.mark.filterwarnings("ignore:max_bin has no effect")
def test_approx_cuts_where_the_hessian_is():
    x = np.linspace(0, 1, 20_000)
    h = np.where(x > 0.9, 1.0, 1e-4)
    g = h * np.where(x > 0.957, 1.0, -1.0)
    cuts = {
        m: grow(x[:, None], g, h, tree_method=m, max_bin=16).nodes["threshold"][0] for m in METHODS
    }
    assert cuts["exact"] == pytest.approx(0.957, abs=1e-4)
    assert cuts["approx"] == pytest.approx(0.957, abs=0.1 / 16)
    assert abs(cuts["hist"] - 0.957) > 0.015


def test_too_many_rows_to_count(monkeypatch):
    X, y = regression(3000, 5, missing=0.1)
    weights = np.random.default_rng(0).uniform(0.5, 2, len(y))
    expected = XGBRegressor(n_estimators=5).fit(X, y, weights).predict(X)
    choose = tree_builder.choose_units
    monkeypatch.setattr(
        tree_builder, "choose_units", lambda totals, _, *rest: choose(totals, 2**33, *rest)
    )
    np.testing.assert_allclose(
        XGBRegressor(n_estimators=5).fit(X, y, weights).predict(X), expected, atol=1e-9
    )
