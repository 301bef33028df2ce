import json

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.regression_cases import problem, xgboost_3_4
from xgb_numba import Booster, DMatrix, train
from xgb_numba.io.config import read_config

X, y = problem()


def test_an_objective_is_edited_in_its_block_and_never_ignored_elsewhere():
    config = json.loads(Booster({"objective": "reg:squarederror"}).save_config())
    config["learner"]["learner_train_param"]["objective"] = "reg:gamma"
    with pytest.raises(ValueError, match="two objectives, 'reg:gamma' and 'reg:squarederror'"):
        read_config(json.dumps(config))
    config["learner"]["objective"] = {"name": "reg:gamma"}
    for repeated in ("reg:gamma", "reg:squarederror"):
        config["learner"]["learner_train_param"]["objective"] = repeated
        assert read_config(json.dumps(config))["objective"] == "reg:gamma"


def config_of_xgboost(params):
    xgboost = xgboost_3_4()
    data = xgboost.DMatrix(X, y)  # The booster reads it later, and does not keep it alive.
    return xgboost.Booster(params, [data]).save_config()


@pytest.mark.filterwarnings("ignore:.*manually specified the `updater`")
def test_an_updater_that_was_chosen_in_xgboost_is_kept():
    assert "updater" not in read_config(config_of_xgboost({}))
    exact = read_config(config_of_xgboost({"updater": "grow_colmaker,prune"}))
    assert exact["updater"] == "grow_colmaker,prune"

    params = {"process_type": "update", "updater": "refresh", "refresh_leaf": False}
    loaded = Booster()
    loaded.load_config(config_of_xgboost(params))
    loaded.set_param("process_type", "update")  # XGBoost always writes "default".
    earlier = train({}, DMatrix(X, y), 2)
    refreshed = train(loaded.params, DMatrix(X, np.flip(y)), 2, xgb_model=earlier)
    assert_array_equal(refreshed.predict(X), earlier.predict(X))
