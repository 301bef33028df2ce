"""The scikit-learn estimators. Stored pickles name them as members of this package."""

from xgb_numba.sklearn.base import XGBModel
from xgb_numba.sklearn.classifier import XGBClassifier
from xgb_numba.sklearn.forests import XGBRFClassifier, XGBRFRegressor
from xgb_numba.sklearn.ranker import XGBRanker
from xgb_numba.sklearn.regressor import XGBRegressor

__all__ = [
    "XGBClassifier",
    "XGBModel",
    "XGBRFClassifier",
    "XGBRFRegressor",
    "XGBRanker",
    "XGBRegressor",
]
