"""The scikit-learn estimators. Stored pickles name them as members of this package."""

from xgb_numba.sklearn.base import XGBModel
from xgb_numba.sklearn.forests import XGBRFRegressor
from xgb_numba.sklearn.regressor import XGBRegressor

__all__ = ["XGBModel", "XGBRFRegressor", "XGBRegressor"]
