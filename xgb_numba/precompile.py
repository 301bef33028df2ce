"""Compiling ahead of time, by using the library on small generated tables."""

import itertools
from typing import Any

import joblib
import numpy as np
from scipy import sparse

from xgb_numba.jit.threads import ThreadPool
from xgb_numba.sklearn import XGBClassifier, XGBRegressor

# Some kernels serve only larger tables: those that sketch a column, that predict in vectors of
# bytes, and that store columns sparsely.
_ROWS, _FEATURES = 10_000, 40
_MAX_PROCESSES = 4

_SAMPLED = {"subsample": 0.8, "colsample_bytree": 0.8, "colsample_bynode": 0.8}

# What a wheel is compiled for. Each entry needs some kernel that those before it do not.
COMMON_PARAMETERS: list[dict[str, Any]] = [
    {},
    {"objective": "binary:logistic", **_SAMPLED, "reg_alpha": 1},
    {**_SAMPLED, "reg_alpha": 1},
    {"tree_method": "exact"},
    {"tree_method": "approx", "objective": "count:poisson"},
    {"objective": "multi:softprob"},
    {"objective": "reg:absoluteerror"},
    {"objective": "reg:quantileerror", "quantile_alpha": 0.9},
    {"objective": "reg:gamma"},
    {"objective": "reg:tweedie"},
    {"objective": "reg:logistic"},
    {"objective": "reg:pseudohubererror"},
    {"objective": "reg:squaredlogerror"},
]


def precompile(**params: Any) -> None:
    """Fills the compile cache for an estimator with these parameters.

    That covers fitting, evaluation, prediction and SHAP values, on float32 and float64 values,
    dense and sparse, with and without categories and sample weights. For a classifier, give its
    `objective`.
    """
    rng = np.random.default_rng(0)
    X = rng.normal(size=(_ROWS, _FEATURES))
    X[:, 0], X[:, 1] = rng.integers(20, size=_ROWS), rng.integers(300, size=_ROWS)
    X[:, 3:] *= rng.random((_ROWS, _FEATURES - 3)) < 0.02
    y = 0.3 + 0.3 * (X[:, 0] % 2) + 0.1 * np.sin(9 * X[:, 2])  # which every regression accepts
    objective = str(params.get("objective"))
    estimator: Any = XGBRegressor
    if objective.startswith("binary:"):
        estimator, y = XGBClassifier, np.where(y > 0.35, 1.0, 0.0)
    elif objective.startswith("multi:"):
        ranks = y.argsort().argsort()
        estimator, y = XGBClassifier, ranks * params.get("num_class", 3) // _ROWS

    feature_types: list[Any] = [None]
    if params.get("tree_method") != "exact":
        feature_types.append(["c", "c", *["q"] * (_FEATURES - 2)])
    weights = [None, rng.uniform(1, 2, _ROWS)]
    for dtype, types, weight in itertools.product((np.float32, np.float64), feature_types, weights):
        model = estimator(**params).set_params(n_estimators=4, feature_types=types)
        _use(model, X.astype(dtype), y, weight)
    with ThreadPool(2):  # tables as small as these may have started no worker thread
        pass


def _use(model: Any, X: np.ndarray, y: np.ndarray, weights: np.ndarray | None) -> None:
    as_sparse = sparse.csr_array(X)
    for table, depth in ((as_sparse, 3), (X, 8)):  # deep trees are predicted by another kernel
        model.set_params(max_depth=depth)
        model.fit(table, y, sample_weight=weights, eval_set=[(table[:99], y[:99])], verbose=False)
        for rows in (X[:1], X[:9], X[:999], X, as_sparse):
            model.predict(rows)
    for n_rows in (1, 99):
        model.get_booster().predict(X[:n_rows], pred_contribs=True)


def precompile_common_parameters() -> None:
    """Compiles what a wheel holds. The processes share their work through the cache."""
    n_processes = min(joblib.cpu_count(), _MAX_PROCESSES)
    jobs = [joblib.delayed(precompile)(**params) for params in COMMON_PARAMETERS]
    joblib.Parallel(n_processes, batch_size=1)(jobs)
