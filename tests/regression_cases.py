"""Small regression problems, and the settings that each objective needs."""

import numpy as np
import pytest

LEVELS = [0.1, 0.5, 0.9]

OBJECTIVES = {
    "squared": {"objective": "reg:squarederror"},
    "squared-log": {"objective": "reg:squaredlogerror"},
    "logistic": {"objective": "reg:logistic"},
    "pseudo-huber": {"objective": "reg:pseudohubererror", "huber_slope": 2.0},
    "absolute": {"objective": "reg:absoluteerror"},
    "quantile": {"objective": "reg:quantileerror", "quantile_alpha": 0.8},
    "quantiles": {"objective": "reg:quantileerror", "quantile_alpha": LEVELS},
    "expectile": {"objective": "reg:expectileerror", "expectile_alpha": 0.8},
    "expectiles": {"objective": "reg:expectileerror", "expectile_alpha": LEVELS},
    "poisson": {"objective": "count:poisson"},
    "gamma": {"objective": "reg:gamma"},
    "tweedie": {"objective": "reg:tweedie", "tweedie_variance_power": 1.3},
}
# The trees of the others differ from XGBoost's on purpose.
AS_IN_XGBOOST = ["squared", "logistic", "expectile", "poisson", "tweedie"]


def problem(n_rows=600, seed=0, objective=None):
    """Four features of 12 values each, so that every library has the same bins. y is positive."""
    rng = np.random.default_rng(seed)
    X = rng.integers(12, size=(n_rows, 4)).astype(float)
    y = np.exp(0.15 * X[:, 0] - 0.1 * X[:, 1] + 0.5 * (X[:, 2] > 5)) * rng.gamma(20, 0.05, n_rows)
    return X, y / (1 + y) if objective == "reg:logistic" else y


def weights(n_rows=600):
    return np.random.default_rng(7).uniform(0.5, 2, n_rows)


def xgboost_3_4():
    """The version whose objectives and metrics these follow."""
    return pytest.importorskip("xgboost", minversion="3.4")
