import gc
import tracemalloc
import weakref

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from tests.explain.cases import brute_force, build_model, explain, floats, random_rows, random_spec
from tests.predict.naive_predict import naive_margins
from xgb_numba.explain import exact, shap_values
from xgb_numba.io import decode
from xgb_numba.jit.threads import ThreadPool
from xgb_numba.tables.read import read_like
from xgb_numba.tables.schema import Schema

MIXED = Schema(("float", "category", "float", "float", "float"), n_categories={1: 70})


def random_model(rng, schema=MIXED, depth=6, n_trees=4, n_outputs=2):
    return build_model([random_spec(rng, schema, depth) for _ in range(n_trees)], schema, n_outputs)


@settings(derandomize=True, deadline=None, max_examples=25)
@given(seed=st.integers(0, 10**6), depth=st.integers(0, 6), n_outputs=st.integers(1, 3))
def test_equal_to_the_definition(seed, depth, n_outputs):
    rng = np.random.default_rng(seed)
    model = random_model(rng, depth=depth, n_trees=3, n_outputs=n_outputs)
    X = random_rows(rng, MIXED, 19)
    singles, pairs = explain(model, X), explain(model, X, pairs=True)
    for row in (0, 18):
        expected_singles, expected_pairs = brute_force(model, X[row])
        assert_allclose(singles[row], expected_singles, atol=1e-12)
        assert_allclose(pairs[row], expected_pairs, atol=1e-12)
    assert_allclose(singles.sum(axis=2), naive_margins(model, X), atol=1e-12)


@pytest.mark.parametrize(
    "params",
    [
        {"max_depth": 6},
        {"max_depth": 0, "max_leaves": 100, "grow_policy": "lossguide"},
        {"objective": "count:poisson", "num_parallel_tree": 2, "subsample": 0.7},
        {"objective": "reg:quantileerror", "quantile_alpha": [0.2, 0.8]},
        {"tree_method": "exact", "gamma": 5},
    ],
)
def test_equal_to_xgboost(params):
    xgb = pytest.importorskip("xgboost")
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 8))
    X[:, 3] = rng.integers(9, size=600)
    y = np.abs(X[:, 0] * X[:, 1] + X[:, 2] + X[:, 3] % 3)
    X[rng.random(X.shape) < 0.1] = np.nan
    kinds = None if "tree_method" in params else list("qqqcqqqq")
    matrix = xgb.DMatrix(X, y, feature_types=kinds, enable_categorical=True, nthread=1)
    booster = xgb.train({"nthread": 1} | params, matrix, 6)
    model, rows = decode(booster.save_raw()), matrix.slice(range(40))
    for pairs in (False, True):
        expected = booster.predict(
            rows, pred_contribs=not pairs, pred_interactions=pairs, strict_shape=True
        )
        assert_allclose(explain(model, X[:40], pairs), expected, atol=2e-5)


@pytest.mark.parametrize("depth", [7, 150, 400])
def test_a_deep_chain_has_its_closed_form(depth):
    """The tree is 1 if every feature is positive, so by symmetry all features get the same."""
    spec, share = (1.0, 1.0), 0.99
    for level in range(depth):
        spec = (level, 0.0, True, (0.0, share**-level * (1 / share - 1)), spec)
    model, X = build_model([spec], floats(depth)), np.ones((2, depth))
    X[1, ::3] = -1
    result = explain(model, X)[:, 0]
    assert_allclose(result[0, :-1], (1 - share**depth) / depth, rtol=1e-8)
    assert_allclose(result.sum(axis=1), [1.5, 0.5], rtol=1e-9)
    pairs = explain(model, X[:1], pairs=True)[0, 0, :-1, :-1]
    assert_allclose(pairs[~np.eye(depth, dtype=bool)], pairs[0, 1], rtol=1e-8)


def test_a_deep_tree_of_repeated_features():
    rng = np.random.default_rng(0)
    spec = (1.0, 1.0)
    for level in range(200):
        spec = (level % 3, -level / 100, level % 2, (rng.normal(), rng.exponential()), spec)
    model, X = build_model([spec], floats(3)), np.array([[0.5, -0.3, 1], [-1, 0, np.nan]])
    for row, result in zip(X, explain(model, X, pairs=True), strict=True):
        assert_allclose(result, brute_force(model, row)[1], atol=1e-12)


@pytest.mark.parametrize("pairs", [False, True])
def test_threads_chunks_and_neighbours_change_no_bit(pairs, monkeypatch):
    rng = np.random.default_rng(1)
    model, X = random_model(rng), random_rows(rng, MIXED, 1003)
    whole = explain(model, X, pairs)
    assert_array_equal(explain(model, X[500:502], pairs), whole[500:502])
    assert_allclose(explain(model, X[500:501], pairs), whole[500:501], atol=1e-14)
    assert_array_equal(explain(model, X, pairs, threads=2), whole)
    monkeypatch.setattr(exact, "_CHUNK_CELLS", 1)
    monkeypatch.setattr(exact, "_SCRATCH_CELLS", 1)
    assert_array_equal(explain(model, X, pairs, threads=3), whole)


def test_sparse_rows_and_unused_features():
    model = build_model(
        [(7, 0.5, True, (1.0, 3.0), (2, 0.5, False, (2.0, 1), (4.0, 1)))], floats(9)
    )
    X = np.random.default_rng(0).integers(2, size=(30, 9)).astype(np.float32)
    result = explain(model, sparse.csr_array(X))
    assert_array_equal(result, explain(model, X))
    assert np.flatnonzero(result.any(axis=(0, 1))).tolist() == [2, 7, 9]


def test_no_trees_no_splits_and_no_rows():
    X = np.zeros((1, 2))
    assert explain(build_model([], floats(2)), X).tolist() == [[[0, 0, 0.5]]]
    assert explain(build_model([(2.0, 0.0)], floats(2)), X).tolist() == [[[0, 0, 2.5]]]
    model = random_model(np.random.default_rng(0))
    assert explain(model, np.zeros((0, 5)), pairs=True).shape == (0, 2, 6, 6)


def test_an_absurd_result_is_refused():
    model = build_model([(0, 0.5, True, (1.0, 1.0), (2.0, 1.0))], floats(100_000))
    with pytest.raises(ValueError, match="Explain fewer rows"):
        explain(model, sparse.csr_array((10, 100_000)), pairs=True)


def test_memory_beyond_the_result_does_not_grow(monkeypatch):
    monkeypatch.setattr(exact, "_CHUNK_CELLS", 10_000)
    model = random_model(np.random.default_rng(0), floats(5), depth=3)
    explain(model, np.zeros((1, 5)))
    X = np.zeros((200_000, 5), np.float32)
    tracemalloc.start()
    result = explain(model, X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak - result.nbytes < X.nbytes / 8


def test_a_long_job_returns_to_python_between_chunks(monkeypatch):
    monkeypatch.setattr(exact, "_CHUNK_WORK", 1)
    model = random_model(np.random.default_rng(0), floats(5))
    rows_done = []

    class Interrupted(ThreadPool):
        def run(self, function, job, count):
            rows_done.append(job.n_rows)
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), Interrupted(1) as pool:
        shap_values(model, read_like(np.zeros((10_000, 5)), model.schema), pool)
    assert rows_done == [128]


def test_explaining_does_not_keep_a_forest_alive():
    model = random_model(np.random.default_rng(0))
    explain(model, np.zeros((1, 5)))
    forest = weakref.ref(model.forest)
    del model
    gc.collect()
    assert forest() is None
