"""The estimator for numbers."""

from sklearn.base import RegressorMixin

from xgb_numba.sklearn.base import XGBModel


class XGBRegressor(RegressorMixin, XGBModel):
    """Gradient-boosted regression trees, with the parameters and defaults of XGBoost's class."""
