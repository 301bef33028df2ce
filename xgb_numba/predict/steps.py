"""The former home of `LatestTree`, until `boosting` uses `RunningMargins`."""

from xgb_numba.predict.compact_forest import LatestTree

__all__ = ["LatestTree"]
