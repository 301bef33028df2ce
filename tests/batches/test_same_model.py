"""Batches give what the whole table gives, to the bit."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse

import xgb_numba as xgb
from tests.batches.iterators import MATRICES, Listed, cut, model_of, numbers

# The dates below are too close together for XGBoost, which saving a model warns of.
pytestmark = pytest.mark.filterwarnings("ignore:XGBoost would misread")


def towns(n_rows=600, seed=0, names=("Ely", "Ayr", "Rye", "Wick")):
    """Each stretch of the rows has other towns, and the first has no rooms or kinds at all."""
    rng = np.random.default_rng(seed)
    town = np.minimum(np.arange(n_rows) * 3 // n_rows + rng.integers(2, size=n_rows), 3)
    X = pd.DataFrame(
        {
            "area": rng.normal(size=n_rows),
            "town": np.array(names)[town],
            "rooms": rng.integers(5, size=n_rows).astype(float),
            "kind": rng.choice(["flat", "house"], n_rows),
            "sold": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.permutation(n_rows), "s"),
        }
    )
    y = X["area"] + town % 2 + X["rooms"] + (X["kind"] == "flat") + X["sold"].dt.minute / 5
    X.loc[:100, ["rooms", "kind"]] = None
    return {"data": X, "label": y}


def scores(dtrain, dvalid, params=None, **options):
    history = {}
    evals = [(dtrain, "train"), (dvalid, "valid")]
    xgb.train(params or {}, dtrain, 4, evals, evals_result=history, verbose_eval=False, **options)
    return history


@pytest.mark.parametrize("matrix", MATRICES)
@pytest.mark.parametrize(
    "params",
    [
        {},
        {"max_bin": 16, "subsample": 0.6, "colsample_bytree": 0.6},
        {"objective": "reg:absoluteerror"},
        {"objective": "reg:pseudohubererror", "tree_method": "approx", "max_bin": 16},
        {"booster": "dart", "rate_drop": 0.5},
        {
            "multi_strategy": "multi_output_tree",
            "objective": "reg:quantileerror",
            "quantile_alpha": [0.2, 0.8],
        },
    ],
)
def test_parameters(matrix, params):
    whole = numbers()
    assert model_of(matrix(cut(whole)), params) == model_of(xgb.DMatrix(**whole), params)


@settings(derandomize=True, deadline=None, max_examples=12)
@given(
    cuts=st.lists(st.integers(0, 3000), max_size=6).map(sorted),
    scale=st.sampled_from([1e-9, 0.3, 1, 50]),
    seed=st.integers(0, 99),
)
def test_any_cuts_with_weights_and_margins(cuts, scale, seed):
    whole, rng = numbers(3000, seed), np.random.default_rng(seed)
    whole["data"][:, 0] += 1000 * (rng.random(3000) < 0.9)  # so that the sketch must look again
    whole["weight"] = scale * rng.random(3000) * (rng.random(3000) < 0.8)
    whole["base_margin"] = rng.normal(size=3000)
    batched = xgb.ExtMemQuantileDMatrix(cut(whole, cuts), max_bin=4)
    assert model_of(batched) == model_of(xgb.QuantileDMatrix(**whole, max_bin=4))


def as_category(frame):
    return frame.astype({"town": "category"})


@pytest.mark.parametrize("matrix", MATRICES)
@pytest.mark.parametrize("convert", [pd.DataFrame, as_category, pl.from_pandas, pa.table])
def test_frames_whose_categories_differ(matrix, convert):
    whole = towns()
    iterator = cut(whole)
    for batch in iterator.batches:
        batch["data"] = convert(batch["data"].reset_index(drop=True))
    assert model_of(matrix(iterator)) == model_of(xgb.DMatrix(**whole))


@pytest.mark.parametrize("matrix", MATRICES)
def test_a_marker_that_equals_a_code(matrix):
    whole = towns()
    batched, plain = matrix(cut(whole), missing=0), xgb.DMatrix(**whole, missing=0)
    assert model_of(batched) == model_of(plain)
    assert batched.num_nonmissing() == plain.num_nonmissing()
    assert (batched.get_data() != plain.get_data()).nnz == 0


@pytest.mark.parametrize("matrix", MATRICES)
def test_batches_of_different_types(matrix):
    whole = numbers(20_000)
    X = whole["data"] = whole["data"].astype(np.float64)
    X[:100] = np.nan_to_num(X[:100]).round()
    X[10_000:] += 1e-9
    iterator = cut(whole, [100, 10_000])
    for batch, dtype in zip(iterator.batches, ["int8", "float32", "float64"], strict=True):
        batch["data"] = batch["data"].astype(dtype)
    batched, booster = matrix(iterator), xgb.train({}, xgb.DMatrix(**whole), 4)
    assert model_of(batched) == booster.save_raw("json")
    assert_array_equal(booster.predict(batched), booster.predict(X))


@pytest.mark.parametrize("matrix", MATRICES)
@pytest.mark.parametrize("missing", [None, 0])
@pytest.mark.parametrize("has_dense_batch", [False, True])
def test_sparse(matrix, missing, has_dense_batch):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 40)) * (rng.random((600, 40)) < [0.9] + [0.05] * 39)
    whole = {"data": sparse.csr_array(X), "label": X.sum(axis=1)}
    iterator = cut(whole)
    if has_dense_batch:
        iterator.batches[0]["data"] = X[:100]
    batched, plain = matrix(iterator, missing=missing), xgb.DMatrix(**whole, missing=missing)
    booster = xgb.train({}, plain, 4)
    assert model_of(batched) == booster.save_raw("json")
    assert_array_equal(booster.predict(batched), booster.predict(plain))
    assert scores(plain, batched) == scores(plain, plain)


def test_names_and_types_beside_arrays():
    whole = numbers()
    whole["data"][:, 4] = np.arange(600) // 50
    columns = {"feature_names": list("abcde"), "feature_types": list("qqqqc")}
    columns["feature_weights"] = [1, 2, 3, 4, 5]
    batched = xgb.QuantileDMatrix(Listed([batch | columns for batch in cut(whole).batches]))
    params = {"colsample_bynode": 0.5}
    assert model_of(batched, params) == model_of(xgb.DMatrix(**whole, **columns), params)
    assert batched.feature_types == list("qqqqc")


@pytest.mark.parametrize("matrix", MATRICES)
@pytest.mark.parametrize("params", [{}, {"booster": "dart", "rate_drop": 0.5}])
def test_evaluation_sets(matrix, params):
    training, validation = towns(), towns(500, 1, ("Bath", "Rye", "Ely", "Ayr"))
    expected = scores(xgb.DMatrix(**training), xgb.DMatrix(**validation), params)
    dtrain = matrix(cut(training))
    assert scores(dtrain, matrix(cut(validation)), params) == expected
    assert scores(dtrain, xgb.DMatrix(**validation), params) == expected
    if matrix is not xgb.DMatrix:
        validation["data"] = validation["data"].iloc[:, ::-1]
        assert scores(dtrain, matrix(cut(validation), ref=dtrain), params) == expected


def test_a_marker_that_float32_rounds_applies_to_other_matrices():
    whole = numbers()
    frame = pd.DataFrame(np.nan_to_num(whole["data"], nan=0.1)).astype({0: np.float64})
    whole["data"] = frame
    dtrain = xgb.QuantileDMatrix(cut(whole), missing=0.1)
    history = scores(dtrain, xgb.QuantileDMatrix(cut(whole), ref=dtrain))
    assert history["valid"] == history["train"]
    assert scores(dtrain, xgb.DMatrix(cut(whole))) == history


def test_scores_of_training_rows_that_have_no_weight():
    whole = numbers() | {"weight": np.arange(600) % 3}
    batched, plain = xgb.QuantileDMatrix(cut(whole)), xgb.DMatrix(**whole)
    assert scores(batched, batched) == scores(plain, plain)


@pytest.mark.parametrize("matrix", MATRICES)
@pytest.mark.parametrize("names", [("Ely", "Ayr", "Rye", "Wick"), ("York", "Ayr", "Bath", "Ely")])
def test_continuing(matrix, names):
    earlier, more = xgb.train({}, xgb.DMatrix(**towns()), 3), towns(500, 1, names)
    expected = model_of(xgb.DMatrix(**more), xgb_model=earlier)
    assert model_of(matrix(cut(more)), xgb_model=earlier) == expected


def test_update_and_own_gradients():
    def gradients(margins, dtrain):
        return margins - dtrain.get_label(), np.ones(dtrain.num_row())

    models = []
    for dtrain in xgb.ExtMemQuantileDMatrix(cut(numbers())), xgb.DMatrix(**numbers()):
        booster = xgb.Booster({}, [dtrain])
        for iteration in range(3):
            booster.update(dtrain, iteration, gradients)
        models.append((booster.save_raw("json"), booster.eval(dtrain)))
    assert models[0] == models[1]


@pytest.mark.parametrize("matrix", MATRICES)
@pytest.mark.parametrize(
    "option", ["output_margin", "pred_leaf", "pred_contribs", "pred_interactions", "strict_shape"]
)
def test_predictions(matrix, option):
    training = towns()
    training["label"] = np.digitize(training["label"], [3, 5])
    booster = xgb.train({"num_class": 3}, xgb.DMatrix(**training), 3)
    rows = towns(400, 1, ("Bath", "Rye", "Ely", "Ayr"))
    rows["base_margin"] = np.random.default_rng(0).normal(size=(400, 3))
    expected = booster.predict(xgb.DMatrix(**rows), **{option: True})
    assert_array_equal(booster.predict(matrix(cut(rows)), **{option: True}), expected)


def ranked():
    whole = numbers()
    return whole | {"label": np.digitize(whole["label"], [0, 1])}


@pytest.mark.parametrize("qid", [np.arange(600) // 30, pd.Series(np.arange(600) // 30).map(str)])
def test_a_query_may_run_on_into_the_next_batch(qid):
    whole, params = ranked() | {"qid": qid}, {"objective": "rank:ndcg"}
    assert model_of(xgb.QuantileDMatrix(cut(whole)), params) == model_of(
        xgb.DMatrix(**whole), params
    )


def test_groups_with_a_weight_for_each():
    whole, params = ranked(), {"objective": "rank:pairwise"}
    iterator = cut(whole, [200])
    iterator.batches[0] |= {"group": [50, 150], "weight": [1, 2]}
    iterator.batches[1] |= {"group": [100, 100, 200], "weight": [3, 1, 2]}
    plain = xgb.DMatrix(**whole, group=[50, 150, 100, 100, 200], weight=[1, 2, 3, 1, 2])
    assert model_of(xgb.QuantileDMatrix(iterator), params) == model_of(plain, params)


@pytest.mark.parametrize("objective", ["survival:aft", "survival:cox"])
def test_survival(objective):
    whole, params = numbers(), {"objective": objective}
    times = whole["label"] = np.exp(whole["label"])
    if objective == "survival:aft":
        whole |= {"label_lower_bound": times, "label_upper_bound": np.where(times > 3, np.inf, 3)}
    batched = xgb.ExtMemQuantileDMatrix(cut(whole))
    assert model_of(batched, params) == model_of(xgb.DMatrix(**whole), params)


def test_fields_that_are_set_later():
    models = []
    for dtrain in xgb.QuantileDMatrix(cut(numbers())), xgb.DMatrix(**numbers()):
        dtrain.set_info(weight=np.arange(600) % 7, label=np.arange(600), feature_names=[*"abcde"])
        models.append(model_of(dtrain))
    assert models[0] == models[1]


@pytest.mark.parametrize("matrix", MATRICES)
def test_an_iterator_that_fills_the_same_buffers(matrix):
    whole = numbers()
    X, y = np.empty((200, 5), np.float32), np.empty(200)

    class Refilling(Listed):
        def next(self, input_data):
            def copy_in(data, label):
                X[:], y[:] = data, label
                input_data(data=X, label=y)

            return super().next(copy_in)

    iterator = Refilling(cut(whole, [200, 400]).batches)
    assert model_of(matrix(iterator)) == model_of(xgb.DMatrix(**whole))


def test_refreshing_leaves():
    earlier, more = xgb.train({}, xgb.DMatrix(**numbers()), 4), numbers(seed=1)
    params = {"process_type": "update", "updater": "refresh"}
    expected = model_of(xgb.DMatrix(**more), params, xgb_model=earlier)
    assert model_of(xgb.ExtMemQuantileDMatrix(cut(more)), params, xgb_model=earlier) == expected
