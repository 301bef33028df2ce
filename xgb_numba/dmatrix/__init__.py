"""The native interface's table, `DMatrix`: features together with their labels and weights.

One that is made from a `DataIter` holds a `BatchedTable`, which `passes` reads for it.
"""

from xgb_numba.dmatrix.data_iter import DataIter
from xgb_numba.dmatrix.matrix import DMatrix, labelled
from xgb_numba.dmatrix.quantile import ExtMemQuantileDMatrix, QuantileDMatrix

__all__ = ["DMatrix", "DataIter", "ExtMemQuantileDMatrix", "QuantileDMatrix", "labelled"]
