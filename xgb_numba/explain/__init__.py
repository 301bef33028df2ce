"""Exact SHAP values, and the bridges to the shap package."""

from xgb_numba.explain.shap_explanation import explanation
from xgb_numba.explain.shap_trees import shap_model
from xgb_numba.explain.values import shap_interactions, shap_values

__all__ = ["explanation", "shap_interactions", "shap_model", "shap_values"]
