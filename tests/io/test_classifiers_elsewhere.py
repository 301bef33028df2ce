"""Classifiers trained here, then loaded by xgb_numba, XGBoost and shap."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.regression_cases import problem, xgboost_3_4
from xgb_numba import XGBClassifier

X, y = problem()
THIRDS = np.digitize(y, np.quantile(y, [0.2, 0.7]))
LABELS = {
    "two": THIRDS == 2,
    "three": np.array(["low", "mid", "top"])[THIRDS],
    "several in a row": np.c_[THIRDS == 0, THIRDS > 0, X[:, 0] > 9].astype(int),
}


@pytest.fixture(params=LABELS)
def model(request):
    return XGBClassifier(n_estimators=4).fit(X, LABELS[request.param])


def test_files_and_pickles_keep_labels_and_probabilities(model, tmp_path):
    model.save_model(tmp_path / "model.json")
    loaded = XGBClassifier()
    loaded.load_model(tmp_path / "model.json")
    for twin in (loaded, pickle.loads(pickle.dumps(model))):
        assert_array_equal(twin.predict(X), model.predict(X), strict=True)
        assert_array_equal(twin.predict_proba(X), model.predict_proba(X))


@pytest.mark.filterwarnings("ignore:XGBoost's classifier has no labels")
def test_xgboost_gives_the_same_probabilities(model, tmp_path):
    model.save_model(tmp_path / "model.ubj")
    loaded = xgboost_3_4().XGBClassifier(n_jobs=1)
    loaded.load_model(tmp_path / "model.ubj")
    for theirs in (loaded, model.to_xgboost()):
        assert_allclose(theirs.predict_proba(X), model.predict_proba(X), atol=1e-6)


def test_both_explanations_add_up_to_the_margins(model):
    shap = pytest.importorskip("shap")
    ours, theirs = model.explain(X[:20]), shap.TreeExplainer(model.to_shap())(X[:20])
    margins = model.predict(X[:20], output_margin=True)
    for explanation in (ours, theirs):
        assert_allclose(explanation.values.sum(axis=1) + explanation.base_values, margins)
    if model.classes_.dtype.kind in "OU":
        assert_array_equal(ours[:, :, "mid"].values, ours.values[:, :, 1])


def test_shap_explains_the_probability():
    shap = pytest.importorskip("shap")
    model = XGBClassifier(n_estimators=4).fit(X, LABELS["two"])
    explainer = shap.TreeExplainer(
        model.to_shap(background=True), X[:50], model_output="probability"
    )
    found = explainer.shap_values(X[:9]).sum(axis=1) + explainer.expected_value
    assert_allclose(found, model.predict_proba(X[:9])[:, 1], atol=1e-6)
