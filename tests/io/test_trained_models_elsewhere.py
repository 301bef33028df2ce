"""Models trained here, then loaded by xgb_numba, XGBoost, treelite and shap."""

import numpy as np
import pandas as pd
import pytest

from tests.regression_cases import OBJECTIVES, problem, xgboost_3_4
from xgb_numba import XGBRegressor

CASES = OBJECTIVES | {
    "exact": {"tree_method": "exact", "gamma": 1},
    "approx": {"tree_method": "approx", "objective": "reg:gamma"},
    "as text": {"objective": "reg:quantileerror", "quantile_alpha": "(0.1, 0.9,)"},
    "as a float": {"num_parallel_tree": 2.0},
    "forest": {"num_parallel_tree": 3, "subsample": 0.6},
    "codes": {"feature_types": ["c", "c", "q", "q"]},
    "stopped": {"n_estimators": 50, "early_stopping_rounds": 3, "validation_fraction": 0.3},
    "custom": {"objective": lambda y, margins: (margins - y, np.ones(len(y)))},
}


def trained(name, tmp_path):
    X, y = problem(objective=CASES[name].get("objective"))
    X[np.random.default_rng(0).random(X.shape) < 0.1] = np.nan
    model = XGBRegressor(**{"n_estimators": 4} | CASES[name]).fit(X, y)
    model.save_model(tmp_path / "model.json")
    return model, X, tmp_path / "model.json"


def loaded(make, path, **params):
    model = make(**params)
    model.load_model(path)
    return model


@pytest.mark.parametrize("name", CASES)
def test_xgboost_predicts_and_explains_the_same(name, tmp_path):
    xgboost = xgboost_3_4()
    model, X, path = trained(name, tmp_path)
    theirs = loaded(xgboost.XGBRegressor, path, n_jobs=1)
    np.testing.assert_allclose(theirs.predict(X), model.predict(X), atol=1e-5)
    np.testing.assert_array_equal(theirs.apply(X), model.apply(X))
    every_round = {"iteration_range": (0, model.get_booster().num_boosted_rounds())}
    np.testing.assert_allclose(
        theirs.get_booster().predict(xgboost.DMatrix(X[:20]), pred_contribs=True),
        model.get_booster().predict(X[:20], pred_contribs=True, **every_round),
        atol=1e-4,
    )


@pytest.mark.parametrize("name", [name for name in CASES if "expectile" not in name])
def test_treelite_predicts_the_same(name, tmp_path):
    treelite = pytest.importorskip("treelite")
    model, X, path = trained(name, tmp_path)
    theirs = treelite.gtil.predict(treelite.frontend.load_xgboost_model(path), X, nthread=1)
    # treelite neither sorts quantiles nor stops at the best round.
    ours = model.predict(X, iteration_range=(0, model.get_booster().num_boosted_rounds()))
    np.testing.assert_allclose(np.sort(theirs.reshape(len(X), -1)).squeeze(), ours, atol=1e-5)


@pytest.mark.parametrize("name", [name for name in CASES if name != "custom"])
def test_a_file_restores_the_predictions_and_parameters(name, tmp_path):
    model, X, path = trained(name, tmp_path)
    twin = loaded(XGBRegressor, path)
    np.testing.assert_array_equal(twin.predict(X), model.predict(X))
    np.testing.assert_equal(twin.get_params(), model.get_params())


def test_a_file_restores_missing_but_not_the_threads(tmp_path):
    X, y = problem()
    X[X[:, 0] > 8, 0] = -999
    model = XGBRegressor(n_estimators=5, missing=-999, eta=0.5, n_jobs=1).fit(X, y)
    model.save_model(tmp_path / "model.ubj")
    twin = loaded(XGBRegressor, tmp_path / "model.ubj", eta=0.1)
    assert (twin.missing, twin.learning_rate, twin.n_jobs) == (-999, 0.5, None)
    for predictions in (twin.predict(X), twin.get_booster().predict(X), twin.fit(X, y).predict(X)):
        np.testing.assert_array_equal(predictions, model.predict(X))


def labelled_frame():
    X, y = problem()
    kinds = pd.Categorical.from_codes(X[:, 0].astype(int) - 1, [f"é{k}" for k in range(13)])
    return pd.DataFrame({"kind": kinds, "size": X[:, 1], "is_new": X[:, 2] > 5}), y


def test_xgboost_reads_frames_with_labels(tmp_path):
    frame, y = labelled_frame()
    model = XGBRegressor(n_estimators=5).fit(frame, y)
    model.save_model(tmp_path / "model.ubj")
    theirs = loaded(xgboost_3_4().XGBRegressor, tmp_path / "model.ubj", n_jobs=1)
    np.testing.assert_allclose(theirs.predict(frame), model.predict(frame), atol=1e-5)


def test_xgboost_reads_rounds_of_different_sizes(tmp_path):
    X, y = problem()
    first = XGBRegressor(n_estimators=1, num_parallel_tree=3).fit(X, y)
    model = XGBRegressor(n_estimators=1, num_parallel_tree=2).fit(X, y, xgb_model=first)
    model.save_model(tmp_path / "model.ubj")
    for make in (XGBRegressor, xgboost_3_4().XGBRegressor):
        twin = loaded(make, tmp_path / "model.ubj", n_jobs=1)
        np.testing.assert_allclose(twin.predict(X), model.predict(X), atol=1e-5)
        np.testing.assert_allclose(
            twin.predict(X, iteration_range=(0, 1)), first.predict(X), atol=1e-5
        )


def test_an_explanation_adds_up_to_the_margin():
    pytest.importorskip("shap")
    frame, y = labelled_frame()
    model = XGBRegressor(n_estimators=5, objective="count:poisson").fit(frame, y)
    for margin in (None, y / 10):
        explanation = model.explain(frame[["size", "is_new", "kind"]], base_margin=margin)
        expected = model.predict(frame, output_margin=True, base_margin=margin)
        np.testing.assert_allclose(explanation.values.sum(1) + explanation.base_values, expected)
    assert explanation.feature_names == list(frame)


@pytest.mark.parametrize("name", ["squared", "poisson", "stopped", "quantiles"])
def test_shaps_own_explainer_agrees(name, tmp_path):
    shap = pytest.importorskip("shap")
    model, X, _ = trained(name, tmp_path)
    values = shap.TreeExplainer(model.to_shap()).shap_values(X[:20])
    np.testing.assert_allclose(values, model.explain(X[:20]).values, atol=1e-6)
