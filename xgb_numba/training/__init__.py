"""The loop over rounds, with its callbacks, and XGBoost's `train` and `cv`."""

from xgb_numba.training.cross_validation import cv
from xgb_numba.training.single_booster import train

__all__ = ["cv", "train"]
