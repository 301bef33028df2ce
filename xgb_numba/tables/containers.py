"""Tells what kind of container `X` is, and checks its shape."""

from typing import Any

import numpy as np
from scipy.sparse import issparse

from xgb_numba.tables.arrays import ArrayTable
from xgb_numba.tables.columns import as_array
from xgb_numba.tables.frames import open_frame, series_frame
from xgb_numba.tables.records import as_records, records_frame
from xgb_numba.tables.schema import MAX_FEATURES, MAX_ROWS, NUMERIC_KINDS, Schema
from xgb_numba.tables.sparse import read_sparse
from xgb_numba.tables.table import Table
from xgb_numba.tables.values import KINDS, refuse_complex


def open_container(X: Any) -> Any:
    """`X` as a sparse matrix, a `Frame` or a NumPy array, with rows and columns."""
    if issparse(X):
        source = X
    elif (records := as_records(X)) is not None:
        source = records_frame(records)
    else:
        source = open_frame(X) or series_frame(X) or _as_array(X)
    _check_shape(source.shape)
    return source


def _as_array(X: Any) -> np.ndarray:
    if hasattr(X, "next") and hasattr(X, "reset"):
        raise TypeError(
            "A DataIter is not a table. Make a QuantileDMatrix of it, and pass that to train or to "
            "Booster.predict."
        )
    return as_array(X)


def split_mask(array: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    mask = np.ma.getmask(array)
    return np.asarray(array), None if mask is np.ma.nomask else np.asarray(mask)


def holds_numbers(matrix: Any) -> bool:
    refuse_complex(matrix.dtype, "X")
    return KINDS.get(matrix.dtype.kind) in NUMERIC_KINDS


def _check_shape(shape: tuple[int, ...]) -> None:
    if len(shape) != 2:
        raise ValueError(
            f"X must be a table of rows and columns, but it has shape {shape}. Reshape your data: "
            "X.reshape(-1, 1) makes one feature, and X.reshape(1, -1) makes one row."
        )
    if shape[0] > MAX_ROWS:
        raise ValueError(f"X has {shape[0]:,} rows; the limit is {MAX_ROWS:,}.")
    if shape[1] > MAX_FEATURES:
        raise ValueError(f"X has {shape[1]:,} features; the limit is {MAX_FEATURES:,}.")


def check_size(shape: tuple[int, ...], allow_empty: bool) -> None:
    # The wording is scikit-learn's, which its estimator checks look for.
    if shape[1] == 0:
        raise ValueError(f"X has 0 feature(s) (shape={shape}) while a minimum of 1 is required.")
    if shape[0] == 0 and not allow_empty:
        raise ValueError(f"X has 0 sample(s) (shape={shape}) while a minimum of 1 is required.")


def matrix_table(
    matrix: Any, schema: Schema, missing: Any, absent_is_missing: bool = False
) -> Table:
    if issparse(matrix):
        return read_sparse(matrix, schema, missing, absent_is_missing)
    values, mask = split_mask(matrix)
    return ArrayTable(values, schema, missing, mask)


def numbers_table(matrix: Any, missing: Any, absent_is_missing: bool) -> Table:
    return matrix_table(matrix, Schema((KINDS["f"],) * matrix.shape[1]), missing, absent_is_missing)
