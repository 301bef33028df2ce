"""Each library's regressor with matched settings, at a learning rate of 0.1."""

from typing import Any

import xgboost
from threadpoolctl import threadpool_limits

import xgb_numba

OURS = "xgb_numba"
PEERS = ["xgboost", "lightgbm", "sklearn", "catboost", "hessboost"]


def make(
    library: str, X: Any, threads: int, depth: int = 6, method: str = "hist", trees: int = 100
) -> Any:
    shared = {"n_estimators": trees, "learning_rate": 0.1, "max_depth": depth}
    if library in (OURS, "xgboost"):
        module = xgb_numba if library == OURS else xgboost
        return module.XGBRegressor(**shared, tree_method=method, n_jobs=threads)
    if library == "hessboost":
        from hessboost.sklearn import HessboostRegressor

        return HessboostRegressor(**shared, tree_method=method, n_jobs=threads)
    if library == "lightgbm":
        from lightgbm import LGBMRegressor

        limits = {"num_leaves": 2**depth, "min_child_samples": 1, "min_child_weight": 1}
        return LGBMRegressor(**shared, **limits, reg_lambda=1, n_jobs=threads, verbose=-1)
    if library == "sklearn":
        from sklearn.ensemble import HistGradientBoostingRegressor

        threadpool_limits(threads, "openmp")
        limits = {"max_depth": depth, "max_leaf_nodes": None, "min_samples_leaf": 1}
        return HistGradientBoostingRegressor(
            **limits, max_iter=trees, l2_regularization=1, early_stopping=False
        )
    from catboost import CatBoostRegressor

    return CatBoostRegressor(
        **shared,
        reg_lambda=1,
        thread_count=threads,
        cat_features=list(X.select_dtypes("category")) if hasattr(X, "columns") else None,
        silent=True,
        allow_writing_files=False,
    )


def prepared(library: str, X: Any) -> Any:
    """CatBoost refuses a missing category, so it gets one more label."""
    if library != "catboost" or not hasattr(X, "columns"):
        return X
    columns = X.select_dtypes("category")
    return X.assign(**{c: X[c].cat.add_categories("?").fillna("?") for c in columns})
