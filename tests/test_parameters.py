"""Parameters' names, spellings, ranges and refusals."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import xgb_numba
from tests.regression_cases import problem
from xgb_numba import XGBRegressor
from xgb_numba.parameters import ALIASES, ESTIMATOR_PARAMETERS, INERT, OF_OBJECTIVES, PARAMETERS

pytestmark = pytest.mark.filterwarnings("error")

X, y = problem()
FRAME = pd.DataFrame(X, columns=list("abcd"))


def predictions(**params):
    return clone(XGBRegressor(n_estimators=3, **params)).fit(FRAME, y).predict(X)


@pytest.mark.parametrize(
    ("alias", "value"),
    [("eta", 0.1), ("lambda", 30), ("alpha", 5), ("min_split_loss", 9), ("seed", 3)],
)
def test_an_alias_survives_clone_and_does_its_job(alias, value):
    by_alias = predictions(subsample=0.7, **{alias: value})
    np.testing.assert_array_equal(by_alias, predictions(subsample=0.7, **{ALIASES[alias]: value}))
    assert (by_alias != predictions(subsample=0.7)).any()


@pytest.mark.parametrize(
    ("both", "winner"),
    [
        ({"eta": 0.1, "learning_rate": 1}, "learning_rate"),
        ({"gamma": 0, "min_split_loss": 9}, "min_split_loss"),
    ],
)
def test_of_two_spellings_xgboosts_choice_wins(both, winner):
    with pytest.warns(UserWarning, match=f"{winner} is used"):
        np.testing.assert_array_equal(predictions(**both), predictions(**{winner: both[winner]}))


@pytest.mark.parametrize(
    "params",
    [
        dict.fromkeys(INERT, 1),
        {"objective": "reg:linear", "silent": True, "nthread": 1},
        {"booster": "gbtree", "device": "cpu", "tree_method": "auto", "n_jobs": -1},
        {"max_depth": "6", "learning_rate": "0.3", "max_bin": 256.0, "gamma": np.float32(0)},
        {
            "num_target": 1,
            "rate_drop": 0,
            "monotone_constraints": "()",
            "interaction_constraints": "",
        },
    ],
)
def test_settings_that_change_nothing(params):
    np.testing.assert_array_equal(predictions(**params), predictions())


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"device": "cuda:0"}, "runs on the CPU"),
        ({"quantile_alpha": 0.9}, "quantile_alpha has no effect"),
    ],
)
def test_a_setting_without_a_job_warns(params, message):
    with pytest.warns(UserWarning, match=message):
        np.testing.assert_array_equal(predictions(**params), predictions())


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("n_estimators", -1),
        ("n_estimators", 2.5),
        ("max_depth", "deep"),
        ("learning_rate", np.nan),
        ("learning_rate", [0.1, 0.2]),
        ("subsample", 0),
        ("colsample_bytree", 1.5),
        ("max_bin", 1),
        ("reg_lambda", -1),
        ("min_child_samples", 0),
        ("tree_method", "gpu_hist"),
        ("grow_policy", ["lossguide"]),
        ("importance_type", "split"),
        ("validation_fraction", 1),
        ("random_state", "x"),
        ("missing", "NA"),
        ("missing", pd.NA),
        ("base_score", [1, 2]),
        ("quantile_alpha", [0.9, 0.1]),
        ("tweedie_variance_power", 2),
        ("num_target", 2),
        ("eval_metric", "rmse@2"),
        ("eval_metric", "quantile"),
        ("eval_metric", "tweedie-nloglik@2"),
        ("eval_metric", "tweedie-nloglik@x"),
        ("monotone_constraints", (2,)),
        ("monotone_constraints", (1,) * 5),
        ("monotone_constraints", {"z": 1}),
        ("interaction_constraints", [0, 1]),
        ("interaction_constraints", [[0, 4]]),
        ("interaction_constraints", "[[0"),
        ("feature_weights", [0, 0, 0, 0]),
        ("booster", "gblinear"),
        ("multi_strategy", "one_tree"),
        ("rate_drop", 1.1),
        ("process_type", "update"),
        ("updater", "grow"),
        ("objective", "reg:cubic"),
        ("lambdarank_unbiased", True),
        ("top_k", 3),
        ("updater", "refresh"),
    ],
)
def test_a_bad_value_is_named_and_leaves_the_earlier_fit(name, value):
    model = XGBRegressor(n_estimators=2).fit(X, y)
    booster = model.get_booster()
    with pytest.raises(ValueError, match=name):
        model.set_params(**{name: value}).fit(X, y, eval_set=[(X, y)])
    assert model.get_booster() is booster


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"max_dept": 3}, "Did you mean 'max_depth'"),
        ({"n_estimator": 3}, "Did you mean 'n_estimators'"),
        ({"booster": "gblinear", "top_k": 3}, "'gblinear' is not supported"),
        ({"num_class": 3}, "Use multi:softprob"),
        ({"objective": "reg:quantileerror"}, "needs quantile_alpha"),
        ({"objective": "reg:gamma", "base_score": 0}, "base_score must be above 0"),
        ({"early_stopping_rounds": 3}, "eval_set.*validation_fraction"),
    ],
)
def test_refusals_say_what_to_do(params, message):
    with pytest.raises(ValueError, match=message):
        predictions(**params)


@pytest.mark.parametrize(
    "spelling",
    ["(-1,1)", [-1, 1, 0, 0], np.array([-1, 1]), {"b": 1, 0: -1}, pd.Series({"b": 1, "a": -1})],
)
def test_spellings_of_monotone_constraints(spelling):
    expected = predictions(monotone_constraints=(-1, 1, 0, 0))
    np.testing.assert_array_equal(predictions(monotone_constraints=spelling), expected)
    assert (expected != predictions()).any()


@pytest.mark.parametrize(
    "spelling", ["[[0,3],[1,2]]", [["a", "d"], ["b", "c"]], iter([(0, 3), (1, 2)])]
)
def test_spellings_of_interaction_constraints(spelling):
    expected = predictions(interaction_constraints=[[0, 3], [1, 2]])
    np.testing.assert_array_equal(predictions(interaction_constraints=spelling), expected)
    assert (expected != predictions()).any()


@pytest.mark.parametrize("generator", [np.random.RandomState, np.random.default_rng])
def test_a_generator_gives_the_seed(generator):
    first, again, other = (predictions(subsample=0.5, random_state=generator(s)) for s in (1, 1, 2))
    assert (first == again).all()
    assert (first != other).any()


def test_configuration_gives_defaults_for_a_while():
    with xgb_numba.config_context(verbosity=0, nthread=1):
        assert xgb_numba.get_config() == {"verbosity": 0, "nthread": 1}
        predictions(huber_slope=2)
        with pytest.warns(UserWarning, match="no effect"):
            predictions(huber_slope=2, verbosity=1)
    with pytest.raises(xgb_numba.core.XGBoostError, match="use_rmm"):
        xgb_numba.set_config(verbosity=0, use_rmm=True)
    assert xgb_numba.get_config() == {"verbosity": 1, "nthread": 0}


def test_the_reference_lists_every_name():
    page = (Path(__file__).parents[1] / "docs" / "parameters.md").read_text(encoding="utf-8")
    names = {*PARAMETERS, *ESTIMATOR_PARAMETERS, *ALIASES, *INERT} - OF_OBJECTIVES.keys()
    assert names - set(re.findall(r"`(\w+)`", page)) == set()
