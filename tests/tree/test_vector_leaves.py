"""Vector leaves, against a naive twin that looks at rows, against XGBoost, and with each option."""

import numpy as np
import pandas as pd
import pytest
import xgboost
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import xgb_numba as xgb
from tests.generated import forest, paths, regression, same_trees, trees
from tests.tree.naive_tree import gain, weight
from xgb_numba import XGBClassifier, XGBRegressor
from xgb_numba.boosting import tree_builder
from xgb_numba.tree import buffer_sizes

VECTOR = {"multi_strategy": "multi_output_tree"}
ONE_TREE = {"n_estimators": 1, "base_score": 0, "learning_rate": 1, **VECTOR}


def targets(n_rows=600, n_outputs=3, n_features=6, seed=0, **options):
    X, y = regression(n_rows, n_features, seed=seed, **options)
    rng = np.random.default_rng(seed + 1)
    own = np.nan_to_num(X) @ rng.normal(size=(n_features, n_outputs))
    return X, y[:, None] + own + 0.3 * rng.normal(size=own.shape)


def mixed_frame(n_rows=3000):
    """It has bundled, packed, wide and categorical columns."""
    X, Y = targets(n_rows, 3, 12, missing=0.1)
    frame, rng = pd.DataFrame(X).add_prefix("x"), np.random.default_rng(0)
    frame[["x2", "x3", "x4"]] = np.sign(X[:, 2:5])
    for name, count in (("few", 3), ("some", 12), ("many", 300)):
        codes = rng.integers(-1, count, n_rows)
        frame[name] = pd.Categorical.from_codes(codes, range(count), ordered=True)
        Y += 2 * rng.normal(size=(count + 1, 3))[codes]
    return frame, Y


def naive_leaves(X, g, h, rows, depth, min_child_weight, min_child_samples, gamma, **penalties):
    """The rows of each leaf, when every node takes the split of the highest summed gain."""

    def summed_gain(left):
        for side in (rows[left], rows[~left]):
            if len(side) < min_child_samples or h[side].sum(axis=0).mean() < min_child_weight:
                return 0
        pairs = zip(g[rows].T, h[rows].T, strict=True)
        return sum(gain(own_g, own_h, left, **penalties) for own_g, own_h in pairs)

    if depth == 0:
        return [rows]
    splits = [
        (column < value) | (np.isnan(column) & missing_left)
        for column in X[rows].T
        for missing_left in (False, True)
        for value in np.unique(column[~np.isnan(column)])
    ]
    best = max(splits, key=summed_gain)
    if summed_gain(best) < max(gamma, 1e-9):
        return [rows]
    limits = depth - 1, min_child_weight, min_child_samples, gamma
    children = rows[best], rows[~best]
    return [leaf for each in children for leaf in naive_leaves(X, g, h, each, *limits, **penalties)]


@settings(derandomize=True, deadline=None, max_examples=20)
@given(
    seed=st.integers(0, 99),
    n_outputs=st.sampled_from([2, 3, 4, 9]),
    missing=st.sampled_from([0, 0.15]),
    limits=st.sampled_from([(1, 1, 0), (12.5, 1, 0), (0, 9, 0), (1, 1, 30)]),
    penalties=st.sampled_from([{}, {"reg_lambda": 0}, {"reg_alpha": 2}, {"max_delta_step": 1.5}]),
    has_hessians=st.booleans(),
)
def test_each_node_takes_the_split_of_the_highest_summed_gain(
    seed, n_outputs, missing, limits, penalties, has_hessians
):
    X, Y = targets(150, n_outputs, 3, seed, levels=10, missing=missing)
    rng = np.random.default_rng(seed)
    weights = rng.uniform(1, 2, (len(Y), 1))
    g, h = -Y * weights, weights * (rng.uniform(0.5, 2, Y.shape) if has_hessians else Y**0)
    expected = np.empty_like(Y)
    for rows in naive_leaves(X, g, h, np.arange(len(Y)), 3, *limits, **penalties):
        sums = zip(g[rows].sum(axis=0), h[rows].sum(axis=0), strict=True)
        expected[rows] = [weight(G, H, **penalties) for G, H in sums]

    params = dict(zip(("min_child_weight", "min_child_samples", "gamma"), limits, strict=True))
    params |= {"max_depth": 3, "base_score": 0, "eta": 1, **VECTOR, **penalties}
    rows = xgb.DMatrix(X, Y, weight=weights[:, 0])
    booster = xgb.train(params, rows, 1, obj=(lambda *_: (g, h)) if has_hessians else None)
    assert_allclose(booster.predict(rows), expected, atol=1e-6)


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"min_child_weight": 20, "gamma": 30, "reg_lambda": 5},
        {"reg_alpha": 3, "max_delta_step": 1},
        {"grow_policy": "lossguide", "max_leaves": 7},
        {"monotone_constraints": (0, 1, 0, -1, 0, 0)},
        {"interaction_constraints": "[[0, 1], [2, 3, 5]]"},
        {"num_parallel_tree": 2},
        {"objective": "multi:softprob", "num_class": 3},
        {"objective": "binary:logistic"},
    ],
    ids=str,
)
def test_xgboost_grows_the_same_trees_on_few_valued_features(params):
    X, Y = targets(2000, levels=12, missing=0.1)
    labels = {"multi:softprob": Y.argmax(axis=1), "binary:logistic": Y > 0}
    Y = labels.get(params.get("objective"), Y)
    pytest.importorskip("xgboost", "3.4", reason="Its vector leaves had other rules before 3.4.")
    params = {"max_depth": 4, "base_score": 0.5, "eta": 0.3, **VECTOR, **params}
    weights = np.random.default_rng(0).uniform(0.5, 2, len(X))
    ours, theirs = (
        library.train(params, library.DMatrix(X, Y, weight=weights), 4).inplace_predict(X)
        for library in (xgb, xgboost)
    )
    assert_allclose(ours, theirs, atol=1e-4)


@pytest.mark.parametrize("objective", ["reg:squarederror", "reg:gamma", "reg:pseudohubererror"])
def test_copies_of_one_target_get_the_trees_of_that_target(objective):
    frame, Y = mixed_frame()
    frame, y = frame.drop(columns="many"), np.exp(Y[:, 0] / 4)
    params = {"n_estimators": 3, "max_depth": 4, "objective": objective, "max_bin": 400}
    single = XGBRegressor(**params).fit(frame, y).predict(frame)
    vector = XGBRegressor(**params, **VECTOR).fit(frame, np.column_stack([y, y]))
    assert_allclose(vector.predict(frame), np.column_stack([single, single]), rtol=1e-6)


@pytest.mark.parametrize(
    "params",
    [
        {"max_bin": 500},
        {"colsample_bytree": 0.6, "colsample_bynode": 0.6},
        {"max_cat_threshold": 3, "monotone_constraints": {"some": 1, "x1": -1}},
    ],
    ids=str,
)
def test_each_leaf_is_the_newton_step_of_the_rows_that_reach_it(params):
    frame, Y = mixed_frame()
    model = XGBRegressor(**ONE_TREE, **params).fit(frame, Y)
    leaves, nodes = model.apply(frame).astype(int), trees(model)[0].nodes
    assert (leaves == leaves[:, :1]).all()
    counts = np.bincount(leaves[:, 0])[leaves[:, 0]]
    assert_array_equal(nodes["cover"][leaves[:, 0]], counts)
    if "monotone_constraints" not in params:
        sums = pd.DataFrame(Y).groupby(leaves[:, 0]).transform("sum").to_numpy()
        assert_allclose(model.predict(frame), sums / (counts[:, None] + 1), atol=1e-6)


def test_each_leaf_is_the_quantile_of_its_own_level():
    X, y = regression(1001)
    levels = [0.1037, 0.5011, 0.9013]
    params = {"objective": "reg:quantileerror", "quantile_alpha": levels, "max_depth": 3}
    model = XGBRegressor(**ONE_TREE, **params).fit(X, y)
    leaves, predictions = model.apply(X)[:, 0], model.predict(X)
    assert len(set(leaves)) > 4
    for leaf in set(leaves):
        expected = np.quantile(y[leaves == leaf], levels, method="inverted_cdf")
        assert_allclose(predictions[leaves == leaf][0], expected, atol=1e-6)


@pytest.mark.parametrize("objective", ["reg:squarederror", "reg:absoluteerror"])
def test_every_output_obeys_the_constraints(objective):
    X, Y = targets(1500)
    Y += 3 * X[:, 1:2] + np.sin(5 * X[:, 1:2])
    constraints = {"monotone_constraints": {1: 1}, "interaction_constraints": [[0, 1], [2, 3, 4]]}
    model = XGBRegressor(n_estimators=15, objective=objective, **constraints, **VECTOR).fit(X, Y)
    grid = np.repeat(X[:30], 50, axis=0)
    grid[:, 1] = np.tile(np.linspace(-3, 3, 50), 30)
    steps = np.diff(model.predict(grid).reshape(30, 50, -1), axis=1)
    assert steps.min() >= 0 < steps.max()
    for path in (set(path) for tree in trees(model) for path in paths(tree)):
        assert path <= {0, 1} or path <= {2, 3, 4} or len(path) == 1


def test_categories_are_sorted_by_the_outputs_that_differ_most():
    codes = np.arange(1200) % 12
    effect = np.isin(codes, [1, 4, 5, 8, 11]) - 0.5
    Y = np.column_stack([0.01 * codes, 5 * effect, -5 * effect])  # The last two cancel in a mean.
    frame = pd.DataFrame({"kind": pd.Categorical(codes)})
    model = XGBRegressor(**ONE_TREE, max_depth=1, reg_lambda=0).fit(frame, Y)
    assert_allclose(model.predict(frame)[:, 1:], Y[:, 1:], atol=1e-6)


def test_many_categories_of_pure_noise_lose_to_a_weak_signal():
    rng = np.random.default_rng(0)
    x, codes = rng.normal(size=2000), rng.integers(400, size=2000)
    frame = pd.DataFrame({"x": x, "noise": pd.Categorical(codes)})
    Y = 0.2 * x[:, None] + rng.normal(size=(2000, 3))
    assert forest(XGBRegressor(**ONE_TREE).fit(frame, Y)).nodes["feature"][0] == 0


def test_an_output_keeps_its_digits_beside_a_far_larger_one():
    X, y = regression()
    model = XGBRegressor(n_estimators=3, **VECTOR).fit(X, np.column_stack([1e12 * y, 1e-12 * y]))
    large, small = model.predict(X).T
    assert_allclose(small * 1e12, large / 1e12, atol=1e-6)


@pytest.mark.parametrize("infinities", [[-np.inf], [np.inf], [-np.inf, np.inf]])
def test_infinities_and_missing_values_split_as_for_one_output(infinities):
    x = np.repeat([*infinities, 0, 1, np.nan], 20)[:, None]
    y = np.repeat([*range(len(infinities)), 3, 2, 20], 20)
    params = ONE_TREE | {"reg_lambda": 0}
    vector = XGBRegressor(**params).fit(x, np.column_stack([y, y]))
    assert_allclose(vector.predict(x)[:, 0], XGBRegressor(**params).fit(x, y).predict(x), atol=1e-6)


def test_a_sparse_table_gives_the_dense_ones_model():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 80)).round() * (rng.random((1500, 80)) < 0.04)
    Y = X @ rng.normal(size=(80, 5))
    X[rng.random(X.shape) < 0.005] = np.nan
    params = {"n_estimators": 3, "colsample_bytree": 0.8, **VECTOR}
    dense = XGBRegressor(**params).fit(X, Y)
    assert same_trees(XGBRegressor(**params).fit(sparse.csr_array(X), Y), dense)


def test_a_whole_weight_is_so_many_copies_of_a_row():
    X, Y = targets(levels=12)
    counts, model = np.arange(len(X)) % 3, XGBRegressor(n_estimators=3, max_depth=3, **VECTOR)
    repeated = model.fit(X.repeat(counts, axis=0), Y.repeat(counts, axis=0)).predict(X)
    assert_allclose(model.fit(X, Y, counts).predict(X), repeated, atol=1e-6)


@pytest.mark.parametrize(("method", "cover"), [("uniform", 0.3), ("gradient_based", 1)])
def test_sampled_rows_stand_for_all(method, cover):
    X, Y = targets(8000)
    params = {"subsample": 0.3, "sampling_method": method, "max_depth": 2}
    sampled = XGBRegressor(**ONE_TREE, **params).fit(X, Y)
    assert_allclose(trees(sampled)[0].nodes["cover"][0], cover * len(X), rtol=0.06)
    means = pd.DataFrame(Y).groupby(sampled.apply(X)[:, 0]).transform("mean")
    assert 1e-3 < np.abs(sampled.predict(X) - means.to_numpy()).mean() < 0.15


def test_threads_and_the_sizes_of_buffers_do_not_show(monkeypatch):
    frame, Y = mixed_frame(9000)
    params = {"n_estimators": 2, "max_depth": 7, "subsample": 0.7, **VECTOR}
    first = XGBClassifier(n_jobs=1, **params).fit(frame, Y.argmax(axis=1))
    assert same_trees(XGBClassifier(n_jobs=3, **params).fit(frame, Y.argmax(axis=1)), first)
    monkeypatch.setattr(buffer_sizes, "HISTOGRAM_BYTES_PER_THREAD", 1)
    monkeypatch.setattr(tree_builder, "_FIRST_NODE_LIMIT", 4)
    cramped = XGBClassifier(n_jobs=2, **params).fit(frame, Y.argmax(axis=1))
    assert_array_equal(cramped.predict_proba(frame), first.predict_proba(frame))


@pytest.mark.parametrize("params", [{}, {"num_parallel_tree": 2}, {"rate_drop": 0.4}], ids=str)
def test_evaluation_sets_and_files_agree_with_predictions(params):
    frame, Y = mixed_frame(1000)
    model = XGBRegressor(n_estimators=5, **VECTOR, **params)
    model.fit(frame, Y, eval_set=[(frame, Y), (frame[:200], Y[:200])], verbose=False)
    predictions = model.predict(frame)
    for n_rows, history in zip((1000, 200), model.evals_result().values(), strict=True):
        error = np.sqrt(np.mean((predictions - Y)[:n_rows] ** 2))
        assert_allclose(history["rmse"][-1], error, rtol=1e-6)

    saved = model.get_booster().save_raw()
    assert_array_equal(xgb.Booster(model_file=saved).inplace_predict(frame), predictions)
    theirs, rows = xgboost.Booster(model_file=saved), frame[:50]
    assert_allclose(theirs.inplace_predict(frame), predictions, atol=1e-4)
    expected = theirs.predict(xgboost.DMatrix(rows, enable_categorical=True), pred_contribs=True)
    contributions = model.get_booster().predict(xgb.DMatrix(rows), pred_contribs=True)
    assert_allclose(contributions, expected, atol=1e-4)
    assert_allclose(contributions.sum(axis=-1), predictions[:50], atol=1e-5)


def test_dropout_drops_a_tree_for_all_outputs_or_for_none():
    X, y = regression()
    params = {"n_estimators": 8, "rate_drop": 0.3, "one_drop": True, "sample_type": "weighted"}
    first, second = XGBRegressor(**params, **VECTOR).fit(X, np.column_stack([y, y])).predict(X).T
    assert_array_equal(first, second)
    assert_allclose(first, XGBRegressor(**params).fit(X, y).predict(X), atol=1e-6)


def test_training_goes_on_where_it_stopped():
    X, Y = targets()
    params = {"subsample": 0.7, **VECTOR}
    first = XGBRegressor(n_estimators=2, **params).fit(X, Y)
    continued = XGBRegressor(n_estimators=2, **params).fit(X, Y, xgb_model=first)
    assert same_trees(continued, XGBRegressor(n_estimators=4, **params).fit(X, Y))


def test_one_output_has_ordinary_trees():
    X, y = regression()
    ordinary = XGBRegressor(n_estimators=2).fit(X, y)
    assert same_trees(XGBRegressor(n_estimators=2, **VECTOR).fit(X, y), ordinary)


@pytest.mark.parametrize(
    ("params", "name"),
    [
        ({"tree_method": "exact"}, "exact"),
        ({"tree_method": "approx"}, "approx"),
        ({"grow_policy": "symmetric"}, "symmetric"),
        ({"extra_trees": True}, "extra_trees"),
        ({"objective": "reg:expectileerror", "expectile_alpha": [0.2, 0.8]}, "expectile"),
    ],
)
def test_what_cannot_work_is_refused_by_name(params, name):
    X, Y = targets(50)
    with pytest.raises(ValueError, match=f"multi_output_tree.*{name}"):
        XGBRegressor(**VECTOR, **params).fit(X, Y[:, 0] if "objective" in params else Y)
