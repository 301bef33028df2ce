"""SHAP values, and the bridges to the shap package."""

from xgb_numba.explain.approximate import approximate_contributions
from xgb_numba.explain.exact import shap_interactions, shap_values
from xgb_numba.explain.shap_explanation import explanation
from xgb_numba.explain.tree_explainer import shap_model

__all__ = [
    "approximate_contributions",
    "explanation",
    "shap_interactions",
    "shap_model",
    "shap_values",
]
