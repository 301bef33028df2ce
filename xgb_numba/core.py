"""The names that code imports from `xgboost.core`."""

from xgb_numba.booster.booster import Booster
from xgb_numba.dmatrix import DataIter, DMatrix, ExtMemQuantileDMatrix, QuantileDMatrix

# Where XGBoost raises its own subclass of ValueError, xgb_numba raises ValueError itself.
XGBoostError = ValueError

__all__ = [
    "Booster",
    "DMatrix",
    "DataIter",
    "ExtMemQuantileDMatrix",
    "QuantileDMatrix",
    "XGBoostError",
]
