"""Training on a Dask cluster. Dask is imported at first use, so a pickled model needs none."""

from xgb_numba.dask.errors import DataLostError
from xgb_numba.dask.estimator import (
    DaskXGBClassifier,
    DaskXGBRanker,
    DaskXGBRegressor,
    DaskXGBRFClassifier,
    DaskXGBRFRegressor,
)
from xgb_numba.dask.matrices import DaskDMatrix, DaskQuantileDMatrix
from xgb_numba.dask.native import inplace_predict, predict, train

__all__ = [
    "DaskDMatrix",
    "DaskQuantileDMatrix",
    "DaskXGBClassifier",
    "DaskXGBRFClassifier",
    "DaskXGBRFRegressor",
    "DaskXGBRanker",
    "DaskXGBRegressor",
    "DataLostError",
    "inplace_predict",
    "predict",
    "train",
]
