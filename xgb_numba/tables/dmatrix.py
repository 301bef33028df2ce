"""Names that have moved to `xgb_numba.dmatrix` and `xgb_numba.tables.schema`."""

from xgb_numba.dmatrix import DMatrix, QuantileDMatrix, labelled
from xgb_numba.tables.schema import renamed, type_names

__all__ = ["DMatrix", "QuantileDMatrix", "labelled", "renamed", "type_names"]
