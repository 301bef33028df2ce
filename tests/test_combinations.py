"""Odd tables under odd mixes of options: every route to a margin must agree to the bit."""

import pickle

import numpy as np
import pytest
from scipy import sparse

from tests.generated import METHODS
from xgb_numba import XGBRegressor

EXTREMES = [-np.inf, np.inf, 0.0, -0.0, 1e308, -1e308, 5e-324]
CHOICES = {
    "tree_method": METHODS,
    "objective": ["reg:squarederror", "reg:absoluteerror"],
    "max_depth": [0, 1, 4, 9],
    "max_leaves": [0, 0, 1, 2, 17],
    "grow_policy": ["depthwise", "lossguide"],
    "max_bin": [2, 17, 256, 700],
    "subsample": [1, 1, 0.5],
    "colsample_bytree": [1, 0.5, 0.01],
    "colsample_bynode": [1, 0.5],
    "min_child_weight": [0, 1],
    "reg_lambda": [0, 1],
    "gamma": [0, 1],
}


def odd_table(rng, with_categories):
    n_rows, n_features = rng.choice([1, 2, 3, 9, 70, 400, 5000]), rng.choice([1, 2, 9, 40, 70])
    X, types = rng.normal(size=(n_rows, n_features)), ["q"] * n_features
    for feature, kind in enumerate(rng.integers(9, size=n_features)):
        if kind < 2:
            X[:, feature] = [np.nan, 7][kind]
        elif kind < 4:
            X[:, feature] = rng.integers(rng.choice([1, 2, 20, 400]), size=n_rows)
            types[feature] = "c" if kind == 3 and with_categories else "q"
        elif kind == 4:
            X[:, feature] = rng.choice(EXTREMES, n_rows)
        X[rng.random(n_rows) < rng.choice([0, 0, 0.3]), feature] = np.nan
    X[rng.random(X.shape) < rng.choice([0, 0, 0.94])] = 0
    return X, types


@pytest.mark.parametrize("seed", range(80))
def test_training_evaluation_prediction_and_pickles_agree(seed, monkeypatch):
    monkeypatch.setattr("xgb_numba.jit.threads._cores", 3)
    monkeypatch.setattr("xgb_numba.boosting.local._CELLS_PER_THREAD", 50)
    rng = np.random.default_rng(seed)
    params = {name: options[rng.integers(len(options))] for name, options in CHOICES.items()}
    X, types = odd_table(rng, params["tree_method"] != "exact")
    y = rng.normal(size=len(X)) + 3 * np.nan_to_num(np.tanh(X[:, 0]))
    weights = rng.random(len(X)) + 0.01 if seed % 2 else None
    params |= {"n_estimators": 3, "feature_types": types, "verbosity": 0}
    table = sparse.csr_array(X) if seed % 3 == 0 else X

    # The first set shares the training margins, and the second is predicted tree by tree.
    watched = {"eval_set": [(table, y), (X.copy(), y)], "verbose": False}
    model = XGBRegressor(n_jobs=1, **params).fit(table, y, weights, **watched)
    history, predictions = model.evals_result(), model.predict(table)
    assert history["validation_0"] == history["validation_1"]
    assert np.isfinite(predictions).all()
    threaded = XGBRegressor(n_jobs=3, **params).fit(X, y, weights)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(threaded)).predict(X), predictions)
