"""`DMatrix`, `train` and `cv`."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.model_selection import KFold

import xgb_numba
from tests.regression_cases import problem, weights, xgboost_3_4
from xgb_numba import DMatrix, QuantileDMatrix, XGBRegressor, cv, train
from xgb_numba.boosting import shard, survey

X, y = problem()
PARAMS = {"max_depth": 2, "nthread": 1}


def in_both(function):
    return function(xgb_numba), function(xgboost_3_4())


def squared(margins, data):
    return margins - data.get_label(), np.ones(data.num_row())


def squared_log(margins, data):
    """Its hessians are negative for some rows."""
    error = np.log1p(margins) - np.log1p(data.get_label())
    return error / (margins + 1), (1 - error) / (margins + 1) ** 2


def bias(predictions, data):
    return "bias", float(np.mean(predictions - data.get_label()))


@pytest.mark.parametrize("convert", [np.asarray, pd.DataFrame, sparse.csr_array])
def test_train_is_the_estimators_loop(convert):
    model = XGBRegressor(n_estimators=5, subsample=0.8, seed=3).fit(convert(X), y, weights())
    data = DMatrix(convert(X), y, weight=weights())
    booster = train(model.get_xgb_params(), data, model.get_num_boosting_rounds())
    np.testing.assert_array_equal(booster.predict(data), model.predict(X))


@pytest.mark.parametrize(
    ("params", "options"),
    [
        ([("eval_metric", "mae"), ("eval_metric", "rmse")], {}),
        ([("objective", "count:poisson")], {"custom_metric": bias}),
        ([], {"obj": squared, "custom_metric": bias}),
        ([("base_score", 2.5)], {"obj": squared_log}),
        ([("objective", "count:poisson")], {"obj": squared, "custom_metric": bias}),
        ([], {"early_stopping_rounds": 2, "maximize": True}),
    ],
)
def test_train_acts_as_xgboosts(params, options):
    def run(library):
        data, history = library.DMatrix(X, y, weight=weights()), {}
        evals = [(data, "train"), (library.DMatrix(*problem(seed=1)), "test")]
        arguments = {"evals": evals, "evals_result": history, "verbose_eval": False, **options}
        booster = library.train([*PARAMS.items(), *params], data, 5, **arguments)
        scores = {(name, metric): log[metric] for name, log in history.items() for metric in log}
        return pd.DataFrame(scores), booster.predict(data, iteration_range=(0, 3))

    ours, theirs = in_both(run)
    pd.testing.assert_frame_equal(ours[0], theirs[0], atol=1e-4)
    np.testing.assert_allclose(ours[1], theirs[1], rtol=1e-4)


def doubled(training, test, params):
    return training, test, {**params, "eta": 0.6}


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"nfold": 4, "seed": 5, "metrics": ["mae", "rmse"]},
        {"shuffle": False, "metrics": "mape"},
        {"folds": KFold(2)},
        {"folds": list(KFold(2, shuffle=True, random_state=0).split(X))},
        {"obj": squared, "custom_metric": bias},
        {"early_stopping_rounds": 2, "maximize": True},
        {"fpreproc": doubled},
        {"stratified": True},
    ],
)
def test_cv_is_xgboosts(options):
    labels = np.minimum(y, 4).round() if "stratified" in options else y
    ours, theirs = in_both(lambda lib: lib.cv(PARAMS, lib.DMatrix(X, labels), 5, **options))
    # XGBoost puts a custom metric's columns after those of both sets.
    pd.testing.assert_frame_equal(ours, theirs, atol=1e-4, check_like="custom_metric" in options)


def test_cv_ends_at_the_best_round_and_prints_deviations(capsys):
    whole = cv({}, DMatrix(X, y), 40, as_pandas=False)["test-rmse-mean"]
    stopped = cv({}, DMatrix(X, y), 40, early_stopping_rounds=40, verbose_eval=50)
    assert stopped["test-rmse-mean"].tolist() == whole[: np.argmin(whole) + 1]
    first = stopped.iloc[0]
    assert capsys.readouterr().out.startswith(
        f"[0]\ttrain-rmse:{first.iloc[0]:.5f}+{first.iloc[1]:.5f}"
    )


@pytest.mark.parametrize("method", ["hist", "approx", "exact"])
def test_a_dmatrix_is_binned_once(method, monkeypatch):
    params = {"tree_method": method, "objective": "reg:gamma", "subsample": 0.8}
    data, expected = DMatrix(X, y), train(params, DMatrix(X, y + 1)).predict(X)
    train(params | {"max_depth": 2, "colsample_bytree": 0.5}, data)
    monkeypatch.delattr(shard, "bin_table")
    monkeypatch.delattr(survey, "choose_layout")
    data.set_label(y + 1)
    np.testing.assert_array_equal(train(params, data).predict(X), expected)


def test_a_dmatrix_is_binned_again_when_its_bins_would_differ():
    data, heavy = DMatrix(X, y), np.exp(X[:, 0] / 2)
    train({}, data)
    for options in ({}, {"weight": heavy}):
        data.set_info(**options)
        fresh = train({"max_bin": 4}, DMatrix(X, y, **options)).predict(X)
        np.testing.assert_array_equal(train({"max_bin": 4}, data).predict(X), fresh)
    quantised = QuantileDMatrix(X, y, weight=heavy, max_bin=4)
    np.testing.assert_array_equal(train({}, quantised).predict(X), fresh)


def test_a_dmatrix_owns_its_values():
    arrays = X.copy(), y.copy(), weights(), weights()
    data = DMatrix(*arrays[:2], weight=arrays[2], base_margin=arrays[3])
    expected = train({}, data.slice(range(600))).predict(X)
    for array in (*arrays, data.get_label(), data.get_weight(), data.get_base_margin()):
        array[:] = 1
    np.testing.assert_array_equal(train({}, data).predict(X), expected)


def test_a_dmatrix_gives_back_what_it_was_given():
    data = DMatrix(X, np.c_[y, -y], base_margin=np.arange(1200), feature_names=list("abcd"))
    part = data.slice([3, 1])
    assert (part.num_row(), part.num_col(), part.feature_names) == (2, 4, list("abcd"))
    np.testing.assert_array_equal(part.get_label(), np.c_[y, -y][[3, 1]])
    assert (part.get_base_margin().tolist(), part.get_weight().size) == ([[6, 7], [2, 3]], 0)
    part.set_float_info("weight", [2, 5])
    assert (part.get_float_info("weight").tolist(), data.get_weight().size) == ([2, 5], 0)


def test_feature_weights_of_a_dmatrix():
    data = DMatrix(X, y, feature_weights=[0, 1, 1, 1])
    assert list(train({"colsample_bynode": 0.5}, data).get_fscore()) == ["f1", "f2", "f3"]


def test_an_estimators_parameter_warns():
    with pytest.warns(UserWarning, match="Only the estimators take n_estimators"):
        assert train({"n_estimators": 50}, DMatrix(X, y), 2).num_boosted_rounds() == 2


DATA = DMatrix(X, y)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: DMatrix(X, y[1:]), "599 rows"),
        (lambda: DMatrix(X, base_margin=y[1:]), "base_margin has 599 rows"),
        (lambda: DMatrix(X, base_margin=y * np.nan), "base_margin contains NaN"),
        (lambda: DATA.get_float_info("colour"), "no field"),
        (lambda: train({}, X), "need a DMatrix, not ndarray"),
        (lambda: train({}, DMatrix(X)), "rows and a label"),
        (lambda: train({}, DATA, evals=[DATA]), "pairs"),
        (lambda: train({}, DATA, evals=[(X, "a")]), "need a DMatrix"),
        (lambda: train({}, DATA, evals=[(DATA, "a")] * 2), "its own name"),
        (lambda: train({}, DATA, 1, [(DATA, "a")], custom_metric=lambda p, d: 1), "pair"),
        (lambda: train({}, DATA, early_stopping_rounds=2), "evaluation set"),
        (lambda: train({"objective": squared}, DATA), "as obj"),
        (lambda: train({"etta": 1}, DATA), "Did you mean 'eta'"),
        (lambda: train({"max_bin": 9}, QuantileDMatrix(X, y, max_bin=4)), "max_bin is 9"),
        (lambda: cv({}, DATA, nfold=1), "nfold"),
        (lambda: cv({}, DATA, folds=[]), "folds"),
    ],
)
def test_refusals(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
