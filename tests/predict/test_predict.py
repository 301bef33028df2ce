"""Every route of prediction against the naive walk, to the bit."""

import dataclasses

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from tests.generated import regression
from tests.predict.naive_predict import naive_leaves, naive_margins
from tests.random_models import random_model, random_rows
from xgb_numba import XGBRegressor
from xgb_numba.jit.threads import ThreadPool
from xgb_numba.model.nodes import Forest
from xgb_numba.model.vector_leaves import as_vector_forest
from xgb_numba.predict import predictor as predict
from xgb_numba.predict.predictor import Predictor
from xgb_numba.predict.vector_plan import plan_vector_route
from xgb_numba.tables.read import read_like
from xgb_numba.tables.schema import Schema

SCHEMA = Schema(("float", "category", "float", "category"), n_categories={1: 5, 3: 200})


def margins_by(route, model, X):
    table = read_like(X, model.schema)
    predictor = Predictor(model.forest, model.schema, table.dtype)
    margins = np.tile(model.intercept[:, None], table.n_rows)
    with ThreadPool(2) as pool:
        if route == "direct":
            predictor.add_directly(np.ascontiguousarray(table.block(0, table.n_rows)), margins)
        elif route == "vectors":
            predictor._add_by_vectors(predictor._top_plan, table, margins, pool)
        elif route == "bytes":
            plan = plan_vector_route(predictor._compact, predictor._block_rows, True)
            predictor._add_by_vectors(plan, table, margins, pool)
        else:
            predictor._add_by_walking(table, margins, pool)
    return margins.T


@settings(derandomize=True, deadline=None, max_examples=40)
@given(
    st.integers(0, 999),
    st.sampled_from([1, 5, 63, 100, 150]),
    st.integers(1, 2),
    st.integers(1, 70),
    st.sampled_from([np.float32, np.float64]),
)
def test_random_forests(seed, n_splits, n_outputs, n_rows, dtype):
    model = random_model(seed, SCHEMA, n_rounds=6, n_outputs=n_outputs, n_splits=n_splits)
    X = random_rows(SCHEMA, n_rows, seed)
    numeric = model.forest.nodes[model.forest.nodes["feature"] == 0]["threshold"]
    X[:, 0] = np.random.default_rng(seed).choice([*numeric, *X[:, 0], np.inf, -np.inf], n_rows)
    X = X.astype(dtype)
    expected = naive_margins(model, X.astype(np.float64))
    for route, rows in [
        ("direct", X),
        ("direct", np.asfortranarray(X)),
        ("walk", X),
        ("walk", sparse.csr_array(X)),
        ("vectors", X),
        ("bytes", X),
        ("vectors", np.asfortranarray(X)),
    ]:
        np.testing.assert_array_equal(margins_by(route, model, rows), expected)
    predictor, one = Predictor(model.forest, model.schema, X.dtype), model.intercept.copy()
    predictor.add_directly(read_like(X[:1], SCHEMA).block(0, 1), one)
    np.testing.assert_array_equal(one, expected[0])
    for rows in (X, sparse.csr_array(X)):
        leaves = predictor.leaves(read_like(rows, SCHEMA), n_outputs, ThreadPool(1))
        np.testing.assert_array_equal(leaves, naive_leaves(model, X.astype(np.float64)))


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int16])
def test_many_thresholds_many_blocks_and_many_chunks(dtype, monkeypatch):
    monkeypatch.setattr(predict, "_MAX_BATCH_WALKS", 20_000)
    X, y = regression(2500, 2)
    X = (1000 * X).astype(dtype)
    model = (
        XGBRegressor(n_estimators=20, max_depth=10, tree_method="exact")
        .fit(X, y)
        .get_booster()
        .model
    )
    assert len(np.unique(model.forest.nodes["threshold"])) > 1000
    by_vectors = margins_by("vectors", model, X)
    np.testing.assert_array_equal(by_vectors, margins_by("walk", model, X))
    np.testing.assert_array_equal(by_vectors, margins_by("bytes", model, X))
    np.testing.assert_array_equal(by_vectors[::25], naive_margins(model, X[::25]))


@pytest.mark.parametrize("depth", [2, 6, 8])
@pytest.mark.parametrize("gamma", [0, 3])
def test_symmetric_trees_take_only_their_distinct_tests(depth, gamma):
    X = random_rows(SCHEMA, 600, 0)
    y = np.nan_to_num(X) @ [1, 1, -1, 0.01] + np.random.default_rng(0).normal(size=600)
    fitted = XGBRegressor(n_estimators=9, max_depth=depth, gamma=gamma, grow_policy="symmetric")
    model = fitted.set_params(feature_types=list("qqqq")).fit(X, y).get_booster().model
    assert Predictor(model.forest, model.schema, X.dtype)._top_plan.has_few_tests.all() == (
        depth <= 6
    )
    for route in ("vectors", "bytes"):
        np.testing.assert_array_equal(margins_by(route, model, X), naive_margins(model, X))


def test_a_deep_forest_is_planned_whole_once_it_has_predicted_many_rows():
    X, y = regression(2000, 3)
    model = XGBRegressor(n_estimators=9, max_depth=8).fit(X, y).get_booster().model
    predictor, table = Predictor(model.forest, model.schema, X.dtype), read_like(X, model.schema)
    for _ in range(50):
        margins = np.tile(model.intercept[:, None], len(X))
        predictor.add(table, margins, ThreadPool(1))
    assert len(predictor._worthwhile_plan().steps.steps) == len(model.forest.nodes)
    np.testing.assert_array_equal(margins.T, margins_by("walk", model, X))


def test_no_rows_no_trees_and_no_splits():
    X, y = regression(3000)
    assert XGBRegressor(n_estimators=2).fit(X, y).predict(X[:0]).shape == (0,)
    np.testing.assert_allclose(XGBRegressor(n_estimators=0).fit(X, y).predict(X), y.mean())
    np.testing.assert_array_equal(XGBRegressor().fit(X, np.full(len(y), 0.1)).predict(X), 0.1)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("route", ["direct", "walk", "vectors"])
def test_features_that_no_tree_uses(dtype, route):
    schema = Schema(("float",) * 900)
    model, X = random_model(0, schema, n_splits=90), random_rows(schema, 45).astype(dtype)
    np.testing.assert_array_equal(margins_by(route, model, X), naive_margins(model, X))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("route", ["direct", "walk", "vectors"])
@pytest.mark.parametrize("n_rounds", [1, 30, 300])
def test_thresholds_and_values_at_the_ends_of_each_dtype(dtype, route, n_rounds):
    sizes = [0.0, 5e-324, 1e-50, 1e-45, 2e-45, 0.1, 1.0, 3.4028235e38, 3.5e38, 1e300, np.inf]
    ends = np.array([*sizes, *(-size for size in sizes)])
    schema, rng = Schema(("float",)), np.random.default_rng(0)
    model = random_model(0, schema, n_rounds=n_rounds, n_splits=3)
    nodes = np.frombuffer(bytearray(model.forest.nodes.tobytes()), model.forest.nodes.dtype)
    nodes["threshold"] = rng.choice([*ends, *rng.normal(size=n_rounds)], len(nodes))
    model = dataclasses.replace(model, forest=dataclasses.replace(model.forest, nodes=nodes))
    with np.errstate(over="ignore"):
        values = ends.astype(dtype)
        beside = [np.nextafter(values, dtype(end)) for end in (-np.inf, np.inf)]
    X = np.concatenate([values, *beside, [dtype("nan")]])[:, None]
    expected = naive_margins(model, X.astype(np.float64))
    np.testing.assert_array_equal(margins_by(route, model, X), expected)


def test_one_model_predicts_tables_of_both_widths():
    X, y = regression(4000)
    model, narrow = XGBRegressor(n_estimators=5).fit(X, y), X.astype(np.float32)
    for rows in (slice(1), slice(20), slice(None)):
        wide = model.predict(narrow[rows].astype(np.float64))
        np.testing.assert_array_equal(model.predict(narrow[rows]), wide)


def with_vector_leaves(model, n_outputs):
    """Each tree of a model of one output becomes a run, with other values for each output."""
    rng, rounds = np.random.default_rng(0), []
    for index in range(model.forest.n_trees):
        tree = model.forest.tree(index)
        run = [tree._replace(nodes=tree.nodes.copy()) for _ in range(n_outputs)]
        for own in run:
            own.nodes["value"] *= rng.normal(size=len(own.nodes))
        rounds.append(list(enumerate(run)))
    intercept = rng.normal(size=n_outputs)
    return dataclasses.replace(model, forest=Forest.from_rounds(rounds), intercept=intercept)


@pytest.mark.parametrize(("n_splits", "n_outputs"), [(1, 2), (5, 5), (150, 3)])
def test_vector_leaves_are_walked_once(n_splits, n_outputs):
    model = with_vector_leaves(random_model(1, SCHEMA, n_rounds=6, n_splits=n_splits), n_outputs)
    X = random_rows(SCHEMA, 70, 1).astype(np.float64)
    expected, table = naive_margins(model, X), read_like(X, SCHEMA)
    for route, rows in [("walk", X), ("walk", sparse.csr_array(X)), ("vectors", X), ("bytes", X)]:
        np.testing.assert_array_equal(margins_by(route, model, rows), expected)
    predictor, one = Predictor(model.forest, model.schema, X.dtype), model.intercept.copy()
    assert len(predictor._compact.depths) == 6
    predictor.add_directly(read_like(X[:1], SCHEMA).block(0, 1), one)
    np.testing.assert_array_equal(one, expected[0])
    leaves = predictor.leaves(table, n_outputs, ThreadPool(1))
    np.testing.assert_array_equal(leaves, naive_leaves(model, X))


@pytest.mark.parametrize("field", ["feature", "threshold", "default_left", "sets", "outputs"])
def test_trees_that_differ_anywhere_are_not_taken_for_vector_leaves(field):
    forest = with_vector_leaves(random_model(1, SCHEMA, n_rounds=2, n_splits=30), 2).forest
    assert as_vector_forest(forest) is not None
    if field in ("sets", "outputs"):
        getattr(forest, field)[-1] ^= 1
    else:
        forest = dataclasses.replace(forest, nodes=forest.nodes.copy())
        last = forest.nodes[forest.splits()[-1]]
        last[field] = not last[field]
    assert as_vector_forest(forest) is None


@pytest.mark.parametrize("dtype", ["f4", "f8", ">f8", "f2"])
@pytest.mark.parametrize("missing", [np.nan, 0.0])
@pytest.mark.parametrize("order", ["C", "F"])
def test_a_row_alone_is_predicted_as_among_others(dtype, missing, order):
    X, y = regression(300)
    X[::3, 0], X[1::7, 1] = 0, np.nan
    X = X.astype(dtype, order=order)
    model = XGBRegressor(n_estimators=5, missing=missing).fit(X, y)
    without_marker = XGBRegressor(n_estimators=5).fit(X, y).get_booster()
    for call in (
        model.predict,
        model.get_booster().inplace_predict,
        lambda rows: without_marker.inplace_predict(rows, missing=missing),
    ):
        alone = np.concatenate([call(X[row : row + 1]) for row in range(30)])
        np.testing.assert_array_equal(alone, call(X)[:30])
