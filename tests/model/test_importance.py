import numpy as np
import pytest
import xgboost

from tests.random_models import random_model
from xgb_numba.io import decode
from xgb_numba.model.importance import IMPORTANCE_TYPES, feature_importances, feature_scores


@pytest.mark.parametrize("kind", IMPORTANCE_TYPES)
@pytest.mark.parametrize("params", [{}, {"tree_method": "exact", "gamma": 3}])
def test_importances_match_xgboost(kind, params):
    X = np.random.default_rng(0).normal(size=(200, 4)) * [1, 0, 1, 1]
    regressor = xgboost.XGBRegressor(n_estimators=5, n_jobs=1, importance_type=kind, **params)
    booster = regressor.fit(X, X[:, 0] * X[:, 2] + X[:, 3]).get_booster()
    model = decode(booster.save_raw())
    scores = feature_scores(model, kind)
    assert list(scores) == ["f0", "f2", "f3"]
    assert scores == pytest.approx(booster.get_score(importance_type=kind), rel=1e-5)
    found = feature_importances(model, kind)
    np.testing.assert_allclose(found, regressor.feature_importances_, rtol=1e-5, strict=True)


@pytest.mark.parametrize("n_rounds", [0, 2])
def test_a_model_without_splits(n_rounds):
    model = random_model(n_rounds=n_rounds, n_splits=0)
    assert feature_scores(model, "gain") == {}
    assert feature_importances(model, "gain").tolist() == [0] * 4


def test_scores_carry_the_columns_names():
    model = random_model()
    assert tuple(feature_scores(model, "weight")) == model.schema.names


def test_an_unknown_type_is_refused():
    with pytest.raises(ValueError, match="total_cover, not 'split'"):
        feature_scores(random_model(), "split")
