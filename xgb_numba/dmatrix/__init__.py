"""The native interface's table, `DMatrix`: features together with their labels and weights."""

from xgb_numba.dmatrix.matrix import DMatrix, QuantileDMatrix, labelled

__all__ = ["DMatrix", "QuantileDMatrix", "labelled"]
