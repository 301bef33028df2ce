"""The scikit-learn estimators. Stored pickles name them as members of this package."""

from xgb_numba.sklearn.estimators import XGBModel, XGBRegressor, XGBRFRegressor

__all__ = ["XGBModel", "XGBRFRegressor", "XGBRegressor"]
