"""SHAP values as plain arrays, with the interface of `xgboost.interpret`."""

from typing import Any

import numpy as np

from xgb_numba.booster.booster import Booster, Rounds
from xgb_numba.booster.inference import squeezed
from xgb_numba.dmatrix import DMatrix
from xgb_numba.parameters import checked

__all__ = ["shap_values"]


def shap_values(
    model: Any,
    X: Any,
    *,
    X_background: Any = None,
    output_margin: bool = False,
    iteration_range: Rounds = None,
    missing: float | None = None,
    validate_features: bool = True,
) -> tuple[np.ndarray, np.ndarray]:
    """Exact SHAP values of a model's margins.

    Parameters
    ----------
    model : estimator or Booster
        A fitted model.
    X : table or DMatrix
        The rows to explain.
    X_background : None
        Background data is refused. ``shap.TreeExplainer(model.to_shap(), data)`` takes it.
    output_margin : bool
        As in XGBoost, the values explain the margin under either setting.
    iteration_range : (int, int), optional
        The rounds to use. By default, all up to the best.
    missing : float, optional
        The value that counts as missing in `X`, if it is not the model's own.
    validate_features : bool
        Whether a frame's columns are matched by name. Otherwise they are taken in order.

    Returns
    -------
    values : ndarray of shape (rows, features) or (rows, outputs, features)
    bias : ndarray of shape (rows,) or (rows, outputs)
        A row's values and its bias add up to its margin.
    """
    if X_background is not None:
        raise NotImplementedError(
            "X_background is not supported. Use shap.TreeExplainer(model.to_shap(), data)."
        )
    booster = model.get_booster() if callable(getattr(model, "get_booster", None)) else model
    if not isinstance(booster, Booster):
        raise TypeError(f"model must be a Booster or have get_booster(), but it is {model!r}.")
    if isinstance(X, DMatrix) and missing is not None:
        raise ValueError("missing cannot be given with a DMatrix, which has its own.")
    inference = booster.inference(iteration_range)
    missing = getattr(model, "missing", None) if missing is None else missing
    table = inference.read(X, missing, validate_features)
    base_margin = X.base_margin if isinstance(X, DMatrix) else None
    n_jobs = checked("n_jobs", getattr(model, "n_jobs", booster.params.get("n_jobs")))
    contributions = squeezed(inference.contributions(table, base_margin, n_jobs))
    return contributions[..., :-1], contributions[..., -1]
