"""Compiling ahead of time, for container images."""

import itertools
from typing import Any

import numpy as np
from scipy import sparse

from xgb_numba.sklearn import XGBRegressor

_ROWS, _FEATURES = 10_000, 40  # enough for threads, for sweeps and for sparse storage


def precompile(**params: Any) -> None:
    """Fills the compile cache for `XGBRegressor(**params)`, by using it on small generated tables.

    That covers fitting, evaluation, prediction and SHAP values, on float32 and
    float64 values, dense and sparse, with and without categories and sample weights.
    """
    rng = np.random.default_rng(0)
    X = rng.normal(size=(_ROWS, _FEATURES))
    X[:, 0], X[:, 1] = rng.integers(20, size=_ROWS), rng.integers(300, size=_ROWS)
    X[:, 3:] *= rng.random((_ROWS, _FEATURES - 3)) < 0.02
    y = 0.3 + 0.3 * (X[:, 0] % 2) + 0.1 * np.sin(9 * X[:, 2])  # which every objective accepts
    types: list[Any] = [None]
    if params.get("tree_method") != "exact":
        types.append(["c", "c", *["q"] * (_FEATURES - 2)])
    weights = [None, rng.uniform(1, 2, _ROWS)]
    for dtype, kinds, weight in itertools.product((np.float32, np.float64), types, weights):
        model = XGBRegressor(**params).set_params(n_estimators=40, feature_types=kinds)
        tables = sparse.csr_array(X.astype(dtype)), X.astype(dtype)
        for table, depth in zip(tables, (3, 8), strict=True):  # deep trees are predicted apart
            model.set_params(max_depth=depth)
            model.fit(table, y, weight, eval_set=[(table[:99], y[:99])], verbose=False)
            for rows in (*tables, tables[1][:1]):
                model.predict(rows)
        for n_rows in (1, 99):
            model.get_booster().predict(table[:n_rows], pred_contribs=True)
