"""XGBoost's gradient-boosted trees, in Python on NumPy and Numba."""

from xgb_numba import callback, core, interpret
from xgb_numba._version import __version__
from xgb_numba.auto.estimators import XGBAutoClassifier, XGBAutoRegressor
from xgb_numba.booster.booster import Booster
from xgb_numba.config import config_context, get_config, set_config
from xgb_numba.dmatrix import DataIter, DMatrix, ExtMemQuantileDMatrix, QuantileDMatrix
from xgb_numba.plotting import plot_importance, plot_learning_curve, plot_tree, to_graphviz
from xgb_numba.precompile import precompile
from xgb_numba.sklearn import (
    XGBClassifier,
    XGBModel,
    XGBRanker,
    XGBRegressor,
    XGBRFClassifier,
    XGBRFRegressor,
)
from xgb_numba.training import cv, train

__all__ = [
    "Booster",
    "DMatrix",
    "DataIter",
    "ExtMemQuantileDMatrix",
    "QuantileDMatrix",
    "XGBAutoClassifier",
    "XGBAutoRegressor",
    "XGBClassifier",
    "XGBModel",
    "XGBRFClassifier",
    "XGBRFRegressor",
    "XGBRanker",
    "XGBRegressor",
    "__version__",
    "callback",
    "config_context",
    "core",
    "cv",
    "get_config",
    "interpret",
    "plot_importance",
    "plot_learning_curve",
    "plot_tree",
    "precompile",
    "set_config",
    "to_graphviz",
    "train",
]
