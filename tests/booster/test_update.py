"""Training a `Booster` one round at a time, and its configuration."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.regression_cases import problem, weights, xgboost_3_4
from xgb_numba import Booster, DMatrix, train
from xgb_numba.booster import updater

X, y = problem()
CLASSES = np.digitize(y, np.quantile(y, [0.3, 0.6]))


def squared_error(margins, data):
    return margins - data.get_label(), np.ones(len(margins))


@pytest.mark.parametrize(
    ("params", "labels"),
    [
        ({"subsample": 0.7, "colsample_bytree": 0.8}, y),
        ({"objective": "count:poisson", "num_parallel_tree": 2}, y),
        ({"objective": "multi:softprob", "num_class": 3}, CLASSES),
    ],
)
@pytest.mark.parametrize("has_cache", [False, True])
def test_a_loop_of_updates_is_train_with_one_trainer(params, labels, has_cache, monkeypatch):
    made, make = [], updater.Trainer
    monkeypatch.setattr(updater, "Trainer", lambda *args: made.append(1) or make(*args))
    data = DMatrix(X, labels, weight=weights())
    booster = Booster(params, [data] if has_cache else None)
    for index in range(4):
        booster.update(data, index)
        booster.eval(data)
    assert len(made) == 1
    assert_array_equal(booster.predict(X), train(params, data, 4).predict(X))


def test_boost_takes_gradients_of_its_own_predictions():
    data = DMatrix(X, y)
    by_arrays, by_function = Booster({}, [data]), Booster({}, [data])
    unlabelled = DMatrix(X)
    for index in range(3):
        margins = by_arrays.predict(data, output_margin=True, training=True)
        by_arrays.boost(unlabelled, index, *squared_error(margins, data))
        by_function.boost(data, index, fobj=squared_error)
    expected = train({}, data, 3, obj=squared_error).predict(X)
    assert_array_equal(by_arrays.predict(X), expected)
    assert_array_equal(by_function.predict(X), expected)
    with pytest.raises(ValueError, match="either grad and hess, or fobj"):
        by_arrays.boost(data, 3, grad=y)


def test_updates_follow_new_labels_rows_and_parameters():
    data, other, booster = DMatrix(X, y), DMatrix(X[:99], y[:99]), Booster()
    booster.update(data, 0)
    expected = train({}, data, 1)
    steps = [({}, data), ({"max_depth": 1}, data), ({"eta": 0.1}, data), ({}, other)]
    data.set_label(y * 2)
    for params, rows in steps:
        booster.set_param(params)
        booster.update(rows, 0)
        expected = train(params, rows, 1, xgb_model=expected)
    assert_array_equal(booster.predict(X), expected.predict(X))
    assert_array_equal(booster.reset().predict(X), expected.predict(X))


def test_updates_use_and_extend_all_rounds_of_a_model_that_stopped_early():
    data = DMatrix(X, y)
    booster = train({}, data, 3)
    booster.best_iteration = 0
    booster.update(data, 3)
    assert_array_equal(
        pickle.loads(pickle.dumps(booster)).predict(X), train({}, data, 4).predict(X)
    )


@pytest.mark.filterwarnings("ignore:.*'shop'")
def test_an_update_learns_new_categories():
    def rows(levels):
        return DMatrix(pd.DataFrame({"shop": list(levels) * 50}), list(levels.values()) * 50)

    booster, later = train({}, rows({"a": 0, "b": 1}), 2), rows({"a": 0, "b": 1, "new": 30})
    before = booster.predict(later)
    for index in range(30):
        booster.update(later, index)
    assert_array_equal(booster[:2].predict(later), before)
    assert_allclose(booster.predict(later), later.get_label(), atol=0.1)


def test_a_failed_round_leaves_the_model():
    data, booster = DMatrix(X, y), Booster()
    booster.update(data, 0, squared_error)
    with pytest.raises(ValueError, match="gradients"):
        booster.boost(data, 1, y[:5], y[:5])
    booster.update(data, 1, squared_error)
    assert_array_equal(booster.predict(X), train({}, data, 2, obj=squared_error).predict(X))


def test_a_configuration_round_trips_and_can_be_edited():
    params = {"objective": "reg:tweedie", "eta": 0.1, "monotone_constraints": {0: 1}}
    params |= {"min_child_samples": 3, "eval_metric": "mae"}
    booster = train(params, DMatrix(X, y), 1)
    other = Booster({"max_depth": 2})
    other.load_config(config := booster.save_config())
    assert other.params == booster.params
    assert pickle.loads(pickle.dumps(booster)).save_config() == config
    edited = json.loads(config)
    edited["learner"]["gradient_booster"]["tree_train_param"]["eta"] = "0.5"
    booster.load_config(json.dumps(edited))
    assert booster.params == other.params | {"learning_rate": 0.5}
    with pytest.raises(ValueError, match="save_config"):
        booster.load_config("[]")


def test_configurations_pass_both_ways_with_xgboost():
    xgboost = xgboost_3_4()
    params = {"objective": "count:poisson", "max_depth": 2, "lambda": 9, "nthread": 1}
    theirs = xgboost.train(params, xgboost.DMatrix(X, y), 2)
    booster = Booster()
    booster.load_config(theirs.save_config())
    for index in range(2):
        booster.update(DMatrix(X, y), index)
    assert_allclose(booster.predict(X), theirs.inplace_predict(X), 1e-5)
    found, expected = (json.loads(each.save_config())["learner"] for each in (booster, theirs))
    assert found["learner_train_param"] == expected["learner_train_param"]
    assert found["gradient_booster"]["tree_train_param"]["lambda"] == "9"


def test_updates_under_dropout_shrink_earlier_trees():
    data, booster = DMatrix(X, y), Booster({"rate_drop": 1.0, "normalize_type": "forest", "eta": 1})
    booster.update(data, 0)
    first = booster.predict(data) - y.mean()
    booster.update(data, 1)
    # The second tree is fitted without the first, so it repeats it, and then each is halved.
    assert_allclose(booster[:1].predict(data) - y.mean(), first / 2, atol=1e-6)
    assert_allclose(booster.predict(data) - y.mean(), first, atol=1e-6)
