"""Inputs on which a fit must be right, or else say what is wrong."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import r2_score

from tests.regression_cases import problem, weights
from xgb_numba import DMatrix, XGBClassifier, XGBRegressor, cv, train
from xgb_numba.callback import EarlyStopping, TrainingCallback

X, y = problem()
VALID = problem(seed=1)


def shops(levels):
    return pd.DataFrame({"shop": list(levels) * 50}), np.array(list(levels.values()) * 50)


def by_estimator(X, y, n_rounds, earlier=None):
    return XGBRegressor(n_estimators=n_rounds).fit(X, y, xgb_model=earlier).get_booster()


def by_train(X, y, n_rounds, earlier=None):
    return train({}, DMatrix(X, y), n_rounds, xgb_model=earlier)


@pytest.mark.parametrize("fit", [by_estimator, by_train])
def test_continuing_learns_new_categories(fit):
    later = shops({"a": 0.0, "b": 1.0, "new": 30.0, "other": -30.0})
    model = fit(*later, 40, fit(*shops({"a": 0.0, "b": 1.0}), 5))
    assert_allclose(model.predict(later[0]), later[1], atol=0.1)


@settings(derandomize=True, deadline=None, max_examples=20)
@given(st.integers(2, 70), st.integers(1, 70), st.booleans(), st.integers(0, 9))
def test_the_old_trees_treat_new_categories_as_they_did(n_old, n_new, are_codes, seed):
    rng = np.random.default_rng(seed)

    def rows(n_levels):
        codes = np.where(rng.random(900) < 0.1, np.nan, rng.integers(n_levels, size=900))
        labels = 5 * rng.normal(size=n_levels + 1)[np.nan_to_num(codes, nan=-1).astype(int)]
        names = [None if np.isnan(code) else f"shop {code}" for code in codes]
        return codes[:, None] if are_codes else pd.DataFrame({"shop": names}), labels

    first = XGBRegressor(n_estimators=4, feature_types=["c"]).fit(*rows(n_old))
    later, labels = rows(n_old + n_new)
    widened = XGBRegressor(n_estimators=0).fit(later, labels, xgb_model=first)
    unwarned = first.get_booster().model.schema.labels.get(0)
    known = later if are_codes else later.where(later.isin(unwarned))
    assert_array_equal(widened.predict(later), first.predict(known))


@pytest.mark.parametrize("fit", [by_estimator, by_train])
def test_continuing_refuses_an_added_column(fit):
    frame = pd.DataFrame(X, columns=["added", "b", "c", "d"])
    with pytest.raises(ValueError, match="'added'"):
        fit(frame, y, 1, fit(frame[["b", "c", "d"]], y, 1))


@pytest.mark.parametrize(
    "fit",
    [
        lambda X, y: by_estimator(X, y, 1),
        lambda X, y: by_train(X, y, 1),
        lambda X, y: cv({}, DMatrix(X, y)),
    ],
)
def test_numbers_left_as_text_are_refused(fit):
    with pytest.raises(ValueError, match="'income' looks like numbers"):
        fit(pd.DataFrame({"income": ["?", *map(str, y[1:])]}), y)


def test_plain_matrices_take_the_models_missing():
    marked = np.where(np.median(X) < X, -999, X)
    data, plain, history = DMatrix(marked, y, missing=-999), DMatrix(marked, y), {}
    evals = [(data, "marked"), (plain, "plain")]
    first = train({}, data, 3, evals, evals_result=history, verbose_eval=False)
    assert_allclose(history["plain"]["rmse"], history["marked"]["rmse"])
    further = train({}, plain, 3, xgb_model=first)
    assert_array_equal(further.predict(marked), train({}, data, 6).predict(marked))


def stopped(**params):
    model = XGBRegressor(**{"early_stopping_rounds": 3, "max_depth": 2} | params)
    return model.fit(X, y, eval_set=[VALID], verbose=False)


def named(name, function=r2_score):
    def metric(y, predicted):
        return function(y, predicted)

    metric.__name__ = name
    return metric


def test_early_stopping_watches_the_last_metric_as_listed():
    for metrics, last in ([r2_score, "mae"], "mae"), (["mae", r2_score], "r2_score"):
        model = stopped(eval_metric=metrics)
        assert model.best_score == model.evals_result()["validation_0"][last][model.best_iteration]


@pytest.mark.parametrize(
    "name", ["map", "map@5-", "pre", "ndcg-", "aucpr", "interval-regression-accuracy", "f1_score"]
)
def test_scores_that_are_known_to_rise_are_maximised(name):
    assert stopped(eval_metric=named(name)).best_iteration == stopped().best_iteration > 5


@pytest.mark.parametrize("name", ["mape", "prediction_error", "rmse_score", "cost"])
def test_other_metrics_are_minimised(name):
    metric = named(name, lambda y, predicted: -r2_score(y, predicted))
    assert stopped(eval_metric=metric).best_iteration == stopped().best_iteration


@pytest.mark.parametrize("params", [{}, {"n_estimators": 3}, {"disable_default_eval_metric": 1}])
def test_an_unknown_score_that_rises_is_not_minimised(params):
    with pytest.raises(ValueError, match=r"goodness.*maximize=True"):
        stopped(eval_metric=named("goodness"), **params)
    for maximize in True, False:
        told = {"callbacks": [EarlyStopping(3, maximize=maximize)], "early_stopping_rounds": 0}
        model = stopped(eval_metric=named("goodness"), **params, **told)
        assert (model.best_iteration > 0) == maximize


def test_an_unknown_loss_may_rise_if_the_model_gets_worse():
    cost = named("cost", lambda y, predicted: np.mean((y - predicted) ** 2))
    model = XGBRegressor(eval_metric=cost, early_stopping_rounds=3)
    assert model.fit(X, y, eval_set=[(X, y.mean() + 0 * y)], verbose=False).best_iteration == 0


class Calls(TrainingCallback):
    def __init__(self, function):
        self.function = function

    def after_iteration(self, model, epoch, evals_log):
        self.function(model)
        return False


@pytest.mark.parametrize("field", ["label", "weight", "base_margin"])
def test_a_callback_cannot_change_a_dmatrix_unnoticed(field):
    data = DMatrix(X, y, weight=weights())
    with pytest.raises(ValueError, match=f"{field}s? changed during training"):
        train({}, data, callbacks=[Calls(lambda _: data.set_float_info(field, y + 1))])
    change_fold = Calls(lambda folds: folds.cvfolds[1].dtest.set_float_info(field, np.ones(200)))
    with pytest.raises(ValueError, match="changed during training"):
        cv({}, data, callbacks=[change_fold])


@pytest.mark.parametrize("name", ["y", "sample_weight"])
def test_a_callback_cannot_change_the_arrays_of_a_fit_unnoticed(name):
    arrays = {"y": y.copy(), "sample_weight": weights()}
    with pytest.raises(ValueError, match="changed during training"):
        XGBRegressor(callbacks=[Calls(lambda _: arrays[name].fill(7))]).fit(X, **arrays)


def squared(y, margins):
    return margins - y, np.ones(len(y))


def test_loading_keeps_the_estimators_functions():
    params = {"objective": squared, "eval_metric": r2_score}
    model = XGBRegressor(**params)
    model.load_model(XGBRegressor(n_estimators=2, eval_metric="mae").fit(X, y).get_booster())
    assert (model.objective, model.eval_metric, model.n_estimators) == (squared, r2_score, 2)


def through_skops(model):
    skops = pytest.importorskip("skops.io")
    stored = skops.dumps(model)
    return skops.loads(stored, trusted=skops.get_untrusted_types(data=stored))


@pytest.mark.parametrize("copy", [lambda model: pickle.loads(pickle.dumps(model)), through_skops])
def test_a_stored_estimator_keeps_its_fit_and_every_parameter(copy):
    labels = np.where(y > np.median(y), "high", "low")
    model = XGBClassifier(n_estimators=3, eta=0.1, class_weight={"low": 2}, missing=-1)
    model.fit(X, labels, eval_set=[(X, labels)], verbose=False)
    twin = copy(model)
    assert (twin.get_params(), twin.evals_result()) == (model.get_params(), model.evals_result())
    assert_array_equal(twin.predict(X), model.predict(X))
